"""The immutable values that states and events are made of: comparing, renaming and printing them."""

import dataclasses
import inspect
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import cache
from pathlib import PurePath
from typing import Any, TypeVar
from uuid import UUID
from weakref import WeakSet

import attrs

from fsm.errors import SpecError

T = TypeVar("T")

AS_WRITTEN: WeakSet[type] = WeakSet()  # enums that someone else has named, which do not print in lower case


class Id(str):
    """A name that only tells things apart, so a checker may rename it inside any value."""

    __slots__ = ()


class Bag(tuple[Any, ...]):
    """Values in no order. They are kept sorted, so that equal bags are equal tuples."""

    __slots__ = ()

    def __new__(cls, items: Iterable[Any] = ()) -> "Bag":
        items = tuple(items)
        return super().__new__(cls, sorted(items, key=describe) if len(items) > 1 else items)


def spliced(items: tuple[T, ...], start: int, stop: int, *new: T) -> tuple[T, ...]:
    """A tuple or bag with a stretch replaced. It is not sorted again, so what is new must belong there."""
    return tuple.__new__(type(items), (*items[:start], *new, *items[stop:]))


def field_names(kind: type) -> tuple[str, ...] | None:
    """The fields of an attrs class, dataclass or named tuple."""
    return _field_names(kind)


@cache
def _field_names(kind: type) -> tuple[str, ...] | None:
    if attrs.has(kind):
        return tuple(field.name for field in attrs.fields(kind))
    if dataclasses.is_dataclass(kind):
        return tuple(field.name for field in dataclasses.fields(kind))
    return getattr(kind, "_fields", None) if issubclass(kind, tuple) else None


def is_frozen(kind: type) -> bool:
    """Whether a record class refuses assignment."""
    try:
        setattr(object.__new__(kind), (*(field_names(kind) or ()), "probe")[0], None)
    except (attrs.exceptions.FrozenInstanceError, dataclasses.FrozenInstanceError):
        return True
    except (AttributeError, TypeError):
        pass
    return False


def build(kind: type[T], fields: Iterable[tuple[str, object]]) -> T:
    """A record with exactly these fields. Converters have run once already, and must not run again."""
    record = object.__new__(kind)
    for name, value in fields:
        object.__setattr__(record, name, value)
    if _caches_hash(kind):
        object.__setattr__(record, "_attrs_cached_hash", None)
    return record


def _caches_hash(kind: type) -> bool:
    return "_attrs_cached_hash" in getattr(getattr(kind.__hash__, "__code__", None), "co_names", ())


def exact(value: object) -> Hashable:
    """A key under which values are equal only if nothing tells them apart: 1, True and 1.0 all differ."""
    kind: type = type(value)
    return value if kind in _OWN_KEYS else _keyer(kind)(value)


_OWN_KEYS = frozenset({int, str, bytes, type(None)})


@cache
def _keyer(kind: Any) -> Callable[[Any], Hashable]:
    if issubclass(kind, Enum):
        return lambda member: (kind, member._name_ or member._value_)
    if issubclass(kind, int | str | bytes | Fraction | UUID | PurePath | timedelta | type):
        return lambda value: (kind, value)
    if issubclass(kind, float | complex | Decimal | range | date | time):
        return lambda value: (kind, repr(value))
    if issubclass(kind, tuple):
        return lambda items: (kind, *map(exact, items))
    if issubclass(kind, frozenset):
        return lambda items: (kind, frozenset(map(exact, items)))
    if issubclass(kind, Mapping) and kind.__dict__.get("__hash__"):
        return lambda mapping: (kind, *map(exact, mapping.items()))
    names = field_names(kind)
    if names is not None and is_frozen(kind):
        return lambda record: (kind, *[exact(getattr(record, name)) for name in names])
    raise SpecError(f"a {kind.__name__} is mutable; use a tuple, a frozenset or a frozen attrs class")


def rename(value: T, names: Mapping[str, str]) -> T:
    """The same value, with each Id inside it replaced as `names` says."""
    item: Any = value
    kind: Any = type(value)
    if isinstance(item, Id):
        return kind(names.get(item, item))  # type: ignore[no-any-return]
    if isinstance(item, Enum):
        return value
    fields = field_names(kind)
    if isinstance(item, tuple | frozenset):
        items = [rename(each, names) for each in item]
        item = kind(*items) if fields else tuple.__new__(Bag, items) if kind is Bag and names == {} else kind(items)
    elif isinstance(item, Mapping):
        item = kind(dict(rename(pair, names) for pair in item.items()))
    elif fields:
        item = build(kind, [(name, rename(getattr(value, name), names)) for name in fields])
    return item  # type: ignore[no-any-return]


def parts_of(value: object) -> Iterator[tuple[object, int]]:
    """A value and all that is inside it, each once and with its depth, however deep that goes."""
    todo, seen = [(value, 0)], set[int]()
    for part, depth in todo:
        yield part, depth
        names = field_names(type(part)) or ()
        inside = part if isinstance(part, tuple | frozenset) else [getattr(part, name) for name in names]
        todo += [(each, depth + 1) for each in inside if id(each) not in seen]
        seen.update(map(id, inside))


def describe(value: object) -> str:
    """A value as a trace prints it: the same on every run, and without fields left at their defaults."""
    if isinstance(value, Enum):
        return printable(str(value.name) if type(value) in AS_WRITTEN else str(value.name).lower())
    if isinstance(value, Id):
        return printable(value)
    kind: type = type(value)
    if (names := field_names(kind)) is not None:
        defaults = _defaults(kind)
        shown = ((name, describe(getattr(value, name))) for name in names)
        fields = ", ".join(f"{name}={text}" for name, text in shown if text != defaults.get(name))
        return printable(f"{kind.__name__}({fields})" if fields else kind.__name__)
    if isinstance(value, tuple):
        return f"[{', '.join(map(describe, value))}]"
    if isinstance(value, frozenset):
        return f"{{{', '.join(sorted(map(describe, value)))}}}"
    return printable(repr(value))


@cache
def _defaults(kind: type) -> dict[str, str]:
    """The defaults that say nothing, such as None, False and (). Any other value is worth printing."""
    fields = attrs.fields(kind) if attrs.has(kind) else ()
    return {field.name: describe(field.default) for field in fields if not field.default}


def printable(text: str) -> str:
    """Text with its control characters escaped, so that it cannot steer a terminal."""
    return str(text) if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def items_of(value: Any) -> tuple[Any, ...]:
    """Nothing, one thing or a collection, as a tuple. A set is sorted, so that no run depends on its order."""
    if value is None:
        return ()
    if type(value) in (set, frozenset):
        return tuple(sorted(value, key=describe))
    plural = type(value) in (tuple, list) or isinstance(value, range) or hasattr(value, "__next__")
    return tuple(value) if plural else (value,)


def several(value: Any) -> tuple[Any, ...]:
    """Lets a declaration say one thing, or a collection of them. An iterator can be given only once."""
    if not hasattr(value, "__next__"):
        return items_of(value)
    closed = inspect.isgenerator(value) and inspect.getgeneratorstate(value) == inspect.GEN_CLOSED
    items = tuple(value)
    if not items and (closed or any(value is each for each in _SPENT)):
        raise SpecError(f"this {type(value).__name__} has been used up, so it gives nothing; make it a list")
    if items and not inspect.isgenerator(value):
        _SPENT.append(value)
    return items


def listed(values: Iterable[T]) -> tuple[T, ...]:
    """The same, where only a collection will do."""
    return several(values if isinstance(values, Iterator | set | frozenset) else tuple(values))


_SPENT: deque[object] = deque(maxlen=1024)  # only a generator can itself tell that it was used
