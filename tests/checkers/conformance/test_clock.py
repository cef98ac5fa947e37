import asyncio
import time
from datetime import UTC, datetime

import pytest

from checkers.conformance.clock import EPOCH, VirtualLoop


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
