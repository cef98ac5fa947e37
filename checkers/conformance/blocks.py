"""`async with` as a pair of calls. A written test may hold a copy of this, so it uses only the standard library."""

import asyncio
import contextlib
import inspect
from collections.abc import Callable, Collection
from types import SimpleNamespace
from typing import Any


class NotABlock(TypeError):
    """An `acquire` has no `release`, and gives nothing for `async with` either."""


class Blocks:
    """Each block runs in a task of its own, since many locks must be released by the task that took them."""

    def __init__(self, opener: Callable[..., Any]) -> None:
        self.opener = opener
        self.items: list[object] = []  # what `as` has given
        self.inside: list[tuple[int, asyncio.Event, asyncio.Task[None]]] = []

    async def acquire(self, **arguments: object) -> int:
        """Enter a block. Gives the number of its item, in the order of their first use."""
        entered, ended, given = asyncio.Event(), asyncio.Event(), []

        async def block() -> None:
            try:
                if not hasattr(manager := self.opener(**arguments), "__aenter__"):
                    raise NotABlock(f"it gives a {type(manager).__name__}, which is not for `async with`")
                async with manager as item:
                    given.append(item)
                    entered.set()
                    await ended.wait()
            finally:
                entered.set()

        task = asyncio.create_task(block())
        try:
            await entered.wait()
        except asyncio.CancelledError:
            ended.set()
            if not given:
                task.cancel()
            await task
            raise
        if task.done():
            task.result()
        self.items += [] if any(item is given[0] for item in self.items) else given
        number = next(at for at, item in enumerate(self.items) if item is given[0])
        self.inside.append((number, ended, task))
        return number

    async def release(self, item: int | None = None) -> None:
        """Leave the oldest block, or the one that has this item."""
        if not (blocks := [each for each in self.inside if item in (None, each[0])]):
            raise LookupError("there is no block to leave")
        self.inside.remove(blocks[0])
        _, ended, task = blocks[0]
        ended.set()
        with contextlib.suppress(asyncio.CancelledError):  # a block that was cancelled as it ended has ended too
            await task


class WithBlocks(SimpleNamespace):
    """A subject's methods, and those of its blocks."""


def with_blocks(subject: Any, operations: Collection[str]) -> Any:
    """Where the subject has an `acquire` and no `release`, that gives something for `async with`, which serves both."""
    methods, blocks = {name: getattr(subject, name, None) for name in operations}, dict[str, Any]()
    for acquire, opener in methods.items():
        release = acquire.replace("acquire", "release", 1)
        if opener and methods.get(release, opener) is None and not inspect.iscoroutinefunction(opener):
            each = Blocks(opener)
            blocks |= {acquire: each.acquire, release: each.release}
    return WithBlocks(**methods | blocks) if blocks else subject
