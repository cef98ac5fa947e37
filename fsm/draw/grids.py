"""What a spec says, as grids of plain text that each format lays out in its own way."""

from collections.abc import Iterable, Sequence
from typing import Any

from attrs import frozen

from fsm.draw import words
from fsm.edits import Fault
from fsm.parts import Constraint, Instance, Shared
from fsm.properties import (
    Always,
    AlwaysChange,
    AlwaysEventually,
    AlwaysStep,
    Eventually,
    EventuallyAlways,
    LeadsTo,
    Liveness,
    Property,
    Refines,
    Sometimes,
    SometimesStep,
    assumed_by,
)
from fsm.rows import RUNNING, Row, is_timed, phase_of, targets
from fsm.system import System
from fsm.table import Table
from fsm.values import describe, field_names

_KINDS = {
    Always: "always",
    AlwaysStep: "every step",
    Sometimes: "sometimes",
    SometimesStep: "some step",
    AlwaysChange: "every change",
    Refines: "refines",
    LeadsTo: "leads to",
    Eventually: "eventually",
    AlwaysEventually: "always eventually",
    EventuallyAlways: "eventually always",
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
        ", ".join(map(words.label, row.event))
        + ("" if row.choose is None else f", for any of {words.label(row.choose)}"),
        words.phases(row.source),
        " or ".join(map(describe, targets(row))) + (f", by {words.label(row.goto)}" if row.goto else ""),
        words.condition(row),
        ", ".join(map(words.label, row.then)),
        "; ".join(words.outputs(row)),
    )


def rows(chosen: Iterable[Row[Any]]) -> Grid:
    return grid(ROW_HEADER, map(row_cells, chosen))


def terms(chosen: Sequence[Row[Any]]) -> Grid:
    """What the functions that these rows name stand for."""
    used = [each for row in chosen for each in (*row.when, *row.unless, *row.then, row.reply, *row.wait, *row.send)]
    used += [each for row in chosen for each in (row.choose, row.goto)]
    meanings = {(words.label(each), meaning) for each in used if (meaning := words.meaning(each))}
    return grid(("Term", "Meaning"), sorted(meanings))


def facts(table: Table[Any]) -> str:
    """Where a table starts, where it may rest, and what it keeps."""
    data = [name for name in field_names(type(table.initial)) or () if name != "phase"]
    start = phase_of(table.initial)
    sentences = ["Has no phases." if start is RUNNING else f"Starts in {describe(start)}."]
    final = ", ".join("any state" if phase is RUNNING else describe(phase) for phase in table.expand(table.final))
    sentences += [f"May rest in {final}."] * bool(final)
    sentences += [f"Data: {', '.join(data)}."] * bool(data)
    sentences += [f"Its own name is in {table.identity}."] * bool(table.identity)
    sentences += [f"A crash keeps {', '.join(table.durable)}."] * bool(table.durable)
    return " ".join(sentences)


def kind(claim: Property) -> str:
    return next(word for each, word in _KINDS.items() if isinstance(claim, each))


def assumed(claim: Property) -> str:
    return "; ".join(assumed_by(claim)) or "no fairness" if isinstance(claim, Liveness) else ""


def setting(system: System) -> Grid:
    """What a system adds to its tables' own account of how it starts, what it shares and where it is cut off."""
    starting: list[Instance[Any] | Shared] = [*system.all(Instance), *system.all(Shared)]
    lines = [(f"{p.name} starts as any of", ", ".join(map(describe, p.starts))) for p in starting if p.starts]
    lines += [("at the start", words.label(system.initially))] if system.initially else []
    lines += [(f"{v.name} is shared by", ", ".join(map(".".join, v.among))) for v in system.all(Shared)]
    sent = (type(event).__name__ for environment in system.crowds for event in environment.events)
    lines += [("calls that may wait in any number", ", ".join(dict.fromkeys(sent)))] * bool(system.crowds)
    lines += [("the constraint", constraint.sentence) for constraint in system.all(Constraint)]
    return grid(("Setting", "Is"), lines)


def properties(system: System) -> Grid:
    gaps = system.gap_names
    lines = [(c.name, kind(c) + ", known gap" * (c.name in gaps), c.sentence, assumed(c)) for c in system.claims]
    return grid(("Property", "Kind", "Says", "Assumes"), lines)


def faults(chosen: Iterable[Fault]) -> Grid:
    lines = [(f.name, f.sentence, "; ".join(f"{e.table}: {e.summary}" for e in f.edits), f.breaks) for f in chosen]
    return grid(("Fault", "Mistake", "Edits", "Breaks"), lines)
