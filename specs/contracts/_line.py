"""What the contracts share: a call joins a line, and then has its turn or leaves it, cancelled.

This folder has no `__init__.py`, which would hide a user's own `specs/contracts`.
"""

from collections.abc import Callable, Iterable
from enum import Enum
from itertools import count
from typing import Any, TypeVar

from attrs import evolve, frozen

from fsm import ANY, Environment, FencepostError, Instance, Monitor, Move, Row, Sometimes, System, Table, World
from fsm.properties import Property
from fsm.rows import Effect, Several

Phase = Enum("Phase", "OPEN")


@frozen
class Turn:
    call: Any
    ticket: int


@frozen
class Leave(Turn): ...


@frozen(kw_only=True)
class Line:
    """Without `first_come`, all tickets are 0 and the order is forgotten, which leaves far fewer states."""

    phase: Enum = Phase.OPEN
    first_come: bool = False
    line: tuple[Turn, ...] = ()


L = TypeVar("L", bound=Line)


def join(me: L, call: object) -> L:
    if not me.first_come:
        return evolve(me, line=tuple(sorted([*me.line, Turn(call, 0)], key=repr)))
    ticket = next(n for n in count() if all(each.ticket != n for each in me.line))
    return evolve(me, line=(*me.line, Turn(call, ticket)))


def turn_or_leave(me: Line, call: object) -> tuple[Turn, Leave]:
    ticket = me.line[-1].ticket
    return Turn(call, ticket), Leave(call, ticket)


def leave(me: L, turn: Turn) -> L:
    at = me.line.index(Turn(turn.call, turn.ticket))
    return evolve(me, line=me.line[:at] + me.line[at + 1 :])


def ahead(me: Line, turn: Turn) -> list[Any]:
    """The calls that have a right to go first."""
    return [each.call for each in me.line[: me.line.index(turn)]] if me.first_come else []


def is_next(me: Line, turn: Turn) -> bool:
    return not any(type(call) is type(turn.call) for call in ahead(me, turn))


def of(kind: type) -> Callable[[Line, Turn], bool]:
    def asks(_: Line, turn: Turn) -> bool:
        return isinstance(turn.call, kind)

    asks.__name__ = f"of({kind.__name__})"
    return asks


def contract(
    name: str, initial: L, waits: Several[type], rows: Iterable[Row[L]], leaving: Effect[L] = leave
) -> Table[L]:
    """A table in which the calls that `waits` names join the line, unless one of the rows takes them at once."""
    joins: Row[L] = Row("join the line", waits, then=join, wait=turn_or_leave)
    leaves = Row("leave the line", Leave, then=leaving)
    return Table(name, initial, [*rows, joins, leaves], final=ANY, cancellations=Leave)


def served(move: Move[Any], kind: type) -> bool:
    """Whether a caller learns that a call of this kind has succeeded."""
    return isinstance(move.call, kind) and not move.waits and type(move.event) is not Leave and move.reply != "timeout"


def holders(name: str, takes: type, gives: type) -> Monitor[int]:
    """How many callers have been told that they hold something, and have not given it back."""
    return Monitor(name, 0, lambda held, move: held + served(move, takes) - served(move, gives))


def require(**sizes: float) -> None:
    for name, size in sizes.items():
        if not 0 < size < float("inf"):
            raise FencepostError(f"size {name!r} must be a number above 0")


def system(
    machine: Instance[Any],
    calls: Iterable[object],
    waiting: int,
    monitors: list[Monitor[Any]],
    promise: Property,
    when: Callable[[World, Any], bool] | None = None,
) -> System:
    require(waiting=waiting)
    callers = Environment(machine, list(calls), waiting=waiting, when=when)
    crowded = Sometimes("all-wait", "Every caller waits at once.", lambda world: len(world[machine].line) == waiting)
    return System([machine, callers, *monitors], [promise, crowded])
