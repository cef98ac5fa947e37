"""The executor jobs of a virtual loop. They run in real threads, one at a time, so that runs can be repeated."""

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
from collections.abc import Callable, Iterator
from functools import partial
from types import TracebackType
from typing import Any, Protocol
from unittest.mock import patch

from attrs import frozen

THREAD_SECONDS = 0.002  # the real time that a thread gets to finish before the clock moves
HELPER_SECONDS = 1.0  # and that a job gets when it may be waiting for a thread or a socket, rather than for the loop
POLL_SECONDS = 0.05  # a waiting job also looks for itself, in case the loop's thread is waiting for it in turn

real_time = time.perf_counter  # some versions of `time_machine` move `monotonic`
_real_wait, _real_select = threading.Condition.wait, selectors.DefaultSelector.select


class Loop(Protocol):
    def time(self) -> float: ...
    def has_threads(self) -> bool: ...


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
            self.wait = Wait(ready, loop.time() + timeout, real_time() + min(timeout, HELPER_SECONDS) * helped)
            self.jobs.changed.notify_all()
            while self.wait and not ready():
                _real_wait(self.jobs.changed, POLL_SECONDS)
            self.wait, self.called_back = None, False
        if self.abandoned:
            raise SystemExit


class Jobs:
    """The executor jobs of a loop, which stands still while one of them is busy."""

    def __init__(self, loop: Loop) -> None:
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
        return next((job for job in self.open if job.wait and job.wait.busy_until > real_time()), None)

    def _stack(self) -> TracebackType | None:
        """Where a busy job is, so that a hang is blamed on its line."""
        frames, stack = sys._current_frames(), None
        for job in self.open:
            if not stack and not job.wait and job.ident in frames:
                for frame, line in traceback.walk_stack(frames[job.ident]):
                    stack = TracebackType(stack, frame, frame.f_lasti, line or 0)
        return stack


def current_job() -> Job | None:
    thread = threading.current_thread()
    return thread if isinstance(thread, Job) and not thread.abandoned else None


def _job_time() -> float:
    return job.jobs.loop.time() if (job := current_job()) else real_time()


def _job_wait(condition: Any, timeout: float | None = None) -> bool:
    """`Condition.wait`, on which events, queues, semaphores, barriers and futures are all built."""
    if not (job := current_job()) or not condition._is_owned() or (timeout is not None and timeout <= 0):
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
    if not (job := current_job()) or (timeout is not None and timeout <= 0):
        return _real_select(selector, timeout)
    # An asyncio loop always has one socket, to wake itself.
    sockets = len(selector.get_map()) > (1 if asyncio._get_running_loop() else 0)
    job.block(partial(_real_select, selector, 0), timeout, sockets)
    return _real_select(selector, 0)


@contextlib.contextmanager
def waits_seen() -> Iterator[None]:
    """Have jobs say when they block. The standard library has no hook for that."""
    with (
        patch.object(threading.Condition, "wait", _job_wait),
        patch.object(selectors.DefaultSelector, "select", _job_select),
        # The loop that Windows would give a job waits with no selector.
        patch.object(asyncio, "new_event_loop", asyncio.SelectorEventLoop),
        patch.object(asyncio.events, "new_event_loop", asyncio.SelectorEventLoop),
        # These two count their timeouts down on a clock that they bound at import.
        patch.object(threading, "_time", _job_time),
        patch.object(queue, "time", _job_time),
    ):
        yield
