"""What steps do to keys. An outcome sets some slots to some bits, whatever the rest of the state is."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from attrs import frozen

from checkers.search import keys as K
from checkers.search.arrays import Growing
from checkers.search.codec import Codec
from checkers.search.keys import Ints, Keys

_NONE = np.empty(0, np.int64)


@frozen
class Label:
    mishap: bool
    assumptions: frozenset[tuple[str, Hashable]]  # the fairness that the step satisfies, by property


@frozen
class Edges:
    """The steps of a batch that change the state: the position that each leaves, and where it leads."""

    targets: Keys
    pieces: Sequence[tuple[Ints, Ints]]  # of positions and outcomes, joined only for those who ask
    _label_of: Ints

    @cached_property
    def sources(self) -> Ints:
        return np.concatenate([_NONE, *(sources for sources, _ in self.pieces)])

    @property
    def labels(self) -> Ints:
        return self._label_of.take(np.concatenate([_NONE, *(outcomes for _, outcomes in self.pieces)]))


@frozen
class OutcomeTable:
    """Outcomes as arrays, which another thread may apply while more are being learnt."""

    keep: Keys
    bits: Keys
    label_of: Ints
    mishaps: Ints  # by label
    real: Keys | None  # if there are monitors, the bits of all other slots

    def idle(self, keys: Keys, edges: Edges) -> Ints:
        """The positions of the keys that may be deadlocks: only mishaps and monitors change them."""
        idle, mishaps, end = np.ones(keys.shape[1], bool), self.mishaps.any(), 0
        for sources, outcomes in edges.pieces:
            moving: Any = ~self.mishaps.take(self.label_of.take(outcomes)) if mishaps else True
            if self.real is not None:
                before = K.widen(K.pick(keys, sources), len(self.real))
                moving &= ((edges.targets[:, end : end + len(sources)] ^ before) & self.real).any(axis=0)
            idle[sources if moving is True else sources[moving]] = False
            end += len(sources)
        return np.flatnonzero(idle)

    def edges(self, keys: Keys, reached: Sequence[tuple[Ints, Ints]]) -> Edges:
        """Apply outcomes to the keys at the positions that reached them."""
        keys, pieces, end = K.widen(keys, len(self.bits)), [], 0
        targets = np.empty((len(keys), sum(len(sources) for sources, _ in reached)), np.uint64)
        for sources, outcomes in reached:  # a piece at a time, to stay in the processor's cache
            before, after = K.pick(keys, sources), K.pick(self.keep, outcomes)
            after &= before
            after |= K.pick(self.bits, outcomes)
            if not (changed := (after != before).any(axis=0)).all():
                moved = np.flatnonzero(changed)
                sources, outcomes, after = sources.take(moved), outcomes.take(moved), K.pick(after, moved)
            targets[:, end : end + len(sources)] = after
            end += len(sources)
            pieces.append((sources, outcomes))
        return Edges(targets[:, :end], pieces, self.label_of)


class Outcomes:
    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self.labels: dict[Label, int] = {}
        self._numbers: dict[tuple[int, int, int], int] = {}
        self._slot_sets: dict[tuple[int, ...], int] = {}
        self._slot_set_of, self._label_of, self._fresh_bits = Growing(np.int32), Growing(np.int32), list[int]()
        self._keep = self._bits = K.from_ints([])
        self._width = 0

    def number(self, writes: Sequence[tuple[int, int]], label: Label) -> int:
        """The outcome that gives these slots these numbers."""
        slot_set = self._slot_sets.setdefault(tuple(sorted(slot for slot, _ in writes)), len(self._slot_sets))
        bits = sum(self._codec.codes[slot][number] for slot, number in writes)
        key = slot_set, bits, self.labels.setdefault(label, len(self.labels))
        if key not in self._numbers:
            self._numbers[key] = self._slot_set_of.append(slot_set)
            self._label_of.append(key[2])
            self._fresh_bits.append(bits)
        return self._numbers[key]

    def table(self) -> OutcomeTable:
        """The outcomes so far, brought up to date with slots that have widened."""
        codec = self._codec
        if self._fresh_bits or self._width != codec.width:
            self._slot_set_of.flush()
            self._label_of.flush()
            self._bits = K.join([self._bits, K.from_ints(self._fresh_bits, codec.words)])
            written = K.from_ints([sum(codec.masks[slot] for slot in slots) for slots in self._slot_sets], codec.words)
            self._keep = ~K.pick(written, self._slot_set_of.array[: self._slot_set_of.size])
            self._fresh_bits, self._width = [], codec.width
        mishaps, history = np.array([each.mishap for each in self.labels], bool), codec.slots.history
        real = ~K.from_ints([sum(codec.masks[slot] for slot in history)], len(self._bits)) if history else None
        return OutcomeTable(self._keep, self._bits, self._label_of.array, mishaps, real)
