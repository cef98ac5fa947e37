"""Turning what a checker found into a trace, after the plain interpreter has confirmed it."""

import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs

import fsm
from checkers.core.watch import Slots, Watched, values_seen
from fsm import AlwaysChange, FencepostError, Refines, Spec, SpecError, Trace, World
from fsm.properties import DEADLOCK, DEADLOCK_SENTENCE, StateProperty, StepProperty
from fsm.rows import RUNNING, phase_of
from fsm.semantics.interpreter import Interpreter
from fsm.semantics.refinement import Abstraction
from fsm.semantics.steps import Cause, State, Step
from fsm.traces.recording import fields_of, record, under_way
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

    def __init__(self, spec: Spec, steps: Sequence[Step] | None, error: BaseException, start: State = ()) -> None:
        self.trace = Trace(spec.reference or spec.name, ()) if steps is None else record(spec, start, steps)
        place = (
            f"after these {len(steps)} steps:\n\n{attrs.evolve(self.trace, about=())}"
            if steps
            else f"in the initial state{''.join(f'; {line}' for line in self.trace.opening)}."
        )
        super().__init__(f"{spec.name}: {blame(error)}\n\nIt happened {place}")


FAILURES = (Exception, SystemExit)  # of a spec's own code, which may not end the process


def blame(error: BaseException) -> str:
    """An exception, with the last line of the user's own code that it passed through."""
    folders = Path(fsm.__file__).parent, Path(__file__).parents[1], Path(attrs.__file__).parent.with_name("attr")
    ours = (
        *map(str, folders),
        *getattr(sys.modules.get("transitions"), "__path__", ()),
        sysconfig.get_path("stdlib"),
        "<",
    )
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [f for f in frames if not f.filename.startswith(ours) or "/specs/" in f.filename]
    message = str(error) if isinstance(error, FencepostError) else f"{type(error).__name__}: {error}"
    if isinstance(error, SystemExit):
        message = f"SystemExit: it called sys.exit({'' if error.code is None else repr(error.code)})"
    if not theirs or (isinstance(error, FencepostError) and len(frames) == 1):
        return message
    return f"{message}\n  at {theirs[-1].filename}:{theirs[-1].lineno}, in {theirs[-1].name}\n    {theirs[-1].line}"


def witness(spec: Spec, start: State, steps: Sequence[Step], name: str) -> Trace:
    """The trace of steps that end by breaking the named property, reaching the named goal, or in a deadlock."""
    interpreter = Interpreter(spec.system)
    state = steps[-1].after if steps else start
    if name == DEADLOCK:
        if not interpreter.stuck(state, interpreter.steps(state)):
            raise Impure("a row, or `finished`,")
        return record(
            spec, start, steps, Finding("violation", name, DEADLOCK_SENTENCE, tuple(_stuck(interpreter, state)))
        )
    claim = next(claim for claim in spec.system.claims if claim.name == name)
    if isinstance(claim, StateProperty) and claim.found_in(interpreter.world(state)):
        values = values_read(interpreter, state, claim.test)
    elif isinstance(claim, StepProperty) and steps and claim in interpreter.found_in_step(steps[-1]):
        values = list(_offending_move(interpreter, steps[-1], claim))
    elif isinstance(claim, AlwaysChange) and steps and claim in interpreter.found_in_step(steps[-1]):
        values = _values_around(interpreter, steps[-1], claim)
    elif isinstance(claim, Refines) and claim in (
        interpreter.found_in_step(steps[-1]) if steps else interpreter.found_at_start(start)
    ):
        values = list(_abstract_states(interpreter, interpreter.abstractions[name], start, steps))
    else:
        raise Impure(f"property {name!r}, or a row on the way to it,")
    return record(spec, start, steps, Finding(kind_of(spec, name), name, claim.sentence, tuple(values)))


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
    state = step.origin
    sides = {"before": move.before, "after": move.after}
    watched = {side: Watched.of(slots, [*state[:cell], value, *state[cell + 1 :]]) for side, value in sides.items()}
    around = Watched.of(slots, state)
    with slots.watching():
        stand_in = attrs.evolve(move, **{side: each[cell] for side, each in watched.items()})
        claim.test(stand_in, interpreter.world(around))
    seen = [("before", around), *watched.items()]
    yield from dict.fromkeys(f"{value} ({side})" for side, each in seen for value in values_seen(slots, each))


def _values_around(interpreter: Interpreter, step: Step, claim: AlwaysChange) -> list[str]:
    slots = Slots(interpreter)
    sides = {"before": Watched.of(slots, step.origin), "after": Watched.of(slots, step.after)}
    with slots.watching():
        claim.test(*map(interpreter.world, sides.values()))
    return [f"{value} ({side})" for side, each in sides.items() for value in values_seen(slots, each)]


def _abstract_states(interpreter: Interpreter, view: Abstraction, start: State, steps: Sequence[Step]) -> Iterator[str]:
    sides = {"before": steps[-1].before, "after": steps[-1].after} if steps else {"at the start": start}
    yield (
        "no abstract step leads from one of these states to the other" if steps else "no abstract run starts like this"
    )
    for side, state in sides.items():
        image = view.image(interpreter.world(state))
        parts = [
            f"{owner}: {', '.join(f'{name} {text}'.lstrip() for name, text in fields.items())}"
            for owner, fields in fields_of(view.abstract, image).items()
        ]
        parts += [
            f"{each.name}: {image[view.abstract.where[each.name]]} left"
            for each in view.abstract.system.budgets
            if each.size
        ]
        yield f"abstract state {side}: {'; '.join([*parts, *under_way(view.abstract, image)])}"


def _stuck(interpreter: Interpreter, state: State) -> Iterator[str]:
    if any(step.offer.cause is Cause.JOIN for step in interpreter.steps(state)):
        yield "it has not finished, and nothing can change unless one more call waits, for which there may be no room"
    else:
        yield "nothing more can change, and the system has not finished"
    for name, instance in interpreter.instances.items():
        phase = phase_of(machine := state[interpreter.where[name]])
        if interpreter.system.finished:
            yield f"{name} is {describe(machine if phase is RUNNING or len(type(phase)) == 1 else phase)}"
        elif phase is RUNNING and not instance.table.final:
            yield f"{name} is {describe(machine)}; it has no phases, so it may rest only if its table says `final=ANY`"
        elif phase not in instance.table.expand(instance.table.final):
            yield f"{name} is {describe(phase)}, which is not one of its table's `final` phases"
    yield from under_way(interpreter, state)
