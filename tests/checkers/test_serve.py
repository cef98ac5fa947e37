"""`fencepost serve`, as real processes on loopback."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import AsyncExitStack, contextmanager

import httpx
import pytest
from typer.testing import CliRunner

from checkers.cli import app
from fsm import FencepostError
from specs.checkpoint.reference.controller import Controller
from specs.checkpoint.reference.deployment import deploy
from specs.checkpoint.reference.http import Client
from specs.checkpoint.reference.serve import SERVERS
from specs.checkpoint.reference.wire import PREFIX, Episode
from tests.specs.checkpoint.reference.rollouts import on_a_loop, task

SERVE = [sys.executable, "-m", "checkers", "serve"]


@contextmanager
def serving(*options, **environment):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*SERVE, "--json", *options], env=os.environ | environment, **pipes) as process:
        try:
            yield process, json.loads(process.stdout.readline() or pytest.fail(process.stderr.read()))
        finally:
            process.kill()


def web():
    return httpx.AsyncClient(trust_env=False, timeout=None)


async def calls(http, served, server):
    return (await http.get(f"{served[server]}/counts")).json()


async def until_called(http, served, server, keys):
    while not (await calls(http, served, server)).keys() >= set(keys):
        await asyncio.sleep(0.01)


async def discover(stack, served):
    clients = {name: await stack.enter_async_context(Client(served[name], served["token"])) for name in SERVERS}
    return await Controller.discover(clients)


@pytest.mark.slow
@on_a_loop
async def test_rollouts_survive_two_kills_and_no_saved_reply_is_generated_again(tmp_path):
    cities = {f"{stage}.{city}": city for stage in ("model", "verify") for city in ("Paris", "Rome")}
    at = {stage: [key for key in cities if key.startswith(stage)] for stage in ("model", "verify")}
    async with AsyncExitStack() as stack, web() as http:

        def run(served, key, attempt, **delays):
            body = task(Episode(key, attempt).key, cities[key], **delays)
            return asyncio.create_task(http.post(f"{served['agent']}/run", json=body))

        with serving() as (process, served):
            control = await discover(stack, served)
            runs = [run(served, key, 0, model_delay="600") for key in at["model"]]
            runs += [run(served, key, 0, verify_delay="600") for key in at["verify"]]
            await until_called(http, served, "model", at["model"])
            await until_called(http, served, "verifier", at["verify"])
            first = await control.checkpoint("first", tmp_path / "first")
            process.kill()
            assert all(
                isinstance(end, httpx.TransportError) for end in await asyncio.gather(*runs, return_exceptions=True)
            )
        assert {episode.key for episode in first.scope} == {*at["model"], *at["verify"]}

        with serving() as (process, served):
            control = await discover(stack, served)
            restored = await control.restore("back", tmp_path / "first", first.scope)
            # One rollout gets its reply here, and is saved with it. The others are saved again unclaimed.
            moved = run(served, "model.Paris", 1, verify_delay="600")
            await until_called(http, served, "verifier", ["model.Paris-a1"])
            second = await control.checkpoint("second", tmp_path / "second", restored.replacements)
            assert await calls(http, served, "model") == {"model.Paris-a1": 1}
            process.kill()
            await asyncio.gather(moved, return_exceptions=True)

        with serving() as (_, served):
            await (await discover(stack, served)).restore("again", tmp_path / "second", second.scope)
            for key in (episode.rollout_id for episode in second.scope):
                for attempt in (0, 1):
                    stale = await run(served, key, attempt)
                    assert (stale.status_code, stale.json()["error"]["code"]) == (409, "stale_attempt")
                result = (await run(served, key, 2)).json()
                assert result == await deploy(checkpointing=False).agent.run(task(key, cities[key]))
                assert result["reward"] == (cities[key] == "Paris")
            assert await calls(http, served, "model") == {"model.Rome-a2": 1}
            assert await calls(http, served, "verifier") == {f"{key}-a2": 1 for key in at["model"] + at["verify"]}


@pytest.mark.parametrize("stop", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)])
@on_a_loop
async def test_the_options_reach_the_servers_and_a_signal_stops_them_cleanly(stop, tmp_path):
    log, token = tmp_path / "log.jsonl", "it's $secret"
    options = ["--log", str(log), "--lease-grace", "7", "--later-codes", "--skip-verification"]
    with serving(*options, FENCEPOST_TOKEN=token) as (process, served):
        async with web() as http, Client(served["agent"], token) as agent:
            status = subprocess.run(served["curl"] + " --noproxy '*'", shell=True, capture_output=True, check=True)
            assert json.loads(status.stdout)["phase"] == "idle"
            denied = await http.get(f"{served['agent']}{PREFIX}/status")
            assert denied.json()["error"]["code"] == "checkpoint_unauthorized"
            assert (await http.post(f"{served['agent']}/run", json=task("done"))).json()["verification_skipped"]
            run = asyncio.create_task(http.post(f"{served['agent']}/run", json=task(model_delay="600")))
            await until_called(http, served, "model", ["r"])
            await agent.call("prepare", {"checkpoint_id": "a", "deadline_ts": 4e9})
            assert (await agent.call("status"))["lease_expires_at"] == 4e9 + 7
            refused = await http.post(f"{served['agent']}/run", json=task("new"))
            assert refused.json()["error"]["code"] == "checkpoint_admission_closed"
            process.send_signal(stop)
            assert (await run).status_code == 503
        assert (process.communicate(timeout=30), process.returncode) == (("", ""), 0)
    entries = [json.loads(line) for line in log.read_text().splitlines()]
    assert [entry["operation"] for entry in entries if "operation" in entry] == ["status", "prepare", "status"]
    assert "secret" not in log.read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("options", "phase"), [([], "idle"), (["--fault", "prepare-reports-open-phase"], "prepared")])
@on_a_loop
async def test_the_served_fault_shows_the_reported_race(options, phase, tmp_path):
    a, b = ({"checkpoint_id": name, "deadline_ts": 4e9} for name in "AB")
    with serving(*options, "--no-replay-verify", "--wake-delay", "3") as (_, served):
        async with web() as http, Client(served["agent"], served["token"]) as agent:
            run = asyncio.create_task(http.post(f"{served['agent']}/run", json=task(verify_delay="600")))
            await until_called(http, served, "verifier", ["r"])
            first = asyncio.create_task(agent.call("prepare", a))
            while (await agent.call("status"))["phase"] != "preparing":
                pass
            await agent.call("resume", a)
            assert (await agent.call("prepare", b | {"restarts": ["r"]}))["phase"] == "prepared"
            assert (await first)["phase"] == phase
            assert (await agent.call("commit", a | {"checkpoint_dir": str(tmp_path)}))["error"][
                "code"
            ] == "stale_checkpoint"
            run.cancel()


@pytest.mark.slow
@on_a_loop
async def test_the_model_fronts_the_address_given_and_checkpointing_can_be_off():
    with serving() as (_, behind):
        scoring = '{"word_count_similarity_threshold": 0.5}'
        with serving("--model-url", behind["model"] + "/v1", "--no-checkpointing", "--scoring", scoring) as (_, front):
            async with web() as http:
                assert (await http.post(f"{front['agent']}/run", json=task(None))).json()["reward"] == 1
                body = task(None, "Paris Texas")
                body["expected_action"]["arguments"] = '{"city": "Paris France"}'
                assert (await http.post(f"{front['agent']}/run", json=body)).json()["reward"] == 0
                assert await calls(http, behind, "model") == {"": 2}
                assert (await http.get(f"{front['agent']}{PREFIX}/status")).status_code == 404


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--fault", "prepare-report-open-phase"], "did you mean 'prepare-reports-open-phase'"),
        (["--fault", "prepare-reports-open-phase", "--no-checkpointing"], "needs checkpointing"),
        (["--fault", "prepares-all-at-once"], "do not run (table controller)"),
        (["--fault", "prefix-ignores-digest"], "do not run (table model)"),
        (["--wake-delay", "nan"], "wake delay"),
        (["--lease-grace", "0"], "above 0"),
        (["--port", "65535"], "from 1 to 65533"),
        (["--token", " "], "control token"),
        (["--model-url", "localhost:8000"], "not a URL"),
        (["--model-name", "m"], "needs --model-url"),
        (["--scoring", "{"], "--scoring takes a JSON object"),
        (["--scoring", '{"allow_subsets": true}'], "did you mean 'allow_subset'"),
        (["--scoring", '{"allow_subset": "no"}'], "true or false"),
    ],
)
def test_bad_options_are_refused_with_their_cause_and_leave_an_older_log(options, cause, tmp_path):
    (log := tmp_path / "log.jsonl").write_text("older")
    error = CliRunner().invoke(app, ["serve", "--log", str(log), *options]).exception
    assert isinstance(error, FencepostError) and cause in str(error)
    assert log.read_text() == "older"


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"cannot listen on port {port}" in str(CliRunner().invoke(app, ["serve", "--port", str(port)]).exception)


@pytest.mark.parametrize("missing", ["fastapi", pytest.param("uvicorn", marks=pytest.mark.slow)])
def test_a_missing_extra_gets_one_line(missing):
    code = f"import sys; sys.modules[{missing!r}] = None; from checkers.cli import main; main()"
    ended = subprocess.run([sys.executable, "-c", code, "serve"], capture_output=True, text=True, timeout=60)
    assert ended.returncode == 2 and ended.stderr.count("\n") == 1 and "[http]" in ended.stderr
