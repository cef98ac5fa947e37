"""The `transitions` machines, stepped beside the interpreter."""

from typing import Any

from fsm import Crashed, Machine, Move, NoRow, SpecError, System
from fsm.rows import phase_of
from fsm.semantics.steps import Step
from fsm.values import describe, exact


class Twins:
    """A running machine for each table of a system."""

    def __init__(self, system: System) -> None:
        machines = {table: Machine(table) for table in system.tables}
        self._machines = {name: machines[instance.table] for name, instance in system.instances.items()}
        self._maybe = {(table, row.name) for table in system.tables for row in table.rows if row.maybe}

    def follow(self, step: Step) -> None:
        for move in step.moves:
            if type(move.event) is not Crashed:
                self._follow(move)

    def _follow(self, move: Move[Any]) -> None:
        machine = self._machines[move.instance]
        machine.state = move.before  # views and crashes change a state from outside
        try:
            twin = machine.send(move.event, move.row if (machine.table, move.row) in self._maybe else None, move.choice)
        except NoRow as refusal:
            raise _drift(move, str(refusal)) from None
        for what, ours, theirs in [
            ("row", move.row, twin.row),
            ("phase", phase_of(move.after), machine.phase),
            ("state", move.after, machine.state),
            ("reply", move.reply, twin.reply),
            ("wait", move.waits, twin.waits),
            ("output", move.sent, twin.sent),
        ]:
            if ours is not theirs and ours != theirs and exact(ours) != exact(theirs):  # NaN is unequal to itself
                raise _drift(move, f"its {what} is {describe(theirs)}, not {describe(ours)}")


def _drift(move: Move[Any], difference: str) -> SpecError:
    return SpecError(
        f"{move.instance} takes {describe(move.event)} by row {move.row!r} in the interpreter, but on `transitions` "
        f"{difference}. Look for a guard or an effect that is not pure."
    )
