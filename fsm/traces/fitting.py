"""The runs that a trace may stand for. Steps can look alike in a trace, and yet lead to different states."""

from collections.abc import Hashable, Iterator

from attrs import frozen

from fsm.properties import DEADLOCK, Liveness, debts
from fsm.semantics.interpreter import Interpreter
from fsm.semantics.steps import State, Step
from fsm.traces.recording import fields_of, record_step
from fsm.traces.trace import Trace, TraceStep
from fsm.values import exact


@frozen(eq=False)
class Fit:
    """A run whose steps have the causes, events and rows of a trace's. `marks` are what it has shown on the way."""

    state: State
    marks: frozenset[Hashable] = frozenset()
    differences: int = 0  # in the rest of what the trace tells
    last: "tuple[Fit, Step] | None" = None

    @property
    def steps(self) -> list[Step]:
        steps, last = [], self.last
        while last:
            steps.append(last[1])
            last = last[0].last
        return steps[::-1]


def starts_like(interpreter: Interpreter, trace: Trace) -> list[State]:
    """The initial states that a trace may have begun in. Only the fields that differ among them tell, or
    that did when it was made."""
    starts = [(start, fields_of(interpreter, start)) for start in interpreter.starts]
    telling = [
        (owner, name, text)
        for owner, fields in trace.start.items()
        for name, text in fields.items()
        if len({each.get(owner, {}).get(name) for _, each in starts}) > 1
        or any(_tells(line, owner, f"{name} {text}".lstrip()) for line in trace.opening)
    ]
    return [
        start for start, fields in starts if all(fields.get(o, {}).get(name, text) == text for o, name, text in telling)
    ]


def _tells(line: str, owner: str, field: str) -> bool:
    return line.startswith(f"{owner}: ") and f" {field}," in f"{line},"


def fits(interpreter: Interpreter, runs: list[Fit], trace: Trace) -> Iterator[list[Fit]]:
    """For each step of the trace, the runs that fit so far, the closest first. After the last that has any, it ends.

    Of the runs that come to one state with the same marks only the closest is kept, so they stay few.
    """
    for number, told in enumerate(trace.steps):
        following: dict[Hashable, Fit] = {}
        for run in runs:
            for step in interpreter.steps(run.state):
                if step.offer.cause.offered.value != told.cause or step.rows != tuple(m.row for m in told.moves):
                    continue
                if _identity(seen := record_step(interpreter, step)) == _identity(told):
                    differences = run.differences + (seen != told) + (seen.under_way != told.under_way)
                    marks = run.marks.union(_marks(interpreter, trace, number, step))
                    key = exact(step.after), marks
                    if key not in following or differences < following[key].differences:
                        following[key] = Fit(step.after, marks, differences, (run, step))
        if not (runs := sorted(following.values(), key=lambda run: run.differences)):
            return
        yield runs


def shows(interpreter: Interpreter, run: Fit, trace: Trace) -> bool:
    """Whether a run breaks or reaches what the trace did, as far as single states and steps can tell."""
    name = trace.finding and trace.finding.property
    if name == DEADLOCK:
        return interpreter.stuck(run.state, interpreter.steps(run.state))
    return name in run.marks


def _identity(step: TraceStep) -> object:
    first = [(move.instance, move.call) for move in step.moves[:1]]
    return step.sender, step.instance, step.event, first, [move.choice for move in step.moves]


def _marks(interpreter: Interpreter, trace: Trace, number: int, step: Step) -> Iterator[Hashable]:
    """All that the trace's finding depends on, besides the last state."""
    if (finding := trace.finding) is None:
        return
    yield from (claim.name for claim in interpreter.found_after(step) if claim.name == finding.property)
    for claim in interpreter.system.claims:
        if isinstance(claim, Liveness) and claim.name == finding.property and finding.loop is not None:
            world = interpreter.world(step.before)
            owed = [debt for each in (claim, *claim.assuming) for debt in debts(each)]
            yield number, *(test.found_in(world) for debt in owed for test in (debt.trigger, debt.goal))
            if number >= finding.loop:
                yield number == finding.loop, exact(step.before)
                yield from interpreter.assumptions_met(claim, step)
