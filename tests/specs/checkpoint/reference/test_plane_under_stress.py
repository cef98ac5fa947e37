"""Random overlapping calls, failures and cancellations: the plane must keep the server in step with the rows."""

import asyncio
import random

import pytest

from fsm import Machine
from specs.checkpoint.participant.table import PARTICIPANT
from specs.checkpoint.reference.store import Store
from specs.checkpoint.reference.wire import Refusal, episode_to_json
from tests.specs.checkpoint.reference.planes import R0, R1, S0, Server, files, retry_expiry_after, until

METHODS = [
    "close_admission", "open_admission", "export", "install", "drop_unclaimed", "discard_failed_restore", "retire",
    "release",
]  # fmt: skip


async def stress(seed, directory):
    chance, calm = random.Random(seed), False
    server = Server([R0, S0], lease_grace_seconds=0.005)
    server.retiring = lambda rollout_id: chance.random() < 0.3

    def unreliable(method):
        async def attempt(*arguments):
            if not calm:
                await asyncio.sleep(chance.choice([0, 0, 0, 0.002, 0.02]))
                if chance.random() < 0.2:
                    raise Refusal("checkpoint_error", "on purpose")
            return await method(*arguments)

        return attempt

    for name in METHODS:
        setattr(server, name, unreliable(getattr(server, name)))

    def request():
        active = server.plane.state.checkpoint_id
        checkpoint_id = active if active and chance.random() < 0.9 else f"c{chance.randrange(40)}"
        operation, fields = chance.choice([
            *[("prepare", {})] * 3,
            *[("commit", files(directory / f"{seed}-{checkpoint_id}", R0))] * 4,
            ("commit", {"checkpoint_dir": str(directory / chance.choice(["saved", f"{seed}-{checkpoint_id}"]))}),
            *[("restore", files(directory / chance.choice(["saved"] * 4 + ["absent"]), R0))] * 2,
            ("resume", {}), ("renew", {}), ("status", {}), ("release", {"kept": []}),
            ("retire", {"episode_ids": [episode_to_json(R1)]}), ("forget", {"rollout_ids": ["r"]}),
        ])  # fmt: skip
        return server.call(operation, checkpoint_id, within=chance.choice([-1, 0.003, 0.01, 0.03]), **fields)

    calls = []
    for _ in range(150):
        calls.append(asyncio.create_task(request()))
        await asyncio.wait(calls[-1:], timeout=chance.choice([0, 0.001, 0.03]))
        server.set_ready(chance.random() < 0.85)
        server.restarts = {"r"} if chance.random() < 0.05 else set()
        if chance.random() < 0.15:
            chance.choice(calls[-2:]).cancel()
    calm = True
    await asyncio.wait(calls)
    assert [call.result() for call in calls if not call.cancelled() and "internal_error" in str(call.result())] == []

    # With no controller left, the lease ends any checkpoint. Only a recovery that could not open needs a resume.
    await until(lambda: server.plane.state.checkpoint_id is None)
    assert await server.ask("resume", "last") == "idle"
    assert server.accepting
    server.set_ready(True)
    assert await server.ask("prepare", "fresh") == "prepared"
    assert await server.ask("commit", "fresh", checkpoint_dir=str(directory / f"{seed}-fresh")) == "committed"
    assert not server.accepting
    await server.plane.aclose()


@pytest.mark.slow
def test_the_plane_survives_and_reaches_most_rows(tmp_path, monkeypatch):
    fired, send = set(), Machine.send
    monkeypatch.setattr(Machine, "send", lambda *arguments: (move := send(*arguments), fired.add(move.row))[0])
    retry_expiry_after(0.02, monkeypatch)
    Store("agent", "memory").write(tmp_path / "saved", "old", [{"episode_id": episode_to_json(R0), "state": 0}])

    async def run(seeds):
        await asyncio.wait_for(asyncio.gather(*(stress(seed, tmp_path) for seed in seeds)), 60)

    for first in range(0, 60, 5):
        asyncio.run(run(range(first, first + 5)))
    missed = {row.name for row in PARTICIPANT.rows} - fired
    assert len(missed) < len(PARTICIPANT.rows) / 4, missed
