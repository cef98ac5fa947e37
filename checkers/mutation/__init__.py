"""Would the properties notice a wrong table?"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress

from checkers.core.loading import built, require, siblings
from checkers.core.workers import started
from checkers.mutation.bench import Bench, Fate
from checkers.mutation.mutants import DELETION, Mutant, mutants_of
from checkers.mutation.score import Score, Tally, Uncaught
from checkers.search.limits import cores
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
    progress: Callable[[int, int], None] | None = None,
) -> Score:
    """Make each row of a spec or a group wrong in several ways, and see whether a check then fails.

    A spec that shares its tables is helped by the rest of its group. Name `tables` or `rows` to mutate only those,
    or ask for `deletions` alone. `progress` is called with the number of mutants that are done, and of all.
    """
    named = [built(each) for each in several(subject)]
    others = [other for spec in named if spec.system.shares_tables for other in siblings(spec)]
    specs = [*named, *{s.name: built(s) for s in others if all(s.name != spec.name for spec in named)}.values()]
    everything = mutants_of([table for spec in specs for table in spec.system.tables])
    reasons = _reasons(specs, everything)
    mutants = [each for each in everything if _is_of(each, *named) and (each.change == DELETION or not deletions)]
    for kind, wanted in (("table", several(tables)), ("row", several(rows))):
        for name in wanted:
            require(kind, name, {getattr(each, kind) for each in mutants})
        mutants = [each for each in mutants if not wanted or getattr(each, kind) in wanted]
    if not mutants:
        raise FencepostError("there is no row to mutate")
    specs = [spec for spec in specs if any(_is_of(each, spec) for each in mutants)]
    fates: dict[Mutant, Fate] = {}
    with suppress(KeyboardInterrupt):
        report = progress or (lambda done, total: None)
        benches = []
        for spec in specs:
            report(0, len(mutants))
            benches.append(Bench(spec))
        for mutant, fate in _fates(benches, mutants):
            fates[mutant] = fate
            report(len(fates), len(mutants))
    stale = [_key(each) for each in reasons if fates.get(each) is Fate.CAUGHT]
    refuse("a survivor", ("{}, row {!r}: {!r} is caught, so remove its reason".format(*key) for key in stale))
    return _score(specs, mutants, fates, reasons)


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


def _fates(benches: Sequence[Bench], mutants: Sequence[Mutant]) -> Iterator[tuple[Mutant, Fate]]:
    """The workers inherit what the benches have learnt."""
    workers, catcher = min(cores(), len(mutants)), None

    def fate_of(number: int) -> Fate:
        """The cheapest spec goes first, with a discount for the one that caught the last mutant, a neighbour."""
        nonlocal catcher
        fate = Fate.UNCHANGED
        for bench in sorted(benches, key=lambda bench: bench.cost / (4 if bench is catcher else 1)):
            if (fate := max(fate, bench.fate(mutants[number]))) is Fate.CAUGHT:
                catcher = bench
                break
        return fate

    with started(fate_of, range(len(mutants)), workers if workers > 1 else 0) as futures:
        if not futures:
            yield from ((mutant, fate_of(n)) for n, mutant in enumerate(mutants))
        mutant_of = {future: mutants[n] for n, future in futures.items()}
        try:
            yield from ((mutant_of[future], future.result()) for future in as_completed(mutant_of))
        except BrokenProcessPool:
            raise FencepostError("a worker died, perhaps for want of memory, so nothing is decided") from None
