"""A lock: `acquire()` and `release()`."""

from enum import Enum

from attrs import evolve, frozen

import fsm
from fsm import Always, Fault, Instance, Row, System, change
from specs.contracts._line import Line, Turn, contract, holders, is_next, leave, system

Phase = Enum("Phase", "FREE HELD")


@frozen
class Acquire: ...


@frozen
class Release: ...


# fmt: off
LOCK = contract("lock", Line(phase=Phase.FREE), Acquire, [
    Row("grant",   Turn,    Phase.FREE, Phase.HELD, when=is_next, then=leave),
    Row("release", Release, Phase.HELD, Phase.FREE),
])
# fmt: on

NO_RECHECK = Fault(
    "no-recheck", "A waiter does not look again.", change(LOCK, "grant", source=fsm.ANY), breaks="one-holder"
)


@fsm.spec("contracts.lock", faults=[NO_RECHECK])
def spec(first_come: bool = False, waiting: int = 3) -> System:
    """One caller at a time holds the lock."""
    lock = Instance("lock", LOCK, evolve(LOCK.initial, first_come=first_come))
    held = holders("holders", Acquire, Release)
    alone = Always("one-holder", "At most one caller holds the lock.", lambda world: world[held] <= 1)
    return system(lock, [Acquire(), Release()], waiting, [held], alone)
