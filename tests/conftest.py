"""What keeps the suite quick."""

import compileall
import gc
import sys
from pathlib import Path
from types import CodeType

import pytest

ROOT = Path(__file__).parents[1]


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    # Where PYTHONDONTWRITEBYTECODE is set, each process that a test starts would compile all that it imports.
    for package in "fsm", "specs", "checkers":
        compileall.compile_dir(ROOT / package, quiet=2)
    gc.disable()
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "dont_write_bytecode", False)  # for what pytest rewrites, Hypothesis included
            return (yield)
    finally:
        gc.freeze()  # the tests and their parameters live to the end, so no collection need go through them
        gc.set_threshold(50_000)  # as the command does
        gc.enable()


@pytest.fixture(scope="module", autouse=True)
def _no_garbage_from_other_modules():
    """`asyncio.run` goes through every task not yet freed, and a conformance test leaves thousands."""
    gc.collect()


def pytest_itemcollected(item):
    """Each worker would search the built-in specs anew, so the tests that share those searches go to one."""
    function = getattr(item, "function", None)
    if item.config.pluginmanager.hasplugin("xdist") and function and "checked" in _names(function.__code__):
        item.add_marker(pytest.mark.xdist_group("checked"))


def _names(code):
    return {*code.co_names}.union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))
