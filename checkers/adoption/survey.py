"""What a machine can do if each of its conditions may go either way."""

from collections.abc import Collection, Iterator
from typing import Any

from checkers.adoption.chart import Chart, Edge

_ROUTING = ("execute", "check", "trigger_nested", "_trigger", "_process", "_change_state", "_eval_conditions")


class Survey:
    """`live` has the states in which each transition can fire. Only the `triggers` come from outside."""

    def __init__(self, chart: Chart, start: str, triggers: Collection[str] | None, final: Collection[str]) -> None:
        self.chart, self.start = chart, start
        self.final = {name for name in chart.states if chart.is_final(name) or set(chart.lineage(name)) & set(final)}
        own = [edge for edge in chart.edges if not edge.automatic]
        self.live: dict[Edge, list[str]] = {}
        self.onward: dict[str, set[str]] = {name: set() for name in chart.states}
        possible = set()
        for name in chart.states:
            for trigger, edges in chart.candidates(name).items():
                # A shortcut would make every state reachable, so it counts only where it is known to be in use.
                sent = any(not edge.automatic for edge in edges) if triggers is None else trigger in triggers
                for edge in chart.possible(edges):
                    possible.add(edge)
                    if sent:
                        self.live.setdefault(edge, []).append(name)
                        self.onward[name].add(chart.entered(edge.dest) if edge.dest else name)
        # A wildcard is meant as a fallback: it is hidden only if it is hidden everywhere.
        tops = {name for name, path in chart.paths.items() if len(path) == 1}
        sources: dict[object, set[str]] = {}
        for edge in own:
            for shape in _shapes(edge):
                sources.setdefault(shape, set()).add(edge.source)
        used = {shape for edge in possible for shape in _shapes(edge) if sources.get(shape, set()) >= tops}
        self.hidden = [edge for edge in own if edge not in possible and used.isdisjoint(_shapes(edge))]
        self.overridden = [edge for edge in own if edge not in possible and edge not in self.hidden]

    @property
    def goals(self) -> list[str]:
        """The states that should be reached. A parent is reached with any of its children."""
        parents = {parent for name in self.chart.states for parent in self.chart.lineage(name)[1:]}
        return [name for name in self.chart.states if name not in parents]

    @property
    def dead_ends(self) -> list[str]:
        resting = {self.start, *(name for names in self.onward.values() for name in names), *self.goals}
        return [n for n, onward in self.onward.items() if n in resting and onward <= {n} and n not in self.final]

    def flaws(self) -> Iterator[str]:
        reached, todo = {self.start}, [self.start]
        while todo:
            todo += (new := self.onward[todo.pop()] - reached)
            reached |= new
        yield from (f"state {name!r} is unreachable" for name in self.goals if name not in reached)
        yield from (f"state {name!r} is a dead end" for name in self.dead_ends if name in reached)
        yield from (f"transition {edge.label!r} is hidden" for edge in self.hidden)


def _shapes(edge: Edge) -> list[Any]:
    """What the transitions that were expanded from one wildcard have in common."""
    conditions = tuple((id(each.func), each.target) for each in edge.transition.conditions)
    return [(edge.trigger, dest, conditions) for dest in [edge.dest] + ["="] * (edge.dest == edge.source)]


def custom_routing(chart: Chart) -> Iterator[str]:
    """The user's overrides of how a trigger picks its transition, which reading the machine cannot follow."""
    transitions = [edge.transition for edge in chart.edges]
    parts = [
        chart.machine,
        *chart.machine.events.values(),
        *transitions,
        *(c for t in transitions for c in t.conditions),
    ]
    for kind in dict.fromkeys(base for each in dict.fromkeys(map(type, parts)) for base in each.__mro__):
        if kind.__module__.partition(".")[0] != "transitions":
            for method in _ROUTING:
                if method in vars(kind) and any(hasattr(base, method) for base in kind.__mro__[1:]):
                    yield f"{kind.__name__} overrides {method}, which only runs if you name the model's `attributes`"
