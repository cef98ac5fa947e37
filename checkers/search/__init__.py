"""The exhaustive search."""

import logging
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache, partial
from itertools import chain
from typing import TYPE_CHECKING, Any

from attrs import evolve

from checkers.core.evidence import FAILURES, SpecCrashed, blame
from checkers.core.loading import built, siblings
from checkers.core.resources import cores
from checkers.core.result import WARNING, Result, strictly
from checkers.core.verdicts import (
    Scope,
    conclude,
    fatal,
    fired_rows,
    left_out,
    row_names,
    unheard,
    untested,
    wanted,
    warned,
)
from checkers.purity import Purity, vetted
from checkers.search.crowds import CappedInterpreter, for_any_number
from checkers.search.engine import Progress, Search
from checkers.search.expander import Expander, Raised
from checkers.search.limits import CutShort, MemoryLimit
from checkers.search.seen import Seen, Store
from checkers.search.symmetry import Symmetry
from fsm import FencepostError, Spec, System, Trace
from fsm.errors import NotTotal
from fsm.properties import DEADLOCK
from fsm.specification import Derived

if TYPE_CHECKING:
    from checkers.search.symbolic import SymbolicSearch

MAX_THREADS = 4  # between array operations a thread needs the interpreter lock, so more do not help
LARGE = 10_000_000  # states
TRY_SYMBOLIC = "past ten million states, --symbolic may be far faster and need less memory"


def check(
    subject: Spec | System,
    *,
    only: Iterable[str] | None = None,
    max_states: int | None = None,
    max_memory: int | None = None,
    reduce: bool = True,
    ray: str | None = None,
    progress: Progress | None = None,
    strict: bool = False,
    symbolic: bool = False,
) -> Result:
    """Check the properties, or `only` those named, in every reachable state.

    A limit or Ctrl-C makes the result inconclusive. `max_memory` is in bytes. `reduce` uses the declared symmetry.
    `ray` is the address of a Ray cluster to hold the states, or "local". `progress` is called now and then
    with the number of states and the depth. If `strict`, a result with warnings is violated.
    A `symbolic` search holds sets of states as decision diagrams. It uses no symmetry, and may not tell the depth.
    """
    spec = built(subject)
    asked = wanted(spec, only)
    if symbolic and ray is not None:
        raise FencepostError("one symbolic search cannot be split across Ray workers; leave out --ray or --symbolic")
    search = partial(_check, spec, max_states, max_memory, reduce and not symbolic, ray, progress, symbolic)

    def run(total: bool) -> Result:
        return for_any_number(spec, asked, partial(search, total))

    try:
        result = run(total=True)
    except SpecCrashed as error:
        # A fault may leave a request without a row. What that breaks says more than that the table is not total.
        edited = any(table.edited for table in spec.system.tables)
        if not (edited and isinstance(error.__cause__, NotTotal)) or (result := run(total=False)).verdict != "violated":
            raise
    if strict and result.holds and spec.system.shares_tables and isinstance(subject, Spec):
        result = _with_group(
            result, spec, partial(check, max_states=max_states, max_memory=max_memory, symbolic=symbolic)
        )
    return strictly(result) if strict else result


def _with_group(result: Result, spec: Spec, search: Callable[[Spec], Result]) -> Result:
    """The result, with a warning for each row that it left to the rest of its group in vain."""
    dead = result.unfired
    for other in siblings(spec):
        if other.name != spec.name and not {*dead}.isdisjoint(row_names(built(other).system)):
            theirs = search(other)
            if (dead := tuple(row for row in dead if row not in theirs.fired)) and not theirs.exhaustive:
                note = f"{other.name}, which may fire the other rows, was not searched to its end"
                return evolve(result, verdict="inconclusive", notes=(*result.notes, note))
    return evolve(result, notes=(*result.notes, *(f"{WARNING}never fired: {row}" for row in dead)))


def _check(
    spec: Spec,
    max_states: int | None,
    max_memory: int | None,
    reduce: bool,
    ray: str | None,
    progress: Progress | None,
    symbolic: bool,
    total: bool,
    asked: list[str],
    cap: int,
) -> Result:
    notes: list[str] = []
    details: dict[str, Any] = {}
    found: dict[str, Trace] = {}
    decided: list[str] = []
    purity = Purity(spec.system)
    with ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor(min(MAX_THREADS, cores())))
        store: Store = Seen(pool)
        if ray is not None:
            from checkers.search.cluster import cluster

            store = stack.enter_context(cluster(ray, notes, details))
        stack.enter_context(purity.enforced())
        try:
            expander = Expander(vetted(partial(CappedInterpreter, spec.system, total, cap)), asked)
        except FAILURES as error:
            raise SpecCrashed(spec, None, error) from error
        symmetry = None
        if reduce and any(len(group) > 1 for group in spec.system.symmetric):
            symmetry = None if expander.live else Symmetry(expander)
            notes += [] if symmetry else ["symmetry is off, to check liveness"]
        explicit = Search(spec, expander, symmetry, store, pool)
        search, memory = _symbolic(explicit) if symbolic else explicit, MemoryLimit(max_memory)
        try:
            # In such an order that stopping at any point claims nothing false.
            search.run(memory, max_states, progress=progress if symbolic else _with_hint(progress))
            found |= search.traces(expander.found)
            live = [claim.name for claim in expander.live]
            decided += [name for name in asked if name not in live and search.complete]
            for name, trace in search.liveness(memory):
                found |= {name: trace} if trace else {}
                decided.append(name)
        except (Raised, CutShort, KeyboardInterrupt, MemoryError) as stop:
            growing = [] if search.complete else search.growing()
            grew = growing and isinstance(stop.__cause__, RecursionError | MemoryError)
            went_on = isinstance(spec, Derived) and (fatal(spec.system) - {DEADLOCK}) & expander.found.keys()
            if isinstance(stop, Raised) and not (grew or went_on):
                raise search.crashed(stop) from stop.__cause__
            details["interrupted"] = isinstance(stop, KeyboardInterrupt)
            notes += [f"cut short: {_reason(stop.__cause__ if isinstance(stop, Raised) else stop)}", *growing]
            if not search.complete and (broken := fatal(spec.system) & expander.found.keys()):
                expander.forget()
                with suppress(CutShort):  # the levels went with a lost worker
                    found = search.traces(broken if isinstance(stop, Raised) else expander.found)
    assumed = symmetry is not None and not symmetry.proved
    details |= {"reduced": symmetry is not None, "symmetry_assumed": assumed, "python_calls": expander.calls}
    notes += [TRY_SYMBOLIC] * (not symbolic and search.states > LARGE)
    details |= {"depth": None} if search.depth is None else {}
    if symmetry:
        basis = "; the symmetry was tested on a sample, and --no-reduce does without it" if assumed else ""
        notes.insert(0, f"one state stands for each symmetric class{basis}")
    doubts = purity.doubts(chain.from_iterable(expander.codec.values))
    doubts += unheard(expander.interpreter, expander.heard, symmetry is not None) if search.complete else []
    notes += warned(spec, *expander.vacuous, *untested(expander.interpreter, decided, expander.fired), *doubts)
    notes += left_out(spec.system, {*decided} - found.keys(), details, search.beyond)
    fired = fired_rows(spec.system, expander.fired)
    return conclude(
        Scope.of(spec), found, asked, decided, fired, notes, details, states=search.states, depth=search.depth
    )


def _with_hint(progress: Progress | None) -> Progress:
    tell = cache(partial(logging.getLogger("fencepost").warning, TRY_SYMBOLIC))  # once

    def report(states: int, depth: int) -> None:
        if states > LARGE:
            tell()
        if progress:
            progress(states, depth)

    return report


def _symbolic(explicit: Search) -> "SymbolicSearch":
    from checkers.search.symbolic import SymbolicSearch  # OxiDD is loaded only for those who ask

    return SymbolicSearch(explicit)


def _reason(stop: BaseException | None) -> str:
    reasons: dict[type, str] = {
        KeyboardInterrupt: "it was interrupted",
        RecursionError: "a value is nested too deeply",
        CutShort: str(stop),
    }
    return reasons.get(type(stop), "memory ran out" if isinstance(stop, MemoryError | None) else blame(stop))
