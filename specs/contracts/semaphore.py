"""A semaphore: `acquire()` and `release()`. Only what was acquired is released."""

from attrs import evolve, frozen

import fsm
from fsm import Always, Fault, Instance, Row, System, change
from specs.contracts._line import Line, Turn, contract, holders, is_next, leave, require, system
from specs.contracts.lock import Acquire, Release


@frozen
class Semaphore(Line):
    size: int = 2
    held: int = 0


def has_room(me: Semaphore, _: object) -> bool:
    return me.held < me.size


def take(me: Semaphore, _: object) -> Semaphore:
    return evolve(me, held=me.held + 1)


def give(me: Semaphore, _: object) -> Semaphore:
    return evolve(me, held=me.held - 1)


# fmt: off
SEMAPHORE = contract("semaphore", Semaphore(), Acquire, [
    Row("grant",   Turn,    when=(has_room, is_next),        then=(take, leave)),
    Row("release", Release, when=lambda me, _: me.held > 0, then=give),
])
# fmt: on

REFUNDS = Fault(
    "refunds-a-waiter",
    "A cancelled waiter gives back what it never had.",
    change(SEMAPHORE, "leave the line", then=(give, leave)),
    breaks="within-size",
)


@fsm.spec("contracts.semaphore", faults=[REFUNDS])
def spec(size: int = 2, first_come: bool = False, waiting: int = 3) -> System:
    """Up to `size` callers at a time hold the semaphore."""
    require(size=size)
    semaphore = Instance("semaphore", SEMAPHORE, Semaphore(size, first_come=first_come))
    held = holders("holders", Acquire, Release)
    within = Always("within-size", "No more callers hold it than its size.", lambda world: world[held] <= size)
    return system(semaphore, [Acquire(), Release()], waiting, [held], within)
