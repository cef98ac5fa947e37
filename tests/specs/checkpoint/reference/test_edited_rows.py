"""The rules of restore, cleanup and forget are rows: an edit changes the running server, and a property notices."""

import pytest
from attrs import evolve

import checkers
from fsm import Fault, change, drop
from specs.checkpoint.reference.controller import RestoreFailed, RoundFailed
from specs.checkpoint.reference.deployment import deploy
from specs.checkpoint.reference.traffic import Request
from specs.checkpoint.reference.wire import Episode
from specs.checkpoint.session.model import MODEL
from specs.checkpoint.session.resources import RESOURCES
from specs.checkpoint.session.table import SESSION
from tests.specs.checkpoint.reference.rollouts import controller, on_a_loop, settle, started, task

SERVERS = {"agent", "model", "verifier"}
FORGET = {"checkpoint_id": "A", "deadline_ts": 4e9, "rollout_ids": ["r"]}


def fault(name, edit, breaks):
    return Fault(name, "An edited row.", edit, breaks=breaks)


INSTALLS_IN_USE = {
    "agent": fault("agent-installs", change(SESSION, "refuse install", reply=None), "session-refuses-misplaced"),
    "model": fault("model-installs", drop(MODEL, "refuse install"), "model-restores-unused"),
    "verifier": fault("verifier-installs", change(RESOURCES, "refuse install", reply=None), "resources-restore-unused"),
}
KEEPS_UNCLAIMED = {
    "agent": fault("agent-keeps", drop(SESSION, "drop unclaimed"), "cleanup-names-leftovers"),
    "verifier": fault("verifier-keeps", drop(RESOURCES, "drop unclaimed"), "cleanup-frees-leftovers"),
}
DROPS_CLAIMED = {
    "agent": fault("agent-drops", change(SESSION, "drop unclaimed", when=()), "cleanup-names-leftovers"),
    "verifier": fault("verifier-drops", change(RESOURCES, "drop unclaimed", when=()), "cleanup-frees-leftovers"),
}
KEEPS_REQUEST = fault("request-stays", change(RESOURCES, "stop waiting", then=()), "remaining-work-is-known")
FAULTS = [*INSTALLS_IN_USE.values(), *KEEPS_UNCLAIMED.values(), *DROPS_CLAIMED.values(), KEEPS_REQUEST]


def edited(faults, server):
    return deploy(faults=[faults[server]] if server else [])


def holders(servers):
    return {name for name in ("agent", "verifier") if getattr(servers, name).states}


async def save_a_rollout(directory):
    async with deploy() as servers:
        run = await started(servers.agent.run(task(verify_delay="600")))
        await controller(servers).checkpoint("saved", directory, [Episode("r")])
        run.cancel()


async def refusers(servers, directory):
    with pytest.raises(RestoreFailed) as failed:
        await controller(servers).restore("back", directory, [Episode("r")])
    return set(failed.value.failures)


@pytest.mark.parametrize("server", [None, *INSTALLS_IN_USE])
@on_a_loop
async def test_a_row_refuses_an_install_into_a_server_in_use(server, tmp_path):
    await save_a_rollout(tmp_path)
    async with edited(INSTALLS_IN_USE, server) as servers:
        await started(servers.agent.run(task("other", model_delay="600")))
        assert await refusers(servers, tmp_path) == SERVERS - {server}


@on_a_loop
async def test_a_verification_with_no_session_and_a_finished_model_call_count_as_use(tmp_path):
    await save_a_rollout(tmp_path)
    async with deploy() as servers:
        body = task(verify_delay="600")
        reply = await servers.model(Request("/v1/responses", body["responses_create_params"]))
        await started(servers.verifier(Request("/verify", body | {"response": reply.body}, Episode("other"))))
        assert await refusers(servers, tmp_path) == {"model", "verifier"}


@pytest.mark.parametrize("server", [None, *KEEPS_UNCLAIMED])
@on_a_loop
async def test_a_row_drops_unclaimed_state_outside_the_scope(server, tmp_path):
    await save_a_rollout(tmp_path / "0")
    async with edited(KEEPS_UNCLAIMED, server) as servers:
        await controller(servers).restore("back", tmp_path / "0", [Episode("r")])
        await controller(servers).checkpoint("without", tmp_path / "1", [])
        assert holders(servers) == {server} - {None}


@pytest.mark.parametrize("server", [None, *DROPS_CLAIMED])
@on_a_loop
async def test_its_guard_spares_a_running_rollout(server, tmp_path):
    async with edited(DROPS_CLAIMED, server) as servers:
        run = await started(servers.agent.run(task(model_delay="600")))
        await controller(servers).checkpoint("without", tmp_path, [])
        assert holders(servers) == {"agent", "verifier"} - {server}
        assert (run.done() and run.exception().code) == (server == "agent" and "stale_attempt")


@pytest.mark.parametrize("faults", [[], [KEEPS_REQUEST]], ids=["correct", "edited"])
@on_a_loop
async def test_forget_goes_by_the_requests_that_the_rows_have_noted(faults):
    async with deploy(faults=faults) as servers:
        await servers.verifier.close_admission()
        seed = await started(servers.verifier(Request("/seed_session", {}, Episode("r"))))
        servers.verifier.marks.add(Episode("r"))
        with pytest.raises(RoundFailed, match="verifier: retire_incomplete"):
            await controller(servers).forget(["r"])
        seed.cancel()
        await settle()
        reply = await servers.planes["verifier"].call("forget", FORGET)
        assert reply.get("error", {}).get("code") == ("retire_incomplete" if faults else None)


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_a_property_notices_the_edit(fault):
    table = fault.edits[0].table
    spec = checkers.load("checkpoint." + ("episode" if table == "session" else table))
    result = checkers.check(evolve(spec, faults=[fault]).with_fault(fault.name), only=[fault.breaks])
    assert result[fault.breaks].verdict == "violated"
