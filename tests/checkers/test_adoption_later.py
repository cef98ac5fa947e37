"""Threads, jobs, timers and tasks of callbacks that are run: what is part of a step, and what is left for later."""

import asyncio
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from transitions import Machine
from transitions.extensions import AsyncMachine

from checkers import adopt, check
from fsm import FencepostError

RING = {"states": ["a", "b"], "initial": "a", "transitions": [["go", "a", "b"], ["back", "b", "a"]]}


@pytest.fixture
def pool():
    with ThreadPoolExecutor() as pool:
        yield pool


@pytest.mark.parametrize(
    "begin",
    [
        lambda wait, pool, loop: threading.Timer(60, print).start(),
        lambda wait, pool, loop: threading.Thread(target=wait).start(),
        lambda wait, pool, loop: threading.Thread(target=int).start(),
        lambda wait, pool, loop: pool.submit(wait),
        lambda wait, pool, loop: pool.submit(int),
        lambda wait, pool, loop: loop.call_later(60, print),
    ],
)
def test_work_that_is_left_for_later_is_refused(begin, pool):
    over, loop = queue.SimpleQueue(), asyncio.new_event_loop()
    machine = Machine(**RING, after_state_change=lambda: begin(over.get, pool, loop))
    try:
        with pytest.raises(FencepostError, match=r"left a .* running, at .*test_adoption_later"):
            check(adopt(machine, attributes=[]))
    finally:
        over.put(None)
        loop.close()
    assert all(each.finished.is_set() for each in threading.enumerate() if isinstance(each, threading.Timer))


@pytest.mark.parametrize(
    "begin", [lambda pool: threading.Thread(target=int).start(), lambda pool: pool.submit(int)], ids=["thread", "job"]
)
def test_a_slow_callback_does_not_pass_for_one_that_waited(begin, pool):
    machine = Machine(**RING, after_state_change=lambda: (begin(pool), time.sleep(0.05)))
    with pytest.raises(FencepostError, match=r"left a .* running"):
        check(adopt(machine, attributes=[]))


@pytest.mark.slow
def test_work_that_is_waited_for_in_an_unseen_way_still_runs(pool):
    def work():
        job = pool.submit(int)
        while not job.done():
            time.sleep(0.001)

    assert check(adopt(Machine(**RING, after_state_change=work), attributes=[])).holds


def test_work_that_is_seen_through_is_not(pool):
    async def work():
        pool.submit(int).result()
        (thread := threading.Thread(target=int)).start()
        thread.join()
        (timer := threading.Timer(60, print)).start()
        timer.cancel()
        await asyncio.wait_for(asyncio.sleep(0.001), 60)
        await asyncio.to_thread(int)

    assert check(adopt(AsyncMachine(**RING, after_state_change=work), attributes=[])).holds


@pytest.mark.parametrize(("method", "arguments"), [("call_later", (60, print)), ("run_in_executor", (None, int))])
def test_work_that_is_left_on_the_loop_of_an_async_machine_is_refused(method, arguments):
    def begin():
        getattr(asyncio.get_running_loop(), method)(*arguments)

    machine = AsyncMachine(**RING, after_state_change=begin)
    with pytest.raises(FencepostError, match=r"left a (timer|job) running"):
        check(adopt(machine, attributes=[]))


def test_a_quick_job_in_a_task_that_nobody_awaits_is_refused():
    ran = []

    async def begin():
        asyncio.ensure_future(asyncio.to_thread(ran.append, 1))  # noqa: RUF006
        for _ in range(30):  # time enough for a job that is not held back
            await asyncio.sleep(0)
            time.sleep(0.001)

    with pytest.raises(FencepostError, match="left a task running"):
        check(adopt(AsyncMachine(**RING, after_state_change=begin), attributes=[], ignore=["ran"]))


def test_a_thread_that_is_already_in_the_users_code_gets_a_warning():
    jobs, begun = queue.SimpleQueue(), threading.Event()

    def work():
        begun.set()
        while jobs.get():
            pass

    machine = Machine(**RING, after_state_change=lambda: jobs.put(1))
    assert not check(adopt(machine, attributes=[])).warnings
    (worker := threading.Thread(target=work, name="courier")).start()
    try:
        assert begun.wait(60)
        assert "thread 'courier' is running your code" in str(check(adopt(machine, attributes=[])).warnings)
    finally:
        jobs.put(None)
        worker.join()
