"""Properties of runs, on the whole graph of a finished search."""

from collections.abc import Hashable, Iterator
from functools import partial
from typing import Any

import numpy as np

from checkers.core.evidence import Impure
from checkers.core.lasso import lasso_witness
from checkers.core.verdicts import never_triggered, no_run
from checkers.search import keys as K
from checkers.search.cycles import Assumption, Graph, Lasso, Runs, find_lasso
from checkers.search.expander import Expander
from checkers.search.keys import Ints, Keys
from checkers.search.limits import MemoryLimit
from checkers.search.paths import steps_through
from fsm import Spec, Strong, Trace
from fsm.properties import Debt, Liveness, debts
from fsm.semantics.interpreter import Interpreter
from fsm.semantics.steps import State, Step

_BATCH = 1 << 15
_BYTES_PER_EDGE = 40  # that the search for cycles needs, on top of the graph


def check_liveness(
    spec: Spec, expander: Expander, states: Keys, memory: MemoryLimit
) -> Iterator[tuple[str, Trace | None]]:
    """Each property of runs, with its counterexample if it has one. `states` is the sealed set of all states."""
    batches = [K.unseal(states[:, at : at + _BATCH]) for at in range(0, states.shape[1], _BATCH)]
    graph, labels = _graph(expander, states, batches, memory)
    within = np.concatenate([*map(expander.within, batches)])
    masks = partial(_masks, expander, batches)
    for claim in expander.live:
        memory.check(_BYTES_PER_EDGE * len(labels))
        assumptions = _assumptions(expander, claim, labels)
        runs, trace = Runs(graph, list(assumptions.values()), within), None
        for debt in (debt for assumed in claim.assuming for debt in debts(assumed)):
            memory.check(2 * _BYTES_PER_EDGE * len(runs.graph.sources))
            runs = _keeping(runs, debt, *masks(debt, runs))
        for n, debt in enumerate(debts(claim)):
            trigger, goal = masks(debt, runs)
            trigger = runs.graph.starts if debt.the_start else trigger
            never = np.zeros_like(goal)
            if (
                lasso := find_lasso(runs.visiting(~goal), trigger, never)
                if debt.for_good
                else find_lasso(runs, trigger, goal)
            ):
                keys = K.unseal(states[:, np.array(lasso.states) % graph.size])
                trace = _trace(spec, claim, lasso, [*map(expander.codec.decode, K.to_ints(keys))], list(assumptions))
                break
            if not trigger.any():
                expander.vacuous.append(never_triggered(claim, n))
            elif (claim.assuming or not within.all()) and not find_lasso(runs, trigger, never):
                expander.vacuous.append(no_run(claim, n))
        yield claim.name, trace


def _masks(expander: Expander, batches: list[Keys], debt: Debt, runs: Runs) -> Iterator[Ints]:
    """Where the trigger holds, and where the goal does."""
    for test in (debt.trigger, debt.goal):
        yield np.resize(np.concatenate([*map(expander.tester(test), batches)]), runs.graph.size)


def _keeping(runs: Runs, debt: Debt, trigger: Ints, goal: Ints) -> Runs:
    """Those of the runs in which an assumption holds."""
    if debt.for_good:
        return runs.ending_in(goal)
    return runs.visiting(goal) if (trigger | goal).all() else runs.paying(trigger, goal, debt.the_start)


def _graph(expander: Expander, states: Keys, batches: list[Keys], memory: MemoryLimit) -> tuple[Graph, Ints]:
    parts = []
    for n, batch in enumerate(batches):
        edges = expander.edges(batch)
        sealed = K.seal(edges.targets)
        order = sealed[0].argsort()  # looking keys up in order is several times faster
        targets = np.empty(len(order), np.int32)
        targets[order] = K.locate(states, K.pick(sealed, order))
        if (targets < 0).any():
            raise Impure("a row")
        order = edges.sources.astype(np.uint16).argsort(kind="stable")
        parts.append(((edges.sources[order] + n * _BATCH).astype(np.int32), targets[order], edges.labels[order]))
        memory.check()
    sources, targets, labels = map(np.concatenate, zip(*parts, strict=True))
    starts = np.zeros(states.shape[1], bool)
    starts[K.locate(states, K.seal(K.from_ints(expander.starts)))] = True
    return Graph(starts, sources, targets), labels


def _assumptions(expander: Expander, claim: Liveness, labels: Ints) -> dict[Hashable, Assumption]:
    serving: dict[Any, Ints] = {}
    for label, number in expander.outcomes.labels.items():
        for name, assumption in sorted(label.assumptions, key=str):
            if name == claim.name:
                serving.setdefault(assumption, np.zeros(len(expander.outcomes.labels), bool))[number] = True
    edges = {key: np.flatnonzero(mask[labels]) for key, mask in serving.items()}
    return {key: Assumption(isinstance(key[0], Strong), chosen) for key, chosen in edges.items() if chosen.size}


def _trace(spec: Spec, claim: Liveness, lasso: Lasso, path: list[State], assumptions: list[Hashable]) -> Trace:
    interpreter = Interpreter(spec.system)

    def serves(n: int, step: Step) -> bool:
        return n not in lasso.served or assumptions[lasso.served[n]] in interpreter.assumptions_met(claim, step)

    trace = lasso_witness(spec, path[0], steps_through(interpreter, path, serves), lasso.loop, claim)
    if trace is None:
        raise Impure(f"property {claim.name!r}, or a row on the way to it,")
    return trace
