"""Tables and traces as GitHub-flavoured Markdown. Each function gives blocks, which `document` joins."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from attrs import evolve

from fsm.draw import escape, graph, grids, lanes
from fsm.rows import Row
from fsm.table import Table
from fsm.traces.trace import Trace


def document(blocks: Iterable[str]) -> str:
    return "\n\n".join(block for block in blocks if block) + "\n"


def heading(level: int, text: str) -> str:
    return f"{'#' * level} {escape.markdown(text)}"


def fenced(text: str, language: str) -> str:
    """A code block that nothing inside it can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def grid(cells: grids.Grid) -> str:
    lines = [cells.header, ["---"] * len(cells.header), *(map(escape.markdown, line) for line in cells.lines)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if cells.lines else ""


def table(shown: Table[Any], rows: Sequence[Row[Any]]) -> Iterator[str]:
    yield escape.markdown(grids.facts(shown))
    if graph.edges(shown):
        yield fenced(graph.mermaid([shown]), "mermaid")
    yield grid(grids.rows(rows)) or "No row matches."
    yield grid(grids.terms(rows))


def trace(shown: Trace) -> Iterator[str]:
    yield from map(escape.markdown, shown.about)
    yield fenced(lanes.mermaid(shown), "mermaid")
    yield fenced(str(evolve(shown, about=())), "text")
