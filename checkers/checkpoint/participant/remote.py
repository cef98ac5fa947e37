"""A checkpoint participant behind HTTP: a running server in real time, or an ASGI app. Needs the `http` extra."""

import asyncio
import contextlib
import os
import secrets
import sys
import time
from collections.abc import Callable
from typing import Any

from attrs import evolve

from checkers.checkpoint.participant.steering import Steering
from checkers.conformance import finding, harness
from checkers.conformance.binding import Binding, Scene, Unusable
from checkers.conformance.history import ANSWERS, REPLIES, SENTENCES, Violation, show
from checkers.conformance.play import Player
from checkers.conformance.script import Json, Script
from checkers.core.loading import built_in_specs
from checkers.core.result import Result
from checkers.core.signals import sigterm_as_interrupt

with built_in_specs():
    from specs.checkpoint.reference.client import Connection, bearer, server_url

from httpx import ASGITransport  # After the client, which says how to install it.

TOKEN = "FENCEPOST_TOKEN"
WAIT_SECONDS = 0.5  # after this long, a call is taken to be waiting, and the run goes on
CONNECT_SECONDS = 10.0


class Routes:
    """The control routes at a URL or of an app. Unlike the reference's client, this lets no wrong status pass."""

    def __init__(self, target: Any, lifespan: object = None) -> None:
        self._lifespan = lifespan  # or its task could be collected
        self.url, app = (server_url(target), None) if isinstance(target, str) else ("http://app", ASGITransport(target))
        token = os.environ.get(TOKEN)
        self.connection = Connection(self.url, bearer(token, TOKEN) if token else None, app, CONNECT_SECONDS)
        holder = target if hasattr(target, "set_ready") else getattr(target, "state", None)
        self.set_ready = getattr(holder, "set_ready", None)

    async def call(self, operation: str, body: Json) -> object:
        try:
            response, reply = await self.connection.control(operation, body)
        except ConnectionError as error:
            raise Unusable(f"cannot reach {self.url}: {error}") from None
        if response.status_code == 401:
            raise Unusable(f"{self.url} refused the token; put its control token in the variable {TOKEN}")
        if response.status_code == 404:
            advice = "is this a participant, and has it this operation?"
            raise Unusable(f"{response.url} does not exist; {advice}")
        coded = isinstance(reply, dict) and reply.get("error") is not None
        if reply is not None and coded == (response.status_code != 200):
            return reply
        # An exception is a plain 500, which the spec allows for some failures. Nothing else has a meaning.
        return {"error": {"code": "internal_error" if response.status_code == 500 else f"HTTP {response.status_code}"}}


async def connect(app: Any) -> Routes:
    """Run an app's startup, if it has one. Cancelling the loop's tasks shuts the app down."""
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
    return Routes(app, task)


class RealPlayer(Player):
    """One run against a `Server` that outlives it, with ids of its own."""

    control = False

    def run(self, script: Script) -> None:
        self.implementation, self.scene = self.target.routes, Scene(_prefix(), self.scene.directory)
        self.target.run(self, script)

    def jump(self, seconds: float) -> None:
        raise Unusable("this trace moves the clock, so it can be played only in process")

    async def settle(self) -> None:
        if tasks := [sent.task for sent in self.open]:
            await asyncio.wait(tasks, timeout=WAIT_SECONDS + self.target.slowness)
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
    """A target that is not made afresh. Each run leaves it idle."""

    def __init__(self, routes: Routes, runner: asyncio.Runner, binding: Binding) -> None:
        self.routes, self.runner, self.binding = routes, runner, binding
        self.opened: set[str] = set()  # the ids that have yet to be resumed
        self.patience = binding.patience  # also how long a call may stay open after its checkpoint has been resumed
        self.slowness = 0.0  # how long it took to close and open admission; calls that piled up would look hung
        self.marks = 0  # how many it had to begin with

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
            raise Violation(ANSWERS, f"{unanswered[0]} has no answer, {self.patience:g} s after its checkpoint ended")

    def measure_grace(self) -> float:
        """Open one checkpoint, to see how far its lease outlasts its deadline."""
        marks = self.runner.run(self._insist_on_idle()).get("retired_rollouts")
        self.marks = marks if type(marks) is int else 0
        name, began = f"{_prefix()}A", time.time()
        deadline = began + self.patience / 4  # a server that is not ready answers only then
        self.opened.add(name)
        self.runner.run(self._ask("prepare", {"checkpoint_id": name, "deadline_ts": deadline}))
        status = self.runner.run(self._ask("status", {}))
        self.runner.run(self.resume())
        self.slowness = (time.time() - began) * (status.get("phase") == "prepared")
        lease = status.get("lease_expires_at")
        if not isinstance(lease, int | float) or not 0 < lease - began < 1e12:
            raise Violation(REPLIES, f"after a prepare, status gave no lease: {show(self.binding.observed(status))}")
        return max(lease - deadline, 0)

    async def _ask(self, operation: str, body: Json) -> Json:
        try:
            reply = await asyncio.wait_for(self.routes.call(operation, body), self.patience)
        except TimeoutError:
            raise Violation(ANSWERS, f"{operation} has no answer after {self.patience:g} s") from None
        return reply if isinstance(reply, dict) else {}

    async def _insist_on_idle(self) -> Json:
        status = await self._ask("status", {})
        if status.get("phase") != "idle":
            seen = show(self.binding.observed(status))
            raise Unusable(f"{self.routes.url} must be idle, with no controller at work, but its status is {seen}")
        return status

    async def _end(self, player: Player, names: set[str]) -> list[str]:
        """Gives the calls that stay open."""
        player.stop()
        try:
            await self.resume()
            if tasks := [sent.task for sent in player.open]:
                await asyncio.wait(tasks, timeout=self.patience)
                self.opened |= names
                await self.resume()
        finally:
            unanswered = [sent.label for sent in player.open if sent.task.cancel()]
        return unanswered

    async def resume(self) -> None:
        """Resume each id until none is in the way of another, so that no late prepare can open it again."""
        names = self.opened
        for _ in range(3):
            bodies = [{"checkpoint_id": name, "deadline_ts": time.time() + self.patience} for name in sorted(names)]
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
                print(f"fencepost: {self.routes.url} may still be closed; resume {names}", file=sys.stderr)


def run(
    target: Any, bind: Callable[[float], Binding], setup: finding.Setup, work: Callable[[harness.Harness], None]
) -> Result:
    """`bind` gives the binding for a lease grace."""
    binding = bind(0.0)  # The options are checked before the server is touched.
    with contextlib.ExitStack() as stack:
        runner = stack.enter_context(asyncio.Runner(loop_factory=asyncio.new_event_loop))
        stack.enter_context(sigterm_as_interrupt())
        server = Server(Routes(target) if isinstance(target, str) else runner.run(connect(target)), runner, binding)
        stack.callback(lambda: runner.run(server.routes.connection.http.aclose()))
        stack.callback(server.leave)
        try:
            binding = bind(server.measure_grace())
            binding.initial = evolve(binding.initial, strangers=server.marks)
        except Violation as violation:
            return finding.result(binding, SENTENCES, [finding.observed(binding, (), violation, None)], runs=1)
        except KeyboardInterrupt:
            return finding.result(binding, SENTENCES, [], ["interrupted"], runs=0)
        return harness.run(RealPlayer, server, binding, setup, work, Steering)


def _prefix() -> str:
    return f"fencepost-{secrets.token_hex(6)}-"
