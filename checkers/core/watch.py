"""Watching which fields a spec's functions read, so that an answer can be reused wherever those fields agree.

A *slot* is one field of a machine, or a whole cell of any other kind. A machine's state is stood in for by an instance
of its own class, so that nothing tells the two apart, whose fields hold a marker. While `Slots.watching`, the class
has properties in place of its fields, which swap a marker for the value. `attrs.evolve` copies a marker as it is.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from itertools import pairwise
from threading import Lock
from types import MemberDescriptorType
from typing import Any

import attrs

from fsm.semantics.interpreter import Interpreter
from fsm.semantics.steps import Step
from fsm.values import build, describe

_EVOLVE = attrs.evolve.__code__
_caller = sys._getframe


class Slots:
    """The slots of a system's states."""

    def __init__(self, interpreter: Interpreter) -> None:
        self.places: list[tuple[int, str | None]] = []  # for each slot: its cell, and its field if it has one
        self.cells: list[tuple[int, type | None]] = []  # for each cell: its first slot, and its class if it is split
        self.addresses = interpreter.addresses
        for cell, (address, value) in enumerate(zip(interpreter.addresses, interpreter.initial, strict=True)):
            kind: type = type(value)
            split = address[0] == "machine" and _is_plain(kind)
            self.cells.append((len(self.places), kind if split else None))
            self.places += [(cell, name) for name in (_fields(kind) if split else [None])]
        self.spans = [slice(*ends) for ends in pairwise([*(first for first, _ in self.cells), len(self.places)])]
        self.history = {self.cells[cell][0] for cell in interpreter.history}  # the slots of monitors

    def split(self, state: Sequence[Any]) -> list[Any]:
        return [state[cell] if name is None else getattr(state[cell], name) for cell, name in self.places]

    def join(self, cell: int, values: Sequence[Any]) -> Any:
        """A cell, from the values of its slots."""
        kind = self.cells[cell][1]
        return values[0] if kind is None else build(kind, zip(_fields(kind), values, strict=True))

    def changed(self, step: Step) -> list[tuple[int, Any]]:
        """The slots that a step from a real state may have changed."""
        found = []
        for cell, value in step.writes.items():
            first, kind = self.cells[cell]
            if kind is None:
                found.append((first, value))
                continue
            before = step.before[cell]
            for slot, name in enumerate(_fields(kind), first):
                if (item := getattr(value, name)) is not getattr(before, name):
                    found.append((slot, item))
        return found

    def written(self, writes: dict[int, Any], state: "Watched") -> Iterator[tuple[int, Any]]:
        """The slots that a step from this state sets, without reading the others."""
        for cell, value in writes.items():
            first, kind = self.cells[cell]
            if kind is None:
                yield first, value
                continue
            for slot, (name, held_by) in enumerate(_fields(kind).items(), first):
                if type(item := held_by(value)) is not _Unread:
                    yield slot, item
                elif item.reads is not state.reads or item.first != first:
                    yield slot, getattr(value, name)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Only within this may a `Watched` be read. Real states work as ever, in any thread, if more slowly."""
        kinds = {kind for _, kind in self.cells if kind}
        with _LOCK:
            for kind in kinds:
                _WATCHERS[kind] += 1
                for name, reader in _readers(kind).items() if _WATCHERS[kind] == 1 else ():
                    setattr(kind, name, reader)
        try:
            yield
        finally:
            with _LOCK:
                for kind in kinds:
                    _WATCHERS[kind] -= 1
                    for name, reader in () if _WATCHERS[kind] else _readers(kind).items():
                        own = reader.member.__objclass__ is kind
                        setattr(kind, name, reader.member) if own else delattr(kind, name)


class Watched:
    """A state that notes which slots are read, in order. Slot `n` has the value `values[n][numbers[n]]`."""

    __slots__ = ("_cells", "_stand_ins", "numbers", "reads", "values")

    def __init__(self, slots: Slots, values: Sequence[Sequence[Any]], numbers: Sequence[int]) -> None:
        self.values, self.numbers, self._cells = values, numbers, slots.cells
        self.reads: dict[int, None] = {}
        self._stand_ins: dict[int, Any] = {}

    @staticmethod
    def of(slots: Slots, state: Sequence[Any]) -> "Watched":
        return Watched(slots, [(value,) for value in slots.split(state)], [0] * len(slots.places))

    def __getitem__(self, cell: int) -> Any:
        if (stand_in := self._stand_ins.get(cell)) is not None:
            return stand_in
        slot, kind = self._cells[cell]
        if kind is None:
            self.reads[slot] = None
            return self.values[slot][self.numbers[slot]]
        # Made anew for each state, since a function may keep one, say as the key of a cache.
        stand_in = self._stand_ins[cell] = object.__new__(kind)
        unread = _Unread(self.values, self.numbers, self.reads, slot)
        for put in _setters(kind):
            put(stand_in, unread)
        return stand_in


class WatchingInterpreter(Interpreter):
    def differs(self, before: Any, after: Any, attribute: str) -> bool:
        kind: type = type(after)
        if _is_plain(kind) and (held_by := _fields(kind)[attribute])(before) is held_by(after):
            return False
        return super().differs(before, after, attribute)


def values_seen(slots: Slots, watched: Watched) -> Iterator[str]:
    """What was read of a state, in words."""
    for slot in watched.reads:
        yield f"{slot_name(slots, slot)} = {describe(watched.values[slot][watched.numbers[slot]])}"


def slot_name(slots: Slots, slot: int) -> str:
    cell, field = slots.places[slot]
    kind, *names = slots.addresses[cell]
    owner = {"link": " -> ".join(map(str, names)), "caller": f"waiting call {names[-1]} to {names[0]}"}.get(kind)
    return f"{owner or names[0]}{'.' + field if field else ''}"


@attrs.define(eq=False, repr=False)
class _Unread:
    """In a field: the value that it has in a `Watched`, where its machine's slots start at `first`.

    It holds the parts of that and not the whole, which would make a cycle for the garbage collector to find.
    """

    values: Sequence[Sequence[Any]]
    numbers: Sequence[int]
    reads: dict[int, None]
    first: int


class _Reader(property):
    member: Any  # the field's own descriptor


_LOCK = Lock()
_WATCHERS: Counter[type] = Counter()


def _member(kind: type, name: str) -> Any:
    found = getattr(kind, name, None)
    return found.member if isinstance(found, _Reader) else found


@cache
def _fields(kind: type) -> dict[str, Callable[[Any], Any]]:
    """For each field, a function that gives what an instance really holds in it."""
    return {field.name: _member(kind, field.name).__get__ for field in attrs.fields(kind)}


@cache
def _setters(kind: type) -> list[Callable[[Any, Any], None]]:
    return [_member(kind, name).__set__ for name in _fields(kind)]


@cache
def _readers(kind: type) -> dict[str, _Reader]:
    def reader(offset: int, member: Any) -> _Reader:
        held_by = member.__get__

        def read(self: object) -> Any:
            value = held_by(self)
            if type(value) is not _Unread or _caller(1).f_code is _EVOLVE:
                return value
            slot = value.first + offset
            value.reads[slot] = None
            return value.values[slot][value.numbers[slot]]

        made = _Reader(read, member.__set__)
        made.member = member
        return made

    return {name: reader(offset, _member(kind, name)) for offset, name in enumerate(_fields(kind))}


@cache
def _is_plain(kind: type) -> bool:
    """Whether a state only stores its fields, in slots. If not, it is kept whole, and functions get the real thing."""
    hooks = ("__attrs_post_init__", "__attrs_pre_init__", "__attrs_init__", "__getattr__")
    fields = attrs.fields(kind)
    simple = all(f.init and not (f.converter or f.validator) for f in fields)
    slotted = all(isinstance(_member(kind, f.name), MemberDescriptorType) for f in fields)
    members = [item for base in kind.__mro__[:-1] for item in vars(base).items()]
    clever = any(
        isinstance(member, cached_property) or name in ("__new__", "__getattribute__", "_attrs_cached_hash")
        for name, member in members
    )
    made_by_attrs = getattr(vars(kind).get("__init__"), "__code__", _EVOLVE).co_filename.startswith("<attrs")
    return simple and slotted and made_by_attrs and not clever and not any(hasattr(kind, hook) for hook in hooks)
