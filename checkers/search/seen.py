"""The states seen so far, as sealed keys: level by level for traces, and in a few sorted runs for looking up."""

from collections.abc import Collection, Iterator
from concurrent.futures import Executor
from itertools import pairwise
from typing import Protocol

import numpy as np

from checkers.search import keys as K
from checkers.search.keys import Keys

_RANGE = 1 << 18  # keys merged at a time, so that sorting them stays in the processor's cache
_MAX_OFFERED = 1 << 22


class Store(Protocol):
    """Where the search keeps what it has seen: in this process, or spread over others."""

    def offer(self, keys: Keys) -> None:
        """Put forward a set of states for the next level."""

    def close_level(self) -> int:
        """Make a level of the offered states that are new, and count them."""

    def close_narrow_level(self, keys: Collection[int]) -> list[int]:
        """Make a level of those of a few unsealed keys that are new, and give them."""

    def level(self, depth: int, size: int) -> Iterator[Keys]:
        """The unsealed states of a level, `size` at a time."""

    def only_state(self, depth: int) -> int | None:
        """The state of a level that is known to have just one."""


class Seen:
    def __init__(self, pool: Executor | None = None) -> None:
        self._pool = pool
        self._levels: list[Keys | list[int]] = []
        self._runs: list[Keys] = []
        self._loose: set[int] = set()  # the states of narrow levels, until they are worth a run
        self._offered: list[Keys] = []
        self._sifted = K.from_ints([])

    def __len__(self) -> int:
        return len(self._loose) + sum(run.shape[1] for run in self._runs)

    def offer(self, keys: Keys) -> None:
        self._offered.append(keys)
        if sum(batch.shape[1] for batch in self._offered) > max(_MAX_OFFERED, 2 * self._sifted.shape[1]):
            self._sift()

    def close_level(self) -> int:
        self._sift()
        level, self._sifted = self._sifted, K.from_ints([])
        self._levels.append(level)
        self._add_run(level)
        return int(level.shape[1])

    def close_narrow_level(self, keys: Collection[int]) -> list[int]:
        fresh = [key for key in keys if key not in self._loose]
        if self._runs and fresh:
            sealed = K.seal(K.from_ints(fresh))
            if known := [
                run
                for run in self._runs
                if (run[0].take(run[0].searchsorted(sealed[0]), mode="clip") == sealed[0]).any()
            ]:
                new = np.all([K.locate(run, sealed) < 0 for run in known], axis=0)
                fresh = [key for key, is_new in zip(fresh, new, strict=True) if is_new]
        self._loose.update(fresh)
        self._levels.append(fresh)
        return fresh

    def level(self, depth: int, size: int) -> Iterator[Keys]:
        level = self._levels[depth]
        if isinstance(level, list):
            yield K.from_ints(level)
        else:
            yield from (K.unseal(level[:, at : at + size]) for at in range(0, level.shape[1], size))

    def only_state(self, depth: int) -> int | None:
        level = self._levels[depth]
        return level[0] if isinstance(level, list) and len(level) == 1 else None

    def _sift(self) -> None:
        """Fold the offered batches into one set of new states, a range of keys at a time."""
        if self._loose:
            self._add_run(K.as_set(K.from_ints(self._loose)))
            self._loose.clear()
        batches, self._offered = [self._sifted, *self._offered], []
        sample = np.sort(np.concatenate([batch[0, ::256] for batch in batches]))
        pivots = sample[_RANGE // 256 :: _RANGE // 256]
        cuts = [list(pairwise([0, *batch[0].searchsorted(pivots).tolist(), batch.shape[1]])) for batch in batches]

        def sift(n: int) -> Keys:
            keys = K.distinct(
                K.join([batch[:, cut[n][0] : cut[n][1]] for batch, cut in zip(batches, cuts, strict=True)])
            )
            for run in self._runs:
                keys = K.without(keys, run)
            return keys

        pieces = list((self._pool.map if self._pool and pivots.size else map)(sift, range(len(pivots) + 1)))
        batches.clear()
        self._sifted = K.join(pieces)

    def _add_run(self, run: Keys) -> None:
        """Runs of like size are merged, so a deep graph costs as much as a sort. The cap saves memory."""
        if not run.shape[1]:
            return
        runs, cap = self._runs, max(len(self) // 8, 1 << 20)
        runs.append(run)
        while len(runs) > 1:
            runs.sort(key=lambda run: -run.shape[1])
            small, next_ = runs[-1].shape[1], runs[-2].shape[1]
            if small + next_ > cap or (next_ > 2 * small and len(runs) < 7):
                break
            runs.append(K.ordered(K.join([runs.pop(), runs.pop()]), merging=True))
