"""One process of the agent under test, with the harness at the other end of all that it sends and is sent."""

import asyncio
import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from attrs import define, field

from checkers.checkpoint.agent import wire
from checkers.checkpoint.agent.wire import Command
from checkers.conformance.binding import Unusable
from checkers.conformance.script import Json
from checkers.core.evidence import blame


class CallFailed(ConnectionError):
    """What `send` raises: the harness made the call fail, or a self-dispatch was refused."""


@define(eq=False)
class Request:
    """What the harness has sent the agent. `seen` is the part of the `reply` that is compared."""

    number: int
    operation: str
    label: str
    body: Json
    path: str  # empty for a control call
    task: "asyncio.Task[None]" = field(init=False)
    reply: Any = None
    seen: Json | None = None
    cancelled: bool = False

    @property
    def is_open(self) -> bool:
        return self.seen is None and not self.cancelled


@define(eq=False)
class Call:
    """What the agent has sent. A self-dispatch becomes a request when it is delivered."""

    number: int
    command: Command
    path: str
    body: Json
    outcome: "asyncio.Future[Json]"
    delivered: Request | None = None

    @property
    def kind(self) -> str:
        return wire.KINDS[type(self.command)]


class Watcher(Protocol):
    def number(self) -> int: ...

    def guarded(self, process: "Process", work: Callable[[], None]) -> None:
        """Do the work unless the run or the process is over. What it raises ends the run."""

    def answered(self, request: Request) -> None: ...

    def called(self, call: Call) -> None: ...

    def cancelled(self, call: Call, again: bool) -> None: ...

    def finished(self, call: Call) -> None:
        """A call that the agent cancelled has ended."""


class Process:
    """A crash just leaves it behind: nothing that it sends is answered or looked at again, so no cleanup runs."""

    def __init__(self, watcher: Watcher) -> None:
        self.watcher = watcher
        self.adapter: Any = None
        self.requests: list[Request] = []
        self.calls: list[Call] = []
        self.slow_to_end: asyncio.Event | None = None  # what a cancelled call waits for, as a slow cleanup would
        self.ending: list[Call] = []

    async def start(self, make: Callable[..., Any], options: Json) -> None:
        try:
            made = make(self.send, **options)
            self.adapter = await asyncio.wait_for(made, 3600) if inspect.isawaitable(made) else made
        except (Exception, SystemExit) as error:
            raise Unusable(f"cannot make the agent with `make(send)`: {blame(error)}") from error
        for method in "call(operation, body)", "post(path, body)":
            if not callable(getattr(self.adapter, method.partition("(")[0], None)):
                raise Unusable(f"`make` gave a {type(self.adapter).__name__}, which has no method `{method}`")

    def request(self, operation: str, label: str, body: Json, path: str = "") -> Request:
        self.requests.append(Request(self.watcher.number(), operation, label, copy.deepcopy(body), path))
        return self.requests[-1]

    def deliver(self, *requests: Request) -> None:
        """Each is sent as soon as the one before it is answered."""

        async def in_turn() -> None:
            for request in requests:
                await self._ask(request)

        requests[0].task = asyncio.create_task(in_turn())

    async def _ask(self, request: Request) -> None:
        method = self.adapter.post if request.path else self.adapter.call
        try:
            request.reply = await method(request.path or request.operation, request.body)
        except (Exception, SystemExit, asyncio.CancelledError) as error:  # On the wire, each is a plain 500.
            request.reply = {"error": blame(error)}

        def read() -> None:
            request.seen = wire.read_reply(request.operation, request.reply)
            self.watcher.answered(request)

        if not request.cancelled:
            self.watcher.guarded(self, read)

    async def send(
        self,
        server: str,
        path: str,
        body: Json,
        headers: Mapping[str, str] | None = None,
        cookies: Mapping[str, str] | None = None,
    ) -> Json:
        """What `make` is given."""
        outcome: asyncio.Future[Json] = asyncio.get_running_loop().create_future()

        def read() -> None:
            command = wire.read_call(server, path, body, headers or {}, cookies or {})
            self.calls.append(Call(self.watcher.number(), command, path, copy.deepcopy(body), outcome))
            self.watcher.called(self.calls[-1])

        self.watcher.guarded(self, read)
        try:
            return await outcome
        except asyncio.CancelledError:
            if outcome.cancelled():
                for call in [each for each in self.calls if each.outcome is outcome]:
                    await self._end(call)
            raise

    async def _end(self, call: Call) -> None:
        self.watcher.guarded(self, lambda: self.watcher.cancelled(call, again=False))
        if self.slow_to_end:
            self.ending.append(call)
            try:
                await self.slow_to_end.wait()
            except asyncio.CancelledError:
                self.watcher.guarded(self, lambda: self.watcher.cancelled(call, again=True))
            self.ending.remove(call)
        self.watcher.guarded(self, lambda: self.watcher.finished(call))
