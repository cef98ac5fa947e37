"""A pool: `acquire()` gives the number of a free item, from 0, and `release(item)` takes it back."""

from typing import Any

from attrs import evolve, frozen

import fsm
from fsm import Always, Fault, Instance, Monitor, Move, Row, System, Table, change
from specs.contracts._line import Line, Turn, contract, is_next, leave, require, served, system
from specs.contracts.lock import Acquire


@frozen
class Pool(Line):
    free: frozenset[int]


@frozen
class Release:
    item: int


def is_lent(me: Pool, release: Release) -> bool:
    return release.item not in me.free


def take_back(me: Pool, release: Release) -> Pool:
    return evolve(me, free=me.free | {release.item})


def lending(item: int) -> list[Row[Pool]]:
    """The lowest free item is the usual one, but any will do."""

    def is_lowest(me: Pool, _: Turn) -> bool:
        return item == min(me.free, default=None)

    def is_spare(me: Pool, turn: Turn) -> bool:
        return item in me.free and not is_lowest(me, turn)

    def lend(me: Pool, _: Turn) -> Pool:
        return evolve(me, free=me.free - {item})

    early = Row(f"lend item {item} early", Turn, when=(is_spare, is_next), then=(lend, leave), reply=item, maybe=True)
    return [early] * (item > 0) + [
        Row(f"lend item {item}", Turn, when=(is_lowest, is_next), then=(lend, leave), reply=item)
    ]


def table(size: int, timeouts: bool) -> Table[Pool]:
    rows = [row for item in reversed(range(size)) for row in lending(item)]
    rows += [Row("time out", Turn, then=leave, reply="timeout", maybe=True)] * timeouts
    rows += [Row("take back", Release, when=is_lent, then=take_back)]
    return contract("pool", Pool(frozenset(range(size))), Acquire, rows)


def in_use(items: tuple[int, ...], move: Move[Any]) -> tuple[int, ...]:
    if served(move, Release):
        return tuple(item for item in items if item != move.call.item)
    return tuple(sorted([*items, move.reply])) if served(move, Acquire) else items


UNMARKED = Fault(
    "stays-free", "A lent item stays free.", change(table(1, False), "lend item 0", then=leave), breaks="lent-once"
)


@fsm.spec("contracts.pool", faults=[UNMARKED])
def spec(size: int = 2, first_come: bool = False, timeouts: bool = False, waiting: int = 3) -> System:
    """Each of `size` items is lent to one caller at a time. With `timeouts`, a caller may be answered "timeout"."""
    require(size=size)
    rows = table(size, timeouts)
    pool = Instance("pool", rows, evolve(rows.initial, first_come=first_come))
    lent: Monitor[tuple[int, ...]] = Monitor("in use", (), in_use)
    once = Always("lent-once", "No item has two users.", lambda world: len(set(world[lent])) == len(world[lent]))
    return system(pool, [Acquire(), *map(Release, range(size))], waiting, [lent], once)
