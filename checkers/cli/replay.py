"""`fencepost replay`."""

from pathlib import Path
from typing import Annotated

import typer

from checkers.cli.common import Faults, Json, Sizes, finish_one


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A trace saved with --trace.")],
    reference: Annotated[
        str | None, typer.Option("--spec", metavar="SPEC", help="Replay on this spec, without the trace's faults.")
    ] = None,
    sizes: Sizes = None,
    faults: Faults = None,
    as_json: Json = False,
) -> None:
    """Run a saved trace again.

    Exits 1 if the violation recurs, and 2 if the trace no longer fits.
    """
    from checkers.core.loading import configure, load, spec_of
    from checkers.replaying import replay
    from fsm import Trace

    trace = Trace.load(file)
    if reference:
        spec = load(reference)
        spec = spec.set(**{name: size for name, size in trace.sizes.items() if name in spec.sizes})
    else:
        spec = spec_of(trace)
    result = replay(file, configure([spec], sizes or (), faults or ())[0])
    finish_one(result, as_json)
