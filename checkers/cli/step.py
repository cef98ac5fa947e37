"""`fencepost step`."""

import sys
from collections.abc import Iterable

from checkers.cli.common import Faults, Final, Fixes, Sizes, chosen_one
from checkers.cli.show import SpecOrTrace, saved_trace


def command(
    reference: SpecOrTrace, sizes: Sizes = None, faults: Faults = None, fixes: Fixes = None, final: Final = None
) -> None:
    """Walk a spec by hand, or go on from a saved trace."""
    from checkers.core.loading import spec_of
    from checkers.present.stepping import Stepper
    from fsm import FencepostError

    trace = saved_trace(reference, sizes, faults, fixes, final)
    stepper = Stepper(spec_of(trace) if trace else chosen_one(reference, sizes, faults, fixes, final), trace)
    _say(stepper.position())
    by_hand = sys.stdin.isatty()
    if by_hand:
        print("Type a number to take that step, or `help`.")
    while (line := _ask(by_hand)) is not None and line.strip() != "quit":
        try:
            _say(stepper.do(line))
        except FencepostError as error:
            if not by_hand:
                raise  # the rest of a script would be read against the wrong state
            _say(str(error).split("\n"))


def _ask(by_hand: bool) -> str | None:
    try:
        line = input("> " if by_hand else "")
    except EOFError:
        return None
    if not by_hand:
        _say([f"> {line}"])
    return line


def _say(lines: Iterable[str]) -> None:
    from fsm.values import printable

    for line in lines:
        print(printable(line))
