"""Work that a callback leaves for later, which would be no part of any step."""

import sys
from asyncio import BaseEventLoop, TimerHandle
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from threading import Event, Thread, Timer, current_thread, get_ident, main_thread
from threading import enumerate as all_threads
from typing import Any

from checkers.purity.outside import caller_of, package_of, stack_of
from fsm import SpecError

# A thread or job is held back until the callback waits, so that a quick one cannot pass for one that was awaited.
# Polling, or a wait written in C, cannot be seen, so it is let go in the end.
GLANCE, GLANCES = 0.01, 50  # seconds between two looks at the callback, and how many looks

_WAITS = ("Condition.wait", "Thread.join", "Thread._wait_for_tstate_lock", "IocpProactor._poll")
_BEGINNINGS = {
    (Thread, "start"): "a thread or timer",
    (ThreadPoolExecutor, "submit"): "a job",
    (Future, "__init__"): "a job",
    (BaseEventLoop, "call_at"): "a timer",
    (BaseEventLoop, "create_task"): "a task",
}


@contextmanager
def nothing_left(subject: str, files: Collection[str]) -> Iterator[Callable[[], None]]:
    """Refuse what the code in these files begins and does not see through. It is cancelled, where it can be.

    It gives a function that ends the watch early.
    """
    begun: list[tuple[Any, str]] = []
    left: list[str] = []
    thread, over, real = get_ident(), Event(), {key: getattr(*key) for key in _BEGINNINGS}

    def held_back(function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
        for _ in range(GLANCES):
            if over.wait(GLANCE) or _is_waiting(thread):
                break
        return None if over.is_set() else function(*args, **kwargs)

    def watched(key: tuple[Any, str]) -> Callable[..., Any]:
        def begin(owner: Any, /, *args: object, **kwargs: object) -> Any:
            caller, package = caller_of(sys._getframe(1)), package_of(sys._getframe(1))
            # A pool's threads stay for its next job, and a future is work only if asyncio made it.
            is_work = package == "asyncio" if key[0] is Future else package != "concurrent"
            if get_ident() != thread or not is_work:
                return real[key](owner, *args, **kwargs)
            if caller.f_code.co_filename not in files:  # a task of theirs may hand on a job, as `to_thread` does
                held = key[0] is ThreadPoolExecutor and package == "asyncio"
                return real[key](owner, *[held_back] * held, *args, **kwargs)
            if key[0] is Thread:
                owner.run = partial(held_back, owner.run)
            work = real[key](owner, *[held_back] * (key[0] is ThreadPoolExecutor), *args, **kwargs)
            begun.append(
                (work or owner, f"{_BEGINNINGS[key]} running, at {caller.f_code.co_filename}:{caller.f_lineno}")
            )
            return work

        return begin

    def end() -> None:
        for work, what in begun:
            if not over.is_set() and _is_pending(work):
                left.append(what)
                getattr(work, "cancel", bool)()
        over.set()

    try:
        for key in real:
            setattr(*key, watched(key))
        yield end
    finally:
        for key, method in real.items():
            setattr(*key, method)
        end()
    if left:
        cure = "wait for it, or make it a trigger or a `Timeout` state"
        raise SpecError(f"{subject} left {left[0]}, which cannot be modelled; {cure}")


def bystanders(files: Collection[str]) -> Iterator[str]:
    """A warning for each other thread that is in the code of these files, such as a worker that reads a queue."""
    frames = sys._current_frames()
    for thread in set(all_threads()) - {main_thread(), current_thread()}:
        if any(frame.f_code.co_filename in files for frame in stack_of(frames.get(thread.ident or 0))):
            yield f"thread {thread.name!r} is running your code, and what it does was not checked; make that a trigger"


def _is_waiting(thread: int) -> bool:
    frame = sys._current_frames()[thread]
    if any(each.f_code.co_qualname == "Thread.start" for each in stack_of(frame)):  # it waits only for it to begin
        return False
    waits = frame.f_code.co_qualname in _WAITS or package_of(frame) == "selectors"
    return waits and frame.f_locals.get("timeout") != 0  # a busy loop polls its selector


def _is_pending(work: Any) -> bool:
    if isinstance(work, Thread):
        return work.is_alive() and not (isinstance(work, Timer) and work.finished.is_set())
    if isinstance(work, TimerHandle):
        return work._scheduled and not work.cancelled()  # type: ignore[attr-defined]
    return not work.done()
