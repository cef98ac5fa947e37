"""Other cores, for jobs that are independent. Workers are forked, since a spec cannot be pickled."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from fsm import FencepostError

T = TypeVar("T")

_JOB: list[Callable[[int], Any]] = []  # in a worker


@contextmanager
def started(job: Callable[[int], T], numbers: Iterable[int], workers: int) -> Iterator[dict[int, Future[T]]]:
    """The futures of these jobs, begun in this order; or none, if there are no workers to be had."""
    if workers < 1 or "fork" not in multiprocessing.get_all_start_methods():
        yield {}
        return
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _begin, (job,))
    futures: dict[int, Future[T]] = {}
    try:
        with suppress(BrokenProcessPool):  # a worker may die before the last job is handed out
            futures |= {number: pool.submit(_work, number) for number in numbers}
        yield futures
    finally:
        idle = futures and all(future.done() for future in futures.values())
        for worker in () if idle else set(multiprocessing.active_children()) - others:
            worker.kill()
        pool.shutdown(cancel_futures=True)


def _begin(job: Callable[[int], Any]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # the parent stops them
    threading.Thread(target=_die_with_parent, daemon=True).start()
    _JOB.append(job)


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(number: int) -> Any:
    try:
        return _JOB[0](number)
    except FencepostError as error:
        raise FencepostError(str(error)) from None  # its subclasses do not survive pickling
