"""The replies, waits and commands of a participant's rows that depend on its new state or on the event."""

from operator import attrgetter

from specs.checkpoint.participant import commands as do
from specs.checkpoint.participant import events as on
from specs.checkpoint.participant.replies import Phase, PrepareReply, Refused, RenewReply, StatusReply
from specs.checkpoint.participant.state import Participant


def status(p: Participant, _: object) -> StatusReply:
    return StatusReply(p.phase, p.checkpoint_id, p.lease, p.ready)


def current_phase(p: Participant, _: object) -> PrepareReply:
    return PrepareReply(p.phase, p.ready)


def idle(p: Participant, _: object) -> PrepareReply:
    return PrepareReply(Phase.IDLE, p.ready)


def lease(p: Participant, _: object) -> RenewReply:
    return RenewReply(p.lease)


def restore_error(_: Participant, event: on.Reopen) -> Refused:
    assert event.error is not None
    return Refused(event.error)


def its_turn(_: Participant, event: on.Request) -> on.LockRegained:
    return on.LockRegained(event.checkpoint_id)


def readiness(p: Participant, event: on.Prepare) -> object:
    if event.overdue:
        return its_turn(p, event)
    return tuple(kind(event.checkpoint_id) for kind in (on.Wake, on.DeadlinePassed, on.Cancelled))


def marks(_: Participant, event: on.Restore | on.Retire) -> list[do.Mark]:
    episodes = event.scope if isinstance(event, on.Restore) else event.episodes
    return [do.Mark(each) for each in sorted(episodes, key=attrgetter("rollout_id", "attempt"))]


def unmarks(_: Participant, event: on.Forget) -> list[do.Unmark]:
    return [do.Unmark(each) for each in sorted(event.rollout_ids)]
