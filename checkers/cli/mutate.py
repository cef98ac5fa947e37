"""`fencepost mutate`."""

import json
from typing import Annotated

import typer

from checkers.cli.common import SPEC_HELP, Faults, Final, Fixes, Json, Ray, Sizes, chosen
from checkers.cli.console import progress_line, say


def command(
    reference: Annotated[str, typer.Argument(metavar="[SPEC]", help=SPEC_HELP)] = "checkpoint",
    sizes: Sizes = None,
    faults: Faults = None,
    fixes: Fixes = None,
    final: Final = None,
    table: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Mutate only this table. Repeatable.")] = None,
    row: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Mutate only this row. Repeatable.")] = None,
    deletions: Annotated[bool, typer.Option("--deletions", help="Only drop whole rows.")] = False,
    ray: Ray = None,
    as_json: Json = False,
) -> None:
    """Ask whether the properties would notice a wrong table.

    Exits 1 if a mutant survives, and the spec gives no reason for that.
    """
    from checkers.core.result import EXIT_STATUS
    from checkers.mutation import mutate

    specs = chosen(reference, sizes, faults, fixes, final)
    with progress_line("mutating", "{:,} of {:,} mutants") as progress:
        score = mutate(specs, tables=table or (), rows=row or (), deletions=deletions, ray=ray, progress=progress)
    say(json.dumps(score.to_json(), indent=1) if as_json else score)
    raise typer.Exit(EXIT_STATUS[score.verdict])
