"""States as bits. Each slot's values are numbered as they turn up, and the numbers are packed into a key.

A slot that outgrows its width gets the next free bit, wherever that is. Old keys have a zero there, so they stay valid.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache
from operator import getitem
from typing import Any

import numpy as np

from checkers.core.watch import Slots
from checkers.search.keys import Ints, Keys, widen
from fsm.values import exact, rename


class Codec:
    def __init__(self, slots: Slots, initial: Sequence[Any]) -> None:
        self.slots = slots
        self.values: list[list[Any]] = [[] for _ in slots.places]
        self.bits: list[list[int]] = [[] for _ in slots.places]  # where each slot's bits lie, lowest first
        self.masks = [0] * len(slots.places)
        self.width = 0
        self.codes: list[list[int]] = [[] for _ in slots.places]  # each number, spread over its slot's bits
        self._numbers: list[dict[Hashable, int]] = [{} for _ in slots.places]
        self.encode(initial)  # whose key is therefore 0

    @property
    def words(self) -> int:
        return max(1, -(-self.width // 64))

    def number(self, slot: int, value: object, watched: bool = True) -> int:
        key = exact(value)
        number = self._numbers[slot].get(key)
        if number is None:
            number, bits, codes = len(self.values[slot]), self.bits[slot], self.codes[slot]
            if number >> len(bits):
                bits.append(self.width)
                self.masks[slot] |= 1 << self.width
                self.width += 1
            codes.append(number and codes[number - (1 << len(bits) - 1)] | 1 << bits[-1])
            # Renaming nothing rebuilds the value, which leaves no stand-in inside it.
            self.values[slot].append(rename(value, {}) if watched else value)
            self._numbers[slot][key] = number
        return number

    def rewrite(self, key: int, writes: Iterable[tuple[int, Any]]) -> int:
        """A key with some of its slots set to plain values."""
        for slot, value in writes:
            number = self.number(slot, value, False)
            key = key & ~self.masks[slot] | self.codes[slot][number]
        return key

    def encode(self, state: Sequence[Any]) -> int:
        return self.rewrite(0, enumerate(self.slots.split(state)))

    def key(self, numbers: Iterable[int]) -> int:
        """Of the state whose slots have these numbers."""
        return sum(codes[number] for codes, number in zip(self.codes, numbers, strict=True))

    def decode(self, key: int) -> tuple[Any, ...]:
        numbers = [sum((key >> bit & 1) << n for n, bit in enumerate(bits)) for bits in self.bits]
        return tuple(self._cell(cell, *numbers[span]) for cell, span in enumerate(self.slots.spans))

    def states(self, columns: Ints) -> Iterator[tuple[Any, ...]]:
        """The states with these numbers. A cell that several of them have is built once."""
        build, size, spans = cache(self._cell), columns.shape[1], enumerate(self.slots.spans)
        return zip(*(map(build, [cell] * size, *columns[span].tolist()) for cell, span in spans), strict=True)

    def _cell(self, cell: int, *numbers: int) -> Any:
        return self.slots.join(cell, [*map(getitem, self.values[self.slots.spans[cell]], numbers)])

    def columns(self, keys: Keys) -> Ints:
        """The numbers in these keys, one row for each slot."""
        keys = widen(keys, self.words)
        kind = np.uint16 if max(map(len, self.bits)) <= 16 else np.uint32
        # Narrow pieces, since shifting them is several times faster than shifting whole words.
        pieces = [
            (keys[bit // 64] >> np.uint64(bit % 64)).astype(np.uint16).astype(kind, copy=False)
            for bit in range(0, self.width, 16)
        ]
        columns = np.zeros((len(self.bits), keys.shape[1]), kind)
        for column, bits in zip(columns, self.bits, strict=True):
            for n, bit in enumerate(bits):
                piece, shift = pieces[bit // 16], bit % 16 - n
                column |= (piece >> shift if shift >= 0 else piece << -shift) & (1 << n)
        return columns

    def keys(self, columns: Ints) -> Keys:
        keys = np.zeros((self.words, columns.shape[1]), np.uint64)
        for column, bits in zip(columns, self.bits, strict=True):
            for n, bit in enumerate(bits):
                keys[bit // 64] |= (column >> n & 1).astype(np.uint64) << np.uint64(bit % 64)
        return keys
