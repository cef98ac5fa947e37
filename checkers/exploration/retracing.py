"""Taking some of a run's steps again, which is how the shrinker tries a shorter run of a spec."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from checkers.core.shrinking import MAX_FOR_PAIRS, shrink
from fsm.properties import StateProperty
from fsm.semantics.interpreter import Interpreter
from fsm.semantics.steps import Offer, State, Step
from fsm.values import exact

MAX_RETAKEN = 30_000  # steps, after which the shortest run so far will do


def shortened(interpreter: Interpreter, start: State, steps: Sequence[Step], name: str) -> Sequence[Step]:
    """A run, no longer than this one, that also ends by showing the named property."""
    claim = next((claim for claim in interpreter.system.claims if claim.name == name), None)
    retaken = 0

    def shows(step: Step, state: tuple[Any, ...]) -> bool:
        if claim is None:
            return interpreter.stuck(state, interpreter.steps(state))
        if isinstance(claim, StateProperty):
            return claim.found_in(interpreter.world(state))
        return any(found is claim for found in interpreter.found_in_step(step))

    def replay(models: Sequence[Step]) -> list[Step] | None:
        """Those of the steps that still fit, until the property shows. What is known to fit is not taken again."""
        nonlocal retaken, steps
        run = list(models[: next((n for n, m in enumerate(models) if m is not steps[n]), len(models))])
        state = run[-1].after if run else start
        with suppress(Exception):  # another mistake in the spec must not take the place of the one that was found
            for model in models[len(run) :]:
                retaken += 1
                if step := _like(interpreter, model, state):
                    run.append(step)
                    if shows(step, state := step.after):
                        return (steps := run)
        return None

    def merged(run: Sequence[Step]) -> Iterator[list[Step]]:
        """One other step may do the work of two."""
        for at in range(len(run) - 1) if len(run) <= MAX_FOR_PAIRS else ():
            with suppress(Exception):
                others = {exact(o.after): o for o in interpreter.steps(run[at].before) if interpreter.changes_state(o)}
                yield from ([*run[:at], other, *run[at + 2 :]] for other in others.values())

    return shrink(steps, replay, merged, lambda: retaken > MAX_RETAKEN)


def _like(interpreter: Interpreter, model: Step, state: tuple[Any, ...]) -> Step | None:
    if not interpreter.within(state):
        return None
    wanted = _identity(model.offer)
    offers = [offer for source in interpreter.sources for offer in source(state)]
    offers = [offer for offer in offers if offer.cause is model.offer.cause.offered and _identity(offer) == wanted]
    steps = [step for offer in offers for step in interpreter.take(offer, state)]
    return max(
        steps,
        key=lambda step: (step.rows == model.rows, _choices(step) == _choices(model), step.writes == model.writes),
        default=None,
    )


def _choices(step: Step) -> list[object]:
    return [move.choice for move in step.moves]


def _identity(offer: Offer) -> Hashable:
    return offer.instance, offer.sender, offer.event, offer.pending and offer.pending.event
