"""A digest of all that a value is made of, code included. It is the same in every process that has the same value."""

import copyreg
import gc
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from hashlib import sha256
from itertools import chain
from logging import Logger
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import attrs

from checkers.purity.callables import imported_by
from checkers.purity.reach import attributes, is_special, nested

_ATOMS = {type(None), bool, int, float, complex, str, bytes}
# Their code goes by its name.
_LIBRARIES = {
    *sys.stdlib_module_names,
    *("fsm", "checkers", "attr", "attrs", "transitions", "numpy", "scipy", "pytest", "_pytest", "hypothesis"),
}


def fingerprint(value: object) -> str:
    """It leaves out the names of files and modules, which depend on how they were loaded."""
    walk, digests = _Walk(), set()
    walk.named.append(("", value))
    while walk.named:
        name, item = walk.named.pop()
        digests.add(name + walk.digest(item))
    return _hashed(sorted(digests))


class _Walk:
    def __init__(self) -> None:
        # Globals and members of classes wait their turn, since they lead in circles from wherever one enters.
        self.named: list[tuple[str, object]] = []
        self._known: dict[int, tuple[str, object]] = {}  # each value is kept, so that no other gets its id

    def digest(self, item: Any) -> str:
        if type(item) in _ATOMS:
            return repr(item)
        if id(item) not in self._known:
            self._known[id(item)] = "a circle", item
            parts = [*map(self.digest, self._parts(item))]
            members = sorted(map(self.digest, item)) if isinstance(item, set | frozenset) else []
            self._known[id(item)] = _hashed([*parts, *members]), item
        return self._known[id(item)][0]

    def _parts(self, item: Any) -> Iterator[object]:
        if isinstance(item, type):
            yield from (item.__qualname__, *item.__bases__)
            members = vars(item) if _is_users(item.__module__) else {}
            self.named += [(f"{item.__qualname__}.{k}", v) for k, v in members.items() if _is_written(k, v)]
        elif isinstance(item, FunctionType):
            yield from (item.__qualname__, item.__closure__, item.__defaults__, item.__kwdefaults__, vars(item))
            if _is_users(item.__globals__.get("__name__")):
                yield item.__code__
                self.named += _globals_of(item)
        elif isinstance(item, CodeType):
            yield from (item.co_code, item.co_consts, item.co_names, item.co_varnames, item.co_exceptiontable)
        elif isinstance(item, MethodType):
            yield from (item.__self__, item.__func__)
        elif isinstance(item, ModuleType):
            yield item.__name__
            members = vars(item) if _is_users(item.__name__) else {}
            self.named += [(name, member) for name, member in members.items() if not is_special(name)]
        elif not isinstance(item, Logger):  # it decides nothing, and leads to every other logger
            yield type(item)
            yield from _contents(item)


def _contents(item: Any) -> Iterator[object]:
    kind = type(item)
    if attrs.has(kind) and not _is_users(kind.__module__):  # its other attributes are caches
        yield from (getattr(item, each.name) for each in attrs.fields(kind) if not each.name.startswith("_"))
        return
    for name, value in sorted(attributes(item).items()):
        yield from () if isinstance(getattr(kind, name, None), cached_property) else (name, value)
    if isinstance(item, Mapping):
        yield from chain.from_iterable(item.items())
    elif isinstance(item, list | tuple | deque):
        yield from item
    elif not isinstance(item, set | frozenset | CellType) and not attrs.has(kind):
        yield from _kept_in_c(item)


def _kept_in_c(item: object) -> Iterable[object]:
    reduce = copyreg.dispatch_table.get(type(item))
    try:
        return reduce(item) if reduce else item.__reduce_ex__(4)
    except TypeError:  # it cannot be pickled, like a property or a lock
        return gc.get_referents(item)


def _globals_of(function: FunctionType) -> Iterator[tuple[str, object]]:
    """And of the user's modules among them, what it might name."""
    codes = list(nested(function.__code__))
    names = {name for code in codes for name in (*code.co_names, *code.co_consts) if isinstance(name, str)}
    names -= {"__name__", "__file__"}
    spaces = [function.__globals__, *map(vars, imported_by(codes, function.__globals__))]
    for name, value in ((name, space[name]) for space in spaces for name in names if name in space):
        if not (isinstance(value, ModuleType) and _is_users(value.__name__)):
            yield name, value
        elif not any(vars(value) is each for each in spaces):
            spaces.append(vars(value))


def _is_written(name: str, member: object) -> bool:
    """Python's own records in a class say nothing new, and the hash that attrs writes has a salt."""
    if isinstance(member, FunctionType):
        return name != "__hash__" or not member.__code__.co_filename.startswith("<")
    return not is_special(name)


def _is_users(module: object) -> bool:
    return str(module).partition(".")[0] not in _LIBRARIES


def _hashed(parts: list[str]) -> str:
    return sha256(repr(parts).encode()).hexdigest()
