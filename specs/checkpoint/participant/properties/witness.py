"""What a witness knows who sees a participant's calls, replies, commands and failures, but none of its fields."""

from attrs import evolve, frozen

from fsm import Monitor, Own
from specs.checkpoint.participant import commands as do
from specs.checkpoint.participant.events import (
    Cancelled,
    Close,
    Commit,
    Episode,
    LeaseExpired,
    Prepare,
    Reopen,
    Request,
    Restore,
    Resume,
)
from specs.checkpoint.participant.properties.history import SUBJECT, Step, flag, sends
from specs.checkpoint.participant.replies import CommitReply, Phase, PrepareReply, RestoreReply
from specs.checkpoint.participant.table import FAILURES, PARTICIPANT


def fails(move: Step) -> bool:
    """A job or a command raised. A `maybe` row is how the model says so."""
    return move.row in FAILURES


def opens(move: Step) -> bool:
    return sends(move, do.OpenAdmission)


def fails_to_reopen(move: Step) -> bool:
    """A checkpoint was to end, and all was done for that but the opening, which raised."""
    ending = isinstance(move.call, Resume | LeaseExpired) or isinstance(move.event, Cancelled)
    return ending and fails(move) and job_that_ends(move) is None


def serves(move: Step) -> bool:
    """The move belongs to a call that keeps the lock while it waits."""
    return isinstance(move.call, Request | LeaseExpired) and not isinstance(move.call, Prepare)


CALL_UNDER_WAY = Monitor("under way", False, lambda _, move: bool(move.waits), of=SUBJECT, when=serves)


def may_have_closed(move: Step) -> bool:
    return sends(move, do.CloseAdmission) or (isinstance(move.event, Prepare | Close) and fails(move))


# Whether the server has been left with admission closed. A close that raises may have got half way.
EPISODES_HELD = flag("episodes held", SUBJECT, on=may_have_closed, off=opens)


# A restore got as far as closing admission, and since then none has succeeded and nothing has opened it.
RESTORE_UNSETTLED = flag(
    "restore unsettled",
    SUBJECT,
    on=lambda move: isinstance(move.event, Close),
    off=lambda move: opens(move) or isinstance(move.reply, RestoreReply),
)


# The step at which the restore that is under way has failed, until its caller is told.
RESTORE_FAILURE: Monitor[str | None] = Monitor(
    "restore failure",
    None,
    lambda _, move: type(move.event).__name__ if move.waits else None,
    of=SUBJECT,
    when=lambda move: isinstance(move.call, Restore) and (fails(move) or isinstance(move.event, Reopen)),
)


@frozen
class Told:
    """The open checkpoint, as its callers know it. `arguments` are those of its export or its restore."""

    checkpoint_id: str | None = None
    phase: Phase = Phase.IDLE
    arguments: tuple[str, frozenset[Episode] | None] | None = None


def tells_callers(move: Step) -> bool:
    if isinstance(move.call, Prepare):
        accepted = isinstance(move.event, Prepare) and bool(move.waits)
        return accepted or isinstance(move.reply, PrepareReply) or opens(move)
    succeeded = isinstance(move.call, Commit | Restore) and isinstance(move.reply, CommitReply | RestoreReply)
    return succeeded or opens(move) or sends(move, do.StartExport)


def follow_told(now: Told, move: Step) -> Told:
    call, reply = move.call, move.reply
    if opens(move):
        return Told()
    if isinstance(call, Prepare) and reply is None:
        return Told(call.checkpoint_id, Phase.PREPARING)
    if isinstance(reply, PrepareReply):
        return evolve(now, phase=reply.phase) if now == Told(call.checkpoint_id, Phase.PREPARING) else now
    return Told(call.checkpoint_id, reply.phase if reply else now.phase, (call.directory, call.scope))


TOLD = Monitor("told", Told(), follow_told, of=SUBJECT, when=tells_callers)


JOB = {job.start: job.end.__name__ for job in PARTICIPANT.jobs}  # Jobs go by the name of the event that ends them.
EXPORT, WRITE, CLEANUP, INSTALL = (
    JOB[kind] for kind in (do.StartExport, do.StartWrite, do.StartCleanup, do.StartInstall)
)
JOB_NAMES = frozenset(JOB.values())
SAVE = frozenset({EXPORT, WRITE})
_LASTING = SAVE | {CLEANUP, INSTALL}  # nobody comes back to the others once their request is answered


def job_that_ends(move: Step) -> str | None:
    """A job that was left behind ends as an Own step, which stands for its event."""
    kind = PARTICIPANT.row(move.row).event[0] if isinstance(move.event, Own) else type(move.event)
    return kind.__name__ if kind.__name__ in JOB_NAMES else None


def jobs_started(move: Step) -> frozenset[str]:
    return frozenset(JOB[type(command)] for command in move.sent if type(command) in JOB)


@frozen
class Jobs:
    """The jobs that the server has been told to start. Those that are `done` have succeeded, and are still of use."""

    running: frozenset[str] = frozenset()
    done: frozenset[str] = frozenset()

    def after(self, move: Step) -> "Jobs":
        running, done = self.running, self.done
        if (ended := job_that_ends(move)) in running:
            running, done = running - {ended}, done if fails(move) else done | {ended}
        if sends(move, do.StopCommit):
            running, done = running - SAVE, done if WRITE in done else done - SAVE
        started = jobs_started(move)
        running, done = running | started, frozenset() if opens(move) else done - started - {INSTALL}
        return Jobs(running & _LASTING, done & _LASTING) if serves(move) and not move.waits else Jobs(running, done)


def bears_on_jobs(move: Step) -> bool:
    resumed = serves(move) and not isinstance(move.event, Request | LeaseExpired)
    return resumed or bool(move.sent) or fails(move) or isinstance(move.event, Own)


JOBS = Monitor("jobs", Jobs(), Jobs.after, of=SUBJECT, when=bears_on_jobs)
COMMANDED = (EPISODES_HELD, RESTORE_UNSETTLED, JOBS)  # what the commands have done to the server
