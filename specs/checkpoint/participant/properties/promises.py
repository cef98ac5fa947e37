"""What any participant promises about its phase, its fence and its lease."""

from collections.abc import Callable, Collection

from fsm import Always, AlwaysStep, SometimesStep, World
from specs.checkpoint.participant.events import (
    Commit,
    Forget,
    LeaseExpired,
    LockRegained,
    Prepare,
    Renew,
    Restore,
    Resume,
    Retire,
)
from specs.checkpoint.participant.properties.claims import Claims
from specs.checkpoint.participant.properties.history import ENDED_IDS, SUBJECT, Member, Step, closes, goes_idle
from specs.checkpoint.participant.properties.refusals import EXPORT_SPENT
from specs.checkpoint.participant.properties.witness import EPISODES_HELD, JOBS, RESTORE_UNSETTLED, SAVE, TOLD
from specs.checkpoint.participant.replies import Error, Phase, PrepareReply, Refused, RenewReply, RestoreReply
from specs.checkpoint.participant.state import Participant

CLAIMS = Claims(SUBJECT)

IdsIn = Callable[[World], Collection[str]]

_PASSED_THROUGH = {
    Phase.IDLE: (),
    Phase.PREPARING: (Phase.PREPARING,),
    Phase.PREPARED: (Phase.PREPARING, Phase.PREPARED),
    Phase.COMMITTED: (Phase.PREPARING, Phase.PREPARED, Phase.COMMITTED),
    Phase.RESTORED: (Phase.RESTORED,),
}


def prepare_reports_own_phase(*participants: Member) -> AlwaysStep:
    def test(move: Step, _: World) -> bool:
        if not isinstance(move.reply, PrepareReply) or move.reply.phase is Phase.IDLE:
            return True
        own = move.after.checkpoint_id == move.call.checkpoint_id
        return own and move.reply.phase in _PASSED_THROUGH[move.after.phase]

    return AlwaysStep(
        "prepare-reports-own-phase",
        "A prepare answers idle, or else its own checkpoint is the active one and has reached the phase it reports.",
        test,
        of=participants,
        on=(Prepare, LockRegained),
    )


def phase_matches_admission(*participants: Member) -> Always:
    def matches(p: Participant) -> bool:
        if p.phase is not Phase.IDLE:
            return not p.admitting
        return p.admitting or p.recovering or isinstance(p.holder, Restore)

    return Always(
        "phase-matches-admission",
        "Admission is closed in every phase but idle, and open in idle unless a restore is under way or recovering.",
        lambda world: all(matches(world[each]) for each in participants),
    )


@CLAIMS.always
def commands_match_state(world: World) -> bool:
    """By the commands sent, episodes are held just while a checkpoint is open or a restore is unsettled, and no export
    or write outlives its checkpoint.
    """
    # The other properties read `admitting`, but episodes feel only what the server has been told.
    p = world[SUBJECT]
    if p.admitting == world[EPISODES_HELD]:
        return False
    if p.phase is not Phase.IDLE:
        return world[EPISODES_HELD]
    return world[EPISODES_HELD] == world[RESTORE_UNSETTLED] and not world[JOBS].running & SAVE


@CLAIMS.always_step()
def prepared_means_ready(move: Step, _: World) -> bool:
    """A participant becomes prepared only at a moment when nothing blocks it."""
    return move.after.phase is not Phase.PREPARED or move.before.phase is Phase.PREPARED or move.after.ready


@CLAIMS.always_step()
def other_id_changes_nothing(move: Step, _: World) -> bool:
    """A request under another id starts nothing, and leaves the open checkpoint's phase and lease alone."""
    if not isinstance(move.call, Prepare | Renew | Commit | Restore | Resume):
        return True
    before, after = move.before, move.after
    if before.checkpoint_id in (None, move.call.checkpoint_id):
        return True
    same = (before.phase, before.checkpoint_id, before.lease) == (after.phase, after.checkpoint_id, after.lease)
    return same and not move.sent


def prepare_wakes_under_another(*participants: Member) -> SometimesStep:
    def test(move: Step, _: World) -> bool:
        return move.before.phase is Phase.PREPARED and move.before.checkpoint_id != move.event.checkpoint_id

    return SometimesStep(
        "prepare-wakes-under-another",
        "A prepare wakes while another checkpoint is prepared.",
        test,
        of=participants,
        on=LockRegained,
    )


def never_closes(name: str, sentence: str, participant: Member, ids: IdsIn) -> AlwaysStep:
    def test(move: Step, world: World) -> bool:
        return not (isinstance(move.call, Prepare | Restore) and closes(move) and move.call.checkpoint_id in ids(world))

    return AlwaysStep(name, sentence, test, of=participant)


def all_ended(world: World) -> Collection[str]:
    return world[ENDED_IDS]


def ended_stays_ended(ended: IdsIn = all_ended) -> AlwaysStep:
    sentence = "An id that a resume or the lease has ended never closes admission again, while the fence holds it."
    return never_closes("ended-stays-ended", sentence, SUBJECT, ended)


def ended_id_is_stale(ended: IdsIn = all_ended) -> AlwaysStep:
    def test(move: Step, world: World) -> bool:
        return move.reply == Refused(Error.STALE_CHECKPOINT) or move.event.checkpoint_id not in ended(world)

    return AlwaysStep(
        "ended-id-is-stale",
        "A prepare, renew, commit or restore of an ended id is refused as stale, while the fence holds it.",
        test,
        of=SUBJECT,
        on=(Prepare, Renew, Commit, Restore),
    )


@CLAIMS.always_step()
def lease_is_kept(move: Step, _: World) -> bool:
    """A lease covers each renew and waiting prepare, never shrinks, and does not expire before its time."""
    before, after = move.before.lease, move.after.lease
    if isinstance(move.call, LeaseExpired) and goes_idle(move):
        return move.call.now is None or (before is not None and move.call.now >= before)
    if isinstance(move.reply, RenewReply) or (isinstance(move.event, Prepare) and move.waits):
        return after is not None and after >= max(before or 0.0, move.event.deadline + move.after.grace)
    return move.after.phase is Phase.IDLE or (after is not None and after >= (before or 0.0))


def is_work(move: Step, world: World) -> bool:
    if isinstance(move.event, Commit) and world[TOLD].phase is Phase.PREPARED:
        return not (move.reply == Refused(Error.EXPORT_FAILED) and world[EXPORT_SPENT])
    return isinstance(move.event, Retire | Forget) and world[TOLD].phase is Phase.RESTORED


@CLAIMS.always_step()
def work_extends_lease(move: Step, world: World) -> bool:
    """The lease covers a restore, each retire or forget under it, and each try at a commit that may yet succeed."""
    own = is_work(move, world) and world[TOLD].checkpoint_id == move.call.checkpoint_id
    if not own and move.reply != RestoreReply():
        return True
    return move.after.lease is not None and move.after.lease >= move.call.deadline + move.after.grace


def reaches(name: str, sentence: str, row: str) -> SometimesStep:
    """The goal that a row fires."""
    on = SUBJECT.table.row(row).event
    return SometimesStep(name, sentence, lambda move, _: move.row == row, of=SUBJECT, on=on)
