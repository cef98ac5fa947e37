"""Small changes to a table's rows. Faults are made of them, so the correct tables carry no `if buggy`."""

from collections.abc import Callable, Iterable
from typing import Any

from attrs import evolve, field, frozen

from fsm.rows import Row, S
from fsm.table import Table
from fsm.values import several


@frozen
class Edit:
    """In the table of this name, `row` is replaced by the rows that `rewrite` makes of it."""

    table: str
    row: str
    summary: str
    rewrite: Callable[[Row[Any]], list[Row[Any]]] = field(repr=False)


def apply(edits: Iterable[Edit], table: Table[S]) -> Table[S]:
    """The table after those of the edits that concern it."""
    for edit in edits:
        if edit.table == table.name:
            old = table.row(edit.row)
            rows = [new for row in table.rows for new in (edit.rewrite(row) if row is old else [row])]
            table = evolve(table, rows=rows, edited=True)
    return table


def _tried(table: Table[Any], row: str, summary: str, rewrite: Callable[[Row[Any]], list[Row[Any]]]) -> Edit:
    edit = Edit(table.name, row, summary, rewrite)
    apply([edit], table)
    return edit


def drop(table: Table[Any], row: str) -> Edit:
    """Remove a row."""
    return _tried(table, row, f"drop {row!r}", lambda old: [])


def change(table: Table[Any], row: str, **columns: Any) -> Edit:
    """Give a row other columns, named as Row's arguments are."""
    return _tried(table, row, f"change {', '.join(columns)} of {row!r}", lambda old: [evolve(old, **columns)])


def insert(table: Table[S], row: Row[S], *, before: str) -> Edit:
    """Add a row."""
    return _tried(table, before, f"insert {row.name!r} before {before!r}", lambda old: [row, old])


def edits_of(edits: Edit | Iterable[Edit]) -> tuple[Edit, ...]:
    return several(edits)


@frozen
class Fault:
    """A named mistake in the rows, which the property that it `breaks` must catch."""

    name: str
    sentence: str
    edits: tuple[Edit, ...] = field(converter=edits_of)
    breaks: str = field(kw_only=True)

    def apply(self, table: Table[S]) -> Table[S]:
        """The table with this fault in it. A table that the fault does not touch comes back as it is."""
        return apply(self.edits, table)


def _name_of(table: Table[Any] | str) -> str:
    return table.name if isinstance(table, Table) else table


@frozen
class Survivor:
    """Why no property need catch a mutant of a row. `change` is one or several, as `fencepost mutate` prints them."""

    table: str = field(converter=_name_of)
    row: str
    change: tuple[str, ...] = field(converter=several)
    reason: str
