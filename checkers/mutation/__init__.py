"""Would the properties notice a wrong table?"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from typing import Any

from attrs import evolve

from checkers.core.loading import FEW_CALLERS, built, require, siblings
from checkers.core.resources import cores
from checkers.core.workers import Jobs, started
from checkers.mutation.bench import Bench, Fate
from checkers.mutation.mutants import DELETION, Mutant, mutants_of
from checkers.mutation.score import Score, Tally, Uncaught
from fsm import FencepostError, Spec, System
from fsm.errors import refuse, unknown
from fsm.values import several

Key = tuple[str, str, str]  # a table, a row and a change


def mutate(
    subject: Spec | System | Sequence[Spec],
    *,
    tables: Iterable[str] = (),
    rows: Iterable[str] = (),
    deletions: bool = False,
    ray: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Score:
    """Make each row of a spec or a group wrong in several ways, and see whether a check then fails.

    A spec that shares its tables is helped by the rest of its group. Name `tables` or `rows` to mutate only those,
    or ask for `deletions` alone. `ray` is the address of a Ray cluster to search the mutants on, or "local".
    `progress` is called with the number of mutants that are done, and of all.
    """
    named = [built(each) for each in several(subject)]
    others = [other for spec in named if spec.system.shares_tables for other in siblings(spec)]
    specs = [*named, *{s.name: built(s) for s in others if all(s.name != spec.name for spec in named)}.values()]
    everything = _mutants(specs)
    reasons = _reasons(specs, everything)
    mutants = [each for each in everything if _is_of(each, *named) and (each.change == DELETION or not deletions)]
    for kind, wanted in (("table", several(tables)), ("row", several(rows))):
        for name in wanted:
            require(kind, name, {getattr(each, kind) for each in mutants})
        mutants = [each for each in mutants if not wanted or getattr(each, kind) in wanted]
    if not mutants:
        raise FencepostError("there is no row to mutate")
    judge, fates, report = _Judge(specs, everything, mutants), {}, progress or (lambda done, total: None)
    workers, jobs = min(cores(), len(mutants)), None
    with suppress(KeyboardInterrupt):
        judge.prepare(lambda: report(0, len(mutants)))  # first, so that local workers inherit what it learns
        with started(judge, range(len(mutants)), workers if workers > 1 else 0, ray) as jobs:
            for number in _as_they_end(jobs, len(mutants)):
                fates[mutants[number]] = jobs.result(number)
                report(len(fates), len(mutants))
    stale = [_key(each) for each in reasons if fates.get(each) is Fate.CAUGHT]
    refuse("a survivor", ("{}, row {!r}: {!r} is caught, so remove its reason".format(*key) for key in stale))
    notes, details = jobs.report(range(len(mutants))) if jobs else ([], {})
    notes += [f"{s.name} let {FEW_CALLERS} calls wait, not any number" for s in judge.specs if s.system.crowds]
    return evolve(_score(judge.specs, mutants, fates, reasons), notes=tuple(notes), details=details)


def _mutants(specs: Sequence[Spec]) -> list[Mutant]:
    return mutants_of([table for spec in specs for table in spec.system.tables])


def _key(mutant: Mutant) -> Key:
    return mutant.table, mutant.row, mutant.change


def _is_of(mutant: Mutant, *specs: Spec) -> bool:
    return any(mutant.fits(table) for spec in specs for table in spec.system.tables)


def _reasons(specs: Sequence[Spec], mutants: Sequence[Mutant]) -> dict[Mutant, str]:
    """A spec speaks for its own tables, and not for others of the same name."""
    stated = [(spec, {(s.table, s.row, c): s.reason for s in spec.survivors for c in s.change}) for spec in specs]

    def mistake(key: Key) -> Iterator[str]:
        for n, kind in enumerate(("table", "row", f"change of row {key[1]!r},")):
            if key[n] not in (known := {other[n] for other in keys if other[:n] == key[:n]}):
                yield unknown(kind, key[n], known)
                return

    keys = set(map(_key, mutants))
    refuse("a survivor", (line for _, own in stated for key in own for line in mistake(key)))
    return {
        each: own[_key(each)] for spec, own in stated for each in mutants if _key(each) in own and _is_of(each, spec)
    }


def _score(
    specs: Sequence[Spec], mutants: Sequence[Mutant], fates: dict[Mutant, Fate], reasons: dict[Mutant, str]
) -> Score:
    tried = [each for each in mutants if each in fates]
    counted = [each for each in tried if fates[each] is not Fate.UNCHANGED or each.change == DELETION]

    def tally(table: str) -> Tally:
        own = [(fates[each] is Fate.CAUGHT, each.change == DELETION) for each in counted if each.table == table]
        deleted = [caught for caught, deletion in own if deletion]
        return Tally(table, len(own), sum(caught for caught, _ in own), len(deleted), sum(deleted))

    def uncaught(mutant: Mutant) -> Uncaught:
        return Uncaught(*_key(mutant), reasons.get(mutant), fates[mutant] is Fate.CUT_SHORT)

    return Score(
        tuple(spec.name for spec in specs),
        tuple(map(tally, dict.fromkeys(each.table for each in counted))),
        tuple(uncaught(each) for each in counted if fates[each] is not Fate.CAUGHT),
        tuple(uncaught(each) for each in tried if each not in counted),
        len(mutants) - len(tried),
    )


class _Judge:
    """The job of finding each mutant's fate. The `mutants` are among `everything` that can be made of the `group`."""

    def __init__(self, group: Sequence[Spec], everything: list[Mutant], mutants: Sequence[Mutant]) -> None:
        self.specs = [spec for spec in group if any(_is_of(each, spec) for each in mutants)]
        self._group, self._everything, self._mutants = group, everything, mutants
        self._benches: list[Bench] = []
        self._catcher: Bench | None = None

    def prepare(self, tick: Callable[[], None] = lambda: None) -> None:
        for spec in self.specs:
            tick()
            self._benches.append(Bench(spec))

    def __call__(self, number: int) -> Fate:
        """The cheapest spec goes first, with a discount for the one that caught the last mutant, a neighbour."""
        fate = Fate.UNCHANGED
        for bench in sorted(self._benches, key=lambda bench: bench.cost / (4 if bench is self._catcher else 1)):
            if (fate := max(fate, bench.fate(self._mutants[number]))) is Fate.CAUGHT:
                self._catcher = bench
                break
        return fate

    def __reduce__(self) -> tuple[Any, ...]:
        """Another machine makes the mutants and the benches for itself."""
        places = list(map(self._everything.index, self._mutants))
        return _judge_again, (self._group, list(map(_key, self._everything)), places)


def _judge_again(group: Sequence[Spec], keys: list[Key], places: list[int]) -> _Judge:
    if list(map(_key, everything := _mutants(group))) != keys:
        raise FencepostError("its mutants differ from the caller's")
    judge = _Judge(group, everything, [everything[place] for place in places])
    judge.prepare()
    return judge


def _as_they_end(jobs: Jobs[Fate], count: int) -> Iterator[int]:
    number_of = {future: number for number, future in jobs.futures.items()}
    for future in as_completed(number_of):
        if isinstance(future.exception(), BrokenProcessPool):  # the same mutant could end this process too
            raise FencepostError("a worker died, perhaps for want of memory, so nothing is decided")
        yield number_of[future]
    yield from (number for number in range(count) if number not in jobs.futures)
