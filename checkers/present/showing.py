"""A spec or a trace, in the format that its reader wants."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, get_args

from attrs import evolve

from checkers.core.loading import require, siblings
from checkers.core.result import as_group
from checkers.present.page import KEYS, page
from fsm import FencepostError, Refines, Spec, System, Table, Trace
from fsm.draw import escape, graph, grids, html, lanes, markdown, text
from fsm.specification import as_spec, title
from fsm.values import describe, printable

Format = Literal["table", "markdown", "mermaid", "dot", "html"]
Chosen = Sequence[graph.Excerpt]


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
        return (graph.mermaid if format == "mermaid" else graph.dot)(each.table for each in chosen)
    if format == "html":
        from checkers.search import check  # It is slow to import.

        results = [check(spec, max_states=max_states) for spec in specs]
        if len(specs) > 1 and {each.name for spec in specs for each in siblings(spec)} <= {spec.name for spec in specs}:
            results = as_group(results)
        return page(list(zip(specs, results, strict=True)), chosen)
    told = [] if narrowed else specs
    return markdown.document(_markdown(told, chosen) if format == "markdown" else _text(told, chosen, width))


def _choose(specs: Sequence[Spec], name: str | None, event: str | None, phase: str | None) -> Chosen:
    """Each table once, with the rows that are tried for the event in the phase."""
    users = _users(specs)
    tables = _having("table", name, {table: [table.name] for table in users})
    tables = _having("event", event, {table: [kind.__name__ for kind in table.events] for table in tables})
    spelt = _spellings(phase, [describe(each) for table in tables for each in table.phases])
    titles = _titles(users)

    def excerpt(table: Table[Any]) -> graph.Excerpt:
        kinds = [kind for kind in table.events if event in (None, kind.__name__)]
        phases = [each for each in table.phases if describe(each) in spelt]
        tried = {row.name for kind in kinds for each in phases for row in graph.tried(table, kind, each)}
        rows = [row for row in table.rows if row.name in tried or (event, phase) == (None, None)]
        titled = table if titles[table] == table.name else evolve(table, name=titles[table])
        return graph.Excerpt(titled, rows, kinds, phases, users[table])

    return [each for each in map(excerpt, tables) if each.phases]


def _users(specs: Sequence[Spec]) -> dict[Table[Any], list[str]]:
    """One of each set of tables that read alike, with the specs that have it or claim to refine it."""
    systems = [(spec.name, spec.system) for spec in specs]
    claims = [(spec.name, claim) for spec in specs for claim in spec.system.claims if isinstance(claim, Refines)]
    systems += [(f"{claim.name} of {name}", claim.abstract) for name, claim in claims]
    alike: dict[tuple[str, grids.Grid], Table[Any]] = {}
    users: dict[Table[Any], dict[str, None]] = {}
    for user, system in systems:
        for table in system.tables:
            users.setdefault(alike.setdefault((table.name, grids.rows(table.rows)), table), {})[user] = None
    return {table: list(names) for table, names in users.items()}


def _titles(users: Mapping[Table[Any], Sequence[str]]) -> dict[Table[Any], str]:
    """Tables that share a name are told apart by who uses them, or failing that by a number."""
    names, taken, titles = Counter(table.name for table in users), Counter[str](), {}
    for table, (first, *others) in users.items():
        where = f" (in {first}{f' and {len(others)} more' * bool(others)})"
        told = table.name + where * (names[table.name] > 1)
        taken[told] += 1
        titles[table] = told + f" {taken[told]}" * (taken[told] > 1)
    return titles


def _having(kind: str, wanted: str | None, names: Mapping[Table[Any], list[str]]) -> list[Table[Any]]:
    if wanted is not None:
        require(kind, wanted, [name for each in names.values() for name in each])
    return [table for table in names if wanted is None or wanted in names[table]]


def _spellings(phase: str | None, names: list[str]) -> list[str]:
    """The names that a phase stands for: itself if it is among them, or else those that differ only in case."""
    if phase is None:
        return names
    require("phase", phase.lower(), [name.lower() for name in names])
    return [phase] if phase in names else [name for name in names if name.lower() == phase.lower()]


def _title(spec: Spec) -> str:
    return title(spec.name, spec.sizes, [*spec.chosen_faults, *(f"{gap} fixed" for gap in spec.chosen_fixes)])


def _text(specs: Sequence[Spec], chosen: Chosen, width: int | None) -> Iterator[str]:
    def drawn(*cells: grids.Grid) -> list[str]:
        return [text.table(each, width) for each in cells if each.lines]

    for spec in specs:
        yield f"{printable(_title(spec))}\n{printable(spec.summary)}".rstrip()
        yield from drawn(grids.setting(spec.system), grids.properties(spec.system), grids.faults(spec.faults))
    for each in chosen:
        yield printable(f"Table {each.table.name}. {grids.facts(each.table)}")
        yield from drawn(grids.rows(each.rows), grids.terms(each.rows)) or ["No row matches."]


def _markdown(specs: Sequence[Spec], chosen: Chosen) -> Iterator[str]:
    for spec in specs:
        yield from (markdown.heading(1, _title(spec)), escape.markdown(spec.summary))
        yield from map(
            markdown.grid, (grids.setting(spec.system), grids.properties(spec.system), grids.faults(spec.faults))
        )
    for each in chosen:
        yield from (markdown.heading(2, f"Table {each.table.name}"), *markdown.table(each.table, each.rows))


def _trace(trace: Trace, format: Format) -> str:
    if format == "dot":
        raise FencepostError("a trace has no DOT form; use table, markdown, mermaid or html")
    if format == "html":
        about = [escape.tag("p", html.prose(line)) for line in trace.about]
        body = [escape.tag("h1", trace.spec), *about, escape.tag("p", KEYS, class_="hint keys")]
        return html.document(trace.spec, [*body, html.trace(trace, "trace")])
    if format == "markdown":
        return markdown.document(markdown.trace(trace))
    return lanes.mermaid(trace) if format == "mermaid" else f"{trace}\n"
