"""The fields that follow something outside their machine: views and shared variables. And so, how a system starts."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import product
from typing import Any

from attrs import evolve

from fsm.errors import SpecError, verdict_of
from fsm.parts import Cells, Constraint, Shared, View, starts_of
from fsm.rows import Move
from fsm.semantics.layout import Layout
from fsm.semantics.steps import Cause, Offer, State, Step
from fsm.system import System
from fsm.values import exact


class Wiring(Layout):
    """`initial` is the first of the `starts`. Each machine that shares a variable holds a copy, kept equal to it."""

    def __init__(self, system: System) -> None:
        super().__init__(system)
        self.system, self.instances = system, system.instances
        self.constraints, self._views, self._variables = system.all(Constraint), system.all(View), system.all(Shared)
        self.shared: dict[str, dict[str, Shared]] = {}  # by machine and field
        for variable in self._variables:
            for name, attribute in variable.among:
                self.shared.setdefault(name, {})[attribute] = variable
        if (first := next(self._starts(), None)) is None:
            raise SpecError("no state can start the system: `initially` is false of them all")
        self.initial = first
        if self.constraints and not any(map(self.within, self._starts())):
            raise SpecError("no initial state is within the constraint, so there is nothing to search")

    @cached_property
    def starts(self) -> list[State]:
        starts = {exact(state): state for state in self._starts()}
        if exact(self.initial) not in starts:
            raise SpecError("`initially` gave two answers for one state, so it is not pure")
        return list(starts.values())

    def _state_with(self, values: Mapping[int, Any]) -> State:
        """A state with these values in these cells, and with every view and copy brought into line."""
        step = Step(Offer(Cause.OWN, "", "", None), tuple(self.start), dict(values))
        for variable in self._variables:
            self._spread(step, variable, step[self.where[variable.name]])
        self._refresh(step, set(self.instances))
        return step.after

    def within(self, state: Cells) -> bool:
        """Whether a search goes on from this state."""
        return all(verdict_of(each.test(self.world(state)), "a constraint") for each in self.constraints)

    def differs(self, before: Any, after: Any, attribute: str) -> bool:
        """Whether a move changed a field. The fast search overrides this, to tell without reading the field."""
        return exact(getattr(before, attribute)) != exact(getattr(after, attribute))

    def _starts(self) -> Iterator[State]:
        options: dict[int, Any] = {self.where[name]: starts_of(each) for name, each in self.instances.items()}
        options |= {self.where[each.name]: each.starts for each in self._variables if each.starts}
        for values in product(*options.values()):
            state, initially = self._state_with(dict(zip(options, values, strict=True))), self.system.initially
            if initially is None or verdict_of(initially(self.world(state)), "`initially`"):
                yield state

    def _write(self, step: Step, move: Move[Any], reset: bool) -> None:
        """Put a machine's new state in its cell, and tell all that follow it."""
        step.writes[self.where[move.instance]], changed = move.after, {move.instance}
        for attribute, variable in self.shared[move.instance].items() if move.instance in self.shared else ():
            if self.differs(move.before, move.after, attribute):
                changed |= self._spread(step, variable, getattr(move.after, attribute))
        if self._views:
            self._refresh(step, changed, reset)

    def _spread(self, step: Step, variable: Shared, value: object) -> set[str]:
        step.writes[self.where[variable.name]] = value
        for name, attribute in variable.among:
            step.writes[self.where[name]] = evolve(step[self.where[name]], **{attribute: value})
        return {name for name, _ in variable.among}

    def _refresh(self, step: Step, changed: set[str], reset: bool = False) -> None:
        """Bring the views of the changed machines up to date, and in turn the views of those views."""
        for _ in range(len(self._views) + 2):
            due = [view for view in self._views if changed.intersection(view.of) or (reset and view.target in changed)]
            changed = set()
            for view in due:
                cell = self.where[view.target]
                value = view.summary(*[step[self.where[name]] for name in view.of])
                if exact(value) != exact(getattr(step[cell], view.attribute)):
                    step.writes[cell] = evolve(step[cell], **{view.attribute: value})
                    changed.add(view.target)
            if not changed:
                return
        raise SpecError(f"the views of {', '.join(sorted(changed))} keep changing each other")
