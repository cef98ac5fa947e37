"""Fair cycles in a graph of numbered states. A run may also stay in one state for ever, if that is fair."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from attrs import frozen
from scipy.sparse import csgraph, csr_array

from checkers.search.keys import Ints


@frozen
class Graph:
    """Edges sorted by their source. None is a self-loop."""

    size: int
    start: int
    sources: Ints
    targets: Ints

    def matrix(self, edges: Ints | None = None) -> csr_array:
        sources, targets = (self.sources, self.targets) if edges is None else (self.sources[edges], self.targets[edges])
        starts = np.append(0, np.bincount(sources, minlength=self.size).cumsum()).astype(targets.dtype)
        matrix = csr_array((np.ones(len(targets)), targets.copy(), starts), shape=(self.size, self.size))
        matrix.sum_duplicates()  # parallel edges confuse the search for components
        return matrix

    def within(self, states: Ints) -> Ints:
        """The mask of the edges between these states."""
        inside: Ints = states[self.sources] & states[self.targets]
        return inside


@frozen
class Assumption:
    """One fairness assumption, as the edges that satisfy it. It is enabled wherever one of them starts."""

    strong: bool
    edges: Ints


@frozen
class Lasso:
    """States from the start, of which the last equals the one at `loop`. `served` gives some edges an assumption."""

    states: list[int]
    loop: int
    served: dict[int, int]


def find_lasso(graph: Graph, trigger: Ints, goal: Ints, assumptions: Sequence[Assumption]) -> Lasso | None:
    """A fair run that meets the trigger and from there on never the goal."""
    if not (trigger & ~goal).any():
        return None
    fair, components = _fair_components(graph, ~goal, assumptions)
    if not fair.any():
        return None
    avoiding = graph.matrix(graph.within(~goal))
    doomed = np.isfinite(
        csgraph.dijkstra(avoiding.T.tocsr(), indices=np.flatnonzero(fair), min_only=True, unweighted=True)
    )
    if not (doomed & trigger).any():
        return None
    states = _path(graph.matrix(), graph.start, doomed & trigger)
    states += _path(avoiding, states[-1], fair)[1:]
    loop, served = _loop(graph, states[-1], fair & (components == components[states[-1]]), assumptions)
    return Lasso(states + loop[1:], len(states) - 1, {len(states) - 1 + at: n for at, n in served.items()})


def _fair_components(graph: Graph, allowed: Ints, assumptions: Sequence[Assumption]) -> tuple[Ints, Ints]:
    """The states that lie on a fair cycle of allowed states, and the component of each."""
    while True:
        count, components = csgraph.connected_components(graph.matrix(graph.within(allowed)), connection="strong")
        sizes, fair, split = np.bincount(components), allowed.copy(), False
        for assumption in assumptions:
            sources, targets = graph.sources[assumption.edges], graph.targets[assumption.edges]
            served = np.zeros(count, bool)
            served[components[sources[components[sources] == components[targets]]]] = True
            enabled = sources[np.append(True, sources[1:] != sources[:-1])]
            neglected = enabled[~served[components[enabled]] & allowed[enabled]]
            if assumption.strong:
                # What is left of the component may hold a cycle that never enables the assumption.
                fair[neglected] = False
                split = split or bool((sizes[components[neglected]] > 1).any())
            else:
                throughout = np.bincount(components[neglected], minlength=count) == sizes
                fair[neglected[throughout[components[neglected]]]] = False
        if not split or not fair.any():
            return fair, components
        allowed = fair


def _loop(
    graph: Graph, entry: int, component: Ints, assumptions: Sequence[Assumption]
) -> tuple[list[int], dict[int, int]]:
    """A fair cycle through `entry`: add a detour for each assumption that the cycle so far neglects."""
    inside = graph.within(component)
    matrix = graph.matrix(inside)
    cycle, served = [entry], dict[int, int]()

    def at(states: Ints | int) -> Ints:
        mask = np.zeros(graph.size, bool)
        mask[states] = True
        return mask

    def neglects(n: int) -> bool:
        enabled = np.isin(cycle, graph.sources[assumptions[n].edges])
        return n not in served.values() and bool(enabled.any() if assumptions[n].strong else enabled.all())

    while (n := next(filter(neglects, range(len(assumptions))), None)) is not None:
        edges = assumptions[n].edges[inside[assumptions[n].edges]]
        steps = set(zip(graph.sources[edges].tolist(), graph.targets[edges].tolist(), strict=True))
        taken = [k for k, step in enumerate(pairwise(cycle)) if step in steps and k not in served]
        if taken:
            served[taken[0]] = n
            continue
        if edges.size:
            cycle += _path(matrix, entry, at(graph.sources[edges]))[1:]
            served[len(cycle) - 1] = n
            cycle.append(int(graph.targets[edges[graph.sources[edges] == cycle[-1]][0]]))
        else:
            cycle += _path(matrix, entry, component & ~at(graph.sources[assumptions[n].edges]))[1:]
        cycle += _path(matrix, cycle[-1], at(entry))[1:]
    return cycle, served


def _path(matrix: csr_array, start: int, ends: Ints) -> list[int]:
    order, parents = csgraph.breadth_first_order(matrix, start)
    path = [int(order[ends[order].argmax()])]
    while path[-1] != start:
        path.append(int(parents[path[-1]]))
    return path[::-1]
