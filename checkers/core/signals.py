"""Signals, where they can be had: in the main thread, and for timers, on Unix. Elsewhere these do nothing."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType


@contextmanager
def sigterm_as_interrupt() -> Iterator[None]:
    def interrupt(number: int, frame: FrameType | None) -> None:
        handler = signal.getsignal(signal.SIGINT)  # asyncio's, while it runs; a background job ignores the signal
        (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, interrupt))
        yield


@contextmanager
def alarm(ring: Callable[[FrameType | None], None], after: float, every: float, cpu: bool = False) -> Iterator[None]:
    """Call `ring` with the frame that is running. The seconds are real ones, or those of the `cpu`."""
    with ExitStack() as stack:
        if hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread():
            number, timer = (signal.SIGVTALRM, signal.ITIMER_VIRTUAL) if cpu else (signal.SIGALRM, signal.ITIMER_REAL)
            stack.callback(signal.signal, number, signal.signal(number, lambda _, frame: ring(frame)))
            stack.callback(signal.setitimer, timer, *signal.setitimer(timer, after, every))
        yield
