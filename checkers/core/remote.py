"""Ray: joining a cluster, running jobs on it, and what its workers used."""

import logging
import os
import signal
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypedDict
from uuid import uuid4

from checkers.core.evidence import FAILURES, blame
from checkers.core.parcel import Parcel
from checkers.core.resources import peak_memory
from fsm import FencepostError

_OPENED: list[Callable[[int], Any] | str] = []  # in a worker: the job, or why there is none


class Worker(TypedDict):
    node: str
    pid: int
    peak_memory: int


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """The module `ray`, joined to the cluster at `address`, or to a new one if that is "local"."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray
    except ImportError:
        raise FencepostError('--ray needs the ray extra: pip install ".[ray]"') from None
    with ExitStack() as stack:
        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            local = {"_node_ip_address": "127.0.0.1", "object_store_memory": 256 << 20} if address == "local" else {}
            on_sigterm = signal.getsignal(signal.SIGTERM)
            try:
                ray.init(address, include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR, **local)
            except (ConnectionError, ValueError, RuntimeError) as error:
                raise FencepostError(f"cannot reach Ray at {address}: {error}") from error
            with suppress(ValueError):  # only the main thread has signals
                signal.signal(signal.SIGTERM, on_sigterm)  # Ray's would exit, with no partial result
        yield ray


@contextmanager
def on_ray(job: Callable[[int], Any], numbers: Iterable[int], address: str) -> Iterator[dict[int, Future[Any]]]:
    """A task for each number. It gives what the job does and the `Worker`, or else only why it failed."""
    parcel, tasks, futures = Parcel.of(job), {}, {}
    with connected(address) as ray:
        # An environment of their own gives these jobs new processes, which no other task will use.
        variables = {"FENCEPOST_JOBS": uuid4().hex}
        task = ray.remote(max_retries=1, scheduling_strategy="SPREAD", runtime_env={"env_vars": variables})(_work)
        shared = ray.put(parcel)
        try:
            for number in numbers:
                tasks[number] = task.remote(shared, number)
                futures[number] = tasks[number].future()
            yield futures
        finally:
            for number, future in reversed(futures.items()):  # or each end would start a job that waits
                if not future.done():
                    ray.cancel(tasks[number], force=True)


def _work(parcel: Parcel, number: int) -> tuple[Any, Worker] | str:
    if not _OPENED:
        try:
            _OPENED.append(parcel.open())
        except FAILURES as error:
            _OPENED.append(blame(error))
    try:
        return job if isinstance(job := _OPENED[0], str) else (job(number), this_worker())
    except FAILURES as error:
        return blame(error)


def this_worker() -> Worker:
    import ray

    return {"node": ray.get_runtime_context().get_node_id(), "pid": os.getpid(), "peak_memory": peak_memory()}


def usage(workers: Sequence[Worker]) -> list[str]:
    """The note on these workers, if there are any."""
    peaks, nodes = [worker["peak_memory"] / 2**20 for worker in workers], len({worker["node"] for worker in workers})
    if len(peaks) < 2:
        return [f"the Ray worker's memory peaked at {peak:,.0f} MiB" for peak in peaks]
    who = f"{len(peaks)} Ray workers on {nodes} node{'s' * (nodes > 1)}"
    return [f"the memory of {who} peaked at {sum(peaks):,.0f} MiB in all, and {max(peaks):,.0f} MiB in one"]
