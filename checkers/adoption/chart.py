"""Reading a machine without running it: its states, and which transitions can fire in each."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import Enum
from functools import cached_property
from inspect import iscoroutinefunction
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

from attrs import frozen
from transitions import Machine
from transitions.core import listify

from checkers.purity.reach import Reach, fresh
from fsm.errors import unknown

Path = tuple[str, ...]
Held = str | tuple["Held", ...]  # where a model is: in one state, or in several parallel ones

GENERAL = ("prepare_event", "before_state_change", "after_state_change", "finalize_event", "on_exception", "on_final")


@frozen(eq=False)
class Edge:
    """One transition. It has no `dest` if it is internal. `automatic` ones are the `to_<state>` shortcuts.

    `scope` is the state that it was declared in.
    """

    label: str
    trigger: str
    source: str
    dest: str | None
    automatic: bool
    transition: Any
    scope: Path


class Chart:
    """States are named in full, as in `parent_child`. `mistakes` are the reasons why the machine cannot be adopted."""

    def __init__(self, machine: Any) -> None:
        self.machine = machine
        self.separator: str = getattr(machine.state_cls, "separator", "")
        self.states: dict[str, Any] = {}
        self.paths: dict[str, Path] = {}
        self.edges: list[Edge] = []
        self.mistakes: list[str] = []
        self._leaving: dict[str, list[Edge]] = {}
        self._labels: set[str] = set()
        self._prefixes = ["to_", f"to_{machine.model_attribute}_"] if machine.auto_transitions else []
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
        holders: list[tuple[str, Any, Sequence[str]]] = [("the machine", self.machine, GENERAL)]
        holders += [(f"state {name!r}", s, _kinds(s)) for name, s in self.states.items()]
        holders += [(repr(edge.label), edge.transition, edge.transition.dynamic_methods) for edge in self.edges]
        return [
            *((f"a condition of {e.label!r}", each.func) for e in self.edges for each in e.transition.conditions),
            *(
                (f"`{kind}` of {where}", each)
                for where, holder, kinds in holders
                for kind in kinds
                for each in given(holder, kind)
            ),
        ]

    def callables(self) -> list[Any]:
        """The callbacks that are no attributes of a model: functions, and those given by a dotted path."""
        found = [each for _, each in self.callbacks if not isinstance(each, str)]
        for path in dict.fromkeys(each for _, each in self.callbacks if isinstance(each, str) and "." in each):
            with suppress(Exception, SystemExit):  # it is reported as a mistake
                found.append(imported(path))
        return found

    @cached_property
    def reach(self) -> Reach:
        """All that the models, the machine and its callbacks can get at."""
        roots = {str(number): each for number, each in enumerate([*self.machine.models, self.machine])}
        return Reach(roots, self.callables())

    @cached_property
    def timed(self) -> list[str]:
        """The states that start a timer."""
        return [name for name, state in self.states.items() if getattr(state, "timeout", 0)]

    @cached_property
    def is_parallel(self) -> bool:
        return any(len(self.initial(name)) > 1 for name in self.states)

    @property
    def is_async(self) -> bool:
        return iscoroutinefunction(self.machine.callback)

    @cached_property
    def innermost(self) -> list[str]:
        """The states that have no children."""
        return [name for name, state in self.states.items() if not (self.separator and state.states)]

    @cached_property
    def first(self) -> Held | None:
        """Where a new model is."""
        held = self.held(self.machine.initial)
        return self.entered(held) if isinstance(held, str) else held

    def value(self, held: Held) -> Any:
        """What a model's state attribute holds there."""
        if not isinstance(held, str):
            return [*map(self.value, held)]
        value = self.states[held].value
        return value if isinstance(value, Enum) else held

    def name(self, value: object) -> str | None:
        """The state that is known by this name or enum member."""
        if not isinstance(value, str | Enum):
            return None
        return self._names.get((type(value), value)) or (value if value in self.states else None)

    def held(self, value: object) -> Held | None:
        """Where a model is, if its state attribute holds this."""
        if not (self.separator and isinstance(value, list | tuple) and value):
            return self.name(value)
        parts = tuple(part for each in value if (part := self.held(each)) is not None)
        return parts if len(parts) == len(value) else None

    def initial(self, name: str) -> list[str]:
        """The children that are entered with a state. Several are parallel regions."""
        children = listify(self.states[name].initial or None) if self.separator else []
        return [f"{name}{self.separator}{getattr(child, 'name', child)}" for child in children]

    def entered(self, name: str) -> Held:
        """Where a model is that begins in this state."""
        inside = tuple(self.entered(child) for child in self.initial(name) if child in self.states)
        return inside if len(inside) > 1 else inside[0] if inside else name

    def lineage(self, name: str) -> list[str]:
        """A state, then the states around it."""
        path = self.paths[name]
        return [self.separator.join(path[:length]) for length in range(len(path), 0, -1)]

    def active(self, held: Held) -> list[str]:
        """The states that a model is in, with those around them."""
        return list(dict.fromkeys(name for leaf in leaves(held) for name in self.lineage(leaf)))

    def region(self, name: str) -> list[str]:
        """The states of the parallel region that this one is in, if it is in any."""
        lineage = self.lineage(name)
        root = next((inner for inner, outer in pairwise(lineage) if len(self.initial(outer)) > 1), None)
        return [each for each in self.states if root in self.lineage(each)] if root else []

    def is_final(self, name: str) -> bool:
        states = [self.states[each] for each in self.lineage(name)]
        return any(state.final or "accepted" in getattr(state, "tags", ()) for state in states)

    def candidates(self, held: Held) -> dict[str, list[Edge]]:
        """For each trigger, the transitions that may be tried there."""
        found: dict[str, list[Edge]] = {}
        for edge in (edge for source in self.active(held) for edge in self._leaving.get(source, ())):
            found.setdefault(edge.trigger, []).append(edge)
        return found

    def _read_states(self, holder: Any, scope: Path) -> None:
        for key, state in holder.states.items():
            name = self.separator.join((*scope, key))
            self.states[name], self.paths[name] = state, (*scope, key)
            if self.separator:
                self._read_states(state, (*scope, key))
                for child in (child for child in self.initial(name) if child not in self.states):
                    self.mistakes.append(f"state {name!r}: {unknown('initial state', child, self.states)}")

    @cached_property
    def _written(self) -> set[tuple[str, str]]:
        """The ends of each shortcut that the user wrote too. A state that is added twice repeats all of its own."""
        names = [(f"{prefix}{dest}", dest) for prefix in self._prefixes for dest in self.states]
        repeated = {
            (source, dest)
            for name, dest in names
            for source, transitions in getattr(self.machine.events.get(name), "transitions", {}).items()
            if any(each.dest == dest and not (each.conditions or each.before or each.after) for each in transitions[1:])
        }
        loops = {source for source, dest in repeated if source == dest}
        twice = loops - {end for source, dest in repeated if (dest, source) not in repeated for end in (source, dest)}
        return {ends for ends in repeated if twice.isdisjoint(ends)}

    def _read_event(self, scope: Path, trigger: str, event: Any) -> None:
        for transitions in event.transitions.values():
            shortcut_seen = False
            for transition in transitions:
                source = self.separator.join((*scope, str(transition.source)))
                dest = self.separator.join((*scope, str(transition.dest))) if transition.dest else None
                # A nested machine has shortcuts only from its outermost states.
                plain = (
                    len(self.paths.get(source, ())) < 2
                    and not transition.conditions
                    and any(trigger == f"{prefix}{dest}" for prefix in self._prefixes)
                )
                # A repeat that does something is the user's, and is hidden. For one that does not, the first stands in.
                stands_in = not shortcut_seen and not scope and (source, dest) in self._written
                automatic = plain and not (stands_in or (shortcut_seen and (transition.before or transition.after)))
                shortcut_seen |= plain
                label = fresh(f"{trigger}: {source} -> {dest or '(internal)'}{_guards(transition)}", self._labels, " #")
                for end, name in [("source", source), ("destination", dest)]:
                    if name is not None and name not in self.states:
                        self.mistakes.append(f"{label}: {unknown(end, name, self.states)}")
                if source in self.states and (dest is None or dest in self.states):
                    self.edges.append(Edge(label, trigger, source, dest, automatic, transition, scope))
                    self._leaving.setdefault(source, []).append(self.edges[-1])


def leaves(held: Held) -> tuple[str, ...]:
    return (held,) if isinstance(held, str) else tuple(leaf for part in held for leaf in leaves(part))


def own_classes(kind: type) -> list[type]:
    """A class and its bases, without those of `transitions`."""
    return [base for base in kind.__mro__ if base.__module__.partition(".")[0] != "transitions"]


def given(holder: Any, kind: str) -> list[Any]:
    """The callbacks of a kind. A state's class may have an `enter` or `exit` of its own, which runs with them."""
    own = map(vars, own_classes(type(holder))) if kind in ("on_enter", "on_exit") else ()
    method = kind.removeprefix("on_")
    return [*listify(getattr(holder, kind, None)), *(each[method] for each in own if method in each)]


def entering(state: Any) -> list[tuple[Any, bool]]:
    """The callbacks that entering a state sets off, at once or later, and whether each is sure to run."""
    kinds = [kind for kind in _kinds(state) if kind != "on_exit"]
    return [(each, kind in ("on_enter", "on_timeout")) for kind in kinds for each in given(state, kind)]


def imported(path: str) -> Any:
    """The callback that a dotted path names."""
    no_model: Any = SimpleNamespace(model=None)
    return Machine.resolve_callable(path, no_model)


def name_of(callback: str | Callable[..., object]) -> str:
    return callback if isinstance(callback, str) else getattr(callback, "__name__", type(callback).__name__)


def _kinds(state: Any) -> list[str]:
    kinds = sorted({"on_enter", "on_exit", *state.dynamic_methods} - {"on_timeout"})
    limits = {"on_timeout": "timeout", "on_failure": "retries"}
    return kinds + [kind for kind, limit in limits.items() if getattr(state, limit, 0)]


def _guards(transition: Any) -> str:
    return "".join(f" {'if' if each.target else 'unless'} {name_of(each.func)}" for each in transition.conditions)
