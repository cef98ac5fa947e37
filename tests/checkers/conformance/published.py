"""Adapters and specs for libraries with published bugs. Each `make` imports whichever release is on the path."""

import asyncio
import contextlib
from enum import Enum
from types import SimpleNamespace

from attrs import evolve, frozen

import fsm
from fsm import ANY, Environment, Instance, Own, Row, System, Table

Phase = Enum("Phase", "OPEN CLOSED")


@frozen
class Slots:
    phase: Phase = Phase.OPEN
    used: int = 0
    size: int = 1


@frozen
class Take:
    amount: int = 1


@frozen
class Give: ...


@frozen
class Resize:
    size: int


@frozen
class Close: ...


def in_use(slots, _):
    return slots.used > 0


def free_one(slots, _):
    return evolve(slots, used=slots.used - 1)


TAKING = [
    Row(
        "take",
        Take,
        when=lambda slots, take: slots.used + take.amount <= slots.size,
        then=lambda slots, take: evolve(slots, used=slots.used + take.amount),
        reply=lambda *_: None,
    ),
    Row("wait", Take, wait=lambda _, take: take),
]
GIVE = Row("give", Give, when=in_use, then=free_one)


def system(rows, events, size=1):
    table = Table("slots", Slots(size=size), rows, final=ANY)
    return System([Instance("slots", table), Environment("slots", events, waiting=3)])


@fsm.spec()
def pool():
    return system([*TAKING, GIVE], [Take(), Give()])


@fsm.spec()
def resizable():
    resize = Row("resize", Resize, then=lambda slots, to: evolve(slots, size=to.size))
    return system([*TAKING, GIVE, resize], [Take(), Give(), Resize(1), Resize(3)])


@fsm.spec()
def leaky():
    return system([*TAKING, Row("leak", Own, when=in_use, then=free_one, soonest=1, latest=1)], [Take(1), Take(3)], 3)


@fsm.spec()
def closable():
    rows = [Row("refuse", Take, Phase.CLOSED, reply="closed"), *TAKING, Row("close", Close, ANY, Phase.CLOSED)]
    return system(rows, [Take(), Close()])


async def psycopg_pool(pause):
    from psycopg.pq import TransactionStatus
    from psycopg_pool import AsyncConnectionPool

    class Connection(SimpleNamespace):
        @classmethod
        async def connect(cls, *_, **__):
            return cls(closed=False, pgconn=SimpleNamespace(transaction_status=TransactionStatus.IDLE))

        async def close(self): ...

    never = dict.fromkeys(["timeout", "max_idle", "max_lifetime"], 1e9)
    connections, lent = AsyncConnectionPool(connection_class=Connection, min_size=1, open=False, **never), []
    await connections.open(wait=True)

    async def take(amount):
        lent.append(await connections.getconn())

    return SimpleNamespace(take=take, give=lambda: connections.putconn(lent.pop()))


def anyio_limiter(pause):
    import anyio

    limiter, lent = anyio.CapacityLimiter(1), []

    async def take(amount):
        await limiter.acquire_on_behalf_of(borrower := object())
        lent.append(borrower)

    def resize(size):
        limiter.total_tokens = size

    return SimpleNamespace(take=take, give=lambda: limiter.release_on_behalf_of(lent.pop()), resize=resize)


def aiolimiter_bucket(pause):
    from aiolimiter import AsyncLimiter

    return SimpleNamespace(take=AsyncLimiter(3, 3).acquire)


def janus_queue(pause):
    import janus

    queue = janus.Queue(1)

    async def take(amount):
        with contextlib.suppress(getattr(janus, "SyncQueueShutDown", RuntimeError)):
            return await asyncio.to_thread(queue.sync_q.put, amount)
        return "closed"

    return SimpleNamespace(take=take, close=queue.close)


def anyio_lock(pause):
    import anyio

    lock = anyio.Lock()
    return SimpleNamespace(acquire=lambda: lock)


def anyio_semaphore(pause):
    import anyio

    return anyio.Semaphore(2)


def anyio_limiter_in_blocks(pause):
    import anyio

    limiter = anyio.CapacityLimiter(2)
    return SimpleNamespace(acquire=lambda: limiter)


def anyio_event(pause):
    import anyio

    return anyio.Event()


def anyio_stream(pause):
    import anyio

    sending, receiving = anyio.create_memory_object_stream(2)
    return SimpleNamespace(put=sending.send, get=receiving.receive)
