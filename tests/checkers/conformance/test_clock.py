import asyncio
import queue
import signal
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial

import pytest

from checkers.conformance.clock import EPOCH, Blocked, VirtualLoop

real_sleep = partial(time.sleep)
tick = time.monotonic


def test_a_name_that_was_bound_earlier_follows_the_loop_and_is_put_back(tmp_path, monkeypatch):
    (tmp_path / "imported_late.py").write_text("from time import perf_counter")
    monkeypatch.syspath_prepend(tmp_path)

    async def main():
        import imported_late

        before = tick(), imported_late.perf_counter()
        await asyncio.sleep(100)
        return round(tick() - before[0]), round(imported_late.perf_counter() - before[1]), imported_late

    for _ in range(2):
        *passed, module = run(main())
        assert passed == [100, 100] and (tick, module.perf_counter) == (time.monotonic, time.perf_counter)


def test_every_clock_follows_the_loop_and_is_put_back():
    async def main():
        began = time.monotonic()
        await asyncio.sleep(86_400)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(asyncio.Event().wait(), 100)
        await asyncio.to_thread(time.sleep, 500)
        return time.time() - EPOCH, time.monotonic() - began, datetime.now(UTC).timestamp() - EPOCH

    clocks = time.monotonic, time.sleep, time.time()
    assert VirtualLoop().run(main(), 60) == pytest.approx([87_000] * 3, abs=0.01)
    assert (time.monotonic, time.sleep, pytest.approx(time.time(), abs=600)) == clocks


def test_a_task_that_ignores_its_cancellation_does_not_keep_the_loop():
    async def stubborn(cancellations):
        for _ in range(3):
            try:
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                cancellations.append(1)

    async def main(cancellations):
        task = asyncio.create_task(stubborn(cancellations))
        await asyncio.sleep(1)
        return task

    assert VirtualLoop().run(main(cancellations := []), 60).done()
    assert len(cancellations) == 3


def run(main):
    loop = VirtualLoop()
    loop.patient = False
    return loop.run(main, 5)


def test_the_other_steady_clocks_follow_the_loop():
    def read():
        seconds = [time.perf_counter(), time.clock_gettime(time.CLOCK_MONOTONIC)]
        nanoseconds = [time.monotonic_ns(), time.perf_counter_ns(), time.clock_gettime_ns(time.CLOCK_MONOTONIC)]
        return [*seconds, *(each / 1e9 for each in nanoseconds)]

    async def main():
        before = read()
        await asyncio.sleep(500)
        assert time.clock_gettime(time.CLOCK_REALTIME) == pytest.approx(time.time(), abs=0.01)
        return [after - each for after, each in zip(read(), before, strict=True)]

    assert run(main()) == pytest.approx([500] * 5, abs=0.01)


def test_signal_handlers_are_recorded_and_not_installed():
    async def main():
        loop, before = asyncio.get_running_loop(), signal.getsignal(signal.SIGTERM)
        loop.add_signal_handler(signal.SIGTERM, print)
        assert signal.getsignal(signal.SIGTERM) is before
        return [loop.remove_signal_handler(signal.SIGTERM) for _ in range(2)]

    assert run(main()) == [True, False]


def test_a_slow_job_ends_a_tick_later_with_the_clock_still():
    async def main():
        loop = asyncio.get_running_loop()
        loop.call_later(1, int)
        job = loop.run_in_executor(None, real_sleep, 0.1)
        assert not job.done()
        await asyncio.sleep(0)
        return job.done(), time.time()

    assert run(main()) == (True, EPOCH)


def test_the_clock_does_not_pass_a_job_that_waits_for_its_own_thread():
    def job():
        with ThreadPoolExecutor(1) as pool:
            pool.submit(real_sleep, 0.05).result()
        return time.time()

    assert run(asyncio.wait_for(asyncio.to_thread(job), 1)) == EPOCH


def test_a_job_runs_a_loop_of_its_own_on_the_same_clock():
    async def inner():
        await asyncio.sleep(600)
        return await asyncio.to_thread(time.time) - EPOCH

    assert run(asyncio.to_thread(lambda: asyncio.run(inner()))) == pytest.approx(600, abs=0.01)


def test_a_job_calls_back():
    async def main():
        loop = asyncio.get_running_loop()
        return await asyncio.to_thread(lambda: asyncio.run_coroutine_threadsafe(asyncio.sleep(60, 7), loop).result())

    assert run(main()) == 7


def test_blocked_jobs_go_on_in_order_and_before_the_clock_moves():
    def job(letters):
        letter = letters.get()
        real_sleep(0.02)
        return letter, time.time()

    async def main():
        letters = queue.Queue()
        jobs = asyncio.gather(*(asyncio.to_thread(job, letters) for _ in "ab"))
        await asyncio.sleep(60)
        expected = []
        for letter in "ab":
            letters.put(letter)
            expected.append((letter, time.time()))
            await asyncio.sleep(60)
        assert await jobs == expected

    run(main())


def test_the_timeouts_of_a_job_are_virtual():
    def job():
        assert not threading.Event().wait(100)
        assert not threading.Semaphore(0).acquire(timeout=100)
        with pytest.raises(queue.Empty):
            queue.Queue().get(timeout=100)
        return time.time() - EPOCH

    assert run(asyncio.to_thread(job)) == pytest.approx(300, abs=0.01)


def test_a_job_that_stays_blocked_ends_with_the_loop():
    def job():
        threads.append(threading.current_thread())
        threading.Event().wait()

    threads = []
    with pytest.raises(TimeoutError):
        run(asyncio.wait_for(asyncio.to_thread(job), 60))
    threads[0].join(60)
    assert not threads[0].is_alive()


def test_a_job_that_spins_is_blamed_and_stopped():
    def spin():
        threads.append(threading.current_thread())
        while True:
            pass

    threads, loop = [], VirtualLoop()
    loop.patient = False
    with pytest.raises(Blocked) as caught:
        loop.run(asyncio.to_thread(spin), 0.2)
    assert "spin" in [frame.name for frame in traceback.extract_tb(caught.tb)]
    threads[0].join(60)
    assert not threads[0].is_alive()
