"""Watching which fields a spec's functions read, so that an answer can be reused wherever those fields agree.

A *slot* is one field of a machine, or a whole cell of any other kind. A machine's state is stood in for by an
instance of a subclass whose fields are read on demand. `attrs.evolve` copies a field without reading it.
"""

import sys
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import Any

import attrs

from fsm.interpreter import Interpreter
from fsm.values import STANDS_FOR, build, describe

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
            self.places += [(cell, name) for name in (_names(kind) if split else [None])]

    def split(self, state: Sequence[Any]) -> list[Any]:
        return [state[cell] if name is None else getattr(state[cell], name) for cell, name in self.places]

    def join(self, values: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(
            values[first] if kind is None else build(kind, zip(_names(kind), values[first:], strict=False))
            for first, kind in self.cells
        )

    def written(self, writes: dict[int, Any]) -> Iterator[tuple[int, Any]]:
        """The slots that a step's writes set, without reading the others."""
        for cell, value in writes.items():
            first, kind = self.cells[cell]
            if kind is None:
                yield first, value
            elif isinstance(value, StandIn) and value._first == first and not value._state.hashed:
                for offset, item in value._written.items():
                    yield first + offset, item
            else:
                yield from enumerate([getattr(value, name) for name in _names(kind)], first)


class Watched:
    """A state that notes which slots are read, in order. Slot `n` has the value `values[n][numbers[n]]`."""

    __slots__ = ("_firsts", "_stand_ins", "hashed", "numbers", "reads", "values")

    def __init__(self, slots: Slots, values: Sequence[Sequence[Any]]) -> None:
        self.values = values
        self.numbers = [0] * len(values)
        self.reads: dict[int, None] = {}
        self.hashed = False  # then someone may be keeping a stand-in as a key, so its `numbers` must stay
        self._firsts = [first for first, _ in slots.cells]
        self._stand_ins = [kind and _stand_in(_stand_in_for(kind), _Origin(self, at), {}) for at, kind in slots.cells]

    @staticmethod
    def of(slots: Slots, state: Sequence[Any]) -> "Watched":
        return Watched(slots, [[value] for value in slots.split(state)])

    def __getitem__(self, cell: int) -> Any:
        if (stand_in := self._stand_ins[cell]) is not None:
            return stand_in
        slot = self._firsts[cell]
        self.reads[slot] = None
        return self.values[slot][self.numbers[slot]]


@attrs.define
class _Origin:
    state: Watched
    first: int


class StandIn:
    """A machine's state, as the fields that were `_written` over those that start at slot `_first` of `_state`."""

    _real: type
    _state: Watched
    _first: int
    _origin: _Origin
    _written: dict[int, Any]


def solid(value: Any) -> Any:
    """The real state that a stand-in stands for."""
    if not isinstance(value, StandIn):
        return value
    return build(value._real, [(name, getattr(value, name)) for name in _names(value._real)])


class WatchingInterpreter(Interpreter):
    def differs(self, before: Any, after: Any, attribute: str) -> bool:
        if isinstance(after, StandIn) and _names(after._real).index(attribute) not in after._written:
            return False
        return super().differs(before, after, attribute)


def values_seen(slots: Slots, watched: Watched) -> Iterator[str]:
    """What was read of a state, in words."""
    for slot in watched.reads:
        cell, field = slots.places[slot]
        kind, *names = slots.addresses[cell]
        owner = {"link": " -> ".join(map(str, names)), "caller": f"waiting call {names[-1]} to {names[0]}"}.get(
            kind, names[0]
        )
        yield f"{owner}{'.' + field if field else ''} = {describe(watched.values[slot][watched.numbers[slot]])}"


_new = object.__new__


@cache
def _names(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in attrs.fields(kind))


def _is_plain(kind: type) -> bool:
    """Whether building a state only stores its fields. If it does more, the state is kept whole, in one slot."""
    hooks = ("__attrs_post_init__", "__attrs_pre_init__", "__attrs_init__", "__getattr__")
    fields = attrs.fields(kind)
    own_subclassing = getattr(kind.__init_subclass__, "__module__", None) not in (None, "typing")
    simple = all(f.init and not (f.converter or f.validator or f.name.startswith("_")) for f in fields)
    caches = any(isinstance(member, cached_property) for base in kind.__mro__ for member in vars(base).values())
    return simple and not own_subclassing and not caches and not any(hasattr(kind, hook) for hook in hooks)


@cache
def _stand_in_for(kind: type) -> type:
    offsets = {field.alias: offset for offset, field in enumerate(attrs.fields(kind))}

    def reader(offset: int) -> property:
        def read(self: StandIn) -> Any:
            written = self._written
            if offset in written:
                return written[offset]
            if _caller(1).f_code is _EVOLVE:
                return self._origin  # marks a field that is only being copied
            state, slot = self._state, self._first + offset
            state.reads[slot] = None
            return state.values[slot][state.numbers[slot]]

        return property(read)

    def new(cls: type, *args: Any, **fields: Any) -> Any:
        origin = next((value for value in fields.values() if type(value) is _Origin), None)
        if origin is None:
            return kind(*args, **fields)
        if fields.keys() != offsets.keys():
            raise TypeError(f"{kind.__name__} has no field {min(fields.keys() - offsets.keys())!r}")
        return _stand_in(cls, origin, {offsets[name]: value for name, value in fields.items() if value is not origin})

    def equals(self: StandIn, other: object) -> bool:
        return bool(solid(self) == solid(other))

    members: dict[str, object] = {name: reader(offset) for offset, name in enumerate(_names(kind))}
    members |= {"__new__": new, "__init__": _ignore, "__eq__": equals, "__ne__": object.__ne__, "__hash__": _hash}
    return type(kind.__name__, (kind, StandIn), {**members, "_real": kind, STANDS_FOR: kind})


def _stand_in(kind: type, origin: _Origin, written: dict[int, Any]) -> Any:
    stand_in: Any = _new(kind)
    stand_in.__dict__.update(_state=origin.state, _first=origin.first, _origin=origin, _written=written)
    return stand_in


def _ignore(self: StandIn, *args: object, **fields: object) -> None:
    pass


def _hash(self: StandIn) -> int:
    self._state.hashed = True
    return hash(solid(self))
