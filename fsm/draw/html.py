"""The pieces of a self-contained page. All is drawn here; the page's script only moves through it."""

import base64
import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from typing import Any

from fsm.draw import graph, grids, lanes, svg
from fsm.draw.escape import Html, tag
from fsm.rows import Row
from fsm.system import System
from fsm.table import Table
from fsm.traces.trace import Trace, TraceStep, headline, verdict
from fsm.values import describe, printable


def document(title: str, body: Iterable[Html]) -> str:
    """A page that loads nothing, and whose policy lets no script run but its own."""
    style, script = (files("fsm.draw").joinpath(name).read_text(encoding="utf-8") for name in ("page.css", "page.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    head = [
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", Html(style)),
    ]
    page = tag("html", tag("head", *head), tag("body", tag("main", *body), tag("script", Html(script))), lang="en")
    return f"<!doctype html>\n{page}\n"


def table_of(header: Sequence[str], lines: Iterable[Html], kind: str | None = None) -> Html:
    head = tag("thead", tag("tr", *(tag("th", title) for title in header)))
    return tag("div", tag("table", head, tag("tbody", *lines), class_=kind), class_="wide")


def line(cells: Iterable[str], **attributes: object) -> Html:
    return tag("tr", *(tag("td", cell) for cell in cells), **attributes)


def grid(cells: grids.Grid) -> Html:
    return table_of(cells.header, map(line, cells.lines)) if cells.lines else Html()


def table(shown: Table[Any], rows: Sequence[Row[Any]]) -> Iterator[Html]:
    """A table's diagram and rows, with a filter that says what an event gets in a phase."""
    cases: dict[str, list[tuple[int, int]]] = {row.name: [] for row in shown.rows}
    for e, kind in enumerate(shown.events):
        for p, phase in enumerate(shown.phases):
            for row in graph.tried(shown, kind, phase):
                cases[row.name].append((e, p))

    def choice(title: str, names: Iterable[str]) -> Html:
        options = [tag("option", name, value=number) for number, name in enumerate(names)]
        return tag("label", f"{title} ", tag("select", tag("option", "any", value=""), *options, aria_label=title))

    cells, terms = grids.rows(rows), grids.terms(rows)
    lines = [line(c, data_cases=json.dumps(cases[row.name])) for row, c in zip(rows, cells.lines, strict=True)]
    yield tag("p", grids.facts(shown))
    if graph.edges(shown):
        yield tag("div", svg.diagram(shown), class_="wide")
    yield tag(
        "div",
        tag("p", choice("Event", (k.__name__ for k in shown.events)), choice("Phase", map(describe, shown.phases))),
        table_of(cells.header, lines, "code"),
        tag("p", "No row takes this event in this phase.", class_="none", hidden=""),
        class_="rows",
    )
    if terms.lines:
        yield tag("details", tag("summary", "What the terms mean"), grid(terms))


def trace(shown: Trace, system: System | None = None) -> Html:
    """Lanes to step through, beside the state at the current step. With its system, each row is shown in full."""
    steps = [lanes.marks(shown, step) for step in shown.steps]
    columns = {name: number for number, name in enumerate(lanes.lanes(shown, steps))}
    finding = shown.finding
    items = [
        tag(
            "li",
            *(_mark(mark, columns) for mark in marks),
            tag("template", *_detail(step, system)),
            class_="repeats" if finding and finding.loop is not None and number >= finding.loop else None,
            data_changes=json.dumps([[*map(printable, (c.owner, c.field, c.before, c.after))] for c in step.changes]),
        )
        for number, (step, marks) in enumerate(zip(shown.steps, steps, strict=True))
    ]
    chart = [tag("div", *(tag("span", name) for name in columns), class_="heads"), tag("ol", *items)]
    if finding:
        told = [tag("div", text) for text in lanes.evidence(shown, finding)]
        chart.append(tag("div", tag("b", verdict(finding)), *told, class_=f"finding {finding.kind}"))
    buttons = [tag("button", "← Back", data_by=-1), tag("button", "Next →", data_by=1), tag("output")]
    start = [[*map(printable, (owner, *field))] for owner, fields in shown.start.items() for field in fields.items()]
    return tag(
        "div",
        tag("div", tag("div", *chart, style=f"--lanes:{len(columns)}"), class_="lanes"),
        tag("aside", tag("p", *buttons), tag("div", class_="detail", aria_live="polite"), tag("div", class_="state")),
        class_="trace",
        tabindex=0,
        role="group",
        aria_label="A trace. Step through it with the left and right arrow keys.",
        data_start=json.dumps(start),
    )


def _mark(mark: lanes.Arrow | lanes.Note, columns: dict[str, int]) -> Html:
    if isinstance(mark, lanes.Arrow):
        source, target = columns[mark.source], columns[mark.target]
        # Each lane is two columns wide, so that an arrow runs from the middle of one to the middle of another.
        first, last = 2 * min(source, target) + 2, 2 * max(source, target) + 2
        way = "right" if source <= target else "left"
        return tag("div", mark.text, class_=f"arrow {mark.kind} {way}", style=f"grid-column:{first}/{last}")
    if mark.lane is None:
        return tag("div", f"{mark.title}: {', '.join(mark.lines)}", class_="aside")
    lines = [tag("div", text) for text in mark.lines]
    place = f"grid-column:{2 * columns[mark.lane] + 1}/span 2"
    return tag("div", tag("b", mark.title), *lines, class_="note", style=place)


def _detail(step: TraceStep, system: System | None) -> Iterator[Html]:
    yield tag("p", headline(step))
    for move in step.moves if step.cause != "crash" else ():
        facts = [("Event", move.event), ("Chooses", move.choice or "")]
        if system:
            row = system.instances[move.instance].table.row(move.row)
            facts += list(zip(grids.ROW_HEADER, grids.row_cells(row), strict=True))[2:6]
        facts += [("Reply", move.reply or ""), ("Waits for", ", ".join(move.waits)), ("Sends", ", ".join(move.sent))]
        yield tag("h5", f"{move.instance} fires ", tag("q", move.row))
        yield tag("dl", *(part for name, text in facts if text for part in (tag("dt", name), tag("dd", text))))
    if step.under_way:
        yield tag("h5", "Under way")
        yield tag("ul", *(tag("li", text) for text in step.under_way))
