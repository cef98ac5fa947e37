"""Fair cycles in a graph of numbered states. A run may also stay in one state for ever, if that is fair."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from attrs import evolve, frozen
from scipy.sparse import csgraph, csr_array

from checkers.search.keys import Ints


@frozen
class Graph:
    """The mask of the initial states, and edges sorted by their source. None is a self-loop."""

    starts: Ints
    sources: Ints
    targets: Ints

    @property
    def size(self) -> int:
        return len(self.starts)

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
class Runs:
    """The runs of a graph that are `fair`, in the end stay among the `ends`, and come to each of the masks of `visits`
    again and again."""

    graph: Graph
    fair: Sequence[Assumption]
    ends: Ints
    visits: Sequence[Ints] = ()

    def ending_in(self, states: Ints) -> "Runs":
        return evolve(self, ends=self.ends & states)

    def visiting(self, states: Ints) -> "Runs":
        return evolve(self, visits=[*self.visits, states])

    def paying(self, trigger: Ints, goal: Ints, from_start: bool) -> "Runs":
        """Those in which the goal follows each trigger. That takes memory, so the graph gets a second copy of each
        state, `size` further on, for while the goal is owed."""
        graph, size, count = self.graph, self.graph.size, len(self.graph.sources)
        fresh, still = trigger & ~goal, ~goal
        first = still if from_start else fresh
        targets = [graph.targets + size * owed[graph.targets].astype(graph.targets.dtype) for owed in (fresh, still)]
        starts = np.append(graph.starts & ~first, graph.starts & first)
        doubled = Graph(starts, np.append(graph.sources, graph.sources + size), np.concatenate(targets))
        fair = [evolve(each, edges=np.append(each.edges, each.edges + count)) for each in self.fair]
        real = _reached(doubled.matrix(), starts)
        visits = [*(np.tile(mask, 2) for mask in self.visits), np.arange(2 * size) < size]
        return Runs(doubled, fair, np.tile(self.ends, 2) & real, visits)


@frozen
class Lasso:
    """States from a start, of which the last equals the one at `loop`. `served` gives some edges an assumption."""

    states: list[int]
    loop: int
    served: dict[int, int]


def find_lasso(runs: Runs, trigger: Ints, goal: Ints) -> Lasso | None:
    """One of the runs that meets the trigger and from there on never the goal."""
    if not (trigger & ~goal).any():
        return None
    graph = runs.graph
    fair, components = _fair_components(runs, runs.ends & ~goal)
    if not fair.any():
        return None
    avoiding = graph.matrix(graph.within(~goal))
    doomed = _reached(avoiding.T.tocsr(), fair) & trigger
    if not doomed.any() or not (states := _path(graph.matrix(), np.flatnonzero(graph.starts), doomed)):
        return None
    states += _path(avoiding, states[-1], fair)[1:]
    loop, served = _loop(runs, states[-1], fair & (components == components[states[-1]]))
    return Lasso(states + loop[1:], len(states) - 1, {len(states) - 1 + at: n for at, n in served.items()})


def _reached(matrix: csr_array, starts: Ints) -> Ints:
    mask: Ints = np.isfinite(csgraph.dijkstra(matrix, indices=np.flatnonzero(starts), min_only=True, unweighted=True))
    return mask


def _fair_components(runs: Runs, allowed: Ints) -> tuple[Ints, Ints]:
    """The states that lie on a cycle of allowed states in which one of the runs may end, and the component of each."""
    graph = runs.graph
    while True:
        count, components = csgraph.connected_components(graph.matrix(graph.within(allowed)), connection="strong")
        sizes, fair, split = np.bincount(components), allowed.copy(), False
        for wanted in runs.visits:
            fair &= np.isin(components, components[wanted & allowed])
        for assumption in runs.fair:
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


def _loop(runs: Runs, entry: int, component: Ints) -> tuple[list[int], dict[int, int]]:
    """A fair cycle through `entry`: add a detour for each visit and assumption that the cycle so far neglects."""
    graph, assumptions = runs.graph, runs.fair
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

    for wanted in runs.visits:
        if not wanted[cycle].any():
            cycle += _path(matrix, entry, wanted & component)[1:]
            cycle += _path(matrix, cycle[-1], at(entry))[1:]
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


def _path(matrix: csr_array, starts: Ints | int, ends: Ints) -> list[int]:
    """A shortest way from one of the starts to one of the ends, or none."""
    if np.size(starts) == 1:  # which is several times faster
        order, parents = csgraph.breadth_first_order(matrix, np.ravel(starts)[0])
    else:
        options = {"min_only": True, "unweighted": True, "return_predecessors": True}
        distances, parents, _ = csgraph.dijkstra(matrix, indices=starts, **options)
        order = distances.argsort(kind="stable")[: np.isfinite(distances).sum()]
    path = order[ends[order]][:1].tolist()
    while path and parents[path[-1]] >= 0:
        path.append(int(parents[path[-1]]))
    return [*reversed(path)]
