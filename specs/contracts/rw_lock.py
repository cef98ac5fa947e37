"""A read-write lock: `acquire_read()`, `release_read()`, `acquire_write()` and `release_write()`."""

from enum import Enum

from attrs import evolve, frozen

import fsm
from fsm import Always, Fault, Instance, Row, System, World, change
from specs.contracts._line import Line, Turn, ahead, contract, holders, leave, of, require, system

Phase = Enum("Phase", "SHARED EXCLUSIVE")


@frozen
class Lock(Line):
    readers: int = 0


@frozen
class AcquireRead: ...


@frozen
class ReleaseRead: ...


@frozen
class AcquireWrite: ...


@frozen
class ReleaseWrite: ...


def has_readers(me: Lock, _: object) -> bool:
    return me.readers > 0


def writer_waits(me: Lock, _: Turn) -> bool:
    return any(turn.call == AcquireWrite() for turn in me.line)


def behind_a_writer(me: Lock, turn: Turn) -> bool:
    return AcquireWrite() in ahead(me, turn)


def behind_anyone(me: Lock, turn: Turn) -> bool:
    return bool(ahead(me, turn))


def may_yield(me: Lock, turn: Turn) -> bool:
    """Some locks prefer writers and some readers, so a reader need not pass a waiting writer."""
    return not me.first_come and writer_waits(me, turn)


def enter(me: Lock, turn: Turn) -> Lock:
    return leave(evolve(me, readers=me.readers + 1), turn)


def go_out(me: Lock, _: ReleaseRead) -> Lock:
    return evolve(me, readers=me.readers - 1)


SHARED, EXCLUSIVE, READER, WRITER = Phase.SHARED, Phase.EXCLUSIVE, of(AcquireRead), of(AcquireWrite)

# fmt: off
RW_LOCK = contract("read-write lock", Lock(phase=SHARED), (AcquireRead, AcquireWrite), [
    Row("pass a writer", Turn,         SHARED,            when=(READER, may_yield), then=enter, maybe=True),
    Row("read",          Turn,         SHARED,            when=READER, unless=(may_yield, behind_a_writer), then=enter),
    Row("write",         Turn,         SHARED, EXCLUSIVE, when=WRITER, unless=(has_readers, behind_anyone), then=leave),
    Row("end read",      ReleaseRead,  SHARED,            when=has_readers, then=go_out),
    Row("end write",     ReleaseWrite, EXCLUSIVE, SHARED),
])
# fmt: on

HASTY = Fault(
    "ignores-readers",
    "A writer does not wait for the readers.",
    change(RW_LOCK, "write", unless=behind_anyone),
    breaks="writer-alone",
)


@fsm.spec("contracts.rw_lock", faults=[HASTY])
def spec(first_come: bool = False, waiting: int = 3, readers: int = 2) -> System:
    """Any number of readers hold the lock, or one writer. `readers` bounds only the search of the spec itself."""
    require(readers=readers)
    lock = Instance("lock", RW_LOCK, evolve(RW_LOCK.initial, first_come=first_come))
    reading, writing = holders("readers", AcquireRead, ReleaseRead), holders("writers", AcquireWrite, ReleaseWrite)

    def is_alone(world: World) -> bool:
        return not world[writing] or world[writing] + world[reading] == 1

    def within_bound(world: World, call: object) -> bool:
        return call != AcquireRead() or world[lock].readers < readers

    alone = Always("writer-alone", "A writer shares the lock with nobody.", is_alone)
    calls = [AcquireRead(), AcquireWrite(), ReleaseRead(), ReleaseWrite()]
    return system(lock, calls, waiting, [reading, writing], alone, when=within_bound)
