"""`fencepost check`."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from checkers.cli.common import SPEC_HELP, Faults, Fixes, Json, Sizes, TraceFile, chosen, finish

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
    as_json: Json = False,
) -> None:
    """Search every reachable state."""
    from checkers.loading import GROUPS
    from checkers.report import group_summary
    from checkers.search import check
    from checkers.search.limits import parse_size
    from checkers.verdicts import conclude, split_only

    memory = None if max_memory is None else parse_size(max_memory)
    results: list[Result] = []
    for spec, asked in split_only(chosen(reference, sizes, faults, fixes), only):
        if any(result.details.get("interrupted") for result in results):
            results.append(conclude(spec, {}, asked, (), (), ["cut short: it was interrupted"], states=0, depth=0))
        else:
            with _progress(spec.name) as progress:
                limits = {"max_states": max_states, "max_memory": memory}
                results.append(check(spec, only=asked, reduce=not no_reduce, ray=ray, progress=progress, **limits))
        if not as_json:
            print(results[-1], end="\n\n" if reference in GROUPS else "\n", flush=True)
    if reference in GROUPS and not as_json:
        print(group_summary(results))
    finish(results, as_json, trace_file, group=reference in GROUPS)


def with_ray_address(arguments: list[str]) -> list[str]:
    """Typer has no option whose value is optional, so a bare --ray gets its default here."""
    address = re.compile(r"auto|local|ray://.*|.*:\d+")
    following = [*arguments[1:], ""]
    bare = [a == "--ray" and not address.fullmatch(next_) for a, next_ in zip(arguments, following, strict=False)]
    return ["--ray=local" if is_bare else argument for argument, is_bare in zip(arguments, bare, strict=True)]


@contextmanager
def _progress(name: str) -> Iterator[Callable[[int, int], None]]:
    """On standard error, once a run is long: a live line on a terminal, or else a line now and then."""
    started = time.monotonic()
    live = sys.stderr.isatty()
    due, status = started + (1 if live else 10), None

    def show(states: int, depth: int) -> None:
        nonlocal due, status
        if (now := time.monotonic()) < due:
            return
        due, line = now + (0.2 if live else 10), f"{name}: {states:,} states, depth {depth}, {now - started:.0f} s"
        if not live:
            print(line, file=sys.stderr, flush=True)
            return
        from rich.console import Console
        from rich.text import Text

        status = status or stack.enter_context(Console(stderr=True).status(""))
        status.update(Text(line))

    with ExitStack() as stack:
        yield show
