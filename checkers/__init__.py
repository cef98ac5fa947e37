"""The checkers. Each is imported on first use, so that the command line and the pytest plugin start quickly."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from checkers.loading import load
    from checkers.replaying import replay
    from checkers.result import Result
    from checkers.search import check

__all__ = ["Result", "check", "load", "replay"]

_HOMES = {"Result": "result", "check": "search", "load": "loading", "replay": "replaying"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
