"""A row, and what firing it does. A row does no I/O, reads no clock and knows nothing of its neighbours."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from enum import Enum
from itertools import islice
from typing import TYPE_CHECKING, Any, Final, Generic, Never, Self, TypeAlias, TypeVar, Unpack, overload

from attrs import evolve, field, frozen

from fsm.columns import Columns, Failure
from fsm.errors import SpecError, misfits, verdict_of
from fsm.events import Own
from fsm.values import describe, exact, is_frozen, items_of, several

if TYPE_CHECKING:
    from fsm.columns import E

MAX_CHOICES = 100_000  # of one row in one state

S = TypeVar("S")
P = TypeVar("P", bound=Enum)
T = TypeVar("T")
Several: TypeAlias = T | Collection[T]
Guard: TypeAlias = Callable[[S, Any], bool]
Effect: TypeAlias = Callable[[S, Any], S]


class Wildcard(Enum):
    ANY = "any"


ANY: Final = Wildcard.ANY


class NoPhases(Enum):
    RUNNING = "running"  # stands for the phase of a state that has none


RUNNING: Final = NoPhases.RUNNING


def phase_of(state: object) -> Enum:
    return getattr(state, "phase", RUNNING)


@frozen
class State(Generic[P]):
    """The state of a machine that has a phase and no data."""

    phase: P


@frozen(init=False)
class _Row(Generic[S]):
    """The fields. They stand apart, as mypy heeds a `__new__` only if it is nearer than `__init__`."""

    name: str
    event: tuple[type, ...]
    source: tuple[Enum, ...]
    to: Any  # a phase, several, or None
    when: tuple[Guard[S], ...]
    unless: tuple[Guard[S], ...]
    then: tuple[Effect[S], ...]
    reply: Any
    wait: tuple[Any, ...]
    send: tuple[Any, ...]
    maybe: bool
    hidden: bool
    fails: Failure | str | None
    step_of: tuple[type, ...]  # set by `steps`, until a table has expanded the row
    soonest: float
    latest: float
    choose: Any
    goto: Callable[[S, Any], Enum] | None

    def __init__(
        self,
        name: str,
        event: Several[type] | Wildcard,
        source: Several[Enum] = ANY,
        to: Several[Enum] | None = None,
        *,
        when: Several[Guard[Any]] = (),
        unless: Several[Guard[Any]] = (),
        then: Several[Effect[Any]] = (),
        reply: object = None,
        wait: object = (),
        send: object = (),
        maybe: bool = False,
        hidden: bool = False,
        fails: Failure | str | None = None,
        step_of: tuple[type, ...] = (),
        soonest: float = 0.0,
        latest: float = math.inf,
        choose: object = None,
        goto: Callable[[Any, Any], Enum] | None = None,
    ) -> None:
        if isinstance(then, set | frozenset) and len(then) > 1:
            raise SpecError(f"the effects of row {name!r} are applied in order, so give them as a tuple, not a set")
        behaviour = several(when), several(unless), several(then), reply, several(wait), several(send)
        if isinstance(choose, Iterable) or not (choose is None or callable(choose)):
            choose = _values(choose, name)
        marks: tuple[Any, ...] = maybe, hidden, fails, step_of, soonest, latest, choose, goto
        to = several(to) if isinstance(to, list | set | frozenset) else to
        self.__attrs_init__(name, several(event), several(source), to, *behaviour, *marks)


@frozen(init=False)
class Row(_Row[S]):
    """On `event`, in a `source` phase, `when` the guards pass: `then` change the data, and go `to` a phase.

    Guards and effects take `(state, event)`. `reply`, `wait` and `send` are each a value, or a function of the
    *new* state and the event. `wait` leaves the call open until one of the events that it gives is taken.
    A `maybe` row is one possible outcome: the rows after it are tried as well. A `hidden` row is internal.
    `fails` says what happens if the last command raises. A table makes a `maybe` row of it, and leaves its name here.
    An `Own` row fires between `soonest` and `latest` seconds after it became possible or last fired.

    A row may `choose` any one of some values, or of those that a function of `(state, event)` gives. Its other
    functions then get that value in place of the event. `to` may be several phases, of which `goto` picks one.
    """

    if TYPE_CHECKING:

        @overload
        def __new__(
            cls,
            name: str,
            event: type[T],
            source: Several[Enum] = ANY,
            to: Several[Enum] | None = None,
            **columns: Unpack[Columns[S, T]],
        ) -> Self: ...
        @overload
        def __new__(
            cls,
            name: str,
            event: Collection[type] | Wildcard | type[Never],  # a bare `type` fits the last, and no named class does
            source: Several[Enum] = ANY,
            to: Several[Enum] | None = None,
            **columns: Unpack[Columns[S, Any]],
        ) -> Self: ...
        @overload
        def __new__(
            cls,
            name: str,
            event: type[E] | Collection[type] | Wildcard,
            source: Several[Enum] = ANY,
            to: Several[Enum] | None = None,
            *,
            choose: Iterable[T] | Callable[[S, E], Iterable[T]],
            **columns: Unpack[Columns[S, T]],
        ) -> Self: ...
        def __new__(cls, *args: Any, **columns: Any) -> Self: ...

    def allows(self, state: S, event: object) -> bool:
        """Whether the guards pass, for some choice if the row has one."""
        return self._passes(state, event) if self.choose is None else bool(choices(self, state, event))

    def _passes(self, state: S, event: object) -> bool:
        for guard in self.when:
            if (answer := guard(state, event)) is False or (answer is not True and not self._judge(answer)):
                return False
        return not any(self._judge(guard(state, event)) for guard in self.unless) if self.unless else True

    def _judge(self, answer: object) -> bool:
        return answer is not False and verdict_of(answer, f"a guard of row {self.name!r}")

    def fire(self, state: S, event: object, instance: str = "", call: object = None, choice: object = ANY) -> "Move[S]":
        """What this row does, whatever its guards say. With no `choice` given, it makes the first that they allow."""
        after, given = state, event
        if self.choose is not None:
            given = choice = choices(self, state, event)[0] if choice is ANY else choice
        for effect in self.then:
            after = effect(after, given)
            if type(after) is not type(state):
                wanted = f"it must return the new state, of the class {type(state).__name__} and no other"
                raise SpecError(f"an effect of row {self.name!r} returned {after!r}; {wanted}")
        if after is not state and getattr(after, "phase", None) is not getattr(state, "phase", None):
            raise SpecError(f"an effect of row {self.name!r} changed the phase; only the row's `to` and `goto` may")
        to = self.to if self.goto is None else self.goto(after, given)
        if self.goto and not any(to is phase for phase in targets(self)):
            raise SpecError(f"`goto` of row {self.name!r} returned {to!r}, which is not among {describe(self.to)}")
        if to is not None and to is not phase_of(state):
            after = evolve(after, phase=to)  # type: ignore[misc]
        reply = self.reply(after, given) if callable(self.reply) else self.reply
        waits = _produce(self.wait, after, given) if self.wait else ()
        if self.wait and not waits:
            raise SpecError(f"row {self.name!r} waits, but for no event")
        sent = _produce(self.send, after, given) if self.send else ()
        if self.fails and len(sent) > len(self.send):
            raise SpecError(f"row {self.name!r} has `fails`, so its function must give one command, and not several")
        call = event if call is None else call
        return Move(self.name, event, state, after, reply, waits, sent, self.hidden, instance, call, choice=choice)


def choices(row: Row[S], state: S, event: object) -> list[Any]:
    """The values of a row's `choose` for which its guards pass."""
    values = _values(row.choose(state, event), row.name) if callable(row.choose) else row.choose
    return [value for value in values if row._passes(state, value)]


def _values(values: Any, row: str) -> tuple[Any, ...]:
    """What a row may choose, each once."""
    if not isinstance(values, Iterable) or isinstance(values, str | bytes):
        raise SpecError(f"row {row!r} must `choose` from a collection of values, not from {values!r}")
    found = items_of(values) if isinstance(values, set | frozenset) else tuple(islice(values, MAX_CHOICES + 1))
    if len(found) > MAX_CHOICES:
        raise SpecError(f"row {row!r} chooses from more than {MAX_CHOICES:,} values")
    return tuple({exact(value): value for value in found}.values())


def targets(row: Row[Any]) -> tuple[Enum, ...]:
    """The phases that a row may go to."""
    return items_of(row.to)


def is_sure(row: Row[Any]) -> bool:
    """Whether it takes its event whatever the data is, so that no later row is tried."""
    return not (row.when or row.unless or row.maybe or callable(row.choose))


def is_timed(row: Row[Any]) -> bool:
    return (row.soonest, row.latest) != (0, math.inf)


def _produce(makers: tuple[Any, ...], state: object, event: object) -> tuple[Any, ...]:
    return tuple(item for maker in makers for item in (items_of(maker(state, event)) if callable(maker) else (maker,)))


@frozen
class Move(Generic[S]):
    """One row fired. `call` is the event that `reply` answers: in a system, the one that began the wait.

    `choice` is the value that the row chose, or ANY if it has no `choose`.
    """

    row: str
    event: Any
    before: S
    after: S
    reply: Any = None
    waits: tuple[Any, ...] = ()
    sent: tuple[Any, ...] = ()
    hidden: bool = False
    instance: str = ""
    call: Any = None
    choice: Any = field(default=ANY, kw_only=True)


def row_mistakes(row: Row[Any], phases: type[Enum]) -> Iterator[str]:
    for phase in [each for each in row.source if each is not ANY] + [*targets(row)]:
        if phases is NoPhases:
            yield f"it names the phase {phase!r}, but the state has no enum field `phase`"
        elif not isinstance(phase, phases):
            yield f"unknown phase {phase!r}; the phases are {', '.join(map(str, phases))}"
    if (row.goto is None) == isinstance(row.to, tuple) or row.to == ():
        yield "`to` is one phase; or it lists several, and `goto` is the function that picks one"
    if row.choose == ():
        yield "it has no values to `choose` from"
    if not row.event or not row.source:
        yield "it needs at least one event class and one source phase"
    for kind in row.event:
        if not isinstance(kind, type) or not is_frozen(kind):
            yield f"its event must be a frozen attrs class, not {kind!r}"
    columns = {"a guard": row.when + row.unless, "an effect": row.then, "`goto`": items_of(row.goto)}
    for subject, functions in (columns | {"`choose`": (row.choose,) * callable(row.choose)}).items():
        yield from (mistake for function in functions for mistake in misfits(subject, function, "state", "event"))
    for output in (row.reply, *row.wait, *row.send):
        if isinstance(output, type):
            yield f"it gives the class {output.__name__}; write {output.__name__}(...), or a function of (state, event)"
        elif callable(output):
            yield from misfits("an output", output, "state", "event")
    if not isinstance(row.fails, str | None):
        yield f"`fails` takes a Failure, not {row.fails!r}"
    if row.wait and row.reply is not None:
        yield "it both replies and waits"
    if is_timed(row):
        numbers = all(isinstance(each, int | float) for each in (row.soonest, row.latest))
        if not (numbers and 0 <= row.soonest <= row.latest and row.soonest < math.inf and row.latest > 0):
            yield "`soonest` and `latest` are seconds, with 0 <= soonest <= latest and latest above 0"
        if row.event != (Own,):
            yield "only a machine's own step has a `soonest` and a `latest`"
    if Own in row.event and (row.wait or row.reply is not None):
        yield "a machine's own step has no caller to answer or keep waiting"
