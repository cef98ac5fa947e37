"""A model's data: frozen to be part of a state, and thawed to be run."""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator
from functools import cache
from typing import Any

from fsm.values import describe, exact


class _Items(tuple[Any, ...]):
    """The frozen items of a container. Each recipe has a subclass, so that `exact` tells them apart."""

    recipe: tuple[Any, Any, int | None]  # how to make it again: its class, `default_factory` and `maxlen`


@cache
def _items_class(kind: type, factory: Any = None, maxlen: int | None = None) -> type[_Items]:
    return type(kind.__name__, (_Items,), {"recipe": (kind, factory, maxlen)})


def freeze(value: Any) -> Any:
    kind: type = type(value)
    if kind in (dict, OrderedDict, defaultdict, Counter):
        return _items_class(kind, getattr(value, "default_factory", None))(map(freeze, value.items()))
    if kind in (list, deque):
        return _items_class(kind, maxlen=getattr(value, "maxlen", None))(map(freeze, value))
    if kind is set:
        return _items_class(kind)(map(freeze, sorted(value, key=describe)))
    if kind is tuple:
        return tuple(map(freeze, value))
    exact(value)
    return value


def thaw(value: Any) -> Any:
    if not isinstance(value, _Items):
        return tuple(map(thaw, value)) if type(value) is tuple else value
    (kind, factory, maxlen), items = value.recipe, map(thaw, value)
    if kind is defaultdict:
        return defaultdict(factory, items)
    if kind is Counter:
        return Counter(dict(items))
    return deque(items, maxlen) if kind is deque else kind(items)


def containers(value: Any) -> Iterator[int]:
    """The ids of the mutable containers in a value that can be frozen."""
    if isinstance(value, dict | list | deque | set):
        yield id(value)
    if isinstance(value, dict | list | deque | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from containers(item)
