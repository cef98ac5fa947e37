"""From what the user names to a harness at work on it."""

from collections.abc import Callable
from typing import Any

from checkers.conformance.making import is_asgi
from checkers.conformance.protocol import Protocol
from checkers.core.loading import load_object
from checkers.core.result import Result
from fsm import FencepostError


def run_on(target: object, protocol: Protocol, work: Callable[[Any], None]) -> Result:
    if isinstance(target, str) and not is_url(target):
        module, name = load_object(target)
        if name is None and not hasattr(module, "make"):
            raise FencepostError(f"{target} has no function `make`; name one, as in {target}:make")
        target = getattr(module, name or "make")
        if not callable(target):
            raise FencepostError(f"{name or 'make'} is a {type(target).__name__}, not a function or an ASGI app")
    if isinstance(target, str) or is_asgi(target):
        if protocol.setup.cancel:
            raise FencepostError("--cancel needs a `make` function: a running server keeps its own loop")
        return protocol.run_live(target, work)
    if not callable(target):
        raise FencepostError(f"the target is a {type(target).__name__}, not a `make` function, an ASGI app or a URL")
    return protocol.run(target, work)


def is_url(target: str) -> bool:
    return target.lower().startswith(("http://", "https://"))
