"""What any participant promises. Each function gives the property for the instances that it is passed."""

from fsm import Always, AlwaysStep, Instance, Move, SometimesStep, World
from specs.checkpoint.tables.participant_events import LockRegained, Prepare
from specs.checkpoint.tables.participant_replies import Phase, PrepareReply
from specs.checkpoint.tables.participant_state import Participant

Member = Instance[Participant]
Step = Move[Participant]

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
        return p.admitting or p.recovering or p.holder is not None

    return Always(
        "phase-matches-admission",
        "Admission is closed in every phase but idle, and open in idle unless a restore is under way or recovering.",
        lambda world: all(matches(world[each]) for each in participants),
    )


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
