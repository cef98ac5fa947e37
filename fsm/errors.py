"""The errors of the toolkit, told apart by whose mistake they are."""

from collections.abc import Iterable
from difflib import get_close_matches


class FencepostError(Exception):
    """Bad usage or input. The message names the cause."""


class SpecError(FencepostError):
    """A table, system or property is wrongly written."""


class NoRow(FencepostError):
    """A machine was sent an event that no row takes in its state."""


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """One line about a mistyped name, with the nearest real one."""
    nearest = get_close_matches(name, list(known), n=1, cutoff=0)
    return f"unknown {kind} {name!r}; " + (f"did you mean {nearest[0]!r}?" if nearest else "there are none")


def refuse(subject: str, mistakes: Iterable[str]) -> None:
    """Raise one error that lists every mistake, if there are any."""
    if listed := "".join(f"\n  - {mistake}" for mistake in mistakes):
        raise SpecError(f"{subject} is refused:{listed}")


def verdict_of(answer: object, subject: str) -> bool:
    """Insist on a real boolean: a forgotten `return` or a bare generator must not decide anything."""
    if answer is True or answer is False:
        return answer
    raise SpecError(f"{subject} returned {answer!r}; it must return True or False")
