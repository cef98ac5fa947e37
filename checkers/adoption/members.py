"""A machine with one of its models, and what the user said about it."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import cached_property, reduce
from typing import Any

from attrs import frozen

from checkers.adoption.chart import Chart, Edge, Held, leaves
from checkers.adoption.ends import Ends
from checkers.adoption.names import wrapper
from checkers.adoption.survey import Survey, title
from checkers.adoption.twin import custom_routing
from fsm import SpecError
from fsm.errors import unknown

Triggers = Iterable[str] | Mapping[str, Iterable[Any]]


@frozen(eq=False)
class Member:
    """`triggers` has the calls that the outside may make of each trigger, as `(args, kwargs)`."""

    name: str
    chart: Chart
    model: Any
    attributes: tuple[str, ...]
    ignored: tuple[str, ...]
    triggers: Mapping[str, list[tuple[tuple[Any, ...], dict[str, Any]]]] | None
    final: tuple[Any, ...]
    is_alone: bool

    def qualified(self, text: str, separator: str = ": ") -> str:
        """The text, after this member's name if there are others."""
        return text if self.is_alone else f"{self.name}{separator}{text}"

    @property
    def state(self) -> Held:
        """Where the model is now."""
        if (held := self.chart.held(self._value)) is None:
            raise SpecError(f"{self.name} is in {self._value!r}, which is not one of its states")
        return self.chart.entered(held) if self.model is None and isinstance(held, str) else held

    @property
    def _value(self) -> object:
        machine = self.chart.machine
        return machine.initial if self.model is None else getattr(self.model, machine.model_attribute)

    @cached_property
    def timers(self) -> dict[str, Any]:
        """Those that are running already, by their states."""
        runners = {name: getattr(self.chart.states[name], "runner", {}) for name in self.chart.timed}
        return {
            name: runners[name][id(self.model)]
            for name in self.chart.active(self.state)
            if id(self.model) in runners.get(name, ())
        }

    @cached_property
    def wrappers(self) -> dict[str, Any]:
        """The model's own methods that stand for triggers."""
        triggers = dict.fromkeys(edge.trigger for edge in self.chart.edges)
        return {name: method for name in triggers if (method := wrapper(self.model, name))}

    @cached_property
    def ends(self) -> Ends:
        return Ends(self.chart, {self.chart.name(each) or "" for each in self.final})

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.chart, self.state, self.timers, self.triggers, self.ends, self.wrappers)

    @property
    def is_readable(self) -> bool:
        return self.chart.held(self._value) is not None

    def has_bare_callbacks(self, trigger: str, edges: list[Edge]) -> bool:
        """Whether the user's code may run although none of these transitions of a trigger fires."""
        machine = self.chart.machine
        general = machine.prepare_event or machine.finalize_event or machine.on_exception
        return bool(general or trigger in self.wrappers or any(edge.transition.prepare for edge in edges))

    def doubts(self) -> Iterator[str]:
        for name in self.chart.active(self.state):
            if name in self.chart.timed and name not in self.timers:
                yield f"the timer of {name!r} does not run at the start, since a model does not enter its first state"
        with suppress(SpecError):  # a machine that is run may be too large to read
            for held in self.survey.inner_ends if self.ends.inner else ():
                parent, option = self.chart.lineage(leaves(held)[0])[-1], shlex.quote(leaves(held)[0])
                yield f"nothing leaves {title(held)}, which ends only {parent!r}; if that is all, say --final {option}"

    def mistakes(self, runs: bool) -> Iterator[str]:
        chart = self.chart
        yield from chart.mistakes
        if not self.is_readable:
            yield unknown("initial state", str(self._value), chart.states)
        known = {edge.trigger for edge in chart.edges}
        yield from (unknown("trigger", name, known) for name in self.triggers or () if name not in known)
        yield from (f"trigger {name!r} has no calls" for name, calls in (self.triggers or {}).items() if not calls)
        for state in self.final:
            if chart.name(state) is None:
                yield unknown("final state", state.name if isinstance(state, Enum) else str(state), chart.states)
        if not runs:
            yield from custom_routing(chart)
            return
        if self.model is None:
            yield "it has no model, so there are no attributes to read; add one with add_model"
        for name in (name for name, state in chart.states.items() if getattr(state, "retries", 0)):
            yield f"state {name!r} counts retries outside the model, so it cannot be run; count them in an attribute"

    def has(self, path: str) -> bool:
        """Whether this path leads from the model to an attribute."""
        try:
            reduce(getattr, path.split("."), self.model)
        except AttributeError:
            return False
        return True


def calls_of(triggers: Triggers | None) -> dict[str, list[tuple[tuple[Any, ...], dict[str, Any]]]] | None:
    """A tuple is positional arguments, a dict is keyword arguments, and anything else is the only argument."""

    def call(given: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return ((), given) if type(given) is dict else (given if type(given) is tuple else (given,), {})

    if triggers is None:
        return None
    if isinstance(triggers, Mapping):
        return {name: [call(each) for each in calls] for name, calls in triggers.items()}
    return {name: [call(())] for name in ([triggers] if isinstance(triggers, str) else triggers)}
