"""What the commands share: their options, and how a result becomes output and an exit status."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from checkers.cli.console import say

if TYPE_CHECKING:
    from checkers.core.result import Result
    from fsm import Spec

SPEC_HELP = "A built-in name or group, path/to/file.py[:name.attribute], or package.module:name."
SpecArgument = Annotated[str, typer.Argument(metavar="SPEC", help=SPEC_HELP, show_default=False)]
Sizes = Annotated[list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Set a size. Repeatable.")]
Faults = Annotated[list[str] | None, typer.Option("--fault", metavar="NAME", help="Put a named fault in the rows.")]
Fixes = Annotated[list[str] | None, typer.Option("--fix", metavar="GAP", help="Close a known gap, and check it.")]
Final = Annotated[
    list[str] | None, typer.Option("--final", metavar="STATE", help="A transitions machine may end here. Repeatable.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
TraceFile = Annotated[Path | None, typer.Option("--trace", metavar="FILE", help="Save the counterexample.")]
Ray = Annotated[str | None, typer.Option(metavar="[ADDRESS]", help="Spread the work over a Ray cluster.")]
Seed = Annotated[int, typer.Option("--seed", metavar="N", help="Seed of the generated runs.")]


def chosen(reference: str, sizes: Sizes, faults: Faults, fixes: Fixes = None, final: Final = None) -> "list[Spec]":
    """The spec, or each spec of the group, as the options set it."""
    from checkers.core.loading import configure, ending_in, load_all

    specs = [ending_in(spec, final or ()) for spec in load_all(reference)]
    return configure(specs, sizes or (), faults or (), fixes or ())


def chosen_one(reference: str, sizes: Sizes, faults: Faults, fixes: Fixes = None, final: Final = None) -> "Spec":
    from checkers.core.loading import configure, ending_in, load

    return configure([ending_in(load(reference), final or ())], sizes or (), faults or (), fixes or ())[0]


def writable(path: Path | None, *inputs: Path | None) -> None:
    """Refuse a place for output now, and not after a long search."""
    from checkers.core.loading import require_writable

    if path:
        require_writable(path, *filter(None, inputs))


def finish(results: "Sequence[Result]", as_json: bool, trace_file: Path | None = None, group: bool = False) -> NoReturn:
    """Print the JSON, save the trace and exit. Text is printed by the command, as each result arrives."""
    from checkers.core.result import EXIT_STATUS

    if as_json:
        documents = [result.to_json() for result in results]
        say(json.dumps(documents if group else documents[0], indent=1))
    if trace_file:
        traces = sorted((result.trace for result in results if result.trace), key=lambda trace: len(trace.steps))
        traces += [o.trace for r in results for o in r.properties if o.trace and o.verdict == "known-gap"]
        if traces:
            traces[0].save(trace_file)
        print(f"{'Saved the trace' if traces else 'There is no trace to save'} to {trace_file}", file=sys.stderr)
    statuses = {EXIT_STATUS[result.verdict] for result in results}
    raise typer.Exit(1 if 1 in statuses else max(statuses))


def finish_one(result: "Result", as_json: bool, trace_file: Path | None = None) -> NoReturn:
    if not as_json:
        say(result)
    finish([result], as_json, trace_file)
