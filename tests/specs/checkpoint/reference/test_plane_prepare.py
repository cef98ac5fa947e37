"""Prepare: the race, the wait, the deadline and the lease."""

import asyncio
import time

import pytest

from fsm import runner
from specs.checkpoint.participant.faults import PREPARE_IGNORES_DEADLINE, PREPARE_REPORTS_OPEN_PHASE
from specs.checkpoint.reference.interface import Report
from tests.specs.checkpoint.reference.planes import SOON, Server, on_a_loop, retry_expiry_after, until


async def race(end_first, faults=()):
    """A's prepare is held where it wakes, while B is prepared. Gives B's phase, A's phase and A's commit."""
    woken, go_on = asyncio.Event(), asyncio.Event()

    async def pause():
        if not woken.is_set():
            woken.set()
            await go_on.wait()

    server = Server(lease_grace_seconds=SOON, faults=faults, pause=pause)
    first = await server.blocked_prepare(within=SOON if end_first == "expiry" else 10)
    if end_first == "resume":
        await server.ask("resume")
    await woken.wait()
    await until(lambda: server.accepting)
    server.set_ready(True)
    second = await server.ask("prepare", "B")
    go_on.set()
    return second, await first, await server.ask("commit", checkpoint_dir="never-written")


@pytest.mark.parametrize("end_first", ["expiry", "resume"])
@on_a_loop
async def test_a_prepare_that_wakes_under_another_checkpoint_says_idle(end_first):
    assert await race(end_first) == ("prepared", "idle", "stale_checkpoint")
    assert await race(end_first, [PREPARE_REPORTS_OPEN_PHASE]) == ("prepared", "prepared", "stale_checkpoint")


@pytest.mark.parametrize(
    ("faults", "phases"), [((), {"idle"}), ([PREPARE_REPORTS_OPEN_PHASE], {"preparing", "prepared"})]
)
@on_a_loop
async def test_the_race_needs_no_pause_when_requests_share_a_tick(faults, phases):
    server = Server(faults=faults)
    first = await server.blocked_prepare()
    second = asyncio.gather(server.ask("resume"), server.ask("prepare", "B"))
    server.set_ready(True)
    assert await second == ["idle", "prepared"]
    assert await first in phases


@on_a_loop
async def test_a_prepare_waits_outside_the_lock_and_wakes_on_a_change(monkeypatch):
    monkeypatch.setattr(runner, "POLL_SECONDS", 100)
    server = Server()
    waiting = await server.blocked_prepare(within=100)
    assert "lease_expires_at" in await server.ask("renew")
    assert await server.ask("prepare", "B") == "checkpoint_conflict"
    server.set_ready(True)
    assert await waiting == "prepared"


@on_a_loop
async def test_a_prepare_sees_a_change_that_was_not_announced(monkeypatch):
    monkeypatch.setattr(runner, "POLL_SECONDS", 0.01)
    server = Server()
    waiting = await server.blocked_prepare(within=100)
    server.ready = lambda: True
    assert await waiting == "prepared"


@pytest.mark.parametrize("within", [-1, SOON])
@on_a_loop
async def test_a_prepare_that_misses_its_deadline_lists_100_blockers_and_stays_closed(within):
    server, keys = Server(), [f"r{number}" for number in range(150)]
    server.set_ready(False)
    server.report = lambda: Report(keys, {}, keys)
    reply = await server.call("prepare", within=within)
    assert (reply["phase"], server.accepting) == ("preparing", False)
    assert reply["report"] == {
        "ready": False, "blockers": sorted(keys)[:100], "blocker_count": 150, "counts": {}, "restarts": sorted(keys),
    }  # fmt: skip


@on_a_loop
async def test_without_the_row_for_its_deadline_a_prepare_waits_on():
    server = Server(faults=[PREPARE_IGNORES_DEADLINE])
    waiting = await server.blocked_prepare(within=2 * SOON)
    assert await server.ask("prepare", within=-1) == "preparing"
    await until(lambda: time.time() > server.plane.state.lease - 600 + SOON)
    server.set_ready(True)
    assert await waiting == "prepared"


@on_a_loop
async def test_restarts_add_up_and_are_dropped_on_reopening():
    server, noted = Server(), []
    server.note_restarts = noted.append
    server.set_ready(False)
    for key in "rs":
        await server.ask("prepare", within=-1, restarts=[key])
    await server.ask("resume")
    assert noted == [{"r"}, {"r", "s"}, set()]


@on_a_loop
async def test_a_cancelled_prepare_reopens_without_fencing():
    server = Server()
    waiting = await server.blocked_prepare()
    waiting.cancel()
    await asyncio.wait([waiting])
    assert (waiting.cancelled(), server.accepting) == (True, True)
    server.set_ready(True)
    assert await server.ask("prepare") == "prepared"


@on_a_loop
async def test_a_close_that_fails_or_is_cancelled_half_way_is_undone():
    server = Server()
    server.fail_once("close_admission")
    server.accepting = False
    assert (await server.ask("prepare"), server.accepting) == ("internal_error", True)
    gate = server.hold("close_admission")
    closing = asyncio.create_task(server.ask("prepare"))
    await until(lambda: gate.calls)
    server.accepting = False
    closing.cancel()
    await asyncio.wait([closing])
    assert (closing.cancelled(), server.accepting, await server.ask("status")) == (True, True, "idle")
    gate.set()
    assert await server.ask("prepare") == "prepared"


@on_a_loop
async def test_the_lease_ends_a_checkpoint_no_sooner_than_its_last_extension():
    server = Server(lease_grace_seconds=SOON)
    await server.ask("prepare", within=SOON)
    lease = (await server.ask("renew", within=3 * SOON))["lease_expires_at"]
    await until(lambda: server.accepting)
    assert time.time() >= lease
    assert await server.ask("prepare") == "stale_checkpoint"


@on_a_loop
async def test_an_expiry_that_cannot_open_tries_again(monkeypatch, caplog):
    retry_expiry_after(0.01, monkeypatch)
    server = Server(lease_grace_seconds=0.01)
    server.fail_once("open_admission")
    await server.ask("prepare", within=0)
    await until(lambda: server.accepting)
    assert "open_admission broke" in caplog.text
