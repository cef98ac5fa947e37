"""Names for the clocks of `time` that code bound earlier, as by `from time import monotonic`."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from types import FrameType, ModuleType
from typing import Any

NAMES = "sleep", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns"
_REAL = {name: getattr(time, name) for name in NAMES}
_seen: dict[str, object] = {}
_aliases: dict[str, list[tuple[dict[str, Any], str, str]]] = {}  # by module: its globals, the alias and the clock


def _is_theirs(module: str) -> bool:
    top = module.partition(".")[0]
    return top not in sys.stdlib_module_names and top != "checkers"


def _look_for(clocks: Mapping[str, object]) -> None:
    """Note the aliases of these functions in the modules that are new."""
    if sys.modules == _seen:
        return
    names = {id(clocks[name]): name for name in NAMES}
    for title, module in list(sys.modules.items()):
        if _seen.get(title) is not module and type(module) is ModuleType and _is_theirs(title):
            found = [
                (vars(module), key, names[id(each)]) for key, each in list(vars(module).items()) if id(each) in names
            ]
            _aliases.pop(title, None)
            _aliases.update({title: found} if found else {})
    _seen.clear()
    _seen.update(sys.modules)


def _rebind(old: Mapping[str, object], new: Mapping[str, object]) -> None:
    _look_for(old)
    for found in _aliases.values():
        for place, alias, name in found:
            if place.get(alias) is old[name]:
                place[alias] = new[name]


@contextlib.contextmanager
def aliases_of(clocks: Mapping[str, object]) -> Iterator[None]:
    """Point the modules' own names at these clocks for a while."""
    _rebind(_REAL, clocks)
    try:
        yield
    finally:
        _rebind(clocks, _REAL)


def real_clock_reads(work: Callable[[], object]) -> list[str]:
    """Where the code under test still reads a real clock, such as one that is the default of a parameter."""
    places, real, before = [], set(map(id, _REAL.values())), sys.getprofile()

    def watch(frame: FrameType, event: str, function: object) -> None:
        if event == "c_call" and id(function) in real and _is_theirs(frame.f_globals.get("__name__", "")):
            places.append(f"{frame.f_code.co_filename}:{frame.f_lineno}")

    sys.setprofile(watch)
    try:
        work()
    finally:
        sys.setprofile(before if callable(before) else None)
    return places
