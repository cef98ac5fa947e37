"""Machines as a system in which their real callbacks run."""

import keyword
import re
from collections.abc import Hashable, Iterator, Sequence
from enum import Enum
from functools import partial
from typing import Any

from checkers.adoption.chart import Edge, Held, leaves
from checkers.adoption.claims import hidden, left_behind, never_left, promises, reaches, record, to_reach
from checkers.adoption.ends import MAX_AHEAD, Traps
from checkers.adoption.fields import Tests, Values
from checkers.adoption.members import Member
from checkers.adoption.running import Effect, TriggerRunner
from checkers.adoption.values import freeze
from fsm import Always, Environment, Instance, Row, Sometimes, SometimesStep, System, Table, World
from fsm.parts import Part
from fsm.properties import Property
from fsm.values import AS_WRITTEN, exact

BARE = ": no transition, only callbacks"


class Running(Enum):
    """The phase of machines that are run. Callbacks may fire triggers, so no row can say where it will end."""

    RUNNING = "running"


class RunSystem:
    """One instance holds the state of all the machines, since a callback of one may read or trigger another."""

    def __init__(self, name: str, runner: TriggerRunner) -> None:
        self._name, self._members, self._runner = name, runner.members, runner
        self._fields: list[str] = []
        for field in runner.fields.state_fields:
            self._fields.append(_identifier(field.member.qualified(field.path, "."), self._fields))
        states = [state.value for member in self._members for state in member.chart.states.values()]
        AS_WRITTEN.update(type(state) for state in states if isinstance(state, Enum))
        self._state = record("State", ["phase", *self._fields])
        self._calls: dict[
            type, tuple[Member, str, Any]
        ] = {}  # each call of a trigger, and each timer, is an event class
        started = [member for member in self._members if member.state != member.chart.first]
        self._behind = [(member, state) for member in started for state in sorted(member.survey.behind)]
        self._known: dict[Hashable, Values] = {}
        self._traps = {
            member.qualified("no trap"): Traps(self._onward, partial(self._is_done, member))
            for member in self._members
            if member.ends.final
        }

    def undecided(self) -> list[str]:
        return [*self._gave_up(), *(reaches(*each)[0] for each in self._behind)]

    def _gave_up(self) -> list[str]:
        return [name for name, traps in self._traps.items() if traps.gave_up]

    def doubts(self) -> Iterator[str]:
        yield from (*self._runner.doubts, *self._runner.bystanders())
        if len({member.chart for member in self._members}) == 1:  # or another's callbacks may lead out
            yield from (line for member in self._members for line in never_left(member))
        yield from (f"{name}: no final state was found within {MAX_AHEAD:,} states" for name in self._gave_up())
        yield from (left_behind(*each) for each in self._behind)

    def system(self, tests: Tests) -> System:
        rows = [row for member in self._members for row in (*self._rows(member), *self._timeouts(member))]
        table = Table(self._name, self._state(Running.RUNNING, *self._runner.start), rows)
        parts: list[Part] = [Instance(self._name, table), Environment(self._name, [kind() for kind in self._calls])]
        goals = [goal for member in self._members for goal in (*self._goals(member), *hidden(member))]
        theirs = promises(tests, lambda test, world: self._runner.judge(self._values(world[self._name]), test))
        traps = [
            Always(name, "Each cycle needs a way to a final state.", partial(self._is_free, name))
            for name in self._traps
        ]
        return System(parts, [*theirs, *goals, *traps], finished=self._finished)

    def _rows(self, member: Member) -> Iterator[Row[Any]]:
        chart, triggers, many = member.chart, member.triggers, not isinstance(member.state, str)
        if triggers is None:
            triggers = {edge.trigger: [((), {})] for edge in chart.edges if not edge.automatic}
        for trigger, calls in triggers.items():
            kinds = []
            for args, kwargs in calls:
                arguments = ", ".join([*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())])
                kinds.append(record(f"{member.qualified(trigger, '.')}({arguments})"))
                self._calls[kinds[-1]] = member, trigger, freeze((args, kwargs))
            edges = [edge for edge in chart.edges if edge.trigger == trigger]
            outcomes: dict[str, Edge | None] = {edge.label: edge for edge in edges}
            if member.has_bare_callbacks(trigger, edges):
                outcomes[trigger + BARE] = None
            for label, edge in outcomes.items():
                fires = partial(self._fires, edge)
                # One trigger may fire a transition in each parallel region. Each of their rows has the whole effect.
                yield Row(member.qualified(label), kinds, when=fires, then=self._run, maybe=chart.is_parallel or many)

    def _timeouts(self, member: Member) -> Iterator[Row[Any]]:
        for state in member.chart.timed:
            kind = record(member.qualified(f"timeout in {state}"))
            self._calls[kind] = member, state, None
            yield Row(kind.__name__, kind, when=partial(self._fires, None), then=self._run)

    def _goals(self, member: Member) -> Iterator[Property]:
        for state in to_reach(member, self._members):
            words = reaches(member, state)
            if state in leaves(member.state):
                yield Sometimes(*words, partial(self._is_in, member, state))
            else:  # a callback may leave a state as soon as it is entered
                yield SometimesStep(*words, partial(self._enters, member, state))

    def _values(self, state: Any) -> tuple[Any, ...]:
        return tuple(getattr(state, field) for field in self._fields)

    def _effect(self, state: Any, event: object) -> Effect:
        return self._runner.effect(self._values(state), *self._calls[type(event)])

    def _fires(self, edge: Edge | None, state: Any, event: object) -> bool:
        effect = self._effect(state, event)
        return edge in effect.fired if edge else not effect.fired and exact(effect.after) != exact(self._values(state))

    def _run(self, state: Any, event: object) -> Any:
        return self._state(Running.RUNNING, *self._effect(state, event).after)

    def _enters(self, member: Member, state: str, move: Any, _: World) -> bool:
        return (member.name, state) in self._effect(move.before, move.event).entered

    def _held(self, member: Member, world: World) -> Held:
        return self._runner.fields.state(member, self._values(world[self._name]))

    def _is_in(self, member: Member, state: str, world: World) -> bool:
        return state in leaves(self._held(member, world))

    def _finished(self, world: World) -> bool:
        """Or goes round within one step, which changes nothing. Short of a final state, that is a trap."""
        helds = {member: self._held(member, world) for member in self._members}
        if all(member.ends.may_rest(held) for member, held in helds.items()):
            return True
        if any(member.ends.final and not member.ends.is_done(held) for member, held in helds.items()):
            return False
        values = self._values(world[self._name])
        here = {(member.name, leaf) for member, held in helds.items() for leaf in leaves(held)}
        return any(each.after == values and each.entered - here for each in self._effects(values) or ())

    def _is_free(self, name: str, world: World) -> bool:
        return self._key(self._values(world[self._name])) not in self._traps[name]

    def _key(self, values: Values) -> Hashable:
        self._known.setdefault(key := exact(values), values)
        return key

    def _is_done(self, member: Member, key: Hashable) -> bool:
        return key is None or member.ends.is_done(self._runner.fields.state(member, self._known[key]))

    def _onward(self, key: Hashable) -> list[Hashable]:
        effects = self._effects(self._known[key])
        return [None] if effects is None else [self._key(each.after) for each in effects]

    def _effects(self, values: Values) -> list[Effect] | None:
        try:
            return [self._runner.effect(values, *call) for call in self._calls.values()]
        except Exception:  # The search reports it when it gets here, with the steps that led here.
            return None


def _identifier(text: str, taken: Sequence[str]) -> str:
    name = re.sub(r"\W", "_", text).lstrip("_")
    name = name if name.isidentifier() else f"field_{name}"
    while name in taken or keyword.iskeyword(name) or name in ("self", "phase"):
        name += "_"
    return name
