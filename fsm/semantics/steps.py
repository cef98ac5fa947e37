"""What can happen next in a system, and what came of it."""

from enum import Enum
from typing import Any, cast

from attrs import define, frozen

from fsm.parts import Cells, Crash, Pending
from fsm.rows import Move

State = tuple[Any, ...]  # of a whole system


class Cause(Enum):
    OWN = "own"  # a machine's own step
    REQUEST = "request"  # the environment sends an event
    JOIN = "join"  # a request that waits beside others, where any number may; there need be no such further caller
    WAKE = "wake"  # a waiting call goes on
    DELIVER = "deliver"  # a channel hands over a message or a call
    ANSWER = "answer"  # a caller gets its reply
    TIMEOUT = "timeout"  # a caller gives up
    LOSE = "lose"
    DUPLICATE = "duplicate"
    CRASH = "crash"

    @property
    def is_mishap(self) -> bool:
        """A mishap need never happen, so it neither ends a deadlock nor satisfies fairness."""
        return self in _MISHAPS

    @property
    def offered(self) -> "Cause":
        """The cause as a source offered it, and as a trace tells it. Only its outcome makes a request a JOIN."""
        return Cause.REQUEST if self is Cause.JOIN else self


_MISHAPS = (Cause.TIMEOUT, Cause.LOSE, Cause.DUPLICATE, Cause.CRASH, Cause.JOIN)


@frozen
class Offer:
    """Something that may happen: `sender` gives `event` to `instance`. It is a step only if a row takes it."""

    cause: Cause
    sender: str
    instance: str
    event: Any
    call_cells: tuple[int, ...] = ()  # the cells in which its call may wait
    pending: Pending | None = None
    position: int = 0  # of `pending` in its link or crowd
    budget: int | None = None  # the cell that it draws on
    crash: Crash | None = None


@define
class Step:
    """One atomic step: an offer taken, with the moves that it set off over direct links."""

    offer: Offer
    before: Cells
    writes: dict[int, Any]
    moves: tuple[Move[Any], ...] = ()

    def __getitem__(self, cell: int) -> Any:
        return self.writes[cell] if cell in self.writes else self.before[cell]

    @property
    def origin(self) -> State:
        """`before`, in a step of the plain interpreter."""
        return cast(State, self.before)

    @property
    def after(self) -> State:
        cells = list(self.before)  # type: ignore[call-overload]
        for cell, value in self.writes.items():
            cells[cell] = value
        return tuple(cells)

    @property
    def rows(self) -> tuple[str, ...]:
        return tuple(move.row for move in self.moves)

    @property
    def reply(self) -> Any:
        """What the first machine answered."""
        return self.moves[0].reply if self.moves else None
