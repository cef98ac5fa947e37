"""`fencepost check`."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from checkers.cli.common import SPEC_HELP, Faults, Final, Fixes, Json, Ray, Sizes, TraceFile, chosen, finish, writable
from checkers.cli.console import progress_line, say

if TYPE_CHECKING:
    from checkers.core.result import Result
    from fsm import Spec


def command(
    reference: Annotated[str, typer.Argument(metavar="[SPEC]", help=SPEC_HELP)] = "checkpoint",
    sizes: Sizes = None,
    faults: Faults = None,
    fixes: Fixes = None,
    final: Final = None,
    only: Annotated[list[str] | None, typer.Option(metavar="PROPERTY", help="Check only this. Repeatable.")] = None,
    trace_file: TraceFile = None,
    max_states: Annotated[int | None, typer.Option(metavar="N", min=1, help="Give up past N states.")] = None,
    max_memory: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Give up past SIZE, such as 4G. [default: 3/4 of what is free]")
    ] = None,
    no_reduce: Annotated[bool, typer.Option("--no-reduce", help="Do not use symmetry.")] = False,
    symbolic: Annotated[bool, typer.Option("--symbolic", help="Hold the states as decision diagrams.")] = False,
    ray: Ray = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 on a warning.")] = False,
    as_json: Json = False,
) -> None:
    """Search every reachable state."""
    from attrs import evolve

    from checkers.core.loading import GROUPS, configure, load
    from checkers.core.resources import cores
    from checkers.core.result import as_group, group_summary, strictly
    from checkers.core.verdicts import Scope, conclude, split_only
    from checkers.core.workers import started
    from checkers.search.limits import parse_size
    from fsm import FencepostError

    memory = None if max_memory is None else parse_size(max_memory)
    results: list[Result] = []
    specs, group = chosen(reference, sizes, faults, fixes, final), reference in GROUPS
    writable(trace_file)
    jobs = split_only(specs, only)
    if len(jobs) < len(specs):  # an option for a spec that `only` leaves out would do nothing
        try:
            configure([load(spec.name) for spec, _ in jobs], sizes or (), faults or (), fixes or ())
        except FencepostError as error:
            raise FencepostError(f"--only leaves {', '.join(spec.name for spec, _ in jobs)}: {error}") from None

    spread = ray if len(jobs) > 1 else None  # a lone search splits its states instead
    options: dict[str, Any] = {
        "max_states": max_states,
        "max_memory": memory,
        "reduce": not no_reduce,
        "symbolic": symbolic,
        "ray": None if spread else ray,
        "strict": strict and not group,
    }

    template = "{:,} states" if symbolic else "{:,} states, depth {}"

    def result_of(n: int) -> "Result":
        spec, asked = jobs[n]
        if work.is_ready(n) or not any(result.details.get("interrupted") for result in results):
            with suppress(KeyboardInterrupt), progress_line(spec.name, template) as progress:
                result: Result = work.result(n, progress)
                return strictly(result) if strict else result
        notes, details = ["cut short: it was interrupted"], {"interrupted": True}
        return conclude(Scope.of(spec), {}, asked, (), (), notes, details, states=0, depth=0)

    # Other cores work from the end of a group, unless its searches may each need all the memory.
    spare = 0 if sizes or memory else min(cores(), len(jobs)) - 1
    numbers = range(len(jobs)) if spread else reversed(range(1, len(jobs)))
    with started(partial(_search, jobs, options), numbers, spare, spread) as work:
        for n in range(len(jobs)):
            result = result_of(n)
            notes, details = work.report([n])
            details |= {"states_per_worker": [result.states]} if spread else {}
            results.append(evolve(result, notes=(*result.notes, *notes), details={**result.details, **details}))
            if not as_json:
                say(results[-1], end="\n\n" if group else "\n")
    if group and len(results) == len(specs):
        results = as_group(results, strict)
    if group and not as_json:
        say(group_summary(results))
    finish(results, as_json, trace_file, group=group)


def _search(
    jobs: "list[tuple[Spec, list[str]]]",
    options: dict[str, Any],
    n: int,
    progress: Callable[[int, int], None] | None = None,
) -> "Result":
    from checkers.search import check

    return check(jobs[n][0], only=jobs[n][1], progress=progress, **options)


def with_ray_address(arguments: list[str]) -> list[str]:
    """Typer has no option whose value is optional, so a bare --ray gets its default here."""
    address = re.compile(r"auto|local|ray://.*|.*:\d+")
    following = [*arguments[1:], ""]
    bare = [a == "--ray" and not address.fullmatch(next_) for a, next_ in zip(arguments, following, strict=False)]
    return ["--ray=local" if is_bare else argument for argument, is_bare in zip(arguments, bare, strict=True)]
