"""What the agent, the model and the verifier share: admission, work that a retire can stop, and a table to step."""

import asyncio
from collections.abc import Coroutine, Iterator, Sequence, Set
from typing import Any, Generic, TypeVar

from attrs import evolve

from fsm import Move, Table
from specs.checkpoint.reference.interface import Marks, Participant
from specs.checkpoint.reference.traffic import raised
from specs.checkpoint.reference.wire import Episode, Json, Refusal, episode_from_json
from specs.checkpoint.session.events import STALE_ATTEMPT, CheckUnused, CleanUp
from specs.checkpoint.session.model import Generation
from specs.checkpoint.session.resources import Resources
from specs.checkpoint.session.state import Session

S = TypeVar("S", bound=Session | Resources | Generation)
T = TypeVar("T")


class Server(Participant, Generic[S]):
    """A participant whose decisions are the rows of `table`."""

    def __init__(self, instance: str, table: Table[S]) -> None:
        self.instance, self.marks = instance, Marks()
        self.table: Table[S] = table
        self.closed = False
        self._reopened = asyncio.Event()
        self._work: dict[str, dict[asyncio.Task[Any], int]] = {}  # by rollout, each with its attempt

    async def close_admission(self) -> None:
        self.closed = True

    async def open_admission(self) -> None:
        self.closed = False
        self._reopened.set()
        self._reopened = asyncio.Event()

    async def reopening(self) -> None:
        """Wait for admission to open. By the time this returns, it may have closed again."""
        await self._reopened.wait()

    def move(self, rollout_id: str, state: S, event: object) -> Move[S]:
        """Step the table, with what the rows may see of the control plane brought up to date."""
        mark = self.marks.highest.get(rollout_id, -1)
        if (state.closed, state.mark) != (self.closed, mark):
            state = evolve(state, closed=self.closed, mark=mark)
        return self.table.step(state, event)

    def _check_unused(self, rollout_id: str, state: S) -> None:
        if refused := self.move(rollout_id, state, CheckUnused()).reply:
            raise Refusal(refused.code, f"a restore needs a fresh process, and this {self.instance} is in use")

    def start(self, episode: Episode, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Start work that `stop` can find."""
        tasks = self._work.setdefault(episode.rollout_id, {})
        task = asyncio.create_task(work)
        tasks[task] = episode.attempt

        def untrack(_: object) -> None:
            del tasks[task]
            if not tasks:
                del self._work[episode.rollout_id]

        task.add_done_callback(untrack)
        return task

    async def stoppable(self, episode: Episode, work: Coroutine[Any, Any, T]) -> T:
        """The work's result; or `stale_attempt`, if `stop` ends it."""
        try:
            return await self.start(episode, work)
        except asyncio.CancelledError:
            if (caller := asyncio.current_task()) and caller.cancelling():
                raise
            raise raised(STALE_ATTEMPT) from None

    def work_of(self, episode: Episode) -> list[asyncio.Task[Any]]:
        """What runs for the rollout's attempts up to this one."""
        return [task for task, attempt in self._work.get(episode.rollout_id, {}).items() if attempt <= episode.attempt]

    async def stop(self, episode: Episode) -> None:
        if tasks := cancel_once(self.work_of(episode)):
            await asyncio.wait(tasks)


class RolloutServer(Server[S]):
    """A server with one state for each rollout. Blockers are counted as they change, so `ready` never scans."""

    def __init__(self, instance: str, table: Table[S], initial: S) -> None:
        super().__init__(instance, table)
        self.initial: S = initial
        self.states: dict[str, S] = {}
        self.blocking: set[str] = set()  # rollout ids
        self._noted: Set[str] = frozenset()

    def attempt(self, state: S) -> int:
        raise NotImplementedError

    def blocks(self, state: S) -> bool:
        raise NotImplementedError

    def is_blank(self, state: S) -> bool:
        """Whether the state says no more than the initial one, and can be forgotten."""
        raise NotImplementedError

    def _installation(self, episode: Episode, record: Json) -> object:
        """The event that installs a saved record."""
        raise NotImplementedError

    def state(self, rollout_id: str) -> S:
        return self.states.get(rollout_id, self.initial)

    def step(self, rollout_id: str, event: object) -> Move[S]:
        move = self.move(rollout_id, self.state(rollout_id), event)
        if self.is_blank(move.after):
            self.states.pop(rollout_id, None)
        else:
            self.states[rollout_id] = move.after
        self._count(rollout_id, move.after)
        return move

    def episode(self, rollout_id: str) -> Episode:
        return Episode(rollout_id, self.attempt(self.state(rollout_id)))

    def in_scope(self, scope: Set[Episode] | None) -> Iterator[Episode]:
        """The episodes that a commit asks for, less those that an earlier stage named as restarts."""
        for episode in [self.episode(rollout_id) for rollout_id in self.states]:
            if (scope is None or episode in scope) and episode.key not in self._noted:
                yield episode

    async def install(self, records: Sequence[Json]) -> None:
        for rollout_id, state in self.states.items():
            self._check_unused(rollout_id, state)
        episodes = [episode_from_json(record["episode_id"]) for record in records]
        events = {
            each.rollout_id: self._installation(each, saved) for each, saved in zip(episodes, records, strict=True)
        }
        if len(events) < len(records):
            raise Refusal("invalid_checkpoint_state", "the checkpoint has two sessions for one rollout")
        for rollout_id, event in events.items():
            self.step(rollout_id, event)

    async def drop_unclaimed(self, scope: Set[Episode]) -> None:
        replies = {each: self.step(each, CleanUp(self.episode(each) in scope)).reply for each in list(self.states)}
        await asyncio.gather(
            *(self.retire(Episode(each, retire.attempt)) for each, retire in replies.items() if retire)
        )

    def ready(self) -> bool:
        return not self.blocking

    def note_restarts(self, keys: Set[str]) -> None:
        if keys != self._noted:
            self._noted = frozenset(keys)
            for rollout_id, state in self.states.items():
                self._count(rollout_id, state)

    def _count(self, rollout_id: str, state: S) -> None:
        blocks = self.blocks(state) and self.episode(rollout_id).key not in self._noted
        if blocks != (rollout_id in self.blocking):
            self.blocking ^= {rollout_id}
            self.changed()


def cancel_once(tasks: list[asyncio.Task[Any]]) -> list[asyncio.Task[Any]]:
    """A second cancellation would break the cleanup that the first one began."""
    for task in tasks:
        if not task.cancelling():
            task.cancel()
    return tasks
