"""A table, running on `transitions`."""

from enum import Enum
from functools import partial
from types import SimpleNamespace
from typing import Generic

import transitions
from attrs import evolve

from fsm.errors import NoRow
from fsm.events import Own
from fsm.rows import Move, Row, S
from fsm.table import Table


class Machine(Generic[S]):
    """One running copy of a table. `engine` is the `transitions.Machine` that was built from its rows."""

    def __init__(self, table: Table[S], state: S | None = None) -> None:
        self.table = table
        self._state = table.initial if state is None else state
        self._model = SimpleNamespace()
        self._move: Move[S] | None = None
        self.engine = transitions.Machine(
            self._model,
            states=list(table.phases),
            initial=self._state.phase,
            auto_transitions=False,
            ignore_invalid_triggers=True,
        )
        for row in table.rows:
            for kind in row.event:
                self.engine.add_transition(
                    f"Own:{row.name}" if kind is Own else kind.__name__,
                    list(table.expand(row.source)),
                    row.to,
                    conditions=[partial(self._allows, row)],
                    before=[partial(self._fire, row)],
                )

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
        self.engine.set_state(state.phase)

    def send(self, event: object, row: str | None = None) -> Move[S]:
        """Take one event. A `maybe` row fires only if `row` names it."""
        trigger = f"Own:{event.row}" if isinstance(event, Own) else type(event).__name__
        self._move = None
        if trigger in self.engine.events:
            self._model.trigger(trigger, event, row)
        if self._move is None:
            raise self.table.no_row(self._state, event, row)
        return self._move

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

    def _allows(self, row: Row[S], event: object, chosen: str | None) -> bool:
        wanted = not row.maybe or row.name == chosen
        if not (wanted and type(event) in row.event and row.allows(self._state, event)):
            return False
        if chosen not in (None, row.name):
            raise self.table.no_row(self._state, event, chosen)
        return True

    def _fire(self, row: Row[S], event: object, chosen: str | None) -> None:
        self.table.refuse_rivals(row, self._state, event)
        self._move = row.fire(self._state, event)
        self._state = self._move.after
