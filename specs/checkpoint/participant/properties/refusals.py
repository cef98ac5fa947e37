"""When a participant refuses a request, and with which code."""

from attrs import frozen

from fsm import AlwaysStep, Monitor, World
from specs.checkpoint.participant.commands import StartExport
from specs.checkpoint.participant.events import (
    Cancelled,
    Commit,
    Exported,
    FilesRead,
    Forget,
    LeaseExpired,
    Prepare,
    Release,
    Renew,
    Restore,
    Resume,
    Retire,
    TimedOut,
    Written,
)
from specs.checkpoint.participant.properties.history import Ids, Member, Step, flag, sends
from specs.checkpoint.participant.properties.witness import (
    EXPORT,
    INSTALL,
    Flag,
    Jobs,
    Told,
    fails,
    fails_to_reopen,
    jobs_started,
    opens,
)
from specs.checkpoint.participant.replies import Done, Error, Phase, Refused

IDLE, PREPARING, PREPARED, COMMITTED, RESTORED = Phase

# The phases in which a request makes sense, as a first try or as a repeat.
PHASES_OF: dict[type, tuple[Phase, ...]] = {
    Prepare: (IDLE, PREPARING, PREPARED, COMMITTED),
    Renew: (PREPARING, PREPARED, COMMITTED, RESTORED),
    Commit: (PREPARED, COMMITTED),
    Restore: (IDLE, RESTORED),
    Resume: tuple(Phase),
    Retire: (IDLE, RESTORED),
    Forget: (IDLE, RESTORED),
    Release: (IDLE,),
}
REQUESTS = tuple(PHASES_OF)


def export_spent(participant: Member) -> Flag:
    """The open checkpoint has had its one chance to export."""
    return flag(
        "export spent",
        participant,
        on=lambda move: sends(move, StartExport) or move.reply == Refused(Error.EXPORT_FAILED),
        off=opens,
    )


@frozen
class Evidence:
    """The monitors by which a refusal is judged."""

    ended: Ids
    told: Monitor[Told]
    jobs: Monitor[Jobs]
    spent: Flag
    unsettled: Flag
    failure: Monitor[str | None]

    def has_cause(self, error: Error, move: Step, world: World) -> bool:
        call, event = move.call, move.event
        match error:
            case Error.STALE_CHECKPOINT:
                return call.checkpoint_id in world[self.ended]
            case Error.CHECKPOINT_CONFLICT:
                return _conflicts(move, world[self.told])
            case Error.INVALID_PHASE:
                return world[self.told].phase not in PHASES_OF[type(call)]
            case Error.DEADLINE_EXCEEDED:
                return isinstance(event, TimedOut) or call.overdue is True
            case Error.EXPORT_FAILED if isinstance(event, Commit):
                usable = EXPORT in world[self.jobs].running | world[self.jobs].done
                return not usable and (world[self.spent] or not move.before.ready)
            case Error.EXPORT_FAILED:
                return isinstance(event, Exported) and fails(move)
            case Error.RESTART_IN_SCOPE:
                return isinstance(call, Commit) and any(each.key in move.before.restarts for each in call.scope or ())
            case Error.RECOVERY_PENDING:
                return isinstance(call, Prepare) and world[self.unsettled]
            case Error.INVALID_CHECKPOINT_STATE:
                return isinstance(event, Written | FilesRead) and fails(move)
            case Error.RETIRE_INCOMPLETE:
                return isinstance(call, Forget) and fails(move)
            case Error.CHECKPOINT_ERROR if isinstance(call, Resume):
                return fails_to_reopen(move) and world[self.unsettled]
            case Error.CHECKPOINT_ERROR:
                return world[self.failure] == INSTALL
            case Error.RAISED if isinstance(call, Resume | LeaseExpired):  # a job that they wait for is not theirs
                return fails_to_reopen(move)
            case Error.RAISED:
                return fails(move) or isinstance(event, Cancelled) or world[self.failure] is not None
        return False


def _conflicts(move: Step, now: Told) -> bool:
    call = move.call
    if now.checkpoint_id not in (None, call.checkpoint_id):
        return True
    is_retry = isinstance(call, Commit | Restore) and now.phase in PHASES_OF[type(call)]
    return is_retry and now.arguments not in (None, (call.directory, call.scope))


def refusal_is_honest(participant: Member, evidence: Evidence) -> AlwaysStep:
    def test(move: Step, world: World) -> bool:
        return not isinstance(move.reply, Refused) or evidence.has_cause(move.reply.error, move, world)

    return AlwaysStep("refusal-is-honest", "An error code is given only when its cause is true.", test, of=participant)


def misplaced_request_is_refused(participant: Member, told: Monitor[Told]) -> AlwaysStep:
    def test(move: Step, world: World) -> bool:
        if isinstance(move.reply, Refused) and not move.sent:
            return True
        return world[told].phase in PHASES_OF[type(move.event)] and not _conflicts(move, world[told])

    return AlwaysStep(
        "misplaced-request-is-refused",
        "A request in the wrong phase, or at odds with the open checkpoint's id or arguments, is refused outright.",
        test,
        of=participant,
        on=[kind for kind in REQUESTS if kind is not Resume],  # a resume of an ended id succeeds at any time
    )


def failure_is_reported(participant: Member, failure: Monitor[str | None]) -> AlwaysStep:
    def test(move: Step, world: World) -> bool:
        if move.waits or isinstance(move.reply, Refused) or not isinstance(move.call, (*REQUESTS, LeaseExpired)):
            return True
        return not (fails(move) or isinstance(move.event, TimedOut | Cancelled) or world[failure])

    sentence = "A call that fails, runs out of time or is cancelled is never answered with success."
    return AlwaysStep("failure-is-reported", sentence, test, of=participant)


def overdue_request_does_no_work(participant: Member) -> AlwaysStep:
    def test(move: Step, _: World) -> bool:
        return not move.call.overdue or not (move.reply == Done() or jobs_started(move))

    sentence = "An overdue restore, retire, forget or release starts no job and does not succeed."
    on = (Restore, Retire, Forget, Release)
    return AlwaysStep("overdue-request-does-no-work", sentence, test, of=participant, on=on)
