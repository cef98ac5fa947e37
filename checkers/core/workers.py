"""Other cores and other machines, for jobs that are independent. Local workers are forked, and inherit the job."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from fsm import FencepostError

if TYPE_CHECKING:
    from checkers.core.remote import Worker

T = TypeVar("T")

_JOB: list[Callable[[int], Any]] = []  # in a worker


class Jobs(Generic[T]):
    """Numbered jobs. One that no worker finishes is done in this process, where an error can also be told in full."""

    def __init__(self, job: Callable[..., T], is_on_ray: bool) -> None:
        self.futures: dict[int, Future[Any]] = {}
        self.interrupted = False  # while the workers were starting
        self._job, self._is_on_ray = job, is_on_ray
        self._workers: dict[int, Worker] = {}
        self._failures: dict[int, str] = {}

    def is_ready(self, number: int) -> bool:
        future = self.futures.get(number)
        return bool(future and future.done() and not future.cancelled() and not _failure(future))

    def result(self, number: int, *arguments: object) -> T:
        """The `arguments` go to a job that is done here. So is one that no local worker has begun."""
        if self.interrupted:
            raise KeyboardInterrupt
        future = self.futures.get(number)
        if future and (self._is_on_ray or not future.cancel()):
            if not (failure := _failure(future)):
                value: T
                value, self._workers[number] = future.result()
                return value
            if self._is_on_ray and failure not in self._failures.values():
                logging.getLogger("fencepost").warning("a Ray worker failed, so its job is done here: %s", failure)
            self._failures[number] = failure
        return self._job(number, *arguments)

    def report(self, numbers: Iterable[int]) -> tuple[list[str], dict[str, Any]]:
        """Notes and details on how Ray did these jobs."""
        if not self._is_on_ray:
            return [], {}
        from checkers.core.remote import usage

        numbers = list(numbers)
        readings = sorted((self._workers[n] for n in numbers if n in self._workers), key=lambda w: w["peak_memory"])
        workers = list({(each["node"], each["pid"]): each for each in readings}.values())
        failures = dict.fromkeys(self._failures[n] for n in numbers if n in self._failures)
        notes = [f"a Ray worker failed, so its job was done here: {failure}" for failure in failures]
        return [*usage(workers), *notes], {"ray_workers": workers}


def _failure(future: Future[Any]) -> str | None:
    if error := future.exception():
        return f"it was lost ({type(error).__name__})"
    return outcome.partition("\n")[0] if isinstance(outcome := future.result(), str) else None


@contextmanager
def started(job: Callable[..., T], numbers: Iterable[int], workers: int, ray: str | None = None) -> Iterator[Jobs[T]]:
    """Begin `job(number)` for each number in order: at the address `ray`, or else on so many local `workers`.

    For Ray the job must pickle, but for the specs in it. Leaving the block ends those that are not done.
    """
    jobs = Jobs(job, ray is not None)
    with ExitStack() as stack:
        try:
            if ray is None:
                jobs.futures = stack.enter_context(_forked(job, numbers, workers))
            else:
                from checkers.core.remote import on_ray

                jobs.futures = stack.enter_context(on_ray(job, numbers, ray))
        except KeyboardInterrupt:
            jobs.interrupted = True
        yield jobs


@contextmanager
def _forked(job: Callable[[int], Any], numbers: Iterable[int], workers: int) -> Iterator[dict[int, Future[Any]]]:
    """There are no futures if there are no workers to be had."""
    if workers < 1 or "fork" not in multiprocessing.get_all_start_methods():
        yield {}
        return
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _begin, (job,))
    futures: dict[int, Future[Any]] = {}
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
        return _JOB[0](number), None
    except FencepostError as error:
        raise FencepostError(str(error)) from None  # its subclasses do not survive pickling
