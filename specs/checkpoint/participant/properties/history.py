"""Monitors: what properties remember of a participant's requests, replies and commands."""

from collections.abc import Callable
from typing import Any, TypeAlias

from attrs import frozen

from fsm import Crashed, Instance, Monitor, Move
from specs.checkpoint.participant.commands import OpenAdmission, StartExport, StartWrite, StopCommit
from specs.checkpoint.participant.events import Episode, LeaseExpired
from specs.checkpoint.participant.replies import Phase, ResumeReply
from specs.checkpoint.participant.state import Participant
from specs.checkpoint.participant.table import PARTICIPANT

Member: TypeAlias = Instance[Participant]
Step: TypeAlias = Move[Participant]
Ids: TypeAlias = Monitor[frozenset[str]]
Test: TypeAlias = Callable[[Step], bool]

# A world is read by name, so this stands for the participant of any spec, whatever its rows and sizes.
SUBJECT: Member = Instance("participant", PARTICIPANT)


def sends(move: Step, kind: type) -> bool:
    return any(isinstance(command, kind) for command in move.sent)


def closes(move: Step) -> bool:
    """The move closes admission, or makes an id the active one."""
    if move.before.phase is not Phase.IDLE:
        return False
    return move.after.phase is not Phase.IDLE or (move.before.admitting and not move.after.admitting)


def goes_idle(move: Step) -> bool:
    return move.after.phase is Phase.IDLE and move.before.phase is not Phase.IDLE


def ends(move: Step) -> bool:
    """A resume is answered, or a lease runs out. This does not look at the fence, which it is there to judge."""
    return isinstance(move.reply, ResumeReply) or (isinstance(move.call, LeaseExpired) and goes_idle(move))


def id_of(move: Step) -> str:
    subject: Any = move.before if isinstance(move.call, LeaseExpired) else move.call
    found: str = subject.checkpoint_id
    return found


def ids_that(name: str, participant: Member, test: Test) -> Ids:
    """The ids of all the moves that have passed a test."""
    return Monitor(name, frozenset[str](), lambda ids, move: ids | {id_of(move)}, of=participant, when=test)


ENDED_IDS = ids_that("ended", SUBJECT, ends)


def ended_in_this_process(participant: Member) -> Monitor[tuple[str, ...]]:
    """Each id in the place of its latest end. Ending an id that is among the last `fence_size` does not move it."""
    size = participant.initial.fence_size

    def update(ids: tuple[str, ...], move: Step) -> tuple[str, ...]:
        if isinstance(move.event, Crashed):
            return ()
        ended = id_of(move)
        return ids if ended in latest(ids, size) else (*(each for each in ids if each != ended), ended)

    return Monitor("ended", (), update, of=participant, when=lambda m: isinstance(m.event, Crashed) or ends(m))


def latest(ids: tuple[str, ...], count: int) -> tuple[str, ...]:
    return ids[max(len(ids) - count, 0) :]


def flag(name: str, participant: Member, *, on: Test, off: Test) -> Monitor[bool]:
    """True from a move that passes `on` until one that passes `off`, which wins if both do."""
    return Monitor(name, False, lambda _, move: not off(move), of=participant, when=lambda move: on(move) or off(move))


@frozen
class Saved:
    """What the commands of the latest commit have asked for."""

    scope: frozenset[Episode] | None = None
    checkpoint_id: str | None = None
    directory: str | None = None


def follow_save(now: Saved, move: Step) -> Saved:
    for command in move.sent:
        if isinstance(command, StopCommit) and sends(move, OpenAdmission):  # Until it opens, a manifest still counts.
            now = Saved()
        elif isinstance(command, StartExport):
            now = Saved(command.scope)
        elif isinstance(command, StartWrite):
            now = Saved(now.scope, command.checkpoint_id, command.directory)
    return now


SAVED = Monitor("saved", Saved(), follow_save, of=SUBJECT, when=lambda move: bool(move.sent))
