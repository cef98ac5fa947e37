"""Turning what a checker found into a trace, after the plain interpreter has confirmed it."""

import sysconfig
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs

import fsm
from checkers.core.watch import Slots, Watched, values_seen
from fsm import FencepostError, Spec, SpecError, Trace, World
from fsm.properties import DEADLOCK, DEADLOCK_SENTENCE, StateProperty, StepProperty
from fsm.semantics.interpreter import Interpreter
from fsm.semantics.steps import Step
from fsm.traces.recording import record, under_way
from fsm.traces.trace import Finding
from fsm.values import describe


class Impure(SpecError):
    """A function of the spec gave two answers to one question."""

    def __init__(self, subject: str) -> None:
        super().__init__(
            f"{subject} is not pure: it behaved differently on the same state. Guards, effects and properties "
            "must not read clocks, random numbers or anything mutable."
        )


class SpecCrashed(SpecError):
    """A function of the spec raised. `trace` leads to the state in which it did, if there was one yet."""

    def __init__(self, spec: Spec, steps: Sequence[Step] | None, error: BaseException) -> None:
        self.trace = Trace(spec.reference or spec.name, ()) if steps is None else record(spec, steps)
        place = (
            f"after these {len(steps)} steps:\n\n{attrs.evolve(self.trace, about=())}"
            if steps
            else "in the initial state."
        )
        super().__init__(f"{spec.name}: {blame(error)}\n\nIt happened {place}")


FAILURES = (Exception, SystemExit)  # of a spec's own code, which may not end the process


def blame(error: BaseException) -> str:
    """An exception, with the last line of the user's own code that it passed through."""
    folders = Path(fsm.__file__).parent, Path(__file__).parents[1], Path(attrs.__file__).parent.with_name("attr")
    ours = (*map(str, folders), sysconfig.get_path("stdlib"), "<")
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [f for f in frames if not f.filename.startswith(ours) or "/specs/" in f.filename]
    message = str(error) if isinstance(error, FencepostError) else f"{type(error).__name__}: {error}"
    if isinstance(error, SystemExit):
        message = f"SystemExit: it called sys.exit({'' if error.code is None else repr(error.code)})"
    if not theirs or (isinstance(error, FencepostError) and len(frames) == 1):
        return message
    return f"{message}\n  at {theirs[-1].filename}:{theirs[-1].lineno}, in {theirs[-1].name}\n    {theirs[-1].line}"


def witness(spec: Spec, steps: Sequence[Step], name: str) -> Trace:
    """The trace of steps that end by breaking the named property, reaching the named goal, or in a deadlock."""
    interpreter = Interpreter(spec.system)
    state = steps[-1].after if steps else interpreter.initial
    if name == DEADLOCK:
        if not interpreter.stuck(state, interpreter.steps(state)):
            raise Impure("a row, or `finished`,")
        return record(spec, steps, Finding("violation", name, DEADLOCK_SENTENCE, tuple(_stuck(interpreter, state))))
    claim = next(claim for claim in spec.system.claims if claim.name == name)
    if isinstance(claim, StateProperty) and claim.found_in(interpreter.world(state)):
        values = values_read(interpreter, state, claim.test)
    elif isinstance(claim, StepProperty) and steps and claim in interpreter.found_in_step(steps[-1]):
        values = list(_offending_move(interpreter, steps[-1], claim))
    else:
        raise Impure(f"property {name!r}, or a row on the way to it,")
    return record(spec, steps, Finding(kind_of(spec, name), name, claim.sentence, tuple(values)))


def kind_of(spec: Spec, name: str) -> Any:
    return "gap" if name in spec.system.gap_names else "goal" if name in spec.system.goal_names else "violation"


def values_read(interpreter: Interpreter, state: Sequence[Any], test: Callable[[World], object]) -> list[str]:
    """What a test looked at in a state."""
    slots = Slots(interpreter)
    watched = Watched.of(slots, state)
    with slots.watching():
        test(interpreter.world(watched))
    return list(values_seen(slots, watched))


def _offending_move(interpreter: Interpreter, step: Step, claim: StepProperty) -> Iterator[str]:
    world = interpreter.world(step.before)
    move = next(move for move in step.moves if claim.found_in(move, world))
    yield f"{move.instance} took {describe(move.call)}" + (
        "" if move.reply is None else f" and answered {describe(move.reply)}"
    )
    # Watch the move's two states as if they were the machine's cell, to see which fields decided.
    cell, slots = interpreter.where[move.instance], Slots(interpreter)
    state: Any = step.before
    sides = {"before": move.before, "after": move.after}
    watched = {side: Watched.of(slots, [*state[:cell], value, *state[cell + 1 :]]) for side, value in sides.items()}
    around = Watched.of(slots, state)
    with slots.watching():
        stand_in = attrs.evolve(move, **{side: each[cell] for side, each in watched.items()})
        claim.test(stand_in, interpreter.world(around))
    seen = [("before", around), *watched.items()]
    yield from dict.fromkeys(f"{value} ({side})" for side, each in seen for value in values_seen(slots, each))


def _stuck(interpreter: Interpreter, state: tuple[Any, ...]) -> Iterator[str]:
    yield "nothing more can change, and the system has not finished"
    for name, instance in interpreter.instances.items():
        phase = state[interpreter.where[name]].phase
        if interpreter.system.finished:
            yield f"{name} is {describe(phase)}"
        elif phase not in instance.table.expand(instance.table.final):
            yield f"{name} is {describe(phase)}, which is not one of its table's `final` phases"
    yield from under_way(interpreter, state)
