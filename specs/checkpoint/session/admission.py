"""All that a data plane sees of its control plane: admission closes and opens at any time, and the mark rises."""

from enum import Enum, auto
from typing import Any

from attrs import evolve, frozen

from fsm import ANY, Instance, Own, Row, Table, View
from specs.checkpoint.session.events import Retire


class Phase(Enum):
    OPEN = auto()
    CLOSED = auto()
    CLEANING = auto()  # closed, and a commit is about to delete the unclaimed state that it listed


@frozen
class Admission:
    phase: Phase = Phase.OPEN
    mark: int = -1


@frozen
class ListUnclaimed: ...


def mark_first(admission: Admission, _: object) -> Admission:
    return evolve(admission, mark=0)


OPEN, CLOSED, CLEANING = Phase

# fmt: off
ADMISSION: Table[Admission] = Table("admission", Admission(), [
    Row("close",          Own,           OPEN,     CLOSED),
    Row("open",           Own,           CLOSED,   OPEN),
    Row("mark attempt 0", Own,           (OPEN, CLOSED),     then=mark_first),
    Row("list unclaimed", ListUnclaimed, CLOSED,   CLEANING),
    Row("clean up",       Own,           CLEANING, CLOSED,   send=Retire(1)),
], final=ANY)
# fmt: on


def governed(target: Instance[Any], by: Instance[Admission]) -> list[View]:
    """The views that give a machine its admission and its mark."""
    return [
        View(target, "closed", by, lambda state: state.phase in (CLOSED, CLEANING)),
        View(target, "mark", by, lambda state: state.mark),
    ]
