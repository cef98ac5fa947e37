"""Prepare, commit and restore of many live sessions: python tests/benchmarks/sessions.py [SMALL LARGE]

A third of the rollouts wait on the model, and a third have a reply on its way to /run. The rest are in a verification
that must not run twice, and end it one by one while prepare waits: each is a change of readiness.

The garbage collector's time is shown apart. A full collection walks the whole process, so it lands on the stage that is
running, and a small run may have none.
"""

import asyncio
import gc
import sys
import tempfile
import time
import tracemalloc
from contextlib import contextmanager

from specs.checkpoint.reference.controller import Controller
from specs.checkpoint.reference.deployment import deploy
from specs.checkpoint.reference.wire import Episode

STAGES = ("start", "prepare", "commit", "resume", "retire", "restore", "finish")


def task(episode):
    return {
        "_ng_rollout_id": episode.key,
        "responses_create_params": {"input": '{"city": "Paris"}', "tools": [{"name": "weather"}]},
        "expected_action": {"type": "function_call", "name": "weather", "arguments": '{"city": "Paris"}'},
    }


def controller(servers):
    return Controller({name: (plane.participant.kind, plane) for name, plane in servers.planes.items()}, timeout=600)


async def measure(size, directory):
    """The CPU seconds of each stage: in all, and outside the garbage collector."""
    seconds, held = {}, ([], [], [])

    @contextmanager
    def stage(name):
        edges = []  # the start and the end of each collection
        gc.callbacks.append(lambda *_: edges.append(time.process_time()))
        began = time.process_time()
        try:
            yield
        finally:
            gc.callbacks.pop()
        spent = time.process_time() - began
        seconds[name] = spent, spent - (sum(edges[1::2]) - sum(edges[::2]))

    def holding(send, third, route):
        async def hold(request):
            reply = await send(request)
            if request.route == route and int(request.episode.rollout_id) % 3 == third:
                held[third].append(asyncio.Event())
                await held[third][-1].wait()
            return reply

        return hold

    scope = [Episode(str(number)) for number in range(size)]
    async with deploy(replay_verify=False) as old, deploy(replay_verify=False) as new:
        agent, control = old.agent, controller(old)
        agent.model, agent.dispatch = holding(agent.model, 0, "/v1/responses"), holding(agent, 1, "/v1/responses")
        agent.verifier = holding(agent.verifier, 2, "/verify")
        with stage("start"):
            runs = [asyncio.create_task(agent.run(task(episode))) for episode in scope]
            while sum(map(len, held)) < size:
                await asyncio.sleep(0)
        with stage("prepare"):
            prepare = asyncio.create_task(control.prepare("c"))
            while not agent.closed:
                await asyncio.sleep(0)
            assert len(agent.blocking) == len(held[2])
            for verification in held[2]:
                verification.set()
                await asyncio.sleep(0)
            assert (await prepare).prepared
        with stage("commit"):
            assert len((await control.commit(directory, scope))["agent"]["episode_ids"]) == size
        with stage("resume"):
            await control.resume()
        with stage("retire"):
            await control.retire(scope)
            await asyncio.gather(*runs, return_exceptions=True)
        with stage("restore"):
            restored = await controller(new).restore("back", directory, scope)
        with stage("finish"):
            results = await asyncio.gather(*(new.agent.run(task(episode)) for episode in restored.replacements))
    assert sum(result["reward"] for result in results) == size
    assert (new.model.calls.total(), new.verifier.calls.total()) == (len(held[0]), len(held[0]) + len(held[1]))
    return seconds


def once(size):
    gc.collect()
    with tempfile.TemporaryDirectory() as directory:
        return asyncio.run(measure(size, directory))


def figures(size):
    """The best of three runs, and the peak memory of a fourth, since tracing slows it."""
    runs = [once(size) for _ in range(3)]
    tracemalloc.start()
    once(size)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    rows = {
        f"{name}, {unit}": min(run[name][column] for run in runs)
        for column, unit in enumerate(["CPU s", "less collector"])
        for name in STAGES
    }
    return rows | {"peak memory, MB": peak / 1e6}


def main(small=1_000, large=10_000):
    few, many = figures(small), figures(large)
    print(f"{'sessions':<24}{small:>10,}{large:>10,}{large / small:>9.1f}x")
    for name in few:
        print(f"{name:<24}{few[name]:>10.3f}{many[name]:>10.3f}{many[name] / few[name]:>9.1f}x")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
