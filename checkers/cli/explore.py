"""`fencepost explore`."""

from typing import Annotated

import typer

from checkers.cli.common import (
    Faults,
    Final,
    Fixes,
    Json,
    Ray,
    Seed,
    Sizes,
    SpecArgument,
    TraceFile,
    chosen,
    finish,
    writable,
)
from checkers.cli.console import say


def command(
    reference: SpecArgument,
    sizes: Sizes = None,
    faults: Faults = None,
    fixes: Fixes = None,
    final: Final = None,
    seed: Seed = 0,
    examples: Annotated[int | None, typer.Option(metavar="N", min=1, help="Number of runs.  [default: 200]")] = None,
    seeds: Annotated[int, typer.Option(metavar="N", min=1, help="Run N seeds, from --seed on.")] = 1,
    ray: Ray = None,
    trace_file: TraceFile = None,
    as_json: Json = False,
) -> None:
    """Sample runs with Hypothesis, at sizes too large to search."""
    from tempfile import TemporaryDirectory

    from hypothesis.configuration import set_hypothesis_home_dir

    from checkers.exploration.harness import EXAMPLES, explore_each

    specs, results = chosen(reference, sizes, faults, fixes, final), []
    writable(trace_file)
    with TemporaryDirectory() as folder:
        set_hypothesis_home_dir(folder)  # or it leaves a folder in the working directory
        try:
            for result in explore_each(specs, seed, examples or EXAMPLES, seeds, ray):
                results.append(result)
                if not as_json:
                    say(result)
        finally:
            set_hypothesis_home_dir(None)
    finish(results, as_json, trace_file, group=len(specs) > 1)
