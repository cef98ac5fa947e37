"""All that some functions can reach, with a name for each place in it."""

import gc
import os
import site
import sys
import sysconfig
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial, partialmethod
from inspect import iscode, isfunction
from logging import Handler, Logger
from random import Random
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    GeneratorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

from attrs import frozen

from fsm import SpecError
from fsm.values import exact

MAX_WATCHED = 500_000  # values outside the state

Spot = tuple[int, str]  # an attribute of an object, which is known by its id

_STANDARD = sysconfig.get_path("stdlib")
_INSTALLED = (*site.getsitepackages(), site.getusersitepackages())
_ATOMS = frozenset({int, float, bool, str, bytes, type(None)})
# These change as they work, and decide nothing.
_INERT = (
    *("logging.", "loguru.", "structlog.", "rich.", "_pytest.", "hypothesis.", "fsm.", "checkers."),
    *("threading.Thread", "threading._", "concurrent.", "asyncio.", "_asyncio.", "numpy.random.", "typing."),
)
_SIGNALS = ("asyncio.locks.", "asyncio.queues.")
_BOOKKEEPING = {"_markup", "_needs_update", "model_graphs", "model_context_map", "_transition_queue_dict"}
_WRAPPED = {
    property: ("fget", "fset"),
    cached_property: ("func",),
    partialmethod: ("func", "args", "keywords"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}


@frozen(eq=False)
class Node:
    """A value, and the path that messages give for it. `place` is the path of the attribute that it is within."""

    value: Any
    path: str
    place: str | None = None
    ignored: bool = False


class _Scope:
    """The globals of a function, as an object with attributes."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self.__dict__ = variables


class Reach:
    """A walk from the roots through data and the user's own code. It stops at the attributes that are in the state.

    Paths start at a root, or else at a variable, class or module, or at the owner of a method, named after its class.
    `state` and `ignored` give attributes by spot or by path. With no roots all is meant to be constant, and so
    any cached property may fill itself.
    """

    def __init__(
        self,
        roots: Mapping[str, object],
        callables: Iterable[object],
        state: Collection[Spot | str] = (),
        ignored: Collection[Spot | str] = (),
    ) -> None:
        self.nodes: dict[int, Node] = {}  # those that can change
        self.places: dict[str, tuple[Any, str]] = {}
        self.paths: dict[Spot, str] = {}
        self.free = {key for key in (*state, *ignored) if isinstance(key, tuple)}  # the attributes that may change
        self.code: list[CodeType] = []
        self._state, self._ignored = state, ignored
        self._packages = {_module(each).partition(".")[0] for each in (*roots.values(), *callables)}
        self._taken = {*roots, *(name for root in roots.values() for name in object.__dir__(root))}
        self._scopes: dict[int, _Scope] = {}
        self._own: dict[str, bool] = {}
        self._cached: dict[type, list[str]] = {}
        self._seen: dict[int, object] = {}
        self._size = 0
        # Data comes before code, so that what the model holds is named by its path from the model.
        self._data = deque(Node(root, name) for name, root in roots.items())
        self._code = deque(Node(each, "") for each in callables)
        self._rest: deque[Node] = deque()
        self._roots = set(map(id, roots.values()))
        self._spared: set[int] = set()
        while queue := self._data or self._code or self._rest:
            node = queue.popleft()
            if self._size > MAX_WATCHED:
                if node.ignored:
                    break
                raise SpecError(f"callbacks can reach over {MAX_WATCHED:,} values, as {node.path}; `ignore` some")
            if id(node.value) not in self._seen and (node.ignored or id(node.value) not in self._spared):
                self._seen[id(node.value)] = node.value
                self._visit(node)

    def _visit(self, node: Node) -> None:
        value, kind = node.value, type(node.value)
        if kind is FunctionType:
            self._function(value, node)
        elif kind in (MethodType, BuiltinMethodType, MethodWrapperType):
            self._unnamed(node, value.__self__, getattr(value, "__func__", None))
        elif issubclass(kind, partial):
            self._unnamed(node, value.func, *value.args, *value.keywords.values())
        elif kind in _WRAPPED:
            self._unnamed(node, *(getattr(value, name) for name in _WRAPPED[kind]))
        elif issubclass(kind, type):
            if self._is_own(value.__module__):
                self._attributes(Node(value, fresh(value.__name__, self._taken), None, node.ignored))
                self._unnamed(node, *value.__bases__)
        elif issubclass(kind, ModuleType):
            if self._is_own(value.__name__):
                for name in list(vars(value)):
                    self._variable(self._scope(vars(value), node), name, name, node)
        elif not _is_inert(kind):
            self._unnamed(node, kind)
            if _is_constant(value):
                return
            if node.path:
                return self._object(node)
            del self._seen[id(value)]  # it comes round again with a name, which may be ignored
            self._add(Node(value, fresh(kind.__name__.lower(), self._taken), None, node.ignored))

    def _object(self, node: Node) -> None:
        value, kind = node.value, type(node.value)
        self._attributes(node)
        if issubclass(kind, dict | MappingProxyType):
            keys = [key if _is_constant(key) else number for number, key in enumerate(value)]
            items = [(f"[{key!r}]", item) for key, item in zip(keys, value.values(), strict=True)]
            items += [(f".keys[{number}]", key) for number, key in enumerate(value) if type(key) not in _ATOMS]
        elif issubclass(kind, list | tuple | deque | set | frozenset):
            items = [(f"[{number}]", item) for number, item in enumerate(value)]
        elif kind.__module__ in ("builtins", "itertools") and hasattr(kind, "__next__") and kind is not GeneratorType:
            items = [("", source) for source in gc.get_referents(value)]
        else:
            items = []
        self._size += len(items)
        for step, item in items:
            self._add(Node(item, node.path + step, node.place, node.ignored))

    def _attributes(self, node: Node) -> None:
        owner, held = node.value, attributes(node.value)
        self.nodes[id(owner)] = node
        for name, item in held.items():
            if is_special(name):
                self._unnamed(node, *[item] * callable(item))
            else:
                self._place(owner, name, item, f"{node.path}.{name}", node.ignored or name in _BOOKKEEPING)
        self.free |= {(id(owner), name) for name in self._caches(type(owner))}
        # A default in the class is a place on the object too, but its contents are the class's.
        for kind in filter(lambda kind: self._is_own(kind.__module__), type(owner).__mro__):
            for name, item in vars(kind).items():
                if not (is_special(name) or (id(owner), name) in self.paths or hasattr(type(item), "__get__")):
                    self._place(owner, name, item, f"{node.path}.{name}", node.ignored, enters=False)

    def _caches(self, kind: type) -> list[str]:
        """The cached properties of a library's class, which are its own affair."""
        if kind not in self._cached:
            bases = [vars(base) for base in kind.__mro__ if not (self._roots and self._is_own(base.__module__))]
            self._cached[kind] = [name for base in bases for name in base if type(base[name]) is cached_property]
        return self._cached[kind]

    def _place(self, owner: object, name: str, item: object, path: str, ignored: bool, enters: bool = True) -> None:
        spot = id(owner), name
        self._size += 1
        self.places[path], self.paths[spot] = (owner, name), path
        if spot in self._state or path in self._state:
            self.free.add(spot)
            return self._unnamed(Node(item, path, None, ignored), type(item))
        if spot in self._ignored or path in self._ignored:
            ignored = True
            self._spared |= {id(item)} - self._roots
        if ignored:
            self.free.add(spot)
        if enters or ignored:
            self._add(Node(item, path, path, ignored))

    def _function(self, function: Any, node: Node) -> None:
        self._unnamed(node, getattr(function, "__wrapped__", None))
        if not self._is_own(str(function.__globals__.get("__name__"))):
            return
        self.code += (codes := list(nested(function.__code__)))
        self._attributes(Node(function, function.__name__, None, node.ignored))
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            self.nodes.setdefault(id(cell), Node(cell, name, None, node.ignored))
            self._variable(cell, "cell_contents", name, node)
        positional = reversed(function.__code__.co_varnames[: function.__code__.co_argcount])
        defaults = zip(positional, reversed(function.__defaults__ or ()), strict=False)
        for name, default in [*defaults, *(function.__kwdefaults__ or {}).items()]:
            if not (_is_constant(default) or id(default) in self._seen):
                self._add(Node(default, fresh(name, self._taken), None, node.ignored))
        scope = self._scope(function.__globals__, node)
        for name in (name for code in codes for name in code.co_names):
            self._variable(scope, name, name, node)
            self._unnamed(node, sys.modules.get(name))  # it may be imported within the function
            if name == "environ":
                self._add(Node(os.environ, "os.environ", None, node.ignored))

    def _scope(self, variables: dict[str, Any], node: Node) -> _Scope:
        scope = self._scopes.setdefault(id(variables), _Scope(variables))
        self.nodes.setdefault(id(scope), Node(scope, "", None, node.ignored))
        return scope

    def _variable(self, owner: object, key: str, name: str, node: Node) -> None:
        held = {} if is_special(name) or (id(owner), key) in self.paths else attributes(owner)
        if key in held and issubclass(type(held[key]), type | ModuleType):
            self._unnamed(node, held[key])
        elif key in held:
            self._place(owner, key, held[key], fresh(name, self._taken), node.ignored)

    def _unnamed(self, source: Node, *values: object) -> None:
        for value in values:
            if type(value) not in _ATOMS and id(value) not in self._seen:
                (self._rest if source.ignored else self._code).append(Node(value, "", None, source.ignored))

    def _add(self, node: Node) -> None:
        if type(node.value) not in _ATOMS:
            ignored = node.ignored or node.path in self._ignored
            (self._rest if ignored else self._data).append(Node(node.value, node.path, node.place, ignored))

    def _is_own(self, module: str) -> bool:
        """An installed package is the user's only if a model or a callback comes from it."""
        if module not in self._own:
            package, file = module.partition(".")[0], getattr(sys.modules.get(module), "__file__", None) or ""
            is_standard = package in sys.stdlib_module_names and (not file or file.startswith(_STANDARD))
            is_tool = package == "transitions" or f"{package}." in _INERT
            is_theirs = package in self._packages or not file.startswith(_INSTALLED)
            self._own[module] = is_theirs and not is_standard and not is_tool
        return self._own[module]


def fresh(name: str, taken: set[str], mark: str = "#") -> str:
    """The name, numbered if it is taken already. From then on it is taken too."""
    numbered, copies = name, 1
    while numbered in taken:
        copies += 1
        numbered = f"{name}{mark}{copies}"
    taken.add(numbered)
    return numbered


def attributes(value: Any) -> Mapping[str, Any]:
    """What an object holds, read without running any code of the user's."""
    kind = type(value)
    if kind in (list, dict, tuple, set):
        return {}
    if kind is CellType:
        return dict(zip(["cell_contents"], gc.get_referents(value), strict=False))  # it may be empty
    held = vars(value) if issubclass(kind, type) else namespace(value)
    if not (members := slots(kind)):
        return held
    held = dict(held)
    for name, member in members.items():
        with suppress(AttributeError):
            held[name] = member.__get__(value)
    return held


def namespace(value: object) -> dict[str, Any]:
    lookup: Any = type(value).__getattribute__
    try:
        held: dict[str, Any] = (object.__getattribute__ if isfunction(lookup) else lookup)(value, "__dict__")
    except Exception:  # it has none, or is a proxy for something that is not there
        return {}
    return held


def slots(kind: type) -> dict[str, Any]:
    owners = [vars(base) for base in kind.__mro__ if "__slots__" in vars(base)]
    return {name: each for owner in owners for name, each in owner.items() if type(each) is MemberDescriptorType}


def is_special(name: object) -> bool:
    """Python and `enum` keep their own records under such names."""
    return not isinstance(name, str) or name[:2] == "__" == name[-2:] or name == "_value2member_map_"


def _is_inert(kind: type) -> bool:
    name = f"{kind.__module__}.{kind.__name__}"
    return issubclass(kind, Logger | Handler | Random) or (name.startswith(_INERT) and not name.startswith(_SIGNALS))


def _is_constant(value: object) -> bool:
    try:
        exact(value)
    except (SpecError, AttributeError):
        return False
    return True


def _module(value: Any) -> str:
    while type(value) is partial:
        value = value.func
    if type(value) is ModuleType:
        return value.__name__
    return str((value if type(value) in (FunctionType, MethodType) else type(value)).__module__)


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in filter(iscode, code.co_consts):
        yield from nested(inner)
