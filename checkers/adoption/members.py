"""A machine with one of its models, and what the user said about it."""

from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from functools import cached_property, reduce
from typing import Any

from attrs import frozen

from checkers.adoption.chart import Chart
from checkers.adoption.survey import Survey, custom_routing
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
    def state(self) -> str:
        """The state that the model is in now."""
        if (name := self.chart.name(self._held)) is None:
            raise SpecError(f"{self.name} is in {self._held!r}, which is not one of its states")
        return name if self.model is not None else self.chart.entered(name)

    @property
    def _held(self) -> object:
        machine = self.chart.machine
        return machine.initial if self.model is None else getattr(self.model, machine.model_attribute)

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.chart, self.state, self.triggers, [self.chart.name(each) or "" for each in self.final])

    @property
    def is_readable(self) -> bool:
        return self.chart.name(self._held) is not None

    def mistakes(self, runs: bool) -> Iterator[str]:
        chart = self.chart
        yield from chart.mistakes
        if isinstance(self._held, list | tuple):
            yield "it starts in parallel states, which cannot be modelled"
        elif not self.is_readable:
            yield unknown("initial state", str(self._held), chart.states)
        known = {edge.trigger for edge in chart.edges}
        yield from (unknown("trigger", name, known) for name in self.triggers or () if name not in known)
        yield from (f"trigger {name!r} has no calls" for name, calls in (self.triggers or {}).items() if not calls)
        for state in self.final:
            if chart.name(state) is None:
                yield unknown("final state", state.name if isinstance(state, Enum) else str(state), chart.states)
        if not runs:
            yield from custom_routing(chart)
        elif self.model is None:
            yield "it has no model, so there are no attributes to read; add one with add_model"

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
