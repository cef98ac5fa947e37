"""What a written test runs on. Each holds a copy of this, so it uses only the standard library."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import enum
import importlib
import inspect
import re
import selectors
import sys
import threading
import time
import types
from collections.abc import Awaitable, Callable, Iterator, Mapping
from pathlib import Path
from typing import Any
from unittest.mock import patch


class Clock(selectors.DefaultSelector):
    """Virtual time: a loop with this selector skips ahead instead of sleeping."""

    now, busy = 1000.0, 0

    def select(self, timeout: float | None = None) -> Any:
        self.busy = self.busy + 1 if timeout == 0 else 0
        for_threads = 0.05 if timeout != 0 and threading.active_count() > 1 else 0
        if not (ready := super().select(for_threads)) and (timeout != 0 or self.busy > 1000):
            self.skip(1e-5 + (0.01 if timeout == 0 else timeout or 0))
        return ready

    def skip(self, seconds: float) -> None:
        self.now += seconds


class Run:
    """The calls of one test, each in a task of its own."""

    def __init__(self) -> None:
        self.clock = Clock()
        self.subject: Any = None
        self.calls: list[asyncio.Task[object]] = []
        self.gate: contextvars.ContextVar[asyncio.Event | None] = contextvars.ContextVar("gate", default=None)

    async def make(self, make: Callable[..., Any]) -> Any:
        return await made if inspect.isawaitable(made := make(self.pause)) else made

    async def pause(self, *_: object, **__: object) -> None:
        if gate := self.gate.get():
            await gate.wait()

    def start(self, operation: str, body: dict[str, object], gate: asyncio.Event | None = None) -> "asyncio.Task[Any]":
        async def call() -> object:
            self.gate.set(gate)
            if callable(getattr(self.subject, "call", None)):
                return await self.subject.call(operation, body)
            if inspect.isawaitable(reply := getattr(self.subject, operation)(**body)):
                return await reply
            async with reply if hasattr(reply, "__aenter__") else contextlib.nullcontext(reply) as answer:
                return answer

        self.calls.append(asyncio.create_task(call()))
        return self.calls[-1]

    async def ticks(self, count: int) -> None:
        for _ in range(count):
            await asyncio.sleep(0)

    async def next_timer(self, within: float) -> None:
        await asyncio.sleep(1e-4)
        timers = [each.when() for each in vars(asyncio.get_running_loop())["_scheduled"] if not each.cancelled()]
        self.clock.skip(min([within, *(when + 1e-5 - self.clock.now for when in timers)]))

    def check(self, steps: Callable[..., Awaitable[None]], make: object, allowed: list[list[object]]) -> None:
        """Play the steps. Nothing may raise, and the calls must end in one of the allowed ways."""
        loop, errors, tasks = asyncio.SelectorEventLoop(self.clock), list[object](), []

        def track(loop: Any, work: Any, **options: Any) -> "asyncio.Task[Any]":
            tasks.append(asyncio.Task(work, loop=loop, **options))
            return tasks[-1]

        async def main() -> tuple[list[object], list[object]]:
            await steps(self, make)
            unseen = [task.exception() for task in tasks if getattr(task, "_log_traceback", False)]
            return [outcome(call) for call in self.calls], [*errors, *unseen]

        vars(loop)["_clock_resolution"] = 1e-9  # timers fire early by this much, which on Windows would be 16 ms
        loop.set_task_factory(track)
        loop.set_default_executor(Threads())
        loop.set_exception_handler(lambda _, report: errors.extend(filter(None, [report.get("exception")])))
        clocks: dict[str, Any] = {"sleep": self.clock.skip}
        for name, start in ("monotonic", 0), ("perf_counter", 0), ("time", 1.8e9):
            clocks[name] = lambda start=start: start + self.clock.now
            clocks[f"{name}_ns"] = lambda start=start: round((start + self.clock.now) * 1e9)
        real = {id(getattr(time, name)): clock for name, clock in clocks.items()}
        with contextlib.ExitStack() as stack:
            for title, module in list(sys.modules.items()):  # also where there is a `from time import ...`
                if title == "time" or title.partition(".")[0] not in sys.stdlib_module_names:
                    for name, value in list(getattr(module, "__dict__", {}).items()):
                        if id(value) in real:
                            stack.enter_context(patch.object(module, name, real[id(value)]))
            try:
                outcomes, raised = loop.run_until_complete(main())
            finally:
                for task in tasks:
                    task.cancel()
                loop.run_until_complete(asyncio.wait(tasks, timeout=1))
                loop.close()
        assert not raised, f"it raised {raised[0]!r}"
        assert any(fits(each, outcomes) for each in allowed), f"the calls ended as {outcomes}, which is not allowed"


class Threads(concurrent.futures.ThreadPoolExecutor):
    """A job that stays blocked must not keep the process from ending."""

    def submit(self, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> "concurrent.futures.Future[Any]":
        future: concurrent.futures.Future[Any] = concurrent.futures.Future()

        def work() -> None:
            try:
                future.set_result(job(*args, **kwargs))
            except BaseException as error:
                future.set_exception(error)

        future.set_running_or_notify_cancel()
        threading.Thread(target=work, daemon=True).start()
        return future


@contextlib.contextmanager
def loaded(adapter: str, folders: list[str]) -> Iterator[dict[str, Any]]:
    """The adapter's names. Modules that other tests took from other folders must not stand in for those in these."""
    roots = [(Path(__file__).parent / folder).resolve() for folder in folders]
    packages = [each.parent for root in roots for each in root.glob("*/__init__.py")]
    ours = {each.stem: each for each in [*packages, *(each for root in roots[::-1] for each in root.glob("*.py"))]}
    hidden = {}
    for title, module in list(sys.modules.items()):
        place, file = ours.get(top := title.partition(".")[0]), getattr(module, "__file__", None)
        if place and file and top not in sys.stdlib_module_names and not Path(file).resolve().is_relative_to(place):
            hidden[title] = sys.modules.pop(title)
    with patch.object(sys, "path", [*map(str, roots), *sys.path]):
        try:
            if adapter.startswith("./"):
                sys.modules["adapter_under_test"] = module = types.ModuleType("adapter_under_test")
                module.__file__ = str(roots[0] / adapter)
                exec(compile(Path(module.__file__).read_bytes(), module.__file__, "exec"), vars(module))
            else:
                module = importlib.import_module(adapter)
            yield vars(module)
        finally:
            sys.modules.update(hidden)


def outcome(call: "asyncio.Task[object]") -> object:
    if not call.done() or call.cancelled():
        return "cancelled" if call.done() else "waiting"
    return {"raised": call.exception()} if call.exception() else {"answer": call.result()}


def fits(expected: object, actual: Any) -> bool:
    """`...` stands for anything, an enum goes by its name, and a record may have more fields."""
    if isinstance(expected, dict):
        if not isinstance(actual, Mapping):
            fields = {name: getattr(actual, name) for name in expected if hasattr(actual, name)}
            kind = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(actual).__name__).lower()
            actual = {"kind": kind, **fields}
        return all(any(fits(name, k) and fits(value, v) for k, v in actual.items()) for name, value in expected.items())
    if isinstance(expected, list):
        if not isinstance(actual, list | tuple | set | frozenset) or len(actual) != len(expected):
            return False
        if isinstance(actual, set | frozenset):
            return all(any(fits(each, item) for item in actual) for each in expected)
        return all(map(fits, expected, actual))
    actual = actual.name.lower() if isinstance(actual, enum.Enum) else actual
    return expected is ... or (expected == actual and isinstance(expected, bool) == isinstance(actual, bool))
