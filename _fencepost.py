"""The ways in: the `fencepost` command and the pytest plugin.

A project may have an `fsm`, `specs` or `checkers` of its own, and pytest loads this file in every project. So it
stands outside the three, and imports none of them until the command runs.
"""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest

ROOT = Path(__file__).resolve().parent


class _OursFirst:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(ROOT)]) if name in ("fsm", "checkers") else None


def main() -> None:
    sys.meta_path.insert(0, _OursFirst)
    from checkers import cli

    cli.main()


def pytest_addoption(parser: "pytest.Parser") -> None:
    group = parser.getgroup("fencepost")
    if group.options:  # `checkers.plugin` was named as a plugin too
        return
    group.addoption("--fencepost-traces", metavar="DIR", help="save the trace of each failure in this folder")
    group.addoption("--fencepost-seed", metavar="N", type=int, help="seed of exploration and conformance runs")
    group.addoption("--fencepost-strict", action="store_true", help="fail on a warning, such as an untested claim")
