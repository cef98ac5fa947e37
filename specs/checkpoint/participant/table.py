"""The control plane of one checkpoint participant. The first row that matches wins, so this is the order of checks.

    idle --prepare--> preparing --ready--> prepared --commit--> committed        idle --restore--> restored

Admission is closed in every phase but idle. A resume, or the end of the lease, leads back to idle.
"""

# ruff: noqa: I001
from attrs import evolve

from fsm import ANY, Failure, Job, Lock, Own, Progress, Row, Table, Timer, steps
from specs.checkpoint.participant import commands as do
from specs.checkpoint.participant import outputs as out
from specs.checkpoint.participant.events import (
    Cancelled, CleanedUp, Close, Commit, DeadlinePassed, Discarded, Exported, FilesRead, Forget, Installed,
    LeaseExpired, LockRegained, Prepare, Release, Released, Renew, Reopen, Restore, Resume, Retire, Retired, SetReady,
    Status, TimedOut, Wake, Written,
)  # fmt: skip
from specs.checkpoint.participant.replies import (
    CommitReply, Done, Error, Phase, PrepareReply, Refused, RestoreReply, ResumeReply,
)  # fmt: skip
from specs.checkpoint.participant.state import (
    Participant, activate, await_recovery, close, extend, fence_active, fence_requested, is_active, is_fenced,
    is_overdue, is_ready, is_recovering, lease_is_due, may_be_retiring, names_a_restart, note_restarts,
    nothing_to_clean, other_arguments, pin, ready_or_ended, recover, reopen, set_ready, stop_commit,
)  # fmt: skip

IDLE, PREPARING, PREPARED, COMMITTED, RESTORED = Phase
NONE, RUNNING, ORPHANED, DONE, FAILED = Progress
SAVING = (PREPARING, PREPARED, COMMITTED)
CLOSED = (*SAVING, RESTORED)

STALE, CONFLICT = Refused(Error.STALE_CHECKPOINT), Refused(Error.CHECKPOINT_CONFLICT)
INVALID_PHASE, TOO_LATE = Refused(Error.INVALID_PHASE), Refused(Error.DEADLINE_EXCEEDED)
EXPORT_FAILED, BAD_FILES = Refused(Error.EXPORT_FAILED), Refused(Error.INVALID_CHECKPOINT_STATE)
RAISED, RESUMED = Refused(Error.RAISED), ResumeReply(idempotent=False)
CLOSE, OPEN, STOP = do.CloseAdmission(), do.OpenAdmission(), do.StopCommit()

Rows = list[Row[Participant]]

# fmt: off
LOCK = Lock("holder", exempt=(Status, SetReady, Wake, DeadlinePassed))

# These jobs are in the state, so they outlive a call that times out.
EXPORT = Job(do.StartExport, Exported, "export", fails=Failure(reply=EXPORT_FAILED), fails_for_good=True,
             reused="commit reuses the export")
WRITE = Job(do.StartWrite, Written, "write", fails=Failure(reply=BAD_FILES),
            reused="commit reuses the write", ends_late="late write publishes", fails_late="late write fails")
CLEANUP = Job(do.StartCleanup, CleanedUp, "cleanup", fails=Failure(reply=RAISED),
              reused="commit reuses the cleanup", ends_late="late cleanup ends", fails_late="late cleanup fails")
INSTALL = Job(do.StartInstall, Installed, "install",
              fails=Failure(then=await_recovery, wait=Reopen(Error.CHECKPOINT_ERROR)),
              times_out=Failure("restore leaves its install", then=await_recovery, reply=TOO_LATE),
              ends_late="late install ends", afterwards=Reopen())
# These end with their call: a retire or a release must not run on, into the next checkpoint.
READ = Job(do.StartRead, FilesRead, fails=Failure("restore finds bad files", reply=BAD_FILES))
DISCARD = Job(do.StartDiscard, Discarded, fails=Failure("discard fails", reply=RAISED))
RETIRE = Job(do.StartRetire, Retired, fails=Failure("retire fails", reply=RAISED))
RELEASE = Job(do.StartRelease, Released, fails=Failure("release fails", reply=RAISED))

# A commit or a restore that has succeeded is sent again. `steps` fills in the call, its phase and its reply.
_REPEAT: Rows = [
    Row("replay {it}",                  ANY, when=is_active, unless=other_arguments),
    Row("refuse changed {it}",          ANY, when=is_active, reply=CONFLICT),
]

# How a checkpoint ends, by a resume or by its lease. A cleanup must not run on, or it could delete fresh work.
_END: Rows = [
    Row("{it} awaits the cleanup",      ANY, PREPARED, when=CLEANUP.is_(RUNNING),
        wait=CLEANUP.before(Reopen(), "{it} sees cleanup end")),
    Row("{ends}",                       ANY, CLOSED, IDLE,      then=(fence_active, reopen), send=(STOP, OPEN),
        fails=Failure("{it} cannot open", then=stop_commit, reply=RAISED)),
    Row("{ends} at last",               Reopen, PREPARED, IDLE, then=(fence_active, reopen), send=(STOP, OPEN),
        fails=Failure("{it} cannot open at last", then=stop_commit, reply=RAISED)),
]

_ROWS: Rows = [
    Row("status",                       Status,   reply=out.status),
    Row("readiness changes",            SetReady, then=set_ready),

    # What prepare, renew, commit and restore check first. The rest of each has a block of its own below.
    Row("replay prepare",               Prepare, (PREPARED, COMMITTED), when=is_active,
        reply=PrepareReply(PREPARED, ready=True, recorded=True)),
    *steps(Commit,  _REPEAT, COMMITTED, it="commit",  reply=CommitReply(recorded=True)),
    *steps(Restore, _REPEAT, RESTORED,  it="restore", reply=RestoreReply(recorded=True)),
    Row("refuse ended id",              (Prepare, Renew, Commit, Restore), ANY,    when=is_fenced,   reply=STALE),
    Row("refuse other id",              (Prepare, Renew, Commit, Restore), CLOSED, unless=is_active, reply=CONFLICT),

    # A prepare is not in `steps`: it lets others in while it waits, so its checkpoint may have ended when it wakes.
    Row("refuse prepare after restore", Prepare, RESTORED,                 reply=INVALID_PHASE),
    Row("refuse prepare in recovery",   Prepare, IDLE, when=is_recovering, reply=Refused(Error.RECOVERY_PENDING)),
    Row("prepare closes admission",     Prepare, IDLE, PREPARING, then=(activate, extend, close, note_restarts),
        send=CLOSE, wait=out.readiness, fails=Failure("prepare cannot close", send=OPEN, reply=RAISED)),
    Row("prepare joins the wait",       Prepare, PREPARING, then=(extend, note_restarts), wait=out.readiness),
    Row("prepare stops waiting",        Wake,           when=ready_or_ended, wait=out.its_turn, hidden=True),
    Row("prepare runs out of time",     DeadlinePassed,                      wait=out.its_turn, hidden=True),
    Row("prepare finds its id ended",   LockRegained, ANY,                 unless=is_active, reply=out.idle),
    Row("prepare succeeds",             LockRegained, PREPARING, PREPARED, when=is_ready,    reply=out.current_phase),
    Row("prepare reports blockers",     LockRegained, PREPARING,                             reply=out.current_phase),
    Row("prepare finds its work done",  LockRegained, CLOSED,                                reply=out.current_phase),
    Row("cancelled prepare reopens",    Cancelled, PREPARING, IDLE, when=is_active, then=reopen, send=OPEN,
        reply=RAISED, fails=Failure("cancelled prepare cannot open", then=stop_commit, reply=RAISED)),
    Row("cancelled prepare leaves",     Cancelled, ANY, reply=RAISED),

    Row("refuse renew when idle",       Renew, IDLE,                reply=INVALID_PHASE),
    Row("renew extends the lease",      Renew, CLOSED, then=extend, reply=out.lease),

    *steps(Commit, [
        Row("refuse unprepared commit",     Commit, (IDLE, PREPARING, RESTORED),       reply=INVALID_PHASE),
        Row("refuse after failed export",   Commit, PREPARED, when=EXPORT.is_(FAILED), reply=EXPORT_FAILED),
        Row("commit finds blockers",        Commit, PREPARED, when=EXPORT.is_(NONE), unless=is_ready,
            then=(extend, EXPORT.becomes(FAILED)), reply=EXPORT_FAILED),
        Row("refuse restart in scope",      Commit, PREPARED, when=names_a_restart, then=extend,
            reply=Refused(Error.RESTART_IN_SCOPE)),
        Row("refuse changed retry",         Commit, PREPARED, when=other_arguments, then=extend, reply=CONFLICT),
        Row("commit starts the export",     Commit,    PREPARED, then=(extend, pin),               wait=EXPORT),
        Row("commit starts the write",      Exported,  PREPARED,                                   wait=WRITE),
        Row("commit succeeds",              Written,   PREPARED, COMMITTED, when=nothing_to_clean, reply=CommitReply()),
        Row("commit starts the cleanup",    Written,   PREPARED,                                   wait=CLEANUP),
        Row("commit succeeds, cleaned up",  CleanedUp, PREPARED, COMMITTED,                        reply=CommitReply()),
    ]),

    *steps(Restore, [
        Row("refuse restore when closed",   Restore, CLOSED, reply=INVALID_PHASE),
        Row("restore marks and reads",      Restore, IDLE, send=out.marks, wait=READ),
        Row("restore starts a discard",     FilesRead, IDLE, when=is_recovering,
            wait=INSTALL.before(DISCARD, "restore sees old install end", "restore awaits old install")),
        Row("restore is set to install",    (FilesRead, Discarded), IDLE, wait=Close()),
        Row("restore closes admission",     Close, IDLE, then=close, send=CLOSE, wait=INSTALL,
            fails=Failure("restore cannot close", then=(close, await_recovery, INSTALL.becomes(NONE)),
                          wait=Reopen(Error.RAISED))),
        Row("restore succeeds",             Installed, IDLE, RESTORED, then=(activate, extend, pin, recover),
            reply=RestoreReply()),
        Row("failed restore reopens",       Reopen, IDLE, then=(reopen, recover), send=OPEN, reply=out.restore_error,
            fails=Failure("failed restore cannot open", reply=out.restore_error)),
    ]),
    # The install of a restore that timed out has ended, with no call waiting for it.
    Row("recovery reopens",             (Reopen, Own), IDLE, when=INSTALL.is_(DONE), then=(reopen, recover), send=OPEN,
        hidden=True, fails=Failure("recovery cannot open", then=INSTALL.becomes(NONE))),

    *steps(Resume, [
        Row("resume takes on recovery",     Resume, IDLE, when=is_recovering,
            wait=INSTALL.before((Reopen(), TimedOut()), "resume sees install end")),
        Row("resume recovers",              Reopen, IDLE, then=(fence_requested, reopen, recover), send=OPEN,
            reply=RESUMED, fails=Failure("resume cannot recover", reply=Refused(Error.CHECKPOINT_ERROR))),
        Row("resume repeats",               Resume, ANY,    when=is_fenced,       reply=ResumeReply(idempotent=True)),
        Row("resume fences unseen id",      Resume, IDLE,   then=fence_requested, reply=ResumeReply(idempotent=True)),
        Row("refuse resume of other id",    Resume, CLOSED, unless=is_active,     reply=CONFLICT),
    ]),
    *steps(Resume, _END, it="resume", ends="resume reopens", reply=RESUMED),

    Row("timer finds no lease",         LeaseExpired, IDLE),
    Row("timer finds lease extended",   LeaseExpired, CLOSED, unless=lease_is_due),
    *steps(LeaseExpired, _END, it="expiry", ends="lease expires"),

    Row("refuse during a checkpoint",   (Retire, Forget), SAVING,                     reply=INVALID_PHASE),
    Row("refuse during other restore",  (Retire, Forget), RESTORED, unless=is_active, reply=CONFLICT),
    *steps(Retire, [
        Row("retire marks and stops",       Retire,  (IDLE, RESTORED), then=extend, send=out.marks,
            wait=INSTALL.before(RETIRE, "retire sees install end", "retire awaits the install")),
        Row("retire succeeds",              Retired, (IDLE, RESTORED), reply=Done()),
    ]),
    Row("forget is overdue",            Forget, (IDLE, RESTORED), when=is_overdue, then=extend, reply=TOO_LATE),
    Row("forget comes too soon",        Forget, (IDLE, RESTORED), when=may_be_retiring, maybe=True, then=extend,
        reply=Refused(Error.RETIRE_INCOMPLETE)),
    Row("forget removes marks",         Forget, (IDLE, RESTORED), then=extend, send=out.unmarks, reply=Done()),

    *steps(Release, [
        Row("refuse release when closed",   Release,  CLOSED, reply=INVALID_PHASE),
        Row("release starts deleting",      Release,  IDLE,   wait=RELEASE),
        Row("release succeeds",             Released, IDLE,   reply=Done()),
    ]),

    *steps(ANY, [Row("request times out", TimedOut, reply=TOO_LATE)]),
]
# fmt: on

PARTICIPANT: Table[Participant] = Table(
    "participant",
    Participant(),
    _ROWS,
    final=IDLE,
    total=True,
    commands=(do.CloseAdmission, do.OpenAdmission, do.StopCommit, do.Mark, do.Unmark),
    lock=LOCK,
    timer=Timer("lease", LeaseExpired),
    timeouts=(TimedOut, DeadlinePassed),
    cancellations=(Cancelled, TimedOut),
)

FAILURES = tuple(row.name for row in PARTICIPANT.rows if row.maybe)
CANCELLATIONS = tuple(row.name for row in PARTICIPANT.rows if Cancelled in row.event)


def start_of(row: str) -> object:
    """The command by which a row starts its job, for an edit that moves it."""
    return PARTICIPANT.row(row).send[-1]


def without(*rows: str) -> Table[Participant]:
    """The table of a participant to which these rows, such as FAILURES or CANCELLATIONS, never happen."""
    dropped = {PARTICIPANT.row(name).name for name in rows}
    return evolve(PARTICIPANT, rows=[row for row in PARTICIPANT.rows if row.name not in dropped])
