"""A model's data: frozen to be part of a state, thawed to be run, and watched for changes that a state misses."""

import logging
from collections import OrderedDict, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from inspect import isroutine
from types import MemberDescriptorType, ModuleType
from typing import Any

import transitions
from attrs import frozen

from fsm import SpecError
from fsm.values import describe, exact

MAX_WATCHED = 20_000  # values within a model's other attributes

Spot = tuple[int, str]  # an attribute of an object, which is known by its id


@frozen(repr=False)
class _Recipe:
    """How to make a container again: its class, and the arguments that come before and after its items."""

    kind: type
    factory: Any = None
    maxlen: int | None = None


class _Items(tuple[Any, ...]):
    """The frozen items of a container. Each recipe has a subclass, so that `exact` tells them apart."""

    recipe: _Recipe


_KINDS: dict[_Recipe, type[_Items]] = {}


def freeze(value: Any) -> Any:
    kind = type(value)
    if kind in (dict, OrderedDict, defaultdict):
        return _items(_Recipe(kind, getattr(value, "default_factory", None)), value.items())
    if kind in (list, deque):
        return _items(_Recipe(kind, maxlen=getattr(value, "maxlen", None)), value)
    if kind is set:
        return _items(_Recipe(kind), sorted(value, key=describe))
    if kind is tuple:
        return tuple(map(freeze, value))
    exact(value)
    return value


def _items(recipe: _Recipe, items: Iterable[Any]) -> _Items:
    if recipe not in _KINDS:
        _KINDS[recipe] = type(recipe.kind.__name__, (_Items,), {"recipe": recipe})
    return _KINDS[recipe](map(freeze, items))


def thaw(value: Any) -> Any:
    if not isinstance(value, _Items):
        return tuple(map(thaw, value)) if type(value) is tuple else value
    recipe, items = value.recipe, map(thaw, value)
    if recipe.kind is defaultdict:
        return defaultdict(recipe.factory, items)
    return deque(items, recipe.maxlen) if recipe.kind is deque else recipe.kind(items)


def containers(value: Any) -> Iterator[int]:
    """The ids of the mutable containers in a value that can be frozen."""
    if isinstance(value, dict | list | deque | set):
        yield id(value)
    if isinstance(value, dict | list | deque | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from containers(item)


_INERT = (type, ModuleType, partial, logging.Logger, logging.LoggerAdapter)


def fingerprint(roots: dict[str, Any], skipped: Collection[Spot]) -> dict[str, object]:
    """All the data that can be reached from these objects, by path, except through the skipped attributes."""
    found: dict[str, object] = {}
    seen: set[int] = set()
    todo = deque(roots.items())
    while todo:
        path, value = todo.popleft()
        if len(found) > MAX_WATCHED:
            raise SpecError(f"the model holds over {MAX_WATCHED:,} values, such as {path}; name what to `ignore`")
        if isinstance(value, dict):
            parts = [(f"[{key!r}]", item) for key, item in value.items()]
        elif isinstance(value, list | tuple | deque):
            parts = [(f"[{number}]", item) for number, item in enumerate(value)]
        elif isinstance(value, set | bytearray):
            found[path] = frozenset(value) if isinstance(value, set) else bytes(value)
            continue
        else:
            try:
                found[path] = exact(value)
                continue
            except SpecError:
                parts = [(f".{name}", item) for name, item in _data(value) if (id(value), name) not in skipped]
        found[path] = (type(value), len(parts) if isinstance(value, dict | list | tuple | deque) else id(value))
        if id(value) not in seen:
            seen.add(id(value))
            todo += [(path + step, item) for step, item in parts]
    return found


def _data(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, _INERT) or isroutine(value) or _is_plumbing(value):
        return
    slots = [
        name
        for kind in type(value).__mro__
        for name, member in vars(kind).items()
        if type(member) is MemberDescriptorType
    ]
    data = {name: getattr(value, name) for name in slots if not name.startswith("__") and hasattr(value, name)}
    data |= getattr(value, "__dict__", {})
    # Data that the class holds counts too: a callback may append to a list there.
    for kind in type(value).__mro__:
        if kind.__module__.partition(".")[0] != "transitions":
            data = {n: v for n, v in vars(kind).items() if type(v) in _DATA and not n.startswith("__")} | data
    own = _MACHINE_FIELDS if isinstance(value, transitions.Machine) else ()
    yield from ((name, item) for name, item in data.items() if name not in own and type(item) is not partial)


def _is_plumbing(value: object) -> bool:
    package = type(value).__module__.partition(".")[0]
    return package in ("transitions", "asyncio", "threading") and not isinstance(value, transitions.Machine)


_DATA = (bool, int, float, str, list, dict, set, deque, type(None))
_MACHINE_FIELDS = {
    *vars(transitions.Machine(model=None)),
    *("_stack", "prefix_path", "scoped", "_next_scope", "_transition_queue_dict"),
    *("_ident", "machine_context", "model_context_map", "model_graphs", "_markup", "_needs_update"),
}
