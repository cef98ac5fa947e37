"""A table, running on `transitions`."""

from enum import Enum
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Generic

import transitions
from attrs import evolve

from fsm.errors import NoRow
from fsm.events import Own
from fsm.rows import ANY, Move, Row, S, phase_of, targets
from fsm.table import Table, take


class Machine(Generic[S]):
    """One running copy of a table."""

    def __init__(self, table: Table[S], state: S | None = None) -> None:
        self.table = table
        self._state = table.initial if state is None else state
        self._model = SimpleNamespace()
        self._move: Move[S] | None = None
        self._choice: object = ANY
        self._engine = transitions.Machine(
            self._model,
            states=list(table.phases),
            initial=phase_of(self._state),
            auto_transitions=False,
            ignore_invalid_triggers=True,
        )
        self._added: set[tuple[type, str, str]] = set()  # the events and phases whose rows the engine has

    @cached_property
    def engine(self) -> transitions.Machine:
        """The `transitions.Machine` that was built from the rows. Its callbacks get the arguments of `send`."""
        for row in self.table.rows:
            for kind in row.event:
                for phase in self.table.expand(row.source):
                    self._trigger(kind, row.name, phase)
        return self._engine

    @property
    def phase(self) -> Enum:
        """The phase, as `transitions` has it."""
        phase: Enum = self._model.state
        return phase

    @property
    def state(self) -> S:
        """The phase and the data. Assign to it to set a field that views a neighbour."""
        return self._state

    @state.setter
    def state(self, state: S) -> None:
        self._state = state
        if phase_of(state) is not self._model.state:
            self._engine.set_state(phase_of(state))

    def send(self, event: object, row: str | None = None, choice: object = ANY) -> Move[S]:
        """Take one event. A `maybe` row fires only if `row` names it. A row that chooses makes this `choice`, or else
        the first that it may."""
        self._move, self._choice = None, choice
        if trigger := self._trigger(type(event), getattr(event, "row", ""), phase_of(self._state)):
            self._model.trigger(trigger, event, row)
        if self._move is None:
            raise self.table.no_row(self._state, event, row)
        return self._move

    def may(self, event: object, row: str | None = None) -> bool:
        """Whether `send` would take this event now. Nothing changes."""
        row = row and self.table.row(row).name
        trigger = self._trigger(type(event), getattr(event, "row", ""), phase_of(self._state))
        self._choice = ANY
        try:
            return bool(trigger and self._model.may_trigger(trigger, event, row))
        except NoRow:
            return False

    def call(self, event: object) -> Move[S]:
        """Send an event, then go on with its call as far as it can go now. `sent` has all of its outputs."""
        first = self.send(event)
        last = self.wake(first)
        return last if last is first else evolve(last, sent=first.sent + last.sent)

    def wake(self, move: Move[S]) -> Move[S]:
        """Go on with a waiting call, by the first event of each wait, until it is answered or has to wait.

        This gives the last move, whose `sent` has the outputs of all the moves that were made here.
        """
        seen, sent = set(), tuple[object, ...]()
        while move.waits and (position := (self._state, move.waits)) not in seen:
            seen.add(position)
            try:
                move = self.send(move.waits[0])
            except NoRow:
                break
            move = evolve(move, sent=(sent := sent + move.sent))
        return move

    def _trigger(self, kind: type, own: str, phase: Enum) -> str | None:
        """The trigger of an event, if it has rows in this phase. They are added on first use, as that is slow."""
        trigger = f"Own:{own}" if kind is Own else kind.__name__
        if (key := (kind, trigger, phase._name_)) not in self._added:
            if not (rows := self.table.rows_for(own if kind is Own else kind, phase)):
                return None
            for row in rows:
                for to in targets(row) or [None]:
                    allows, fire = partial(self._allows, row, to), partial(self._fire, row)
                    self._engine.add_transition(trigger, phase, to, conditions=[allows], before=[fire])
            self._added.add(key)
        return trigger

    def _allows(self, row: Row[S], to: Enum | None, event: object, chosen: str | None) -> bool:
        wanted = not row.maybe or row.name == chosen
        if not (wanted and type(event) in row.event and row.allows(self._state, event)):
            return False
        if chosen not in (None, row.name):
            raise self.table.no_row(self._state, event, chosen)
        return row.goto is None or phase_of(take(self.table, row, self._state, event, self._choice).after) is to

    def _fire(self, row: Row[S], event: object, chosen: str | None) -> None:
        self._move = take(self.table, row, self._state, event, self._choice)
        self._state = self._move.after
