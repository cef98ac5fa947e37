"""A lock with a lease guards a counter. Releasing the lock is left out: it is the same as an early expiry."""

from enum import Enum

from attrs import evolve, frozen

import fsm
from fsm import ANY, Always, Call, Fault, Instance, Link, Own, Reply, Row, Sometimes, System, Table, World, drop

Work = Enum("Work", "IDLE ASKING HOLDING READY DONE REFUSED")
Lease = Enum("Lease", "FREE HELD")
Store = Enum("Store", "UP")


@frozen
class Node:
    phase: Enum
    token: int = 0  # the newest that this machine has seen
    count: int = 0


@frozen
class Acquire: ...


@frozen
class Read:
    token: int


@frozen
class Write:
    token: int
    count: int


# fmt: off
WORKER = Table("worker", Node(Work.IDLE), [
    Row("give up",   Reply, ANY,          Work.REFUSED, when=lambda _, reply: reply.value == "stale"),
    Row("acquire",   Own,   Work.IDLE,    Work.ASKING,  send=Call("lock", Acquire())),
    Row("got token", Reply, Work.ASKING,  Work.HOLDING, then=lambda me, reply: evolve(me, token=reply.value)),
    Row("read",      Own,   Work.HOLDING,               send=lambda me, _: Call("store", Read(me.token))),
    Row("got count", Reply, Work.HOLDING, Work.READY,   then=lambda me, reply: evolve(me, count=reply.value + 1)),
    Row("write",     Own,   Work.READY,                 send=lambda me, _: Call("store", Write(me.token, me.count))),
    Row("wrote",     Reply, Work.READY,   Work.DONE),
], final=(Work.DONE, Work.REFUSED))

LOCK = Table("lock", Node(Lease.FREE), [
    Row("grant",  Acquire, Lease.FREE, Lease.HELD, then=lambda me, _: evolve(me, token=me.token + 1),
                                                   reply=lambda me, _: me.token),
    Row("queue",  Acquire, Lease.HELD,             wait=Acquire()),
    Row("expire", Own,     Lease.HELD, Lease.FREE),
], final=Lease.FREE)

STORE = Table("store", Node(Store.UP), [
    Row("fence", (Read, Write), when=lambda me, call: call.token < me.token, reply="stale"),
    Row("load",  Read,          then=lambda me, call: evolve(me, token=call.token), reply=lambda me, _: me.count),
    Row("save",  Write,         then=lambda me, call: evolve(me, count=call.count), reply="ok"),
], final=Store.UP)
# fmt: on

UNFENCED = Fault("no-fencing", "The store does not check tokens.", drop(STORE, "fence"), breaks="no-lost-update")


@fsm.spec("classic.lease_lock", faults=[UNFENCED])
def spec(workers: int = 2) -> System:
    """Each worker takes a lock whose lease may expire at any time, and adds one to a counter in a store."""
    team = [Instance(f"worker{n + 1}", WORKER) for n in range(workers)]
    lock, store = Instance("lock", LOCK), Instance("store", STORE)

    def done(world: World) -> int:
        return sum(world[worker].phase is Work.DONE for worker in team)

    counted = Always("no-lost-update", "Every accepted write counts.", lambda world: world[store].count == done(world))
    all_write = Sometimes("all-write", "Every worker gets its write in.", lambda world: done(world) == workers)
    return System([*team, lock, store, *(Link(w, to) for w in team for to in (lock, store))], [counted, all_write])
