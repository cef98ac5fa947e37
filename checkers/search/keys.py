"""Sets of packed states, as sorted arrays.

A batch of keys has one row for each 64-bit word and one column for each state. Sets hold *sealed* keys, whose
first word has the others mixed into it, so sorting by that word alone nearly always suffices. Sealing is its own
inverse, and keys are always compared whole: nothing is trusted to a hash.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]
Ints = NDArray[Any]
WORD = 2**64 - 1
GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def mix(words: Keys) -> Keys:
    """Scrambles words, and leaves 0 as it is, so that a key stays the same when it gains a word."""
    words = words * GOLDEN
    words ^= words >> np.uint64(31)
    words *= GOLDEN
    return words


def seal(keys: Keys) -> Keys:
    if len(keys) == 1:
        return keys
    rest = mix(keys[-1])
    for word in keys[-2:0:-1]:
        rest = mix(rest ^ word)
    return np.vstack([keys[0] ^ rest, keys[1:]])


unseal = seal


def widen(keys: Keys, words: int) -> Keys:
    return keys if len(keys) >= words else np.vstack([keys, np.zeros((words - len(keys), keys.shape[1]), np.uint64)])


def join(batches: Sequence[Keys]) -> Keys:
    words = max(map(len, batches), default=1)
    return np.concatenate([np.empty((words, 0), np.uint64), *(widen(batch, words) for batch in batches)], axis=1)


def pick(keys: Keys, chosen: Ints) -> Keys:
    """The keys at these positions, or under this mask."""
    return keys.take(np.flatnonzero(chosen) if chosen.dtype == bool else chosen, axis=1)


def from_ints(numbers: Iterable[int], words: int = 1) -> Keys:
    numbers = list(numbers)
    words = max(words, -(-max(numbers, default=0).bit_length() // 64))
    return np.array([[number >> 64 * word & WORD for number in numbers] for word in range(words)], np.uint64)


def to_ints(keys: Keys) -> list[int]:
    return [sum(word << 64 * n for n, word in enumerate(column)) for column in keys.T.tolist()]


def ordered(keys: Keys, merging: bool = False) -> Keys:
    """Sorted by the first word, maybe in place. `merging` says that a few sorted stretches make up the batch."""
    kind: Any = "stable" if merging else None
    if len(keys) > 1:
        return pick(keys, keys[0].argsort(kind=kind))
    keys[0].sort(kind=kind)
    return keys


def distinct(keys: Keys) -> Keys:
    """A set from a batch, which it may reorder."""
    keys = ordered(keys)
    fresh = np.ones(keys.shape[1], bool)
    np.not_equal(keys[0, 1:], keys[0, :-1], out=fresh[1:])
    if len(keys) > 1 and ((keys[1:, 1:] != keys[1:, :-1]).any(axis=0) & ~fresh[1:]).any():
        keys = pick(keys, np.lexsort(keys[::-1]))  # two keys share their first word
        fresh[1:] = (keys[:, 1:] != keys[:, :-1]).any(axis=0)
    return pick(keys, fresh)


def as_set(keys: Keys) -> Keys:
    """A set from a batch that is not sealed, which it may reorder."""
    return distinct(seal(keys))


def locate(among: Keys, keys: Keys) -> Ints:
    """The position of each key in a set, or -1."""
    if not among.shape[1]:
        return np.full(keys.shape[1], -1)
    keys, last = widen(keys, len(among)), among.shape[1] - 1
    at = among[0].searchsorted(keys[0])
    places = np.full(len(at), -1)
    open_ = np.flatnonzero(among[0].take(at, mode="clip") == keys[0])
    while open_.size:
        here = at[open_]
        same = (widen(pick(among, here), len(keys)) == pick(keys, open_)).all(axis=0)
        places[open_[same]] = here[same]
        open_ = open_[~same & (here < last)]
        at[open_] += 1
        open_ = open_[among[0, at[open_]] == keys[0, open_]]
    return places


def without(keys: Keys, among: Keys) -> Keys:
    """One set less another."""
    if not keys.shape[1]:
        return keys
    among = among[:, among[0].searchsorted(keys[0, 0]) : among[0].searchsorted(keys[0, -1], "right")]
    if len(keys) == len(among) == 1 and among.size < keys.size:  # look the fewer up among the more
        at = keys[0].searchsorted(among[0])
        known = at[keys[0].take(at) == among[0]]
        return np.delete(keys, known, axis=1) if known.size else keys
    if len(keys) == len(among) == 1:
        return pick(keys, among[0].take(among[0].searchsorted(keys[0]), mode="clip") != keys[0])
    return pick(keys, locate(among, keys) < 0)
