"""Visiting one state for all those that differ only in how interchangeable ids are named.

Each id gets a signature of the part that it plays in a state, and the ids are renamed into the order of their
signatures. Ties may leave a class with several representatives, which costs time and never a verdict.
"""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import pairwise
from random import Random
from typing import Any

import numpy as np

from checkers.search import keys as K
from checkers.search.expander import Expander
from checkers.search.keys import Ints, Keys
from fsm import Id, SpecError
from fsm.values import describe, exact, rename

PROVED_UP_TO = 20_000  # states, counted without the reduction
AUDITED = 256  # past that, states of each level, besides those that made Python run
_ROOM = 1 << 22  # roughly how many slots of renamed states, and of their successors, are held at once

Names = dict[str, str]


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
        self._mentioning: dict[str, set[int]] = {name: set() for name in self.ids}  # slots, by address or any value
        self._signatures = [[np.zeros((0, len(group)), np.uint64) for _ in self._places] for group in self.groups]
        self._signed = 0
        # For each renaming and slot: the slot that it becomes, and what each number becomes, or -1 if not yet known.
        self._tables: dict[frozenset[tuple[str, str]], dict[int, tuple[int, Ints]]] = {}
        self.proved, self._unspent, self._random = True, PROVED_UP_TO, Random(0)
        starts = expander.interpreter.starts
        for group in self.groups:
            for a, b in pairwise(group):
                if any(rename(address, {a: b, b: a}) not in self._cell_at for address in addresses):
                    raise NotSymmetric(group, f"{a} and {b} do not have the same links and environments")
                if {exact(self.rename(start, {a: b, b: a})) for start in starts} != set(map(exact, starts)):
                    raise NotSymmetric(group, f"swapping {a} and {b} changes the initial state")

    def rename(self, state: tuple[Any, ...], names: Names) -> tuple[Any, ...]:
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
        names: Names = {name: name for group in self.groups for name in group}  # representative -> real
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
            self._compare(keys, group, [_rotation(group, 1 << n) for n in range((len(group) - 1).bit_length())])
            self._compare(keys, group, [dict(zip(group, self._random.sample(group, len(group)), strict=True))])

    def _audit_classes(self, keys: Keys) -> bool:
        """A rotation and one swap generate every renaming, so follow them until they give nothing new."""
        generators = [(group, _rotation(group[:size], 1)) for group in self.groups for size in {2, len(group)}]
        seen, fresh = K.from_ints([]), K.as_set(keys.copy())
        while 0 < fresh.shape[1] <= self._unspent:
            self._unspent -= fresh.shape[1]
            seen, columns = K.distinct(K.join([seen, fresh])), self._codec.columns(K.unseal(fresh))
            renamed = np.hstack([self._renamed(columns, names) for _, names in generators])
            fresh = K.without(K.as_set(self._codec.keys(renamed)), seen)
        for group, names in generators:
            self._compare(K.unseal(seen), group, [names])
        return not fresh.shape[1]

    def _compare(self, keys: Keys, group: Sequence[Id], renamings: list[Names]) -> None:
        """Compare these states with what each choice among the renamings makes of them."""
        expander, codec, copies = self._expander, self._codec, (1 << len(renamings)) - 1
        stride = max(1, _ROOM // (copies * len(self._places) * (1 + len(expander.interpreter.sources))))
        for batch in (keys[:, at : at + stride] for at in range(0, keys.shape[1], stride)):
            known, edges, size = set(expander.found), expander.edges(batch), batch.shape[1]
            both = codec.columns(K.join([batch, edges.targets]))
            for names in renamings:
                both = np.hstack([both, self._renamed(both, names)])
            renamed = codec.keys(both[:, both.shape[1] // (copies + 1) :]).reshape(codec.words, copies, -1)
            states, targets = (each.reshape(len(each), -1) for each in np.split(renamed, [size], axis=2))
            sources = np.add.outer(np.arange(copies) * size, edges.sources).ravel()
            seen = expander.edges(states)
            expected = self._as_set(targets, sources, np.tile(edges.labels, copies))
            if not np.array_equal(self._as_set(seen.targets, seen.sources, seen.labels), expected):
                raise NotSymmetric(group, "their rows treat them differently")
            if odd := expander.found.keys() - known:
                raise NotSymmetric(group, f"property {min(odd)!r} tells them apart")

    def _as_set(self, targets: Keys, sources: Ints, labels: Ints) -> Keys:
        targets = K.widen(targets, self._codec.words)
        return K.as_set(np.vstack([targets, sources.astype(np.uint64), labels.astype(np.uint64)]))

    def _sort(self, keys: Keys) -> tuple[Keys, list[Ints]]:
        """The representatives, and for each group, which old id each position got."""
        columns, orders = self._codec.columns(keys).astype(np.int32), []
        for n, group in enumerate(self.groups):
            self._sign_new_values()
            signatures = np.zeros((keys.shape[1], len(group)), np.uint64)
            # Only zeros may be skipped: a state's representative must not change as more values are met.
            for slot in self._slots_with(group):
                signatures += self._signatures[n][slot][columns[slot]]
            order = np.tile(np.arange(len(group)), (keys.shape[1], 1))
            while (signatures[:, :-1] > signatures[:, 1:]).any():
                for at in (*range(len(group) - 1), *reversed(range(len(group) - 2))):
                    if (wrong := np.flatnonzero(signatures[:, at] > signatures[:, at + 1])).size:
                        self._rename(columns, wrong, _rotation(group[at : at + 2], 1))
                        for each in (signatures, order):
                            each[wrong, at], each[wrong, at + 1] = each[wrong, at + 1], each[wrong, at]
            orders.append(order)
        return self._codec.keys(columns), orders

    def _renamed(self, columns: Ints, names: Names) -> Ints:
        self._rename(columns := columns.astype(np.int32), slice(None), names)
        return columns

    def _rename(self, columns: Ints, states: Ints | slice, names: Names) -> None:
        self._sign_new_values()
        tables, renamed = self._tables.setdefault(frozenset(names.items()), {}), {}
        for slot in self._slots_with(names):
            if slot not in tables:
                tables[slot] = self._slot_at[rename(self._places[slot], names)], np.empty(0, np.int32)
            (target, table), values, numbers = tables[slot], self._codec.values[slot], columns[slot, states]
            if len(table) < len(values):
                table = np.append(table, np.full(len(values), -1, np.int32))
                tables[slot] = target, table
            renamed[target] = table.take(numbers)
            if renamed[target].min() < 0:
                for number in np.unique(numbers[renamed[target] < 0]).tolist():
                    table[number] = self._codec.number(target, rename(values[number], names))
                renamed[target] = table.take(numbers)
        for slot, numbers in renamed.items():
            columns[slot, states] = numbers

    def _slots_with(self, ids: Iterable[str]) -> list[int]:
        return sorted({slot for name in ids for slot in self._mentioning[name]})

    def _sign_new_values(self) -> None:
        if self._signed == (count := sum(map(len, self._codec.values))):
            return
        self._signed = count
        for slot, values in enumerate(self._codec.values):
            if fresh := values[len(self._signatures[0][slot]) :]:
                signed = [list(self._sign(slot, value)) for value in fresh]
                for n, tables in enumerate(self._signatures):
                    tables[slot] = np.vstack([tables[slot], np.array([each[n] for each in signed], np.uint64)])

    def _sign(self, slot: int, value: object) -> Iterator[list[int]]:
        """For each group and id: a hash of this slot and value as that id sees it, with the others nameless."""
        subject = (self._places[slot], value)
        rename(subject, mentions := _Mentions())
        for name in mentions.keys() & self._mentioning.keys():
            self._mentioning[name].add(slot)
        nameless: Names = {name: f"<{n}>" for n, group in enumerate(self.groups) for name in group}

        def signature(name: str) -> int:
            text = describe(rename(subject, nameless | {name: "<self>"}))
            return int.from_bytes(blake2b(text.encode(), digest_size=8).digest())

        for group in self.groups:
            yield [signature(name) if name in mentions else 0 for name in group]


def _rotation(ids: Sequence[str], places: int) -> Names:
    return dict(zip(ids, (*ids[places:], *ids[:places]), strict=True))
