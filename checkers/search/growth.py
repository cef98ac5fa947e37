"""Telling which field or channel keeps a search from ending."""

import logging
from collections.abc import Sized
from itertools import accumulate
from time import monotonic

from checkers.core.watch import slot_name
from checkers.search.codec import Codec
from fsm.values import parts_of, printable

PATIENCE = 2.0  # seconds before it is said, since most searches end sooner
RECORDS = 10  # a slot must have outgrown itself this often
MANY = 1000  # new values on as many levels are growth, whatever their size


class Growth:
    """A slot grows if its values get ever larger, and new ones still turn up. Nothing can tell whether that ends."""

    def __init__(self, codec: Codec) -> None:
        self._codec, self._due = codec, monotonic() + PATIENCE
        self._counts, self._last_new = [*map(len, codec.values)], [-2] * len(codec.values)  # starts are not new
        self._told: set[int] = set()

    def watch(self, depth: int) -> None:
        """Call now and then. It logs a warning, once for each slot that grows."""
        self._count(depth)
        if monotonic() >= self._due:
            for slot, line in self._growing(depth).items():
                if slot not in self._told:
                    self._told.add(slot)
                    logging.getLogger("fencepost").warning(printable(line))
            self._due = monotonic() + PATIENCE / 2

    def lines(self, depth: int) -> list[str]:
        self._count(depth)
        return list(self._growing(depth).values())

    def _count(self, depth: int) -> None:
        for slot, values in enumerate(self._codec.values):
            if len(values) > self._counts[slot]:
                self._counts[slot], self._last_new[slot] = len(values), depth

    def _growing(self, depth: int) -> dict[int, str]:
        slots, lines = self._codec.slots, {}
        for slot, values in enumerate(self._codec.values):
            if len(values) < RECORDS or self._last_new[slot] < depth - 1 - depth // 10:
                continue
            sample = [*values[:16], *(values[1 << n] for n in range(4, (len(values) - 1).bit_length())), values[-1]]
            records = list(accumulate(map(_size, sample), max))
            if (len({*records}) >= RECORDS and records[-4] < records[-1]) or min(len(values), depth) >= MANY:
                kind = "the channel " * (slots.addresses[slots.places[slot][0]][0] == "link")
                lines[slot] = (
                    f"{kind}{slot_name(slots, slot)} keeps growing ({len(values):,} values by depth {depth:,}); "
                    "unless a guard or a Budget bounds it, the search cannot end"
                )
        return lines


def _size(value: object) -> float:
    """The largest number, length or depth in a value."""
    return max(
        max(depth, abs(part) if isinstance(part, int | float) else len(part) if isinstance(part, Sized) else 0)
        for part, depth in parts_of(value)
    )
