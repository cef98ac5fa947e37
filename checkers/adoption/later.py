"""Work that a callback leaves for later, which would be no part of any step."""

import sys
from asyncio import BaseEventLoop, TimerHandle
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Thread, Timer, get_ident
from typing import Any

from checkers.purity.outside import caller_of, package_of
from fsm import SpecError

_BEGINNINGS = {
    (Thread, "start"): "a thread or timer",
    (ThreadPoolExecutor, "submit"): "a job",
    (BaseEventLoop, "call_at"): "a timer",
    (BaseEventLoop, "create_task"): "a task",
}


@contextmanager
def nothing_left(subject: str, files: Collection[str]) -> Iterator[None]:
    """Refuse what the code in these files begins and does not see through. It is cancelled, where it can be."""
    begun: list[tuple[Any, str]] = []
    thread, real = get_ident(), {key: getattr(*key) for key in _BEGINNINGS}

    def watched(key: tuple[Any, str]) -> Callable[..., Any]:
        def begin(owner: object, /, *args: object, **kwargs: object) -> Any:
            work, frame = real[key](owner, *args, **kwargs), sys._getframe(1)
            caller = caller_of(frame)
            # A pool's threads stay for its next job.
            if get_ident() == thread and caller.f_code.co_filename in files and package_of(frame) != "concurrent":
                begun.append(
                    (work or owner, f"{_BEGINNINGS[key]} running, at {caller.f_code.co_filename}:{caller.f_lineno}")
                )
            return work

        return begin

    try:
        for key in real:
            setattr(*key, watched(key))
        yield
    finally:
        for key, method in real.items():
            setattr(*key, method)
        left = [(work, what) for work, what in begun if _is_pending(work)]
        for work, _ in left:
            getattr(work, "cancel", bool)()
    if left:
        raise SpecError(
            f"{subject} left {left[0][1]}, which cannot be modelled; make it a trigger, or a `Timeout` state"
        )


def _is_pending(work: Any) -> bool:
    if isinstance(work, Thread):
        return work.is_alive() and not (isinstance(work, Timer) and work.finished.is_set())
    if isinstance(work, TimerHandle):
        return work._scheduled and not work.cancelled()  # type: ignore[attr-defined]
    return not work.done()
