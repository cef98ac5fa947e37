"""`fencepost conform`."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from checkers.cli.common import SPEC_HELP, Faults, Json, Seed, Sizes, TraceFile, chosen_one, finish_one, writable

if TYPE_CHECKING:
    from fsm import Trace

Machine = Annotated[str | None, typer.Option(metavar="NAME", help="The machine of the spec that is implemented.")]
Waive = Annotated[list[str] | None, typer.Option(metavar="ROW", help="Do not hold it to this row. Repeatable.")]


def command(
    target: Annotated[
        str, typer.Argument(metavar="TARGET", help="file.py:make, module:make, an ASGI app, or http://HOST:PORT.")
    ],
    reference: Annotated[
        str | None, typer.Option("--spec", metavar="SPEC", help=f"{SPEC_HELP} By default, checkpoint.participant.")
    ] = None,
    machine: Machine = None,
    operations: Annotated[str | None, typer.Option(metavar="A,B,C", help="Send only these operations.")] = None,
    waive: Waive = None,
    cancel: Annotated[bool, typer.Option("--cancel", help="Also cancel calls, at every await.")] = False,
    patience: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", help="How slow a correct call may be. By default at most 60, or 120 for a controller."
        ),
    ] = None,
    keep_going: Annotated[bool, typer.Option("--keep-going", help="Report each distinct finding.")] = False,
    seed: Seed = 0,
    examples: Annotated[int, typer.Option(metavar="N", min=0, help="Random runs, after the tour.")] = 200,
    seconds: Annotated[float, typer.Option(metavar="S", help="Start no more runs after this long.")] = 12.0,
    trace_file: TraceFile = None,
    test_file: Annotated[
        Path | None, typer.Option("--pytest", metavar="FILE", help="Write the finding as a plain test, in a new file.")
    ] = None,
    replay: Annotated[Path | None, typer.Option(metavar="FILE", help="Play only this saved finding.")] = None,
    sizes: Sizes = None,
    faults: Faults = None,
    fixes: Annotated[
        list[str] | None,
        typer.Option("--fix", metavar="GAP", help="Steer into this known gap. With --spec, also hold it to the fix."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Hold an implementation against a spec.

    Given a URL, this CLOSES ADMISSION on that server again and again, has it write checkpoints to a temporary
    directory, and fills its fence. Do not aim it at a server that is in use. It resumes whatever it opened, also on
    Ctrl-C. The token is read from the environment variable FENCEPOST_TOKEN.
    """
    from checkers.conformance import conform, rerun
    from checkers.conformance.protocol import home_of
    from fsm import FencepostError

    writable(trace_file, replay)
    if test_file and (
        test_file.exists() or not re.fullmatch(r"test_\w+\.py", test_file.name) or test_file == trace_file
    ):
        raise FencepostError(f"--pytest needs a new file with a name like test_pool.py, which {test_file} is not")
    writable(test_file)
    if replay:
        result = rerun(replay, target)
    else:
        is_set = reference or sizes or faults
        result = conform(
            target,
            spec=chosen_one(home_of(fixes or (), reference), sizes, faults) if is_set else None,
            fix=fixes or (),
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
    try:
        finish_one(result, as_json, trace_file)
    finally:
        if test_file:
            print(_written(result.trace, target, test_file), file=sys.stderr)


def _written(trace: "Trace | None", target: str, path: Path) -> str:
    from checkers.conformance.positions import Undecidable
    from checkers.conformance.writing import write_test

    if not trace:
        return f"There is no finding to write to {path}"
    try:
        write_test(trace, target, path)
    except Undecidable as error:
        return f"No test was written: {error}. Keep the finding with --trace instead."
    return f"Wrote a test that fails to {path}"
