"""An asyncio loop on a virtual clock. It never sleeps, and does the same on every run."""

import asyncio
import contextlib
import contextvars
import ctypes
import math
import queue
import selectors
import sys
import threading
import time
import traceback
from collections.abc import Callable, Coroutine, Iterator
from functools import partial
from types import TracebackType
from typing import Any, TypeVar
from unittest.mock import patch

import time_machine
from attrs import frozen

from checkers.core.signals import alarm

T = TypeVar("T")

EPOCH = 1_800_000_000.0  # what `time.time()` gives when a loop starts
UPTIME = 1000.0  # and `time.monotonic()`
BUSY_TICKS = 1000  # a loop that is never idle lets time pass after this many ticks, as a real one would
# A timer is a little late, or rounding would keep `time.time()` short of a deadline for ever. While only timers run,
# each is later than the last, so that code which polls every millisecond does not take thousands of ticks a second.
LEAST_LATE, MOST_LATE, GROWTH = 1e-5, 0.2, 1.3
THREAD_SECONDS = 0.002  # the real time that a thread gets to finish before the clock moves
HELPER_SECONDS = 1.0  # and that a job gets when it may be waiting for a thread or a socket, rather than for the loop
POLL_SECONDS = 0.05  # a waiting job also looks for itself, in case the loop's thread is waiting for it in turn
STEADY_CLOCKS = {getattr(time, name) for name in dir(time) if name.startswith(("CLOCK_MONO", "CLOCK_BOOT", "CLOCK_UP"))}

_real_time, _real_wait, _real_select = time.monotonic, threading.Condition.wait, selectors.DefaultSelector.select


class Blocked(KeyboardInterrupt):
    """Code kept the loop from running. Only an interrupt gets past both `except Exception` and asyncio."""


@frozen
class Wait:
    """What a job is blocked on."""

    ready: Callable[[], object]
    deadline: float  # on the virtual clock
    busy_until: float  # on the real one


class Job(threading.Thread):
    """An executor job. It counts as busy unless it has said what it waits for, so a slow machine changes nothing."""

    def __init__(self, jobs: "Jobs", work: Callable[[], Any], future: "asyncio.Future[Any]") -> None:
        super().__init__(daemon=True)
        self.jobs, self.work, self.future = jobs, work, future
        self.settle: Callable[[], None] | None = None  # set when it has ended
        self.wait: Wait | None = None
        self.called_back = self.abandoned = False

    def run(self) -> None:
        try:
            settle = partial(self.future.set_result, self.work())
        except BaseException as error:
            settle = partial(self.future.set_exception, error)
        with self.jobs.changed:
            self.settle = settle
            self.jobs.changed.notify_all()

    def block(self, ready: Callable[[], object], timeout: float | None, helped: bool) -> None:
        """Let the loop go on until `ready()`, or for `timeout` virtual seconds. `helped`: others work for this job."""
        loop, timeout = self.jobs.loop, math.inf if timeout is None else timeout
        helped = (helped or loop.has_threads()) and not self.called_back
        with self.jobs.changed:
            self.wait = Wait(ready, loop.time() + timeout, _real_time() + min(timeout, HELPER_SECONDS) * helped)
            self.jobs.changed.notify_all()
            while self.wait and not ready():
                _real_wait(self.jobs.changed, POLL_SECONDS)
            self.wait, self.called_back = None, False
        if self.abandoned:
            raise SystemExit


class Jobs:
    """The executor jobs of a loop, which stands still while one of them is busy."""

    def __init__(self, loop: "VirtualLoop") -> None:
        self.loop = loop
        self.changed = threading.Condition()
        self.open: list[Job] = []

    def start(self, work: Callable[[], Any], future: "asyncio.Future[Any]") -> None:
        job = Job(self, partial(contextvars.copy_context().run, work), future)
        self.catch_up()
        self.open.append(job)
        job.start()
        self.catch_up()

    def catch_up(self) -> None:
        """Wait until every job has ended or is blocked, and hand over the results."""
        try:
            with self.changed:
                while job := self._busy():
                    _real_wait(self.changed, THREAD_SECONDS if job.wait else POLL_SECONDS)
        except KeyboardInterrupt as error:
            stack = self._stack()
            self.abandon()
            raise error.with_traceback(stack or error.__traceback__) from None
        for job in self.open[:]:
            if job.settle:
                self.open.remove(job)
                if not job.future.done():
                    job.settle()

    def deadlines(self) -> list[float]:
        return [wait.deadline for job in self.open if (wait := job.wait) and wait.deadline < math.inf]

    def abandon(self) -> None:
        """Make the jobs that are left exit, or their threads would pile up from run to run."""
        jobs, self.open = self.open, []
        with self.changed:
            blocked = [job for job in jobs if job.wait]
            for job in jobs:
                if job.ident and not job.wait and not job.settle:
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(job.ident), ctypes.py_object(SystemExit))
                job.wait, job.abandoned = None, True
            self.changed.notify_all()
        for job in blocked:
            job.join(HELPER_SECONDS)

    def _busy(self) -> Job | None:
        """A job to wait for. Those that can go on are woken one at a time, so in the same order on every run."""
        if running := next((job for job in self.open if not job.wait and not job.settle), None):
            return running
        for job in self.open:
            if job.wait and (job.wait.ready() or job.wait.deadline <= self.loop.time()):
                job.wait = None
                self.changed.notify_all()
                return job
        return next((job for job in self.open if job.wait and job.wait.busy_until > _real_time()), None)

    def _stack(self) -> TracebackType | None:
        """Where a busy job is, so that a hang is blamed on its line."""
        frames, stack = sys._current_frames(), None
        for job in self.open:
            if not stack and not job.wait and job.ident in frames:
                for frame, line in traceback.walk_stack(frames[job.ident]):
                    stack = TracebackType(stack, frame, frame.f_lasti, line or 0)
        return stack


def _current_job() -> Job | None:
    thread = threading.current_thread()
    return thread if isinstance(thread, Job) and not thread.abandoned else None


def _job_time() -> float:
    return job.jobs.loop.time() if (job := _current_job()) else _real_time()


def _job_wait(condition: Any, timeout: float | None = None) -> bool:
    """`Condition.wait`, on which events, queues, semaphores, barriers and futures are all built."""
    if not (job := _current_job()) or not condition._is_owned() or (timeout is not None and timeout <= 0):
        return _real_wait(condition, timeout)
    for_a_pool = sys._getframe(1).f_globals.get("__name__") == "concurrent.futures._base"
    waiter = threading.Lock()
    waiter.acquire()
    condition._waiters.append(waiter)
    state = condition._release_save()
    try:
        job.block(lambda: not waiter.locked(), timeout, for_a_pool)
    finally:
        condition._acquire_restore(state)
        if waiter.locked():
            condition._waiters.remove(waiter)
    return not waiter.locked()


def _job_select(selector: Any, timeout: float | None = None) -> Any:
    """Where a job's own loop waits. Its timers are on the virtual clock, so a real wait would never reach them."""
    if not (job := _current_job()) or (timeout is not None and timeout <= 0):
        return _real_select(selector, timeout)
    # An asyncio loop always has one socket, to wake itself.
    sockets = len(selector.get_map()) > (1 if asyncio._get_running_loop() else 0)
    job.block(partial(_real_select, selector, 0), timeout, sockets)
    return _real_select(selector, 0)


class VirtualLoop(asyncio.BaseEventLoop):
    """When nothing is ready, the clock moves to the next timer. Executor jobs end a tick later, unless they block."""

    def __init__(self) -> None:
        super().__init__()
        self._selector = self
        self.patient = True  # while the implementation is made, which may import a great deal
        self.signal_handlers: dict[int, Callable[[], object]] = {}  # never installed: the signals are the process's
        self._jobs = Jobs(self)
        self._now = UPTIME
        self._busy = self._ticks = 0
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

    def be_punctual(self) -> None:
        self._late = LEAST_LATE

    def has_threads(self) -> bool:
        """Whether the code started threads of its own."""
        return any(each not in self._threads and not isinstance(each, Job) for each in threading.enumerate())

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
            with self._clocks(), alarm(self._watchdog(), real_seconds, real_seconds):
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
        if self._jobs.open:
            self._jobs.catch_up()
            timeout = 0 if self._ready else timeout  # type: ignore[attr-defined]
        if timeout == 0 and self._busy < BUSY_TICKS:
            return []
        self._busy = 0
        timers = [timer.when() for timer in self._scheduled if not timer.cancelled()]  # type: ignore[attr-defined]
        timers += self._jobs.deadlines()
        if not self.wait_for_threads(THREAD_SECONDS) and timers:
            self.jump(max(min(timers) - self._now, 0) + self._late)
            self._late = min(self._late * GROWTH, MOST_LATE)
        return []

    def _process_events(self, events: object) -> None:
        """There are no sockets."""

    def _write_to_self(self) -> None:
        if job := _current_job():
            job.called_back = True
        self._woken.set()

    @contextlib.contextmanager
    def _clocks(self) -> Iterator[None]:
        real_sleep, thread = time.sleep, threading.current_thread()

        def sleep(seconds: float) -> None:
            (self.jump if threading.current_thread() is thread or _current_job() else real_sleep)(seconds)

        def nanoseconds() -> int:
            return round(self._now * 1e9)

        def steady(virtual: Callable[[], float], real: Callable[[int], float]) -> Callable[[int], float]:
            return lambda clock: virtual() if clock in STEADY_CLOCKS else real(clock)

        clocks: dict[str, Any] = {}
        for suffix, read in ("", self.time), ("_ns", nanoseconds):
            clocks |= {f"monotonic{suffix}": read, f"perf_counter{suffix}": read}
            if real := getattr(time, f"clock_gettime{suffix}", None):
                clocks[f"clock_gettime{suffix}"] = steady(read, real)

        with (
            time_machine.travel(EPOCH, tick=False) as traveller,
            patch.multiple(time, sleep=sleep, **clocks),
            patch.object(threading.Condition, "wait", _job_wait),
            patch.object(selectors.DefaultSelector, "select", _job_select),
            # These two count their timeouts down on a clock that they bound at import.
            patch.object(threading, "_time", _job_time),
            patch.object(queue, "time", _job_time),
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
        # Cleanup may start tasks, and a task may ignore its cancellation: try a few times, then leave it.
        for _ in range(5):
            if not (alive := [task for task in self._tasks if not task.done()]):
                break
            for task in alive:
                task.cancel()
            self.run_until_complete(asyncio.wait(alive, timeout=1))
        self.stray_errors()  # or asyncio would print them
