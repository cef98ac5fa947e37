"""When the rows with a `soonest` or a `latest` may fire, in a history that shows only the ends of calls.

Each row's count began at some time in a window. The windows are kept apart, which allows a little too much and so
accuses nobody.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from fsm import Own, Row, Table

EARLY = 1e-3  # seconds that rounding may cost a row
LATE = 0.25  # and a timer that rings late; also the most that this may be of the row's time, since it adds up


def lateness(rows: Sequence[Row[Any]]) -> float:
    return LATE * min([1, *(row.latest for row in rows)])


def spans(rows: Sequence[Row[Any]]) -> list[float]:
    """The times that the rows speak of."""
    return sorted({each for row in rows for each in (row.soonest, row.latest) if 0 < each < math.inf})


class Times(NamedTuple):
    """Nothing more happens before `now`. A row that is not possible has no window."""

    now: float = 0.0
    windows: tuple[tuple[float, float] | None, ...] = ()

    def includes(self, other: "Times") -> bool:
        pairs = zip(self.windows, other.windows, strict=True)
        return self.now <= other.now and all(a[0] <= b[0] and a[1] >= b[1] for a, b in pairs if a and b)

    def stalled(self, seconds: float) -> "Times":
        """No code runs while the clock jumps, so that time does not make a row late."""
        return Times(self.now, tuple(each and (each[0], each[1] + seconds) for each in self.windows))


class Timing:
    def __init__(self, table: Table[Any], rows: Sequence[Row[Any]]) -> None:
        self.table, self.rows, self.late = table, rows, lateness(rows)

    def start(self, state: Any, began: float, now: float) -> Times:
        return Times(began, tuple((began, now) if possible else None for possible in self._possible(state)))

    def deadline(self, times: Times) -> float:
        """By when some row must have fired."""
        pairs = zip(self.rows, times.windows, strict=True)
        return min((window[1] + row.latest + self.late for row, window in pairs if window), default=math.inf)

    def after(self, times: Times, state: Any, fired: str, now: float) -> Times | None:
        """The times once a row has led to `state`, by `now`. None if it cannot have fired yet."""
        if not self.rows:
            return times
        pairs = list(zip(self.rows, times.windows, strict=True))
        ripe = [window[0] + row.soonest - EARLY for row, window in pairs if window and row.name == fired]
        first, last = max([times.now, *ripe]), min(now, self.deadline(times))
        if first > last:
            return None
        windows = (window if window and row.name != fired else (first, last) for row, window in pairs)
        return Times(first, tuple(w if on else None for w, on in zip(windows, self._possible(state), strict=True)))

    def _possible(self, state: Any) -> Sequence[bool]:
        return [any(move.after != state for move in self.table.moves(state, Own(row.name))) for row in self.rows]
