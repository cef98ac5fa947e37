"""The process's streams and signals: what a command says is kept apart from what the user's code prints."""

import errno
import io
import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from logging.handlers import BufferingHandler
from typing import Any, TextIO

from checkers.core.signals import sigterm_as_interrupt

_OUTPUT: list[TextIO] = []


def say(text: object, end: str = "\n") -> None:
    """Print to the command's own output."""
    print(text, end=end, file=output(), flush=True)


def output() -> TextIO:
    return _OUTPUT[-1] if _OUTPUT else sys.stdout


def forgive_streams() -> None:
    """Drop output that nobody reads, and escape what cannot be encoded. The exit status is the verdict regardless."""
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) and stream is getattr(sys, f"__{name}__"):
            stream.reconfigure(errors="backslashreplace")
            if not stream.isatty():
                setattr(sys, name, _forgiving(stream, stream.fileno()))


@contextmanager
def reporting() -> Iterator[None]:
    """Within this, only `say` reaches standard output, and SIGTERM acts as Ctrl-C does."""
    with ExitStack() as stack:
        own = sys.stdout
        if isinstance(getattr(getattr(own, "buffer", None), "raw", None), _Pipe):
            # For good, since a child process, C code or an exit handler may write to the descriptor itself.
            own = _forgiving(own, os.dup(1))
            os.dup2(2, 1)
        _OUTPUT.append(own)
        stack.callback(_OUTPUT.pop)
        stack.enter_context(redirect_stdout(sys.stderr))
        stack.enter_context(sigterm_as_interrupt())
        yield


@contextmanager
def progress_line(name: str, template: str) -> Iterator[Callable[[int, int], None]]:
    """On standard error, once a run is long: a live line on a terminal, or else a line now and then."""
    started = time.monotonic()
    live = sys.stderr.isatty()
    due, status, hints = started + (1 if live else 10), None, BufferingHandler(sys.maxsize)

    def show(*counts: int) -> None:
        nonlocal due, status
        if (now := time.monotonic()) < due:
            return
        due, line = now + (0.2 if live else 10), f"{name}: {template.format(*counts)}, {now - started:.0f} s"
        if not live:
            print(line, file=sys.stderr, flush=True)
            return
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        # With no thread of its own, which a forked worker could find holding a lock.
        status = status or stack.enter_context(Live(console=Console(stderr=True), auto_refresh=False, transient=True))
        status.update(Text("\n".join([*(hint.getMessage() for hint in hints.buffer), line])), refresh=True)

    with ExitStack() as stack:
        if live:  # A hint goes with the live line, since the result says it again.
            logging.getLogger("fencepost").addHandler(hints)
            stack.callback(logging.getLogger("fencepost").removeHandler, hints)
        yield show


class _Pipe(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EINVAL):  # the second is how Windows tells of a closed pipe
                raise
            return len(data)


def _forgiving(like: TextIO, descriptor: int) -> TextIO:
    pipe = io.BufferedWriter(_Pipe(descriptor, "w", closefd=False))
    return io.TextIOWrapper(pipe, like.encoding, like.errors, line_buffering=True)
