"""How the control plane and the store grow with the number of sessions: python tests/benchmarks/control_plane.py"""

import asyncio
import gc
import tempfile
import time
import tracemalloc
from collections.abc import Awaitable, Callable

from specs.checkpoint.reference.memory import MemoryParticipant
from specs.checkpoint.reference.plane import ControlPlane
from specs.checkpoint.reference.wire import EpisodeId

SIZES = (1_000, 10_000)


async def checkpoint(size: int, measure: Callable[[Awaitable[object]], Awaitable[float]]) -> dict[str, float]:
    old, new = MemoryParticipant(), MemoryParticipant()
    old.episodes = {EpisodeId(f"rollout-{number}"): "x" * 1000 for number in range(size)}
    saving, restoring = ControlPlane(old), ControlPlane(new)
    body = {"checkpoint_id": "A", "deadline_ts": time.time() + 600}
    scope = [episode.to_json() for episode in old.episodes]
    replacements = [episode.replacement.to_json() for episode in old.episodes]

    async def call(plane: ControlPlane, operation: str, **fields: object) -> None:
        reply = await plane.call(operation, body | fields)
        assert "error" not in reply, reply

    async def prepare() -> None:
        """The worst case: the sessions park one at a time, and each wakes the prepare."""
        old.set_ready(False)
        waiting = asyncio.create_task(call(saving, "prepare"))
        for blockers in reversed(range(size)):
            await asyncio.sleep(0)
            old.set_ready(not blockers)
        await waiting

    with tempfile.TemporaryDirectory() as directory:
        costs = {
            "prepare": await measure(prepare()),
            "commit": await measure(call(saving, "commit", checkpoint_dir=directory, episode_ids=scope)),
            "restore": await measure(call(restoring, "restore", checkpoint_dir=directory, episode_ids=scope)),
        }
    assert len(new.episodes) == size
    return costs | {"retire": await measure(call(restoring, "retire", episode_ids=replacements))}


async def milliseconds(work: Awaitable[object]) -> float:
    gc.collect()
    start = time.process_time()
    await work
    return (time.process_time() - start) * 1000


async def megabytes(work: Awaitable[object]) -> float:
    tracemalloc.start()
    await work
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    print(f"{'sessions':24}{SIZES[0]:>9,}{SIZES[1]:>9,}    ratio")
    for unit, measure, repeats in [("CPU ms", milliseconds, 3), ("peak MB", megabytes, 1)]:
        runs = [[asyncio.run(checkpoint(size, measure)) for _ in range(repeats)] for size in SIZES]
        for operation in runs[0][0]:
            small, large = (min(run[operation] for run in each) for each in runs)
            print(f"{operation + ', ' + unit:24}{small:9.2f}{large:9.2f}{large / small:9.1f}")


if __name__ == "__main__":
    main()
