"""The checkers. Each is imported on first use, so that the command line and the pytest plugin start quickly."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from checkers.adoption import adopt
    from checkers.conformance import conform, rerun, validate
    from checkers.exploration import explore, state_machine
    from checkers.loading import load, load_all
    from checkers.mutation import mutate
    from checkers.replaying import replay
    from checkers.result import Result
    from checkers.search import check
    from checkers.showing import show

__all__ = [
    "Result",
    "adopt",
    "check",
    "conform",
    "explore",
    "load",
    "load_all",
    "mutate",
    "replay",
    "rerun",
    "show",
    "state_machine",
    "validate",
]

_HOMES = {
    "Result": "result",
    "adopt": "adoption",
    "check": "search",
    "conform": "conformance",
    "explore": "exploration",
    "load": "loading",
    "load_all": "loading",
    "mutate": "mutation",
    "replay": "replaying",
    "rerun": "conformance",
    "show": "showing",
    "state_machine": "exploration",
    "validate": "conformance",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
