"""The checkers. Each is imported on first use, so that the command line and the pytest plugin start quickly."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from checkers.adoption import adopt
    from checkers.conformance import conform, rerun, validate
    from checkers.core.loading import load, load_all
    from checkers.core.replaying import replay
    from checkers.core.result import Result
    from checkers.exploration import explore, state_machine
    from checkers.mutation import mutate
    from checkers.present.showing import show
    from checkers.search import check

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
    "Result": "core.result",
    "adopt": "adoption",
    "check": "search",
    "conform": "conformance",
    "explore": "exploration",
    "load": "core.loading",
    "load_all": "core.loading",
    "mutate": "mutation",
    "replay": "core.replaying",
    "rerun": "conformance",
    "show": "present.showing",
    "state_machine": "exploration",
    "validate": "conformance",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
