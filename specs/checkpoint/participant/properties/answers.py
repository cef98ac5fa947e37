"""What a caller may conclude from a participant's answers."""

from types import NoneType

from fsm import Always, AlwaysStep, Monitor, Own, World
from specs.checkpoint.participant.events import (
    Cancelled,
    Commit,
    DeadlinePassed,
    Forget,
    LeaseExpired,
    LockRegained,
    Prepare,
    Release,
    Renew,
    Restore,
    Resume,
    Retire,
    SetReady,
    Status,
)
from specs.checkpoint.participant.properties.history import Ids, Member, Step, flag
from specs.checkpoint.participant.properties.refusals import REQUESTS
from specs.checkpoint.participant.properties.witness import Flag, Told, fails, fails_to_reopen, opens
from specs.checkpoint.participant.replies import (
    CommitReply,
    Done,
    Phase,
    PrepareReply,
    Refused,
    RenewReply,
    RestoreReply,
    ResumeReply,
    StatusReply,
)

SUCCESS_OF: dict[type, type] = {
    Prepare: PrepareReply,
    Renew: RenewReply,
    Commit: CommitReply,
    Restore: RestoreReply,
    Resume: ResumeReply,
    Retire: Done,
    Forget: Done,
    Release: Done,
    LeaseExpired: NoneType,
}
_REACHED_BY = {
    Prepare: (Phase.PREPARED, Phase.COMMITTED),
    Commit: (Phase.COMMITTED,),
    Restore: (Phase.RESTORED,),
}


def reply_fits_request(participant: Member) -> AlwaysStep:
    def test(move: Step, _: World) -> bool:
        success = SUCCESS_OF.get(type(move.call))
        return success is None or bool(move.waits) or isinstance(move.reply, (success, Refused))

    sentence = "A request gets the reply of its own operation, or an error."
    return AlwaysStep("reply-fits-request", sentence, test, of=participant)


def status_is_true(participant: Member, told: Monitor[Told]) -> AlwaysStep:
    def test(move: Step, world: World) -> bool:
        reply, now = move.reply, world[told]
        if not isinstance(reply, StatusReply) or (reply.lease is None) != (now.phase is Phase.IDLE):
            return False
        return (reply.checkpoint_id, reply.phase) == (now.checkpoint_id, now.phase)

    sentence = "Status shows the id and the phase that callers have been told of, with a lease unless it is idle."
    return AlwaysStep("status-is-true", sentence, test, of=participant, on=Status)


def repeat_is_replayed(participant: Member, told: Monitor[Told]) -> AlwaysStep:
    def test(move: Step, world: World) -> bool:
        call, recorded = move.call, getattr(move.reply, "recorded", False)
        if not isinstance(move.event, Prepare | Commit | Restore):
            return not recorded
        now = world[told]
        repeats = now.checkpoint_id == call.checkpoint_id and now.phase in _REACHED_BY[type(call)]
        if repeats and (isinstance(call, Prepare) or now.arguments == (call.directory, call.scope)):
            return recorded and not move.sent
        return not recorded

    return AlwaysStep(
        "repeat-is-replayed",
        "A repeat of a prepare, commit or restore that has succeeded gets the recorded reply, and nothing else does.",
        test,
        of=participant,
    )


def prepare_reports_progress(participant: Member, told: Monitor[Told]) -> AlwaysStep:
    def test(move: Step, world: World) -> bool:
        now, ready = world[told], move.before.ready
        phase = now.phase if now.checkpoint_id == move.call.checkpoint_id else Phase.IDLE
        return bool(move.reply == PrepareReply(Phase.PREPARED if phase is Phase.PREPARING and ready else phase, ready))

    return AlwaysStep(
        "prepare-reports-progress",
        "A prepare that has waited says how far its checkpoint has got, and is left preparing only by a blocker.",
        test,
        of=participant,
        on=LockRegained,
    )


def prepare_is_blocked(participant: Member) -> Flag:
    """A prepare has had a blocker, time left and an open checkpoint ever since it came. One may wait at a time."""

    def is_over(move: Step) -> bool:
        return isinstance(move.event, DeadlinePassed | Cancelled) or move.event == SetReady(True) or opens(move)

    def begins(move: Step) -> bool:
        return isinstance(move.event, Prepare) and bool(move.waits) and not (move.event.overdue or move.before.ready)

    return flag("prepare is blocked", participant, on=begins, off=is_over)


def prepare_uses_its_time(participant: Member, blocked: Flag) -> AlwaysStep:
    sentence = "A prepare does not give up on its blockers before its deadline."
    return AlwaysStep("prepare-uses-its-time", sentence, lambda _, w: not w[blocked], of=participant, on=LockRegained)


def restarts_named(participant: Member) -> Monitor[frozenset[str]]:
    def update(keys: frozenset[str], move: Step) -> frozenset[str]:
        return keys | move.event.restarts if move.waits else frozenset()

    def is_news(move: Step) -> bool:
        return (isinstance(move.event, Prepare) and bool(move.waits)) or opens(move) or fails_to_reopen(move)

    return Monitor("restarts named", frozenset[str](), update, of=participant, when=is_news)


def restarts_are_exempt(participant: Member, named: Monitor[frozenset[str]]) -> Always:
    return Always(
        "restarts-are-exempt",
        "A checkpoint passes over the episodes that its prepares have named as restarts, and no others.",
        lambda world: world[participant].noted == world[named],
    )


def cancelled_prepare_lets_go(participant: Member, told: Monitor[Told]) -> AlwaysStep:
    def test(move: Step, world: World) -> bool:
        unfinished = world[told] == Told(move.call.checkpoint_id, Phase.PREPARING)
        return unfinished == (opens(move) or fails(move))

    sentence = "A cancelled prepare tries to open admission if, and only if, its own checkpoint is still preparing."
    return AlwaysStep("cancelled-prepare-lets-go", sentence, test, of=participant, on=Cancelled)


def resume_reports_its_effect(participant: Member, told: Monitor[Told], held: Flag) -> AlwaysStep:
    def test(move: Step, world: World) -> bool:
        if not isinstance(move.reply, ResumeReply):
            return True
        if move.reply.idempotent:
            others = world[told].checkpoint_id not in (None, move.call.checkpoint_id)
            return not move.sent and (others or not world[held])
        return world[held] and opens(move)

    return AlwaysStep(
        "resume-reports-its-effect",
        "After a resume only another checkpoint can hold episodes, and it says idempotent unless it let them go.",
        test,
        of=participant,
    )


def resume_is_safe_to_repeat(participant: Member, ended: Ids, unsettled: Flag) -> AlwaysStep:
    def test(move: Step, world: World) -> bool:
        excused = move.call.checkpoint_id not in world[ended] or world[unsettled]
        return excused or move.reply == ResumeReply(idempotent=True)

    sentence = "A resume of an ended id succeeds at once, whatever is open, unless a failed restore awaits recovery."
    return AlwaysStep("resume-is-safe-to-repeat", sentence, test, of=participant, on=Resume)


def one_request_at_a_time(participant: Member, under_way: Flag) -> AlwaysStep:
    return AlwaysStep(
        "one-request-at-a-time",
        "While a request other than a prepare is under way, no other is served but status.",
        lambda _, world: not world[under_way],
        of=participant,
        on=(*REQUESTS, LeaseExpired, LockRegained, Cancelled, Own),
    )


def answer_frees_the_lock(participant: Member, under_way: Flag) -> Always:
    return Always(
        "answer-frees-the-lock",
        "No request is kept waiting for the lock once the one before it has been answered.",
        lambda world: world[under_way] or world[participant].holder is None,
    )
