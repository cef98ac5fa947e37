"""Leads-to properties, on the whole graph of a finished search."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from checkers.core.evidence import Impure
from checkers.core.lasso import lasso_witness
from checkers.search import keys as K
from checkers.search.cycles import Assumption, Graph, Lasso, find_lasso
from checkers.search.expander import Expander
from checkers.search.keys import Ints, Keys
from checkers.search.limits import MemoryLimit
from checkers.search.paths import steps_through
from fsm import LeadsTo, Spec, Strong, Trace
from fsm.semantics.interpreter import Interpreter
from fsm.semantics.steps import Step

_BATCH = 1 << 15
_BYTES_PER_EDGE = 40  # that the search for cycles needs, on top of the graph


def check_liveness(
    spec: Spec, expander: Expander, states: Keys, memory: MemoryLimit
) -> Iterator[tuple[str, Trace | None]]:
    """Each leads-to property, with its counterexample if it has one. `states` is the sealed set of all states."""
    batches = [K.unseal(states[:, at : at + _BATCH]) for at in range(0, states.shape[1], _BATCH)]
    graph, labels = _graph(expander, states, batches, memory)
    for claim in expander.live:
        memory.check(_BYTES_PER_EDGE * len(labels))
        assumptions = _assumptions(expander, claim, labels)
        trace = None
        for n, case in enumerate(claim.cases()):
            trigger, goal = (np.concatenate([*map(expander.tester(test), batches)]) for test in case)
            if not trigger.any():
                expander.untriggered.append((claim, n))
            if lasso := find_lasso(graph, trigger, goal, list(assumptions.values())):
                path = [expander.codec.decode(key) for key in K.to_ints(K.unseal(states[:, lasso.states]))]
                trace = _trace(spec, claim, lasso, path, list(assumptions))
                break
        yield claim.name, trace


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
    return Graph(states.shape[1], int(K.locate(states, K.from_ints([0]))[0]), sources, targets), labels


def _assumptions(expander: Expander, claim: LeadsTo, labels: Ints) -> dict[Hashable, Assumption]:
    serving: dict[Any, Ints] = {}
    for label, number in expander.outcomes.labels.items():
        for name, assumption in sorted(label.assumptions, key=str):
            if name == claim.name:
                serving.setdefault(assumption, np.zeros(len(expander.outcomes.labels), bool))[number] = True
    edges = {key: np.flatnonzero(mask[labels]) for key, mask in serving.items()}
    return {key: Assumption(isinstance(key[0], Strong), chosen) for key, chosen in edges.items() if chosen.size}


def _trace(spec: Spec, claim: LeadsTo, lasso: Lasso, path: list[tuple[Any, ...]], assumptions: list[Hashable]) -> Trace:
    interpreter = Interpreter(spec.system)

    def serves(n: int, step: Step) -> bool:
        return n not in lasso.served or assumptions[lasso.served[n]] in interpreter.assumptions_met(claim, step)

    trace = lasso_witness(spec, steps_through(interpreter, path, serves), lasso.loop, claim)
    if trace is None:
        raise Impure(f"property {claim.name!r}, or a row on the way to it,")
    return trace
