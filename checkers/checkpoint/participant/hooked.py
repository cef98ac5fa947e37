"""A control plane that drives the harness's participant, whose hooks are watched, held and made to fail."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from checkers.checkpoint.participant.binding import BAD_FILES, FAILURES, on, says
from checkers.checkpoint.participant.duties import HOOK_OF, Duties, after_hook, followed, hook_of, is_held, may_fire
from checkers.checkpoint.participant.fields import Such, Told
from checkers.checkpoint.participant.files import DAMAGE, MISSING, TAKEN
from checkers.checkpoint.participant.in_process import BAD_WRITE, InProcess, at, call, episodes
from checkers.checkpoint.participant.ledger import DOOR_FAILURES
from checkers.checkpoint.participant.setbacks import setbacks
from checkers.checkpoint.participant.watched import (
    BLOCKERS,
    CLOSE,
    COUNTS,
    HOOKS,
    LISTING,
    OPEN,
    RESTARTS,
    WRITE,
    Began,
    Ended,
    is_provoked,
    records_in,
)
from checkers.conformance.binding import Call, NotUnderstood
from checkers.conformance.script import Json, Script
from checkers.core.loading import built_in_specs
from fsm import Move, Own, Progress, Row, Spec
from fsm.errors import unknown

with built_in_specs():
    from specs.checkpoint.reference.replies import MAX_BLOCKERS
    from specs.checkpoint.reference.wire import replacement

MEDDLING = ("hold", "free", "fail")
OPTIONAL_HOOKS = ("note_restarts", "retiring")  # only some servers have a use for these
TOO_SOON = "forget comes too soon"
BAD_WRITES = (BAD_WRITE, "late write fails")  # the harness makes only one fail
RAISED = [{"error": "internal_error"}, {"error": "checkpoint_error"}]  # code may pass a hook's error on, or name it
_COUNTS = Such(f"at least {COUNTS}", lambda counts, _: isinstance(counts, dict) and COUNTS.items() <= counts.items())


@frozen
class Meddle:
    """The harness holds a hook from now on, frees it, or has it fail once."""

    how: str
    hook: str


@frozen
class Look:
    """The harness looks at its participant. Jobs and files are compared only when all is `quiet`."""

    quiet: bool = False


class Hooked(InProcess):
    failures = FAILURES
    notes: Sequence[str] = ("admission, jobs and records were seen at the participant's hooks",)
    fields = ("report.restarts", "report.counts", *InProcess.fields)
    damage = tuple(DAMAGE)

    def __init__(self, spec: Spec, waive: Iterable[str]) -> None:
        self.used: set[str] = set()  # of the optional hooks
        self.sees_marks = False
        super().__init__(spec, waive)
        self.initial = Duties(grace=self.grace, restarts=frozenset(RESTARTS), retiring=frozenset())

    def learn(self, implementation: Any) -> None:
        # Code that keeps marks of its own is judged by what its status says of them.
        self.sees_marks = bool(implementation and implementation.participant.marks)
        super().learn(implementation)

    def account(self) -> tuple[Sequence[str], Json]:
        notes, details = super().account()
        unused = [
            f"the code never calls `{hook}`, so that was not checked"
            for hook in OPTIONAL_HOOKS
            if hook not in self.used
        ]
        waived = ["once a waived row had fired, the hooks were not judged in that run"] * bool(self.waived)
        counted = "were only counted" if "retired_rollouts" in self.memory.compared else "WERE NOT CHECKED"
        marks = [f"the code does not use `participant.marks`, so its marks {counted}"] * (not self.sees_marks)
        return [*notes, *marks, *unused, *waived], details

    def out_of_reach(self, row: Row[Any]) -> str:
        never_asks = row.name == TOO_SOON and "retiring" not in self.used
        return super(InProcess, self).out_of_reach(row) or "the code never calls `retiring`" * never_asks

    # The calls.

    def _first_run(self) -> Script:
        """It also shows which of the optional hooks the code uses, and whose marks."""
        tidy = (call("forget", "T", rollout_ids=["r"]), call("retire", "T", **episodes("r")))
        return (
            call("prepare", "S", restarts=["u"]),
            *super()._first_run()[1:],
            call("resume", "S"),
            *tidy,
            call("restore", "T", **at(MISSING, "s")),
        )

    def _long_runs(self, ask: str) -> Iterator[Script]:
        yield from super()._long_runs(ask)
        yield from setbacks()
        if self.has_layout:
            yield (call("restore", **at("invalidrecord", "x")),)
            yield (call("prepare", "S"), call("commit", "S", **at(TAKEN, "r")))  # the same id, with other records

    def event(self, operation: str, body: Json) -> object:
        if operation in MEDDLING:
            if body["hook"] not in HOOKS:
                raise NotUnderstood(unknown("hook", body["hook"], HOOKS))
            return Meddle(operation, body["hook"])
        if operation == "look":
            return Look()
        event = super().event(operation, body)
        if isinstance(event, on.Prepare):
            return evolve(event, restarts=frozenset(body.get("restarts", ())))
        return evolve(event, kept=frozenset(body["kept"])) if isinstance(event, on.Release) else event

    async def perform(self, implementation: Any, operation: str, body: Json) -> object:
        participant = implementation.participant
        if operation in MEDDLING:
            getattr(participant, operation)(body["hook"])
            return {}
        if operation == "look":
            facts = {"accepting": participant.accepting, "marks": len(participant.marks) if self.sees_marks else None}
            facts["closing"] = CLOSE in participant.running
            return Seen(facts, installed_twice=participant.installed_twice, yet_to_fail=sorted(participant.failing))
        try:
            return await super().perform(implementation, operation, body)
        except Exception as error:
            if not is_provoked(error):
                raise
            return {"error": {"code": "internal_error"}}

    # What may happen.

    def moves(self, state: Any, waits: tuple[Any, ...], call: Call, now: float) -> Iterable[Move[Any]]:
        match event := waits[0]:
            case Meddle("fail", hook):
                after = evolve(state, write_may_fail=state.write_may_fail or hook == WRITE)
            case Meddle(how, hook):
                after = evolve(state, held=state.held | {hook} if how == "hold" else state.held - {hook})
            case Began() | Ended():
                after = after_hook(state, event)
            case Look():
                after = state
            case _:
                return super().moves(state, waits, call, now)
        if after is None:
            return []
        told = Told(None, tuple(self._due(after, event).items()))
        return [Move(type(event).__name__.lower(), event, state, after, told)]

    def _due(self, state: Duties, event: object) -> Json:
        """What the harness should see of its participant."""
        if state.waived or not (names := self.visible(event)):
            return {}
        facts = {
            "admission": "open" if state.admitting else "closed",
            "marks": tuple(sorted(each.key for each in state.marks or ())),
            "running hooks": tuple(sorted({duty.hook for duty in state.duties if duty.is_open})),
            "noted restarts": tuple(sorted(state.noted)),
            "manifests": tuple(sorted(f"{name} with {count} records" for _, name, count in state.published)),
        }
        return {name: facts[name] for name in names}

    def visible(self, event: object) -> list[str]:
        match event:
            case Ended(hook, _, False) if hook in (CLOSE, OPEN):
                return ["admission"]
            case Began(hook) if hook not in (CLOSE, OPEN):
                return ["admission", *["marks"] * self.sees_marks]
            case Look(quiet):
                still = [
                    "running hooks",
                    *["noted restarts"] * ("note_restarts" in self.used),
                    *["manifests"] * self.has_layout,
                ]
                return ["admission", *["marks"] * self.sees_marks, *still * quiet]
        return []

    def _possible(self, moves: Iterable[Move[Any]]) -> list[Move[Any]]:
        moves = list(moves)
        if "retiring" not in self.used:
            moves = [move for move in moves if move.row != TOO_SOON]
        elif TOO_SOON not in self.waived:
            moves = [move for move in moves if move.row == TOO_SOON] or moves
        # The record failed to turn into JSON, which is not quite an error of the disk.
        moves += [evolve(m, reply=self.cancelled) for m in moves if m.row == BAD_WRITE and m.before.write_may_fail]
        # The table forgets how a cleanup ended if a resume or the timer saw it. Code need not redo one that went well.
        moves += [evolve(m, after=evolve(m.after, cleanup=Progress.DONE)) for m in moves if _cleaned_in_passing(m)]
        moves = [evolve(m, after=evolve(m.after, write_may_fail=False)) if m.row in BAD_WRITES else m for m in moves]
        waived = (evolve(m, after=evolve(m.after, waived=True)) if m.row in self.waived else m for m in moves)
        return list(map(followed, super()._possible(waived)))

    def _allows(self, move: Move[Any]) -> bool:
        state, event, row = move.before, move.event, self.table.row(move.row)
        if state.waived:
            return True
        if row.maybe and on.Written in row.event and state.write_may_fail:
            return True
        if type(event) is Own and on.Written in row.event:
            return row.maybe == (self.has_layout and Path(state.directory).name == TAKEN)
        if isinstance(event, on.FilesRead) and BAD_FILES not in self.waived and _is_out_of_scope(state.holder):
            return move.row != BAD_FILES
        hook = hook_of(row) if type(event) is Own else HOOK_OF.get(type(event))
        outcomes = self.planned.moves(state, event if type(event) is not Own else row.event[0]()) if hook else ()
        can_fail = any(each.row in FAILURES and each.row not in DOOR_FAILURES for each in outcomes)
        return may_fire(move, hook, move.row in FAILURES, can_fail) and super()._allows(move)

    def part_way(self, move: Move[Any]) -> Iterator[Any]:
        return (evolve(state, waived=True) for state in super().part_way(move))

    def certain(self, state: Any, event: object) -> Move[Any] | None:
        return None if is_held(state, event) else super().certain(state, event)

    def due(self, state: Any, now: float) -> Move[Any] | None:
        """Here the harness also knows when a job that no call waits for has ended."""
        steps = (move for event in self.own_steps(state) for move in self.outcomes(state, event))
        ended = (move for move in steps if on.Written not in self.table.row(move.row).event and not state.waived)
        return super().due(state, now) or next(ended, None)

    def time_limit(self, waits: tuple[Any, ...], call: Call) -> float:
        return 0.0 if waits and type(waits[0]) in HOOK_OF else super().time_limit(waits, call)

    # The wire.

    def _fields(self, move: Move[Any], call: Call, now: float) -> Json:
        fields = super()._fields(move, call, now)
        match move.reply:
            case says.StatusReply(ready=ready) | says.PrepareReply(ready=ready):
                blockers = () if ready or LISTING in move.after.held else BLOCKERS
                del fields["report.blockers"]
                fields |= {"report.restarts": RESTARTS, "report.counts": _COUNTS, "report.blocker_count": len(blockers)}
                fields["report.blockers"] = tuple(sorted(blockers)[:MAX_BLOCKERS])
            case says.CommitReply():
                saved = [episode.key for episode, _ in records_in(call.event.scope)]
                fields |= {"episode_ids": tuple(sorted(set(saved))), "manifest.record_count": len(saved)}
            case says.RestoreReply():
                fields["restored"] = tuple(sorted(replacement(each).key for each, _ in records_in(call.event.scope)))
        return fields

    def observed(self, reply: object) -> object:
        return reply if isinstance(reply, Seen) else super().observed(reply)

    def agrees(self, reply: object, observed: object) -> bool:
        return super().agrees(reply, observed) or (observed in RAISED and self.expected(reply) in RAISED)


class Seen(dict[str, Any]):
    """The answer to `look`, which comes from the harness itself."""


def _is_out_of_scope(restore: Any) -> bool:
    """Whether the invalid records are all that is wrong, and the restore has no use for them."""
    return Path(restore.directory).name == "invalidrecord" and not records_in(restore.scope)


def _cleaned_in_passing(move: Move[Duties]) -> bool:
    went_well = all(duty.stage == "done" for duty in move.before.of("drop_unclaimed"))
    return move.row.endswith("sees cleanup end") and went_well
