"""Visiting one state for all those that differ only in how interchangeable ids are named.

Each id gets a signature of the part that it plays in a state, and the ids are renamed into the order of their
signatures. Ties may leave a class with several representatives, which costs time and never a verdict.
"""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import pairwise
from random import Random
from typing import Any

import numpy as np
from attrs import evolve

from checkers.search import keys as K
from checkers.search.expander import Expander
from checkers.search.keys import Ints, Keys
from checkers.search.outcomes import Edges
from fsm import Id, SpecError
from fsm.values import describe, exact, rename

PROVED_UP_TO = 20_000  # states, counted without the reduction
AUDITED = 256  # past that, states of each level, besides those that made Python run


class NotSymmetric(SpecError):
    def __init__(self, group: Sequence[str], reason: str) -> None:
        super().__init__(
            f"{', '.join(group)} are declared symmetric, but {reason}. "
            "Hold every reference to them as an fsm.Id, and treat them alike; or drop the declaration."
        )


class _Mentions(dict[str, str]):
    """A renaming that changes nothing, and notes the ids that it is asked about."""

    def get(self, name: str, default: Any = None) -> Any:
        return self.setdefault(name, name)


class Symmetry:
    def __init__(self, expander: Expander) -> None:
        self._expander, self._codec, self._slots = expander, expander.codec, expander.slots
        self.groups = [group for group in expander.interpreter.system.symmetric if len(group) > 1]
        self.ids = [name for group in self.groups for name in group]
        addresses = self._slots.addresses
        self._places = [(addresses[cell], field) for cell, field in self._slots.places]
        self._slot_at = {place: slot for slot, place in enumerate(self._places)}
        self._cell_at = {address: cell for cell, address in enumerate(addresses)}
        self._mentioned: list[set[str]] = [set() for _ in self._places]  # by a slot's address, or any of its values
        self._signatures = [[np.zeros((0, len(group)), np.uint64) for _ in self._places] for group in self.groups]
        self._renamed: dict[tuple[str, int], Ints] = {}
        self.proved, self._unspent, self._random = True, PROVED_UP_TO, Random(0)
        starts = expander.interpreter.starts
        for group in self.groups:
            for a, b in pairwise(group):
                if any(rename(address, {a: b, b: a}) not in self._cell_at for address in addresses):
                    raise NotSymmetric(group, f"{a} and {b} do not have the same links and environments")
                if {exact(self.rename(start, {a: b, b: a})) for start in starts} != set(map(exact, starts)):
                    raise NotSymmetric(group, f"swapping {a} and {b} changes the initial state")

    def rename(self, state: tuple[Any, ...], names: dict[str, str]) -> tuple[Any, ...]:
        cells = list(state)
        for address, value in zip(self._slots.addresses, state, strict=True):
            cells[self._cell_at[rename(address, names)]] = rename(value, names)
        return tuple(cells)

    def reduce(self, keys: Keys) -> Keys:
        """The representative of each state."""
        return self._sort(keys)[0]

    def real_states(self, path: Sequence[int]) -> list[tuple[Any, ...]]:
        """A path of representatives, as one run in which every id keeps its name."""
        codec = self._codec
        names: dict[str, str] = {name: name for group in self.groups for name in group}  # representative -> real
        states = [codec.decode(path[0])]
        for key, following in pairwise(path):
            targets = self._expander.edges(K.from_ints([key])).targets
            reduced, orders = self._sort(targets)
            n = K.to_ints(reduced).index(following)
            pairs = zip(self.groups, orders, strict=True)
            names = {
                name: names[group[old]] for group, order in pairs for name, old in zip(group, order[n], strict=True)
            }
            states.append(self.rename(codec.decode(following), names))
        return states

    def audit(self, keys: Keys, whole_level: bool) -> None:
        """See that renaming the ids in these states renames their steps, and changes no verdict.

        While the search is small, that is seen for every renaming of every state, which proves the symmetry.
        """
        self.proved = self.proved and whole_level and self._audit_classes(keys)
        for group in () if self.proved else self.groups:
            rotation = list(pairwise(group))
            shuffle = self._random.choices(rotation, k=2 * len(group))
            self._compare(keys, group, [rotation] * (len(group) - 1) + [shuffle])

    def _audit_classes(self, keys: Keys) -> bool:
        """A rotation and one swap generate every renaming, so follow them until they give nothing new."""
        seen = fresh = K.as_set(keys.copy())
        while fresh.shape[1]:
            self._unspent -= fresh.shape[1]
            if self._unspent < 0:
                return False
            generators = [(group, list(pairwise(group[:size]))) for group in self.groups for size in {2, len(group)}]
            renamed = [self._compare(K.unseal(fresh), group, [swaps]) for group, swaps in generators]
            fresh = K.without(K.as_set(K.join(renamed)), seen)
            seen = K.distinct(K.join([seen, fresh]))
        return True

    def _compare(self, keys: Keys, group: Sequence[Id], renamings: list[list[tuple[Id, Id]]]) -> Keys:
        """Apply these series of swaps one after another, comparing after each. Gives the keys after the last."""
        expander, codec, size = self._expander, self._codec, keys.shape[1]
        known, edges = set(expander.found), expander.edges(keys)
        both = codec.columns(K.join([keys, edges.targets])).astype(np.int32)
        for swaps in renamings:
            for a, b in swaps:
                self._swap(both, slice(None), a, b)
            renamed = codec.keys(both)
            seen, expected = expander.edges(renamed[:, :size]), evolve(edges, targets=renamed[:, size:])
            if not np.array_equal(self._as_set(seen), self._as_set(expected)):
                raise NotSymmetric(group, "their rows treat them differently")
            if odd := expander.found.keys() - known:
                raise NotSymmetric(group, f"property {min(odd)!r} tells them apart")
        return renamed[:, :size]

    def _as_set(self, edges: Edges) -> Keys:
        targets = K.widen(edges.targets, self._codec.words)
        return K.as_set(np.vstack([targets, edges.sources.astype(np.uint64), edges.labels.astype(np.uint64)]))

    def _sort(self, keys: Keys) -> tuple[Keys, list[Ints]]:
        """The representatives, and for each group, which old id each position got."""
        columns, orders = self._codec.columns(keys).astype(np.int32), []
        for n, group in enumerate(self.groups):
            self._sign_new_values()
            signatures = np.zeros((keys.shape[1], len(group)), np.uint64)
            for slot, table in enumerate(self._signatures[n]):
                # Only zeros may be skipped: a state's representative must not change as more values are met.
                if not self._mentioned[slot].isdisjoint(group):
                    signatures += table[columns[slot]]
            order = np.tile(np.arange(len(group)), (keys.shape[1], 1))
            while (signatures[:, :-1] > signatures[:, 1:]).any():
                for at in (*range(len(group) - 1), *reversed(range(len(group) - 2))):
                    if (wrong := np.flatnonzero(signatures[:, at] > signatures[:, at + 1])).size:
                        self._swap(columns, wrong, group[at], group[at + 1])
                        for each in (signatures, order):
                            each[wrong, at], each[wrong, at + 1] = each[wrong, at + 1], each[wrong, at]
            orders.append(order)
        return self._codec.keys(columns), orders

    def _swap(self, columns: Ints, states: Ints | slice, a: Id, b: Id) -> None:
        self._sign_new_values()
        names: dict[str, str] = {a: b, b: a}
        swapped = {}
        for slot, mentioned in enumerate(self._mentioned):
            if a in mentioned or b in mentioned:
                target = self._slot_at[rename(self._places[slot], names)]
                values, numbers = self._codec.values[slot], columns[slot, states]
                table = self._renamed.get((a, slot), np.empty(0, np.int32))
                if len(table) < len(values):
                    table = self._renamed[a, slot] = np.append(table, np.full(len(values), -1, np.int32))
                for number in np.unique(numbers[table[numbers] < 0]).tolist():
                    table[number] = self._codec.number(target, rename(values[number], names))
                swapped[target] = table[numbers]
        for slot, numbers in swapped.items():
            columns[slot, states] = numbers

    def _sign_new_values(self) -> None:
        for slot, values in enumerate(self._codec.values):
            if fresh := values[len(self._signatures[0][slot]) :]:
                signed = [list(self._sign(slot, value)) for value in fresh]
                for n, tables in enumerate(self._signatures):
                    tables[slot] = np.vstack([tables[slot], np.array([each[n] for each in signed], np.uint64)])

    def _sign(self, slot: int, value: object) -> Iterator[list[int]]:
        """For each group and id: a hash of this slot and value as that id sees it, with the others nameless."""
        subject = (self._places[slot], value)
        rename(subject, mentions := _Mentions())
        self._mentioned[slot].update(mentions)
        nameless: dict[str, str] = {name: f"<{n}>" for n, group in enumerate(self.groups) for name in group}

        def signature(name: str) -> int:
            text = describe(rename(subject, nameless | {name: "<self>"}))
            return int.from_bytes(blake2b(text.encode(), digest_size=8).digest())

        for group in self.groups:
            yield [signature(name) if name in mentions else 0 for name in group]
