"""Judging every state of a set, for a test that reads so much that its answers do not recur."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import cache, partial
from typing import Any

from oxidd.util import BooleanOperator

from checkers.core.evidence import FAILURES, Impure
from checkers.core.watch import Watched
from checkers.purity.order import in_every_order
from checkers.search.expander import SECOND_OPINIONS, Expander
from checkers.search.symbolic.questions import Question, Test
from checkers.search.symbolic.space import WHOLE, Space, States
from fsm import SpecError

# For each value of a cell: the value, the states that have it, and the same for the next cell, if there is one.
_Tree = list[tuple[Any, States, Any]]


class Unknown(BaseException):
    """A function read a slot that was cut from the state. The spec's own code should not catch this."""


class Numbers(dict[int, int]):
    """The numbers of some slots. One that has no bits has its first value, and any other is noted as `missed`."""

    def __init__(self, space: Space, codes: Mapping[int, int], missed: set[int]) -> None:
        super().__init__({slot: space.number(slot, code) for slot, code in codes.items()})
        self._masks, self._missed = space.masks, missed

    def __missing__(self, slot: int) -> int:
        if self._masks[slot]:
            self._missed.add(slot)
            raise Unknown
        return self.setdefault(slot, 0)  # for good, since a function may keep a stand-in as the key of a cache


class _Cells(dict[int, Any]):
    rest: Callable[[int], Any]

    def __missing__(self, cell: int) -> Any:
        return self.rest(cell)


def sweep(
    expander: Expander, space: Space, question: Question, states: States, missed: set[int]
) -> tuple[States, States]:
    """Those of the states in which the question's test is true, and those in which it raises.

    The states have only the slots that the question reads. Each value of a cell is built once: really, if that is all
    of the cell that varies, and otherwise as a stand-in, which is slower to read.
    """
    slots, values, plainly, state, judged = expander.slots, expander.codec.values, question.test, _Cells(), 0
    assert plainly
    spans = [range(len(values))[span] for span in slots.spans]
    known = {cell: [s for s in span if s in question.support or not space.masks[s]] for cell, span in enumerate(spans)}
    bits = {
        slots.places[slot][0]: space.bits((s, WHOLE) for s in known[slots.places[slot][0]]) for slot in question.support
    }
    order = sorted(bits, key=lambda cell: space.variables(bits[cell]).node_level() or 0)
    own = [space.variables(bits[cell]) for cell in order]
    later = [space.variables(bit for cell in order[n + 1 :] for bit in bits[cell]) for n in range(len(order))]
    question.support.update(slot for cell in order for slot in known[cell])

    def unknown(cell: int) -> Any:
        if not spans[cell]:  # a machine with no fields
            return slots.join(cell, [])
        missed.add(spans[cell][0])
        raise Unknown

    @cache
    def value_of(cell: int, *codes: int) -> tuple[Any, States]:
        given = dict(zip(known[cell], codes, strict=True))
        numbers, cube = Numbers(space, given, missed), space.every(space.equal(s, WHOLE, given[s]) for s in given)
        if len(given) < len(spans[cell]):
            return Watched(slots, values, numbers)[cell], cube  # type: ignore[arg-type]
        return slots.join(cell, [values[slot][number] for slot, number in numbers.items()]), cube

    @cache
    def tree(states: States, n: int) -> _Tree:
        branches, left = [], states.exists(later[n])
        while left.satisfiable():
            value, cube = value_of(order[n], *map(space.pick(left).__getitem__, known[order[n]]))
            rest = states.apply_exists(BooleanOperator.AND, cube, own[n])
            branches.append((value, cube, n + 1 < len(order) and tree(rest, n + 1)))
            left &= ~cube
        return branches

    def walk(test: Test, branches: _Tree, n: int) -> tuple[States, States] | None:
        nonlocal judged
        cell, result = order[n], None
        for state[cell], cube, rest in branches:
            if rest:
                below = walk(test, rest, n + 1)
            else:
                try:
                    below = true if (answer := test(state)) else None
                    if not judged % SECOND_OPINIONS and test(state) != answer:
                        raise Impure(question.subject)
                except FAILURES as raised:
                    below, question.error = raises, question.error or raised
            if below:
                found, error = result or neither
                result = found | cube & below[0], error | cube & below[1]
        if (judged := judged + 1) % SECOND_OPINIONS == 0:
            expander.pause()
        return result

    neither = space.nothing, space.nothing
    state.rest, true, raises = unknown, (space.everything, space.nothing), (space.nothing, space.everything)
    with slots.watching() if any(len(known[cell]) < len(spans[cell]) for cell in order) else nullcontext():
        try:
            result = in_every_order(partial(walk, plainly, tree(states, 0), 0))
        except SpecError:  # again, and slowly, to tell in which states the order of a set matters
            result = walk(lambda state: in_every_order(partial(plainly, state)), tree(states, 0), 0)
    if missed:  # even if the function caught it
        raise Unknown
    return result or neither
