"""Sets of states as binary decision diagrams.

Each slot's value has a code. Each bit of that is a variable, with a twin below it for the value after a step. A bit
enters the diagrams only once a value needs it. In a slot that starts as a set, each member has a bit of its own.
"""

import operator
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, TypeAlias

from oxidd.bcdd import BCDDFunction, BCDDManager, BCDDSubstitution

from checkers.search.codec import Codec
from fsm.values import describe, exact

States: TypeAlias = BCDDFunction
Bits = tuple[int, int]  # a slot, and a mask
Held = Callable[[], States]

WHOLE = -1  # as a mask
NUMBER_BITS = 32
NUMBER = (1 << NUMBER_BITS) - 1  # the bits that number a value which is not spelt out by its members
SPARE_MEMBERS = 32  # beside those that name a machine
BYTES_PER_NODE = 32  # with its place in a hash table
BYTES_PER_ENTRY = 20  # of the cache of operations
MAX_CACHE = 1 << 23
MIN_GARBAGE = 1 << 22  # nodes; collecting empties the cache


class Space:
    def __init__(self, codec: Codec, blocks: Mapping[str, Sequence[int]], room: int) -> None:
        """The diagrams may take `room` bytes."""
        self.codec, slots = codec, range(len(codec.values))
        # The cache cannot grow, and a large one takes long to set up, so its size is a guess.
        cache = min(32 * len(slots) ** 3, MAX_CACHE, room // 16 // BYTES_PER_ENTRY)
        capacity = min(max(room // BYTES_PER_NODE, 1 << 12), 1 << 30)
        self._manager = BCDDManager(capacity, max(cache, 1 << 12), 1)
        self._collect_at = self._min_garbage = min(MIN_GARBAGE, capacity // 8)
        self.everything, self.nothing = self._manager.true(), self._manager.false()
        self.on_widening: Callable[[int, int], None] = lambda slot, bit: None
        self.used: list[Bits] = []  # each bit in use, oldest first
        self.masks = [0 for _ in slots]  # the same by slot
        # For each slot that starts as a set: the members that it has had, each with its bit.
        self.members: dict[int, dict[Hashable, tuple[Any, int]]] = {
            slot: {} for slot in slots if type(codec.values[slot][0]) is frozenset
        }
        self._named = {name: 1 << NUMBER_BITS + n for n, name in enumerate(blocks)}
        spare = [1 << NUMBER_BITS + len(blocks) + n for n in range(SPARE_MEMBERS)]
        self._spare = dict.fromkeys(self.members, spare[::-1])
        numbering = [1 << n for n in reversed(range(NUMBER_BITS))]  # values that turn up together tend to be alike
        self.block_of: dict[Bits, str] = {}
        for name, own in blocks.items():
            # A member that names a machine has most to do with that machine, wherever the set is.
            bits = [(slot, self._named[name]) for slot in self.members]
            bits += [(slot, bit) for slot in own for bit in [*numbering, *spare * (slot in self.members)]]
            self.block_of |= dict.fromkeys(bits, name)
        self._bits = list(self.block_of)
        self._variable = {bit: 2 * n for n, bit in enumerate(self._bits)}
        self._manager.add_vars(2 * len(self._bits))
        self.codes: list[dict[int, int]] = [{} for _ in slots]  # by number
        self._numbers: list[dict[int, int]] = [{} for _ in slots]  # by code
        self._cubes: list[dict[tuple[int, int, bool], States]] = [{} for _ in slots]
        for slot in slots:
            self.code(slot, 0)

    def code(self, slot: int, number: int) -> int:
        """The code of a slot's value. A bit that it is the first to need is zero in all that is known so far."""
        if (code := self.codes[slot].get(number)) is None:
            code = number
            if slot in self.members:
                code = number + 1 if (spelt := self._spelt(slot, self.codec.values[slot][number])) is None else spelt
            self._use(slot, code)
            self.codes[slot][number], self._numbers[slot][code] = code, number
        return code

    def number(self, slot: int, code: int) -> int:
        if (number := self._numbers[slot].get(code)) is None:  # a set that came about without Python seeing it
            value = frozenset(member for member, bit in self.members[slot].values() if code & bit)
            self._numbers[slot][code] = number = self.codec.number(slot, value)
        return number

    def equal(self, slot: int, mask: int, code: int, after: bool = False) -> States:
        """The states in which these bits of a slot are as in the code."""
        if (cube := self._cubes[slot].get(key := (mask, code & mask, after))) is None:
            literals = (self.literal(each, bool(code & each[1]), after) for each in self.bits([(slot, mask)]))
            cube = self._cubes[slot][key] = self.every(literals)
        return cube

    def literal(self, bit: Bits, value: bool, after: bool = False) -> States:
        return (self._manager.var if value else self._manager.not_var)(self._variable[bit] + after)

    def state(self, codes: Sequence[int]) -> States:
        return self.every(self.equal(slot, WHOLE, code) for slot, code in enumerate(codes))

    def every(self, sets: Iterable[States]) -> States:
        """From the bottom up, so that each costs only its own nodes."""
        return reduce(operator.and_, sorted(sets, key=lambda each: -(each.node_level() or 0)), self.everything)

    def some(self, sets: Iterable[States]) -> States:
        return reduce(operator.or_, sets, self.nothing)

    def bits(self, parts: Iterable[Bits]) -> frozenset[Bits]:
        """Each bit of these that is in use."""
        return frozenset((slot, bit) for slot, mask in parts for bit in _ones(mask & self.masks[slot]))

    def variables(self, bits: Iterable[Bits], after: bool = False) -> States:
        return self.every(self.literal(bit, True, after) for bit in bits)

    def unchanged(self, bits: Iterable[Bits]) -> States:
        return self.every(self.literal(bit, True).equiv(self.literal(bit, True, True)) for bit in bits)

    def renaming(self, bits: Iterable[Bits], to_after: bool) -> BCDDSubstitution:
        return BCDDSubstitution((self._variable[b] + (not to_after), self.literal(b, True, to_after)) for b in bits)

    def hold(self, states: States) -> Held:
        """A way to have the same states later, when more bits may be in use."""
        count = len(self.used)

        def held() -> States:
            nonlocal states, count
            if count < len(self.used):
                states &= self.every(self.literal(bit, False) for bit in self.used[count:])
                count = len(self.used)
            return states

        return held

    def pick(self, states: States) -> list[int]:
        """The codes of one state."""
        codes = [0] * len(self.masks)
        while (variable := states.node_var()) is not None:
            high, low = states.cofactors()  # type: ignore[misc]
            if low.satisfiable():
                states = low
            else:
                slot, bit = self._bits[variable >> 1]
                states, codes[slot] = high, codes[slot] | bit
        return codes

    def count(self, states: States) -> int:
        return states.sat_count(len(self.used))

    def tidy(self) -> None:
        if self._manager.approx_num_inner_nodes() > self._collect_at:
            self._manager.gc()
            self._collect_at = 2 * self._manager.approx_num_inner_nodes() + self._min_garbage

    def _spelt(self, slot: int, value: Any) -> int | None:
        """A set by its members, unless there is no bit left for one of them."""
        if type(value) is not frozenset:
            return None
        members, code = self.members[slot], 0
        for member in sorted(value, key=describe):
            if (key := exact(member)) not in members:
                bit = self._named.get(member, 0) & ~self.masks[slot] if isinstance(member, str) else 0
                if not bit and not self._spare[slot]:
                    return None
                members[key] = member, bit or self._spare[slot].pop()
                self._use(slot, members[key][1])
            code |= members[key][1]
        return code

    def _use(self, slot: int, code: int) -> None:
        for bit in _ones(code & ~self.masks[slot]):
            self.masks[slot] |= bit
            self.used.append((slot, bit))
            self._cubes[slot].clear()
            self.on_widening(slot, bit)


def _ones(mask: int) -> list[int]:
    ones = []
    while mask:
        ones.append(mask & -mask)
        mask &= mask - 1
    return ones
