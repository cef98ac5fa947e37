"""When a participant refuses a request, and with which code."""

from fsm import World
from specs.checkpoint.participant.commands import StartExport
from specs.checkpoint.participant.events import (
    Cancelled,
    Commit,
    Exported,
    FilesRead,
    Forget,
    LeaseExpired,
    Prepare,
    Renew,
    Restore,
    Resume,
    TimedOut,
    Written,
)
from specs.checkpoint.participant.properties.claims import Claims
from specs.checkpoint.participant.properties.history import ENDED_IDS, SUBJECT, Step, flag, sends
from specs.checkpoint.participant.properties.operations import OPERATIONS, REQUESTS
from specs.checkpoint.participant.properties.witness import (
    EXPORT,
    INSTALL,
    JOBS,
    RESTORE_FAILURE,
    RESTORE_UNSETTLED,
    TOLD,
    Told,
    fails,
    fails_to_reopen,
    jobs_started,
    opens,
)
from specs.checkpoint.participant.replies import Done, Error, Refused

CLAIMS = Claims(SUBJECT)

# The open checkpoint has had its one chance to export.
EXPORT_SPENT = flag(
    "export spent",
    SUBJECT,
    on=lambda move: sends(move, StartExport) or move.reply == Refused(Error.EXPORT_FAILED),
    off=opens,
)


def has_cause(error: Error, move: Step, world: World) -> bool:
    call, event = move.call, move.event
    match error:
        case Error.STALE_CHECKPOINT:
            return call.checkpoint_id in world[ENDED_IDS]
        case Error.CHECKPOINT_CONFLICT:
            return _conflicts(move, world[TOLD])
        case Error.INVALID_PHASE:
            return world[TOLD].phase not in OPERATIONS[type(call)].phases
        case Error.DEADLINE_EXCEEDED:
            return isinstance(event, TimedOut) or call.overdue is True
        case Error.EXPORT_FAILED if isinstance(event, Commit):
            usable = EXPORT in world[JOBS].running | world[JOBS].done
            return not usable and (world[EXPORT_SPENT] or not move.before.ready)
        case Error.EXPORT_FAILED:
            return isinstance(event, Exported) and fails(move)
        case Error.RESTART_IN_SCOPE:
            return isinstance(call, Commit) and any(each.key in move.before.restarts for each in call.scope or ())
        case Error.RECOVERY_PENDING:
            return isinstance(call, Prepare) and world[RESTORE_UNSETTLED]
        case Error.INVALID_CHECKPOINT_STATE:
            return isinstance(event, Written | FilesRead) and fails(move)
        case Error.RETIRE_INCOMPLETE:
            return isinstance(call, Forget) and fails(move)
        case Error.CHECKPOINT_ERROR if isinstance(call, Resume):
            return fails_to_reopen(move) and world[RESTORE_UNSETTLED]
        case Error.CHECKPOINT_ERROR:
            return world[RESTORE_FAILURE] == INSTALL
        case Error.RAISED if isinstance(call, Resume | LeaseExpired):  # a job that they wait for is not theirs
            return fails_to_reopen(move)
        case Error.RAISED:
            return fails(move) or isinstance(event, Cancelled) or world[RESTORE_FAILURE] is not None
    return False


def _conflicts(move: Step, now: Told) -> bool:
    call = move.call
    if now.checkpoint_id not in (None, call.checkpoint_id):
        return True
    is_retry = isinstance(call, Commit | Restore) and now.phase in OPERATIONS[type(call)].phases
    return is_retry and now.arguments not in (None, (call.directory, call.scope))


@CLAIMS.always_step()
def refusal_is_honest(move: Step, world: World) -> bool:
    """An error code is given only when its cause is true."""
    return not isinstance(move.reply, Refused) or has_cause(move.reply.error, move, world)


@CLAIMS.always_step(on=[kind for kind in REQUESTS if kind is not Resume])
def misplaced_request_is_refused(move: Step, world: World) -> bool:
    """A request in the wrong phase, or at odds with the open checkpoint's id or arguments, is refused outright."""
    if isinstance(move.reply, Refused) and not move.sent:
        return True
    return world[TOLD].phase in OPERATIONS[type(move.event)].phases and not _conflicts(move, world[TOLD])


@CLAIMS.always_step()
def failure_is_reported(move: Step, world: World) -> bool:
    """A call that fails, runs out of time or is cancelled is never answered with success."""
    if move.waits or isinstance(move.reply, Refused) or not isinstance(move.call, (*REQUESTS, LeaseExpired)):
        return True
    return not (fails(move) or isinstance(move.event, TimedOut | Cancelled) or world[RESTORE_FAILURE])


@CLAIMS.always_step(on=[kind for kind in REQUESTS if kind not in (Prepare, Renew, Commit, Resume)])
def overdue_request_does_no_work(move: Step, _: World) -> bool:
    """An overdue restore, retire, forget or release starts no job and does not succeed."""
    return not move.call.overdue or not (move.reply == Done() or jobs_started(move))
