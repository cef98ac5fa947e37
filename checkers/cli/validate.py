"""`fencepost validate`."""

from pathlib import Path
from typing import Annotated

import typer

from checkers.cli.common import Faults, Fixes, Json, Sizes, SpecArgument, TraceFile, chosen_one, finish_one, writable
from checkers.cli.conform import Machine, Waive


def command(
    reference: SpecArgument,
    log: Annotated[Path, typer.Argument(metavar="LOG", help="JSON Lines, as `fencepost serve --log` writes them.")],
    machine: Machine = None,
    waive: Waive = None,
    trace_file: TraceFile = None,
    sizes: Sizes = None,
    faults: Faults = None,
    fixes: Fixes = None,
    as_json: Json = False,
) -> None:
    """Hold a recorded log against a spec."""
    from checkers.conformance import validate
    from checkers.conformance.protocol import usual

    spec = chosen_one(usual(reference), sizes, faults, fixes)
    writable(trace_file, log)
    result = validate(spec, log, machine=machine, waive=waive or ())
    finish_one(result, as_json, trace_file)
