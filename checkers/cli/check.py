"""`fencepost check`."""

from typing import Annotated

import typer

from checkers.cli.common import SPEC_HELP, Faults, Fixes, Json, Sizes, TraceFile, chosen, finish


def command(
    reference: Annotated[str, typer.Argument(metavar="[SPEC]", help=SPEC_HELP)] = "checkpoint",
    sizes: Sizes = None,
    faults: Faults = None,
    fixes: Fixes = None,
    only: Annotated[list[str] | None, typer.Option(metavar="PROPERTY", help="Check only this. Repeatable.")] = None,
    trace_file: TraceFile = None,
    max_states: Annotated[int | None, typer.Option(metavar="N", min=1, help="Give up past N states.")] = None,
    as_json: Json = False,
) -> None:
    """Search every reachable state."""
    from checkers import check

    results = []
    for spec in chosen(reference, sizes, faults, fixes):
        results.append(check(spec, only=only, max_states=max_states))
        if not as_json:
            print(results[-1], flush=True)
    finish(results, as_json, trace_file, group=len(results) > 1)
