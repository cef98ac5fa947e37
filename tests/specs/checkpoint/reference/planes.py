"""A control plane on a real event loop, for tests. They wait for events, never for a fixed time."""

import asyncio
import functools
import time

from attrs import evolve

from specs.checkpoint.reference import plane
from specs.checkpoint.reference.memory import MemoryParticipant
from specs.checkpoint.reference.plane import ControlPlane
from specs.checkpoint.reference.wire import Episode, episode_to_json

R0, R1, S0 = Episode("r"), Episode("r", 1), Episode("s")
SOON = 0.05


def on_a_loop(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(asyncio.wait_for(test(*arguments, **fixtures), 20))

    return run


async def until(condition):
    while not condition():
        await asyncio.sleep(0)


def retry_expiry_after(seconds, monkeypatch):
    monkeypatch.setattr(plane, "_SERVED", evolve(plane._SERVED, timer=evolve(plane._SERVED.timer, retry=seconds)))


class Server(MemoryParticipant):
    """A participant with its plane. `ask` gives the error code in place of a refusal."""

    def __init__(self, episodes=(), **settings):
        super().__init__()
        self.episodes = {episode: episode.key for episode in episodes}
        self.plane = ControlPlane(self, **settings)

    async def call(self, operation, checkpoint_id="A", within=10, **fields):
        body = {"checkpoint_id": checkpoint_id, "deadline_ts": time.time() + within, **fields}
        return await self.plane.call(operation, body)

    async def ask(self, *arguments, **fields):
        reply = await self.call(*arguments, **fields)
        return reply["error"]["code"] if "error" in reply else reply.get("phase", reply)

    async def blocked_prepare(self, **fields):
        self.set_ready(False)
        task = asyncio.create_task(self.ask("prepare", **fields))
        await until(lambda: not self.accepting)
        return task

    def hold(self, method):
        """Make a method wait for the returned event. `calls` counts how often it was entered."""
        real, gate = getattr(self, method), asyncio.Event()
        gate.calls = 0

        async def held(*arguments):
            gate.calls += 1
            await gate.wait()
            return await real(*arguments)

        setattr(self, method, held)
        return gate

    def fail_once(self, method):
        real = getattr(self, method)

        async def fail(*arguments):
            setattr(self, method, real)
            raise RuntimeError(f"{method} broke")

        setattr(self, method, fail)


def files(directory, *episodes):
    return {"checkpoint_dir": str(directory), "episode_ids": [episode_to_json(episode) for episode in episodes]}
