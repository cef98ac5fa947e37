"""Grids for a terminal."""

import io

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from fsm.draw.grids import Grid
from fsm.values import printable


def table(grid: Grid, width: int | None = None) -> str:
    """Aligned columns. Cells wrap to fit `width`, if there is one, and are never cut."""
    columns = [Column(title, overflow="fold") for title in grid.header]
    drawn = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for line in grid.lines:
        drawn.add_row(*(Text(printable(cell)) for cell in line))
    page = io.StringIO()
    room = max(width, 12 * len(columns)) if width else 1_000_000
    Console(file=page, width=room, color_system=None, force_jupyter=False).print(drawn)
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())
