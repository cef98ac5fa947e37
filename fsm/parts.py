"""What a system is put together from: machines, links and what happens to them; and its state, read by part."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, Protocol, TypeAlias, TypeVar, overload

from attrs import Factory, evolve, field, frozen

from fsm.errors import SpecError, unknown
from fsm.events import Reply, Timeout
from fsm.rows import ANY, Move, S, Wildcard
from fsm.table import Table
from fsm.values import Id, listed, several

T = TypeVar("T")


def _starts(values: Iterable[Any] | None) -> tuple[Any, ...] | None:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable | None):
        raise SpecError(f"`starts` is a collection of all the ways to start, not {values!r}")
    return None if values is None else listed(values)


@frozen
class Instance(Generic[S]):
    """A named machine that follows a table: from the table's initial state, one of its own, or any of its `starts`."""

    name: Id = field(converter=Id)
    table: Table[S]
    initial: S = Factory(lambda self: self.table.initial, takes_self=True)
    starts: tuple[S, ...] | None = field(default=None, kw_only=True, converter=_starts)


def starts_of(instance: Instance[S]) -> list[S]:
    """The states in which a machine may start, and start again after a crash."""
    return [named(instance, state) for state in instance.starts or [instance.initial]]


def named(instance: Instance[S], state: Any) -> S:
    """A state with the machine's name in it. A field that starts as plain text stays so, to equal other plain text."""
    if attribute := instance.table.identity:
        name = str(instance.name) if type(getattr(instance.table.initial, attribute)) is str else instance.name
        state = evolve(state, **{attribute: name})
    return state  # type: ignore[no-any-return]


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
    """Events that `target` may get at any time that a row takes them. At most `waiting` of them wait at once.

    With `waiting=ANY` there is no limit, and no function of the spec may look at the calls that wait.
    """

    target: Id = field(converter=name_of)
    events: tuple[Any, ...] = field(converter=several)
    name: str = field(default="environment", kw_only=True)
    waiting: int | Wildcard = field(default=1, kw_only=True)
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


Sharers: TypeAlias = Iterable[Instance[Any] | str] | Mapping[Instance[Any], str] | Mapping[str, str]


@frozen(init=False)
class Shared:
    """One variable, which each of the machines `among` reads and writes as its own field of this `name`.

    `among` may also map each machine to the name of its field. The variable starts as those fields do, or as any one
    of `starts`. No crash touches it.
    """

    name: str
    among: tuple[tuple[Id, str], ...]
    starts: tuple[Any, ...] | None

    def __init__(self, name: str, among: Sharers, *, starts: Iterable[Any] | None = None) -> None:
        pairs = among.items() if isinstance(among, Mapping) else [(each, name) for each in names_of(among)]
        if not all(isinstance(attribute, str) for _, attribute in pairs):
            raise SpecError(f"the shared variable {name!r} is one field of each machine, given by its name")
        self.__attrs_init__(name, tuple((name_of(each), attribute) for each, attribute in pairs), _starts(starts))


@frozen
class Constraint:
    """A bound on a search: a state in which `test(world)` fails is judged, but nothing after it is.

    Liveness that is checked under it draws a warning. With a reason to `excuse` that, strict mode lets it pass.
    """

    sentence: str
    test: Callable[["World"], bool]
    excuse: str = field(default="", kw_only=True)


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


Part = Instance[Any] | Link | Environment | Crash | View | Shared | Constraint | Monitor[Any]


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


# ("machine" or "shared" or "monitor" or "budget", name), ("link", source, target) or ("caller", target, name, n, k)
Address = tuple[Any, ...]


class Cells(Protocol):
    """A system state: one value for each address. A tuple will do; the fast search watches what is read."""

    def __getitem__(self, cell: int, /) -> Any: ...


class World:
    """A system state, read by part: `world[instance]`, `world[monitor]`, `world[channel]`, `world["name"]`."""

    __slots__ = ("_cells", "_where")

    def __init__(self, where: Mapping[object, Any], cells: Cells) -> None:
        self._where = where
        self._cells = cells

    @overload
    def __getitem__(self, part: Instance[S]) -> S: ...
    @overload
    def __getitem__(self, part: Monitor[T]) -> T: ...
    @overload
    def __getitem__(self, part: Budget) -> int | None: ...
    @overload
    def __getitem__(self, part: Link) -> tuple[Pending, ...]: ...
    @overload
    def __getitem__(self, part: Environment) -> tuple[Pending | None, ...]: ...
    @overload
    def __getitem__(self, part: Shared | str) -> Any: ...
    def __getitem__(self, part: Any) -> Any:
        """A machine's state, a variable's or a monitor's value, what is left of a budget, or the calls under way."""
        if type(part) is Instance and (cell := self._where.get(part.name)) is not None:
            return self._cells[cell]  # by far the most common, so it goes first
        if isinstance(part, Environment):
            if part.waiting is ANY:  # a search does not keep their number, so it would pass a claim about that unseen
                raise SpecError(
                    f"any number of calls of the environment {part.name!r} may wait, so they cannot be read; "
                    "give `waiting` a number, or keep what you need in a Monitor"
                )
            return tuple(self._cells[cell] for cell in self._where.get(id(part)) or self._find(part))
        if isinstance(part, Link):
            return self._cells[self._find((part.source, part.target))]
        return self._cells[self._find(part if isinstance(part, str) else part.name)]

    def _find(self, key: object) -> Any:
        try:
            return self._where[key]
        except KeyError:
            raise SpecError(unknown("part", str(key), (k for k in self._where if isinstance(k, str)))) from None
