"""`fencepost check`."""

import re
from typing import TYPE_CHECKING, Annotated, Any

import typer

from checkers.cli.common import SPEC_HELP, Faults, Fixes, Json, Sizes, TraceFile, chosen, finish, writable
from checkers.cli.console import progress_line, say

if TYPE_CHECKING:
    from checkers.result import Result


def command(
    reference: Annotated[str, typer.Argument(metavar="[SPEC]", help=SPEC_HELP)] = "checkpoint",
    sizes: Sizes = None,
    faults: Faults = None,
    fixes: Fixes = None,
    only: Annotated[list[str] | None, typer.Option(metavar="PROPERTY", help="Check only this. Repeatable.")] = None,
    trace_file: TraceFile = None,
    max_states: Annotated[int | None, typer.Option(metavar="N", min=1, help="Give up past N states.")] = None,
    max_memory: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Give up past SIZE, such as 4G. [default: 3/4 of what is free]")
    ] = None,
    no_reduce: Annotated[bool, typer.Option("--no-reduce", help="Do not use symmetry.")] = False,
    ray: Annotated[str | None, typer.Option(metavar="[ADDRESS]", help="Split the states across Ray workers.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 on a warning.")] = False,
    as_json: Json = False,
) -> None:
    """Search every reachable state."""
    from checkers.loading import GROUPS
    from checkers.report import group_summary
    from checkers.result import as_group
    from checkers.search import check
    from checkers.search.limits import parse_size
    from checkers.verdicts import conclude, split_only

    memory = None if max_memory is None else parse_size(max_memory)
    results: list[Result] = []
    specs, group = chosen(reference, sizes, faults, fixes), reference in GROUPS
    writable(trace_file)
    for spec, asked in split_only(specs, only):
        if any(result.details.get("interrupted") for result in results):
            results.append(conclude(spec, {}, asked, (), (), ["cut short: it was interrupted"], states=0, depth=0))
        else:
            with progress_line(spec.name, "{:,} states, depth {}") as progress:
                limits: dict[str, Any] = {"max_states": max_states, "max_memory": memory, "strict": strict}
                results.append(check(spec, only=asked, reduce=not no_reduce, ray=ray, progress=progress, **limits))
        if not as_json:
            say(results[-1], end="\n\n" if group else "\n")
    if group and len(results) == len(specs):
        results = as_group(results, strict)
    if group and not as_json:
        say(group_summary(results))
    finish(results, as_json, trace_file, group=group)


def with_ray_address(arguments: list[str]) -> list[str]:
    """Typer has no option whose value is optional, so a bare --ray gets its default here."""
    address = re.compile(r"auto|local|ray://.*|.*:\d+")
    following = [*arguments[1:], ""]
    bare = [a == "--ray" and not address.fullmatch(next_) for a, next_ in zip(arguments, following, strict=False)]
    return ["--ray=local" if is_bare else argument for argument, is_bare in zip(arguments, bare, strict=True)]
