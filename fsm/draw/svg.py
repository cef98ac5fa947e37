"""A table's phases as an SVG diagram, laid out here so that a page needs neither Graphviz nor a script.

The phases stand in a column, since a page has more room downwards. An edge to the next phase drops straight to it.
Others to a later phase go round on the right, and those to an earlier one on the left. Each has its label where it
leaves its phase, and turns only beyond all the labels, so no line ever crosses one.
"""

import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

from fsm.draw.escape import Html, tag
from fsm.draw.graph import edges
from fsm.rows import phase_of
from fsm.table import Table
from fsm.values import describe, printable

_LETTER, _LINE, _PORT, _TRACK, _MARGIN = 7.3, 15, 12, 12, 14  # pixels; the text is 12px monospace
_LEFT, _DOWN, _RIGHT = -1, 0, 1
Edge = tuple[int, int]


def letters(texts: Iterable[str]) -> int:
    """The room for the widest text, in monospace letters. Another font may draw what is not ASCII, twice as wide."""
    return max((sum(2 - letter.isascii() for letter in printable(text)) for text in texts), default=0)


def diagram(table: Table[Any]) -> Html:
    labels = {edge: _wrapped(names) for edge, names in edges(table).items()}
    half = _width(map(describe, table.phases)) // 2 + _MARGIN
    tracks, (boxes, ports) = _tracks(labels), _column(len(table.phases), labels)

    def room(side: int) -> int:
        return _width(line for edge in labels if _side(edge) == side for line in labels[edge]) + _MARGIN

    clear = {_LEFT: half + room(_LEFT), _RIGHT: max(half + room(_RIGHT), room(_DOWN))}
    turns = {edge: _side(edge) * (clear[_side(edge)] + _TRACK * track) for edge, track in tracks.items()}

    def arrow(edge: Edge) -> Iterator[Html]:
        (source, target), side = edge, _side(edge)
        if side == _DOWN:
            start, end = boxes[source][1], boxes[target][0]
            line, tip, x, y = f"M0 {start}V{end - 7}", f"M0 {end}l-4 -8h8z", 8, end - _PORT
        else:
            start, end, wall = ports[edge, source], ports[edge, target], side * half
            line, tip = f"M{wall} {start}H{turns[edge]}V{end}H{wall + side * 7}", f"M{wall} {end}l{side * 8} -4v8z"
            x, y = wall + side * _PORT, start - 5
        yield from (tag("path", d=line, class_="edge"), tag("path", d=tip, class_="tip"))
        for n, text in enumerate(labels[edge], 1 - len(labels[edge])):
            yield tag("text", text, x=x, y=y + n * _LINE, text_anchor="end" if side == _LEFT else None)

    def phases() -> Iterator[Html]:
        for phase, (top, bottom) in zip(table.phases, boxes, strict=True):
            for inset in (0, 3) if phase in table.expand(table.final) else (0,):
                size = {"width": 2 * (half - inset), "height": bottom - top - 2 * inset}
                yield tag("rect", x=inset - half, y=top + inset, rx=8 - inset, **size)
            if phase is phase_of(table.initial):
                yield tag("path", d=f"M{_MARGIN - half} {top}l-4 -8h3v-6a4 4 0 1 1 2 0v6h3z", class_="tip")
            yield tag("text", describe(phase), y=(top + bottom) // 2 + 4, class_="phase")

    left, right = min([-half, *turns.values()]) - 2, max([clear[_RIGHT], *turns.values()]) + 2
    width, height = right - left, boxes[-1][1] + 2
    drawn = [tag("title", f"The phases of {table.name}"), *(part for edge in labels for part in arrow(edge)), *phases()]
    return tag("svg", *drawn, role="img", viewBox=f"{left} 0 {width} {height}", width=width, height=height)


def _width(texts: Iterable[str]) -> int:
    return round(letters(texts) * _LETTER)


def _wrapped(names: list[str]) -> list[str]:
    listed = [f"{printable(name)};" for name in names[:-1]] + [printable(names[-1])]
    wrap = textwrap.TextWrapper(44, break_long_words=False, break_on_hyphens=False).wrap
    return [line for name in listed for line in wrap(name) or [""]]


def _side(edge: Edge) -> int:
    return _LEFT if edge[1] < edge[0] else _DOWN if edge[1] == edge[0] + 1 else _RIGHT


def _tracks(labelled: Iterable[Edge]) -> dict[Edge, int]:
    """How far out each edge goes round: just clear of the shorter ones that it passes."""
    tracks: dict[Edge, int] = {}
    reach: dict[tuple[int, int], int] = {}
    for edge in sorted(filter(_side, labelled), key=lambda edge: abs(edge[0] - edge[1])):
        passed = [(gap, _side(edge)) for gap in range(min(edge), max(edge))]
        tracks[edge] = max(reach.get(place, 0) for place in passed) + 1
        reach |= dict.fromkeys(passed, tracks[edge])
    return tracks


def _column(count: int, labels: dict[Edge, list[str]]) -> tuple[list[tuple[int, int]], dict[tuple[Edge, int], int]]:
    """The top and bottom of each phase, and the height at which each edge meets it."""
    boxes, ports, top = [], {}, 2 * _MARGIN
    for phase in range(count):
        bottom = top + 2 * _LINE
        # The edges that lead up come first, and the longest are in the middle, so that they do not cross each other.
        meeting = sorted((e for e in labels if phase in e), key=lambda e: (min(e) == phase, -sum(e)))
        for side in (_LEFT, _RIGHT):
            y = top
            for edge in (edge for edge in meeting if _side(edge) == side):
                y += _PORT + (_LINE * len(labels[edge]) - 4) * (edge[0] == phase)
                ports[edge, phase] = y
            bottom = max(bottom, y + _PORT)
        boxes.append((top, bottom))
        top = bottom + _MARGIN + _LINE * len(labels.get((phase, phase + 1), [""]))
    return boxes, ports
