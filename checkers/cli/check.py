"""`fencepost check`."""

import re
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Annotated, Any

import typer

from checkers.cli.common import SPEC_HELP, Faults, Fixes, Json, Sizes, TraceFile, chosen, finish, writable
from checkers.cli.console import progress_line, say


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
    from checkers.core.loading import GROUPS, configure, load
    from checkers.core.result import Result, as_group, group_summary, strictly
    from checkers.core.verdicts import Scope, conclude, split_only
    from checkers.core.workers import started
    from checkers.search import check
    from checkers.search.limits import cores, parse_size
    from fsm import FencepostError

    memory = None if max_memory is None else parse_size(max_memory)
    results: list[Result] = []
    specs, group = chosen(reference, sizes, faults, fixes), reference in GROUPS
    writable(trace_file)
    jobs = split_only(specs, only)
    if len(jobs) < len(specs):  # an option for a spec that `only` leaves out would do nothing
        try:
            configure([load(spec.name) for spec, _ in jobs], sizes or (), faults or (), fixes or ())
        except FencepostError as error:
            raise FencepostError(f"--only leaves {', '.join(spec.name for spec, _ in jobs)}: {error}") from None

    options: dict[str, Any] = {
        "max_states": max_states,
        "max_memory": memory,
        "reduce": not no_reduce,
        "ray": ray,
        "strict": strict and not group,
    }

    def search(n: int, progress: Callable[[int, int], None] | None = None) -> Result:
        result = check(jobs[n][0], only=jobs[n][1], progress=progress, **options)
        return strictly(result) if strict else result

    def result_of(n: int, future: Future[Result] | None) -> Result:
        spec, asked = jobs[n]
        is_ready = future and future.done() and not future.exception()
        if is_ready or not any(result.details.get("interrupted") for result in results):
            with suppress(KeyboardInterrupt), progress_line(spec.name, "{:,} states, depth {}") as progress:
                # A worker's error is met again here, where it can be told in full.
                is_theirs = future and not future.cancel() and not future.exception()
                return future.result() if future and is_theirs else search(n, progress)
        notes, details = ["cut short: it was interrupted"], {"interrupted": True}
        return conclude(Scope.of(spec), {}, asked, (), (), notes, details, states=0, depth=0)

    # Other cores work from the end of a group, unless its searches may each need all the memory.
    spare = 0 if sizes or memory or ray else min(cores(), len(jobs)) - 1
    with started(search, reversed(range(1, len(jobs))), spare) as futures:
        for n in range(len(jobs)):
            results.append(result_of(n, futures.get(n)))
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
