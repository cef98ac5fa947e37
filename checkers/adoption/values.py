"""A model's data: frozen to be part of a state, and thawed to be run."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any

from attrs import frozen

from fsm.values import describe, exact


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
