"""Making a counterexample short: leave steps out or change them, and play what is left."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, combinations
from typing import Any, TypeVar

T = TypeVar("T")

MAX_FOR_PAIRS = 24  # longer runs have too many pairs of steps to try


def shrink(
    run: Sequence[T],
    replay: Callable[[Sequence[T]], Sequence[T] | None],
    variants: Callable[[Sequence[T]], Iterable[Sequence[T]]],
    is_spent: Callable[[], bool],
    weight: Callable[[Sequence[T]], Any] = len,
) -> Sequence[T]:
    """The lightest run that is found before the budget `is_spent`. Deletions go first, and then its `variants`.

    `replay` gives the steps that were really taken, if they show the same finding.
    """

    def improves(candidate: Sequence[T]) -> bool:
        nonlocal run
        taken = None if is_spent() else replay(candidate)
        if taken is None or weight(taken) >= weight(run):
            return False
        run = taken
        return True

    def loses_spans(size: int) -> bool:
        before, start = run, len(run) - size
        while start >= 0:
            improves([*run[:start], *run[start + size :]])
            start = min(start, len(run)) - size
        return run is not before

    def without_pairs() -> Iterable[Sequence[T]]:
        for pair in combinations(range(len(run)), 2) if len(run) <= MAX_FOR_PAIRS else ():
            yield [step for at, step in enumerate(run) if at not in pair]

    size = len(run)
    while size := size // 2:
        loses_spans(size)
    while loses_spans(1) or any(map(improves, chain(without_pairs(), variants(run)))):
        pass
    return run
