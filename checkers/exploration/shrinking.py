"""Making a counterexample short: leave steps out, and replay what is left."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations
from typing import Any

from fsm.properties import DEADLOCK, StateProperty
from fsm.semantics.interpreter import Interpreter
from fsm.semantics.steps import Offer, Step
from fsm.values import exact

MAX_REPLAYED = 30_000  # steps, after which the shortest run so far will do
MAX_FOR_PAIRS = 24  # longer runs have too many pairs of steps to try


def shrink(interpreter: Interpreter, steps: Sequence[Step], name: str) -> list[Step]:
    """A run, no longer than this one, that also ends by showing the named property."""
    return _Shrinker(interpreter, name).shrink(list(steps))


class _Shrinker:
    def __init__(self, interpreter: Interpreter, name: str) -> None:
        self._interpreter = interpreter
        self._claim = next((claim for claim in interpreter.system.claims if claim.name == name), DEADLOCK)
        self._replayed = 0

    def shrink(self, steps: list[Step]) -> list[Step]:
        size = len(steps) // 2
        while size:
            steps = self._without_spans(steps, size)
            size //= 2
        while shorter := next(self._shorter(steps), None):
            steps = shorter
        return steps

    def _without_spans(self, steps: list[Step], size: int) -> list[Step]:
        start = len(steps) - size
        while start >= 0 and self._replayed < MAX_REPLAYED:
            steps = self._replay(steps[:start], steps[start + size :]) or steps
            start = min(start, len(steps)) - size
        return steps

    def _shorter(self, steps: list[Step]) -> Iterator[list[Step]]:
        if len(shorter := self._without_spans(steps, 1)) < len(steps):
            yield shorter
        if len(steps) > MAX_FOR_PAIRS:
            return
        for first, second in combinations(range(len(steps)), 2):
            if found := self._replay(steps[:first], steps[first + 1 : second] + steps[second + 1 :]):
                yield found
        # One other step may do the work of two.
        for first in range(len(steps) - 1):
            for other in self._alternatives(steps[first]):
                if found := self._replay(steps[:first], [other, *steps[first + 2 :]]):
                    yield found

    def _alternatives(self, step: Step) -> list[Step]:
        try:
            others = [each for each in self._interpreter.steps(step.before) if self._interpreter.changes_state(each)]
        except Exception:
            return []
        return list({exact(each.after): each for each in others}.values())

    def _replay(self, kept: list[Step], rest: Sequence[Step]) -> list[Step] | None:
        """Go on from `kept` with those of `rest` that still fit, until the property shows."""
        run, state = list(kept), kept[-1].after if kept else self._interpreter.initial
        try:
            for model in rest:
                self._replayed += 1
                if self._replayed > MAX_REPLAYED:
                    return None
                if step := self._like(model, state):
                    run.append(step)
                    state = step.after
                    if self._shows(step, state):
                        return run
        except Exception:  # another mistake in the spec must not take the place of the one that was found
            return None
        return None

    def _like(self, model: Step, state: tuple[Any, ...]) -> Step | None:
        wanted = _identity(model.offer)
        offers = [offer for source in self._interpreter.sources for offer in source(state)]
        offers = [offer for offer in offers if offer.cause is model.offer.cause and _identity(offer) == wanted]
        steps = [step for offer in offers for step in self._interpreter.take(offer, state)]
        return max(steps, key=lambda step: (step.rows == model.rows, step.writes == model.writes), default=None)

    def _shows(self, step: Step, state: tuple[Any, ...]) -> bool:
        interpreter, claim = self._interpreter, self._claim
        if isinstance(claim, str):
            return interpreter.stuck(state, interpreter.steps(state))
        if isinstance(claim, StateProperty):
            return claim.found_in(interpreter.world(state))
        return any(found is claim for found in interpreter.found_in_step(step))


def _identity(offer: Offer) -> Hashable:
    return offer.instance, offer.sender, offer.event, offer.pending and offer.pending.event
