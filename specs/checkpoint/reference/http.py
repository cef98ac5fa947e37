"""A control plane behind HTTP. This module needs the `http` extra."""

import asyncio
import hmac
import json
from collections.abc import Awaitable, Callable
from typing import Any, Final, TypeVar

from fsm import FencepostError
from specs.checkpoint.reference.bodies import OPERATIONS, BadBody, parse
from specs.checkpoint.reference.client import Client, bearer
from specs.checkpoint.reference.wire import PREFIX, Endpoint, Json, Refusal

try:
    from fastapi import APIRouter, FastAPI, Request, Response
    from starlette.requests import ClientDisconnect
except ImportError as error:
    raise FencepostError(f'HTTP needs {error.name}, which is not installed: pip install ".[http]"') from None

__all__ = ["Client", "control_app", "control_router"]

T = TypeVar("T")

MAX_BODY_BYTES: Final = 16 * 1024 * 1024
MAX_NESTING: Final = 64
CLIENT_GONE: Final = 499


def control_app(plane: Endpoint, token: str, *, later_codes: bool = False) -> FastAPI:
    """An ASGI app with only the control routes."""
    app = FastAPI(openapi_url=None)
    app.include_router(control_router(plane, token, later_codes=later_codes))
    return app


def control_router(plane: Endpoint, token: str, *, later_codes: bool = False) -> APIRouter:
    """The control routes, to include in a server's own app."""
    authorization = bearer(token)

    async def answer(operation: str, request: Request) -> Json:
        body = None
        if operation != "status":
            body = await read_json(request)
            parse(operation, body)  # Upstream, too, checks the body before the token.
        if not hmac.compare_digest(request.headers.get("authorization", "").encode("latin-1"), authorization):
            raise Refusal("unauthorized", "send the header `Authorization: Bearer <token>`")
        call = plane.call(operation, body)
        return await (while_connected(request, call) if operation == "prepare" else call)

    def route(operation: str) -> Callable[[Request], Awaitable[Response]]:
        async def handle(request: Request) -> Response:
            try:
                reply = await answer(operation, request)
            except Refusal as refusal:
                return refusal_response(refusal, later_codes)
            except ClientDisconnect:
                return Response(status_code=CLIENT_GONE)
            if "error" in reply:
                return refusal_response(Refusal(reply["error"]["code"], reply["error"].get("detail", "")), later_codes)
            return json_response(reply)

        return handle

    router = APIRouter(prefix=PREFIX)
    for operation in OPERATIONS:
        method = "GET" if operation == "status" else "POST"
        router.add_api_route(f"/{operation}", route(operation), methods=[method], name=operation)
    return router


def json_response(value: object, status: int = 200) -> Response:
    """Escaped to ASCII, since a request's text may hold a lone surrogate, which UTF-8 cannot carry."""
    return Response(json.dumps(value), status, media_type="application/json")


def refusal_response(refusal: Refusal, later_codes: bool = False) -> Response:
    if isinstance(refusal, BadBody):
        where = ["body", refusal.field] if refusal.field else ["body"]
        return json_response({"detail": [{"type": "value_error", "loc": where, "msg": refusal.cause}]}, 422)
    if refusal.code == "internal_error":
        return Response("Internal Server Error", 500, media_type="text/plain")
    return json_response(refusal.body(later_codes), refusal.status)


async def read_json(request: Request) -> Any:
    """A request's body, within the limits on size and nesting. Raises `Refusal`."""
    too_large = Refusal("too_large", f"the body is larger than the limit of {MAX_BODY_BYTES} bytes")
    too_deep = BadBody("", f"the body is nested deeper than the limit of {MAX_NESTING} levels")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and float(declared) > MAX_BODY_BYTES:
        raise too_large
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        if len(data) > MAX_BODY_BYTES:
            raise too_large
    try:
        value = json.loads(data)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise BadBody("", f"the body is not JSON: {error}") from None
    level = [value]
    for _ in range(MAX_NESTING):
        inner = (each.values() if type(each) is dict else each for each in level if type(each) in (dict, list))
        level = [item for items in inner for item in items if type(item) in (dict, list)]
        if not level:
            return value
    raise too_deep


async def while_connected(request: Request, work: Awaitable[T]) -> T:
    """Do the work for a request whose body has been read. If the client leaves, cancel it: `ClientDisconnect`."""

    async def disconnect() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    working, leaving = asyncio.ensure_future(work), asyncio.create_task(disconnect())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
    finally:
        leaving.cancel()
        if working.cancel():
            await asyncio.wait([working])
    if working.cancelled():
        raise ClientDisconnect
    return working.result()
