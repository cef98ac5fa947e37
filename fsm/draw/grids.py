"""What a spec says, as grids of plain text that each format lays out in its own way."""

from collections.abc import Iterable, Sequence
from typing import Any

from attrs import frozen

from fsm.draw import words
from fsm.edits import Fault
from fsm.properties import Always, AlwaysStep, LeadsTo, Property, Sometimes, SometimesStep
from fsm.rows import Row, is_timed
from fsm.system import System
from fsm.table import Table
from fsm.values import describe, field_names

_KINDS = {
    Always: "always",
    AlwaysStep: "every step",
    Sometimes: "sometimes",
    SometimesStep: "some step",
    LeadsTo: "leads to",
}


@frozen
class Grid:
    header: tuple[str, ...]
    lines: tuple[tuple[str, ...], ...]


def grid(header: Sequence[str], lines: Iterable[Sequence[str]]) -> Grid:
    """A grid without the columns that would be empty."""
    lines = list(lines)
    used = [column for column in range(len(header)) if any(line[column] for line in lines)]
    return Grid(tuple(header[c] for c in used), tuple(tuple(line[c] for c in used) for line in lines))


ROW_HEADER = ("Row", "Event", "From", "To", "When", "Then", "Output")


def row_cells(row: Row[Any]) -> tuple[str, ...]:
    marks = ["maybe"] * row.maybe + ["hidden"] * row.hidden
    marks += [f"{row.soonest:g} to {row.latest:g} s"] if is_timed(row) else []
    return (
        row.name + (f" ({', '.join(marks)})" if marks else ""),
        ", ".join(map(words.label, row.event)),
        words.phases(row.source),
        "" if row.to is None else describe(row.to),
        words.condition(row),
        ", ".join(map(words.label, row.then)),
        "; ".join(words.outputs(row)),
    )


def rows(chosen: Iterable[Row[Any]]) -> Grid:
    return grid(ROW_HEADER, map(row_cells, chosen))


def terms(chosen: Iterable[Row[Any]]) -> Grid:
    """What the functions that these rows name stand for."""
    used = [each for row in chosen for each in (*row.when, *row.unless, *row.then, row.reply, *row.wait, *row.send)]
    meanings = {(words.label(each), meaning) for each in used if (meaning := words.meaning(each))}
    return grid(("Term", "Meaning"), sorted(meanings))


def facts(table: Table[Any]) -> str:
    """Where a table starts, where it may rest, and what it keeps."""
    data = [name for name in field_names(type(table.initial)) or () if name != "phase"]
    sentences = [f"Starts in {describe(table.initial.phase)}."]
    final = ", ".join(map(describe, table.expand(table.final)))
    sentences += [f"May rest in {final}."] * bool(final)
    sentences += [f"Data: {', '.join(data)}."] * bool(data)
    sentences += [f"A crash keeps {', '.join(table.durable)}."] * bool(table.durable)
    return " ".join(sentences)


def kind(claim: Property) -> str:
    return next(word for each, word in _KINDS.items() if isinstance(claim, each))


def assumed(claim: Property) -> str:
    return "; ".join(map(str, claim.fair)) or "no fairness" if isinstance(claim, LeadsTo) else ""


def properties(system: System) -> Grid:
    gaps = system.gap_names
    lines = [(c.name, kind(c) + ", known gap" * (c.name in gaps), c.sentence, assumed(c)) for c in system.claims]
    return grid(("Property", "Kind", "Says", "Assumes"), lines)


def faults(chosen: Iterable[Fault]) -> Grid:
    lines = [(f.name, f.sentence, "; ".join(f"{e.table}: {e.summary}" for e in f.edits), f.breaks) for f in chosen]
    return grid(("Fault", "Mistake", "Edits", "Breaks"), lines)
