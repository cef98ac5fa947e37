"""The pieces of a self-contained page. All is drawn here; the page's script only moves through it."""

import base64
import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from itertools import chain, pairwise

from fsm.draw import graph, grids, lanes, svg
from fsm.draw.escape import Html, tag
from fsm.properties import DEADLOCK
from fsm.system import System
from fsm.traces.trace import Finding, Trace, TraceStep, headline, verdict
from fsm.values import describe, printable

_NARROWEST, _WIDEST = 18, 60  # letters in a lane; only a word that is longer still has to break
_CODE = re.compile(r"(?<![\w`])`([^`]+)`(?!`)")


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


def prose(text: str) -> Html:
    """Text with `x` set as code. A stray backtick leaves in doubt which ones pair up, so then all of them stay."""
    parts = _CODE.split(text)
    if any("`" in part for part in parts):
        parts = [text]
    return tag("span", *(tag("code", part) if number % 2 else part for number, part in enumerate(parts)))


def claim(sentence: str, holds: bool) -> Html:
    """A property's sentence, which must not read as a fact unless it is one."""
    return tag("div", "" if holds else tag("span", "Asked for: ", class_="hint"), prose(sentence))


def listing(header: Sequence[str], lines: Iterable[Sequence[str]]) -> Html:
    """A table whose cells need no header to be understood, so that a narrow page can run them together."""
    return _table(header, map(_line, lines), class_="listing")


def grid(cells: grids.Grid) -> Html:
    written = [title in ("Mistake", "Meaning") for title in cells.header]  # the others have names and values
    lines = ([prose(c) if is_prose else c for c, is_prose in zip(line, written, strict=True)] for line in cells.lines)
    return _table(cells.header, map(_line, lines), style=_room(cells)) if cells.lines else Html()


def _table(header: Sequence[str], lines: Iterable[Html], **attributes: object) -> Html:
    head = tag("thead", tag("tr", *(tag("th", title) for title in header)))
    return tag("div", tag("table", head, tag("tbody", *lines), **attributes), class_="wide")


def _line(cells: Iterable[str], **attributes: object) -> Html:
    return tag("tr", *(tag("td", cell, class_=_kind(cell)) for cell in cells), **attributes)


def _kind(cell: str) -> str:
    """A name must not break at its hyphens, and a sentence must not be squeezed to a word on each line."""
    text = re.sub("<.*?>", "", cell) if isinstance(cell, Html) else cell
    return "name" if " " not in text and text.isascii() else "long" if svg.letters([text]) > 40 else "short"


def _room(cells: grids.Grid) -> str:
    """How many letters wide a grid is when each column is as narrow as its words allow. Paper must fit as many."""
    return f"--letters:{sum(_longest_word(column) + 2 for column in zip(cells.header, *cells.lines, strict=True))}"


def _longest_word(texts: Iterable[str]) -> int:
    return svg.letters(word for text in texts for word in text.split(" "))


def table(shown: graph.Excerpt) -> Iterator[Html]:
    """A table's diagram and rows, with a filter that says what an event gets in a phase."""
    cases: dict[str, list[tuple[int, int]]] = {row.name: [] for row in shown.rows}
    for e, kind in enumerate(shown.events):
        for p, phase in enumerate(shown.phases):
            for row in graph.tried(shown.table, kind, phase):
                cases[row.name].append((e, p))

    def choice(title: str, names: Sequence[str]) -> Html:
        options = [tag("option", "any", value="")] * (len(names) != 1)
        options += [tag("option", name, value=number) for number, name in enumerate(names)]
        return tag("label", f"{title} ", tag("select", *options, aria_label=title))

    cells, terms = grids.rows(shown.rows), grids.terms(shown.rows)
    lines = [_line(c, data_cases=json.dumps(each)) for each, c in zip(cases.values(), cells.lines, strict=True)]
    events, phases = [kind.__name__ for kind in shown.events], [*map(describe, shown.phases)]
    yield tag("p", grids.facts(shown.table))
    if graph.edges(shown.table):
        zoom = tag("button", "Fit to the screen", aria_pressed="false")
        yield tag("figure", zoom, tag("div", svg.diagram(shown.table), class_="wide"))
    yield tag(
        "div",
        tag("p", choice("Event", events), choice("Phase", phases)),
        _table(cells.header, lines, class_="code", style=_room(cells)),
        tag("p", "No row takes this event in this phase.", class_="none", hidden=""),
        class_="rows",
    )
    if terms.lines:
        yield tag("details", tag("summary", "What the terms mean"), grid(terms))


def trace(shown: Trace, address: str, system: System | None = None, also: Sequence[Finding] = ()) -> Html:
    """What a trace shows, over lanes to step through and the state at the current step, which is at `address/step`.

    With its system, each row is shown in full. `also` is what else the same steps show.
    """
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
    texts = [t for m in chain(*steps) for t in ([m.text] if isinstance(m, lanes.Arrow) else [m.title, *m.lines])]
    lane = min(max(_longest_word(chain(columns, *map(_pieces, texts))), _NARROWEST), _WIDEST) + 4  # with a note's frame
    chart = [tag("div", *(tag("span", name) for name in columns), class_="heads"), tag("ol", *items)]
    room = f"--lanes:{len(columns)};--letters:{len(columns) * lane + 5}"
    buttons = [tag("button", "← Previous", data_by=-1), tag("button", "Next →", data_by=1), tag("output")]
    start = [[*map(printable, (owner, *field))] for owner, fields in shown.start.items() for field in fields.items()]
    return tag(
        "div",
        tag("div", *(_finding(shown, each, system) for each in (finding, *also) if each), class_="findings"),
        tag("p", *buttons, class_="controls"),
        tag("div", tag("div", *chart, style=room), class_="lanes"),
        tag("aside", tag("div", class_="detail", aria_live="polite"), tag("div", class_="state")),
        id=address,
        class_="trace",
        tabindex=0,
        role="group",
        aria_label="A trace. Step through it with the left and right arrow keys.",
        data_start=json.dumps(start),
    )


def _finding(shown: Trace, finding: Finding, system: System | None) -> Html:
    sentence, *facts = lanes.evidence(shown, finding)
    if finding.property == DEADLOCK:  # it is told in our words; the others list values, which stay as they are
        facts = [*map(prose, facts)]
    # An error's sentence says what happened.
    told = [claim(sentence, holds=finding.kind in ("goal", "error")), *(tag("div", text) for text in facts)]
    for gap in system.gaps if system else ():
        if gap.property.name == finding.property:
            told += [tag("p", tag("b", "Because: "), prose(gap.because))]
            told += [tag("p", tag("b", "Remedy: "), prose(gap.remedy))]
    title = tag("span", verdict(finding), class_="verdict"), tag("span", f" in {shown.spec}", class_="hint")
    return tag("div", *title, *told, class_=f"finding {finding.kind}")


def _pieces(text: str) -> list[str]:
    """A long call may break after a bracket, which keeps the lanes narrow."""
    cuts = [word.start() + at.end() for word in re.finditer(r"\S{32,}", text) for at in re.finditer(r"\(\b", word[0])]
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


def _breakable(name: str, text: str) -> Html:
    first, *others = _pieces(text)
    return tag(name, first, *(part for piece in others for part in (tag("wbr"), piece)))


def _mark(mark: lanes.Arrow | lanes.Note, columns: dict[str, int]) -> Html:
    if isinstance(mark, lanes.Arrow):
        source, target = columns[mark.source], columns[mark.target]
        # After the column of numbers each lane has two, so that an arrow runs from the middle of one to another's.
        first, last = 2 * min(source, target) + 3, 2 * max(source, target) + 3
        way = "right" if source <= target else "left"
        place = f"grid-column:{first}/{last}" if first < last else f"grid-column:{first - 1}/span 2"
        return tag("div", _breakable("span", mark.text), class_=f"arrow {mark.kind} {way}", style=place)
    if mark.lane is None:
        return tag("div", f"{mark.title}: {', '.join(mark.lines)}", class_="aside")
    lines = [_breakable("div", text) for text in mark.lines]
    place = f"grid-column:{2 * columns[mark.lane] + 2}/span 2"
    return tag("div", _breakable("b", mark.title), *lines, class_="note", style=place)


def _detail(step: TraceStep, system: System | None) -> Iterator[Html]:
    yield _breakable("p", headline(step))
    for move in step.moves if step.cause != "crash" else ():
        facts = [("Event", move.event), ("Chooses", move.choice or "")]
        if system:
            row = system.instances[move.instance].table.row(move.row)
            facts += list(zip(grids.ROW_HEADER, grids.row_cells(row), strict=True))[2:6]
        facts += [("Reply", move.reply or ""), ("Waits for", ", ".join(move.waits)), ("Sends", ", ".join(move.sent))]
        yield tag("h5", f"{move.instance} fires ", tag("q", move.row))
        yield tag("dl", *(part for name, text in facts if text for part in (tag("dt", name), _breakable("dd", text))))
    if step.under_way:
        yield tag("h5", "Under way")
        yield tag("ul", *(_breakable("li", text) for text in step.under_way))
