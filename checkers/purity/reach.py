"""All that a spec's functions can get at, found without running them."""

import dis
import gc
import sys
from collections import deque
from collections.abc import Callable, Iterator
from enum import Enum
from functools import partial
from itertools import count
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

MAX_OBJECTS = 200_000

# These read nothing for themselves, though they may hold what does.
_HARMLESS = {
    *("fsm", "checkers", "attr", "attrs", "transitions", "builtins", "abc", "bisect", "collections", "copy", "cmath"),
    *("dataclasses", "decimal", "enum", "fractions", "functools", "heapq", "itertools", "math", "operator", "re"),
    *("string", "thread", "types", "typing", "weakref"),
}
_FOREIGN = {*(name.lstrip("_") for name in sys.stdlib_module_names), "numpy", "scipy", "pytest", "hypothesis"}
_ESCAPES = {"open", "input", "eval", "exec", "globals", "__import__", "__globals__", "__builtins__"}
_ATOMS = (str, bytes, int, float, type(None), CodeType)
_IMPORT = dis.opmap["IMPORT_NAME"]


class Reach:
    """The user's `functions` under a root. It `leaks` if one of them might get at a clock, a file or the like."""

    def __init__(self, root: object) -> None:
        self.functions: list[FunctionType] = []
        self.leaks = False
        self._variables: list[tuple[str, Callable[[], list[Any]], list[Any]]] = []
        seen: dict[tuple[int, bool], object] = {}
        # Each object, with the name by which the user's code knows it: "" if by none, None if it is not to be watched.
        todo: deque[tuple[Any, str | None]] = deque([(root, "")])
        while todo and len(seen) < MAX_OBJECTS:
            item, name = todo.popleft()
            if type(item) not in _ATOMS and (key := (id(item), bool(name))) not in seen:
                seen[key] = item
                todo += self._inside(item, name)
        self.functions = list(dict.fromkeys(self.functions))
        self.leaks |= bool(todo)

    def changed(self) -> list[str]:
        """The variables that do not hold what they held at first."""

        def same(now: list[Any], then: list[Any]) -> bool:
            pairs = zip(now, then, strict=False)
            return len(now) == len(then) and all(a is b or (type(a) in _ATOMS and a == b) for a, b in pairs)

        return list(dict.fromkeys(name for name, read, then in self._variables if not same(read(), then)))

    def _inside(self, item: Any, name: str | None) -> Iterator[tuple[Any, str | None]]:
        package = _package(item)
        if package in _FOREIGN - _HARMLESS or item is open or item is input:
            self.leaks = True
            return
        own = package not in _HARMLESS
        kind = type(item)
        if kind is FunctionType:
            yield from self._named_by(item, own, name is not None)
        elif issubclass(kind, type | ModuleType):
            self.leaks |= own and kind is ModuleType and not str(vars(item).get("__file__") or ".py").endswith(".py")
            for key, value in list(vars(item).items()) if own else ():
                if kind is not ModuleType or not key.startswith("__"):
                    data = name is not None and not key.startswith(("__", "_abc")) and not isinstance(item, type(Enum))
                    yield value, self._watch(f"{item.__name__}.{key}" if data else None, partial(_entry, item, key))
            yield from ((base, name and "") for base in getattr(item, "__bases__", ()) if own)
        elif kind is MethodType:
            yield from ((item.__func__, name and ""), (item.__self__, name if name is None else name or "self"))
        else:
            self.leaks |= own and kind is BuiltinFunctionType
            if package == "checkers" or isinstance(item, Enum) or hasattr(kind, "cache_info"):
                name = None  # these keep their own books
            elif own and name == "":
                name = f"a {kind.__name__}"
            elif package == "fsm":
                name = name and ""
            if own or kind in (list, dict, set, deque, CellType, count) or package == "collections":
                self._watch(name, partial(_contents, item))
            yield from ((part, name) for part in gc.get_referents(item))

    def _named_by(self, function: FunctionType, own: bool, watch: bool) -> Iterator[tuple[Any, str | None]]:
        def known_as(name: str) -> str | None:
            return None if not watch else name if own else ""

        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        yield from ((cell, known_as(name)) for name, cell in cells)
        for held in (function.__defaults__, function.__kwdefaults__, vars(function)):
            yield held, known_as(f"an attribute or default of {function.__name__}")
        if not own:
            return
        self.functions.append(function)
        codes = list(nested(function.__code__))
        names = {name for code in codes for name in code.co_names}
        imports = any(_IMPORT in code.co_code[::2] for code in codes)
        self.leaks |= imports or not names.isdisjoint(_ESCAPES)
        # Of a module, only what the function might name.
        spaces: list[dict[str, Any]] = [function.__globals__, *([sys.modules] if imports else [])]
        for space in spaces:
            for name in sorted(names & space.keys()):
                value = space[name]
                if type(value) is not ModuleType or _package(value) in _FOREIGN | _HARMLESS:
                    yield value, self._watch(known_as(name), partial(_binding, space, name))
                elif not any(vars(value) is each for each in spaces):
                    spaces.append(vars(value))

    def _watch(self, name: str | None, read: Callable[[], list[Any]]) -> str | None:
        if name:
            self._variables.append((name, read, read()))
        return name


def nested(code: CodeType) -> Iterator[CodeType]:
    """This code, and all that is defined inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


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


def _binding(space: dict[str, Any], name: str) -> list[Any]:
    return [space.get(name)]


def _entry(owner: object, name: str) -> list[Any]:
    return [vars(owner).get(name)]


def _contents(item: Any) -> list[Any]:
    if type(item) is count:
        return [repr(item)]
    # The collector sees an object's attributes, or their dict, by whether anyone has asked for that yet.
    attributes = list(vars(item).values()) if type(item).__dictoffset__ else []
    return attributes + gc.get_referents(item)
