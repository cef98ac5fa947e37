"""Calling a server over HTTP. This module needs httpx, from the `http` extra."""

import asyncio
import json
import time
from typing import Any, Final, Self
from urllib.parse import urlsplit

from fsm import FencepostError
from specs.checkpoint.reference.wire import PREFIX, UNCODED, Json, Refusal

try:
    import httpx
except ImportError:
    raise FencepostError('HTTP needs httpx, which is not installed: pip install ".[http]"') from None

PATIENCE_SECONDS: Final = 5.0  # how long after its deadline a client waits for a reply
_CODE_OF_STATUS: Final = {status: code for code, status in UNCODED.items() if status < 500}


class Connection:
    """JSON to and from the paths below a URL. Only connecting has a time limit, and only if one is given."""

    def __init__(
        self,
        url: str,
        authorization: bytes | None,
        transport: httpx.AsyncBaseTransport | None = None,
        connect_seconds: float | None = None,
    ) -> None:
        self.url = url
        self.http = httpx.AsyncClient(
            headers={b"authorization": authorization} if authorization else {},
            transport=transport,
            timeout=httpx.Timeout(None, connect=connect_seconds),
            # A waiting prepare must not hold back the resume that ends it; and uvicorn drops idle connections at 5 s.
            limits=httpx.Limits(max_connections=None, keepalive_expiry=1),
            trust_env=False,  # The token goes to this address, and to no proxy.
        )

    async def send(self, method: str, path: str, body: object) -> tuple[httpx.Response, Any]:
        """The response, and its JSON or None. Raises ConnectionError if there is no response."""
        content = None if method == "GET" else json.dumps(body)
        try:
            response = await self.http.request(
                method, self.url + path, content=content, headers={"content-type": "application/json"}
            )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise ConnectionError(str(error) or type(error).__name__) from None
        try:
            return response, response.json()
        except (ValueError, RecursionError):
            return response, None

    async def control(self, operation: str, body: Json | None) -> tuple[httpx.Response, Any]:
        return await self.send("GET" if operation == "status" else "POST", f"{PREFIX}/{operation}", body)


class Client:
    """A control plane at a URL. Error codes come back in the default spelling, whichever the server uses."""

    def __init__(self, url: str, token: str, *, transport: httpx.AsyncBaseTransport | None = None) -> None:
        self.url = server_url(url)
        self._connection = Connection(self.url, bearer(token), transport)

    async def call(self, operation: str, body: Json | None = None) -> Json:
        """Gives up 5 s after the body's deadline, or after 60 s without one, with the code `unreachable`."""
        deadline = (body or {}).get("deadline_ts")
        patience = max(0, deadline - time.time()) + PATIENCE_SECONDS if isinstance(deadline, int | float) else 60
        try:
            async with asyncio.timeout(patience):
                response, reply = await self._connection.control(operation, body)
        except TimeoutError:
            return Refusal("unreachable", f"{self.url} did not answer {operation} in {patience:.0f} s").body()
        except ConnectionError as error:
            return Refusal("unreachable", f"{self.url}: {error}").body()
        match reply:
            case {"error": {"code": str(code)} as refusal}:
                return Refusal(code, str(refusal.get("detail") or "")).body()
            case dict() if response.status_code == 200 and "error" not in reply:
                return reply
        code = _CODE_OF_STATUS.get(response.status_code, "internal_error")
        return Refusal(code, f"HTTP {response.status_code}: {response.text[:500]}").body()

    async def aclose(self) -> None:
        await self._connection.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()


def server_url(url: str, complaint: str = "") -> str:
    """The address that a server's routes are below."""
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("it must look like http://HOST:PORT")
        httpx.URL(url)
    except (ValueError, httpx.InvalidURL) as error:
        raise FencepostError(f"{complaint or f'{url!r} is not the address of a server'}: {error}") from None
    return url.rstrip("/").removesuffix(PREFIX)


def bearer(token: str, name: str = "the control token") -> bytes:
    if not token or token != token.strip() or not token.isprintable():
        raise FencepostError(f"{name} must be printable, not empty, and have no space at either end")
    return f"Bearer {token}".encode()
