"""A checkpoint participant behind HTTP: a running server in real time, or an ASGI app. Needs the `http` extra."""

import asyncio
import contextlib
import os
import secrets
import signal
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from checkers.checkpoint.binding import PREFIX, Checkpoint
from checkers.conformance.binding import Binding, Scene
from checkers.conformance.history import ANSWERS, REPLIES, Violation, show
from checkers.conformance.play import Player, Unusable
from checkers.conformance.script import Json, Script
from fsm import FencepostError

try:
    import httpx
except ImportError:
    raise FencepostError('HTTP needs httpx, which is not installed: pip install ".[http]"') from None

TOKEN = "FENCEPOST_TOKEN"
WAIT_SECONDS = 0.5  # after this long, a call is taken to be waiting, and the run goes on
HANG_SECONDS = 10.0  # how long a call may stay open after its checkpoint has been resumed


class Client:
    """Calls to the control routes. Concurrent calls get connections of their own."""

    def __init__(self, url: str, app: Any = None) -> None:
        token = os.environ.get(TOKEN, "")
        if not (token.isascii() and token.isprintable()) or token != token.strip():
            raise FencepostError(f"{TOKEN} must be printable ASCII, with no space at either end")
        self.url = url.rstrip("/").removesuffix(PREFIX)
        self.http = httpx.AsyncClient(
            headers={"authorization": f"Bearer {token}"} if token else {},
            transport=httpx.ASGITransport(app) if app else None,
            timeout=httpx.Timeout(None, connect=HANG_SECONDS),
            limits=httpx.Limits(max_connections=None, keepalive_expiry=1),
            trust_env=False,  # The token goes to this address, and to no proxy.
        )

    async def call(self, operation: str, body: Json) -> object:
        url = f"{self.url}{PREFIX}/{operation}"
        try:
            response = await (self.http.get(url) if operation == "status" else self.http.post(url, json=body))
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise Unusable(f"cannot reach {self.url}: {str(error) or type(error).__name__}") from None
        if response.status_code == 401:
            raise Unusable(f"{self.url} refused the token; put its control token in the variable {TOKEN}")
        if response.status_code == 404:
            raise Unusable(f"{url} does not exist; is this a participant, and has it this operation (--operations)?")
        try:
            reply = response.json()
        except (ValueError, RecursionError):
            reply = None
        coded = isinstance(reply, dict) and reply.get("error") is not None
        if reply is not None and coded == (response.status_code != 200):
            return reply
        # An exception is a plain 500, which the spec allows for some failures. Nothing else has a meaning.
        return {"error": {"code": "internal_error" if response.status_code == 500 else f"HTTP {response.status_code}"}}


async def in_process(app: Any, binding: Binding) -> Client:
    """A client for an app that `make` gave. Its `set_ready` is the app's, or that of the app's `state`."""
    if not isinstance(binding, Checkpoint):
        raise Unusable("only the checkpoint protocol has routes; for another spec, give an object with `call`")
    await _start(app)
    client = Client("http://app", app)
    if set_ready := getattr(app, "set_ready", None) or getattr(getattr(app, "state", None), "set_ready", None):
        client.set_ready = set_ready  # type: ignore[attr-defined]
    return client


async def _start(app: Any) -> "asyncio.Task[None]":
    """Run an app's startup, if it has one. Cancelling the task shuts the app down."""
    inbox: asyncio.Queue[Json] = asyncio.Queue()
    outbox: asyncio.Queue[Json] = asyncio.Queue()

    async def receive() -> Json:
        try:
            return await inbox.get()
        except asyncio.CancelledError:
            return {"type": "lifespan.shutdown"}

    async def live() -> None:
        # By the ASGI specification, an app that has no lifespan says so by raising.
        with contextlib.suppress(Exception):
            await app({"type": "lifespan", "asgi": {"version": "3.0"}, "state": {}}, receive, outbox.put)
        outbox.put_nowait({"type": "ended"})

    inbox.put_nowait({"type": "lifespan.startup"})
    task = asyncio.create_task(live())
    if (message := await outbox.get())["type"] == "lifespan.startup.failed":
        raise Unusable(f"the app failed to start: {message.get('message', '')}")
    return task


class RealPlayer(Player):
    """One run against a server that outlives it."""

    def jump(self, seconds: float) -> None:
        raise Unusable("this trace moves the clock, so it can be played only in process")

    async def settle(self) -> None:
        if tasks := [sent.task for sent in self.open]:
            await asyncio.wait(tasks, timeout=WAIT_SECONDS)
        self.check()

    async def rest(self) -> None:
        """Besides, a lease that has run out must be seen to end."""
        await super().rest()
        since = time.time()
        while not self.open and self.history.restless(since - self.binding.patience):
            if time.time() > since + self.binding.patience or not self.binding.probe:
                await asyncio.sleep(max(since + self.binding.patience - time.time(), 0))
                self.history.quiet(since - self.binding.patience, time.time(), {})
                return await super().rest()
            await asyncio.sleep(0.05)
            await super().rest()


class Server:
    """A target that is not made afresh. Each run has ids of its own, and leaves the server idle."""

    control = False

    def __init__(self, client: Client, runner: asyncio.Runner, binding: Binding) -> None:
        self.client, self.runner, self.binding = client, runner, binding
        self.opened: set[str] = set()  # the ids that have yet to be resumed

    def player(self, directory: Path, fired: set[str], succeeded: set[str]) -> Player:
        player = RealPlayer(self.binding, Scene(_prefix(), directory), fired, succeeded)
        player.implementation = self.client
        return player

    def run(self, player: Player, script: Script) -> None:
        if any(action.operation not in ("prepare", "renew", "commit", "resume", "status") for action in script):
            raise Unusable("this trace does more than prepare, renew, commit and resume, so it plays only in process")
        self.runner.run(self._insist_on_idle())
        names = {player.scene.prefix + each.body["checkpoint_id"] for each in script if "checkpoint_id" in each.body}
        self.opened |= names
        try:
            self.runner.run(player.play(script))
        finally:
            unanswered = self.runner.run(self._end(player, names))
        if unanswered:
            raise Violation(ANSWERS, f"{unanswered[0]} has no answer, {HANG_SECONDS:g} s after its checkpoint ended")

    def measure_grace(self) -> float:
        """Open one checkpoint, to see how far its lease outlasts its deadline."""
        self.runner.run(self._insist_on_idle())
        name, deadline = f"{_prefix()}A", time.time()
        self.opened.add(name)
        self.runner.run(self._ask("prepare", {"checkpoint_id": name, "deadline_ts": deadline + 2}))
        status = self.runner.run(self._ask("status", {}))
        self.runner.run(self.resume())
        lease = status.get("lease_expires_at")
        if not isinstance(lease, int | float) or not 0 < lease - deadline < 1e12:
            raise Violation(REPLIES, f"after a prepare, status gave no lease: {show(self.binding.observed(status))}")
        return max(lease - (deadline + 2), 0)

    async def _ask(self, operation: str, body: Json) -> Json:
        try:
            reply = await asyncio.wait_for(self.client.call(operation, body), HANG_SECONDS)
        except TimeoutError:
            raise Violation(ANSWERS, f"{operation} has no answer after {HANG_SECONDS:g} s") from None
        return reply if isinstance(reply, dict) else {}

    async def _insist_on_idle(self) -> None:
        status = await self._ask("status", {})
        if status.get("phase") != "idle":
            seen = show(self.binding.observed(status))
            raise Unusable(f"{self.client.url} must be idle, with no controller at work, but its status is {seen}")

    async def _end(self, player: Player, names: set[str]) -> list[str]:
        """Gives the calls that stay open."""
        player.stop()
        try:
            await self.resume()
            if tasks := [sent.task for sent in player.open]:
                await asyncio.wait(tasks, timeout=HANG_SECONDS)
                self.opened |= names
                await self.resume()
        finally:
            unanswered = [sent.label for sent in player.open if sent.task.cancel()]
        return unanswered

    async def resume(self) -> None:
        """Resume each id until none is in the way of another, so that no late prepare can open it again."""
        names = self.opened
        for _ in range(3):
            bodies = [{"checkpoint_id": name, "deadline_ts": time.time() + HANG_SECONDS} for name in sorted(names)]
            try:
                if not any([(await self._ask("resume", body)).get("error") for body in bodies]):
                    self.opened = set()
                    return
            except (Unusable, Violation):
                break

    def leave(self) -> None:
        """The last chance to resume, for instance if an interrupt came in the middle of doing so."""
        try:
            self.runner.run(self.resume())
        finally:
            if names := ", ".join(sorted(self.opened)):
                print(f"fencepost: {self.client.url} may still be closed; resume {names}", file=sys.stderr)


@contextlib.contextmanager
def server(target: Any, binding: Binding) -> Iterator[Server]:
    """The server at a URL, or an ASGI app that exists already. Within this, SIGTERM acts as Ctrl-C does."""
    with contextlib.ExitStack() as stack:
        runner = stack.enter_context(asyncio.Runner(loop_factory=asyncio.new_event_loop))
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, _interrupt))
        client = Client(target) if isinstance(target, str) else Client("http://app", target)
        stack.callback(lambda: runner.run(client.http.aclose()))
        if not isinstance(target, str):
            runner.run(_start(target))
        stack.callback((live := Server(client, runner, binding)).leave)
        yield live


def _interrupt(number: int, frame: Any) -> None:
    handler = signal.getsignal(signal.SIGINT)
    (handler if callable(handler) else signal.default_int_handler)(number, frame)


def _prefix() -> str:
    return f"fencepost-{secrets.token_hex(6)}-"
