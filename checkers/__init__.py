"""The checkers. Each is imported on first use, so that the command line and the pytest plugin start quickly."""

import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING, Any

from _fencepost import clash

if TYPE_CHECKING:
    from checkers.adoption import adopt
    from checkers.conformance import conform, rerun, validate
    from checkers.core.loading import load, load_all
    from checkers.core.result import Result
    from checkers.exploration import explore, state_machine
    from checkers.mutation import mutate
    from checkers.present.showing import show
    from checkers.replaying import replay
    from checkers.search import check

__all__ = [
    "Result", "adopt", "check", "conform", "explore", "load", "load_all", "mutate", "replay", "rerun", "show",
    "state_machine", "validate",
]  # fmt: skip

_NAMES_IN = {
    "adoption": ["adopt"],
    "conformance": ["conform", "rerun", "validate"],
    "core.loading": ["load", "load_all"],
    "core.result": ["Result"],
    "exploration": ["explore", "state_machine"],
    "mutation": ["mutate"],
    "present.showing": ["show"],
    "replaying": ["replay"],
    "search": ["check"],
}

# Otherwise the first use would fail deep inside, on a module that the user has never heard of.
_fsm = importlib.util.find_spec("fsm")
if _fsm and _fsm.origin and not Path(_fsm.origin).with_name("specification.py").is_file():
    raise ImportError(clash("fsm", _fsm.origin))


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_IN.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
