"""A lifecycle as rows, of which the first that matches wins."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from enum import Enum
from functools import cache
from typing import Any, Generic, Never

import attrs
from attrs import field, frozen

from fsm.declarations import Job, Lock, Timer
from fsm.errors import NoRow, SpecError, misfits, refuse, unknown, verdict_of
from fsm.events import Own
from fsm.expansion import Expansion, declaration_mistakes, jobs_of, waits_of
from fsm.rows import ANY, RUNNING, Guard, Move, Row, S, Several, choices, is_sure, phase_of, row_mistakes
from fsm.values import describe, exact, field_names, is_frozen, listed, several


@frozen(init=False, eq=False)
class Table(Generic[S]):
    """Rows over a frozen attrs state, whose field `phase`, if it has one, is an enum. The first row that matches wins.

    In a system, the field that is its `identity` holds each machine's own name.
    A machine may rest for good in a `final` phase. `durable` fields survive a crash. `commands` are the types
    of output that the running program carries out, which a system therefore need not deliver to anyone.

    In a `total` table it is an error if no row takes a request, except while its `lock` is held or it is
    `busy(state, event)`. `total` is True, or the classes of event that count as requests. In an `exclusive` table it
    is an error if two rows match, `maybe` rows aside.

    Among the events that a call waits for, `timeouts` are those of a deadline that passes, and `cancellations` those
    of a caller that goes away. A wait for a job lists the first of the timeouts. `rows` has the `expanded` rows.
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
    lock: Lock | None
    timer: Timer | None
    timeouts: tuple[type, ...]
    cancellations: tuple[type, ...]
    jobs: tuple[Job, ...] = field(repr=False)
    expanded: bool = field(repr=False)
    identity: str | None
    uncertain: set[str] = field(init=False, repr=False, factory=set)  # the names of the `maybe` rows
    _index: dict[tuple[object, str], list[Row[S]]] = field(init=False, repr=False, factory=dict)

    def __init__(
        self,
        name: str,
        initial: S,
        rows: Iterable[Row[S]] | Callable[[S], Never],  # the callable makes mypy take S from `initial` first
        *,
        final: Several[Enum] = (),
        durable: Several[str] = (),
        commands: Several[type] = (),
        total: bool | Several[type] = False,
        busy: Guard[S] | None = None,
        exclusive: bool = False,
        edited: bool = False,
        lock: Lock | None = None,
        timer: Timer | None = None,
        timeouts: Several[type] = (),
        cancellations: Several[type] = (),
        jobs: Several[Job] = (),
        expanded: bool = False,
        identity: str | None = None,
    ) -> None:
        if isinstance(rows, set | frozenset):
            raise SpecError(f"the rows of table {name!r} are tried in order, so give them as a list, not a set")
        rows, ends = listed(rows), (several(timeouts), several(cancellations))  # type: ignore[arg-type]
        refuse(f"table {name!r}", (f"{row!r} is not a Row" for row in rows if not isinstance(row, Row)))
        known = several(jobs) if expanded else ()
        new = dict.fromkeys((*several(jobs), *jobs_of(wait for row in rows for wait in waits_of(row))))
        refuse(f"table {name!r}", declaration_mistakes(initial, lock, timer, [*new], ends))
        plain = Expansion(lock, ends[0], expanded).rows(rows, [job for job in new if job not in known])
        commands = tuple(dict.fromkeys((*several(commands), *(job.start for job in new))))
        lists = tuple(plain), several(final), several(durable), commands
        total = total if isinstance(total, bool) else several(total)
        options: tuple[Any, ...] = total, busy, exclusive, edited, lock, timer, *ends, (*new,), True, identity
        self.__attrs_init__(name, initial, *lists, *options)
        refuse(f"table {name!r}", _mistakes(self))
        self.uncertain.update(row.name for row in self.rows if row.maybe)
        for row in self.rows:
            for kind in row.event:
                for phase in self.expand(row.source):
                    self._index.setdefault((row.name if kind is Own else kind, phase._name_), []).append(row)

    @property
    def phases(self) -> tuple[Enum, ...]:
        return _phases(type(phase_of(self.initial)))[0]

    @property
    def events(self) -> tuple[type, ...]:
        return tuple(dict.fromkeys(kind for row in self.rows for kind in row.event))

    def expand(self, phases: Collection[Enum]) -> tuple[Enum, ...]:
        """These phases in declared order, with ANY spelt out."""
        known, ranks = _phases(type(phase_of(self.initial)))
        return (
            known if ANY in phases else tuple(known[n] for n in sorted({ranks.get(id(p), -1) for p in phases} - {-1}))
        )

    def row(self, name: str) -> Row[S]:
        for row in self.rows:
            if row.name == name:
                return row
        raise SpecError(f"table {self.name!r}: " + unknown("row", name, (row.name for row in self.rows)))

    def moves(self, state: S, event: object, instance: str = "", call: object = None) -> list[Move[S]]:
        """Every outcome of an event: the `maybe` rows that match, up to and with the first certain one."""
        found = []
        for row in self.candidates(state, event):
            if row.choose is None:
                if not row.allows(state, event):
                    continue
                found.append(row.fire(state, event, instance, call))
            elif values := choices(row, state, event):
                found += [row.fire(state, event, instance, call, choice) for choice in values]
            else:
                continue
            if not row.maybe:
                if self.exclusive:
                    self.refuse_rivals(row, state, event)
                break
        return found

    def step(self, state: S, event: object, row: str | None = None, choice: object = ANY) -> Move[S]:
        """The one outcome that a running program takes: the certain one, or the `maybe` row that it names.

        A row that chooses makes this `choice`, or else the first that it may.
        """
        for each in self.candidates(state, event):
            if (not each.maybe or each.name == row) and each.allows(state, event):
                if row in (None, each.name):
                    return take(self, each, state, event, choice)
                break
        raise self.no_row(state, event, row)

    def must_take(self, state: S, event: object) -> bool:
        """Whether the table is declared to have a row for this, `maybe` rows aside."""
        return self._owes(event) and not self.is_busy(state, event)

    def is_busy(self, state: S, event: object) -> bool:
        """Whether this is a request that the table must take, but may put off for now."""
        if not self._owes(event):
            return False
        if self.lock and type(event) not in self.lock.exempt and getattr(state, self.lock.attribute) is not None:
            return True
        return self.busy is not None and verdict_of(self.busy(state, event), f"`busy` of table {self.name!r}")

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
        place = describe(state) if phase_of(state) is RUNNING else f"phase {describe(phase_of(state))}"
        return NoRow(f"{subject} {describe(event)} in {place}")

    def candidates(self, state: S, event: object) -> Collection[Row[S]]:
        """The rows for this event and phase, in order, whatever their guards say."""
        kind = event.row if type(event) is Own else type(event)
        return self._index.get((kind, getattr(state, "phase", RUNNING)._name_), ())

    def rows_for(self, kind: type | str, phase: Enum) -> Collection[Row[S]]:
        """The same, for a class of event or for the name of an Own row."""
        return self._index.get((kind, phase._name_), ())


@cache
def _phases(kind: type[Enum]) -> tuple[tuple[Enum, ...], dict[int, int]]:
    """The members of an enum, and the rank of each by its `id`, since those of two enums may be equal."""
    return tuple(kind), {id(phase): rank for rank, phase in enumerate(kind)}


def take(table: Table[S], row: Row[S], state: S, event: object, choice: object) -> Move[S]:
    """Fire the row that has won, in a running program."""
    table.refuse_rivals(row, state, event)
    if choice is not ANY and (row.choose is None or exact(choice) not in map(exact, choices(row, state, event))):
        raise NoRow(f"row {row.name!r} of {table.name!r} cannot choose {describe(choice)} in {describe(state)}")
    return row.fire(state, event, choice=choice)


def state_mistakes(state: object) -> Iterator[str]:
    kind = type(state)
    if isinstance(state, list | tuple | set | frozenset) and not field_names(kind):
        yield "a table has one initial state; give an Instance of it several, as `starts=[...]`"
        return
    if not attrs.has(kind) or not isinstance(phase_of(state), Enum):
        yield f"the state must be a frozen attrs value with an enum field `phase`, or with no `phase`, not {state!r}"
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
    phases = type(phase_of(table.initial))
    if not issubclass(phases, Enum) or not attrs.has(type(table.initial)):
        return
    fields = field_names(type(table.initial)) or ()
    if table.identity is not None and (table.identity not in fields or table.identity == "phase"):
        yield "`identity`: " + unknown("data field", str(table.identity), (name for name in fields if name != "phase"))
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
        yield from (f"row {row.name!r}: {mistake}" for mistake in row_mistakes(row, phases))
        cases = [(kind, phase) for kind in row.event for phase in table.expand(row.source) if isinstance(kind, type)]
        # A fault may well hide a row: that is what losing a guard does.
        if cases and all(case in taken for case in cases) and not table.edited:
            yield f"row {row.name!r} is hidden by the earlier, unguarded row {taken[cases[0]]!r}"
        if is_sure(row):
            taken |= {case: row.name for case in cases if case[0] is not Own and case not in taken}
