"""What a system is put together from: machines, the links between them, and what the world does to them."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from attrs import Factory, field, frozen

from fsm.events import Reply, Timeout
from fsm.rows import Move, S
from fsm.table import Table
from fsm.values import Id, several

if TYPE_CHECKING:
    from fsm.world import World

T = TypeVar("T")


@frozen
class Instance(Generic[S]):
    """A named machine that follows a table, from the table's initial state or from one of its own."""

    name: Id = field(converter=Id)
    table: Table[S]
    initial: S = Factory(lambda self: self.table.initial, takes_self=True)


def name_of(instance: Instance[Any] | str) -> Id:
    return instance.name if isinstance(instance, Instance) else Id(instance)


def names_of(instances: Instance[Any] | str | Iterable[Instance[Any] | str]) -> tuple[Id, ...]:
    return tuple(map(name_of, several(instances)))


@frozen
class Budget:
    """How often, in one run, the things that draw on it may happen. None is no limit."""

    name: str
    size: int | None


@frozen
class Link:
    """A direct link: what `source` sends, `target` takes within the same step."""

    source: Id = field(converter=name_of)
    target: Id = field(converter=name_of)


@frozen
class Channel(Link):
    """A link that delays, and reorders unless it is `ordered`.

    It may `lose` and `duplicate` as far as those budgets go. A copy arrives at any time, or if the channel is ordered,
    at any time after its original. The caller of a lost Call gets a Timeout, and the request may still arrive
    afterwards; its reply then does too, if there are `late_replies`. With `keep`, a message stays deliverable for
    ever, which covers any loss and duplication at once.
    """

    lose: Budget | None = field(default=None, kw_only=True)
    duplicate: Budget | None = field(default=None, kw_only=True)
    ordered: bool = field(default=False, kw_only=True)
    keep: bool = field(default=False, kw_only=True)
    late_replies: bool = field(default=False, kw_only=True)


@frozen
class Environment:
    """Events that `target` may get at any time that a row takes them. At most `waiting` of them wait at once."""

    target: Id = field(converter=name_of)
    events: tuple[Any, ...] = field(converter=several)
    name: str = field(default="environment", kw_only=True)
    waiting: int = field(default=1, kw_only=True)
    when: Callable[["World", Any], bool] | None = field(default=None, kw_only=True)
    budget: Budget | None = field(default=None, kw_only=True)


@frozen
class Crash:
    """These machines may crash together and start again, keeping only their durable fields.

    The calls that waited in them time out. With `flush`, whatever is on the way between them is gone too.
    """

    targets: tuple[Id, ...] = field(converter=names_of)
    budget: Budget | None = field(default=None, kw_only=True)
    when: Callable[["World"], bool] | None = field(default=None, kw_only=True)
    flush: bool = field(default=False, kw_only=True)


@frozen
class View:
    """A read-only field of `target`, which always equals `summary` of the states of its neighbours `of`."""

    target: Id = field(converter=name_of)
    attribute: str
    of: tuple[Id, ...] = field(converter=names_of)
    summary: Callable[..., object]


@frozen
class Monitor(Generic[T]):
    """History that properties need and machines must not see: `update` folds each move into a value.

    Narrow it to the machines `of`, and to the moves that `when` accepts, to keep the search fast.
    """

    name: str
    initial: T
    update: Callable[[T, Move[Any]], T]
    of: tuple[Id, ...] = field(default=(), converter=names_of, kw_only=True)
    when: Callable[[Move[Any]], bool] | None = field(default=None, kw_only=True)


Part = Instance[Any] | Link | Environment | Crash | View | Monitor[Any]


@frozen
class Pending:
    """A message or call under way: in flight, or waiting in its target for one of `waits`, or answered."""

    event: Any
    waits: tuple[Any, ...] = ()
    answer: Reply | Timeout | None = None
    awaited: bool = False  # its caller expects an answer
    late: bool = False  # its caller has given up, but would still get the reply
    straggling: bool = False  # a copy on an ordered channel, which what is behind it may overtake

    @property
    def in_flight(self) -> bool:
        return not self.waits and not self.answer
