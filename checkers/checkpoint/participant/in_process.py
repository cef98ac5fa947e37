"""A participant in this process, and the calls worth making to it."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from attrs import evolve

from checkers.checkpoint.participant.binding import BAD_FILES, IDS, Checkpoint, on
from checkers.checkpoint.participant.files import DAMAGE, MISSING, SAVED, TAKEN, flaw_in, lay_out, manifest_in
from checkers.conformance.binding import Scene
from checkers.conformance.history import REPLIES, Violation
from checkers.conformance.script import Action, Json, Script, jump, send
from checkers.core.loading import built_in_specs
from fsm import Move, Row, Spec

with built_in_specs():
    from specs.checkpoint.reference.wire import episode_from_key, episode_to_json

BAD_WRITE = "write fails"
OVERDUE = -100  # but its lease still runs
NO_PARTICIPANT = "`make` takes no `participant`"


class InProcess(Checkpoint):
    """In process: the harness has the clock and the data plane, and nothing fails unless it is made to."""

    failures: Sequence[str] = (BAD_FILES, BAD_WRITE, "install fails")  # the process is the implementation's own affair
    jumps = (1100.0, 1600.0, 4000.0)  # past the near deadline; past its lease; past every lease
    notes: Sequence[str] = (
        f"{NO_PARTICIPANT}, so admission, marks and records were seen only as replies told of them",
    )
    damage: Sequence[str] = tuple(name for name in DAMAGE if name != "invalidrecord")  # that one needs our records

    def __init__(self, spec: Spec, waive: Iterable[str]) -> None:
        super().__init__(spec, waive, grace=500.0)
        self.saved, self.has_layout = Path(), False
        operations: dict[str, list[Json]] = {
            "prepare": [{}],
            "renew": [{}],
            "commit": [{"checkpoint_dir": "first"}, {"checkpoint_dir": "second"}, at("first")],
            "resume": [{}],
            "restore": [at(SAVED), at(MISSING), at(SAVED, "r")],
            "retire": [episodes("r")],
            "forget": [{"rollout_ids": ["r"]}],
            "release": [{"kept": []}],
        }
        self.offer([1000, 3000, OVERDUE, -1000], operations)
        self._fit()

    def learn(self, implementation: object) -> None:
        if callable(getattr(implementation, "set_ready", None)):
            self.requests += [set_ready(False), set_ready(True)] * (not self.can("set_ready"))
        else:
            self.notes = (*self.notes, "the implementation has no set_ready, so no prepare ever had to wait")
        self.has_layout = bool(self.prelude and manifest_in(self.saved))
        if self.prelude and not self.has_layout:
            self.notes = (
                *self.notes,
                "a commit left no gym/KIND/INSTANCE/manifest.json, so no file was read or damaged",
            )
        self._fit()

    def account(self) -> tuple[Sequence[str], Json]:
        notes, details = super().account()
        return [*notes, "not checked: any other field of a reply, and whether files are synced or tidied up"], details

    def arguments(self) -> tuple[object, ...]:
        return (self.grace,)

    def body(self, action: Action, now: float, scene: Scene) -> Json:
        self.saved = scene.directory.parent / SAVED if scene.directory.name else self.saved
        return super().body(action, now, scene)

    async def perform(self, implementation: Any, operation: str, body: Json) -> object:
        if "checkpoint_dir" in body:
            lay_out(self.saved, Path(body["checkpoint_dir"]))
        if operation == "commit":
            if Path(body["checkpoint_dir"]) == self.saved:  # The first run is being played again.
                shutil.rmtree(self.saved, ignore_errors=True)
            Path(body["checkpoint_dir"]).mkdir(parents=True, exist_ok=True)
        if operation == "set_ready":
            if (pending := implementation.set_ready(body["ready"])) is not None:
                await pending
            return {}
        reply = await implementation.call(operation, body)
        if operation == "commit" and (flaw := flaw_in(Path(body["checkpoint_dir"]), reply, self.saved)):
            raise Violation(REPLIES, f"after the commit to `{Path(body['checkpoint_dir']).name}`, {flaw}")
        return reply

    def event(self, operation: str, body: Json) -> object:
        return on.SetReady(bool(body["ready"])) if operation == "set_ready" else super().event(operation, body)

    def _allows(self, move: Move[Any]) -> bool:
        """The harness laid the files out, so it knows how a read or a write of them ends."""
        if isinstance(move.event, on.FilesRead) and BAD_FILES not in self.waived:
            name = Path(move.before.holder.directory).name
            if name == MISSING or (self.has_layout and name in (SAVED, *DAMAGE)):
                return (move.row == BAD_FILES) == (name != SAVED)
        if isinstance(move.event, on.Written) and BAD_WRITE not in self.waived:
            return (move.row == BAD_WRITE) == (self.has_layout and Path(move.before.directory).name == TAKEN)
        return super()._allows(move)

    def out_of_reach(self, row: Row[Any]) -> str:
        kinds = {*row.event}
        waits = row.name in ("prepare reports blockers", "commit finds blockers") or kinds & {on.SetReady, on.Cancelled}
        needs_hook = self._follows_restore(row) and row.source != (self.table.initial.phase.RESTORED,)
        needs_hook |= row.maybe or "cleanup" in row.name or row.name.endswith(("at last", "install", "in scope"))
        if waits and not self.can("set_ready"):
            return super().out_of_reach(row) or "the implementation has no set_ready"
        return super().out_of_reach(row) or f"{NO_PARTICIPANT}, whose hooks could be held or made to fail" * needs_hook

    def limit_to(self, operations: Iterable[str]) -> None:
        super().limit_to(name for name in operations if name != "set_ready")
        self._fit()

    def explain(self, script: Script) -> Sequence[str]:
        folders = {action.body.get("checkpoint_dir") for action in script}
        saved = "A first run commits a checkpoint, S, to `saved`, so that the others can restore it."
        copies = [
            f"`{name}` is a copy of that{', damaged' * (name != TAKEN)}."
            for name in (TAKEN, *DAMAGE)
            if name in folders
        ]
        return [*self.about, *[saved] * bool(copies or SAVED in folders), *copies]

    def can(self, *operations: str) -> bool:
        return {request.operation for request in self.requests}.issuperset(operations)

    def _fit(self) -> None:
        """The fixed runs, of those operations that there are."""
        # In idle, a renew changes nothing, and shows whether its id is fenced.
        ask = "renew" if self.can("renew") else "prepare"
        # What a checkpoint leaves behind shows only in the next one.
        cycle = (
            set_ready(True),
            call("prepare", "N"),
            call("commit", "N", checkpoint_dir="first"),
            call("resume", "N"),
        )
        # The clock stops past the near deadline, and then a second before and well after each lease.
        self.epilogue = self._known(
            *map(jump, [1100, 399, 101, 1899, 1101]), *(call(ask, name) for name in IDS), *cycle
        )
        self.long_runs = [self._known(*run) for run in self._long_runs(ask)]
        self.prelude = self._known(*self._first_run())

    def _known(self, *actions: Action) -> Script:
        lacking = self.left_out | ({"set_ready"} if not self.can("set_ready") else set())
        return tuple(action for action in actions if action.operation not in lacking)

    def _first_run(self) -> Script:
        return (call("prepare", "S"), call("commit", "S", checkpoint_dir=SAVED)) if self.can("commit") else ()

    def _long_runs(self, ask: str) -> Iterator[Script]:
        ended = [f"E{n}" for n in range(self.initial.fence_size)]
        full = (*(call("resume", name) for name in ended), call(ask, ended[0]))
        # One more id pushes out the oldest and no other, although the oldest has just been used again.
        yield (*full, call("resume", ended[0]), call("resume", "F"), call(ask, ended[1]), call(ask, ended[0]))
        # Names that repeat are counted once, and each rollout has one mark, which only rises.
        retires = [call("retire", **episodes(*keys)) for keys in (["r", "r-a2", "r-a1", "s-a1", "r"], ["r"], ["x"])]
        yield (*retires, call("forget", rollout_ids=["r", "y", "r"]), call("forget", "A", OVERDUE, rollout_ids=["s"]))
        receipt = self.memory.receipts.get((None, str(self.saved)))
        keys = [key for key in (receipt and receipt.keys) or () if _is_key(key)][:3]
        saved = set(map(episode_from_key, keys))
        others = sorted({evolve(e, attempt=max(e.attempt + by, 0)) for e in saved for by in (-1, 1)} - saved)
        for scope in dict.fromkeys([(*keys, "x"), *((key,) for key in keys), tuple(each.key for each in others)]):
            yield (call("restore", **at(SAVED, *scope)), call("restore", **at(SAVED, *scope[::-1])))
            yield (call("prepare"), call("commit", **at("first", *scope)), call("commit", **at("first", *scope[::-1])))
        if self.has_layout:
            yield tuple(call("restore", **at(name, "r", *keys)) for name in self.damage)
            for commit in call("commit", checkpoint_dir=TAKEN), call("commit", **at(TAKEN)):
                yield (call("prepare"), commit, commit)
        yield from _late_wakings() if self.can("set_ready") else ()


def _late_wakings() -> Iterator[Script]:
    """A prepare wakes after its id has ended. No other call waits, as its own move could explain what this one did."""
    waiting = (set_ready(False), evolve(call("prepare"), hold=True))
    for end in call("resume"), jump(1600):
        blocked = (*waiting, end, call("prepare", "B", OVERDUE))
        prepared = (*blocked, set_ready(True), call("prepare", "B"))
        for run in blocked, prepared[:-1], prepared, (*prepared, call("commit", "B", checkpoint_dir="first")):
            yield (*run, Action("release"))
    # For code that never awaits `pause`.
    overtaking = (set_ready(False), call("prepare"), call("resume"), evolve(call("prepare", "B", OVERDUE), ticks=0))
    yield from ((*overtaking, evolve(set_ready(True), ticks=ticks)) for ticks in range(8))


def _is_key(text: str) -> bool:
    try:
        return bool(episode_from_key(text))
    except ValueError:
        return False


def call(operation: str, name: str = "A", deadline: float = 1000, **more: object) -> Action:
    return send(operation, checkpoint_id=name, deadline_in=deadline, **more)


def set_ready(ready: bool) -> Action:
    return send("set_ready", ready=ready)


def episodes(*keys: str) -> Json:
    return {"episode_ids": [episode_to_json(episode_from_key(key)) for key in keys]}


def at(directory: str, *keys: str) -> Json:
    return {"checkpoint_dir": directory, **episodes(*keys)}
