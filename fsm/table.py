"""A lifecycle as rows. A table does no I/O, reads no clock and knows nothing of its neighbours."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from enum import Enum
from typing import Any, Final, Generic, Protocol, TypeAlias, TypeVar

import attrs
from attrs import evolve, field, frozen

from fsm.errors import NoRow, SpecError, misfits, refuse, unknown, verdict_of
from fsm.events import Own
from fsm.values import describe, exact, field_names, is_frozen, items_of, listed, several


class HasPhase(Protocol):
    @property
    def phase(self) -> Enum: ...


S = TypeVar("S", bound=HasPhase)
P = TypeVar("P", bound=Enum)
T = TypeVar("T")
Several: TypeAlias = T | Collection[T]
Guard: TypeAlias = Callable[[S, Any], bool]
Effect: TypeAlias = Callable[[S, Any], S]


class Wildcard(Enum):
    ANY = "any"


ANY: Final = Wildcard.ANY


@frozen
class State(Generic[P]):
    """The state of a machine that has a phase and no data."""

    phase: P


@frozen(init=False)
class Row(Generic[S]):
    """On `event`, in a `source` phase, `when` the guards pass: `then` change the data, and go `to` a phase.

    Guards and effects take `(state, event)`. `reply`, `wait` and `send` are each a value, or a function of the
    *new* state and the event. `wait` leaves the call open until one of the events that it gives is taken.
    A `maybe` row is one possible outcome: the rows after it are tried as well. A `hidden` row is internal.
    """

    name: str
    event: tuple[type, ...]
    source: tuple[Enum, ...]
    to: Enum | None
    when: tuple[Guard[S], ...]
    unless: tuple[Guard[S], ...]
    then: tuple[Effect[S], ...]
    reply: Any
    wait: tuple[Any, ...]
    send: tuple[Any, ...]
    maybe: bool
    hidden: bool

    def __init__(
        self,
        name: str,
        event: Several[type],
        source: Several[Enum] = ANY,
        to: Enum | None = None,
        *,
        when: Several[Guard[S]] = (),
        unless: Several[Guard[S]] = (),
        then: Several[Effect[S]] = (),
        reply: object = None,
        wait: object = (),
        send: object = (),
        maybe: bool = False,
        hidden: bool = False,
    ) -> None:
        if isinstance(then, set | frozenset) and len(then) > 1:
            raise SpecError(f"the effects of row {name!r} are applied in order, so give them as a tuple, not a set")
        behaviour = several(when), several(unless), several(then), reply, several(wait), several(send)
        self.__attrs_init__(name, several(event), several(source), to, *behaviour, maybe, hidden)

    def allows(self, state: S, event: object) -> bool:
        """Whether the guards pass."""
        for guard in self.when:
            if (answer := guard(state, event)) is not True and not self._judge(answer):
                return False
        return not any(self._judge(guard(state, event)) for guard in self.unless) if self.unless else True

    def _judge(self, answer: object) -> bool:
        return answer is not False and verdict_of(answer, f"a guard of row {self.name!r}")

    def fire(self, state: S, event: object, instance: str = "", call: object = None) -> "Move[S]":
        """What this row does, whatever its guards say."""
        after = state
        for effect in self.then:
            after = effect(after, event)
            if type(after) is not type(state):
                wanted = f"it must return the new state, of the class {type(state).__name__} and no other"
                raise SpecError(f"an effect of row {self.name!r} returned {after!r}; {wanted}")
        if after is not state and after.phase is not state.phase:
            raise SpecError(f"an effect of row {self.name!r} changed the phase; only the row's `to` may")
        if self.to is not None and self.to is not state.phase:
            after = evolve(after, phase=self.to)  # type: ignore[misc]
        reply = self.reply(after, event) if callable(self.reply) else self.reply
        waits = _produce(self.wait, after, event) if self.wait else ()
        if self.wait and not waits:
            raise SpecError(f"row {self.name!r} waits, but for no event")
        sent = _produce(self.send, after, event) if self.send else ()
        call = event if call is None else call
        return Move(self.name, event, state, after, reply, waits, sent, self.hidden, instance, call)


def _produce(makers: tuple[Any, ...], state: object, event: object) -> tuple[Any, ...]:
    return tuple(item for maker in makers for item in (items_of(maker(state, event)) if callable(maker) else (maker,)))


@frozen
class Move(Generic[S]):
    """One row fired. `call` is the event that `reply` answers: in a system, the one that began the wait."""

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


@frozen(init=False, eq=False)
class Table(Generic[S]):
    """Rows over a frozen attrs state with an enum `phase`. The first row that matches wins.

    A machine may rest for good in a `final` phase. `durable` fields survive a crash. `commands` are the types
    of output that a shell carries out, which a system therefore need not deliver to anyone.

    In a `total` table it is an error if no row takes a request, except while the table is `busy(state, event)`, as
    when a lock is held. `total` is True, or the classes of event that count as requests. In an `exclusive` table it
    is an error if two rows match, `maybe` rows aside.
    """

    name: str
    initial: S
    rows: tuple[Row[S], ...] = field(repr=False)
    final: tuple[Enum, ...]
    durable: tuple[str, ...]
    commands: tuple[type, ...]
    total: bool | tuple[type, ...]
    busy: Guard[S] | None
    exclusive: bool
    edited: bool
    uncertain: set[str] = field(init=False, repr=False, factory=set)  # the names of the `maybe` rows
    _index: dict[tuple[object, str], list[Row[S]]] = field(init=False, repr=False, factory=dict)

    def __init__(
        self,
        name: str,
        initial: S,
        rows: Collection[Row[S]],
        *,
        final: Several[Enum] = (),
        durable: Several[str] = (),
        commands: Several[type] = (),
        total: bool | Several[type] = False,
        busy: Guard[S] | None = None,
        exclusive: bool = False,
        edited: bool = False,
    ) -> None:
        if isinstance(rows, set | frozenset):
            raise SpecError(f"the rows of table {name!r} are tried in order, so give them as a list, not a set")
        lists = listed(rows), several(final), several(durable), several(commands)
        total = total if isinstance(total, bool) else several(total)
        self.__attrs_init__(name, initial, *lists, total, busy, exclusive, edited)
        refuse(f"table {name!r}", _mistakes(self))
        self.uncertain.update(row.name for row in self.rows if row.maybe)
        for row in self.rows:
            for kind in row.event:
                for phase in self.expand(row.source):
                    self._index.setdefault((row.name if kind is Own else kind, phase._name_), []).append(row)

    @property
    def phases(self) -> tuple[Enum, ...]:
        return tuple(type(self.initial.phase))

    @property
    def events(self) -> tuple[type, ...]:
        return tuple(dict.fromkeys(kind for row in self.rows for kind in row.event))

    def expand(self, phases: Collection[Enum]) -> tuple[Enum, ...]:
        """These phases in declared order, with ANY spelt out."""
        return tuple(phase for phase in self.phases if ANY in phases or any(phase is each for each in phases))

    def row(self, name: str) -> Row[S]:
        for row in self.rows:
            if row.name == name:
                return row
        raise SpecError(f"table {self.name!r}: " + unknown("row", name, (row.name for row in self.rows)))

    def moves(self, state: S, event: object, instance: str = "", call: object = None) -> list[Move[S]]:
        """Every outcome of an event: the `maybe` rows that match, up to and with the first certain one."""
        found = []
        for row in self.candidates(state, event):
            if row.allows(state, event):
                found.append(row.fire(state, event, instance, call))
                if not row.maybe:
                    self.refuse_rivals(row, state, event)
                    break
        return found

    def step(self, state: S, event: object, row: str | None = None) -> Move[S]:
        """The one outcome that a running program takes: the certain one, or the `maybe` row that it names."""
        for each in self.candidates(state, event):
            if (not each.maybe or each.name == row) and each.allows(state, event):
                if row in (None, each.name):
                    self.refuse_rivals(each, state, event)
                    return each.fire(state, event)
                break
        raise self.no_row(state, event, row)

    def must_take(self, state: S, event: object) -> bool:
        """Whether the table is declared to have a row for this, `maybe` rows aside."""
        return self._owes(event) and not self.is_busy(state, event)

    def is_busy(self, state: S, event: object) -> bool:
        """Whether this is a request that the table must take, but may put off for now."""
        if self.busy is None or not self._owes(event):
            return False
        return verdict_of(self.busy(state, event), f"`busy` of table {self.name!r}")

    def _owes(self, event: object) -> bool:
        return self.total if isinstance(self.total, bool) else type(event) in self.total

    def refuse_rivals(self, row: Row[S], state: S, event: object) -> None:
        """In an exclusive table, insist that no other row matches where this one does."""
        for other in self.candidates(state, event) if self.exclusive and not row.maybe else ():
            if other is not row and not other.maybe and other.allows(state, event):
                raise SpecError(
                    f"table {self.name!r} is exclusive, but rows {row.name!r} and {other.name!r} both take "
                    f"{describe(event)} in {describe(state)}; narrow a guard"
                )

    def no_row(self, state: S, event: object, row: str | None = None) -> NoRow:
        subject = f"row {row!r} of {self.name!r} does not take" if row else f"no row of {self.name!r} takes"
        return NoRow(f"{subject} {describe(event)} in phase {describe(state.phase)}")

    def candidates(self, state: S, event: object) -> Collection[Row[S]]:
        """The rows for this event and phase, in order, whatever their guards say."""
        return self._index.get((event.row if type(event) is Own else type(event), state.phase._name_), ())


def state_mistakes(state: object) -> Iterator[str]:
    kind = type(state)
    if not attrs.has(kind) or not isinstance(getattr(state, "phase", None), Enum):
        yield f"the state must be a frozen attrs value with an enum field `phase`, not {state!r}"
        return
    if not is_frozen(kind):
        yield f"the state class {kind.__name__} is mutable; declare it with @attrs.frozen"
    for name in field_names(kind) or ():
        try:
            exact(getattr(state, name))
        except SpecError as error:
            yield f"state field {name!r}: {error}"


def _mistakes(table: Table[Any]) -> Iterator[str]:
    yield from state_mistakes(table.initial)
    if strays := [row for row in table.rows if not isinstance(row, Row)]:
        yield from (f"{stray!r} is not a Row" for stray in strays)
    phases = type(getattr(table.initial, "phase", None))
    if strays or not issubclass(phases, Enum):
        return
    fields = field_names(type(table.initial)) or ()
    yield from (unknown("durable field", name, fields) for name in table.durable if name not in fields)
    yield from (f"unknown final phase {p!r}" for p in table.final if p is not ANY and not isinstance(p, phases))
    for kind in () if isinstance(table.total, bool) else table.total:
        if not isinstance(kind, type):
            yield f"`total` is True, or classes of event, not {kind!r}"
    if table.busy is not None:
        yield from misfits("`busy`", table.busy, "state", "event")
        yield from ["`busy` is for a total table; add total=True"] * (not table.total)
    names = Counter(row.name for row in table.rows)
    yield from (f"duplicate row name {name!r}" for name, count in names.items() if count > 1)
    kinds = Counter(kind.__name__ for kind in table.events if isinstance(kind, type))
    yield from (f"two event classes are named {name!r}" for name, count in kinds.items() if count > 1)
    taken: dict[tuple[type, Enum], str] = {}
    for row in table.rows:
        yield from (f"row {row.name!r}: {mistake}" for mistake in _row_mistakes(row, phases))
        cases = [(kind, phase) for kind in row.event for phase in table.expand(row.source) if isinstance(kind, type)]
        # A fault may well hide a row: that is what losing a guard does.
        if cases and all(case in taken for case in cases) and not table.edited:
            yield f"row {row.name!r} is hidden by the earlier, unguarded row {taken[cases[0]]!r}"
        if not (row.when or row.unless or row.maybe):
            taken = {case: row.name for case in cases if case[0] is not Own} | taken


def _row_mistakes(row: Row[Any], phases: type[Enum]) -> Iterator[str]:
    for phase in [each for each in row.source if each is not ANY] + ([] if row.to is None else [row.to]):
        if not isinstance(phase, phases):
            yield f"unknown phase {phase!r}; the phases are {', '.join(map(str, phases))}"
    if not row.event or not row.source:
        yield "it needs at least one event class and one source phase"
    for kind in row.event:
        if not isinstance(kind, type) or not is_frozen(kind):
            yield f"its event must be a frozen attrs class, not {kind!r}"
    for subject, functions in {"a guard": row.when + row.unless, "an effect": row.then}.items():
        yield from (mistake for function in functions for mistake in misfits(subject, function, "state", "event"))
    for output in (row.reply, *row.wait, *row.send):
        if isinstance(output, type):
            yield f"it gives the class {output.__name__}; write {output.__name__}(...), or a function of (state, event)"
        elif callable(output):
            yield from misfits("an output", output, "state", "event")
    if row.wait and row.reply is not None:
        yield "it both replies and waits"
    if Own in row.event and (row.wait or row.reply is not None):
        yield "a machine's own step has no caller to answer or keep waiting"
