"""The control plane as a whole: its bodies, recorded replies and settings."""

import asyncio
import time

import pytest

from fsm import Fault, FencepostError, Progress, change, drop
from specs.checkpoint.participant.events import Commit, Exported
from specs.checkpoint.participant.table import EXPORT, LOCK, PARTICIPANT
from specs.checkpoint.reference.adapter import make
from specs.checkpoint.reference.store import Store
from specs.checkpoint.reference.wire import Episode, episode_from_key, episode_to_json
from tests.specs.checkpoint.reference.planes import R0, R1, S0, SOON, Server, files, on_a_loop


def edited(edit):
    return Server(faults=[Fault("edited", "", edit, breaks="")])


@on_a_loop
async def test_a_checkpoint_is_saved_and_restored_with_upstreams_bodies(tmp_path):
    old, new = Server([R0, S0]), Server()
    report = {"ready": True, "blockers": [], "blocker_count": 0, "counts": {"sessions": 2}, "restarts": []}
    assert await old.call("prepare", deadline_ts=4e9) == {"phase": "prepared", "report": report}
    assert await old.call("renew") == {"lease_expires_at": 4e9 + 600}
    reply = await old.call("commit", checkpoint_dir=str(tmp_path))
    manifest = Store("agent", "memory").read(tmp_path)[0]
    assert reply == {"phase": "committed", "manifest": manifest, "episode_ids": ["r", "s"]}
    assert await old.call("status") == {
        "kind": "agent", "mode": "exported", "instance": "memory", "phase": "committed", "checkpoint_id": "A",
        "lease_expires_at": 4e9 + 600, "retired_rollouts": 0, "report": report, "accepting": False,
    }  # fmt: skip
    assert [await old.call("resume") for _ in "12"] == [{"phase": "idle", "idempotent": it} for it in (False, True)]
    assert await old.call("release", kept=["A"]) == {"released": True}

    reply = await new.call("restore", "B", **files(tmp_path, R0, Episode("unsaved")))
    assert reply == {"phase": "restored", "source_checkpoint_id": "A", "restored": ["r-a1"]}
    assert (new.episodes, new.accepting, R0 in new.marks, R1 in new.marks) == ({R1: "r"}, False, True, False)
    assert await new.call("retire", "B", episode_ids=[episode_to_json(R1)] * 2) == {"retired_count": 1}
    assert (new.episodes, R1 in new.marks, len(new.marks)) == ({}, True, 2)
    assert await new.call("forget", "B", rollout_ids=["r", "r", "any text"]) == {"forgotten_count": 2}
    assert (R1 in new.marks, len(new.marks)) == (False, 1)


@on_a_loop
async def test_recorded_replies_come_back_unchanged_until_the_id_ends(tmp_path):
    server = Server([R0, S0])
    prepared, committed = await server.call("prepare"), await server.call("commit", **files(tmp_path, R0, S0))
    server.episodes.clear()
    (await server.call("prepare"))["report"].clear()
    assert await server.call("prepare") == prepared
    assert await server.call("commit", **files(tmp_path, S0, R0)) == committed
    assert await server.ask("commit", **files(tmp_path, R0)) == "checkpoint_conflict"
    await server.ask("resume")
    assert await server.ask("prepare") == "stale_checkpoint"
    assert (await server.call("prepare", "B"))["report"]["counts"] == {"sessions": 0}


@on_a_loop
async def test_a_request_whose_row_raises_does_not_keep_the_lock():
    server = edited(change(PARTICIPANT, "release succeeds", reply=lambda state, event: 1 / 0))
    assert await server.ask("release", kept=[]) == "internal_error"
    assert await server.ask("prepare") == "prepared"


@on_a_loop
async def test_a_request_that_no_row_goes_on_with_waits_for_its_deadline_as_in_the_model():
    server = edited(drop(PARTICIPANT, "release succeeds"))
    assert await server.ask("release", kept=[], within=SOON) == "deadline_exceeded"
    assert await server.ask("prepare") == "prepared"


@on_a_loop
async def test_a_row_says_which_forget_fails():
    def for_another(state, event):
        return "s" in event.rollout_ids

    async def answers(server):
        server.retiring = lambda rollout_id: rollout_id == "r"
        return [await server.ask("forget", rollout_ids=[name]) for name in "rs"]

    refused, done = "retire_incomplete", {"forgotten_count": 1}
    assert await answers(Server()) == [refused, done]
    assert await answers(edited(drop(PARTICIPANT, "forget comes too soon"))) == [done, done]
    assert await answers(edited(change(PARTICIPANT, "forget comes too soon", when=for_another))) == [done, refused]


@on_a_loop
async def test_a_row_says_whether_a_job_outlives_its_call(tmp_path):
    async def export_runs_on(server):
        gate = server.hold("export")
        await server.ask("prepare")
        assert await server.ask("commit", within=SOON, **files(tmp_path)) == "deadline_exceeded"
        gate.set()
        assert await server.ask("commit", **files(tmp_path)) == "committed"
        return gate.calls == 1

    then = (EXPORT.becomes(Progress.NONE), LOCK.release())
    forgetful = edited(change(PARTICIPANT, "request times out", then=then))
    assert await export_runs_on(Server())
    assert not await export_runs_on(forgetful)


@on_a_loop
async def test_transitions_runs_the_plane_and_calls_a_users_callbacks():
    server, seen = Server(), []
    machine = server.plane.machine
    machine.engine.on_enter_PREPARED(lambda event, row: seen.append(("enter", row)))
    machine.engine.on_exit_PREPARED(lambda event, row: seen.append(("exit", row)))
    assert not machine.may(Commit("A"), "commit starts the export")
    await server.ask("prepare")
    assert machine.may(Commit("A"), "commit starts the export") and not machine.may(Exported())
    await server.ask("renew")
    await server.ask("resume")
    assert seen == [("enter", "prepare succeeds"), ("exit", "resume reopens")]


BAD_BODIES = [
    *[("prepare", {"checkpoint_id": name}) for name in ["", "../a", "/a", ".a", "a\n", "a" * 129, 1, None]],
    *[("prepare", {"deadline_ts": number}) for number in [float("nan"), float("inf"), 10**400, "1", True, None]],
    *[("retire", {"episode_ids": ids}) for ids in [[], None, "r", ["r"], [{}], [{"rollout_id": "r", "x": 1}]]],
    *[("retire", {"episode_ids": [{"rollout_id": name}]}) for name in ["r-a1", "../r", "r/s", "r\n", 1]],
    *[("retire", {"episode_ids": [{"rollout_id": "r", "attempt": number}]}) for number in [-1, 1.5, True]],
    ("prepare", {"restarts": [["r"]]}),
    ("commit", {"checkpoint_dir": ""}),
    ("forget", {"rollout_ids": []}),
    ("release", {"kept": [".."]}),
    ("resume", {"surplus": 1}),
]


@on_a_loop
async def test_a_bad_body_is_refused_by_field_and_changes_nothing():
    server = Server()
    before = await server.call("status")
    for operation, fields in BAD_BODIES:
        error = (await server.call(operation, **fields))["error"]
        assert (error["code"], error["detail"].split(":")[0]) == ("invalid_request", *fields)
    assert (await server.call("restore", checkpoint_dir="d"))["error"][
        "detail"
    ] == "episode_ids: this field is required"
    assert (await server.ask("abort"), await server.call("status")) == ("not_found", before)


def test_capture_keys_are_one_to_one():
    episodes = [Episode(name, attempt) for name in ["r", "r-a0", "r-a01", "r-a1-b", "a1"] for attempt in (0, 1, 10)]
    assert [episode_from_key(episode.key) for episode in episodes] == episodes
    with pytest.raises(ValueError, match="not end in"):
        episode_from_key("r-a1-a2")


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), float("inf")])
def test_a_grace_that_is_not_positive_and_finite_is_refused(seconds):
    with pytest.raises(FencepostError, match="lease_grace_seconds"):
        Server(lease_grace_seconds=seconds)


@on_a_loop
async def test_the_adapter_sets_readiness_and_closing_leaves_no_task(tmp_path):
    before, adapter = asyncio.all_tasks(), make(5, None)
    body = {"checkpoint_id": "A", "deadline_ts": time.time()}
    for ready, phase in [(False, "preparing"), (True, "prepared")]:
        await adapter.set_ready(ready)
        assert (await adapter.call("prepare", body))["phase"] == phase
    await adapter.call("commit", {**body, "checkpoint_dir": str(tmp_path)})
    await adapter.aclose()
    assert asyncio.all_tasks() == before
