"""The functions that a system may call, found without running them."""

import dis
import gc
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from checkers.purity.reach import nested

MAX_OBJECTS = 200_000

# These read nothing for themselves, though they may hold what does.
_HARMLESS = {
    *("fsm", "checkers", "attr", "attrs", "transitions", "builtins", "abc", "bisect", "collections", "copy", "cmath"),
    *("dataclasses", "decimal", "enum", "fractions", "functools", "heapq", "itertools", "math", "operator", "re"),
    *("string", "thread", "types", "typing", "weakref"),
}
_LIBRARIES = {*(name.lstrip("_") for name in sys.stdlib_module_names), "numpy", "scipy", "pytest", "hypothesis"}
_FOREIGN = _LIBRARIES - _HARMLESS
_ESCAPES = {"open", "input", "eval", "exec", "globals", "__import__", "__globals__", "__builtins__"}
_ATOMS = {str, bytes, int, float, bool, type(None), CodeType}
_IMPORT = dis.opmap["IMPORT_NAME"]
_CACHE = type(cache(len))


class Callables:
    """Those `declared` in a system, and all the user's `functions` that they lead to.

    It `leaks` unless it is plain that none of them can get at a clock, a file or the like.
    """

    def __init__(self, system: object) -> None:
        self.declared: list[object] = []
        self.functions: list[FunctionType] = []
        self.caches: list[Callable[[], None]] = []  # each empties the cache of one of them
        self.leaks = False
        seen: dict[int, object] = {}
        todo: deque[tuple[Any, bool]] = deque([(system, True)])
        while todo and len(seen) < MAX_OBJECTS:
            item, declared = todo.popleft()
            if type(item) not in _ATOMS and id(item) not in seen:
                seen[id(item)] = item
                self.declared += [item] * (declared and callable(item) and not isinstance(item, type))
                inside = [(part, declared and not callable(item)) for part in self._inside(item)]
                (todo.extendleft if declared and not callable(item) else todo.extend)(inside)
        self.leaks |= bool(todo)
        self.holds_type = bool(todo) or id(type) in seen  # so that one may call it under another name

    def _inside(self, item: Any) -> Iterator[Any]:
        package, kind = _package(item), type(item)
        own = package not in _HARMLESS
        if package in _FOREIGN or item is input or (own and kind is BuiltinFunctionType):
            self.leaks = True
        elif kind is FunctionType:
            yield from (item.__closure__, item.__defaults__, item.__kwdefaults__, vars(item))
            yield from self._named_by(item) if own else ()
        elif not issubclass(kind, type | ModuleType):
            if kind is _CACHE and _package(item.__wrapped__) not in ("fsm", "checkers"):
                self.caches.append(item.cache_clear)
            yield from gc.get_referents(item)
        elif own:
            yield from [each for name, each in vars(item).items() if kind is not ModuleType or name[:2] != "__"]
            yield from getattr(item, "__bases__", ())

    def _named_by(self, function: FunctionType) -> Iterator[Any]:
        """Its globals; and of the user's modules among them, only what it might name."""
        self.functions.append(function)
        codes = list(nested(function.__code__))
        names = {name for code in codes for name in code.co_names}
        imports = any(_IMPORT in code.co_code[::2] for code in codes)
        self.leaks |= imports or not names.isdisjoint(_ESCAPES)
        spaces: list[dict[str, Any]] = [function.__globals__]
        if imports:
            spaces += [*map(vars, imported_by(codes, function.__globals__)), sys.modules]
        for value in (space[name] for space in spaces for name in names if name in space):
            if type(value) is not ModuleType or _package(value) in _LIBRARIES | _HARMLESS:
                yield value
            elif not any(vars(value) is each for each in spaces):
                spaces.append(vars(value))


def imported_by(codes: list[CodeType], space: dict[str, Any]) -> Iterator[ModuleType]:
    """The user's modules that a function imports as it runs, which would be too late to see into them."""
    for code in codes:
        steps = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opcode == _IMPORT and (level.argval or step.argval.partition(".")[0] not in _LIBRARIES | _HARMLESS):
                with suppress(Exception):  # it is raised again if that line is ever reached
                    __import__(step.argval, space, None, members.argval or (), level.argval)
                    yield import_module("." * level.argval + step.argval, space.get("__package__"))


def _package(item: Any) -> str:
    kind = type(item)
    if kind is FunctionType:
        module = item.__globals__.get("__name__")
    elif issubclass(kind, ModuleType):
        module = item.__name__
    elif kind is BuiltinFunctionType and not item.__module__:  # a method, of a class or of an instance
        return _package(item.__self__)
    else:
        module = item.__module__ if kind is BuiltinFunctionType or issubclass(kind, type) else kind.__module__
    package = str(module).partition(".")[0]
    return package if package.endswith("__") else package.lstrip("_")
