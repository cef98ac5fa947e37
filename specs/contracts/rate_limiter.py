"""A rate limiter: `acquire()`, or `acquire(amount)` if `largest` is above 1. It starts with all of its capacity."""

from typing import Any

from attrs import evolve, field, frozen, make_class

import fsm
from fsm import Always, Fault, FencepostError, Instance, Monitor, Move, Own, Row, System, Table, change
from specs.contracts._line import Line, Turn, contract, is_next, leave, require, served, system

MAX_WINDOW = 4  # units that come back in any order soon give more runs than a history can follow


@frozen
class Limiter(Line):
    free: frozenset[int]  # the units of capacity, by number
    idle: bool  # a tick found the bucket full. The next ones are not followed, so one may come at any time


@frozen
class Acquire:
    amount = 1


Weighted = make_class("Acquire", {"amount": field(type=int)}, bases=(Acquire,), frozen=True)


def amount(event: Acquire | Turn) -> int:
    return (event if isinstance(event, Acquire) else event.call).amount


def fits(me: Limiter, event: Acquire | Turn) -> bool:
    return amount(event) <= len(me.free)


def may_yield(me: Limiter, _: Turn) -> bool:
    """Some limiters save up for a larger call that waits, and some let smaller ones pass it."""
    return not me.first_come and not all(fits(me, turn) for turn in me.line)


def nobody_waits(me: Limiter, _: Acquire) -> bool:
    return not me.line


def spend(me: Limiter, event: Acquire | Turn) -> Limiter:
    return evolve(me, free=frozenset(sorted(me.free)[amount(event) :]))


def refilling(size: int, seconds: float, ticks: bool) -> list[Row[Limiter]]:
    def refill(me: Limiter, _: Own) -> Limiter:
        more = frozenset(range(max(size - len(me.free) - 1, 0), size))
        return evolve(me, free=more, idle=more == me.free)

    def is_short(me: Limiter, _: Own) -> bool:
        return len(me.free) < size

    def is_idle(me: Limiter, _: Own) -> bool:
        return me.idle

    each = seconds / size
    steady = Row("refill", Own, when=() if ticks else is_short, unless=is_idle, then=refill, soonest=each, latest=each)
    return [steady] + [Row("refill at the next tick", Own, when=(is_short, is_idle), then=refill, latest=each)] * ticks


def expiring(unit: int, seconds: float) -> Row[Limiter]:
    def expire(me: Limiter, _: Own) -> Limiter:
        return evolve(me, free=me.free | {unit})

    spent = Row(f"unit {unit} comes back", Own, when=lambda me, _: unit not in me.free, then=expire)
    return evolve(spent, soonest=seconds, latest=seconds)


def table(size: int, seconds: float, window: bool, ticks: bool, largest: int) -> Table[Limiter]:
    call = Weighted if largest > 1 else Acquire
    # A call that need not wait skips the line, so it may be cancelled after its effect.
    rows = [Row("admit at once", call, when=(fits, nobody_waits), then=spend)]
    rows += [Row("pass a larger call", Turn, when=(fits, may_yield), then=(spend, leave), maybe=True)] * (largest > 1)
    rows += [Row("admit", Turn, when=(fits, is_next), unless=may_yield, then=(spend, leave))]
    rows += [expiring(unit, seconds) for unit in range(size)] if window else refilling(size, seconds, ticks)
    return contract("rate limiter", Limiter(frozenset(range(size)), ticks), call, rows)


def outstanding(spent: int, move: Move[Any]) -> int:
    came_back = isinstance(move.event, Own) and spent > 0
    return spent + amount(move.call) if served(move, Acquire) else spent - came_back


FREE_RIDE = Fault(
    "waiter-pays-nothing",
    "A call that has waited spends nothing.",
    change(table(1, 1, False, False, 1), "admit", then=leave),
    breaks="within-burst",
)


@fsm.spec("contracts.rate_limiter", faults=[FREE_RIDE])
def spec(
    size: int = 2,
    seconds: float = 2.0,
    window: bool = False,
    ticks: bool = False,
    largest: int = 1,
    first_come: bool = False,
    waiting: int = 3,
) -> System:
    """`size` units in `seconds`: an even refill, perhaps on `ticks` that never stop, or a sliding `window`."""
    require(size=size, seconds=seconds, largest=largest)
    if largest > size:
        raise FencepostError("size 'largest' must be at most 'size'")
    if window and size > MAX_WINDOW:
        raise FencepostError(f"with 'window', size 'size' must be at most {MAX_WINDOW}; make the limiter smaller")
    rows = table(size, seconds, window, ticks, largest)
    limiter = Instance("limiter", rows, evolve(rows.initial, first_come=first_come))
    spent = Monitor("outstanding", 0, outstanding)
    within = Always("within-burst", "At most `size` more is admitted than came back.", lambda w: w[spent] <= size)
    return system(limiter, [Weighted(1), Weighted(largest)] if largest > 1 else [Acquire()], waiting, [spent], within)
