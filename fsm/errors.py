"""The errors of the toolkit, told apart by whose mistake they are."""

import inspect
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from types import FunctionType


class FencepostError(Exception):
    """Bad usage or input. The message names the cause."""


class SpecError(FencepostError):
    """A table, system or property is wrongly written."""


class NoRow(FencepostError):
    """A machine was sent an event that no row takes in its state."""


class NotTotal(SpecError):
    """No row of a total table takes a request."""


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """One line about a mistyped name, with the nearest real one."""
    known = list(known)
    nearest = [each for each in known if each.lower() == name.lower()] or get_close_matches(name, known, n=1, cutoff=0)
    return f"unknown {kind} {name!r}; " + (f"did you mean {nearest[0]!r}?" if nearest else "there are none")


def refuse(subject: str, mistakes: Iterable[str]) -> None:
    """Raise one error that lists every mistake, if there are any."""
    if listed := "".join(f"\n  - {mistake}" for mistake in mistakes):
        raise SpecError(f"{subject} is refused:{listed}")


def misfits(subject: str, function: object, *parameters: str) -> Iterator[str]:
    """What to write instead, if a function cannot be called with these arguments."""
    wanted = f"a function of ({', '.join(parameters)})"
    if not callable(function):
        yield f"{subject} is {function!r}, which is not {wanted}"
        return
    code = function.__code__ if isinstance(function, FunctionType) else None
    if code and code.co_argcount == len(parameters) and not code.co_kwonlyargcount:
        return  # the usual case, told without the cost of a signature
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except ValueError:  # some built-in functions do not say
        return
    try:
        signature.bind(*parameters)
    except TypeError:
        takes = ", ".join(signature.parameters)
        yield f"{subject} takes ({takes}), but must be {wanted}; write `lambda {', '.join(parameters)}: ...`"


def verdict_of(answer: object, subject: str) -> bool:
    """Insist on a real boolean: a forgotten `return` or a bare generator must not decide anything."""
    if answer is True or answer is False:
        return answer
    raise SpecError(f"{subject} returned {answer!r}; it must return True or False")
