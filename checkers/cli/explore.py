"""`fencepost explore`."""

from typing import Annotated

import typer

from checkers.cli.common import Faults, Fixes, Json, Seed, Sizes, SpecArgument, TraceFile, chosen, finish, writable
from checkers.cli.console import say


def command(
    reference: SpecArgument,
    sizes: Sizes = None,
    faults: Faults = None,
    fixes: Fixes = None,
    seed: Seed = 0,
    examples: Annotated[int | None, typer.Option(metavar="N", min=1, help="Number of runs.  [default: 200]")] = None,
    trace_file: TraceFile = None,
    as_json: Json = False,
) -> None:
    """Sample runs with Hypothesis, at sizes too large to search."""
    from tempfile import TemporaryDirectory

    from hypothesis.configuration import set_hypothesis_home_dir

    from checkers.exploration.harness import EXAMPLES, explore

    specs, results = chosen(reference, sizes, faults, fixes), []
    writable(trace_file)
    with TemporaryDirectory() as folder:
        set_hypothesis_home_dir(folder)  # or it leaves a folder in the working directory
        try:
            for spec in specs:
                results.append(explore(spec, seed=seed, examples=examples or EXAMPLES))
                if not as_json:
                    say(results[-1])
                if results[-1].verdict == "inconclusive":
                    break
        finally:
            set_hypothesis_home_dir(None)
    finish(results, as_json, trace_file, group=len(specs) > 1)
