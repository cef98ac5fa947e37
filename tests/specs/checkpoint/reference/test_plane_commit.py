"""Commit: one export, retries, a full disk and an abort."""

import asyncio
import errno
import os
import threading

import pytest

from fsm import Fault, change
from specs.checkpoint.participant.table import OPEN, PARTICIPANT
from specs.checkpoint.reference.store import Store
from specs.checkpoint.reference.wire import Episode
from tests.specs.checkpoint.reference.planes import R0, S0, SOON, Server, files, on_a_loop, until


@pytest.mark.parametrize("give_up", ["deadline", "cancel"])
@on_a_loop
async def test_a_commit_that_is_given_up_leaves_one_export_for_its_retry(tmp_path, give_up):
    server = Server([R0])
    gate = server.hold("export")
    await server.ask("prepare")
    first = asyncio.create_task(
        server.ask("commit", within=SOON if give_up == "deadline" else 10, **files(tmp_path, R0))
    )
    await until(lambda: gate.calls or first.done())
    assert await server.ask("status") == "prepared"
    if give_up == "cancel":
        first.cancel()
    await asyncio.wait([first])
    assert first.cancelled() if give_up == "cancel" else first.result() == "deadline_exceeded"
    gate.set()
    assert await server.ask("commit", **files(tmp_path / "other", R0)) == "checkpoint_conflict"
    assert (await server.ask("commit", **files(tmp_path, R0)), gate.calls) == ("committed", 1)


@pytest.mark.parametrize("cause", ["export raises", "readiness is lost", "a record has no id"])
@on_a_loop
async def test_a_failed_export_is_final(tmp_path, cause):
    server = Server([Episode("../r")] if cause == "a record has no id" else [])
    await server.ask("prepare")
    server.set_ready(cause != "readiness is lost")
    if cause == "export raises":
        server.fail_once("export")
    for _ in "12":
        assert await server.ask("commit", checkpoint_dir=str(tmp_path)) == "export_failed"
        server.set_ready(True)
    assert not list(tmp_path.iterdir())


@on_a_loop
async def test_a_restart_in_scope_is_refused_and_a_smaller_scope_may_follow(tmp_path):
    server = Server([R0, S0])
    server.restarts.add("s")
    await server.ask("prepare")
    assert await server.ask("commit", **files(tmp_path, R0, S0)) == "restart_in_scope"
    assert (await server.call("commit", **files(tmp_path, R0)))["episode_ids"] == ["r"]


@on_a_loop
async def test_a_full_disk_fails_the_commit_and_a_retry_writes_the_same_records(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    server = Server([R0])
    await server.ask("prepare")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        error = (await server.call("commit", checkpoint_dir=str(tmp_path)))["error"]
    assert (error["code"], await server.ask("status")) == ("invalid_checkpoint_state", "prepared")
    assert "No space left" in error["detail"]
    server.episodes[S0] = "after the cut"
    assert (await server.call("commit", checkpoint_dir=str(tmp_path)))["episode_ids"] == ["r"]
    assert len(Store("agent", "memory").read(tmp_path)[1]) == 1


NEVER_STOPS = Fault("never-stops", "", change(PARTICIPANT, "resume reopens", send=OPEN), breaks="")


@pytest.mark.parametrize(
    ("held_at", "faults", "published"), [("fsync", (), False), ("fsync", [NEVER_STOPS], True), ("link", (), True)]
)
def test_no_manifest_appears_after_an_abort(tmp_path, monkeypatch, held_at, faults, published):
    real, held, go_on = getattr(os, held_at), threading.Event(), threading.Event()
    monkeypatch.setattr(os, held_at, lambda *arguments: (held.set(), go_on.wait(10), real(*arguments)))

    async def abort():
        server = Server([R0], faults=faults)
        await server.ask("prepare")
        commit = asyncio.create_task(server.ask("commit", checkpoint_dir=str(tmp_path)))
        await until(held.is_set)
        commit.cancel()
        resume = asyncio.create_task(server.ask("resume"))
        for _ in range(20):
            await asyncio.sleep(0)
        assert resume.done() == (held_at != "link")  # Only a publication is waited for.
        go_on.set()
        assert await resume == "idle"

    asyncio.run(abort())  # This joins the writer's thread.
    assert bool(list(tmp_path.rglob("manifest.json"))) == published
    assert not list(tmp_path.rglob("*.tmp"))
