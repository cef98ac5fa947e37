"""What a participant does not promise, though one might think so, and the change that would make it true."""

from attrs import evolve

from fsm import AlwaysStep, Gap, LeadsTo, Monitor, Row, World, change, insert
from specs.checkpoint.participant import outputs as out
from specs.checkpoint.participant import state as does
from specs.checkpoint.participant.commands import Mark, StartCleanup, StartInstall
from specs.checkpoint.participant.events import (
    CleanedUp,
    Close,
    Commit,
    Forget,
    Prepare,
    Release,
    Renew,
    Reopen,
    Restore,
    Resume,
    Retire,
)
from specs.checkpoint.participant.properties.history import Ids, Member, Step, flag, goes_idle, ids_that, sends
from specs.checkpoint.participant.properties.liveness import Condition, deadlines_pass, reopens
from specs.checkpoint.participant.properties.promises import IdsIn, never_closes
from specs.checkpoint.participant.properties.restore import install_ends
from specs.checkpoint.participant.replies import Done, Error, PrepareReply, Refused
from specs.checkpoint.participant.state import Participant
from specs.checkpoint.participant.table import DONE, IDLE, INSTALL, LOCK, ORPHANED, PARTICIPANT, start_of


def fence_is_bounded(participant: Member, ended: IdsIn) -> Gap:
    def make_room(p: Participant, _: object) -> Participant:
        return evolve(p, fence_size=max(p.fence_size, len(p.fence) + 1))

    fencing = [row for row in participant.table.rows if {does.fence_active, does.fence_requested} & set(row.then)]
    sentence = "An id that has ended in this process never closes admission again."
    return Gap(
        never_closes("ended-for-good", sentence, participant, ended),
        because="The fence holds the last 64 ids, and resumes of unseen ids count. Once an id has fallen off, a "
        "delayed prepare of it closes admission, and other ids conflict until its lease runs out. A restart empties "
        "the fence, with the same effect.",
        remedy="Never evict: an id costs a few bytes for each checkpoint. To cover restarts too, which this change "
        "does not, the fence has to be stored.",
        fix=[change(PARTICIPANT, row.name, then=(make_room, *row.then)) for row in fencing],
    )


def reopened_ids(participant: Member) -> Ids:
    return ids_that("reopened", participant, goes_idle)


def cancelled_prepare_does_not_fence(participant: Member, reopened: Ids) -> Gap:
    sentence = "Once admission has reopened after an id, that id never closes it again."
    return Gap(
        never_closes("one-closure-per-id", sentence, participant, lambda world: world[reopened]),
        because="A prepare that is cancelled reopens without fencing, even if a duplicate of it still waits. "
        "Episodes run, the noted restarts are lost, and a retry closes admission again under the same id. The "
        "duplicate compares only ids, so it reports on the second closure.",
        remedy="Fence the id when a cancelled prepare reopens. A controller whose connection drops must then go on "
        "with a new id. A cancelled duplicate still aborts a healthy prepare. A failed close or restore also reopens "
        "without fencing, which this spec leaves out and the change does not cover.",
        fix=change(PARTICIPANT, "cancelled prepare reopens", then=(does.fence_active, does.reopen)),
    )


def prepare_is_replayed_blindly(participant: Member) -> Gap:
    def test(move: Step, _: World) -> bool:
        if not isinstance(move.reply, PrepareReply):
            return True
        p = move.after
        current = (move.reply.phase, move.reply.ready) == (p.phase, p.ready)
        return current and p.lease is not None and p.lease >= move.event.deadline + p.grace

    sentence = "A repeated prepare reports the phase and readiness as they are now, and extends the lease."
    return Gap(
        AlwaysStep("repeated-prepare-is-current", sentence, test, of=participant, on=Prepare),
        because="A prepare that reached prepared is recorded, and a repeat gets that record. It says prepared and "
        "ready after a commit, or after readiness was lost. It ignores new restarts and does not extend the lease, so "
        "repeating a prepare does not keep a checkpoint alive.",
        remedy="Do not record prepares. Answer a repeat with the current phase and report, and extend the lease. A "
        "controller that repeats a prepare after committing must then accept committed.",
        fix=change(PARTICIPANT, "replay prepare", then=(does.extend, does.note_restarts), reply=out.current_phase),
    )


def aborted_ids(participant: Member) -> Ids:
    def conflicts(move: Step) -> bool:
        return isinstance(move.event, Resume) and move.reply == Refused(Error.CHECKPOINT_CONFLICT)

    return ids_that("abort refused", participant, conflicts)


def conflicting_resume_does_not_fence(participant: Member, ended: Ids, aborted: Ids) -> Gap:
    sentence = "An id whose resume has reached the participant never closes admission afterwards."
    return Gap(
        never_closes("abort-is-final", sentence, participant, lambda world: world[ended] | world[aborted]),
        because="A resume that arrives while another checkpoint is open is refused as a conflict, and its id is "
        "not fenced. When that checkpoint has ended, the delayed prepare of the aborted id closes admission until its "
        "lease runs out.",
        remedy="Fence the id of the resume before refusing it. The open checkpoint is not touched.",
        fix=change(PARTICIPANT, "refuse resume of other id", then=does.fence_requested),
    )


def housekeeping_ignores_fence(participant: Member, ended: Ids) -> Gap:
    def test(move: Step, world: World) -> bool:
        return not move.sent or move.event.checkpoint_id not in world[ended]

    sentence = "A retire, forget or release under an ended id changes no mark and deletes nothing."
    return Gap(
        AlwaysStep("ended-id-changes-nothing", sentence, test, of=participant, on=(Retire, Forget, Release)),
        because="Retire, forget and release do not consult the fence, so nothing can shut out a delayed copy. A "
        "late forget erases a newer mark, a late retire leaves a mark that nobody removes, and a late release deletes "
        "what a checkpoint published since then needs.",
        remedy="Refuse all three as stale when their id is fenced. The controller must then send each under an id "
        "that has not ended, and resume that id once it has the reply. A copy that comes before that resume is still "
        "obeyed. The retire that undoes a failed restore needs a new id too, since a lease may have ended the "
        "restore's. Neither is checked.",
        fix=change(PARTICIPANT, "refuse ended id", event=(Prepare, Renew, Commit, Restore, Retire, Forget, Release)),
    )


def restore_has_marked(participant: Member) -> Monitor[bool]:
    return flag(
        "restore has marked",
        participant,
        on=lambda move: isinstance(move.call, Restore) and sends(move, Mark),
        off=lambda move: isinstance(move.call, Restore) and move.reply is not None,
    )


def restore_marks_first(participant: Member, marked: Monitor[bool]) -> Gap:
    def test(move: Step, world: World) -> bool:
        failed = isinstance(move.call, Restore) and isinstance(move.reply, Refused)
        return not (failed and (world[marked] or sends(move, Mark)))

    def marks(p: Participant, _: object) -> list[Mark]:
        return [Mark(episode) for episode in sorted(p.scope or ())]

    return Gap(
        AlwaysStep("failed-restore-marks-nothing", "A restore that fails has marked no attempt.", test, of=participant),
        because="A restore marks its scope before it reads the files. A stray one that reaches a busy, idle "
        "participant fails, because it is overdue, its files are bad or sessions are live, yet the running attempts "
        "in its scope are refused from then on.",
        remedy="Mark when the install has succeeded, while admission is still closed. After a failed restore the "
        "controller's retire of the replacements marks the saved attempts too.",
        fix=[
            change(PARTICIPANT, "restore marks and reads", send=start_of("restore marks and reads")),
            change(PARTICIPANT, "restore succeeds", send=marks),
        ],
    )


def recovery_has_no_timer(participant: Member, abandoned: Condition) -> Gap:
    sentence = "Without a controller admission opens, given that jobs end and that opening does not fail for ever."
    due = INSTALL.becomes(DONE)
    return Gap(
        reopens("recovery-is-retried", sentence, participant, abandoned, lambda _: False),
        because="After a failed restore, admission is opened once. If that fails and the controller is gone, the "
        "participant stays idle and closed: it has no lease, so no timer tries again. An install that hangs has the "
        "same effect.",
        remedy="Keep trying to open while recovery is pending, as the lease timer does. This does not help against an "
        "install that never ends.",
        fix=[
            change(PARTICIPANT, "recovery cannot open", then=()),
            change(PARTICIPANT, "failed restore cannot open", then=(due, LOCK.release())),
        ],
    )


def leftovers(participant: Member) -> Monitor[bool]:
    return flag(
        "leftovers",
        participant,
        on=lambda move: install_ends(move) and move.before.install is ORPHANED,
        off=lambda move: isinstance(move.event, CleanedUp) or (isinstance(move.call, Retire) and move.reply == Done()),
    )


def retry_meets_own_install(participant: Member, left: Monitor[bool]) -> Gap:
    def test(move: Step, world: World) -> bool:
        return not (sends(move, StartInstall) and world[left])

    sentence = "No install starts on top of what a restore that timed out has installed."
    cleaned = Row[Participant](
        "restore has deleted leftovers", CleanedUp, IDLE, when=LOCK.held_by(Restore), wait=Close()
    )
    return Gap(
        AlwaysStep("restore-can-be-retried", sentence, test, of=participant),
        because="When a restore times out and its install then succeeds, the sessions stay. A retry needs a "
        "process with no sessions, so it gets checkpoint_error until someone retires them.",
        remedy="Once its files are verified, let a restore delete all unclaimed state, as a commit's cleanup does, "
        "and wait for that to end before it installs. The change takes that deletion to succeed; a real one needs the "
        "request's deadline, or it can hold the lock for ever.",
        fix=[
            change(PARTICIPANT, "restore is set to install", send=StartCleanup(frozenset()), wait=CleanedUp()),
            insert(PARTICIPANT, cleaned, before="restore closes admission"),
        ],
    )


def closing_has_no_deadline(participant: Member) -> Gap:
    return Gap(
        LeadsTo(
            "lock-is-released",
            "The lock is released in the end, even if closing admission hangs.",
            lambda world: world[participant].holder is not None,
            lambda world: world[participant].holder is None,
            fair=deadlines_pass(participant),
        ),
        because="Closing admission runs under the lock with no deadline. If it hangs, no resume and no lease "
        "timer gets the lock again. The trace shows a restore; a prepare closes in the same way, and a reopen waits "
        "without limit for a manifest that is being published.",
        remedy="Give closing the request's deadline, and treat running out like any other failure to close. The "
        "change is checked for a restore only.",
        fix=change(PARTICIPANT, "restore is set to install", wait=(Close(), Reopen(Error.DEADLINE_EXCEEDED))),
    )
