"""What is within reach of some functions, as it was: to tell what they changed, and to put it back."""

import io
from array import array
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar
from itertools import chain, count
from operator import is_
from threading import Lock
from types import CellType, GeneratorType, ModuleType
from typing import Any

import numpy as np
from attrs import frozen

from checkers.purity.reach import Node, Reach, attributes, is_special, namespace, slots
from fsm import SpecError
from fsm.values import exact

_ABSENT = object()
_LOCK = type(Lock())
_IMMUTABLE_TYPE = 1 << 8  # the flag of a class that is written in C
_STEADY = {"builtins", "types", "_thread", "re", "weakref", "datetime", "decimal", "functools", "operator", "zoneinfo"}


@frozen
class Change:
    """`place` is the attribute to name in the state, if there is one. It `is_new` if it had no value before."""

    path: str
    place: str | None
    is_new: bool


class Snapshot:
    def __init__(self, reach: Reach) -> None:
        self.reach = reach
        self._copies = {key: _Copy(node) for key, node in reach.nodes.items()}
        # Most things are plain and never change. Those are compared all at once, which is many times faster.
        busy = {key for key, _ in reach.free}
        self._busy: list[_Copy] = []
        self._dicts: list[Any] = []
        self._sized: list[Any] = []
        for key, copy in self._copies.items():
            value, kind = copy.node.value, type(copy.node.value)
            is_container = issubclass(kind, dict | list | set | deque)
            is_odd = kind is CellType or slots(kind) or (copy.items is not None and not is_container)
            if key in busy or copy.node.ignored or is_odd:
                self._busy.append(copy)
            else:
                self._sized += [value] * is_container
                self._dicts += [value] * issubclass(kind, dict) + [attributes(value)] * (kind not in (list, dict))
        self._sized += self._dicts
        self._values = [each.values() for each in self._dicts]
        self._lengths, self._flat = list(map(len, self._sized)), list(self._flattened())

    def is_current(self) -> bool:
        return next(self._touched(), None) is None

    def change(self) -> Change | None:
        """The first difference that is neither in the state nor ignored."""
        for copy in self._touched():
            node, now = copy.node, attributes(copy.node.value)
            if node.ignored:
                continue
            for name in copy.rebound():
                old, new, spot = copy.attributes.get(name, _ABSENT), now.get(name, _ABSENT), (id(node.value), name)
                if spot not in self.reach.free and not self._same(old, new):
                    path = self.reach.paths.get(spot, f"{node.path}.{name}".removeprefix("."))
                    return Change(path, path, spot not in self.reach.paths)
            if not self._same_items(copy.items, _items(node.value)):
                return Change(node.path, node.place, False)
        return None

    def restore(self) -> None:
        for copy in self._touched():
            copy.restore()

    def _flattened(self) -> Iterator[object]:
        return chain.from_iterable(chain(self._sized, self._values))

    def _touched(self) -> Iterator["_Copy"]:
        calm = list(map(len, self._sized)) == self._lengths and all(map(is_, self._flattened(), self._flat))
        copies = self._busy if calm else self._copies.values()
        return (copy for copy in copies if copy.rebound() or copy.has_other_items())

    def _same(self, old: Any, new: Any) -> bool:
        """A value may be replaced by an equal one."""
        if old is new or type(old) is not type(new):
            return old is new
        with suppress(SpecError):
            return exact(old) == exact(new)
        if isinstance(old, tuple):
            return self._same_items(list(old), list(new))
        if isinstance(old, dict | list | set | deque) and id(old) in self._copies:
            return self._same_items(self._copies[id(old)].items, _items(new))
        return False

    def _same_items(self, old: Any, new: Any) -> bool:
        if type(old) is not list:
            return bool(old == new)
        return len(old) == len(new) and all(map(self._same, old, new))


def unwatched(reach: Reach) -> Iterator[str]:
    """The paths of objects that keep their data in C, where no change can be seen."""
    for node in reach.nodes.values():
        bases = [base for base in type(node.value).__mro__ if base.__flags__ & _IMMUTABLE_TYPE]
        if not node.ignored and bases[0].__module__ not in _STEADY and _items(node.value) is None:
            yield node.path


class _Copy:
    """The attributes and the items of one object."""

    def __init__(self, node: Node) -> None:
        self.node, self.attributes, self.items = node, dict(attributes(node.value)), _items(node.value)

    def rebound(self) -> list[str]:
        old, new = self.attributes, attributes(self.node.value)
        names = [name for name in {**old, **new} if old.get(name, _ABSENT) is not new.get(name, _ABSENT)]
        # Importing a module adds it to its package.
        return [name for name in names if not is_special(name) and type(new.get(name)) is not ModuleType]

    def restore(self) -> None:
        for name in self.rebound():
            _put(self.node.value, name, self.attributes.get(name, _ABSENT))
        if self.has_other_items():
            _refill(self.node.value, self.items)

    def has_other_items(self) -> bool:
        old, new = self.items, _items(self.node.value)
        return len(old) != len(new) or not all(map(is_, old, new)) if type(old) is list else old != new


def _put(owner: Any, name: str, value: object) -> None:
    """Set or delete an attribute, past any `__setattr__`."""
    if type(owner) is CellType or isinstance(owner, type) or name in slots(type(owner)):
        base: Any = type if isinstance(owner, type) else object
        base.__delattr__(owner, name) if value is _ABSENT else base.__setattr__(owner, name, value)
    elif value is _ABSENT:
        del namespace(owner)[name]
    else:
        namespace(owner)[name] = value


def _items(value: Any) -> Any:
    """The contents that are not attributes: a list of them, or something else to compare with `==`."""
    kind = type(value)
    if issubclass(kind, dict):
        return list(chain.from_iterable(value.items()))
    if issubclass(kind, list | deque):
        return list(value)
    if issubclass(kind, set):
        return frozenset(value)
    if issubclass(kind, np.ndarray):
        return value.tobytes() if not value.dtype.hasobject else list(value.flat) if value.dtype == object else None
    if issubclass(kind, bytearray | array):
        return bytes(value)
    if kind in (io.StringIO, io.BytesIO):
        return (value.getvalue(), value.tell()) if not value.closed else ()
    if kind is ContextVar:
        with suppress(LookupError):
            return [value.get()]
        return []
    if kind is _LOCK:
        return value.locked()
    if kind is GeneratorType:
        return (frame := value.gi_frame) and (frame.f_lasti, [*map(id, frame.f_locals.values())])
    if kind is count:
        return repr(value)
    if kind.__module__ == "builtins" and hasattr(kind, "__next__"):
        with suppress(TypeError):
            return tuple(value.__reduce__()[2:])  # its position
    return None


def _refill(value: Any, items: Any) -> None:
    """Python has no way to rewind a generator or a count."""
    if isinstance(value, dict):
        value.clear()
        for key, item in zip(items[::2], items[1::2], strict=True):
            value[key] = item
    elif isinstance(value, list | deque | set):
        value.clear()
        value.update(items) if isinstance(value, set) else value.extend(items)
    elif isinstance(value, np.ndarray):
        value.flat[:] = items if type(items) is list else np.frombuffer(items, value.dtype)
    elif isinstance(value, bytearray | array):
        value[:] = array(value.typecode, items) if isinstance(value, array) else items
    elif isinstance(value, io.StringIO | io.BytesIO) and not value.closed:
        value.seek(0)
        value.truncate()
        value.write(items[0])
        value.seek(items[1])
    elif type(value) is ContextVar and items:
        value.set(*items)
    elif type(value) is _LOCK:
        value.acquire(blocking=False) if items else value.release()
    elif items and hasattr(value, "__setstate__"):
        value.__setstate__(*items)
