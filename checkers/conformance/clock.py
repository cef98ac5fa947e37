"""An asyncio loop on a virtual clock. It never sleeps, and does the same on every run."""

import asyncio
import contextlib
import math
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from functools import partial
from typing import Any, TypeVar
from unittest.mock import patch

import time_machine

from checkers.conformance.aliases import aliases_of
from checkers.conformance.jobs import THREAD_SECONDS, Job, Jobs, current_job, real_time, waits_seen
from checkers.core.signals import alarm

T = TypeVar("T")

EPOCH = 1_800_000_000.0  # what `time.time()` gives when a loop starts
UPTIME = 1000.0  # and `time.monotonic()`
BUSY_TICKS = 1000  # a loop that is never idle lets time pass after this many ticks, as a real one would
# A timer is a little late, or rounding would keep `time.time()` short of a deadline for ever. While only timers run,
# each is later than the last, so that code which polls every millisecond does not take thousands of ticks a second.
LEAST_LATE, MOST_LATE, GROWTH = 1e-5, 0.2, 1.3
STEADY_CLOCKS = {getattr(time, name) for name in dir(time) if name.startswith(("CLOCK_MONO", "CLOCK_BOOT", "CLOCK_UP"))}


class Blocked(KeyboardInterrupt):
    """Code kept the loop from running. Only an interrupt gets past both `except Exception` and asyncio."""


class VirtualLoop(asyncio.BaseEventLoop):
    """When nothing is ready, the clock moves to the next timer. Executor jobs end a tick later, unless they block."""

    def __init__(self, most_late: float = MOST_LATE) -> None:
        super().__init__()
        self._most_late = min(most_late, MOST_LATE)
        self._selector = self
        self._clock_resolution = 1e-9  # timers fire early by this much, which on Windows would be 16 ms
        self.patient = True  # while the implementation is made, which may import a great deal
        self.signal_handlers: dict[int, Callable[[], object]] = {}  # never installed: the signals are the process's
        self.threaded = False  # whether the code has been seen to have threads of its own
        self._jobs = Jobs(self)
        self._now = UPTIME
        self._busy = self._ticks = 0
        self._tick_seconds = self._tick_due = math.inf  # in real time
        self._late = LEAST_LATE
        self._woken = threading.Event()
        self._threads = set(threading.enumerate())
        self._move_wall_clock: Callable[[float], None] = lambda _: None
        self._tasks: list[asyncio.Task[Any]] = []
        self._errors: list[BaseException] = []
        self.set_exception_handler(lambda _, report: self._errors.extend(filter(None, [report.get("exception")])))

    def time(self) -> float:
        return self._now

    def jump(self, seconds: float) -> None:
        """Move the clock at once. The timers that it passes all fire in the next tick."""
        self._now += seconds
        self._move_wall_clock(EPOCH + self._now - UPTIME)

    def next_timer(self) -> float:
        """In how many seconds a timer is due."""
        timers = [timer.when() for timer in self._scheduled if not timer.cancelled()]  # type: ignore[attr-defined]
        return max(min([math.inf, *timers, *self._jobs.deadlines()]) - self._now, 0.0)

    def be_punctual(self) -> None:
        self._late = LEAST_LATE

    def has_threads(self) -> bool:
        """Whether the code started threads of its own."""
        found = any(each not in self._threads and not isinstance(each, Job) for each in threading.enumerate())
        self.threaded |= found
        return found

    def wait_for_threads(self, seconds: float) -> bool:
        """If the code started threads of its own, give them real time. Says whether one of them called back."""
        woken = threading.active_count() > 1 and self.has_threads() and self._woken.wait(seconds)
        self._woken.clear()
        return woken

    def stray_errors(self) -> list[BaseException]:
        """What callbacks raised, and what tasks raised that nobody has looked at."""
        unseen = [task.exception() for task in self._tasks if getattr(task, "_log_traceback", False)]
        return [*self._errors, *filter(None, unseen)]

    def run(self, main: Coroutine[Any, Any, T], real_seconds: float) -> T:
        """Run `main` with the `time` module on this clock, then end every task and close the loop."""
        # The caller's own loop, in a notebook or an async test, stands still meanwhile.
        outer = asyncio._get_running_loop()
        asyncio._set_running_loop(None)
        try:
            with self._clocks(), alarm(self._watchdog(), real_seconds, real_seconds) as is_watched:
                self._tick_seconds = math.inf if is_watched else real_seconds
                try:
                    return self.run_until_complete(main)
                finally:
                    try:
                        self._end_tasks()
                    finally:
                        self._jobs.abandon()
        finally:
            self.close()
            asyncio._set_running_loop(outer)

    def create_task(self, coro: Any, **options: Any) -> "asyncio.Task[Any]":
        self._tasks.append(super().create_task(coro, **options))
        return self._tasks[-1]

    def run_in_executor(self, executor: Any, func: Callable[..., T], *args: Any) -> "asyncio.Future[T]":  # type: ignore[override]
        future: asyncio.Future[T] = self.create_future()
        # The job runs even if its caller has given up.
        self.call_soon(self._jobs.start, partial(func, *args), future)
        return future

    def add_signal_handler(self, sig: int, callback: Callable[..., object], *args: Any) -> None:  # type: ignore[override]
        self.signal_handlers[sig] = partial(callback, *args)

    def remove_signal_handler(self, sig: int) -> bool:
        return self.signal_handlers.pop(sig, None) is not None

    def select(self, timeout: float | None) -> list[object]:
        """What the base class asks of its selector."""
        self._busy += 1
        self._ticks += 1
        if real_time() > self._tick_due:  # where no alarm rings, a block is still noticed once it is over
            raise Blocked
        self._tick_due = math.inf if self.patient else real_time() + self._tick_seconds
        if self._jobs.open:
            self._jobs.catch_up()
            timeout = 0 if self._ready else timeout  # type: ignore[attr-defined]
        if timeout == 0 and self._busy < BUSY_TICKS:
            return []
        self._busy = 0
        seconds = self.next_timer()
        if not self.wait_for_threads(THREAD_SECONDS) and seconds < math.inf:
            self.jump(seconds + self._late)
            self._late = min(self._late * GROWTH, self._most_late)
        return []

    def _process_events(self, events: object) -> None:
        """There are no sockets."""

    def _write_to_self(self) -> None:
        if job := current_job():
            job.called_back = True
        elif threading.current_thread() not in self._threads:
            self.threaded = True
        self._woken.set()

    @contextlib.contextmanager
    def _clocks(self) -> Iterator[None]:
        real_sleep, thread = time.sleep, threading.current_thread()

        def sleep(seconds: float) -> None:
            (self.jump if threading.current_thread() is thread or current_job() else real_sleep)(seconds)

        def nanoseconds() -> int:
            return round(self._now * 1e9)

        def steady(virtual: Callable[[], float], real: Callable[[int], float]) -> Callable[[int], float]:
            return lambda clock: virtual() if clock in STEADY_CLOCKS else real(clock)

        clocks: dict[str, Any] = {"sleep": sleep}
        for suffix, read in ("", self.time), ("_ns", nanoseconds):
            clocks |= {f"monotonic{suffix}": read, f"perf_counter{suffix}": read}
            if real := getattr(time, f"clock_gettime{suffix}", None):
                clocks[f"clock_gettime{suffix}"] = steady(read, real)

        with (
            time_machine.travel(EPOCH, tick=False) as traveller,
            patch.multiple(time, **clocks),
            aliases_of(clocks),
            waits_seen(),
        ):
            self._move_wall_clock = traveller.move_to
            yield

    def _watchdog(self) -> Callable[[object], None]:
        seen: list[int] = []

        def look(frame: object) -> None:
            seen.append(self._ticks)
            if seen.count(self._ticks) > (24 if self.patient else 1):
                raise Blocked

        return look

    def _end_tasks(self) -> None:
        self._tick_due = math.inf
        # Cleanup may start tasks, and a task may ignore its cancellation: try a few times, then leave it.
        for _ in range(5):
            if not (alive := [task for task in self._tasks if not task.done()]):
                break
            for task in alive:
                task.cancel()
            self.run_until_complete(asyncio.wait(alive, timeout=1))
        self.stray_errors()  # or asyncio would print them
