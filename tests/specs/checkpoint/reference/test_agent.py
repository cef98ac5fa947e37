"""The agent, the model and the verifier in one process, while nothing crashes."""

import asyncio
import subprocess
import sys

import pytest

from specs.checkpoint.reference.deployment import deploy
from specs.checkpoint.reference.traffic import CLOSE_FOLLOWS_HEADER, Request, split_path
from specs.checkpoint.reference.wire import Episode, Refusal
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

R, RESPONSES, PARAMS = Episode("r"), "/v1/responses", task()["responses_create_params"]
CHAT = {
    "_ng_task_index": 0,
    "_ng_rollout_index": 1,
    "responses_create_params": {"input": [{"role": "user", "content": [{"type": "input_text", "text": "Hi."}]}]},
    "expected_action": {"type": "message", "content": ""},
}


@pytest.mark.parametrize("skip", [False, True])
@pytest.mark.parametrize(("body", "reward"), [(task(), 1), (task(city="Rome"), 0), (CHAT, 1)])
@on_a_loop
async def test_with_checkpointing_off_the_outputs_and_rewards_are_the_same(body, reward, skip):
    on, off = (deploy(checkpointing=each, skip_verification=skip) for each in (True, False))
    if not skip:
        Transit(off.agent, "verifier", "/seed_session")  # A seed would never return.
    result = await on.agent.run(body)
    assert result == await off.agent.run(body)
    assert result["reward"] == (0 if skip else reward)
    assert counts(on) == counts(off) == (1, 0 if skip else 1)
    assert not off.planes


@on_a_loop
async def test_the_verifier_echoes_three_fields_and_adds_its_verdict():
    result = await deploy().agent.run(task(city="Rome") | {"extra": 1})
    assert result.pop("response")["output"][0]["arguments"] == '{"city": "Rome"}'
    echoed = {name: value for name, value in task(city="Rome").items() if name != "_ng_rollout_id"}
    verdict = {"reward": 0, "category": "ARGUMENT_VALUE_DIFFERENT", "mask_sample": False}
    assert result == echoed | verdict | {"failure_kind": None, "failure_reason": None}


@pytest.mark.parametrize(
    ("ids", "key"),
    [
        ({"_ng_rollout_id": "x-a2"}, "x-a2"),
        ({"_ng_rollout_id": "x", "_ng_attempt_index": 3}, "x-a3"),
        ({"_ng_task_index": 4, "_ng_rollout_index": 0, "_ng_attempt_index": 0}, "4-0"),
    ],
)
@on_a_loop
async def test_downstream_calls_carry_the_capture_key(ids, key):
    servers = deploy()
    await servers.agent.run(task(None) | ids)
    assert servers.model.calls == servers.verifier.calls == {key: 1}


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        (task(None), "rollout_id_required", "_ng_rollout_id"),
        (task("../r"), "invalid_rollout_id", "must match"),
        (task(7), "invalid_request", "expected a string"),
        (task("r-a1") | {"_ng_attempt_index": 2}, "invalid_request", "names its attempt already"),
        (task() | {"_ng_attempt_index": -1}, "invalid_request", "whole number"),
        (task() | {"responses_create_params": None}, "invalid_request", "responses_create_params"),
        (task() | {"responses_create_params": {}}, "invalid_request", "input"),
        (task() | {"responses_create_params": PARAMS | {"stream": True}}, "invalid_request", "stream"),
        (task() | {"expected_action": None}, "invalid_request", "expected_action"),
        (task() | {"expected_action": task()["expected_action"] | {"arguments": "{"}}, "internal_error", "not JSON"),
        (task(model_delay="soon"), "invalid_request", "metadata.model_delay"),
        (task(verify_delay="inf"), "invalid_request", "metadata.verify_delay"),
    ],
)
@on_a_loop
async def test_a_bad_run_is_refused_with_its_cause_and_the_attempt_can_run_again(body, code, cause):
    servers = deploy(replay_verify=False)
    with pytest.raises(Refusal, match=f"{code}: .*{cause}"):
        await servers.agent.run(body)
    assert not servers.agent.states and servers.verifier.ready()
    assert (await servers.agent.run(task()))["reward"] == 1


@on_a_loop
async def test_calls_that_need_a_rollout_prefix_are_refused_without_one():
    servers = deploy()
    assert await refusal(servers.agent(Request(RESPONSES, PARAMS))) == "rollout_id_required"
    assert await refusal(servers.verifier(Request("/seed_session", {}))) == "rollout_id_required"
    assert (await servers.model(Request(RESPONSES, PARAMS))).body["output"]
    assert split_path("/ng-rollout/r-a2/training-token-capture/v1/responses") == (RESPONSES, Episode("r", 2))


@on_a_loop
async def test_a_second_run_is_refused_and_duplicate_dispatches_share_one_generation():
    servers = deploy()
    transit = Transit(servers.agent, "model", RESPONSES, reply=True)
    run = await started(servers.agent.run(task()))
    assert await refusal(servers.agent.run(task())) == "internal_error"
    duplicates = [await started(servers.agent(Request(RESPONSES, PARAMS, R))) for _ in range(2)]
    await transit.release()
    assert [(await each).body for each in duplicates] == [(await run)["response"]] * 2
    assert counts(servers) == (1, 1)


@on_a_loop
async def test_a_duplicate_after_the_run_has_ended_generates_again():
    """The known gap no-redo-after-run."""
    servers = deploy()
    await servers.agent.run(task())
    await servers.agent(Request(RESPONSES, PARAMS, R))
    assert counts(servers) == (2, 1)


@on_a_loop
async def test_the_orphaned_model_call_of_a_cancelled_run_does_not_feed_the_next_attempt():
    servers = deploy()
    orphan = Transit(servers.agent, "model", RESPONSES, reply=True)
    (await started(servers.agent.run(task(city="Rome")))).cancel()
    await settle()
    servers.agent.model = servers.model
    own = Transit(servers.agent, "model", RESPONSES, reply=True)
    run = await started(servers.agent.run(task("r-a1")))
    await orphan.release()
    await own.release()
    assert (await run)["reward"] == 1


@on_a_loop
async def test_the_model_holds_replies_and_new_calls_even_if_one_checkpoint_follows_another_at_once():
    generated = asyncio.Event()

    async def backend(params):
        await generated.wait()
        return params

    servers = deploy(backend=backend)
    control = controller(servers)
    early = await started(servers.model(Request(RESPONSES, {"n": 1}, R)))
    assert (await control.prepare("a")).prepared
    late = await started(servers.model(Request(RESPONSES, {"n": 2})))
    assert await refusal(servers.agent.run(task())) == "admission_closed"
    generated.set()
    await settle()
    await servers.model.open_admission()
    await servers.model.close_admission()
    await settle()
    assert not early.done() and not late.done() and counts(servers) == (1, 0)
    assert servers.model.report().counts["held"] == 1
    await control.resume()
    assert ((await early).body, (await late).body) == ({"n": 1}, {"n": 2})


@on_a_loop
async def test_a_verification_that_must_not_run_twice_blocks_a_prepare_until_it_ends():
    servers = deploy(replay_verify=False)
    transit = Transit(servers.agent, "verifier", "/verify", reply=True)
    run = await started(servers.agent.run(task()))
    assert (await controller(servers, timeout=0).prepare("a")).blockers == ("r",)
    prepare = await started(controller(servers).prepare("a"))
    assert not prepare.done()
    await transit.release()
    assert (await prepare).prepared and not run.done()


@on_a_loop
async def test_an_episode_that_prepare_names_as_a_restart_is_neither_waited_for_nor_saved(tmp_path):
    servers = deploy(replay_verify=False)
    await started(servers.agent.run(task(verify_delay="600")))
    for name in ("agent", "verifier"):
        plane, body = servers.planes[name], {"checkpoint_id": "a", "deadline_ts": 4e9}
        assert not (await plane.call("status"))["report"]["ready"]
        assert (await plane.call("prepare", body | {"restarts": ["r"]}))["phase"] == "prepared"
        assert (await plane.call("commit", body | {"checkpoint_dir": str(tmp_path)}))["episode_ids"] == []
        await plane.call("resume", body)
        assert not (await plane.call("status"))["report"]["ready"]


@on_a_loop
async def test_while_closed_the_verifier_lets_only_a_replayable_verification_through():
    verifier = deploy().verifier
    seeded = await verifier(Request("/seed_session", {}, R))
    assert seeded.headers == {"x-ng-checkpoint-verify": "replay"}
    await verifier.close_admission()
    body = task() | {"response": {"output": []}}
    await verifier(Request("/verify", body, R, headers={CLOSE_FOLLOWS_HEADER: "1"}))
    waiting = [await started(verifier(Request(route, {}, R))) for route in ("/close_session", "/seed_session")]
    assert not any(each.done() for each in waiting) and verifier.report().counts == {"inflight": 0, "sessions": 1}
    await verifier.open_admission()
    await asyncio.gather(*waiting)
    await verifier(Request("/verify", body, R))
    assert verifier.report().counts["sessions"] == 0


@pytest.mark.parametrize("delay", ["model_delay", "verify_delay"])
@on_a_loop
async def test_a_retire_leaves_nothing_running_and_the_attempt_stale_until_it_is_forgotten(delay):
    servers, before = deploy(), asyncio.all_tasks()
    slow = PARAMS | {"metadata": {"model_delay": "600"}}
    work = [
        servers.agent.run(task(**{delay: "600"})),
        servers.agent(Request(RESPONSES, slow, Episode("direct"))),
        servers.model(Request(RESPONSES, slow, R)),
    ]
    running = [await started(each) for each in work]
    await controller(servers).retire([R, Episode("direct")])
    assert not servers.agent.states and not servers.verifier.states
    assert [await refusal(each) for each in running] == ["stale_attempt"] * 3
    assert asyncio.all_tasks() == before
    assert await refusal(servers.agent.run(task())) == "stale_attempt"
    await controller(servers).forget(["r"])
    assert (await servers.agent.run(task()))["reward"] == 1


def test_the_servers_need_no_web_framework():
    code = "import sys, specs.checkpoint.reference.deployment; print({'fastapi', 'httpx', 'uvicorn'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@on_a_loop
async def test_an_activation_that_starts_while_closed_parks_before_its_model_call():
    servers = deploy()
    transit = Transit(servers.agent, "dispatch", RESPONSES)
    run = await started(servers.agent.run(task()))
    await servers.agent.close_admission()
    await transit.release()
    assert servers.agent.ready()
    assert counts(servers) == (0, 0) and servers.agent.report().counts == {"sessions": 1, "at_boundary": 1}
    await servers.agent.open_admission()
    assert (await run)["reward"] == 1


@on_a_loop
async def test_a_seed_waits_through_checkpoints_and_a_restart_is_not_declared_during_one():
    servers = deploy(verifier_mode="restart_only")
    await servers.verifier.close_admission()
    run = await started(servers.agent.run(task()))
    await servers.verifier.open_admission()
    await servers.verifier.close_admission()
    await settle()
    assert servers.verifier.report().counts == {"inflight": 0, "sessions": 0} and counts(servers) == (0, 0)
    await servers.agent.close_admission()
    await servers.verifier.open_admission()
    await settle()
    assert servers.verifier.report().restarts == ["r"] and not servers.agent.report().restarts
    await servers.agent.open_admission()
    assert (await run)["reward"] == 1


@on_a_loop
async def test_a_restart_is_not_exported_whatever_the_scope():
    servers = deploy(verifier_mode="restart_only")
    await started(servers.agent.run(task(model_delay="600")))
    assert await servers.agent.export(None) == await servers.verifier.export(None) == []


@on_a_loop
async def test_a_model_call_that_waits_is_refused_if_its_attempt_is_marked_meanwhile():
    model = deploy().model
    await model.close_admission()
    call = await started(model(Request(RESPONSES, PARAMS, R)))
    model.marks.add(R)
    await model.open_admission()
    assert await refusal(call) == "stale_attempt"


@on_a_loop
async def test_a_retire_that_is_cut_short_blocks_is_not_exported_and_lets_the_cleanup_finish():
    servers, cleaned, may_clean = deploy(), [], asyncio.Event()

    async def slow_to_stop(request):
        try:
            await asyncio.Event().wait()
        finally:
            await may_clean.wait()
            cleaned.append(request.episode)

    servers.agent.model = slow_to_stop
    run = await started(servers.agent.run(task()))
    (await started(servers.agent.retire(R))).cancel()
    again = await started(servers.agent.retire(R))
    assert (servers.agent.report().blockers, await servers.agent.export(None)) == (["r"], [])
    may_clean.set()
    await again
    assert cleaned == [R] and servers.agent.ready() and await refusal(run) == "stale_attempt"
