"""Reading a machine without running it: its states, and which transitions can fire in each."""

import sys
from collections.abc import Callable, Collection, Iterator
from enum import Enum
from functools import cached_property
from typing import Any

from attrs import frozen
from transitions.core import listify

from checkers.purity.reach import fresh
from fsm.errors import unknown

Path = tuple[str, ...]
Fact = tuple[int, bool]  # a condition, by its number, and the answer that it gives

GENERAL = ("prepare_event", "before_state_change", "after_state_change", "finalize_event", "on_exception", "on_final")


@frozen(eq=False)
class Edge:
    """One transition. It has no `dest` if it is internal. `automatic` ones are the `to_<state>` shortcuts."""

    label: str
    trigger: str
    source: str
    dest: str | None
    automatic: bool
    transition: Any


class Chart:
    """States are named in full, as in `parent_child`. `mistakes` are the reasons why the machine cannot be adopted."""

    def __init__(self, machine: Any) -> None:
        self.machine = machine
        self.separator: str = getattr(machine.state_cls, "separator", "")
        self.states: dict[str, Any] = {}
        self.paths: dict[str, Path] = {}
        self.edges: list[Edge] = []
        self.mistakes: list[str] = []
        self._scoped: dict[tuple[Path, str], list[Edge]] = {}
        self._labels: set[str] = set()
        self._read_states(machine, ())
        self._names = {(type(self.value(name)), self.value(name)): name for name in self.states}
        if len(self._names) < len(self.states):
            self.mistakes.append("one enum member names states under several parents, which cannot be told apart")
        for scope, holder in [((), machine), *((self.paths[name], state) for name, state in self.states.items())]:
            for trigger, event in getattr(holder, "events", {}).items():
                self._read_event(scope, trigger, event)

    @cached_property
    def callbacks(self) -> list[tuple[str, Any]]:
        """Each condition and callback as it was given, with where it was given."""
        holders = [("the machine", self.machine, GENERAL)]
        holders += [(f"state {name!r}", state, state.dynamic_methods) for name, state in self.states.items()]
        holders += [(repr(edge.label), edge.transition, edge.transition.dynamic_methods) for edge in self.edges]
        return [
            *((f"a condition of {e.label!r}", each.func) for e in self.edges for each in e.transition.conditions),
            *(
                (f"`{kind}` of {where}", each)
                for where, holder, kinds in holders
                for kind in kinds
                for each in listify(getattr(holder, kind, None))
            ),
        ]

    def callables(self) -> list[Any]:
        """The callbacks that are no attributes of a model: functions, and the modules of those given by path."""
        return [sys.modules.get(c.rpartition(".")[0]) if isinstance(c, str) else c for _, c in self.callbacks]

    def value(self, name: str) -> Any:
        """What a model's state attribute holds in this state."""
        value = self.states[name].value
        return value if isinstance(value, Enum) else name

    def name(self, value: object) -> str | None:
        """The state that a model is in, if its state attribute holds this."""
        if not isinstance(value, str | Enum):
            return None
        return self._names.get((type(value), value)) or (value if value in self.states else None)

    def entered(self, name: str) -> str:
        """Where a transition to this state ends: in its initial child, if it has one."""
        while (child := self._initial_child(name)) in self.states:
            name = child
        return name

    def lineage(self, name: str) -> list[str]:
        """A state, then the states around it."""
        path = self.paths[name]
        return [self.separator.join(path[:length]) for length in range(len(path), 0, -1)]

    def is_final(self, name: str) -> bool:
        states = [self.states[each] for each in self.lineage(name)]
        return any(state.final or "accepted" in getattr(state, "tags", ()) for state in states)

    def candidates(self, name: str) -> dict[str, list[Edge]]:
        """For each trigger, the transitions that are tried in a state, in order."""
        path, found = self.paths[name], dict[str, list[Edge]]()
        for depth in reversed(range(len(path))):
            for source in self.lineage(name):
                for edge in self._scoped.get((path[:depth], source), ()):
                    found.setdefault(edge.trigger, []).append(edge)
        return found

    def possible(self, edges: list[Edge]) -> Iterator[Edge]:
        """Those that some answers of the conditions let fire. A condition keeps its answer until a callback runs."""
        conditions: list[object] = []
        failed: list[set[Fact]] = []
        for before, edge in zip([None, *edges], edges, strict=False):
            if edge.transition.prepare or (self.machine.prepare_event and before and before.source != edge.source):
                failed = [facts for facts in failed if not facts]
            conditions += [each.func for each in edge.transition.conditions]
            facts = {(conditions.index(each.func), bool(each.target)) for each in edge.transition.conditions}
            if _can_hold(facts, failed):
                yield edge
            failed.append(facts)

    def has_bare_callbacks(self, edges: list[Edge]) -> bool:
        """Whether callbacks may run although none of these transitions fires."""
        general = self.machine.prepare_event or self.machine.finalize_event or self.machine.on_exception
        return bool(general or any(edge.transition.prepare for edge in edges))

    def _initial_child(self, name: str) -> str:
        initial = getattr(self.states[name], "initial", None) if self.separator else None
        initial = initial[0] if isinstance(initial, list | tuple) and initial else initial
        return f"{name}{self.separator}{getattr(initial, 'name', initial)}" if initial else ""

    def _read_states(self, holder: Any, scope: Path) -> None:
        for key, state in holder.states.items():
            name = self.separator.join((*scope, key))
            self.states[name], self.paths[name] = state, (*scope, key)
            self.mistakes += [f"state {name!r} {feature}" for feature in _features(state)]
            if self.separator:
                self._read_states(state, (*scope, key))
                if (child := self._initial_child(name)) and child not in self.states:
                    self.mistakes.append(f"state {name!r}: {unknown('initial state', child, self.states)}")

    def _read_event(self, scope: Path, trigger: str, event: Any) -> None:
        attribute = self.machine.model_attribute
        prefixes = ["to_", f"to_{attribute}_"] if self.machine.auto_transitions else []
        for transitions in event.transitions.values():
            shortcut_seen = False
            for transition in transitions:
                source = self.separator.join((*scope, str(transition.source)))
                dest = self.separator.join((*scope, str(transition.dest))) if transition.dest else None
                plain = not transition.conditions and any(trigger == f"{prefix}{dest}" for prefix in prefixes)
                # A nested machine adds some shortcuts twice, so a repeat is the user's only if it does something.
                automatic = plain and not (shortcut_seen and (transition.before or transition.after))
                shortcut_seen |= plain
                label = fresh(f"{trigger}: {source} -> {dest or '(internal)'}{_guards(transition)}", self._labels, " #")
                for end, name in [("source", source), ("destination", dest)]:
                    if name is not None and name not in self.states:
                        self.mistakes.append(f"{label}: {unknown(end, name, self.states)}")
                if source in self.states and (dest is None or dest in self.states):
                    self.edges.append(Edge(label, trigger, source, dest, automatic, transition))
                    self._scoped.setdefault((scope, source), []).append(self.edges[-1])


def _guards(transition: Any) -> str:
    def name(function: str | Callable[..., object]) -> str:
        return function if isinstance(function, str) else getattr(function, "__name__", type(function).__name__)

    return "".join(f" {'if' if each.target else 'unless'} {name(each.func)}" for each in transition.conditions)


def _features(state: Any) -> Iterator[str]:
    if isinstance(initial := getattr(state, "initial", None), list | tuple) and len(initial) > 1:
        yield "has parallel states, which cannot be modelled; adopt each region as a machine of its own"
    if getattr(state, "timeout", 0):
        yield "has a timeout, which cannot be modelled; make it a trigger"
    if getattr(state, "retries", 0):
        yield "counts retries outside the model, which cannot be modelled; count them in an attribute"


def _can_hold(facts: set[Fact], failed: Collection[set[Fact]]) -> bool:
    """Whether the conditions can answer as `facts` say, and yet contradict something in each of `failed`."""

    def opposite(some: set[Fact]) -> set[Fact]:
        return {(condition, not answer) for condition, answer in some}

    if facts & opposite(facts):
        return False
    left = [each for each in failed if not each & opposite(facts)]
    choices = min((each - facts for each in left), key=len, default=None)
    return choices is None or any(_can_hold(facts | {fact}, left) for fact in opposite(choices))
