"""Where a machine is meant to end, and where it ends up."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from typing import Generic, TypeVar

from checkers.adoption.chart import Chart, Held, leaves

MAX_AHEAD = 20_000  # states that are searched for a way to an end

N = TypeVar("N", bound=Hashable)


class Ends:
    """`final` has the states that the machine marks, those that were `named`, and all that is inside them.

    The `inner` ones are marked only within a parent, in a machine that has an end at its top level too.
    """

    def __init__(self, chart: Chart, named: set[str]) -> None:
        self._chart = chart
        self.final = {name for name in chart.states if chart.is_final(name) or named.intersection(chart.lineage(name))}
        outer = {name for name in self.final if chart.lineage(name)[-1] in self.final}
        self.inner = {name for name in self.final - outer if outer and named.isdisjoint(chart.lineage(name))}

    def may_rest(self, held: Held) -> bool:
        return self.final.issuperset(leaves(held))

    def is_done(self, held: Held) -> bool:
        """Whether it is at an end. A parallel region that has no final state need not be."""
        going = [leaf for leaf in leaves(held) if leaf not in self.final]
        regions = map(self._chart.region, going)
        return len(going) < len(leaves(held)) and all(each and self.final.isdisjoint(each) for each in regions)

    def stuck(self, sink: Collection[Held]) -> list[str]:
        """The states that are not final, and are never left among these."""
        kept = [leaf for leaf in leaves(next(iter(sink))) if all(leaf in leaves(held) for held in sink)]
        # A region with one state is not meant to move.
        idle = {leaf for leaf in kept if len({*self._chart.region(leaf)} - {*self._chart.lineage(leaf)}) == 0}
        idle &= {leaf for leaf in kept if len(sink) > 1 and self._chart.region(leaf)}
        return [leaf for leaf in kept if leaf not in self.final and leaf not in idle]


def closure(start: N, onward: Callable[[N], Iterable[N]]) -> dict[N, None]:
    """All that can be reached, the nearest first."""
    seen, todo = {start: None}, [start]
    for node in todo:
        new = dict.fromkeys(each for each in onward(node) if each not in seen)
        seen |= new
        todo += new
    return seen


def sinks(graph: Mapping[N, Collection[N]]) -> Iterator[list[N]]:
    """The sets of nodes that all lead to one another, and to nothing else."""
    back: dict[N, list[N]] = {node: [] for node in graph}
    for node, targets in graph.items():
        for target in targets:
            back[target].append(node)
    order, done = {node: number for number, node in enumerate(graph)}, set[N]()
    for node in reversed(order):  # the farthest are the likeliest
        if node not in done:
            ahead, behind = closure(node, graph.__getitem__), closure(node, back.__getitem__)
            done |= behind.keys()
            if ahead.keys() <= behind.keys():
                yield sorted(ahead, key=order.__getitem__)


class Traps(Generic[N]):
    """The cycles that lead to no node that `is_done`, in a graph that is only known by walking it."""

    def __init__(self, onward: Callable[[N], Collection[N]], is_done: Callable[[N], bool]) -> None:
        self._onward, self._is_done = onward, is_done
        self._trapped: dict[N, bool] = {}
        self.gave_up = False

    def __contains__(self, start: N) -> bool:
        if start not in self._trapped and not self.gave_up:
            self._look_from(start)
        return self._trapped.get(start, False)

    def _look_from(self, start: N) -> None:
        graph: dict[N, Collection[N]] = {}
        came_from, todo = {start: start}, [start]
        for node in todo:
            # What is known of a node is known of its whole cycle, so the way to it is not in a trap.
            if node in self._trapped or self._is_done(node):
                while node is not start:
                    self._trapped[node := came_from[node]] = False
                return
            if len(todo) > MAX_AHEAD:
                self.gave_up = True
                return
            graph[node] = self._onward(node)
            todo += (new := dict.fromkeys((each for each in graph[node] if each not in came_from), node))
            came_from |= new
        self._trapped |= dict.fromkeys(graph, False)
        self._trapped |= {node: True for sink in sinks(graph) if len(sink) > 1 for node in sink}
