"""Two containers that Python fills one item at a time and NumPy reads in bulk."""

from typing import Any

import numpy as np

from checkers.search.keys import GOLDEN, Ints


class Growing:
    """A list of numbers. `array` has them as of the last `flush`."""

    def __init__(self, kind: Any) -> None:
        self.array: Ints = np.zeros(64, kind)
        self.size = 0
        self._fresh: list[int] = []

    def append(self, number: int) -> int:
        self._fresh.append(number)
        self.size += 1
        return self.size - 1

    def flush(self) -> None:
        if self.size > len(self.array):
            self.array = np.resize(self.array, 2 * self.size)
        self.array[self.size - len(self._fresh) : self.size] = self._fresh
        self._fresh.clear()


class Lookup:
    """A hash table from non-zero 64-bit keys to numbers. An absent key gives 0."""

    def __init__(self) -> None:
        self._fresh: dict[int, int] = {}
        self._size = 0
        self._allocate(10)

    def __setitem__(self, key: int, number: int) -> None:
        self._fresh[key] = number

    def get(self, keys: Ints) -> Ints:
        at = self._first_place(keys)
        numbers, held = self._numbers.take(at), self._keys.take(at)
        others = np.flatnonzero(held != keys)
        others = others[held.take(others) != 0]
        at = at.take(others)
        while others.size:
            at = (at + 1) & (len(self._keys) - 1)
            numbers[others], held = self._numbers.take(at), self._keys.take(at)
            further = np.flatnonzero((held != keys.take(others)) & (held != 0))
            others, at = others.take(further), at.take(further)
        return numbers

    def flush(self) -> None:
        keys, numbers = np.array([*self._fresh], np.int64), np.array([*self._fresh.values()], np.int64)
        self._size += len(keys)
        self._fresh.clear()
        if self._size * 4 > len(self._keys):
            used = self._keys != 0
            keys, numbers = np.append(self._keys[used], keys), np.append(self._numbers[used], numbers)  # the last wins
            self._allocate((self._size * 8).bit_length())
        at = self._first_place(keys)
        while keys.size:
            free = self._keys[at] == 0
            self._keys[at[free]] = keys[free]
            placed = self._keys[at] == keys
            self._numbers[at[placed]] = numbers[placed]
            keys, numbers, at = keys[~placed], numbers[~placed], (at[~placed] + 1) & (len(self._keys) - 1)

    def _allocate(self, bits: int) -> None:
        self._shift = np.uint64(64 - bits)
        self._keys, self._numbers = np.zeros(1 << bits, np.int64), np.zeros(1 << bits, np.int64)

    def _first_place(self, keys: Ints) -> Ints:
        hashed: Ints = keys.view(np.uint64) * GOLDEN
        hashed >>= self._shift
        return hashed.view(np.int64)
