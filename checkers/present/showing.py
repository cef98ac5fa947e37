"""A spec or a trace, in the format that its reader wants."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, get_args

from checkers.core.loading import require
from checkers.present.page import KEYS, page
from fsm import FencepostError, Refines, Row, Spec, System, Table, Trace
from fsm.draw import escape, graph, grids, html, lanes, markdown, text
from fsm.specification import as_spec, title
from fsm.values import describe, printable

Format = Literal["table", "markdown", "mermaid", "dot", "html"]
Chosen = Mapping[Table[Any], Sequence[Row[Any]]]


def show(
    subject: Spec | System | Sequence[Spec] | Trace,
    format: Format = "table",
    *,
    table: str | None = None,
    event: str | None = None,
    phase: str | None = None,
    max_states: int | None = None,
    width: int | None = None,
) -> str:
    """Draw specs or a trace. Only "html" of a spec runs a search, which stops at `max_states`.

    `table`, `event` and `phase` narrow the rows to those that would be tried. A "table" wraps at `width`.
    """
    require("format", format, get_args(Format))
    narrowed = (table, event, phase) != (None, None, None)
    if max_states is not None and (format != "html" or isinstance(subject, Trace)):
        raise FencepostError("only the HTML page of a spec runs a search, so no state limit applies here")
    if isinstance(subject, Trace):
        if narrowed:
            raise FencepostError("a trace has no table, event or phase to choose")
        return _trace(subject, format)
    specs = [as_spec(each) for each in (subject if isinstance(subject, Sequence) else [subject])]
    chosen = _choose(specs, table, event, phase)
    if format in ("mermaid", "dot"):
        if (event, phase) != (None, None):
            raise FencepostError("a diagram shows a whole table; choose an event or a phase in another format")
        return graph.mermaid(chosen) if format == "mermaid" else graph.dot(chosen)
    if format == "html":
        from checkers.search import check  # It is slow to import.

        return page([(spec, check(spec, max_states=max_states)) for spec in specs], chosen)
    told = [] if narrowed else specs
    return markdown.document(_markdown(told, chosen) if format == "markdown" else _text(told, chosen, width))


def _choose(specs: Sequence[Spec], name: str | None, event: str | None, phase: str | None) -> Chosen:
    """Each table once, with the rows that are tried for the event in the phase."""
    systems = [spec.system for spec in specs]
    systems += [claim.abstract for system in systems for claim in system.claims if isinstance(claim, Refines)]
    alike = {(t.name, grids.rows(t.rows)): t for system in systems for t in system.tables}
    phase = phase and phase.lower()
    tables = _having("table", name, {table: [table.name] for table in alike.values()})
    tables = _having("event", event, {table: [kind.__name__ for kind in table.events] for table in tables})
    tables = _having("phase", phase, {table: [*map(describe, table.phases)] for table in tables})

    def rows(table: Table[Any]) -> Sequence[Row[Any]]:
        if event is None and phase is None:
            return table.rows
        kinds = [kind for kind in table.events if event in (None, kind.__name__)]
        phases = [each for each in table.phases if phase in (None, describe(each))]
        tried = {row.name for kind in kinds for each in phases for row in graph.tried(table, kind, each)}
        return [row for row in table.rows if row.name in tried]

    return {table: rows(table) for table in tables}


def _having(kind: str, wanted: str | None, names: Mapping[Table[Any], list[str]]) -> list[Table[Any]]:
    if wanted is not None:
        require(kind, wanted, [name for each in names.values() for name in each])
    return [table for table in names if wanted is None or wanted in names[table]]


def _title(spec: Spec) -> str:
    return title(spec.name, spec.sizes, [*spec.chosen_faults, *(f"{gap} fixed" for gap in spec.chosen_fixes)])


def _text(specs: Sequence[Spec], chosen: Chosen, width: int | None) -> Iterator[str]:
    def drawn(*cells: grids.Grid) -> list[str]:
        return [text.table(each, width) for each in cells if each.lines]

    for spec in specs:
        yield f"{printable(_title(spec))}\n{printable(spec.summary)}".rstrip()
        yield from drawn(grids.setting(spec.system), grids.properties(spec.system), grids.faults(spec.faults))
    for table, rows in chosen.items():
        yield printable(f"Table {table.name}. {grids.facts(table)}")
        yield from drawn(grids.rows(rows), grids.terms(rows)) or ["No row matches."]


def _markdown(specs: Sequence[Spec], chosen: Chosen) -> Iterator[str]:
    for spec in specs:
        yield from (markdown.heading(1, _title(spec)), escape.markdown(spec.summary))
        yield from map(
            markdown.grid, (grids.setting(spec.system), grids.properties(spec.system), grids.faults(spec.faults))
        )
    for table, rows in chosen.items():
        yield from (markdown.heading(2, f"Table {table.name}"), *markdown.table(table, rows))


def _trace(trace: Trace, format: Format) -> str:
    if format == "dot":
        raise FencepostError("a trace has no DOT form; use table, markdown, mermaid or html")
    if format == "html":
        about = [escape.tag("p", line) for line in trace.about]
        body = [escape.tag("h1", trace.spec), *about, escape.tag("p", KEYS, class_="hint"), html.trace(trace)]
        return html.document(trace.spec, body)
    if format == "markdown":
        return markdown.document(markdown.trace(trace))
    return lanes.mermaid(trace) if format == "mermaid" else f"{trace}\n"
