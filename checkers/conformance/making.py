"""From the user's `make` to an implementation that can be called."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

from checkers.conformance.binding import Binding, Unusable
from checkers.conformance.play import Pause
from checkers.core.evidence import blame


async def build(make: Callable[..., Any], binding: Binding, connect: Callable[[Any], Any], pause: Pause) -> Any:
    """What `make` gives. It is called on the running loop, and may be async. `connect` is for an ASGI app."""
    try:
        made = make(*binding.arguments(), pause)
        if inspect.isawaitable(made):
            made = await asyncio.wait_for(made, 3600)
    except (Exception, SystemExit) as error:
        raise Unusable(f"cannot make the implementation: {blame(error)}") from error
    return await connect(made) if is_asgi(made) else binding.callee(made)


def is_asgi(value: Any) -> bool:
    try:
        return list(inspect.signature(value).parameters)[:1] == ["scope"]
    except (TypeError, ValueError):
        return False
