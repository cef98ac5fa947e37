"""The exhaustive search."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any

from checkers.loading import built
from checkers.result import Result
from checkers.search.engine import Progress, Search
from checkers.search.expander import Expander, Raised
from checkers.search.limits import CutShort, MemoryLimit
from checkers.search.seen import Seen, Store
from checkers.search.symmetry import Symmetry
from checkers.verdicts import conclude, fatal, wanted
from fsm import Spec, System, Trace
from fsm.family import as_spec

MAX_THREADS = 4  # between array operations a thread needs the interpreter lock, so more do not help


def check(
    subject: Spec | System,
    *,
    only: Iterable[str] | None = None,
    max_states: int | None = None,
    max_memory: int | None = None,
    reduce: bool = True,
    ray: str | None = None,
    progress: Progress | None = None,
) -> Result:
    """Check the properties, or `only` those named, in every reachable state.

    A limit or Ctrl-C makes the result inconclusive. `max_memory` is in bytes. `reduce` uses the declared symmetry.
    `ray` is the address of a Ray cluster to hold the states, or "local". `progress` is called now and then
    with the number of states and the depth.
    """
    spec = built(as_spec(subject))
    asked = wanted(spec, only)
    expander, memory = Expander(spec.system, asked), MemoryLimit(max_memory)
    notes: list[str] = []
    symmetry = None
    if reduce and any(len(group) > 1 for group in spec.system.symmetric):
        symmetry = None if expander.live else Symmetry(expander)
        notes += [] if symmetry else ["symmetry is off, to check liveness"]
    threads = min(
        MAX_THREADS, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    details: dict[str, Any] = {"reduced": symmetry is not None}
    with ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor(threads))
        store: Store = Seen(pool)
        if ray is not None:
            from checkers.search.cluster import cluster

            store = stack.enter_context(cluster(ray, notes, details))
        search = Search(spec, expander, symmetry, store, pool)
        found: dict[str, Trace] = {}
        decided: list[str] = []
        try:
            _settle(search, asked, found, decided, max_states, memory, progress or (lambda states, depth: None))
        except Raised as raised:
            raise search.crashed(raised) from raised.__cause__
        except (CutShort, KeyboardInterrupt, MemoryError) as stop:
            interrupted = details["interrupted"] = isinstance(stop, KeyboardInterrupt)
            reason = (
                "it was interrupted" if interrupted else str(stop) if isinstance(stop, CutShort) else "memory ran out"
            )
            notes.append(f"cut short: {reason}")
            if not search.complete and not fatal(spec.system).isdisjoint(expander.found):
                expander.forget()
                with suppress(CutShort):  # the levels went with a lost worker
                    found = search.traces()
    assumed = details["symmetry_assumed"] = symmetry is not None and not symmetry.proved
    if symmetry:
        basis = "; the symmetry was tested on a sample, and --no-reduce does without it" if assumed else ""
        notes.insert(0, f"one state stands for each symmetric class{basis}")
    notes += [f"warning: the trigger of {name} never holds, so it claims nothing" for name in expander.untriggered]
    fired = {f"{expander.interpreter.instances[name].table.name}: {row}" for name, row in expander.fired}
    details["python_calls"] = expander.calls
    return conclude(
        spec, found, asked, decided, fired, notes, states=search.states, depth=search.depth, details=details
    )


def _settle(
    search: Search,
    asked: list[str],
    found: dict[str, Trace],
    decided: list[str],
    max_states: int | None,
    memory: MemoryLimit,
    progress: Progress,
) -> None:
    """Fill in `found` and `decided`, in such an order that stopping at any point claims nothing false."""
    search.run(max_states, memory, progress)
    found |= search.traces()
    live = [claim.name for claim in search.expander.live]
    decided += [name for name in asked if name not in live and search.complete]
    if live and search.complete and fatal(search.spec.system).isdisjoint(found):
        from checkers.search.liveness import check_liveness

        for name, trace in check_liveness(search.spec, search.expander, search.all_states(), memory):
            found |= {name: trace} if trace else {}
            decided.append(name)
