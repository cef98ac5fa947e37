"""The control plane on a real event loop. Tests wait for events, never for a fixed time."""

import asyncio
import errno
import functools
import os
import threading
import time

import pytest

from fsm import Fault, FencepostError, change, drop
from specs.checkpoint.faults.participant import PREPARE_IGNORES_DEADLINE, PREPARE_REPORTS_OPEN_PHASE
from specs.checkpoint.reference import plane as plane_module
from specs.checkpoint.reference.adapter import make
from specs.checkpoint.reference.interface import Report
from specs.checkpoint.reference.memory import MemoryParticipant
from specs.checkpoint.reference.plane import ControlPlane
from specs.checkpoint.reference.store import Store
from specs.checkpoint.reference.wire import EpisodeId
from specs.checkpoint.tables.participant import OPEN, PARTICIPANT
from specs.checkpoint.tables.participant_marks import MARK

R0, R1, S0 = EpisodeId("r"), EpisodeId("r", 1), EpisodeId("s")
SOON = 0.05


def on_a_loop(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(asyncio.wait_for(test(*arguments, **fixtures), 20))

    return run


async def until(condition):
    while not condition():
        await asyncio.sleep(0)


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
    return {"checkpoint_dir": str(directory), "episode_ids": [episode.to_json() for episode in episodes]}


@pytest.fixture
def saved(tmp_path):
    records = [{"episode_id": episode.to_json(), "state": episode.key} for episode in (R0, S0)]
    Store("agent", "memory").write(tmp_path / "saved", "old", records)
    return files(tmp_path / "saved", R0, S0)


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

    reply = await new.call("restore", "B", **files(tmp_path, R0, EpisodeId("unsaved")))
    assert reply == {"phase": "restored", "source_checkpoint_id": "A", "restored": ["r-a1"]}
    assert (new.episodes, new.accepting, R0 in new.marks, R1 in new.marks) == ({R1: "r"}, False, True, False)
    assert await new.call("retire", "B", episode_ids=[R1.to_json()] * 2) == {"retired_count": 1}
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
async def test_a_prepare_waits_outside_the_lock_and_wakes_on_a_change(monkeypatch):
    monkeypatch.setattr(plane_module, "POLL_SECONDS", 100)
    server = Server()
    waiting = await server.blocked_prepare(within=100)
    assert "lease_expires_at" in await server.ask("renew")
    assert await server.ask("prepare", "B") == "checkpoint_conflict"
    server.set_ready(True)
    assert await waiting == "prepared"


@on_a_loop
async def test_a_prepare_sees_a_change_that_was_not_announced(monkeypatch):
    monkeypatch.setattr(plane_module, "POLL_SECONDS", 0.01)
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
    monkeypatch.setattr(plane_module, "EXPIRY_SECONDS", 0.01)
    server = Server(lease_grace_seconds=0.01)
    server.fail_once("open_admission")
    await server.ask("prepare", within=0)
    await until(lambda: server.accepting)
    assert "open_admission broke" in caplog.text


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
    server = Server([EpisodeId("../r")] if cause == "a record has no id" else [])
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
    assert S0.replacement not in server.marks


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
    assert await server.ask("retire", within=SOON, episode_ids=[R1.to_json()]) == "deadline_exceeded"
    retire = asyncio.create_task(server.ask("retire", episode_ids=[R1.to_json()]))
    assert not server.accepting
    gate.set()
    assert (await retire, list(server.episodes)) == ({"retired_count": 1}, [S0.replacement])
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
    episodes = [EpisodeId(f"r{number}") for number in range(50)]
    server, scope = Server(episodes), [episode.to_json() for episode in episodes]
    gate = server.hold("retire")
    retire = asyncio.create_task(server.ask("retire", episode_ids=scope))
    await until(lambda: gate.calls)
    retire.cancel()
    server.retiring = lambda rollout_id: EpisodeId(rollout_id) in server.episodes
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
        await server.ask("retire", episode_ids=[R1.to_json()])
        assert (R0 in server.marks) == refused


@on_a_loop
async def test_a_request_that_no_row_takes_does_not_keep_the_lock():
    server = Server(faults=[Fault("gap", "", drop(PARTICIPANT, "release succeeds"), breaks="")])
    assert await server.ask("release", kept=[]) == "internal_error"
    assert await server.ask("prepare") == "prepared"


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
    episodes = [EpisodeId(name, attempt) for name in ["r", "r-a0", "r-a01", "r-a1-b", "a1"] for attempt in (0, 1, 10)]
    assert [EpisodeId.from_key(episode.key) for episode in episodes] == episodes
    with pytest.raises(ValueError, match="not end in"):
        EpisodeId.from_key("r-a1-a2")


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
