"""Signals, where they can be had: in the main thread, and for timers, not on Windows. Elsewhere these do nothing."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from types import FrameType

Handler = Callable[[FrameType | None], object]  # it gets the frame that is running


@contextmanager
def handling(number: int, handler: Handler) -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, number, signal.signal(number, lambda _, frame: handler(frame)))
        yield


def sigterm_as_interrupt() -> AbstractContextManager[None]:
    def interrupt(frame: FrameType | None) -> None:
        handler = signal.getsignal(signal.SIGINT)  # asyncio's, while it runs; a background job ignores the signal
        (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)

    return handling(signal.SIGTERM, interrupt)


@contextmanager
def alarm(ring: Handler, after: float, every: float, cpu: bool = False) -> Iterator[bool]:
    """Gives whether it could be set. The seconds are real ones, or those of the `cpu`."""
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield False
        return
    number, timer = (signal.SIGVTALRM, signal.ITIMER_VIRTUAL) if cpu else (signal.SIGALRM, signal.ITIMER_REAL)
    with handling(number, ring), ExitStack() as stack:
        stack.callback(signal.setitimer, timer, *signal.setitimer(timer, after, every))
        yield True
