"""A table's phases as an SVG diagram, laid out here so that a page needs neither Graphviz nor a script.

The phases stand in a line. Edges to a later phase run above it, and edges to an earlier one below. Each label sits
in a gap between two phases, where no edge rises or falls, so no line ever crosses a label.
"""

import textwrap
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from fsm.draw.escape import Html, tag
from fsm.draw.graph import edges
from fsm.rows import phase_of
from fsm.table import Table
from fsm.values import describe, printable

_LETTER, _LINE, _HALF, _PORT, _MARGIN = 6.7, 13, 16, 11, 34  # pixels; labels are 11px monospace
Edge = tuple[int, int]


def diagram(table: Table[Any]) -> Html:
    labels = {edge: _wrapped(names) for edge, names in edges(table).items()}
    names = [describe(phase) for phase in table.phases]
    ports = Counter((end, edge[0] < edge[1]) for edge in labels for end in edge)
    widths = [max(len(s) * 8 + 20, _PORT * (max(ports[n, True], ports[n, False]) + 2)) for n, s in enumerate(names)]
    gaps = [
        max([24, *(round(len(line) * _LETTER) + 4 for e, text in labels.items() if _gap(e) == n for line in text)])
        for n in range(len(names))
    ]
    lefts = list(accumulate((width + gap for width, gap in zip(widths, gaps, strict=True)), initial=_MARGIN))
    heights = _heights(labels)

    def port(phase: int, edge: Edge) -> int:
        # Of the edges that leave to one side, the lowest is outermost, so that they do not cross each other.
        beside = [e for e in labels if phase in e and (e[0] < e[1]) == (edge[0] < edge[1])]
        beside.sort(key=lambda e: (1, -heights[e]) if min(e) == phase else (0, heights[e]))
        return lefts[phase] + widths[phase] * (beside.index(edge) + 1) // (len(beside) + 1)

    def drawn() -> Iterator[Html]:
        for edge, lines in labels.items():
            side = -1 if edge[0] < edge[1] else 1
            start, end, y = port(edge[0], edge), port(edge[1], edge), side * heights[edge]
            yield tag("path", d=f"M{start} {side * _HALF}V{y}H{end}V{side * (_HALF + 7)}", class_="edge")
            yield tag("path", d=f"M{end} {side * _HALF}l-4 {side * 8}h8z", class_="tip")
            x = lefts[_gap(edge) + 1] - gaps[_gap(edge)] // 2
            top = y - 4 - _LINE * (len(lines) - 1) if side < 0 else y + _LINE
            yield from (tag("text", line, x=x, y=top + n * _LINE, class_="label") for n, line in enumerate(lines))
        for phase, name, left, width in zip(table.phases, names, lefts, widths, strict=False):
            yield tag("rect", x=left, y=-_HALF, width=width, height=2 * _HALF, rx=8)
            if phase in table.expand(table.final):
                yield tag("rect", x=left + 3, y=3 - _HALF, width=width - 6, height=2 * _HALF - 6, rx=5)
            if phase is phase_of(table.initial):
                yield tag("path", d=f"M{left} 0l-8 -4v3h-6a4 4 0 1 0 0 2h6v3z", class_="tip")
            yield tag("text", name, x=left + width // 2, y=4, class_="phase")

    above, below = (
        max([_HALF, *(heights[e] + _LINE * len(labels[e]) for e in labels if (e[0] < e[1]) is forward)]) + 8
        for forward in (True, False)
    )
    width, title = lefts[-1], f"The phases of {table.name}"
    size = {"viewBox": f"0 {-above} {width} {above + below}", "style": f"width:{width}px;min-width:{width * 3 // 4}px"}
    return tag("svg", tag("title", title), *drawn(), role="img", **size)


def _wrapped(names: list[str]) -> list[str]:
    listed = [f"{printable(name)};" for name in names[:-1]] + [printable(names[-1])]
    return [line for name in listed for line in textwrap.wrap(name, 23) or [""]]


def _gap(edge: Edge) -> int:
    """The gap beside an edge's source, numbered by the phase on its left."""
    return edge[0] if edge[0] < edge[1] else edge[0] - 1


def _heights(labels: dict[Edge, list[str]]) -> dict[Edge, int]:
    """How far from the line of phases each edge runs: just clear of the shorter edges that it passes over."""
    heights: dict[Edge, int] = {}
    reach: dict[tuple[int, bool], int] = {}
    for edge in sorted(labels, key=lambda edge: abs(edge[0] - edge[1])):
        forward = edge[0] < edge[1]
        passed = [(gap, forward) for gap in range(min(edge), max(edge))]
        heights[edge] = max(reach.get(place, _HALF + 6) for place in passed) + 12
        reach |= dict.fromkeys(passed, heights[edge])
        reach[_gap(edge), forward] += _LINE * len(labels[edge])
    return heights
