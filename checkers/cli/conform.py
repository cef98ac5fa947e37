"""`fencepost conform`."""

from pathlib import Path
from typing import Annotated

import typer

from checkers.cli.common import SPEC_HELP, Faults, Fixes, Json, Seed, Sizes, TraceFile, chosen_one, finish_one, writable

Machine = Annotated[str | None, typer.Option(metavar="NAME", help="The machine of the spec that is implemented.")]
Waive = Annotated[list[str] | None, typer.Option(metavar="ROW", help="Do not hold it to this row. Repeatable.")]


def command(
    target: Annotated[
        str, typer.Argument(metavar="TARGET", help="file.py:make, module:make, an ASGI app, or http://HOST:PORT.")
    ],
    reference: Annotated[str, typer.Option("--spec", metavar="SPEC", help=SPEC_HELP)] = "checkpoint.participant",
    machine: Machine = None,
    operations: Annotated[str | None, typer.Option(metavar="A,B,C", help="Send only these operations.")] = None,
    waive: Waive = None,
    cancel: Annotated[bool, typer.Option("--cancel", help="Also cancel calls, at every await.")] = False,
    patience: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="How slow a correct call may be. 60 by default.")
    ] = None,
    keep_going: Annotated[bool, typer.Option("--keep-going", help="Report each distinct finding.")] = False,
    seed: Seed = 0,
    examples: Annotated[int, typer.Option(metavar="N", min=0, help="Random runs, after the tour.")] = 200,
    seconds: Annotated[float, typer.Option(metavar="S", help="Start no more runs after this long.")] = 12.0,
    trace_file: TraceFile = None,
    replay: Annotated[Path | None, typer.Option(metavar="FILE", help="Play only this saved finding.")] = None,
    sizes: Sizes = None,
    faults: Faults = None,
    fixes: Fixes = None,
    as_json: Json = False,
) -> None:
    """Hold an implementation against a spec.

    Given a URL, this CLOSES ADMISSION on that server again and again, has it write checkpoints to a temporary
    directory, and fills its fence. Do not aim it at a server that is in use. It resumes whatever it opened, also on
    Ctrl-C. The token is read from the environment variable FENCEPOST_TOKEN.
    """
    from checkers.conformance import conform, rerun

    writable(trace_file, replay)
    if replay:
        result = rerun(replay, target)
    else:
        result = conform(
            target,
            spec=chosen_one(reference, sizes, faults, fixes),
            machine=machine,
            seed=seed,
            operations=operations,
            waive=waive or (),
            examples=examples,
            seconds=seconds,
            cancel=cancel,
            keep_going=keep_going,
            patience=patience,
        )
    finish_one(result, as_json, trace_file)
