import asyncio
import hmac
import io
import json
import socket
import subprocess
import sys
import time
from contextlib import asynccontextmanager

import httpx
import pytest
import uvicorn

from fsm import FencepostError
from specs.checkpoint.reference.http import MAX_BODY_BYTES, MAX_NESTING, Client, control_app
from specs.checkpoint.reference.log import Log
from specs.checkpoint.reference.wire import CODES, PREFIX, Refusal
from tests.specs.checkpoint.reference.planes import R0, Server, on_a_loop, until

TOKEN, URL = "s3cret-token", "http://127.0.0.1"
BODY = {"checkpoint_id": "A", "deadline_ts": 4e9}


def raw_client(endpoint, authorization=f"Bearer {TOKEN}", **settings):
    transport = httpx.ASGITransport(control_app(endpoint, TOKEN, **settings))
    headers = {} if authorization is None else {"authorization": authorization}
    return httpx.AsyncClient(transport=transport, base_url=URL + PREFIX, headers=headers)


@asynccontextmanager
async def listening(endpoint):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(control_app(endpoint, TOKEN), log_config=None, lifespan="off"))
        serving = asyncio.create_task(server.serve([listener]))
        try:
            async with Client(f"{URL}:{listener.getsockname()[1]}", TOKEN) as client:
                yield client
        finally:
            server.should_exit = True
            await serving


@on_a_loop
async def test_over_loopback_a_disconnect_cancels_a_prepare_and_the_log_has_no_token(tmp_path, caplog):
    server, text = Server([R0]), io.StringIO()
    async with listening(Log(text, 5).wrap("agent", server.plane)) as client:
        server.set_ready(False)
        waiting = asyncio.create_task(client.call("prepare", BODY))
        await until(lambda: not server.accepting)
        assert (await client.call("status"))["phase"] == "preparing"
        waiting.cancel()
        await until(lambda: server.accepting)
        server.set_ready(True)
        prepared = await client.call("prepare", BODY)
        assert (await client.call("commit", {**BODY, "checkpoint_dir": str(tmp_path)}))["episode_ids"] == ["r"]
    assert prepared["phase"] == "prepared"
    assert not [record for record in caplog.records if record.levelname == "ERROR"]

    header, *lines = map(json.loads, text.getvalue().splitlines())
    assert TOKEN not in text.getvalue()
    assert header == {"format": 1, "lease_grace_seconds": 5, "ordered": True}
    times = [line.pop("time") for line in lines]
    assert (times, {line.pop("participant") for line in lines}) == (sorted(times), {"agent"})
    assert [line["call"] for line in lines] == [1, 2, 2, 1, 3, 3, 4, 4]
    assert lines[3:6] == [
        {"call": 1, "cancelled": True},
        {"call": 3, "operation": "prepare", "body": BODY},
        {"call": 3, "reply": prepared},
    ]


@pytest.mark.parametrize("authorization", [None, "", TOKEN, f"bearer {TOKEN}", f"Bearer {TOKEN}x", b"Bearer \xff"])
@on_a_loop
async def test_the_body_is_checked_first_and_then_the_exact_token(authorization):
    server = Server()
    client = raw_client(server.plane, authorization)
    for response in (await client.get("/status"), await client.post("/prepare", json=BODY)):
        assert (response.status_code, response.json()["error"]["code"]) == (401, "unauthorized")
    response = await client.post("/prepare", json={**BODY, "surplus": 1})
    assert (response.status_code, response.json()["detail"][0]["loc"]) == (422, ["body", "surplus"])
    assert server.accepting


@on_a_loop
async def test_the_token_is_compared_in_constant_time(monkeypatch):
    monkeypatch.setattr(hmac, "compare_digest", lambda given, wanted: False)
    assert (await raw_client(Server().plane).get("/status")).status_code == 401


@pytest.mark.parametrize("token", ["", " a", "a\nb"])
def test_a_token_that_no_header_can_carry_is_refused(token):
    with pytest.raises(FencepostError, match="token"):
        control_app(Server().plane, token)


@pytest.mark.parametrize("url", ["127.0.0.1:80", "http://", "http://127.0.0.1:99999", "http://[::1"])
def test_a_malformed_address_is_refused(url):
    with pytest.raises(FencepostError, match="not the address of a server"):
        Client(url, TOKEN)


class Refuser:
    async def call(self, operation, body=None):
        return Refusal(body["checkpoint_id"], "why").body()


@pytest.mark.parametrize("later_codes", [False, True])
@on_a_loop
async def test_each_code_has_its_status_in_both_spellings_and_the_client_reads_both(later_codes):
    raw = raw_client(Refuser(), later_codes=later_codes)
    client = Client(URL, TOKEN, transport=httpx.ASGITransport(control_app(Refuser(), TOKEN, later_codes=later_codes)))
    for code, (later, status) in CODES.items():
        body = {**BODY, "checkpoint_id": code}
        response = await raw.post("/resume", json=body)
        assert (response.status_code, response.json()["error"]["code"]) == (status, later if later_codes else code)
        assert await client.call("resume", body) == {"error": {"code": code, "detail": "why"}}


@pytest.mark.parametrize(("later_codes", "code"), [(False, "stale_checkpoint"), (True, "checkpoint_stale")])
@on_a_loop
async def test_an_ended_id_gets_409_and_an_exception_a_plain_500(later_codes, code):
    server = Server()
    client = raw_client(server.plane, later_codes=later_codes)
    server.fail_once("close_admission")
    response = await client.post("/prepare", json=BODY)
    assert (response.status_code, response.text) == (500, "Internal Server Error")
    assert (await client.post("/resume", json=BODY)).json() == {"phase": "idle", "idempotent": True}
    response = await client.post("/prepare", json=BODY)
    assert (response.status_code, response.json()["error"]["code"]) == (409, code)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not JSON"),
        (b"\xff", "not JSON"),
        (b"9" * 5000, "not JSON"),
        (b"null", "must be a JSON object"),
        (b'{"deadline_ts": NaN}', "finite"),
        (b'{"\\ud800": 1}', "unknown field"),
        (b"[" * MAX_NESTING + b"]" * MAX_NESTING, "must be a JSON object"),
        (b"[" * (MAX_NESTING + 1) + b"]" * (MAX_NESTING + 1), "nested deeper than the limit of 64"),
        (b"[" * 1_000_000, "nested deeper than the limit of 64"),
    ],
    ids=lambda value: str(value)[:20],
)
@on_a_loop
async def test_a_malformed_body_gets_422_with_its_cause(content, cause):
    response = await raw_client(Server().plane).post("/prepare", content=content)
    assert response.status_code == 422
    assert cause in response.json()["detail"][0]["msg"]


@pytest.mark.parametrize(("headers", "megabytes"), [({}, 17), ({"content-length": str(MAX_BODY_BYTES + 1)}, 0)])
@on_a_loop
async def test_a_body_past_the_limit_is_refused_without_reading_on(headers, megabytes):
    sent = []

    async def endless():
        while True:
            sent.append(1)
            yield b" " * 2**20

    response = await raw_client(Server().plane).post("/prepare", content=endless(), headers=headers)
    assert (response.status_code, response.json()["error"]["code"], len(sent)) == (413, "too_large", megabytes)


@pytest.mark.parametrize(
    ("response", "code"),
    [
        (httpx.Response(404, json={"detail": "Not Found"}), "not_found"),
        (httpx.Response(422, json={"detail": []}), "invalid_request"),
        (httpx.Response(500, text="oops"), "internal_error"),
        (httpx.Response(200, text="<html>"), "internal_error"),
        (httpx.Response(200, json={"error": "no code"}), "internal_error"),
        (httpx.Response(202, json={"phase": "prepared"}), "internal_error"),
        (httpx.ConnectError("refused"), "unreachable"),
        (None, "unreachable"),
    ],
)
@on_a_loop
async def test_the_client_turns_anything_but_a_reply_into_an_error(monkeypatch, response, code):
    async def answer(request):
        if isinstance(response, Exception):
            raise response
        return response or await asyncio.Future()

    monkeypatch.setattr("specs.checkpoint.reference.client.PATIENCE_SECONDS", 0.01)
    client = Client(URL, TOKEN, transport=httpx.MockTransport(answer))
    assert (await client.call("prepare", {**BODY, "deadline_ts": time.time()}))["error"]["code"] == code


def test_the_plane_needs_no_web_framework_and_http_names_the_missing_extra():
    program = """
import sys
sys.modules.update(fastapi=None, httpx=None, starlette=None, uvicorn=None)
import fsm, specs.checkpoint.reference.adapter, specs.checkpoint.reference.log
try:
    import specs.checkpoint.reference.http
except fsm.FencepostError as error:
    print(error)
"""
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert output == 'HTTP needs httpx, which is not installed: pip install ".[http]"\n'
