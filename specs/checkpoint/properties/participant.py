"""What any participant promises about its phase, its fence and its lease."""

from collections.abc import Callable, Collection

from fsm import Always, AlwaysStep, SometimesStep, World
from specs.checkpoint.properties.participant_history import Member, Step, closes, goes_idle, sends
from specs.checkpoint.tables.participant_commands import CloseAdmission, OpenAdmission, StopCommit
from specs.checkpoint.tables.participant_events import (
    Commit,
    LeaseExpired,
    LockRegained,
    Prepare,
    Renew,
    Restore,
    Resume,
)
from specs.checkpoint.tables.participant_replies import Error, Phase, PrepareReply, Refused, RenewReply
from specs.checkpoint.tables.participant_state import Job, Participant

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


def commands_match_state(participant: Member) -> AlwaysStep:
    """The other properties read the rows' fields, but a server does only what the commands tell it."""

    def test(move: Step, _: World) -> bool:
        before, after = move.before, move.after
        if move.row == "restore cannot close":  # it stands in for the move whose CloseAdmission raised
            return True
        switches = [each for each in move.sent if isinstance(each, CloseAdmission | OpenAdmission)]
        if after.admitting != (isinstance(switches[-1], OpenAdmission) if switches else before.admitting):
            return False
        dropped = goes_idle(move) and Job.RUNNING in (before.export, before.write) and after.write is not Job.RUNNING
        return not dropped or sends(move, StopCommit)

    sentence = "The shell is told whenever the rows close or open admission, or drop a running export or write."
    return AlwaysStep("commands-match-state", sentence, test, of=participant)


def prepared_means_ready(participant: Member) -> AlwaysStep:
    def test(move: Step, _: World) -> bool:
        return move.after.phase is not Phase.PREPARED or move.before.phase is Phase.PREPARED or move.after.ready

    sentence = "A participant becomes prepared only at a moment when nothing blocks it."
    return AlwaysStep("prepared-means-ready", sentence, test, of=participant)


def other_id_changes_nothing(participant: Member) -> AlwaysStep:
    def test(move: Step, _: World) -> bool:
        if not isinstance(move.call, Prepare | Renew | Commit | Restore | Resume):
            return True
        before, after = move.before, move.after
        if before.checkpoint_id in (None, move.call.checkpoint_id):
            return True
        same = (before.phase, before.checkpoint_id, before.lease) == (after.phase, after.checkpoint_id, after.lease)
        return same and not move.sent

    sentence = "A request under another id starts nothing, and leaves the open checkpoint's phase and lease alone."
    return AlwaysStep("other-id-changes-nothing", sentence, test, of=participant)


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


def ended_stays_ended(participant: Member, ended: IdsIn) -> AlwaysStep:
    sentence = "An id that a resume or the lease has ended never closes admission again, while the fence holds it."
    return never_closes("ended-stays-ended", sentence, participant, ended)


def ended_id_is_stale(participant: Member, ended: IdsIn) -> AlwaysStep:
    def test(move: Step, world: World) -> bool:
        return move.reply == Refused(Error.STALE_CHECKPOINT) or move.event.checkpoint_id not in ended(world)

    return AlwaysStep(
        "ended-id-is-stale",
        "A prepare, renew, commit or restore of an ended id is refused as stale, while the fence holds it.",
        test,
        of=participant,
        on=(Prepare, Renew, Commit, Restore),
    )


def lease_is_kept(participant: Member) -> AlwaysStep:
    def test(move: Step, _: World) -> bool:
        before, after = move.before.lease, move.after.lease
        if isinstance(move.event, LeaseExpired) and goes_idle(move):
            return move.event.now is None or (before is not None and move.event.now >= before)
        if isinstance(move.reply, RenewReply) or (isinstance(move.event, Prepare) and move.waits):
            return after is not None and after >= max(before or 0.0, move.event.deadline + move.after.grace)
        return move.after.phase is Phase.IDLE or (after is not None and after >= (before or 0.0))

    return AlwaysStep(
        "lease-is-kept",
        "A lease covers each renew and waiting prepare, never shrinks, and does not expire before its time.",
        test,
        of=participant,
    )


def reaches(name: str, sentence: str, participant: Member, row: str) -> SometimesStep:
    """The goal that a row fires."""
    on = participant.table.row(row).event
    return SometimesStep(name, sentence, lambda move, _: move.row == row, of=participant, on=on)
