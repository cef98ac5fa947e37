"""The data plane over HTTP: a server's routes, and a Responses API as the model's backend. Needs the `http` extra."""

from collections import Counter

# Ahead of the libraries, since it says how to install them if they are missing.
from specs.checkpoint.reference import http  # isort: skip

import httpx
from fastapi import APIRouter, Request, Response
from starlette.requests import ClientDisconnect

from specs.checkpoint.reference import traffic
from specs.checkpoint.reference.bodies import BadBody
from specs.checkpoint.reference.client import Connection, bearer, server_url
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
            work = server(traffic.Request(route, body, episode, request.cookies, request.headers))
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


class ResponsesApi:
    """A model backend at a base URL, such as http://127.0.0.1:8000/v1. `model` fills in for requests that name none."""

    def __init__(self, url: str, *, model: str | None = None, api_key: str | None = None) -> None:
        address = httpx.URL(server_url(url, "the model's address is not a URL"))
        address = address.copy_with(path=address.path.rstrip("/").removesuffix("/responses") + "/responses")
        self._where = f"the model at {address.netloc.decode()}{address.path}"
        self._defaults = {"model": model} if model else {}
        authorization = bearer(api_key, "the model's API key") if api_key else None
        # A generation takes as long as it takes; a retire can stop it.
        self._connection = Connection(str(address), authorization, connect_seconds=30)

    async def __call__(self, params: Json) -> Json:
        try:
            response, reply = await self._connection.send("POST", "", self._defaults | params)
        except ConnectionError as error:
            raise Refusal("unreachable", f"{self._where} did not answer: {error}") from None
        if response.is_success and isinstance(reply, dict) and isinstance(reply.get("output"), list):
            return reply
        instead = f"HTTP {response.status_code}: {response.text:.500}"
        raise Refusal("unreachable", f"{self._where} gave no response but {instead}")

    async def aclose(self) -> None:
        await self._connection.http.aclose()
