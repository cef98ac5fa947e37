"""What happens in the first states of a spec, which tells what its machines are sent."""

from collections.abc import Iterator
from typing import Any

from checkers.core.loading import limited
from fsm import Move, Own, Spec, Table
from fsm.semantics.interpreter import Interpreter

SURVEY_STATES = 2000  # how much of a spec is searched for the events that its machine is sent


def moves_of(spec: Spec) -> Iterator[Move[Any]]:
    """The moves of all machines, in the states nearest to the start."""
    interpreter = Interpreter(limited(spec).system)
    states, seen = list(interpreter.starts), set(interpreter.starts)
    for state in states:
        for step in interpreter.steps(state):
            yield from step.moves
            if len(states) < SURVEY_STATES and step.after not in seen:
                seen.add(step.after)
                states.append(step.after)


def events_taken(spec: Spec, table: Table[Any]) -> Iterator[object]:
    calls = set(table.events) - {Own, table.timer and table.timer.event}
    ours = {name for name, instance in spec.system.instances.items() if instance.table is table}
    return (move.call for move in moves_of(spec) if move.instance in ours and type(move.call) in calls)
