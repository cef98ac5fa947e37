"""`fencepost show`."""

import io
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from checkers.cli import console
from checkers.cli.common import SPEC_HELP, Faults, Final, Fixes, Sizes, chosen, writable

if TYPE_CHECKING:
    from fsm import Trace

SpecOrTrace = Annotated[str, typer.Argument(metavar="SPEC|TRACE.json", help=f"{SPEC_HELP} Or a saved trace.")]


def command(
    reference: SpecOrTrace,
    form: Annotated[
        str, typer.Option("--format", metavar="FORMAT", help="table, markdown, mermaid, dot or html.")
    ] = "table",
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Write to this file.")] = None,
    sizes: Sizes = None,
    faults: Faults = None,
    fixes: Fixes = None,
    final: Final = None,
    table: Annotated[str | None, typer.Option(metavar="NAME", help="Only this table.")] = None,
    event: Annotated[str | None, typer.Option(metavar="NAME", help="Only the rows tried for this event.")] = None,
    phase: Annotated[str | None, typer.Option(metavar="NAME", help="Only the rows tried in this phase.")] = None,
    max_states: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Limit the search of an HTML page.")
    ] = None,
) -> None:
    """Draw a spec or a saved trace."""
    from checkers.present.showing import show

    subject = saved_trace(reference, sizes, faults, fixes, final) or chosen(reference, sizes, faults, fixes, final)
    writable(output, Path(reference))
    stream = console.output()
    width = shutil.get_terminal_size().columns if output is None and stream.isatty() else None
    wanted: Any = form  # `show` checks it
    drawn = show(subject, wanted, table=table, event=event, phase=phase, max_states=max_states, width=width)
    if output:
        output.write_text(drawn, encoding="utf-8")
        return
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(encoding="utf-8")  # a redirected page must match the encoding that it declares
    console.say(drawn, end="")


def saved_trace(reference: str, sizes: Sizes, faults: Faults, fixes: Fixes, final: Final = None) -> "Trace | None":
    """The trace that a reference names, or None if it names a spec. Any file but a Python one is taken for a trace."""
    from fsm import FencepostError, Trace

    if not reference.endswith(".json") and (reference.endswith(".py") or not Path(reference).is_file()):
        return None
    if sizes or faults or fixes:
        raise FencepostError("a trace carries its own sizes, faults and fixes; leave out --set, --fault and --fix")
    if final:
        raise FencepostError("a trace carries its own final states; leave out --final")
    return Trace.load(reference)
