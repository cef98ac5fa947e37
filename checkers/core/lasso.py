"""Judging one endless run, a way in and a loop, against a property of runs, with the plain interpreter."""

from collections.abc import Iterable, Sequence
from typing import Any

from attrs import evolve

from checkers.core.evidence import kind_of, values_read
from checkers.core.verdicts import case_of
from fsm import ANY, Cause, Spec, Strong, Trace, World
from fsm.properties import Debt, Liveness, assumed_by, debts
from fsm.semantics.interpreter import Interpreter
from fsm.semantics.steps import State, Step
from fsm.traces.recording import record
from fsm.traces.trace import Finding
from fsm.values import describe, exact

_MOST_STARVED = 8


def lasso_witness(spec: Spec, start: State, steps: Sequence[Step], loop: int, claim: Liveness) -> Trace | None:
    """The trace, if repeating `steps[loop:]` for ever is a run that the claim is about, and breaks it."""
    interpreter = Interpreter(spec.system)
    states = [start, *(step.after for step in steps)]
    if not 0 <= loop <= len(steps) or exact(states[loop]) != exact(states[-1]) or not interpreter.within(states[-1]):
        return None
    possible = [list(filter(interpreter.changes_state, interpreter.steps(state))) for state in states[loop:]]

    def met_by(some: Iterable[Step]) -> set[Any]:
        return set().union(*(interpreter.assumptions_met(claim, step) for step in some))

    enabled = list(map(met_by, possible))
    unmet = set().union(*enabled) - met_by(filter(interpreter.changes_state, steps[loop:]))
    if any(isinstance(each[0], Strong) or all(each in here for here in enabled) for each in unmet):
        return None
    worlds = [interpreter.world(state) for state in states]
    if any(_owed_at(debt, worlds, loop) is not None for assumed in claim.assuming for debt in debts(assumed)):
        return None
    for n, debt in enumerate(debts(claim)):
        if (at := _owed_at(debt, worlds, loop)) is not None:
            subject, moment = case_of(claim, n), f"after step {at}" if at else "from the start"
            if debt.for_good:
                told, state = f"false{subject} {moment}, and so again and again", states[at]
            else:
                told, state = f"owed{subject} {moment}, and never reached", states[-1]
            values = (told, *values_read(interpreter, state, debt.goal.test))
            finding = Finding(kind_of(spec, claim.name), claim.name, claim.sentence, values, loop)
            finding = evolve(finding, starved=_starved(steps[loop:], possible), fairness=assumed_by(claim))
            return record(spec, start, steps, finding)
    return None


def _owed_at(debt: Debt, worlds: Sequence[World], loop: int) -> int | None:
    """The moment that shows that the run does not pay a debt, if it does not."""
    if debt.for_good:
        return next((at for at in range(loop, len(worlds)) if not debt.goal.found_in(worlds[at])), None)
    since = max((at + 1 for at, world in enumerate(worlds) if debt.goal.found_in(world)), default=0)
    moments = range(since, len(worlds)) if since <= loop else ()
    return next((at for at in moments if (debt.the_start and not at) or debt.trigger.found_in(worlds[at])), None)


def _starved(loop: Sequence[Step], possible: Iterable[list[Step]]) -> tuple[str, ...]:
    taken = set(map(_who, loop))
    waiting = [step for here in possible for step in here if not step.offer.cause.is_mishap]
    waiting.sort(key=lambda step: step.offer.cause is Cause.REQUEST)
    starved = [who for who in dict.fromkeys(map(_who, waiting)) if who not in taken]
    if len(starved) > _MOST_STARVED:
        starved[_MOST_STARVED:] = [f"and {len(starved) - _MOST_STARVED} more"]
    return tuple(starved)


def _who(step: Step) -> str:
    offer = step.offer
    rows = [f'"{move.row}"' + f" with {describe(move.choice)}" * (move.choice is not ANY) for move in step.moves]
    call = "" if offer.cause is Cause.OWN else f" in the case of {describe((offer.pending or offer).event)}"
    return f"{offer.instance}, row {', then '.join(rows) or offer.cause.value}{call}"
