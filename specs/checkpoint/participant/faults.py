"""Mistakes in the participant's rows."""

from attrs import evolve

from fsm import ANY, Fault, Row, change, drop, insert
from specs.checkpoint.participant import outputs as out
from specs.checkpoint.participant import state as does
from specs.checkpoint.participant.commands import Unmark
from specs.checkpoint.participant.events import Forget, Prepare, Renew, Restore, Retire, TimedOut
from specs.checkpoint.participant.replies import Done
from specs.checkpoint.participant.state import Participant
from specs.checkpoint.participant.surroundings import ROLLOUT
from specs.checkpoint.participant.table import LOCK, OPEN, PARTICIPANT, RUNNING, STOP, TOO_LATE, start_of


def _open_only(p: Participant, _: object) -> Participant:
    return evolve(p, admitting=True)


def _reopen_while_writing(p: Participant, event: object) -> Participant:
    return evolve(does.reopen(p, event), write=p.write) if p.write is RUNNING else does.reopen(p, event)


def _overwrite_lease(p: Participant, event: Renew) -> Participant:
    return evolve(p, lease=event.deadline + p.grace)


def _fence_newest_only(p: Participant, event: object) -> Participant:
    return does.fence_active(evolve(p, fence=()), event)


def _marks_in_time(p: Participant, event: Retire) -> object:
    return None if event.overdue else out.marks(p, event)


def _unmark_retired(_: Participant, __: object) -> Unmark:
    return Unmark(ROLLOUT)


def _stop_timer(p: Participant, _: object) -> Participant:
    return evolve(p, lease=None)


def _has_timer(p: Participant, _: object) -> bool:
    return p.lease is not None


PREPARE_REPORTS_OPEN_PHASE = Fault(
    "prepare-reports-open-phase",
    "A prepare that wakes after its checkpoint has ended reports the phase of whichever one is open.",
    change(PARTICIPANT, "prepare finds its id ended", reply=out.current_phase),
    breaks="prepare-reports-own-phase",
)
ABORT_FORGETS_UNSEEN_ID = Fault(
    "abort-forgets-unseen-id",
    "A resume that overtakes its prepare does not fence the id.",
    change(PARTICIPANT, "resume fences unseen id", then=()),
    breaks="ended-stays-ended",
)
EXPIRY_DOES_NOT_FENCE = Fault(
    "expiry-does-not-fence",
    "A lease that runs out reopens admission, but leaves its id usable.",
    change(PARTICIPANT, "lease expires", then=does.reopen),
    breaks="ended-stays-ended",
)
COMMIT_SKIPS_FENCE = Fault(
    "commit-skips-fence",
    "A commit does not consult the fence, so its controller is not told that the checkpoint has ended.",
    change(PARTICIPANT, "refuse ended id", event=(Prepare, Renew, Restore)),
    breaks="ended-id-is-stale",
)
FAILED_CLOSE_STAYS_CLOSED = Fault(
    "failed-close-stays-closed",
    "A prepare whose closing raises leaves admission closed.",
    change(PARTICIPANT, "prepare cannot close", then=does.close, send=()),
    breaks="phase-matches-admission",
)
EXPIRY_STAYS_CLOSED = Fault(
    "expiry-stays-closed",
    "A lease that runs out ends the checkpoint, but does not open admission.",
    change(PARTICIPANT, "lease expires", then=(does.fence_active, does.reopen, does.close), send=STOP),
    breaks="phase-matches-admission",
)
PREPARE_SENDS_NO_CLOSE = Fault(
    "prepare-sends-no-close",
    "A prepare takes admission to be closed, but never tells the server to close it.",
    change(PARTICIPANT, "prepare closes admission", send=()),
    breaks="commands-match-state",
)
PREPARE_TRUSTS_ITS_WAKE_UP = Fault(
    "prepare-trusts-its-wake-up",
    "A prepare that has stopped waiting does not look at readiness again under the lock.",
    change(PARTICIPANT, "prepare succeeds", when=LOCK.is_free()),
    breaks="prepared-means-ready",
)
COMMIT_IGNORES_ID = Fault(
    "commit-ignores-id",
    "A commit under another id saves the checkpoint that is open.",
    change(PARTICIPANT, "refuse other id", event=(Prepare, Renew, Restore)),
    breaks="other-id-changes-nothing",
)

FENCE_KEEPS_ONE_ID = Fault(
    "fence-keeps-one-id",
    "A resume drops the earlier ids from the fence before it is full.",
    change(PARTICIPANT, "resume reopens", then=(_fence_newest_only, does.reopen)),
    breaks="ended-id-is-stale",
)
RENEW_SHRINKS_LEASE = Fault(
    "renew-shrinks-lease",
    "A delayed renew with an earlier deadline shortens the lease.",
    change(PARTICIPANT, "renew extends the lease", then=_overwrite_lease),
    breaks="lease-is-kept",
)
TIMER_IGNORES_RENEWAL = Fault(
    "timer-ignores-renewal",
    "The timer does not look again at a lease that was extended while it waited for the lock.",
    drop(PARTICIPANT, "timer finds lease extended"),
    breaks="lease-is-kept",
)

LEASE_NEVER_EXPIRES = Fault(
    "lease-never-expires",
    "Nothing reopens a participant whose controller has vanished.",
    change(PARTICIPANT, "lease expires", to=None, then=(), send=()),
    breaks="eventually-open",
)
EXPIRY_GIVES_UP = Fault(
    "expiry-gives-up",
    "The timer tries to reopen once only.",
    [
        change(PARTICIPANT, "expiry cannot open", then=(does.stop_commit, _stop_timer)),
        change(PARTICIPANT, "timer finds lease extended", unless=_has_timer),
    ],
    breaks="eventually-open",
)
PREPARE_IGNORES_DEADLINE = Fault(
    "prepare-ignores-deadline",
    "A prepare waits for readiness however long that takes.",
    change(PARTICIPANT, "prepare runs out of time", when=does.is_ready),
    breaks="every-prepare-is-answered",
)

LOST_READINESS_IS_RETRYABLE = Fault(
    "lost-readiness-is-retryable",
    "A commit that finds blockers may be retried, and then saves a later cut than the other participants.",
    change(PARTICIPANT, "commit finds blockers", then=does.extend),
    breaks="one-cut",
)
RETRY_EXPORTS_AGAIN = Fault(
    "retry-exports-again",
    "A retried commit takes a second export.",
    change(PARTICIPANT, "commit reuses the export", send=start_of("commit starts the export")),
    breaks="one-cut",
)
RETRY_CHANGES_ARGUMENTS = Fault(
    "retry-changes-arguments",
    "A retried commit may name another directory or scope, and succeeds although nothing was saved there.",
    drop(PARTICIPANT, "refuse changed retry"),
    breaks="commit-reports-own-save",
)
WRITE_OUTLIVES_ABORT = Fault(
    "write-outlives-abort",
    "A resume does not stop the write of a commit that timed out.",
    change(PARTICIPANT, "resume reopens", then=(does.fence_active, _reopen_while_writing), send=OPEN),
    breaks="no-manifest-after-end",
)
EXPIRY_SENDS_NO_STOP = Fault(
    "expiry-sends-no-stop",
    "A lease that runs out forgets the jobs of a commit that timed out, but does not stop them.",
    change(PARTICIPANT, "lease expires", send=OPEN),
    breaks="commands-match-state",
)
CLEANUP_OUTLIVES_ABORT = Fault(
    "cleanup-outlives-abort",
    "A resume does not wait for a running cleanup, which can then delete a fresh attempt.",
    drop(PARTICIPANT, "resume awaits the cleanup"),
    breaks="cleanup-ends-before-reopen",
)
SCOPE_MAY_NAME_RESTART = Fault(
    "scope-may-name-restart",
    "A commit accepts a scope with an episode that this participant cannot save.",
    drop(PARTICIPANT, "refuse restart in scope"),
    breaks="no-restart-is-exported",
)

FAILED_RESTORE_STAYS_CLOSED = Fault(
    "failed-restore-stays-closed",
    "A restore that fails after closing leaves admission closed, with no lease to open it.",
    change(PARTICIPANT, "failed restore reopens", then=(does.recover, LOCK.release()), send=()),
    breaks="phase-matches-admission",
)
TIMEOUT_OPENS_OVER_INSTALL = Fault(
    "timeout-opens-over-install",
    "A restore that times out opens admission while its install still runs.",
    change(
        PARTICIPANT,
        "restore leaves its install",
        then=(*PARTICIPANT.row("restore leaves its install").then, _open_only),
        send=OPEN,
    ),
    breaks="install-is-unseen",
)
PREPARE_IGNORES_RECOVERY = Fault(
    "prepare-ignores-recovery",
    "A prepare opens a checkpoint while the install of a failed restore still runs.",
    drop(PARTICIPANT, "refuse prepare in recovery"),
    breaks="install-is-unseen",
)
RESTORE_OVERTAKES_INSTALL = Fault(
    "restore-overtakes-install",
    "A restore does not wait for the install of an earlier one.",
    drop(PARTICIPANT, "restore awaits old install"),
    breaks="one-install-at-a-time",
)
RETIRE_OVERTAKES_INSTALL = Fault(
    "retire-overtakes-install",
    "A retire does not wait for a running install, which then brings the episodes back.",
    drop(PARTICIPANT, "retire awaits the install"),
    breaks="retire-complete",
)
RESTORE_DOES_NOT_MARK = Fault(
    "restore-does-not-mark",
    "A restore leaves the saved attempt free to go on beside its replacement.",
    change(PARTICIPANT, "restore marks and reads", send=start_of("restore marks and reads")),
    breaks="restore-marks-its-scope",
)
RESTORE_REPLAYS_BLINDLY = Fault(
    "restore-replays-blindly",
    "A repeated restore gets the recorded reply although it names another directory.",
    change(PARTICIPANT, "replay restore", unless=()),
    breaks="restore-reports-own-install",
)

OVERDUE_RETIRE_DOES_NOT_MARK = Fault(
    "overdue-retire-does-not-mark",
    "A retire that is past its deadline sets no mark, so a late request recreates the episode.",
    change(PARTICIPANT, "retire marks and stops", send=(_marks_in_time, start_of("retire marks and stops"))),
    breaks="retired-stays-refused",
)
CUT_SHORT_RETIRE_UNMARKS = Fault(
    "cut-short-retire-unmarks",
    "A retire that times out takes its marks back, which revives the dying episode.",
    insert(
        PARTICIPANT,
        Row("retire gives up", TimedOut, when=LOCK.held_by(Retire), then=LOCK.release(), send=_unmark_retired,
            reply=TOO_LATE),
        before="request times out",
    ),
    breaks="retired-stays-refused",
)  # fmt: skip
CUT_SHORT_RETIRE_SUCCEEDS = Fault(
    "cut-short-retire-succeeds",
    "A retire that times out reports success while its episodes are still being stopped.",
    insert(
        PARTICIPANT,
        Row("retire gives up", TimedOut, when=LOCK.held_by(Retire), then=LOCK.release(), reply=Done()),
        before="request times out",
    ),
    breaks="retire-complete",
)
RETIRE_DURING_CHECKPOINT = Fault(
    "retire-during-checkpoint",
    "A retire is let in during a checkpoint, and holds the lock that the resume it needs is waiting for.",
    [
        change(PARTICIPANT, "refuse during a checkpoint", event=Forget),
        change(PARTICIPANT, "retire marks and stops", source=ANY),
    ],
    breaks="retire-can-finish",
)
