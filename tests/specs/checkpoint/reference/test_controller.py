"""The asyncio controller, against real control planes."""

import asyncio
import time
from contextlib import AsyncExitStack
from itertools import pairwise

import httpx
import pytest

from fsm import FencepostError
from specs.checkpoint.controller.specs.controller import spec
from specs.checkpoint.controller.state import Phase
from specs.checkpoint.reference import controller as module
from specs.checkpoint.reference.controller import Controller, RestoreFailed, RoundFailed
from specs.checkpoint.reference.http import Client, control_app
from specs.checkpoint.reference.memory import MemoryParticipant
from specs.checkpoint.reference.plane import ControlPlane
from specs.checkpoint.reference.wire import Episode, Refusal, replacement

KINDS = ["environment", "model", "agent", "resources"]
R, S = Episode("r"), Episode("s")
REFUSAL = Refusal("checkpoint_error", "on purpose").body()


class Server:
    """A control plane whose calls are logged. `instead` maps an operation to a reply, or to a function to await."""

    def __init__(self, kind, log):
        self.memory = MemoryParticipant(kind, kind)
        self.plane, self.log, self.instead = ControlPlane(self.memory), log, {}

    async def call(self, operation, body=None):
        self.log.append((operation, self.memory.kind, body))
        if (other := self.instead.get(operation)) is not None:
            return await other() if callable(other) else other
        return await self.plane.call(operation, body)


class Deployment(dict):
    def __init__(self, *episodes, **settings):
        self.log = []
        super().__init__({kind: Server(kind, self.log) for kind in KINDS})
        self.controller = Controller({kind: (kind, self[kind]) for kind in sorted(KINDS)}, **settings)
        for kind, server in self.items():
            server.memory.episodes.update(dict.fromkeys(episodes, f"state at {kind}"))

    def called(self, operation):
        return [kind for each, kind, _ in self.log if each == operation]

    def bodies(self, operation):
        return {kind: body for each, kind, body in self.log if each == operation}

    @property
    def closed(self):
        return [kind for kind, server in self.items() if not server.memory.accepting]


def on_a_loop(test):
    def run(tmp_path, monkeypatch):
        asyncio.run(asyncio.wait_for(test(tmp_path, monkeypatch), 30))

    return run


@on_a_loop
async def test_a_checkpoint_is_restored_in_new_servers(path, _):
    old, new = Deployment(R, S), Deployment()
    saved = await old.controller.checkpoint("A", path, lambda: [R])
    assert (saved.scope, saved.unresumed, old.closed) == ((R,), (), [])
    assert (old.called("prepare"), old.called("resume")) == (KINDS, KINDS[::-1])
    restored = await new.controller.restore("B", saved.directory, saved.scope)
    assert (restored.replacements, restored.sources, new.closed) == ((replacement(R),), {"A"}, [])
    assert all(server.memory.episodes == {replacement(R): f"state at {kind}"} for kind, server in new.items())


def watch(controller):
    seen = []
    for phase in Phase:
        for side in ("enter", "exit"):
            note = f"{side} {phase.value}"
            getattr(controller.machine.engine, f"on_{side}_{phase.name}")(lambda *_, note=note: seen.append(note))
    return seen


@on_a_loop
async def test_callbacks_follow_a_checkpoint_through_its_phases(path, _):
    controller = Deployment(R).controller
    seen = watch(controller)
    await controller.checkpoint("A", path)
    phases = ["idle", "preparing", "prepared", "committing", "committed", "published", "resuming", "resumed", "idle"]
    assert seen == [note for old, new in pairwise(phases) for note in (f"exit {old}", f"enter {new}")]


@on_a_loop
async def test_a_callback_that_raises_aborts_the_checkpoint(path, _):
    for phase in ("PREPARING", "COMMITTING", "COMMITTED"):
        deployment = Deployment(R)
        getattr(deployment.controller.machine.engine, f"on_enter_{phase}")(lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            await deployment.controller.checkpoint("A", path / phase)
        assert (deployment.closed, deployment.controller.machine.phase) == ([], Phase.IDLE)


@on_a_loop
async def test_over_http(path, _):
    deployment = Deployment(R)
    async with AsyncExitStack() as stack:
        clients = {}
        for kind, server in deployment.items():
            transport = httpx.ASGITransport(control_app(server, "token", later_codes=True))
            clients[kind] = await stack.enter_async_context(Client("http://127.0.0.1", "token", transport=transport))
        controller = await Controller.discover(clients)
        assert (await controller.checkpoint("A", path)).scope == (R,)
        with pytest.raises(RoundFailed, match="prepare failed at environment: stale_checkpoint"):
            await controller.checkpoint("A", path)


@on_a_loop
async def test_recovery_reads_the_last_checkpoint_that_was_published(path, _):
    deployment = Deployment(R)
    with pytest.raises(FencepostError, match="published no checkpoint"):
        await deployment.controller.recover("Z")
    await deployment.controller.checkpoint("A", path / "a")
    await deployment.controller.checkpoint("B", path / "b")
    deployment["agent"].instead["commit"] = REFUSAL
    with pytest.raises(RoundFailed, match="commit failed at agent: checkpoint_error: on purpose"):
        await deployment.controller.checkpoint("C", path / "c")
    assert deployment.closed == []
    for kind, server in deployment.items():
        server.__init__(kind, deployment.log)
    assert (await deployment.controller.recover("D")).sources == {"B"}


@on_a_loop
async def test_a_blocked_stage_stops_the_prepare_until_it_is_repeated(path, _):
    deployment = Deployment(timeout=-1)
    controller = deployment.controller
    deployment["model"].memory.set_ready(False)
    first = await controller.prepare("A")
    assert (first.prepared, first.blockers, deployment.closed) == (False, ("blocker",), KINDS[:2])
    with pytest.raises(FencepostError, match="cannot commit: the controller is unprepared with checkpoint 'A'"):
        await controller.commit(path)
    deployment["model"].memory.set_ready(True)
    assert (await controller.prepare("A")).prepared


@on_a_loop
async def test_a_checkpoint_that_is_not_prepared_is_aborted(path, _):
    deployment = Deployment(timeout=-1)
    deployment["agent"].memory.set_ready(False)
    with pytest.raises(RoundFailed, match="agent: it is preparing, blocked by blocker"):
        await deployment.controller.checkpoint("A", path)
    assert (deployment.called("commit"), deployment.called("resume"), deployment.closed) == ([], KINDS[::-1], [])


@on_a_loop
async def test_restarts_are_passed_on_and_left_out(path, _):
    deployment = Deployment(R, S)
    deployment["model"].memory.restarts = {S.key}
    saved = await deployment.controller.checkpoint("A", path, [R, S])
    assert (saved.scope, saved.restarts) == ((R,), {"s"})
    assert [body.get("restarts") for body in deployment.bodies("prepare").values()] == [None, None, ["s"], ["s"]]
    assert len({body["deadline_ts"] for body in deployment.bodies("prepare").values()}) == 1


@on_a_loop
async def test_a_failed_commit_cannot_be_published_but_can_be_repeated(path, _):
    deployment = Deployment(R)
    controller = deployment.controller
    await controller.prepare("A")
    deployment["model"].instead["commit"] = REFUSAL
    with pytest.raises(RoundFailed):
        await controller.commit(path)
    with pytest.raises(FencepostError, match="cannot publish"):
        controller.publish()
    deployment["model"].instead.clear()
    await controller.commit(path)
    await controller.renew()
    assert (controller.publish().scope, sorted(deployment.called("renew"))) == ((R,), sorted(KINDS))


@on_a_loop
async def test_a_silent_participant_is_left_to_its_lease(path, monkeypatch):
    deployment = Deployment(R)
    controller = deployment.controller
    await controller.prepare("A")
    deployment["agent"].instead["resume"] = asyncio.Event().wait
    monkeypatch.setattr(module, "PATIENCE", 0.2)
    controller.timeout = 0
    with pytest.raises(RoundFailed, match="resume failed at agent: unreachable"):
        await controller.resume()
    assert deployment.closed == ["agent"]


@on_a_loop
async def test_a_failed_resume_does_not_fail_a_published_checkpoint(path, _):
    deployment = Deployment(R)
    deployment["resources"].instead["resume"] = REFUSAL
    assert (await deployment.controller.checkpoint("A", path)).unresumed == ("resources",)
    assert deployment.closed == ["resources"]


async def damaged(path):
    await Deployment(R).controller.checkpoint("A", path)
    (path / "gym/resources/resources/manifest.json").unlink()


@on_a_loop
async def test_a_partial_restore_is_undone(path, _):
    await damaged(path)
    deployment = Deployment(timeout=10)
    began = time.time()
    with pytest.raises(RestoreFailed, match="resources: invalid_checkpoint_state") as caught:
        await deployment.controller.restore("B", path, [R])
    assert caught.value.start_over == (Episode("r", 2),)
    assert (deployment.called("retire"), deployment.closed) == (["environment", "agent", "model", "resources"], [])
    assert all(not server.memory.episodes and replacement(R) in server.memory.marks for server in deployment.values())
    assert deployment.bodies("resume")["agent"]["deadline_ts"] >= began + 30


@on_a_loop
async def test_everyone_is_resumed_even_if_the_undo_fails(path, _):
    await damaged(path)
    deployment = Deployment()
    deployment["agent"].instead["retire"] = REFUSAL
    with pytest.raises(RestoreFailed, match="restore failed at resources"):
        await deployment.controller.restore("B", path, [R])
    assert (deployment.called("retire"), deployment.closed) == (["environment", "agent"], [])


@on_a_loop
async def test_a_fault_changes_the_running_controller(path, _):
    await damaged(path)
    deployment = Deployment(faults=[spec.fault("continues-partial-restore")])
    assert (await deployment.controller.restore("B", path, [R])).replacements == (replacement(R),)
    assert [kind for kind, server in deployment.items() if not server.memory.episodes] == ["resources"]


@on_a_loop
async def test_retire_forget_and_release(*_):
    deployment = Deployment(R)
    controller = deployment.controller
    await controller.retire([])
    await controller.forget([])
    assert deployment.log == []
    await controller.retire([R])
    assert all(not server.memory.episodes and R in server.memory.marks for server in deployment.values())
    deployment["agent"].instead = {"forget": REFUSAL, "release": REFUSAL}
    with pytest.raises(RoundFailed, match="forget failed at agent"):
        await controller.forget(["r"])
    assert [kind for kind, server in deployment.items() if R not in server.memory.marks] == ["environment"]
    assert await controller.release(["A"]) == {"agent": REFUSAL}


@on_a_loop
async def test_a_cancelled_round_goes_quiet_and_a_successor_carries_on(path, _):
    deployment, reached = Deployment(R), asyncio.Event()

    async def hang():
        reached.set()
        await asyncio.Event().wait()

    deployment["agent"].instead["prepare"] = hang
    task = asyncio.create_task(deployment.controller.checkpoint("A", path))
    await reached.wait()
    task.cancel()
    await asyncio.wait([task])
    assert deployment.closed == KINDS[:2]
    deployment["agent"].instead.clear()
    await deployment.controller.resume("A")
    assert (await deployment.controller.checkpoint("B", path)).scope == (R,)


@on_a_loop
async def test_a_malformed_reply_is_a_failure(path, _):
    for reply in ({}, {"phase": "ready", "report": {}}, {"error": "text"}, ["prepared"]):
        deployment = Deployment()
        deployment["model"].instead["prepare"] = reply
        with pytest.raises(RoundFailed, match="prepare failed at model: internal_error"):
            await deployment.controller.checkpoint("A", path)
        assert deployment.closed == []


@on_a_loop
async def test_bad_input_reaches_nobody(path, _):
    deployment = Deployment()
    controller = deployment.controller
    seen = watch(controller)
    for call, cause in [
        (controller.checkpoint("../A", path), "checkpoint_id"),
        (controller.checkpoint("A", ""), "checkpoint_dir"),
        (controller.restore("A", path, ["r"]), "Episode values"),
        (controller.restore("A", path, [Episode("r-a1")]), "rollout id"),
        (controller.forget("r"), "single string"),
        (controller.resume(), "no checkpoint is open"),
    ]:
        with pytest.raises(FencepostError, match=cause):
            await call
    assert (deployment.log, seen, controller.state.phase.value) == ([], [], "idle")


@on_a_loop
async def test_discovery(path, _):
    deployment = Deployment()
    deployment["environment"].instead["status"] = Refusal("not_found").body()
    await (await Controller.discover(deployment)).checkpoint("A", path)
    assert deployment.called("prepare") == KINDS[1:]
    for status, cause in [
        (Refusal("not_found").body(), "none of the servers is a model"),
        ({"kind": "model", "mode": "other"}, "unknown mode 'other'"),
        (Refusal("unreachable").body(), "status failed at model: unreachable"),
    ]:
        deployment.log.clear()
        deployment["model"].instead["status"] = status
        with pytest.raises(FencepostError, match=cause):
            await Controller.discover(deployment)
    assert deployment.called("status").count("model") == 3
    with pytest.raises(FencepostError, match="unknown kind 'judge'"):
        Controller({"judge": ("judge", deployment["model"])})
