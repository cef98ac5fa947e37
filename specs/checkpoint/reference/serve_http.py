"""The data plane over HTTP: a server's routes, and a Responses API as the model's backend. Needs the `http` extra."""

import json
from collections import Counter

# Ahead of the libraries, since it says how to install them if they are missing.
from specs.checkpoint.reference import http  # isort: skip

import httpx
from fastapi import APIRouter, Request, Response
from starlette.requests import ClientDisconnect

from fsm import FencepostError
from specs.checkpoint.reference import traffic
from specs.checkpoint.reference.bodies import BadBody
from specs.checkpoint.reference.wire import PREFIX, Json, Refusal

__all__ = ["ResponsesApi"]


def data_router(server: traffic.Send, calls: Counter[str] | None = None, *, later_codes: bool = False) -> APIRouter:
    """Every POST goes to `server`, so include this after any other routes. GET /counts gives `calls`."""

    async def post(request: Request) -> Response:
        try:
            if request.scope["path"].startswith(PREFIX):
                raise Refusal("not_found", "this server has no such control route")
            route, episode = traffic.split_path(request.scope["path"])
            if not isinstance(body := await http.read_json(request), dict):
                raise BadBody("", "the body must be a JSON object")
            work = _send(server, traffic.Request(route, body, episode, request.cookies, request.headers))
            reply = await http.while_connected(request, work)
        except Refusal as refusal:
            if refusal.code == "internal_error":  # The protocol gives it no code, but its cause helps.
                return http.json_response({"detail": refusal.detail}, refusal.status)
            return http.refusal_response(refusal, later_codes)
        except ClientDisconnect:
            return Response(status_code=http.CLIENT_GONE)
        response = http.json_response(reply.body)
        response.headers.update(reply.headers)
        for name, value in reply.cookies.items():
            response.set_cookie(name, value)
        return response

    async def get(request: Request) -> Response:
        if calls is None or request.scope["path"] != "/counts":
            return http.refusal_response(Refusal("not_found", "nothing answers a GET of this path"))
        return http.json_response(calls)

    router = APIRouter()
    router.add_api_route("/{path:path}", post, methods=["POST"])
    router.add_api_route("/{path:path}", get, methods=["GET"])
    return router


async def _send(server: traffic.Send, request: traffic.Request) -> traffic.Response:
    return await server(request)


class ResponsesApi:
    """A model backend at a base URL, such as http://127.0.0.1:8000/v1. `model` fills in for requests that name none."""

    def __init__(self, url: str, *, model: str | None = None, api_key: str | None = None) -> None:
        try:
            address = httpx.URL(url)
            if address.scheme not in ("http", "https") or not address.host:
                raise httpx.InvalidURL("it must begin with http:// or https:// and a host")
        except httpx.InvalidURL as error:
            raise FencepostError(f"the model's address is not a URL: {error}") from None
        if api_key and not (api_key.isascii() and api_key.isprintable() and api_key == api_key.strip()):
            raise FencepostError("the model's API key must be printable ASCII, with no space at either end")
        self._url = address.copy_with(path=address.path.rstrip("/").removesuffix("/responses") + "/responses")
        self._defaults = {"model": model} if model else {}
        self._http = httpx.AsyncClient(
            headers={"content-type": "application/json"} | ({"authorization": f"Bearer {api_key}"} if api_key else {}),
            timeout=httpx.Timeout(None, connect=30),  # A generation takes as long as it takes; a retire can stop it.
            limits=httpx.Limits(max_connections=None),
            trust_env=False,
        )

    async def __call__(self, params: Json) -> Json:
        where = f"the model at {self._url.netloc.decode()}{self._url.path}"
        try:
            response = await self._http.post(self._url, content=json.dumps(self._defaults | params))
            reply = response.json() if response.is_success else None
        except httpx.HTTPError as error:
            raise Refusal("unreachable", f"{where} did not answer: {str(error) or type(error).__name__}") from None
        except (ValueError, RecursionError):
            reply = None
        if not isinstance(reply, dict) or not isinstance(reply.get("output"), list):
            raise Refusal(
                "unreachable", f"{where} gave no response but HTTP {response.status_code}: {response.text:.500}"
            )
        return reply

    async def aclose(self) -> None:
        await self._http.aclose()
