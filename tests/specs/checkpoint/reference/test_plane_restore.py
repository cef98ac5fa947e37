"""Restore, and what follows it: cleanup, recovery, retire and marks."""

import asyncio

import pytest

from fsm import Fault, drop
from specs.checkpoint.participant.marks import MARK
from specs.checkpoint.reference.store import Store
from specs.checkpoint.reference.wire import Episode, episode_to_json, replacement
from tests.specs.checkpoint.reference.planes import R0, R1, S0, SOON, Server, files, on_a_loop, until


@pytest.fixture
def saved(tmp_path):
    records = [{"episode_id": episode_to_json(episode), "state": episode.key} for episode in (R0, S0)]
    Store("agent", "memory").write(tmp_path / "saved", "old", records)
    return files(tmp_path / "saved", R0, S0)


@on_a_loop
async def test_a_resume_waits_for_the_cleanup_which_sets_no_mark(tmp_path, saved):
    server = Server()
    gate = server.hold("drop_unclaimed")
    for operation, checkpoint_id, fields in [("restore", "R", saved), ("resume", "R", {}), ("prepare", "A", {})]:
        await server.ask(operation, checkpoint_id, **fields)
    commit = asyncio.create_task(server.ask("commit", **files(tmp_path, R1)))
    await until(lambda: gate.calls)
    commit.cancel()
    assert (await server.ask("resume", within=SOON), server.accepting) == ("deadline_exceeded", False)
    gate.set()
    assert (await server.ask("resume"), server.episodes) == ("idle", {R1: "r"})
    assert replacement(S0) not in server.marks


@pytest.mark.parametrize("damage", ["truncated", "edited", "foreign", "invalid"])
@on_a_loop
async def test_a_bad_file_is_refused_by_name_with_nothing_installed(saved, damage):
    server, folder = Server(), Store("agent", "memory").folder(saved["checkpoint_dir"])
    path = next(folder.glob("manifest*" if damage == "foreign" else "records*"))
    text = path.read_text()
    edits = {
        "truncated": text[:-9],
        "edited": text.replace(':"s"}', ':"t"}'),
        "foreign": text.replace("agent", "model"),
    }
    path.write_text(edits.get(damage, text))
    if damage == "invalid":
        server.validate = lambda record: record["missing"]
    error = (await server.call("restore", **saved))["error"]
    assert (error["code"], path.name in error["detail"]) == ("invalid_checkpoint_state", True)
    assert (server.episodes, server.accepting, await server.ask("status"), R0 in server.marks) == (
        {},
        True,
        "idle",
        True,
    )


@on_a_loop
async def test_an_install_that_outlives_its_restore_keeps_admission_closed_until_it_ends(saved):
    server = Server()
    gate = server.hold("install")
    restore = asyncio.create_task(server.ask("restore", **saved))
    await until(lambda: gate.calls)
    restore.cancel()
    assert await server.ask("prepare", "B") == "checkpoint_restore_recovery_pending"
    assert await server.ask("retire", within=SOON, episode_ids=[episode_to_json(R1)]) == "deadline_exceeded"
    retire = asyncio.create_task(server.ask("retire", episode_ids=[episode_to_json(R1)]))
    assert not server.accepting
    gate.set()
    assert (await retire, list(server.episodes)) == ({"retired_count": 1}, [replacement(S0)])
    await until(lambda: server.accepting)
    assert await server.ask("prepare", "B") == "prepared"


@pytest.mark.parametrize("way_out", ["resume", "restore"])
@on_a_loop
async def test_a_failed_restore_that_cannot_open_is_recovered(saved, way_out):
    server = Server()
    server.fail_once("install")
    server.fail_once("open_admission")
    error = (await server.call("restore", **saved))["error"]
    assert (error["code"], "install broke" in error["detail"], server.accepting) == ("checkpoint_error", True, False)
    if way_out == "restore":
        gate = server.hold("discard_failed_restore")
        gate.set()
        assert (await server.ask("restore", **saved), gate.calls) == ("restored", 1)
    assert (await server.call("resume"), server.accepting) == ({"phase": "idle", "idempotent": False}, True)


@on_a_loop
async def test_retire_works_on_32_rollouts_at_once_and_goes_on_after_a_failure():
    episodes = [Episode(f"r{number}") for number in range(50)]
    server, scope = Server(episodes), [episode_to_json(episode) for episode in episodes]
    gate = server.hold("retire")
    retire = asyncio.create_task(server.ask("retire", episode_ids=scope))
    await until(lambda: gate.calls)
    retire.cancel()
    server.retiring = lambda rollout_id: Episode(rollout_id) in server.episodes
    assert await server.ask("forget", rollout_ids=["r1", "idle"]) == "retire_incomplete"
    gate.set()
    await server.ask("release", kept=[])
    assert (gate.calls, len(server.marks), len(server.episodes)) == (32, 50, 50)
    server.fail_once("retire")
    assert (await server.ask("retire", episode_ids=scope), len(server.episodes)) == ("internal_error", 1)
    assert (await server.ask("retire", episode_ids=scope), server.episodes) == ({"retired_count": 50}, {})


@on_a_loop
async def test_a_fault_in_the_mark_table_changes_the_server():
    fault = Fault("admits-all", "", drop(MARK, "refuse stale attempt"), breaks="")
    for server, refused in [(Server(), True), (Server(faults=[fault]), False)]:
        await server.ask("retire", episode_ids=[episode_to_json(R1)])
        assert (R0 in server.marks) == refused
