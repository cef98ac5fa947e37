"""The data plane's routes, and the model in front of a Responses API."""

import asyncio
import json

import httpx
import pytest

from specs.checkpoint.reference.deployment import deploy
from specs.checkpoint.reference.serve import serve
from specs.checkpoint.reference.serve_http import ResponsesApi
from specs.checkpoint.reference.wire import Refusal
from tests.specs.checkpoint.reference.rollouts import on_a_loop, task


@on_a_loop
async def test_the_routes_carry_prefixes_headers_cookies_and_statuses():
    servers = deploy()
    async with servers, serve(servers) as served, httpx.AsyncClient(trust_env=False) as http:
        agent, model, verifier = served.urls.values()
        seeded = await http.post(f"{verifier}/ng-rollout/s-a1/seed_session", json={})
        assert (seeded.headers["x-ng-checkpoint-verify"], seeded.cookies["session"]) == ("replay", "s")
        body = task() | {"response": {"output": []}}
        for headers, sessions in [({"x-ng-checkpoint-close-follows": "1"}, 1), ({}, 0)]:
            verified = await http.post(f"{verifier}/ng-rollout/s-a1/verify", json=body, headers=headers)
            assert (verified.json()["category"], len(servers.verifier.states)) == ("NO_ACTION_FOUND", sessions)

        broken = task() | {"expected_action": task()["expected_action"] | {"arguments": "{"}}
        for url, content, status, cause in [
            (f"{agent}/ng-rollout/d/training-token-capture/v1/responses", '{"input": "\\ud800 é"}', 200, "\\ud800"),
            (f"{agent}/v1/responses", "{}", 400, "rollout_id_required"),
            (f"{model}/ng-rollout/-/v1/responses", "{}", 400, "invalid_rollout_id"),
            (f"{model}/v1/chat/completions", "{}", 404, "/v1/responses"),
            (f"{agent}/ng-control/v1/checkpoint/abort", "{}", 404, "no such control route"),
            (f"{agent}/run", "[]", 422, "JSON object"),
            (f"{agent}/run", "{", 422, "not JSON"),
            (f"{agent}/run", "[" * 99 + "]" * 99, 422, "nested deeper"),
            (f"{agent}/run", json.dumps(broken), 500, "expected arguments of 'weather' are not JSON"),
        ]:
            reply = await http.post(url, content=content)
            assert (reply.status_code, cause in reply.text) == (status, True), reply.text
        assert (await http.get(f"{agent}/counts")).status_code == 404


@on_a_loop
async def test_a_client_that_leaves_ends_its_run():
    servers = deploy()
    async with servers, serve(servers) as served, httpx.AsyncClient(trust_env=False) as http:
        run = asyncio.create_task(http.post(f"{served.urls['agent']}/run", json=task(model_delay="600")))
        while not servers.model.calls:
            await asyncio.sleep(0.01)
        run.cancel()
        while servers.agent.states:
            await asyncio.sleep(0.01)
        assert (await http.post(f"{served.urls['agent']}/run", json=task())).json()["reward"] == 1


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (b'200 OK\r\n\r\n{"output": []}', None),
        (b"200 OK\r\n\r\n<html>", "HTTP 200: <html>"),
        (b"429 Busy\r\n\r\nslow down", "HTTP 429: slow down"),
        (b"nonsense", "did not answer"),
    ],
)
@on_a_loop
async def test_the_backend_gets_the_key_and_the_model_and_its_failures_are_named(answer, cause):
    requests = []

    async def mock(reader, writer):
        requests.append(await reader.readuntil(b"}"))
        writer.write(b"HTTP/1.0 " + answer)
        writer.close()

    async with await asyncio.start_server(mock, "127.0.0.1", 0) as server:
        api = ResponsesApi(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1/", model="m", api_key="k")
        if cause:
            with pytest.raises(Refusal, match=cause):
                await api({"input": "Hi."})
        else:
            assert await api({"input": "Hi."}) == {"output": []}
        await api.aclose()
    (request,) = requests
    assert request.startswith(b"POST /v1/responses ") and b"authorization: Bearer k\r\n" in request
    assert request.endswith(b'{"model": "m", "input": "Hi."}')
