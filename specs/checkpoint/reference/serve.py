"""A deployment's three servers on loopback. This module needs the `http` extra."""

import asyncio
import secrets
import shlex
import socket
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from os import PathLike

# Ahead of the libraries, since it says how to install them if they are missing.
from specs.checkpoint.reference import http  # isort: skip

from attrs import frozen
from fastapi import FastAPI
from starlette.types import ASGIApp, Receive, Scope, Send

from fsm import FencepostError
from specs.checkpoint.reference.client import bearer
from specs.checkpoint.reference.deployment import Deployment
from specs.checkpoint.reference.log import Log
from specs.checkpoint.reference.serve_http import data_router
from specs.checkpoint.reference.wire import PREFIX, Endpoint

try:
    import uvicorn
except ImportError:
    raise FencepostError('serving needs uvicorn, which is not installed: pip install ".[http]"') from None

__all__ = ["Served", "serve"]

HOST = "127.0.0.1"
SERVERS = ("agent", "model", "verifier")


@frozen
class Served:
    """Where the servers listen, by name, and the token of their control routes if they have any."""

    urls: Mapping[str, str]
    token: str | None

    @property
    def curl(self) -> str:
        """A shell command to try."""
        if self.token is None:
            return shlex.join(["curl", "-d", '{"input": "Hello."}', f"{self.urls['agent']}/v1/responses"])
        return shlex.join(["curl", "-H", f"Authorization: Bearer {self.token}", f"{self.urls['agent']}{PREFIX}/status"])


@asynccontextmanager
async def serve(
    deployment: Deployment,
    *,
    port: int = 0,
    token: str | None = None,
    later_codes: bool = False,
    log: str | PathLike[str] | None = None,
) -> AsyncIterator[Served]:
    """Serve on `port` and the two after it, or on free ports. On leaving, requests in flight get a 503."""
    if not 0 <= port <= 65536 - len(SERVERS):
        raise FencepostError(f"the first of {len(SERVERS)} ports must be from 1 to {65536 - len(SERVERS)}, not {port}")
    token = secrets.token_hex(16) if token is None else token
    with ExitStack() as stack:
        sockets = [stack.enter_context(_listen(port and port + offset)) for offset in range(len(SERVERS))]
        ports = {name: each.getsockname()[1] for name, each in zip(SERVERS, sockets, strict=True)}
        planes: dict[str, Endpoint] = dict(deployment.planes)
        if log is not None:
            if not planes:
                raise FencepostError("with checkpointing off there are no control calls to log")
            bearer(token)  # It refuses a bad token, before an older log is replaced.
            recorder = stack.enter_context(_recording(log, deployment.planes["agent"].state.grace))
            planes = {name: recorder.wrap(name, plane) for name, plane in planes.items()}

        apps = {}
        for name in SERVERS:
            server = getattr(deployment, name)
            app = apps[ports[name]] = FastAPI(openapi_url=None)
            if planes:
                app.include_router(http.control_router(planes[name], token, later_codes=later_codes))
            app.include_router(data_router(server, getattr(server, "calls", None), later_codes=later_codes))

        web = _Web(apps)
        serving = asyncio.create_task(web.serve(sockets))
        try:
            yield Served({name: f"http://{HOST}:{number}" for name, number in ports.items()}, token if planes else None)
        finally:
            await web.stop(serving)


@contextmanager
def _recording(path: str | PathLike[str], lease_grace_seconds: float) -> Iterator[Log]:
    """A log that stopped early would pass `validate` with calls unchecked, so it is an error."""
    with open(path, "w", encoding="utf-8") as file:
        log = Log(file, lease_grace_seconds)
        yield log
        if log.error:
            with suppress(OSError):
                file.close()
            raise FencepostError(f"the log {path} lacks the later calls: {log.error.strerror}")


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((HOST, port), backlog=2048)
    except OSError as error:
        raise FencepostError(f"cannot listen on port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _Web(uvicorn.Server):
    """One web server with an app on each port. It leaves signals to its caller."""

    def __init__(self, apps: Mapping[int, ASGIApp]) -> None:
        config = uvicorn.Config(
            self._answer,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=5,
        )
        super().__init__(config)
        self._apps = apps
        self._requests: set[asyncio.Future[None]] = set()
        self._stopping = False

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not self._stopping:
            request = asyncio.ensure_future(self._apps[scope["server"][1]](scope, receive, send))
            self._requests.add(request)
            request.add_done_callback(self._requests.remove)
            await asyncio.wait([request])
            if not request.cancelled():
                return request.result()
        await http.json_response({"detail": "the server is stopping"}, 503)(scope, receive, send)

    async def stop(self, serving: asyncio.Task[None]) -> None:
        """A parked rollout would wait for ever, so end the requests rather than wait for them."""
        self._stopping = True
        for request in self._requests:
            request.cancel()
        while not self.started and not serving.done():  # If told to exit any sooner, uvicorn leaves its sockets open.
            await asyncio.sleep(0)
        self.should_exit = True
        await serving
