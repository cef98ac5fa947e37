"""The participant that `make` is given. It tells the harness of each hook, and stops or fails where it is told to."""

import asyncio
import threading
from collections.abc import Callable, Iterable, Sequence, Set
from typing import Any

from attrs import frozen

from checkers.conformance.binding import Unusable
from checkers.conformance.jobs import current_job
from checkers.conformance.script import Json
from checkers.core.loading import built_in_specs

with built_in_specs():
    from specs.checkpoint.reference.interface import Marks, Participant, Report
    from specs.checkpoint.reference.wire import Episode, Refusal, episode_from_json, episode_to_json

CLOSE, OPEN, WRITE = "close_admission", "open_admission", "write"
LISTING = "blockers"  # while this is held none are listed, as when only a request in flight blocks
HOOKS = (
    CLOSE, OPEN, "export", WRITE, "drop_unclaimed", "discard_failed_restore", "install", "retire", "release", LISTING,
)  # fmt: skip
TICKS = 4  # that each hook takes, so that code which does not await it gets ahead
RECORDS = ((Episode("r"), "one"), (Episode("s", 1), "two"), (Episode("r"), "three"))  # an episode may have several
RESTARTS = ("t",)
COUNTS = {"sessions": len(RECORDS)}
BLOCKERS = tuple(f"b{n}" for n in reversed(range(102)))  # more than a reply may list


@frozen
class Began:
    hook: str
    argument: object = None


@frozen
class Ended:
    hook: str
    argument: object = None
    failed: bool = False


class Provoked(Exception):
    """A failure that the harness made."""


class WriteFailed(Provoked, OSError): ...


class HookFailed(Provoked, Refusal):
    def __init__(self, hook: str) -> None:
        super().__init__("checkpoint_error", f"the harness made {hook} fail")


def is_provoked(error: BaseException | None) -> bool:
    """Whether this is a failure that the harness made, passed on."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(is_provoked, error.exceptions))
    return error is not None and (isinstance(error, Provoked) or is_provoked(error.__cause__))


class Record(dict[str, Any]):
    """A write is no hook, but the thread that turns this into JSON can be stopped here."""

    read: Callable[[], None] = staticmethod(lambda: None)

    def items(self) -> Any:
        self.read()
        return super().items()

    def __reduce__(self) -> Any:
        return dict, (dict(self),)  # A copy does without the participant.


class Watched(Participant):
    kind, mode, instance = "agent", "exported", "watched"

    def __init__(self, tell: Callable[[Began | Ended], None], used: set[str]) -> None:
        self.tell, self.used, self.marks = tell, used, Marks()
        self.accepting, self._ready = True, True
        self.running: list[str] = []
        self.failing: list[str] = []  # each entry is one failure
        self.noted: set[str] = set()
        self.leftovers = self.installed_twice = False
        self._retiring: set[str] = set()
        self._gates: dict[str, Any] = {}

    # What the harness does.

    def hold(self, hook: str) -> None:
        self._gates.setdefault(hook, threading.Event() if hook == WRITE else asyncio.Event())

    def free(self, hook: str) -> None:
        if hook in self._gates:
            self._gates.pop(hook).set()

    def fail(self, hook: str) -> None:
        self.failing.append(hook)

    def set_ready(self, ready: bool) -> None:
        self._ready = ready
        self.changed()

    # What the code calls.

    def ready(self) -> bool:
        return self._ready

    def report(self) -> Report:
        return Report(() if self._ready or LISTING in self._gates else BLOCKERS, dict(COUNTS), RESTARTS)

    def status_extras(self) -> Json:
        return {"accepting": self.accepting}

    async def close_admission(self) -> None:
        await self._run(CLOSE, None, lambda failed: setattr(self, "accepting", False))  # Even a failure shuts a part.

    async def open_admission(self) -> None:
        await self._run(OPEN, None, lambda failed: setattr(self, "accepting", self.accepting or not failed))

    async def export(self, scope: Set[Episode] | None) -> Sequence[Json]:
        scope = None if scope is None else _episodes("export", scope)
        await self._run("export", scope)
        records = [Record(episode_id=episode_to_json(each), state=state) for each, state in records_in(scope)]
        for record in records[-1:]:  # A write that looks for an abort only before each record has then missed it.
            record.read = self._write
        return records

    def validate(self, record: Json) -> None:
        if "state" not in record:
            raise ValueError("the record has no `state`")

    async def install(self, records: Sequence[Json]) -> None:
        try:
            given = tuple(sorted((episode_from_json(each["episode_id"]), str(each.get("state"))) for each in records))
        except (TypeError, LookupError, ValueError, AttributeError):
            raise Unusable("`install` takes a list of records, each a dict such as `export` gives") from None
        self.installed_twice |= self.leftovers
        await self._run("install", given, lambda failed: setattr(self, "leftovers", self.leftovers or not failed))

    async def retire(self, episode: Episode) -> None:
        [episode] = _episodes("retire", [episode])
        self._retiring.add(episode.rollout_id)
        await self._run("retire", episode, lambda failed: self._retiring.discard("" if failed else episode.rollout_id))
        self.leftovers &= episode.attempt == 0

    async def drop_unclaimed(self, scope: Set[Episode]) -> None:
        await self._run("drop_unclaimed", _episodes("drop_unclaimed", scope))
        self.leftovers = False

    async def discard_failed_restore(self) -> None:
        await self._run("discard_failed_restore", None)
        self.leftovers = False

    async def release(self, kept: Set[str]) -> None:
        await self._run("release", frozenset(kept))

    def retiring(self, rollout_id: str) -> bool:
        self.used.add("retiring")
        return rollout_id in self._retiring

    def note_restarts(self, keys: Set[str]) -> None:
        self.used.add("note_restarts")
        self.noted = set(keys)

    async def _run(self, hook: str, argument: object, effect: Callable[[bool], object] = bool) -> None:
        self.tell(Began(hook, argument))
        self.running.append(hook)
        try:
            for _ in range(TICKS):
                await asyncio.sleep(0)
            if hook in self._gates:
                await self._gates[hook].wait()
        finally:
            self.running.remove(hook)
        effect(failed := self._fails(hook))
        self.tell(Ended(hook, argument, failed))
        if failed:
            raise HookFailed(hook)

    def _write(self) -> None:
        if current_job():
            if WRITE in self._gates:
                self._gates[WRITE].wait()
            if self._fails(WRITE):
                raise WriteFailed("the harness made the write fail")

    def _fails(self, hook: str) -> bool:
        if fails := hook in self.failing:
            self.failing.remove(hook)
        return fails


def records_in(scope: Set[Episode] | None) -> list[tuple[Episode, str]]:
    return [record for record in RECORDS if scope is None or record[0] in scope]


def _episodes(hook: str, given: Iterable[Any]) -> frozenset[Episode]:
    try:
        return frozenset(Episode(each.rollout_id, each.attempt) for each in given)
    except (AttributeError, TypeError):
        raise Unusable(f"`{hook}` takes episodes, each with `rollout_id` and `attempt`, not {given!r:.80}") from None
