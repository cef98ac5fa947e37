"""Machines as systems: read from their charts, or run with their real callbacks."""

import keyword
import re
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from functools import partial
from types import SimpleNamespace
from typing import Any

import attrs

from checkers.adoption.chart import Edge
from checkers.adoption.fields import Tests
from checkers.adoption.members import Member
from checkers.adoption.running import Effect, TriggerRunner
from checkers.adoption.values import freeze
from fsm import Always, Environment, Instance, Row, Sometimes, SometimesStep, State, System, Table, World
from fsm.parts import Part
from fsm.properties import Property
from fsm.values import exact


def read_system(members: Sequence[Member], tests: Tests) -> System:
    """Each machine is an instance, and each transition that has conditions is a `maybe` row."""
    parts: list[Part] = []
    claims: list[Property] = []
    for member in members:
        survey, table = member.survey, _read_table(member)
        parts += [Instance(member.name, table), Environment(member.name, [kind() for kind in table.events])]
        claims += [Sometimes(*_reaches(member, s), partial(_has_phase, member, s, True)) for s in survey.goals]
        for state in survey.dead_ends:
            name, is_elsewhere = member.qualified(f"no dead end in {state}"), partial(_has_phase, member, state, False)
            claims.append(Always(name, f"State {state!r} needs a way out, or to be final.", is_elsewhere))
        claims += _hidden(member)

    def judge(test: Callable[..., bool], world: World) -> bool:
        # These stand-ins have no data, so a property that reads some fails rather than pass on a constant.
        states = [{m.chart.machine.model_attribute: m.chart.value(world[m.name].phase.value)} for m in members]
        return test(*(SimpleNamespace(**state) for state in states))

    return System(parts, [*_promises(tests, judge), *claims])


def _has_phase(member: Member, state: str, wanted: bool, world: World) -> bool:
    return bool(world[member.name].phase.value == state) is wanted


def _read_table(member: Member) -> Table[Any]:
    chart, survey = member.chart, member.survey
    phases: Any = Enum("Phase", list(zip(_member_names(list(chart.states)), chart.states, strict=True)))  # type: ignore[misc]
    kinds = {edge.trigger: _record(edge.trigger) for edge in (*survey.live, *survey.overridden)}
    # These may not come from a wildcard after all, so they get the warning of a row that never fires.
    rows: list[Row[Any]] = [
        Row(member.qualified(edge.label), kinds[edge.trigger], phases(edge.source), when=lambda *_: False)
        for edge in survey.overridden
    ]
    rows += [
        Row(
            member.qualified(edge.label),
            kinds[edge.trigger],
            [phases(name) for name in sources],
            phases(chart.entered(edge.dest)) if edge.dest else None,
            maybe=bool(edge.transition.conditions),
        )
        for edge, sources in sorted(survey.live.items(), key=lambda pair: not pair[0].transition.conditions)
    ]
    final = [phases(name) for name in chart.states if name in survey.final]
    return Table(member.name, State(phases(survey.start)), rows, final=final)


def _member_names(states: list[str]) -> list[str]:
    """Enum keeps some names for itself."""
    return [f"'{name}'" if name.startswith("_") or name == "mro" else name for name in states]


class Running(Enum):
    """The phase of machines that are run. Callbacks may fire triggers, so no row can say where it will end."""

    RUNNING = "running"


class RunSystem:
    """One instance holds the state of all the machines, since a callback of one may read or trigger another."""

    def __init__(self, name: str, runner: TriggerRunner) -> None:
        self._name, self._members, self._runner = name, runner.members, runner
        self._fields: list[str] = []
        self._state_field: dict[Member, str] = {}
        for field in runner.fields.state_fields:
            self._fields.append(_identifier(field.member.qualified(field.path, "."), self._fields))
            if field.path == field.member.chart.machine.model_attribute:
                self._state_field[field.member] = self._fields[-1]
        self._state = _record("State", ["phase", *self._fields])
        self._calls: dict[type, tuple[Member, str, Any]] = {}  # each call of a trigger is an event class

    def system(self, tests: Tests) -> System:
        rows = [row for member in self._members for row in self._rows(member)]
        table = Table(self._name, self._state(Running.RUNNING, *self._runner.start), rows)
        parts: list[Part] = [Instance(self._name, table), Environment(self._name, [kind() for kind in self._calls])]
        goals = [goal for member in self._members for goal in (*self._goals(member), *_hidden(member))]
        promises = _promises(tests, lambda test, world: self._runner.judge(self._values(world[self._name]), test))
        return System(parts, [*promises, *goals], finished=self._finished)

    def _rows(self, member: Member) -> Iterator[Row[Any]]:
        chart, triggers = member.chart, member.triggers
        if triggers is None:
            triggers = {edge.trigger: [((), {})] for edge in chart.edges if not edge.automatic}
        for trigger, calls in triggers.items():
            kinds = []
            for args, kwargs in calls:
                arguments = ", ".join([*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())])
                kinds.append(_record(f"{member.qualified(trigger, '.')}({arguments})"))
                self._calls[kinds[-1]] = member, trigger, freeze((args, kwargs))
            edges = [edge for edge in chart.edges if edge.trigger == trigger]
            outcomes: dict[str, Edge | None] = {edge.label: edge for edge in edges}
            if chart.has_bare_callbacks(edges):
                outcomes[f"{trigger}: no transition, only callbacks"] = None
            for label, edge in outcomes.items():
                yield Row(member.qualified(label), kinds, when=partial(self._fires, edge), then=self._run)

    def _goals(self, member: Member) -> Iterator[Property]:
        for state in member.survey.goals:
            words = _reaches(member, state)
            if state == member.survey.start:
                yield Sometimes(*words, partial(self._is_in, member, {state}))
            else:  # a callback may leave a state as soon as it is entered
                yield SometimesStep(*words, partial(self._enters, member, state))

    def _values(self, state: Any) -> tuple[Any, ...]:
        return tuple(getattr(state, field) for field in self._fields)

    def _effect(self, state: Any, event: object) -> Effect:
        return self._runner.effect(self._values(state), *self._calls[type(event)])

    def _fires(self, edge: Edge | None, state: Any, event: object) -> bool:
        effect = self._effect(state, event)
        return effect.first is edge and (edge is not None or exact(effect.after) != exact(self._values(state)))

    def _run(self, state: Any, event: object) -> Any:
        return self._state(Running.RUNNING, *self._effect(state, event).after)

    def _enters(self, member: Member, state: str, move: Any, _: World) -> bool:
        return (member.name, state) in self._effect(move.before, move.event).entered

    def _is_in(self, member: Member, states: set[str], world: World) -> bool:
        return member.chart.name(getattr(world[self._name], self._state_field[member])) in states

    def _finished(self, world: World) -> bool:
        return all(self._is_in(member, member.survey.final, world) for member in self._members)


def _promises(tests: Tests, judge: Callable[[Callable[..., bool], World], bool]) -> Iterator[Property]:
    for name, test in tests.items():
        yield Always(
            name, " ".join((test.__doc__ or "It holds between any two triggers.").split()), partial(judge, test)
        )


def _reaches(member: Member, state: str) -> tuple[str, str]:
    return member.qualified(f"state {state}"), f"Some triggers lead to state {state!r}."


def _hidden(member: Member) -> Iterator[Property]:
    for edge in member.survey.hidden:
        name, row = member.qualified(f"hidden transition {edge.label}"), member.qualified(edge.label)
        yield SometimesStep(name, "It can fire: no earlier transition always wins.", partial(_is_row, row))


def _is_row(row: str, move: Any, _: World) -> bool:
    return bool(move.row == row)


def _identifier(text: str, taken: Sequence[str]) -> str:
    name = re.sub(r"\W", "_", text).lstrip("_")
    name = name if name.isidentifier() else f"field_{name}"
    while name in taken or keyword.iskeyword(name) or name in ("self", "phase"):
        name += "_"
    return name


def _record(name: str, fields: Sequence[str] = ()) -> Any:
    """A frozen class, which prints under any name."""
    kind = attrs.make_class("Record", list(fields), frozen=True)
    kind.__name__ = kind.__qualname__ = name
    return kind
