"""Every state in which a checkpoint can find the tool-simulation agent: what is saved, and what is done again."""

import asyncio
import json

import pytest
from attrs import frozen

from specs.checkpoint.reference import agent_records
from specs.checkpoint.reference.controller import RestoreFailed
from specs.checkpoint.reference.deployment import deploy
from specs.checkpoint.reference.traffic import Request
from specs.checkpoint.reference.wire import Episode, Refusal, episode_to_json
from tests.specs.checkpoint.reference.rollouts import (
    Transit,
    controller,
    counts,
    on_a_loop,
    refusal,
    settle,
    started,
    task,
)

SEED, RESPONSES, VERIFY = "/seed_session", "/v1/responses", "/verify"
PARAMS = task()["responses_create_params"]


@frozen
class Case:
    """The message that is in transit, what becomes of it once all are closed, and what follows from that."""

    link: str
    route: str
    reply: bool
    then: str
    next: str | None
    boundary: dict | None
    marker: bool
    retained: bool
    redone: tuple[int, int]
    skip: bool = False


# fmt: off
CASES = {
    "seed in flight":          Case("verifier", SEED,      False, "waits",   "seed",   None, False, False, (1, 1)),
    "seed reply in flight":    Case("verifier", SEED,      True,  "waits",   "seed",   None, False, False, (1, 1)),
    "waiting on the model":    Case("model",    RESPONSES, True,  "waits",   "model",  {},   False, False, (1, 1)),
    "late reply held":         Case("model",    RESPONSES, True,  "arrives", "model",  {},   False, False, (1, 1)),
    "reply on its way to run": Case("dispatch", RESPONSES, True,  "waits",   "model",  None, True,  True,  (0, 1)),
    "the same, unverified":    Case("dispatch", RESPONSES, True,  "waits",   "model",  None, True,  True,  (0, 0), skip=True),  # noqa: E501
    "verification in flight":  Case("verifier", VERIFY,    False, "waits",   "verify", None, True,  False, (0, 1)),
    "verified while closed":   Case("verifier", VERIFY,    False, "arrives", "return", None, True,  False, (0, 0)),
    "failed while closed":     Case("verifier", VERIFY,    False, "fails",   None,     None, False, False, (1, 1)),
}
# fmt: on
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def records(directory, participant="agent/agent"):
    (file,) = (directory / "gym" / participant).glob("records-*.jsonl")
    return [json.loads(line) for line in file.read_text().splitlines()]


async def interrupted(case, directory):
    """A rollout, brought to the case's state and saved. Its checkpoint is still open."""
    servers = deploy(skip_verification=case.skip)
    transit = Transit(servers.agent, case.link, case.route, reply=case.reply)
    run, control = await started(servers.agent.run(task())), controller(servers)
    assert (await control.prepare("first")).prepared
    if case.then != "waits":
        await transit.release(Refusal("internal_error") if case.then == "fails" else None)
    await control.commit(directory, [Episode("r")])
    assert not run.done()
    return servers, control, transit, run


async def restored(case, directory):
    """New servers with the case's rollout restored. The old ones get no further."""
    others = asyncio.all_tasks()
    old, *_ = await interrupted(case, directory)
    await old.aclose()
    for each in asyncio.all_tasks() - others:
        each.cancel()
    await settle()
    servers = deploy(skip_verification=case.skip)
    assert (await controller(servers).restore("back", directory, [Episode("r")])).replacements == (Episode("r", 1),)
    return servers


@pytest.mark.slow
@each_case
@pytest.mark.parametrize("saves", [1, 2, 3])
@on_a_loop
async def test_the_replacement_does_only_what_was_not_saved(case, saves, tmp_path):
    servers = await restored(case, tmp_path / "0")
    (record,) = records(tmp_path / "0")
    assert len(records(tmp_path / "0", "resources/verifier")) == (not case.skip and case is not CASES["seed in flight"])
    assert (record["episode"] or {}).get("next") == case.next
    assert (record["boundary"], record["session"]["model_completed"]) == (case.boundary, case.marker)
    assert ("response" in record["session"]) == case.retained

    for attempt in range(1, saves):  # Unclaimed, saved again, and restored again.
        episode, directory = Episode("r", attempt), tmp_path / str(attempt)
        await controller(servers).checkpoint("again", directory, [episode])
        assert records(directory) == [record | {"episode_id": episode_to_json(episode)}]
        servers = deploy(skip_verification=case.skip)
        await controller(servers).restore("back", directory, [episode])

    replacement = task(f"r-a{saves}")
    uninterrupted = await deploy(skip_verification=case.skip).agent.run(replacement)
    assert await servers.agent.run(replacement) == uninterrupted
    assert uninterrupted["reward"] == (0 if case.skip else 1)
    assert counts(servers) == case.redone
    assert set(servers.model.calls) <= {f"r-a{saves}"}
    assert not servers.agent.states and not servers.verifier.states


@each_case
@on_a_loop
async def test_with_no_crash_the_rollout_goes_on_and_nothing_is_done_twice(case, tmp_path):
    servers, control, transit, run = await interrupted(case, tmp_path)
    await control.resume()
    await transit.release()
    assert run.done()
    if case.then == "fails":
        assert await refusal(run) == "internal_error"
    else:
        assert await run == await deploy(skip_verification=case.skip).agent.run(task())
        assert counts(servers) == (1, 0 if case.skip else 1)


@on_a_loop
async def test_a_replacement_that_waits_on_the_model_is_saved_and_reissued_again(tmp_path):
    servers = await restored(CASES["waiting on the model"], tmp_path / "0")
    run = await started(servers.agent.run(task("r-a1", model_delay="600")))
    await controller(servers).checkpoint("second", tmp_path / "1", [Episode("r", 1)])
    run.cancel()
    servers = deploy()
    await controller(servers).restore("back", tmp_path / "1", [Episode("r", 1)])
    assert (await servers.agent.run(task("r-a2")))["reward"] == 1
    assert (servers.model.calls, servers.verifier.calls) == ({"r-a2": 1}, {"r-a2": 1})


@on_a_loop
async def test_other_attempts_are_stale_and_leave_the_retained_reply_alone(tmp_path):
    servers = await restored(CASES["reply on its way to run"], tmp_path)
    for attempt in (0, 2):
        episode = Episode("r", attempt)
        assert await refusal(servers.agent.run(task(episode.key))) == "stale_attempt"
        assert await refusal(servers.agent(Request(RESPONSES, PARAMS, episode))) == "stale_attempt"
        for route in (VERIFY, "/close_session"):
            assert await refusal(servers.verifier(Request(route, {}, episode))) == "stale_attempt"
    assert await refusal(servers.model(Request(RESPONSES, PARAMS, Episode("r")))) == "stale_attempt"
    assert (await servers.agent.run(task("r-a1")))["reward"] == 1
    assert counts(servers) == (0, 1)


@on_a_loop
async def test_a_late_duplicate_is_refused_before_and_after_a_restore(tmp_path):
    case = CASES["verification in flight"]
    old, *_ = await interrupted(case, tmp_path / "old")
    duplicate = await started(old.agent(Request(RESPONSES, PARAMS, Episode("r"))))
    assert duplicate.done() and await refusal(duplicate) == "activation_out_of_order"
    new = await restored(case, tmp_path / "new")
    assert await refusal(new.agent(Request(RESPONSES, PARAMS, Episode("r", 1)))) == "activation_out_of_order"
    assert (counts(old), counts(new)) == ((1, 0), (0, 0))


@on_a_loop
async def test_a_restart_and_a_direct_call_are_reported_and_not_saved(tmp_path):
    servers = deploy(verifier_mode="restart_only")
    transit = Transit(servers.agent, "model", RESPONSES, reply=True)
    run = await started(servers.agent.run(task()))
    direct = await started(servers.agent(Request(RESPONSES, PARAMS, Episode("direct", 3))))
    assert (await servers.planes["agent"].call("status"))["report"]["restarts"] == ["direct-a3", "r"]
    assert (await servers.planes["verifier"].call("status"))["report"]["restarts"] == ["r"]
    saved = await controller(servers).checkpoint("c", tmp_path, [Episode("r")])
    assert (saved.scope, saved.restarts) == ((), {"direct-a3", "r"})
    assert records(tmp_path) == records(tmp_path, "resources/verifier") == []
    await transit.release()
    assert (await run)["response"] == (await direct).body


@on_a_loop
async def test_unclaimed_state_outside_the_scope_is_deleted_and_may_start_afresh(tmp_path):
    servers = await restored(CASES["verification in flight"], tmp_path / "0")
    await controller(servers).checkpoint("without", tmp_path / "1", [])
    assert not servers.agent.states and not servers.verifier.states
    assert (await servers.agent.run(task("r-a1")))["reward"] == 1
    assert counts(servers) == (1, 1)


@on_a_loop
async def test_servers_in_use_refuse_a_restore(tmp_path):
    await restored(CASES["verification in flight"], tmp_path)
    servers = deploy()
    run = await started(servers.agent.run(task("other", model_delay="600")))
    with pytest.raises(RestoreFailed) as failed:
        await controller(servers).restore("back", tmp_path, [Episode("r")])
    codes = {name: reply["error"]["code"] for name, reply in failed.value.failures.items()}
    assert codes == dict.fromkeys(servers.planes, "checkpoint_error")
    assert list(servers.agent.states) == ["other"] and not run.done()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"session_key": "abc"}, "session_key"),
        ({"session": None}, "`session` must be an object"),
        ({"session": {"model_completed": 1}}, "model_completed"),
        ({"boundary": 3}, "`boundary` must be an object or null"),
        ({"episode": {}}, "episode.next"),
        ({"episode": {"next": "verify"}}, "`response` must be an object"),
        ({"episode": {"next": "return", "response": {}}}, "`result` must be an object"),
        ({"episode": {"next": "model", "resources_verify_step_type": "often"}}, "wait or replay"),
    ],
)
def test_a_record_of_another_shape_is_refused_with_its_cause(change, cause, tmp_path):
    asyncio.run(restored(CASES["verification in flight"], tmp_path))
    with pytest.raises(ValueError, match=cause):
        agent_records.from_json(records(tmp_path)[0] | change)


@on_a_loop
async def test_a_marked_attempt_with_no_session_is_refused_by_the_agent_itself():
    async with deploy() as servers:
        body = {"checkpoint_id": "A", "deadline_ts": 4e9, "episode_ids": [{"rollout_id": "r"}]}
        assert await servers.planes["agent"].call("retire", body) == {"retired_count": 1}
        (outcome,) = await asyncio.gather(servers.agent.run(task("r")), return_exceptions=True)
        assert (getattr(outcome, "code", None), servers.model.calls) == ("stale_attempt", {})
