"""A table as a graph of its phases, and that graph in Mermaid and DOT."""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from typing import Any

from attrs import frozen

from fsm.draw import escape
from fsm.events import Own
from fsm.rows import RUNNING, Row, is_sure, phase_of, targets
from fsm.table import Table
from fsm.values import describe


@frozen
class Excerpt:
    """The rows of a table that are tried for some of its events in some of its phases, and the specs that use it."""

    table: Table[Any]
    rows: Sequence[Row[Any]]
    events: Sequence[type]
    phases: Sequence[Enum]
    users: Sequence[str]


def tried(table: Table[Any], kind: type, phase: Enum) -> list[Row[Any]]:
    """The rows that may take an event in a phase, in order. None is tried after one that is sure to match."""
    found = []
    for row in table.rows:
        if kind in row.event and any(phase is each for each in table.expand(row.source)):
            found.append(row)
            if is_sure(row) and kind is not Own:
                break
    return found


def edges(table: Table[Any]) -> dict[tuple[int, int], list[str]]:
    """The names of the rows that lead from one phase to another, by the phases' positions."""
    position = {phase.name: n for n, phase in enumerate(table.phases)}
    found: dict[tuple[int, int], list[str]] = {}
    for source, phase in enumerate(table.phases):
        live = {row.name for kind in table.events for row in tried(table, kind, phase)}
        for row in table.rows:
            for target in targets(row) if row.name in live else ():
                if target is not phase:
                    found.setdefault((source, position[target.name]), []).append(row.name)
    return found


def _arrows(table: Table[Any]) -> dict[tuple[int, int], list[str]]:
    """The edges. A table with no phases has one loop instead, with all its rows."""
    return {(0, 0): [row.name for row in table.rows]} if table.phases == (RUNNING,) else edges(table)


def mermaid(tables: Iterable[Table[Any]]) -> str:
    """One state diagram. Several tables each get a box in it."""
    tables = list(tables)
    lines = ["stateDiagram-v2"]
    for number, table in enumerate(tables):
        inside = list(_mermaid_lines(table, f"t{number}p" if len(tables) > 1 else "p"))
        if len(tables) > 1:
            inside = [f'state "{escape.mermaid(table.name)}" as t{number} {{', *(f"  {line}" for line in inside), "}"]
        lines += [f"  {line}" for line in inside]
    return "\n".join(lines) + "\n"


def _mermaid_lines(table: Table[Any], node: str) -> Iterator[str]:
    for n, phase in enumerate(table.phases):
        yield f'state "{escape.mermaid(describe(phase))}" as {node}{n}'
    yield f"[*] --> {node}{table.phases.index(phase_of(table.initial))}"
    for (source, target), names in _arrows(table).items():
        yield f"{node}{source} --> {node}{target}: {'<br>'.join(map(escape.mermaid, names))}"
    yield from (f"{node}{table.phases.index(phase)} --> [*]" for phase in table.expand(table.final))


def dot(tables: Iterable[Table[Any]]) -> str:
    """One Graphviz graph, with a cluster for each table. A final phase has a double border."""
    lines = ["digraph {", '  graph [fontname="sans-serif"]', '  edge [fontname="sans-serif", fontsize=10]']
    lines += ['  node [fontname="sans-serif", shape=box, style=rounded]']
    for number, table in enumerate(tables):
        node, final = f"t{number}p", table.expand(table.final)
        inside = [f'label="{escape.dot(table.name)}"', f"t{number} [shape=point]"]
        for n, phase in enumerate(table.phases):
            inside += [f'{node}{n} [label="{escape.dot(describe(phase))}"{", peripheries=2" * (phase in final)}]']
        inside += [f"t{number} -> {node}{table.phases.index(phase_of(table.initial))}"]
        for (source, target), names in _arrows(table).items():
            text = "\\n".join(map(escape.dot, names))
            inside += [f'{node}{source} -> {node}{target} [label="{text}"]']
        lines += [f"  subgraph cluster{number} {{", *(f"    {line}" for line in inside), "  }"]
    return "\n".join([*lines, "}"]) + "\n"
