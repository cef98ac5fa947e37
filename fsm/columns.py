"""What may stand in each column of a row, for a state `S` and an event or choice `T`.

The unions are flat, since mypy looks no deeper for the type of a lambda.
"""

from collections.abc import Callable, Iterable
from enum import Enum
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeAlias, TypedDict, TypeVar

from attrs import field, frozen

from fsm.values import several

if TYPE_CHECKING:
    import typing_extensions

    E = typing_extensions.TypeVar("E", default=Any)  # Any where the event is not one class

S = TypeVar("S")
T = TypeVar("T")
Read = TypeVar("Read", contravariant=True)


@frozen
class Failure:
    """What happens in place of a row whose command raises, or of a job's success. The columns are those of a Row."""

    name: str = ""
    then: tuple[Callable[[Any, Any], Any], ...] = field(default=(), converter=several, kw_only=True)
    reply: Any = field(default=None, kw_only=True)
    wait: tuple[Any, ...] = field(default=(), converter=several, kw_only=True)
    send: tuple[Any, ...] = field(default=(), converter=several, kw_only=True)


class Value(Protocol):
    """Anything. In a union, `object` would swallow the function beside it."""


class NamedGuard(Protocol[Read]):
    """It may serve several events that have a field in common, whichever of them it declares."""

    def __call__(self, state: Read, event: Any, /) -> bool: ...


Guards: TypeAlias = Callable[[S, T], bool] | NamedGuard[S] | Iterable[Callable[[S, T], bool] | NamedGuard[S]]
Outputs: TypeAlias = Callable[[S, T], object] | Iterable[Callable[[S, T], object] | Value] | Value


class Columns(TypedDict, Generic[S, T], total=False):
    when: Guards[S, T]
    unless: Guards[S, T]
    then: Callable[[S, T], S] | Iterable[Callable[[S, T], S]]
    goto: Callable[[S, T], Enum] | None
    reply: Callable[[S, T], object] | Value
    wait: Outputs[S, T]
    send: Outputs[S, T]
    maybe: bool
    hidden: bool
    fails: Failure | str | None
    step_of: tuple[type, ...]
    soonest: float
    latest: float
