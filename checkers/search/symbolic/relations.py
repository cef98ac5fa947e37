"""The steps that begin in one machine, as one relation between a state and the next."""

from collections.abc import Callable, Collection
from functools import cache, cached_property

from oxidd.bcdd import BCDDSubstitution
from oxidd.util import BooleanOperator

from checkers.search.symbolic.questions import Mark, Question
from checkers.search.symbolic.space import Bits, Space, States


class Relation:
    """It speaks only of the bits that some step writes. It holds until a question changes, or a bit comes into use."""

    _before: States
    _back: BCDDSubstitution
    _unchanged: Callable[[frozenset[Bits]], States]

    def __init__(self, space: Space, questions: Collection[Question], old: "Relation | None") -> None:
        self._space, self._groups = space, dict[tuple[Mark, tuple[Bits, ...]], States]()
        for (label, writes), where in (fact for question in questions for fact in question.facts.items()):
            if isinstance(label, Mark) and writes:
                self._groups[label, writes] = self._groups.get((label, writes), space.nothing) | where
        self._bits = {writes: space.bits(writes) for _, writes in self._groups}
        self.written = written = frozenset[Bits]().union(*self._bits.values())
        if old and old.written == written:  # the cache of operations knows a renaming by its identity
            self._before, self._back, self._unchanged = old._before, old._back, old._unchanged
        else:
            self._before, self._back = space.variables(written), space.renaming(written, to_after=False)
            self._unchanged = cache(lambda bits: space.unchanged(written - bits))
        self._pairs = space.some(where & self._unchanged(self._bits[w]) for (_, w), where in self._groups.items())

    def after(self, states: States) -> States:
        return states.apply_exists(BooleanOperator.AND, self._pairs, self._before).substitute(self._back)

    def before(self, states: States) -> States:
        forward, variables = self._reversed
        return states.substitute(forward).apply_exists(BooleanOperator.AND, self._pairs, variables)

    @cached_property
    def _reversed(self) -> tuple[BCDDSubstitution, States]:
        return self._space.renaming(self.written, to_after=True), self._space.variables(self.written, after=True)

    @cached_property
    def moving(self) -> States:
        """The states with a step that is no mishap, and changes more than a monitor."""
        space, history = self._space, self._space.codec.slots.history

        def changing(where: States, bits: frozenset[Bits]) -> States:
            same = space.unchanged(bit for bit in bits if bit[0] not in history)
            return where.apply_exists(BooleanOperator.AND, ~same, space.variables(bits, after=True))

        return space.some(changing(at, self._bits[w]) for (mark, w), at in self._groups.items() if mark is Mark.STEP)
