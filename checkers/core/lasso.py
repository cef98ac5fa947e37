"""Judging one endless run, a way in and a loop, against a leads-to property, with the plain interpreter."""

from collections.abc import Iterable, Sequence
from typing import Any

from attrs import evolve

from checkers.core.evidence import kind_of, values_read
from checkers.core.verdicts import case_of
from fsm import Cause, LeadsTo, Spec, Strong, Trace
from fsm.semantics.interpreter import Interpreter
from fsm.semantics.steps import Step
from fsm.traces.recording import record
from fsm.traces.trace import Finding
from fsm.values import describe, exact

_MOST_STARVED = 8


def lasso_witness(spec: Spec, steps: Sequence[Step], loop: int, claim: LeadsTo) -> Trace | None:
    """The trace, if repeating `steps[loop:]` for ever is a fair run that breaks the claim."""
    interpreter = Interpreter(spec.system)
    states = [interpreter.initial, *(step.after for step in steps)]
    if not 0 <= loop <= len(steps) or exact(states[loop]) != exact(states[-1]):
        return None
    possible = [list(filter(interpreter.changes_state, interpreter.steps(state))) for state in states[loop:]]

    def met_by(some: Iterable[Step]) -> set[Any]:
        return set().union(*(interpreter.assumptions_met(claim, step) for step in some))

    enabled = list(map(met_by, possible))
    unmet = set().union(*enabled) - met_by(filter(interpreter.changes_state, steps[loop:]))
    if any(isinstance(each[0], Strong) or all(each in here for here in enabled) for each in unmet):
        return None
    worlds = [interpreter.world(state) for state in states]
    for n, (trigger, goal) in enumerate(claim.cases()):
        since = max((at + 1 for at, world in enumerate(worlds) if goal.found_in(world)), default=0)
        triggered = next((at for at in range(since, len(worlds)) if trigger.found_in(worlds[at])), None)
        if since <= loop and triggered is not None:
            subject = case_of(claim, n)
            moment = f"after step {triggered}" if triggered else "from the start"
            values = (f"owed{subject} {moment}, and never reached", *values_read(interpreter, states[-1], goal.test))
            taken = set(map(_who, steps[loop:]))
            waiting = sorted(
                (s for here in possible for s in here if not s.offer.cause.is_mishap),
                key=lambda s: s.offer.cause.value == "request",
            )
            starved = [who for who in dict.fromkeys(map(_who, waiting)) if who not in taken]
            if len(starved) > _MOST_STARVED:
                starved[_MOST_STARVED:] = [f"and {len(starved) - _MOST_STARVED} more"]
            finding = Finding(kind_of(spec, claim.name), claim.name, claim.sentence, values, loop)
            return record(spec, steps, evolve(finding, starved=tuple(starved), fairness=tuple(map(str, claim.fair))))
    return None


def _who(step: Step) -> str:
    offer = step.offer
    rows = ", then ".join(f'"{row}"' for row in step.rows or [offer.cause.value])
    call = "" if offer.cause is Cause.OWN else f" in the case of {describe((offer.pending or offer).event)}"
    return f"{offer.instance}, row {rows}{call}"
