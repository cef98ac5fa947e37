"""The replies, waits and commands of a participant's rows that depend on its new state or on the event."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from specs.checkpoint.participant import commands as do
from specs.checkpoint.participant import events as on
from specs.checkpoint.participant.replies import Phase, PrepareReply, Refused, RenewReply, StatusReply
from specs.checkpoint.participant.state import Job, Participant, request_of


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


def the_lock(_: Participant, event: on.Request) -> on.LockRegained:
    return on.LockRegained(event.checkpoint_id)


def readiness(p: Participant, event: on.Prepare) -> object:
    if event.overdue:
        return the_lock(p, event)
    return tuple(kind(event.checkpoint_id) for kind in (on.Wake, on.DeadlinePassed, on.Cancelled))


def timed(kind: type) -> Callable[[Participant, Any], object]:
    """Wait for an event until the deadline. An overdue request does not wait at all."""

    def until_deadline(_: Participant, event: object) -> object:
        return on.TimedOut() if isinstance(event, on.Request) and event.overdue else (kind(), on.TimedOut())

    until_deadline.__name__ = f"{kind.__name__} or TimedOut"
    return until_deadline


def install_then_reopen(p: Participant, event: on.Resume) -> object:
    return timed(on.Installed if p.install is Job.ORPHANED else on.Reopen)(p, event)


def marks(_: Participant, event: on.Restore | on.Retire) -> list[do.Mark]:
    episodes = event.scope if isinstance(event, on.Restore) else event.episodes
    return [do.Mark(each) for each in sorted(episodes, key=attrgetter("rollout_id", "attempt"))]


def unmarks(_: Participant, event: on.Forget) -> list[do.Unmark]:
    return [do.Unmark(each) for each in sorted(event.rollout_ids)]


def start_export(_: Participant, event: on.Commit) -> do.StartExport:
    return do.StartExport(event.scope)


def start_write(p: Participant, event: object) -> do.StartWrite:
    commit = request_of(p, event)
    return do.StartWrite(commit.checkpoint_id, commit.directory)


def start_cleanup(p: Participant, event: object) -> do.StartCleanup:
    return do.StartCleanup(request_of(p, event).scope)


def start_read(_: Participant, event: on.Restore) -> do.StartRead | None:
    return None if event.overdue else do.StartRead(event.directory, event.scope)


def start_retire(p: Participant, event: object) -> do.StartRetire | None:
    retire = request_of(p, event)
    return None if retire.overdue else do.StartRetire(retire.episodes)


def start_release(_: Participant, event: on.Release) -> do.StartRelease | None:
    return None if event.overdue else do.StartRelease(event.kept)
