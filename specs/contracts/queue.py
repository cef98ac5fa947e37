"""A bounded queue: `put(item)` and `get()`. The items are 1 and 2."""

from typing import Any

from attrs import evolve, frozen

import fsm
from fsm import AlwaysStep, Fault, Instance, Monitor, Move, Row, System, World, change
from specs.contracts._line import Line, Turn, contract, is_next, leave, of, require, served, system


@frozen
class Queue(Line):
    size: int = 2
    items: tuple[int, ...] = ()


@frozen
class Put:
    item: int


@frozen
class Get: ...


def has_room(me: Queue, _: object) -> bool:
    return len(me.items) < me.size


def no_put_waits(me: Queue, _: Put) -> bool:
    return not any(isinstance(turn.call, Put) for turn in me.line)


def store(me: Queue, event: Put | Turn) -> Queue:
    return evolve(me, items=(*me.items, (event if isinstance(event, Put) else event.call).item))


def remove(me: Queue, _: Turn) -> Queue:
    return evolve(me, items=me.items[1:])


def getting(item: int) -> Row[Queue]:
    def is_oldest(me: Queue, _: Turn) -> bool:
        return me.items[:1] == (item,)

    return Row(f"get {item}", Turn, when=(of(Get), is_oldest, is_next), then=(remove, leave), reply=item)


ITEMS = (1, 2)

# A put that need not wait skips the line, so it may be cancelled after its effect. A get would lose its item so.
# fmt: off
QUEUE = contract("queue", Queue(), (Put, Get), [
    Row("put at once", Put,  when=(has_room, no_put_waits),     then=store),
    Row("put",         Turn, when=(of(Put), has_room, is_next), then=(store, leave)),
    *map(getting, ITEMS),
])
# fmt: on


def undelivered(items: tuple[int, ...], move: Move[Any]) -> tuple[int, ...]:
    return (*items, move.call.item) if served(move, Put) else items[1:] if served(move, Get) else items


JUMPS = Fault(
    "newest-first",
    "An item is put at the front.",
    change(QUEUE, "put at once", then=lambda me, put: evolve(me, items=(put.item, *me.items))),
    breaks="in-order",
)


@fsm.spec("contracts.queue", faults=[JUMPS])
def spec(size: int = 2, first_come: bool = False, waiting: int = 3) -> System:
    """Up to `size` items wait in the queue, and each comes out once, in order."""
    require(size=size)
    queue = Instance("queue", QUEUE, Queue(size, first_come=first_come))
    owed: Monitor[tuple[int, ...]] = Monitor("undelivered", (), undelivered)

    def gets_the_oldest(move: Move[Any], world: World) -> bool:
        return not served(move, Get) or world[owed][:1] == (move.reply,)

    in_order = AlwaysStep("in-order", "Items come out in the order in which they were put.", gets_the_oldest)
    return system(queue, [*map(Put, ITEMS), Get()], waiting, [owed], in_order)
