"""The ways in which one row can be made wrong."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from attrs import evolve, frozen

from fsm import Own, Row, Table
from fsm.values import describe

DELETION = "drop the row"

Rows = Sequence[Row[Any]]


@frozen(eq=False)
class Mutant:
    """In the tables of this name, the `old` rows give way to the `new`. The first of them is the mutated row."""

    table: str
    change: str
    old: Rows
    new: Rows
    widens: bool = False  # it may fire where the row did not

    @property
    def row(self) -> str:
        return self.old[0].name

    def fits(self, table: Table[Any]) -> bool:
        return table.name == self.table and all(row in table.rows for row in self.old)

    def apply(self, table: Table[Any]) -> Table[Any]:
        if not self.fits(table):
            return table
        rows = [
            new for row in table.rows for new in (self.new if row == self.old[0] else [row] * (row not in self.old))
        ]
        return evolve(table, rows=rows, edited=True)


def mutants_of(tables: Sequence[Table[Any]]) -> list[Mutant]:
    """Specs may use tables of one name with some rows left out. A row that they share is mutated in all at once."""
    mutants: list[Mutant] = []
    done: dict[str, list[Row[Any]]] = {table.name: [] for table in tables}
    for table in sorted(tables, key=lambda table: (list(done).index(table.name), -len(table.rows))):
        for at, row in enumerate(table.rows):
            if row not in done[table.name]:
                done[table.name].append(row)
                mutants += _of_row(table, at)
    return mutants


def _of_row(table: Table[Any], at: int) -> Iterator[Mutant]:
    row = table.rows[at]

    def changed(change: str, widens: bool = False, **columns: Any) -> Mutant:
        return Mutant(table.name, change, [row], [evolve(row, **columns)], widens)

    yield Mutant(table.name, DELETION, [row], [])
    guards = iter(_labels(row.when + row.unless))
    for column in ("when", "unless"):
        own = getattr(row, column)
        for n, guard in enumerate(own):
            label, rest = next(guards), own[:n] + own[n + 1 :]
            yield changed(f"drop guard {label}", True, **{column: rest})
            yield changed(f"negate guard {label}", True, **{column: (*own[:n], _negated(guard), *own[n + 1 :])})
    for column, word in (("then", "effect"), ("send", "output")):
        own = getattr(row, column)
        for n, label in enumerate(_labels(own)):
            yield changed(f"drop {word} {label}", **{column: own[:n] + own[n + 1 :]})
    if row.goto:
        yield from (changed(f"always go to {describe(phase)}", to=phase, goto=None) for phase in row.to)
    elif row.to is not None:
        yield changed("stay in the phase", to=None)
        after = table.phases.index(row.to) + 1
        targets = table.phases[after:] + table.phases[: after - 1]
        for phase in [phase for phase in targets if (phase,) != table.expand(row.source)][:1]:
            yield changed(f"go to {describe(phase)}", to=phase)
    if row.reply is not None:
        reply = _other_reply(table, at)
        yield changed(f"reply {describe(reply)}", reply=reply)
    for rival in table.rows[at + 1 : at + 2]:
        if {*row.event} & {*rival.event} - {Own} and {*table.expand(row.source)} & {*table.expand(rival.source)}:
            yield Mutant(table.name, "swap with the next row", [row, rival], [rival, row])


def _negated(guard: Any) -> Any:
    return lambda state, event: not guard(state, event)


def _labels(items: Sequence[Any]) -> list[str]:
    """Names that stay as they are while other rows change. A lambda has only its position."""
    names = [getattr(item, "__name__", "") if callable(item) else type(item).__name__ for item in items]
    counts = Counter(names)
    return [name if name.isidentifier() and counts[name] == 1 else str(n) for n, name in enumerate(names, 1)]


def _other_reply(table: Table[Any], at: int) -> object:
    """A reply that could pass for the right one: that of the nearest row, for the same event if there is one."""
    row = table.rows[at]
    if isinstance(row.reply, bool):
        return not row.reply
    nearest = sorted(enumerate(table.rows), key=lambda each: (not {*each[1].event} & {*row.event}, abs(each[0] - at)))
    replies = [other.reply for _, other in nearest if other.reply is not None and not callable(other.reply)]
    return next((reply for reply in replies if callable(row.reply) or reply != row.reply), None)
