"""Plain implementations of the contracts, each with the mistakes that people make, by name."""

import asyncio
import contextlib
import time
from collections import deque
from time import monotonic


class Line:
    """Callers wait in order for `can(want)`, and `take(want)` is done for them before they wake."""

    def __init__(self, bug=""):
        self.bug, self.line = bug, deque()

    async def enter(self, want=None):
        if self.can(want) and (not self.line or self.bug == "lets a newcomer jump the line"):
            return self.take(want)
        self.line.append(entry := (want, asyncio.get_running_loop().create_future()))
        self.wake()
        try:
            return await entry[1]
        except asyncio.CancelledError:
            if entry in self.line:
                self.line.remove(entry)
            if entry[1].cancelled():
                if self.bug == "swallows a cancellation":
                    return 0
                if self.bug == "refunds a cancelled waiter":
                    self.undo(want, 0)
                if self.bug != "wakes nobody when a waiter leaves":
                    self.wake()
            elif self.bug != "loses what was handed to a cancelled waiter":
                self.undo(want, entry[1].result())
                self.wake()
            raise

    def wake(self):
        end = -1 if self.bug == "serves the newest first" else 0
        while self.line and (self.line[end][1].done() or self.can(self.line[end][0])):
            want, turn = self.line[end]
            del self.line[end]
            if not turn.done() or self.bug == "wakes a cancelled waiter":
                turn.set_result(self.take(want))
                if self.bug == "wakes only one":
                    return


class Pool(Line):
    """Also a semaphore, and with one item a lock."""

    def __init__(self, bug="", size=2):
        super().__init__(bug)
        self.free = list(range(size + (bug == "has one too many")))

    def can(self, _):
        return self.free

    def take(self, _):
        return self.free[-1] if self.bug == "leaves a lent item free" else self.free.pop()

    def undo(self, _, item):
        self.free.append(item)

    async def acquire(self):
        item = await self.enter()
        if self.bug == "yields after it has taken":
            await asyncio.sleep(0)
        if self.bug == "guards only the first of two sleeps":
            try:
                await asyncio.sleep(1)
            except asyncio.CancelledError:
                self.release(item)
                raise
            await asyncio.sleep(1)
        return item

    def release(self, item=0):
        self.undo(None, 0 if self.bug == "takes back the wrong item" else item)
        self.wake()

    @contextlib.asynccontextmanager
    async def lend(self):
        item = await self.acquire()
        try:
            yield item
        finally:
            if self.bug == "yields before it gives back":
                await asyncio.sleep(0)
            if self.bug == "sleeps before it gives back":
                await asyncio.sleep(0.1)
            self.release(item)


class CheckedPool(Pool):
    """A task looks at an item five minutes after it came back."""

    def release(self, item=0):
        super().release(item)
        self.checker = asyncio.create_task(self.check(item))

    async def check(self, item):
        await asyncio.sleep(300)
        if item in self.free:
            if self.bug != "lends an item that it is checking":
                self.free.remove(item)
            await asyncio.sleep(0.05)
            if item not in self.free:
                super().release(item)


class TimedPool(Pool):
    async def acquire(self):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(30):
                return await self.enter()
        return "timeout"


class SignalledPool:
    """A waiter is only told to look again, so a newcomer may get there first. It gives up after `timeout`."""

    def __init__(self, bug="", size=2, timeout=None):
        self.bug, self.free, self.timeout, self.line = bug, list(range(size)), timeout, []

    async def acquire(self):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self.timeout):
                while not self.free:
                    await self.signalled()
                    if self.bug == "does not look again":
                        return self.free.pop() if self.free else 0
                return self.free.pop()
        return "timeout"

    async def signalled(self):
        self.line.append(signal := asyncio.Event())
        try:
            await signal.wait()
        finally:
            self.line.remove(signal)
            if self.bug != "does not pass a wake-up on":
                self.signal()

    def release(self, item=0):
        self.free.append(item)
        self.signal()

    def signal(self):
        if self.free and self.line:
            self.line[0].set()


class ReadWriteLock(Line):
    def __init__(self, bug=""):
        super().__init__(bug)
        self.readers = self.writers = 0

    def can(self, writes):
        shuns_readers = {"lets one reader in at a time": True, "lets a writer join readers": False}.get(
            self.bug, writes
        )
        return not self.writers and not (shuns_readers and self.readers)

    def take(self, writes, count=1):
        self.writers, self.readers = self.writers + count * writes, self.readers + count * (not writes)

    def undo(self, writes, _=None):
        self.take(writes, -1)

    async def acquire_read(self):
        await self.enter(False)

    async def acquire_write(self):
        await self.enter(True)

    def release_read(self):
        self.undo(False)
        self.wake()

    def release_write(self):
        self.undo(True)
        self.wake()


class Queue:
    def __init__(self, bug="", size=2):
        self.bug, self.size, self.items = bug, size + (bug == "has one too many"), deque()
        self.getters, self.putters = [], []

    async def until(self, ready, line):
        while not ready():
            line.append(signal := asyncio.Event())
            try:
                await signal.wait()
            except asyncio.CancelledError:
                line.remove(signal)
                if self.bug != f"does not pass a {'get' if line is self.getters else 'put'}'s wake-up on":
                    self.signal(line)
                raise
            line.remove(signal)
            if self.bug == "does not look again":
                return

    def signal(self, line):
        for signal in [each for each in line if not each.is_set()][:1]:
            signal.set()

    async def put(self, item):
        await self.until(lambda: len(self.items) < self.size, self.putters)
        self.items.append(item)
        if self.bug != "signals only when it was empty" or len(self.items) == 1:
            self.signal(self.getters)

    async def get(self):
        await self.until(lambda: self.items, self.getters)
        item = self.items.pop() if self.bug == "serves the newest first" else self.items.popleft()
        self.signal(self.putters)
        if self.bug == "yields after it has taken":
            await asyncio.sleep(0)
        return item


class Event:
    def __init__(self, bug=""):
        self.bug, self.flag, self.line = bug, False, []

    async def wait(self):
        while not self.flag or self.bug == "waits even when it is set":
            if not (self.line and self.bug == "shares one future"):
                self.line.append(asyncio.get_running_loop().create_future())
            await self.line[-1]
            if self.bug != "looks at the flag again":
                return

    def set(self):
        self.flag = True
        while self.line:
            if not (turn := self.line.pop()).done() or self.bug == "wakes a cancelled waiter":
                turn.set_result(None)
                if self.bug == "wakes only one":
                    return

    def clear(self):
        self.flag = self.bug == "stays set" and self.flag


class Bucket:
    """Two tokens in two seconds."""

    def __init__(self, bug=""):
        self.bug, self.tokens, self.then, self.lock = bug, 2.0, time.monotonic(), asyncio.Lock()

    def refill(self):
        rate = {"refills too fast": 1.25, "refills too slowly": 0.5}.get(self.bug, 1)
        self.tokens += (int if self.bug == "drops fractions" else float)((time.monotonic() - self.then) * rate)
        self.tokens, self.then = self.tokens if self.bug == "has no cap" else min(self.tokens, 2), time.monotonic()

    async def acquire(self, amount=1):
        async with contextlib.nullcontext() if self.bug == "does not look again" else self.lock:
            self.refill()
            if self.bug == "keeps what a cancelled waiter reserved":
                self.tokens -= amount
                return await asyncio.sleep(max(-self.tokens, 0))
            while self.tokens < amount:
                await asyncio.sleep(amount - self.tokens)
                self.refill()
                if self.bug == "does not look again":
                    break
            self.tokens -= 1 if self.bug == "ignores the amount" else amount


class TickingBucket(asyncio.Semaphore):
    """A task adds a token each second, whatever the callers do."""

    def __init__(self, bug=""):
        super().__init__(2)
        self.bug, self.ticker = bug, asyncio.create_task(self.tick())

    async def tick(self):
        while True:
            await asyncio.sleep(0.8 if self.bug == "refills too fast" else 1)
            if self._value < 2 or self.bug == "has no cap":
                self.release()


class FixedWindow:
    """Not a sliding one: it counts afresh every two seconds."""

    def __init__(self):
        self.start, self.count = monotonic(), 0

    async def acquire(self):
        while True:
            if monotonic() - self.start >= 2:
                self.start, self.count = monotonic(), 0
            if self.count < 2:
                self.count += 1
                return
            await asyncio.sleep(self.start + 2 - monotonic())


class Window:
    """Two calls in any two seconds."""

    def __init__(self, bug=""):
        self.bug, self.times, self.lock = bug, deque(maxlen=2), asyncio.Lock()

    async def acquire(self):
        arrived = time.monotonic()
        async with self.lock:
            if len(self.times) == 2 and (wait := self.times[0] + 2 - monotonic()) > 0:
                await asyncio.sleep(wait)
            self.times.append(arrived if self.bug == "counts from the arrival" else time.monotonic())
