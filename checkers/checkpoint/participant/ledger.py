"""What a participant's commands have added up to. The table has no use for it, but the wire shows it."""

from typing import Any

from attrs import evolve, frozen

from checkers.core.loading import built_in_specs
from fsm import Move

with built_in_specs():
    from specs.checkpoint.participant import commands as do
    from specs.checkpoint.participant import events as on
    from specs.checkpoint.participant.state import Participant
    from specs.checkpoint.participant.table import FAILURES
    from specs.checkpoint.reference.interface import Marks

MAX_MARKS = 4096  # each change copies them
DOOR_FAILURES = {row: "close" if "close" in row else "open" for row in FAILURES if " cannot " in row}


@frozen
class Ledger(Participant):
    marks: frozenset[on.Episode] | None = frozenset()  # the highest of each rollout; None once they are not known
    strangers: int | None = 0  # marks from before the first call; None until a status has shown that there are none
    ajar: bool = False  # closing or opening has failed part way, so `admitting` says nothing


def entered(move: Move[Any], waived: bool) -> Move[Any]:
    """The move, with its commands entered in the ledger."""
    if not (move.sent or waived or move.row in DOOR_FAILURES or isinstance(move.event, on.Retire | on.Forget)):
        return move
    after = move.after
    marking = [each for each in move.sent if isinstance(each, do.Mark | do.Unmark)]
    moves_door = any(isinstance(each, do.CloseAdmission | do.OpenAdmission) for each in move.sent)
    ajar = (waived and moves_door) or (not moves_door and (after.ajar or move.row in DOOR_FAILURES))
    # A log may leave out whom a retire or a forget names.
    unnamed = not getattr(move.event, "episodes", getattr(move.event, "rollout_ids", True))
    marks = None if unnamed or (waived and marking) else _marked(after.marks, marking)
    return (
        move
        if (ajar, marks) == (after.ajar, after.marks)
        else evolve(move, after=evolve(after, ajar=ajar, marks=marks))
    )


def _marked(known: frozenset[on.Episode] | None, commands: list[do.Mark | do.Unmark]) -> frozenset[on.Episode] | None:
    if known is None or not commands:
        return known
    marks = Marks(highest={each.rollout_id: each.attempt for each in known})
    for command in commands:
        if isinstance(command, do.Mark):
            marks.add(command.episode)
        else:
            marks.forget(command.rollout_id)
    return frozenset(on.Episode(*each) for each in marks.highest.items()) if len(marks) <= MAX_MARKS else None
