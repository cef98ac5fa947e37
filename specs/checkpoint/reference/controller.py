"""A controller on asyncio. It makes the calls and reads the clock; the rows of CONTROLLER decide the rest."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache
from operator import attrgetter
from os import PathLike, fspath
from typing import Any, Final, Self, TypeAlias
from uuid import uuid4

from attrs import evolve, frozen

from fsm import Call, Fault, FencepostError, Id, Machine, Move, NoRow, Own, Reply, Timeout
from fsm.edits import apply
from specs.checkpoint.controller import state as table
from specs.checkpoint.controller.state import KINDS, Phase
from specs.checkpoint.controller.table import CONTROLLER
from specs.checkpoint.participant import events, replies
from specs.checkpoint.reference.bodies import parse
from specs.checkpoint.reference.wire import Endpoint, Episode, Json, Refusal, episode_from_key, episode_to_json

__all__ = ["Controller", "Prepared", "Published", "RestoreFailed", "Restored", "RoundFailed"]

MODES: Final = ("exported", "stateless", "restart_only")
PATIENCE: Final = 5.0  # seconds past the deadline, after which a call is given up
DISCOVERY_SECONDS: Final = 60.0
DISCOVERY_TRIES: Final = 3

Directory: TypeAlias = str | PathLike[str]
Scope: TypeAlias = Iterable[Episode]


class RoundFailed(FencepostError):
    """Some participants did not do as they were asked. `failures` has what each of them answered."""

    def __init__(self, operation: str, failures: Mapping[str, Json]) -> None:
        self.operation, self.failures = operation, dict(failures)
        causes = "; ".join(f"{name}: {_cause(reply)}" for name, reply in self.failures.items())
        super().__init__(f"{operation} failed at {causes}")


class RestoreFailed(RoundFailed):
    """Nothing may be continued. Dispatch the attempts in `start_over` from their input."""

    start_over: tuple[Episode, ...] = ()


@frozen
class Prepared:
    """`replies` has each participant that was asked. Those of later stages were not, unless `prepared`."""

    prepared: bool
    blockers: tuple[str, ...]
    restarts: frozenset[str]
    replies: Mapping[str, Json]


@frozen
class Published:
    """A checkpoint that every participant committed. Those in `unresumed` are left to their leases."""

    checkpoint_id: str
    directory: str
    scope: tuple[Episode, ...]
    restarts: frozenset[str]
    replies: Mapping[str, Json]
    unresumed: Collection[str] = ()


@frozen
class Restored:
    """Dispatch the `replacements`. `sources` are the ids in the manifests that were read."""

    replacements: tuple[Episode, ...]
    sources: frozenset[str]
    replies: Mapping[str, Json]
    unresumed: Collection[str] = ()


@frozen
class _Round:
    """The answers to one operation, by participant."""

    operation: str
    replies: dict[str, Json]

    @property
    def failures(self) -> dict[str, Json]:
        return {name: reply for name, reply in self.replies.items() if "error" in reply}

    def check(self) -> None:
        if self.failures:
            raise RoundFailed(self.operation, self.failures)


class Controller:
    """Drives the participants in `endpoints`, which maps each name to its kind and its control plane.

    `checkpoint`, `restore` and `recover` each do a whole job; `prepare` to `resume` are the steps of a checkpoint.
    Each round has `timeout` seconds. Use it from one task at a time. Cancelling a round is going quiet.
    `machine` runs the table, and takes the enter and exit callbacks of `transitions`.
    """

    def __init__(
        self, endpoints: Mapping[str, tuple[str, Endpoint]], *, timeout: float = 60.0, faults: Iterable[Fault] = ()
    ) -> None:
        for name, (kind, _) in endpoints.items():
            if kind not in KINDS:
                raise FencepostError(f"participant {name!r} is of unknown kind {kind!r}; there are {', '.join(KINDS)}")
        if not endpoints:
            raise FencepostError("a controller needs at least one participant")
        self.timeout = timeout
        self.table = apply((edit for fault in faults for edit in fault.edits), CONTROLLER)
        roster = tuple((Id(name), kind) for name, (kind, _) in endpoints.items())
        self.machine = Machine(self.table, table.Controller(roster=roster))
        self._endpoints = {name: endpoint for name, (_, endpoint) in endpoints.items()}
        self._commits: dict[str, Json] = {}
        self._dispatch: tuple[Episode, ...] = ()

    @property
    def state(self) -> table.Controller:
        return self.machine.state

    @state.setter
    def state(self, state: table.Controller) -> None:
        self.machine.state = state

    @classmethod
    async def discover(
        cls, servers: Mapping[str, Endpoint], *, timeout: float = 60.0, faults: Iterable[Fault] = ()
    ) -> Self:
        """Ask each server for its kind. Those with no control routes are left out; one must be a model."""
        statuses = dict(zip(servers, await asyncio.gather(*map(_status, servers.values())), strict=True))
        found = {name: status for name, status in statuses.items() if _code(status) != "not_found"}
        _Round("status", found).check()
        for name, status in found.items():
            if status.get("mode") not in MODES:
                raise FencepostError(f"participant {name!r} has unknown mode {status.get('mode')!r}")
        if not any(status.get("kind") == "model" for status in found.values()):
            raise FencepostError("none of the servers is a model participant")
        kinds = {name: (status.get("kind", ""), servers[name]) for name, status in found.items()}
        return cls(kinds, timeout=timeout, faults=faults)

    async def checkpoint(
        self, checkpoint_id: str, directory: Directory, scope: Scope | Callable[[], Scope] | None = None
    ) -> Published:
        """Prepare, commit, publish and resume; or abort and raise. A `scope` function is asked once all are closed."""
        _body(events.Commit(checkpoint_id, fspath(directory)))
        if self.state.checkpoint_id is not None:
            raise FencepostError(f"checkpoint {self.state.checkpoint_id!r} is still open; resume it first")
        try:
            prepared = await self.prepare(checkpoint_id)
            if not prepared.prepared:
                unready = {name: r for name, r in prepared.replies.items() if r["phase"] != "prepared"}
                raise RoundFailed("prepare", unready)
            await self.commit(directory, scope() if callable(scope) else scope)
            published = self.publish()
        except Exception:
            with suppress(RoundFailed):
                await self.resume(checkpoint_id)
            raise
        return evolve(published, unresumed=await self._resume_the_reachable())

    async def prepare(self, checkpoint_id: str) -> Prepared:
        """Close admission stage by stage. Whatever comes of it, nobody is resumed. It may be repeated."""
        (done,) = await self._run(events.Prepare(checkpoint_id, deadline=self._deadline()))
        done.check()
        blockers = {key for reply in done.replies.values() for key in reply["report"].get("blockers", ())}
        return Prepared(self.state.phase is Phase.PREPARED, tuple(sorted(blockers)), self.state.restarts, done.replies)

    async def commit(self, directory: Directory, scope: Scope | None = None) -> Mapping[str, Json]:
        """Save the scope, less the restarts; None is everything. It may be repeated after a failure."""
        episodes = None if scope is None else _episodes(scope)
        (done,) = await self._run(events.Commit(self._id(), fspath(directory), episodes, deadline=self._deadline()))
        self._commits = done.replies
        if self.state.phase is not Phase.COMMITTED:
            done.check()
        return done.replies

    def publish(self) -> Published:
        """Make this the checkpoint that `recover` restores. Store the result, if it is to outlive this process."""
        keys = {key for reply in self._commits.values() for key in reply.get("episode_ids", ())}
        self._plan(event := table.Publish(_episodes(map(episode_from_key, keys))))
        self._step(event)
        saved = self.state.published
        assert saved is not None
        return Published(
            saved.checkpoint_id, saved.directory, _in_order(saved.scope), self.state.restarts, self._commits
        )

    async def renew(self) -> None:
        """Extend every lease."""
        (done,) = await self._run(events.Renew(self._id(), deadline=self._deadline()))
        done.check()

    async def resume(self, checkpoint_id: str | None = None) -> None:
        """End the open checkpoint, or a named earlier one. Before `publish`, this is the abort."""
        (done,) = await self._run(events.Resume(checkpoint_id or self._id(), deadline=self._deadline()))
        done.check()

    async def restore(self, checkpoint_id: str, directory: Directory, scope: Scope) -> Restored:
        """Restore the saved attempts in `scope` everywhere and resume; or undo it all and raise RestoreFailed."""
        request = events.Restore(checkpoint_id, fspath(directory), _episodes(scope), deadline=self._deadline())
        return await self._restore(request)

    async def recover(self, checkpoint_id: str) -> Restored:
        """Restore, under this new id, the checkpoint that this controller published last."""
        if self.state.published is None:
            raise FencepostError("this controller has published no checkpoint; name one with `restore`")
        _body(events.Resume(checkpoint_id))
        return await self._restore(table.Recover(checkpoint_id, deadline=self._deadline()))

    async def retire(self, episodes: Scope) -> None:
        """Refuse, stop and free these attempts and all earlier ones, callers first."""
        for done in await self._run(events.Retire(uuid4().hex, _episodes(episodes), deadline=self._deadline())):
            done.check()

    async def forget(self, rollout_ids: Iterable[str]) -> None:
        """Remove the marks of rollouts none of whose attempts can send anything more."""
        for done in await self._run(events.Forget(uuid4().hex, _names(rollout_ids), deadline=self._deadline())):
            done.check()

    async def release(self, kept: Iterable[str]) -> Mapping[str, Json]:
        """Delete the external state that no checkpoint in `kept` needs. Returns the failures."""
        (done,) = await self._run(events.Release(uuid4().hex, _names(kept), deadline=self._deadline()))
        return done.failures

    async def _restore(self, request: events.Request) -> Restored:
        done, *_ = await self._run(request)
        if self.state.phase is not Phase.RESTORED:
            error = RestoreFailed("restore", done.failures)
            error.start_over = self._dispatch
            raise error
        sources, unresumed = self.state.sources, await self._resume_the_reachable()
        return Restored(self._dispatch, sources, done.replies, unresumed)

    async def _resume_the_reachable(self) -> tuple[str, ...]:
        try:
            await self.resume()
        except RoundFailed as error:
            return tuple(error.failures)
        return ()

    async def _run(self, request: events.Request) -> list[_Round]:
        """Give the table a request, and carry out all that follows from it."""
        body_of, rounds = cache(_body), dict[str, _Round]()
        # Written ahead of the step, so that a request which cannot be sent enters no phase.
        for call in _calls(self._plan(request))[:1]:
            body_of(call.event)
        try:
            move: Move[table.Controller] | None = self._step(request)
            while move:
                for output in move.sent:
                    if isinstance(output, table.Continue | table.StartOver):
                        self._dispatch = _in_order(output.episodes)
                if calls := _calls(move):
                    operation, body = _operation(calls[0].event), body_of(calls[0].event)
                    done = rounds.setdefault(operation, _Round(operation, {}))
                    answers = await asyncio.gather(*(self._call(call, body) for call in calls))
                    for call, (answer, reply) in zip(calls, answers, strict=True):
                        done.replies[str(call.target)] = reply
                        self._step(answer)
                move = self._own_step()
        except BaseException:
            self._step(table.GoQuiet())
            raise
        return list(rounds.values())

    async def _call(self, call: Call, body: Json) -> tuple[Reply | Timeout, Json]:
        operation = _operation(call.event)
        try:
            async with asyncio.timeout(max(call.event.deadline - time.time(), 0) + PATIENCE):
                reply = await self._endpoints[call.target].call(operation, body)
            value = _value(operation, reply)
        except TimeoutError:
            return Timeout(call.target, call.event), Refusal("unreachable", f"no answer to {operation} in time").body()
        except Exception as error:  # A broken endpoint or a malformed reply is a failure like any other.
            reply = Refusal("internal_error", f"{type(error).__name__}: {error}").body()
            value = _value(operation, reply)
        return Reply(call.target, call.event, value), reply

    def _own_step(self) -> Move[table.Controller] | None:
        own = (Own(row.name) for row in self.table.rows if Own in row.event)
        return next((self._step(event) for event in own if self.table.moves(self.state, event)), None)

    def _plan(self, event: object) -> Move[table.Controller]:
        """What the event would do. One that is out of turn is the trainer's mistake."""
        try:
            return self.table.step(self.state, event)
        except NoRow:
            where = f" with checkpoint {self.state.checkpoint_id!r}" if self.state.checkpoint_id else ""
            raise FencepostError(
                f"cannot {_operation(event)}: the controller is {self.state.phase.value}{where}"
            ) from None

    def _step(self, event: object) -> Move[table.Controller]:
        self.state = evolve(self.state, now=time.time())
        return self.machine.send(event)

    def _id(self) -> str:
        if self.state.checkpoint_id is None:
            raise FencepostError("no checkpoint is open")
        return self.state.checkpoint_id

    def _deadline(self) -> float:
        return time.time() + self.timeout


async def _status(server: Endpoint) -> Json:
    with suppress(TimeoutError):
        async with asyncio.timeout(DISCOVERY_SECONDS):
            for _ in range(DISCOVERY_TRIES):
                if _code(status := await server.call("status", None)) != "unreachable":
                    break
            return status
    return Refusal("unreachable", "no answer to status in time").body()


def _calls(move: Move[table.Controller]) -> list[Call]:
    return [output for output in move.sent if isinstance(output, Call)]


def _operation(event: object) -> str:
    return type(event).__name__.lower()


def _body(request: events.Request) -> Json:
    """A request as JSON. One that every participant would turn down is refused here."""
    body: Json = {"checkpoint_id": request.checkpoint_id, "deadline_ts": request.deadline}
    match request:
        case events.Prepare(restarts=restarts) if restarts:
            body["restarts"] = sorted(restarts)
        case events.Commit(scope=scope) | events.Restore(scope=scope):
            body["checkpoint_dir"] = request.directory
            body["episode_ids"] = None if scope is None else [episode_to_json(each) for each in _in_order(scope)]
        case events.Retire():
            body["episode_ids"] = [episode_to_json(each) for each in _in_order(request.episodes)]
        case events.Forget():
            body["rollout_ids"] = sorted(request.rollout_ids)
        case events.Release():
            body["kept"] = sorted(request.kept)
    try:
        parse(_operation(request), body)
    except Refusal as refusal:
        raise FencepostError(f"cannot {_operation(request)}: {refusal.detail}") from None
    return body


def _value(operation: str, reply: Json) -> object:
    """As much of a reply as the rows read."""
    if "error" in reply:
        known = {error.value: error for error in replies.Error}
        return replies.Refused(known.get(_code(reply), replies.Error.RAISED))
    if operation == "prepare":
        phase, report = replies.Phase(reply["phase"]), reply["report"]
        return table.PreparedWithRestarts(phase, report["ready"], restarts=frozenset(report.get("restarts", ())))
    if operation == "restore":
        return table.RestoredFrom(source=reply["source_checkpoint_id"])
    return replies.Done()


def _code(reply: Json) -> str:
    return Refusal(reply["error"]["code"]).code if "error" in reply else ""


def _cause(reply: Json) -> str:
    if "error" in reply:
        return str(Refusal(reply["error"]["code"], reply["error"].get("detail", "")))
    blockers = ", ".join(reply["report"].get("blockers", ()))
    return f"it is {reply['phase']}" + (f", blocked by {blockers}" if blockers else "")


def _episodes(scope: Scope) -> frozenset[Episode]:
    episodes: list[Any] = list(scope)
    if strays := [each for each in episodes if not isinstance(each, Episode)]:
        raise FencepostError(f"a scope lists Episode values, not {strays[0]!r}")
    return frozenset(episodes)


def _in_order(episodes: Iterable[Episode]) -> tuple[Episode, ...]:
    # By a key, since comparing episodes themselves is slow enough to dominate a large restore.
    return tuple(sorted(episodes, key=attrgetter("rollout_id", "attempt")))


def _names(names: Iterable[str]) -> frozenset[str]:
    if isinstance(names, str):
        raise FencepostError(f"expected a list of ids, not the single string {names!r}")
    return frozenset(names)
