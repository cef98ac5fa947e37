"""What is held against each contract: a name, its sizes, a class that takes a mistake, and the mistakes."""

import asyncio
import os
from functools import partial
from types import SimpleNamespace

from checkers import conform, load
from tests.checkers.conformance.primitives import (
    Bucket,
    CheckedPool,
    Event,
    FixedWindow,
    Pool,
    Queue,
    ReadWriteLock,
    SignalledPool,
    TickingBucket,
    TimedPool,
    Window,
)

IN_ORDER = {"first_come": True}
HANDING = [
    "swallows a cancellation",
    "loses what was handed to a cancelled waiter",
    "refunds a cancelled waiter",
    "wakes a cancelled waiter",
]
COUNTING = [*HANDING, "has one too many", "yields after it has taken"]
SIGNALLING = ["does not look again", "does not pass a wake-up on"]
QUEUEING = ["does not pass a get's wake-up on", "does not pass a put's wake-up on", "signals only when it was empty"]
SHARING = ["wakes only one", "wakes nobody when a waiter leaves", "lets a writer join readers"]
PULSING = ["wakes only one", "looks at the flag again", "wakes a cancelled waiter", "shares one future", "stays set"]
SLEEPING = ["sleeps before it gives back", "guards only the first of two sleeps"]
RATES = ["drops fractions", "refills too fast", "refills too slowly", "has no cap", "does not look again"]


def in_blocks(bug=""):
    return SimpleNamespace(acquire=Pool(bug).lend)


def window(bug=""):
    return FixedWindow() if bug == "is fixed" else Window(bug)


CASES = {
    "lock": ("lock", {}, partial(Pool, size=1), COUNTING),
    "signalled lock": ("lock", {}, partial(SignalledPool, size=1), SIGNALLING),
    "fair lock": ("lock", IN_ORDER, partial(Pool, size=1), ["serves the newest first"]),
    "semaphore": ("semaphore", {}, Pool, COUNTING),
    "signalled semaphore": ("semaphore", {}, SignalledPool, SIGNALLING),
    "fair semaphore": ("semaphore", IN_ORDER, Pool, ["serves the newest first"]),
    "pool": ("pool", {}, Pool, [*COUNTING, "leaves a lent item free", "takes back the wrong item"]),
    "fair pool": ("pool", IN_ORDER, Pool, ["serves the newest first"]),
    "pool with timeouts": ("pool", {"timeouts": True}, partial(SignalledPool, timeout=30), SIGNALLING),
    "handing pool with timeouts": ("pool", {"timeouts": True}, TimedPool, HANDING),
    "pool in blocks": ("pool", {}, in_blocks, [*COUNTING, "yields before it gives back", *SLEEPING]),
    "checked pool": ("pool", {}, CheckedPool, ["lends an item that it is checking"]),
    "ticking bucket": ("rate_limiter", {"ticks": True}, TickingBucket, ["has no cap"]),
    "large semaphore": ("semaphore", {"size": 12}, partial(Pool, size=12), COUNTING),
    "queue": ("queue", {}, Queue, [*QUEUEING, *COUNTING[-2:], "does not look again", "serves the newest first"]),
    "event": ("event", {}, Event, [*PULSING, "waits even when it is set"]),
    "read-write lock": ("rw_lock", {}, ReadWriteLock, [*HANDING, *SHARING, "lets one reader in at a time"]),
    "fair read-write lock": ("rw_lock", IN_ORDER, ReadWriteLock, ["lets a newcomer jump the line"]),
    "bucket": ("rate_limiter", {}, Bucket, [*RATES, "keeps what a cancelled waiter reserved"]),
    "fair weighted bucket": ("rate_limiter", {"largest": 2, **IN_ORDER}, Bucket, ["ignores the amount"]),
    "weighted bucket": ("rate_limiter", {"largest": 2}, Bucket, ["ignores the amount"]),
    "window": ("rate_limiter", {"window": True}, window, ["counts from the arrival", "is fixed"]),
    "asyncio.Lock": ("lock", IN_ORDER, asyncio.Lock, []),
    "asyncio.Semaphore": ("semaphore", IN_ORDER, partial(asyncio.Semaphore, 2), []),
    "asyncio.Queue": ("queue", {}, partial(asyncio.Queue, 2), []),
    "asyncio.Event": ("event", {}, asyncio.Event, []),
}
MISTAKES = [(case, bug) for case, (*_, bugs) in CASES.items() for bug in bugs]


def spec_of(case):
    return load(f"contracts.{CASES[case][0]}").set(**CASES[case][1])


def held(case, *bug, **options):
    return conform(lambda _: CASES[case][2](*bug), spec=spec_of(case), cancel=True, **options)


def make(pause):
    """For another process: the case and the mistake are in its environment."""
    return CASES[os.environ["CASE"]][2](os.environ.get("BUG", ""))
