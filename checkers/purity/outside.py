"""Noticing when code reads something that is in no state: a random number, a clock, the environment, a file."""

import dis
import gc
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from functools import lru_cache, partial
from inspect import getattr_static
from itertools import takewhile
from random import Random
from types import BuiltinFunctionType, CodeType, FrameType, MethodType, ModuleType
from typing import Any

RANDOM, CLOCK, ENVIRONMENT = "a random number", "the clock", "the environment"

_TIMERS = ("time", "monotonic", "perf_counter", "process_time", "thread_time", "clock_gettime")
_FORMATTERS = {"localtime": 1, "gmtime": 1, "ctime": 1, "asctime": 1, "strftime": 2}  # with fewer arguments, of now
# Functions written in C, by the module or class that they belong to.
_FUNCTIONS: list[tuple[str, list[object], list[str]]] = [
    (RANDOM, [os.name], ["urandom", "getrandom"]),
    (RANDOM, ["_uuid"], ["generate_time_safe", "UuidCreate"]),
    (RANDOM, [Random], ["random", "getrandbits", "getstate", "seed", "setstate"]),
    (CLOCK, ["time"], [*_TIMERS, *(f"{name}_ns" for name in _TIMERS), *_FORMATTERS]),
    (CLOCK, [date], ["now", "utcnow", "today"]),
    (CLOCK, [os.name], ["times"]),
    (ENVIRONMENT, [os.name], ["getcwd"]),
    ("the process id", [os.name], ["getpid", "getppid"]),
    ("a file", [os.name, "io", "_io"], ["open", "read", "stat", "lstat", "access", "listdir", "scandir"]),
    ("a file", [io.TextIOWrapper, io.BufferedReader, io.FileIO], ["read", "readline", "readlines"]),
    ("standard input", ["builtins"], ["input"]),
]
_SOURCES = {(owner, name): what for what, owners, names in _FUNCTIONS for owner in owners for name in names}
_NAMES = frozenset(name for _, name in _SOURCES)
_ENVIRON = {getattr(type(os.environ), name).__code__ for name in ("__getitem__", "__iter__", "__len__")}
_SEEDERS = {"default_rng", "Generator", "RandomState", "seed"}  # of NumPy

_CALLERS = {"fsm", "checkers", "transitions"}  # these call the user's functions
_SEALED = {
    "logging",
    "loguru",
    "structlog",
    "importlib",
    "warnings",
    "linecache",
}  # nothing that runs below these counts
_SCHEDULERS = {"asyncio", "threading", "queue", "concurrent"}  # what these read for themselves does not count
_LIBRARY = (os.path.dirname(os.__file__), "<frozen ")


@contextmanager
def noticing(report: Callable[[str, FrameType], None]) -> Iterator[None]:
    """Report what this thread reads, and the frame nearest to the read that is not of the standard library.

    Python stops profiling when `report` raises, so an error that the code swallows is raised again on leaving.
    """
    watch, previous = _Watch(report), sys.getprofile()
    plain, names = watch.plain, _NAMES

    def profile(frame: FrameType, event: str, function: Any) -> None:
        if event == "call":
            if id(frame.f_code) not in plain:
                watch.entering(frame)
        elif event == "c_call" and function.__name__ in names:
            watch.calling(frame, function, frame.f_code.co_code[frame.f_lasti + 1])

    sys.setprofile(profile)
    try:
        yield
    finally:
        sys.setprofile(previous if callable(previous) else None)
        getattr(previous, "enable", bool)()  # cProfile's is no function
    if watch.raised:
        raise watch.raised


class _Watch:
    def __init__(self, report: Callable[[str, FrameType], None]) -> None:
        self.plain: dict[int, CodeType] = {}  # by id, since code is slow to hash
        self.raised: BaseException | None = None
        self._report = report
        self._around = set(stack_of(sys._getframe()))
        self._seeded: dict[Random, FrameType] = {}  # each is pure until the call that seeded it ends

    def entering(self, frame: FrameType) -> None:
        """Python shows no call that C makes, as a `partial` does, and none of NumPy's; so look for those by name."""
        if frame.f_code in _ENVIRON:
            return self._read(ENVIRONMENT, frame)
        hidden = False
        if package_of(frame) not in _CALLERS and not _is_library(frame):
            for value in _named(frame):
                function = value.func if type(value) is partial else value
                if function is not value and type(function) is BuiltinFunctionType and function.__name__ in _NAMES:
                    hidden = True
                    self.calling(frame, function, len(value.args))
                elif type(function) is MethodType and type(function.__self__).__module__.startswith("numpy.random"):
                    hidden = True
                    if all(_SEEDERS.isdisjoint(each.f_code.co_names) for each in self._user_call(frame)):
                        self._read(RANDOM, frame)
        if not hidden:
            self.plain[id(frame.f_code)] = frame.f_code

    def calling(self, frame: FrameType, function: Any, arguments: int) -> None:
        name, owner = function.__name__, function.__self__
        if not isinstance(owner, Random):
            kind = owner if isinstance(owner, type) else type(owner)
            what = _SOURCES.get((function.__module__ or (date if issubclass(kind, date) else kind), name))
            if what and arguments < _FORMATTERS.get(name, sys.maxsize):
                self._read(what, frame)
            return
        stack = set(stack_of(frame))
        self._seeded = {random: call for random, call in self._seeded.items() if call in stack}
        if name == "seed" and frame.f_locals.get("a") is None:
            self._seeded.pop(owner, None)
        elif name in ("seed", "setstate"):
            self._seeded[owner] = self._user_call(frame)[-1]
        elif owner not in self._seeded:
            self._read(RANDOM, frame)

    def _user_call(self, frame: FrameType) -> list[FrameType]:
        """The frames from this one out to the user's function that was called."""
        frames = list(takewhile(lambda f: f not in self._around and package_of(f) not in _CALLERS, stack_of(frame)))
        return [each for each in frames if not _is_library(each)] or [caller_of(frame)]

    def _read(self, what: str, frame: FrameType) -> None:
        collectors = [getattr(callback, "__code__", None) for callback in gc.callbacks]
        for each in takewhile(lambda each: each not in self._around, stack_of(frame)):
            if each.f_code in collectors or package_of(each) in _SEALED:
                return
        for each in takewhile(_is_library, stack_of(frame)):
            if package_of(each) in _SCHEDULERS and each.f_code.co_name != "time":
                return
        try:
            self._report(what, caller_of(frame))
        except BaseException as error:
            self.raised = error
            raise


def stack_of(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def caller_of(frame: FrameType) -> FrameType:
    return next((each for each in stack_of(frame) if not _is_library(each)), frame)


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _is_library(frame: FrameType) -> bool:
    return package_of(frame) in sys.stdlib_module_names and frame.f_code.co_filename.startswith(_LIBRARY)


def _named(frame: FrameType) -> Iterator[Any]:
    """What the dotted names in a function stand for, as far as can be told without running anything."""
    variables = frame.f_locals
    for is_global, first, *rest in _dotted(frame.f_code):
        value = (frame.f_globals if is_global else variables).get(first)
        for name in rest:
            is_safe = type(value) is ModuleType or type(value).__module__.startswith("numpy.random")
            value = getattr(value, name, None) if is_safe else getattr_static(value, name, None)
        yield value.__func__ if type(value) is staticmethod else value


@lru_cache(maxsize=4096)
def _dotted(code: CodeType) -> set[tuple[Any, ...]]:
    chains: list[list[Any]] = [[]]
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and chains[-1]:
            chains[-1].append(step.argval)
        elif step.opname.startswith(("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST")):
            names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            chains += [[step.opname == "LOAD_GLOBAL", name] for name in names]
        elif step.opname != "EXTENDED_ARG":
            chains.append([])
    return {tuple(chain) for chain in chains if chain}
