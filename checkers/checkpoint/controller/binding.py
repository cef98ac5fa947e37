"""The controller's wire format, and the jobs that it is given. The rules are all in the table.

A real controller is its own trainer: told to take a checkpoint, it decides when to commit, retry, publish or abort.
So those requests may come unseen whenever a row takes them, and only what they make it send is judged.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Final

from attrs import evolve, frozen

import fsm
from checkers.checkpoint.controller import participants
from checkers.checkpoint.controller.participants import KINDS, RESTARTS, SAVED, UNREACHABLE
from checkers.conformance.binding import ANYTHING, Binding, NotUnderstood, Scene, Unusable
from checkers.conformance.machines import edited
from checkers.conformance.memo import remembered
from checkers.conformance.outputs.binding import Answer, Debt, Output, Outputs, Wired
from checkers.conformance.outputs.play import answering
from checkers.conformance.script import Action, Json, Script, send
from checkers.conformance.wire import fields_of, snake
from checkers.core.evidence import blame
from checkers.core.loading import built_in_specs
from fsm import Id, Move, Row, Spec
from fsm.errors import unknown

with built_in_specs():
    from specs.checkpoint.controller.state import (
        Checkpoint,
        Continue,
        Controller,
        GoQuiet,
        Publish,
        Recover,
        StartOver,
        drop_results,
    )
    from specs.checkpoint.controller.table import CONTROLLER, FREE, UNPREPARED
    from specs.checkpoint.participant import events as on
    from specs.checkpoint.reference.bodies import parse
    from specs.checkpoint.reference.wire import Refusal, episode_from_json, episode_to_json

GAP: Final = "restores-one-checkpoint"
TIDYING: Final = (on.Retire, on.Forget, on.Release)
ANY_ID: Final = "*"  # the code chooses the id of a request that belongs to no checkpoint
BEGINS: Final = "the job begins"
HELD: Final = frozenset(SAVED.values())
_HELD, _RESTARTS = ([episode_to_json(each) for each in group.values()] for group in (SAVED, RESTARTS))
JOBS: Final = [
    send("checkpoint", episode_ids=_HELD + _RESTARTS),
    send("checkpoint", episode_ids=None),
    send("checkpoint", episode_ids=[]),
    send("restore", episode_ids=_HELD),
    send("restore", episode_ids=[]),
    send("recover"),
    send("retire", episode_ids=_HELD),
    send("retire", episode_ids=[]),
    send("forget", rollout_ids=["r", "s"]),
    send("forget", rollout_ids=[]),
    send("release", kept=["c1", "c2"]),
    send("release", kept=[]),
]
# The rows that no other job leads to, less those that their event gives away.
ROWS_OF: Final = {
    ("restore", "recover"): ("restor", "undo", "another source"),
    ("checkpoint",): ("prepare", "commit", "publish", "abort", "checkpoint"),
    ("retire", "forget", "release"): ("tidy",),
}


@frozen
class Job:
    """What the controller was told to do. For a checkpoint, `request` is its commit."""

    request: on.Request
    begun: bool = False


@frozen
class Raised:
    """How a job says that it failed."""

    error: str


class Controlling(Outputs):
    overlapping = False

    def __init__(self, spec: Spec, mixed_sources: bool) -> None:
        """With `mixed_sources`, a participant may have read another checkpoint than the rest."""
        roster = tuple((Id(name), kind) for name, kind in KINDS.items())
        plain = Binding(spec, edited(CONTROLLER, spec), Controller(roster=roster))
        plain.patience = 120.0
        super().__init__(plain)
        self.requests, self.mixed_sources = list(JOBS), mixed_sources
        self.notes = ["not judged: deadlines, and what a job returns"]
        self.always_taken = {fsm.Reply}
        plain.outcomes = remembered(plain.outcomes)  # type: ignore[method-assign, assignment]
        self._onward = cache(self._onward)  # type: ignore[method-assign]

    # The jobs.

    @property
    def long_runs(self) -> list[Script]:  # type: ignore[override]
        """A second checkpoint succeeds, or fails in each of its rounds, and then the right one must be recovered."""
        checkpoint, recover = JOBS[0], send("recover")
        mishaps = [[answering("agent", operation, UNREACHABLE)] for operation in ("prepare", "commit", "resume")]
        scripts = [(checkpoint, checkpoint, *mishap, recover) for mishap in [[], *mishaps]]
        return scripts if checkpoint in self.requests and recover in self.requests else []

    def given(self) -> dict[str, object]:
        return {"participants": dict(KINDS)}

    def callee(self, made: object) -> object:
        operations = dict.fromkeys(each.operation for each in self.requests)
        if not any(callable(getattr(made, each, None)) for each in operations):
            raise Unusable(
                f"`make` gave a {type(made).__name__}, which has none of the methods {', '.join(operations)}"
            )
        return made

    def learn(self, implementation: object) -> None:
        operations = {each.operation for each in self.requests}
        if lacking := {each for each in operations if not callable(getattr(implementation, each, None))}:
            self.requests = [each for each in self.requests if each.operation not in lacking]
            self.left_out |= lacking

    def body(self, action: Action, now: float, scene: Scene) -> Json:
        if "checkpoint_dir" not in action.body:
            return action.body
        return {**action.body, "checkpoint_dir": str(scene.directory / action.body["checkpoint_dir"])}

    def event(self, operation: str, body: Json) -> Job:
        checkpoint_id, directory = body.get("checkpoint_id", ANY_ID), Path(body.get("checkpoint_dir", "")).name
        if operation == "recover":
            return Job(Recover(checkpoint_id))
        full = {**body, "checkpoint_id": "c", "deadline_ts": 0}
        full |= {"checkpoint_dir": directory or "d"} if operation in ("checkpoint", "restore") else {}
        if operation in ("retire", "forget") and not any(body.values()):
            return Job((on.Retire if operation == "retire" else on.Forget)(ANY_ID))
        return Job(
            evolve(_parsed({"checkpoint": "commit"}.get(operation, operation), full), checkpoint_id=checkpoint_id)
        )

    async def perform(self, implementation: Any, operation: str, body: Json) -> object:
        try:
            work = getattr(implementation, operation)(**body)
        except TypeError as error:
            call = f"{operation}({', '.join(f'{name}=...' for name in body)})"
            raise Unusable(f"the harness calls {call}, which does not fit the method: {error}") from None
        if not hasattr(work, "__await__"):
            raise Unusable(f"{operation} gave a {type(work).__name__}; it must be an async method")
        try:
            await work
        except Exception as error:
            return Raised(blame(error))
        return "done"

    # The wire.

    def read(self, output: Output) -> object:
        operation, body, to = output
        if to is not None:
            if to not in KINDS:
                raise NotUnderstood(unknown("participant", to, KINDS))
            return fsm.Call(to, evolve(_parsed(operation, body), deadline=0.0))
        if operation not in (outputs := ("publish", "continue", "start_over")):
            raise NotUnderstood(f"only {', '.join(outputs)} go to no participant; name one with `to`")
        try:
            episodes = frozenset(map(episode_from_json, body["episode_ids"]))
            if operation == "publish":
                return Checkpoint(body["checkpoint_id"], body["checkpoint_dir"], episodes)
        except (KeyError, TypeError, ValueError) as error:
            fields = "checkpoint_id, checkpoint_dir and " * (operation == "publish")
            raise NotUnderstood(f"{operation} needs {fields}a list of episode_ids: {error!r}") from None
        return Continue(episodes) if operation == "continue" else StartOver(episodes)

    def matches(self, expected: object, seen: Any) -> bool:
        if isinstance(expected, fsm.Call) and isinstance(seen, fsm.Call):
            if expected.target != seen.target:
                return False
            own_id = expected.event.checkpoint_id == ANY_ID
            event = evolve(seen.event, checkpoint_id=ANY_ID) if own_id else seen.event
            # The table gives an undo a deadline of its own.
            return bool(event == (evolve(expected.event, deadline=0.0) if expected.event.deadline else expected.event))
        return bool(expected == seen)

    def told(self, output: object) -> str:
        event, to = (output.event, f" to {output.target}") if isinstance(output, fsm.Call) else (output, "")
        operation = "publish" if isinstance(event, Checkpoint) else snake(type(event).__name__)
        return f"{operation}({_fields(event)}){to}"

    def answers(self, call: fsm.Call) -> Sequence[Answer]:
        return participants.answers(call.target, call.event, self.mixed_sources)

    def may_be_lost(self, call: fsm.Call) -> bool:
        return True

    def hears_late(self, call: fsm.Call) -> bool:
        return False

    # What may and must happen.

    def outcomes(self, state: Wired, event: object) -> list[Move[Any]]:
        assert isinstance(event, Job)
        return [Move(BEGINS, event, state, evolve(state, job=event), ANYTHING)] if self.takes(state, event) else []

    def takes(self, state: Wired, event: object) -> bool:
        assert isinstance(event, Job)
        return not self.owes(state, False) and bool(self.table.moves(state.machine, _first(event.request)))

    def background(self, state: Wired, now: float) -> Iterable[Move[Any]]:
        # A round ends only with its last answer, so the order in which they are heard does not show.
        if state.asked:
            return list(self.hears(state, state.asked[0], now))
        return () if state.owed else self._onward(state)

    def _onward(self, state: Wired) -> list[Move[Any]]:
        moves = self.fired(state, self.plain.background(state.machine, 0))
        begun = evolve(state, job=state.job and evolve(state.job, begun=True))
        for machine, event in _trainer(state.machine, state.job) if state.job else ():
            for move in self.fired(begun, self.table.moves(machine, event)):
                owed = (Debt(move.row, (move.after.machine.published,)),) * isinstance(event, Publish)
                moves.append(evolve(move, after=evolve(move.after, owed=move.after.owed + owed)))
        return moves

    def owes(self, state: Wired, in_the_end: bool) -> bool:
        return bool(state.owed) or state.machine.phase not in FREE or bool(state.job and not state.job.begun)

    def may_begin(self, state: Wired, call: fsm.Call) -> bool:
        """Whether the job is over, and the table would make this call first if it were asked for another round."""
        moves = [] if self.owes(state, False) else self.table.moves(state.machine, call.event)
        return any(call in move.sent for move in moves)

    def situation(self, state: Wired) -> object:
        machine: Controller = state.machine
        return machine.phase, type(machine.request), type(machine.dispatch), bool(machine.restarts)

    def out_of_reach(self, row: Row[Any]) -> str:
        lacking = [words for jobs, words in ROWS_OF.items() if self.left_out.issuperset(jobs)]
        if self.is_left_out(row) or any(word in row.name for words in lacking for word in words):
            return "they belong to an operation that is left out"
        if GoQuiet in row.event:
            return "no job is cancelled"
        if row.name == "ignore late answer":
            return "an answer that is ignored leaves no trace"
        if row.name in ("prepare again", "renew", "resume an earlier id"):
            return "a controller need not retry, renew or resume again, and this one did not"
        return ""


def key_of(episode_id: Json) -> str:
    return episode_from_json(episode_id).key


def _first(request: on.Request) -> on.Request:
    return on.Prepare(request.checkpoint_id) if isinstance(request, on.Commit) else request


def _trainer(machine: Controller, job: Job) -> Iterator[tuple[Controller, object]]:
    """The requests that belong to a job, each with the state that is to take it. The rows say which are in turn."""
    request, checkpoint_id = job.request, job.request.checkpoint_id
    if not job.begun or isinstance(request, TIDYING):
        yield machine, _first(request)
        return
    yield from ((machine, kind(checkpoint_id)) for kind in (on.Renew, on.Resume))
    if isinstance(request, on.Commit):
        yield from [(machine, request), (machine, Publish(HELD))]
    if machine.phase is UNPREPARED:
        # A retry may begin afresh, or bring along the restarts that are known.
        yield from [(machine, on.Prepare(checkpoint_id)), (drop_results(machine, None), on.Prepare(checkpoint_id))]
        yield machine, on.Prepare(checkpoint_id, machine.restarts)


def _parsed(operation: str, body: Json) -> on.Request:
    try:
        request = parse(operation, body)
    except Refusal as refusal:
        raise NotUnderstood(f"a participant would turn it down: {refusal.detail}") from None
    assert isinstance(request, on.Request)
    return request


def _fields(event: Any) -> str:
    """An event in short, with episodes by their keys."""

    def short(value: object) -> str:
        if not isinstance(value, frozenset):
            return "all" if value is None else str(value)
        return f"[{', '.join(sorted(each.key if isinstance(each, on.Episode) else each for each in value))}]"

    unsaid = {"deadline", "overdue"} | ({"restarts"} if not getattr(event, "restarts", None) else set())
    named = [(name, getattr(event, name)) for name in fields_of(event) if name not in unsaid]
    return ", ".join(short(v) if name == "checkpoint_id" else f"{name}={short(v)}" for name, v in named)
