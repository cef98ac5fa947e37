"""The control plane of one checkpoint participant. Row order is the protocol's order of checks.

A shell that runs these rows owns the clock, the lock and the jobs, and decides nothing. Its contract:

- **Lock.** Hold one lock around every event but Status, SetReady, Wake and DeadlinePassed. Keep it for as long as
  `state.holder` is set: until then no row takes another request. Set a request's `overdue` once it has the lock.
- **Data plane.** Keep `ready` true to the data plane, by SetReady or by assignment, and set `restarts` before a
  Commit. Episodes whose keys are in `noted` neither block nor are exported. `admitting` mirrors admission.
- **Commands.** Carry out `move.sent` in order. A `Start` command begins a job, which outlives its request. Mark
  and Unmark go to the table MARK of that rollout.
- **Waits.** `move.waits[0]` is the ordinary way on. If it is the `ends_with` of a job, send it when the latest such
  job has ended, which may be at once. Send Wake again on each change, until a row takes it. Send any other event at
  once. If the deadline comes first, send DeadlinePassed or TimedOut, whichever is listed. If the caller goes away,
  send Cancelled or TimedOut, whichever is listed; a prepare that waits for LockRegained may simply be dropped.
- **Jobs left behind.** Whenever a job ends, also take the lock and, if it is still the latest of its kind and was
  not stopped, send its event once more; after Installed, send Reopen() too. Ignore those that no row takes.
- **Failures** are the `maybe` rows, and at most one fits: it is the first of `PARTICIPANT.moves(state, event)`.
  Take it for the event of a job that failed. If a command raises, go back to the state before the move, and take
  it in place of that move. Where no `maybe` row fits, the failure does not matter. Error.RAISED means: raise it.
- **Lease.** Send LeaseExpired(now) when the clock reaches `state.lease`. Allow its wait 30 seconds, and if it is
  refused, send it again 30 seconds later.
- **Recorded results.** Keep the body of the reply that enters prepared, committed or restored, and give that body
  again for a reply of the same type that is `recorded`.
"""

# ruff: noqa: I001
from attrs import evolve

from fsm import ANY, Own, Row, Table
from specs.checkpoint.participant import outputs as out
from specs.checkpoint.participant.commands import (
    COMMANDS, CloseAdmission, OpenAdmission, StartDiscard, StartInstall, StopCommit,
)  # fmt: skip
from specs.checkpoint.participant.events import (
    Cancelled, CleanedUp, Close, Commit, DeadlinePassed, Discarded, Exported, FilesRead, Forget, Installed,
    LeaseExpired, LockRegained, Prepare, Release, Released, Renew, Reopen, Restore, Resume, Retire, Retired, SetReady,
    Status, TimedOut, Wake, Written,
)  # fmt: skip
from specs.checkpoint.participant.outputs import timed
from specs.checkpoint.participant.replies import (
    CommitReply, Done, Error, Phase, PrepareReply, Refused, RestoreReply, ResumeReply,
)  # fmt: skip
from specs.checkpoint.participant.state import (
    Job, Participant, activate, await_recovery, close, extend, fence_active, fence_requested, held_by, is_active,
    is_fenced, is_overdue, is_ready, is_recovering, job, job_is, lease_is_due, lock, lock_is_free, names_a_restart,
    note_restarts, nothing_to_clean, other_arguments, pin, ready_or_ended, recover, reopen, set_ready, stop_commit,
    unlock, waits_for_lock,
)  # fmt: skip

IDLE, PREPARING, PREPARED, COMMITTED, RESTORED = Phase
NONE, RUNNING, ORPHANED, DONE, FAILED = Job
SAVING = (PREPARING, PREPARED, COMMITTED)
CLOSED = (*SAVING, RESTORED)

STALE, CONFLICT = Refused(Error.STALE_CHECKPOINT), Refused(Error.CHECKPOINT_CONFLICT)
INVALID_PHASE, TOO_LATE = Refused(Error.INVALID_PHASE), Refused(Error.DEADLINE_EXCEEDED)
EXPORT_FAILED, BAD_FILES = Refused(Error.EXPORT_FAILED), Refused(Error.INVALID_CHECKPOINT_STATE)
RAISED = Refused(Error.RAISED)

CLOSE, OPEN = CloseAdmission(), OpenAdmission()
STOP_AND_OPEN = (StopCommit(), OPEN)
INSTALL = (CLOSE, StartInstall())

Rows = list[Row[Participant]]


def _locked(*rows: Row[Participant]) -> Rows:
    """These rows have to take the lock. While another request holds it, their events wait."""
    return [evolve(row, when=(lock_is_free, *row.when)) for row in rows]


def _holding(kind: type, *rows: Row[Participant]) -> Rows:
    """These rows go on with a request that holds the lock. The row that answers it lets the lock go."""
    return [
        evolve(row, when=(held_by(kind), *row.when), then=row.then + (() if row.wait else (unlock,)),
               hidden=bool(row.wait))
        for row in rows
    ]  # fmt: skip


# fmt: off
_UNLOCKED: Rows = [
    Row("status",                   Status,   reply=out.status),
    Row("readiness changes",        SetReady, then=set_ready),
]

_SHARED_CHECKS = _locked(
    Row("replay prepare",           Prepare, (PREPARED, COMMITTED), when=is_active,
        reply=PrepareReply(PREPARED, ready=True, recorded=True)),
    Row("replay commit",            Commit,  COMMITTED, when=is_active, unless=other_arguments,
        reply=CommitReply(recorded=True)),
    Row("replay restore",           Restore, RESTORED,  when=is_active, unless=other_arguments,
        reply=RestoreReply(recorded=True)),
    Row("refuse changed commit",    Commit,  COMMITTED, when=is_active, reply=CONFLICT),
    Row("refuse changed restore",   Restore, RESTORED,  when=is_active, reply=CONFLICT),
    Row("refuse ended id",          (Prepare, Renew, Commit, Restore), ANY,    when=is_fenced,   reply=STALE),
    Row("refuse other id",          (Prepare, Renew, Commit, Restore), CLOSED, unless=is_active, reply=CONFLICT),
)

_PREPARE = [
    *_locked(
        Row("refuse prepare after restore",  Prepare, RESTORED,                 reply=INVALID_PHASE),
        Row("refuse prepare in recovery",    Prepare, IDLE, when=is_recovering, reply=Refused(Error.RECOVERY_PENDING)),
        Row("prepare cannot close",          Prepare, IDLE, maybe=True,         send=OPEN, reply=RAISED),
        Row("prepare closes admission",      Prepare, IDLE, PREPARING,
            then=(activate, extend, close, note_restarts), send=CLOSE, wait=out.readiness),
        Row("prepare joins the wait",        Prepare, PREPARING, then=(extend, note_restarts), wait=out.readiness),
    ),
    Row("prepare stops waiting",             Wake,           when=ready_or_ended, wait=out.the_lock, hidden=True),
    Row("prepare runs out of time",          DeadlinePassed,                      wait=out.the_lock, hidden=True),
    *_locked(
        Row("prepare finds its id ended",    LockRegained, ANY,                 unless=is_active, reply=out.idle),
        Row("prepare succeeds",              LockRegained, PREPARING, PREPARED, when=is_ready, reply=out.current_phase),
        Row("prepare reports blockers",      LockRegained, PREPARING,           reply=out.current_phase),
        Row("prepare finds its work done",   LockRegained, CLOSED,              reply=out.current_phase),
        Row("cancelled prepare cannot open", Cancelled, PREPARING,       when=is_active, maybe=True,
            then=stop_commit, reply=RAISED),
        Row("cancelled prepare reopens",     Cancelled, PREPARING, IDLE, when=is_active,
            then=reopen, send=OPEN, reply=RAISED),
        Row("cancelled prepare leaves",      Cancelled, ANY, reply=RAISED),
    ),
]

_RENEW = _locked(
    Row("refuse renew when idle",   Renew, IDLE,                reply=INVALID_PHASE),
    Row("renew extends the lease",  Renew, CLOSED, then=extend, reply=out.lease),
)

_COMMIT = [
    *_locked(
        Row("refuse unprepared commit",   Commit, (IDLE, PREPARING, RESTORED),               reply=INVALID_PHASE),
        Row("refuse after failed export", Commit, PREPARED, when=job_is("export", FAILED),   reply=EXPORT_FAILED),
        Row("commit finds blockers",      Commit, PREPARED, when=job_is("export", NONE), unless=is_ready,
            then=(extend, job("export", FAILED)), reply=EXPORT_FAILED),
        Row("refuse restart in scope",    Commit, PREPARED, when=names_a_restart,
            then=extend, reply=Refused(Error.RESTART_IN_SCOPE)),
        Row("refuse changed retry",       Commit, PREPARED, when=other_arguments, then=extend, reply=CONFLICT),
        Row("commit starts the export",   Commit, PREPARED, when=job_is("export", NONE),
            then=(extend, pin, lock, job("export", RUNNING)), send=out.start_export, wait=timed(Exported)),
        Row("commit reuses the export",   Commit, PREPARED, then=(extend, lock), wait=timed(Exported)),
    ),
    *_holding(
        Commit,
        Row("export fails",               Exported, PREPARED, when=job_is("export", RUNNING), maybe=True,
            then=job("export", FAILED), reply=EXPORT_FAILED),
        Row("commit starts the write",    Exported, PREPARED, when=job_is("write", NONE),
            then=(job("export", DONE), job("write", RUNNING)), send=out.start_write, wait=timed(Written)),
        Row("commit reuses the write",    Exported, PREPARED, wait=timed(Written)),
        Row("write fails",                Written, PREPARED, when=job_is("write", RUNNING), maybe=True,
            then=job("write", NONE), reply=BAD_FILES),
        Row("commit succeeds",            Written, PREPARED, COMMITTED, when=nothing_to_clean,
            then=job("write", DONE), reply=CommitReply()),
        Row("commit starts the cleanup",  Written, PREPARED, when=job_is("cleanup", NONE),
            then=(job("write", DONE), job("cleanup", RUNNING)), send=out.start_cleanup, wait=timed(CleanedUp)),
        Row("commit reuses the cleanup",  Written, PREPARED, wait=timed(CleanedUp)),
        Row("cleanup fails",              CleanedUp, PREPARED, maybe=True, then=job("cleanup", NONE), reply=RAISED),
        Row("commit succeeds, cleaned up", CleanedUp, PREPARED, COMMITTED,
            then=job("cleanup", DONE), reply=CommitReply()),
    ),
]

_RESTORE = [
    *_locked(
        Row("refuse restore when closed", Restore, CLOSED, reply=INVALID_PHASE),
        Row("restore marks and reads",    Restore, IDLE,
            then=lock, send=(out.marks, out.start_read), wait=timed(FilesRead)),
    ),
    *_holding(
        Restore,
        Row("restore finds bad files",    FilesRead, IDLE, maybe=True, reply=BAD_FILES),
        Row("restore awaits old install", FilesRead, IDLE, when=job_is("install", ORPHANED), wait=timed(Installed)),
        Row("restore starts a discard",   FilesRead, IDLE, when=is_recovering,
            send=StartDiscard(), wait=timed(Discarded)),
        Row("restore sees old install end", Installed, IDLE, when=job_is("install", ORPHANED),
            then=job("install", DONE), send=StartDiscard(), wait=timed(Discarded)),
        Row("discard fails",              Discarded, IDLE, maybe=True, reply=RAISED),
        Row("restore is set to install",  (FilesRead, Discarded), IDLE, wait=Close()),
        Row("restore cannot close",       Close, IDLE, maybe=True,
            then=(close, await_recovery, job("install", NONE)), wait=Reopen(Error.RAISED)),
        Row("restore closes admission",   Close, IDLE,
            then=(close, job("install", RUNNING)), send=INSTALL, wait=timed(Installed)),
        Row("install fails",              Installed, IDLE, maybe=True,
            then=(await_recovery, job("install", NONE)), wait=Reopen(Error.CHECKPOINT_ERROR)),
        Row("restore succeeds",           Installed, IDLE, RESTORED,
            then=(activate, extend, pin, recover), reply=RestoreReply()),
        Row("restore leaves its install", TimedOut, IDLE, when=job_is("install", RUNNING),
            then=(await_recovery, job("install", ORPHANED)), reply=TOO_LATE),
        Row("failed restore cannot open", Reopen, IDLE, maybe=True,                      reply=out.restore_error),
        Row("failed restore reopens",     Reopen, IDLE, then=(reopen, recover), send=OPEN, reply=out.restore_error),
    ),
]

_RESUME = [
    *_locked(
        Row("resume takes on recovery",   Resume, IDLE, when=is_recovering, then=lock, wait=out.install_then_reopen),
        Row("resume repeats",             Resume, ANY,  when=is_fenced,       reply=ResumeReply(idempotent=True)),
        Row("resume fences unseen id",    Resume, IDLE, then=fence_requested, reply=ResumeReply(idempotent=True)),
        Row("refuse resume of other id",  Resume, CLOSED, unless=is_active,   reply=CONFLICT),
        Row("resume awaits the cleanup",  Resume, PREPARED, when=job_is("cleanup", RUNNING),
            then=lock, wait=timed(CleanedUp)),
        Row("resume cannot open",         Resume, CLOSED, maybe=True, then=stop_commit, reply=RAISED),
        Row("resume reopens",             Resume, CLOSED, IDLE,
            then=(fence_active, reopen), send=STOP_AND_OPEN, reply=ResumeReply(idempotent=False)),
    ),
    *_holding(
        Resume,
        Row("resume sees install end",    Installed, IDLE,     then=job("install", DONE), wait=timed(Reopen)),
        Row("resume sees cleanup end",    CleanedUp, PREPARED, then=job("cleanup", NONE), wait=Reopen()),
        Row("resume cannot recover",      Reopen, IDLE, maybe=True, reply=Refused(Error.CHECKPOINT_ERROR)),
        Row("resume recovers",            Reopen, IDLE,
            then=(fence_requested, reopen, recover), send=OPEN, reply=ResumeReply(idempotent=False)),
        Row("resume cannot open at last", Reopen, PREPARED, maybe=True, then=stop_commit, reply=RAISED),
        Row("resume reopens at last",     Reopen, PREPARED, IDLE,
            then=(fence_active, reopen), send=STOP_AND_OPEN, reply=ResumeReply(idempotent=False)),
    ),
]

_EXPIRY = [
    *_locked(
        Row("timer finds no lease",       LeaseExpired, IDLE),
        Row("timer finds lease extended", LeaseExpired, CLOSED, unless=lease_is_due),
        Row("expiry awaits the cleanup",  LeaseExpired, PREPARED, when=job_is("cleanup", RUNNING),
            then=lock, wait=timed(CleanedUp)),
        Row("expiry cannot open",         LeaseExpired, CLOSED, maybe=True, then=stop_commit, reply=RAISED),
        Row("lease expires",              LeaseExpired, CLOSED, IDLE, then=(fence_active, reopen), send=STOP_AND_OPEN),
    ),
    *_holding(
        LeaseExpired,
        Row("expiry sees cleanup end",    CleanedUp, PREPARED, then=job("cleanup", NONE), wait=Reopen()),
        Row("expiry cannot open at last", Reopen, PREPARED, maybe=True, then=stop_commit, reply=RAISED),
        Row("lease expires at last",      Reopen, PREPARED, IDLE, then=(fence_active, reopen), send=STOP_AND_OPEN),
    ),
]

_RETIRE = [
    *_locked(
        Row("refuse during a checkpoint", (Retire, Forget), SAVING,                     reply=INVALID_PHASE),
        Row("refuse during other restore", (Retire, Forget), RESTORED, unless=is_active, reply=CONFLICT),
        Row("retire awaits the install",  Retire, IDLE, when=job_is("install", ORPHANED),
            then=lock, send=out.marks, wait=timed(Installed)),
        Row("retire marks and stops",     Retire, (IDLE, RESTORED),
            then=(extend, lock), send=(out.marks, out.start_retire), wait=timed(Retired)),
        Row("forget is overdue",          Forget, (IDLE, RESTORED), when=is_overdue, then=extend, reply=TOO_LATE),
        Row("forget comes too soon",      Forget, (IDLE, RESTORED), maybe=True,
            then=extend, reply=Refused(Error.RETIRE_INCOMPLETE)),
        Row("forget removes marks",       Forget, (IDLE, RESTORED), then=extend, send=out.unmarks, reply=Done()),
        Row("refuse release when closed", Release, CLOSED, reply=INVALID_PHASE),
        Row("release starts deleting",    Release, IDLE,   then=lock, send=out.start_release, wait=timed(Released)),
    ),
    *_holding(
        Retire,
        Row("retire sees install end",    Installed, IDLE,
            then=job("install", DONE), send=out.start_retire, wait=timed(Retired)),
        Row("retire fails",               Retired, (IDLE, RESTORED), maybe=True, reply=RAISED),
        Row("retire succeeds",            Retired, (IDLE, RESTORED),             reply=Done()),
    ),
    *_holding(
        Release,
        Row("release fails",              Released, IDLE, maybe=True, reply=RAISED),
        Row("release succeeds",           Released, IDLE,             reply=Done()),
    ),
]

# A job whose request has timed out ends by itself: in a model as an Own step, in a shell by its event.
_LEFT_BEHIND = [
    Row("request times out",          TimedOut, unless=lock_is_free, then=unlock, reply=TOO_LATE),
    *_locked(
        Row("late write fails",       (Written, Own),   when=job_is("write", RUNNING), maybe=True,
            then=job("write", NONE), hidden=True),
        Row("late write publishes",   (Written, Own),   when=job_is("write", RUNNING),
            then=job("write", DONE), hidden=True),
        Row("late cleanup fails",     (CleanedUp, Own), when=job_is("cleanup", RUNNING), maybe=True,
            then=job("cleanup", NONE), hidden=True),
        Row("late cleanup ends",      (CleanedUp, Own), when=job_is("cleanup", RUNNING),
            then=job("cleanup", DONE), hidden=True),
        Row("late install ends",      (Installed, Own), when=job_is("install", ORPHANED),
            then=job("install", DONE), hidden=True),
        Row("recovery cannot open",   (Reopen, Own), IDLE, when=job_is("install", DONE), maybe=True,
            then=job("install", NONE), hidden=True),
        Row("recovery reopens",       (Reopen, Own), IDLE, when=job_is("install", DONE),
            then=(reopen, recover), send=OPEN, hidden=True),
    ),
]
# fmt: on

PARTICIPANT: Table[Participant] = Table(
    "participant",
    Participant(),
    [*_UNLOCKED, *_SHARED_CHECKS, *_PREPARE, *_RENEW, *_COMMIT, *_RESTORE, *_RESUME, *_EXPIRY, *_RETIRE, *_LEFT_BEHIND],
    final=IDLE,
    commands=COMMANDS,
    total=(Prepare, Renew, Commit, Restore, Resume, Retire, Forget, Release, Status, SetReady, LeaseExpired),
    busy=waits_for_lock,
)

FAILURES = tuple(row.name for row in PARTICIPANT.rows if row.maybe)
CANCELLATIONS = tuple(row.name for row in PARTICIPANT.rows if Cancelled in row.event)


def without(*rows: str) -> Table[Participant]:
    """The table of a participant to which these rows, such as FAILURES or CANCELLATIONS, never happen."""
    dropped = {PARTICIPANT.row(name).name for name in rows}
    return evolve(PARTICIPANT, rows=[row for row in PARTICIPANT.rows if row.name not in dropped])
