"""What a caller may conclude from a participant's answers."""

from fsm import Monitor, Own, World
from specs.checkpoint.participant.events import (
    Cancelled,
    Commit,
    DeadlinePassed,
    LeaseExpired,
    LockRegained,
    Prepare,
    Restore,
    Resume,
    SetReady,
    Status,
)
from specs.checkpoint.participant.properties.claims import Claims
from specs.checkpoint.participant.properties.history import ENDED_IDS, SUBJECT, Step, flag
from specs.checkpoint.participant.properties.operations import OPERATIONS, REQUESTS
from specs.checkpoint.participant.properties.witness import (
    CALL_UNDER_WAY,
    EPISODES_HELD,
    RESTORE_UNSETTLED,
    TOLD,
    Told,
    fails,
    fails_to_reopen,
    opens,
)
from specs.checkpoint.participant.replies import Phase, PrepareReply, Refused, ResumeReply, StatusReply

CLAIMS = Claims(SUBJECT)

_REACHED_BY = {
    Prepare: (Phase.PREPARED, Phase.COMMITTED),
    Commit: (Phase.COMMITTED,),
    Restore: (Phase.RESTORED,),
}


@CLAIMS.always_step()
def reply_fits_request(move: Step, _: World) -> bool:
    """A request gets the reply of its own operation, or an error."""
    operation = OPERATIONS.get(type(move.call))
    return operation is None or bool(move.waits) or isinstance(move.reply, (operation.success, Refused))


@CLAIMS.always_step(on=Status)
def status_is_true(move: Step, world: World) -> bool:
    """Status shows the id and the phase that callers have been told of, with a lease unless it is idle."""
    reply, now = move.reply, world[TOLD]
    if not isinstance(reply, StatusReply) or (reply.lease is None) != (now.phase is Phase.IDLE):
        return False
    return (reply.checkpoint_id, reply.phase) == (now.checkpoint_id, now.phase)


@CLAIMS.always_step()
def repeat_is_replayed(move: Step, world: World) -> bool:
    """A repeat of a prepare, commit or restore that has succeeded gets the recorded reply, and nothing else does."""
    call, recorded = move.call, getattr(move.reply, "recorded", False)
    if not isinstance(move.event, Prepare | Commit | Restore):
        return not recorded
    now = world[TOLD]
    repeats = now.checkpoint_id == call.checkpoint_id and now.phase in _REACHED_BY[type(call)]
    if repeats and (isinstance(call, Prepare) or now.arguments == (call.directory, call.scope)):
        return recorded and not move.sent
    return not recorded


@CLAIMS.always_step(on=LockRegained)
def prepare_reports_progress(move: Step, world: World) -> bool:
    """A prepare that has waited says how far its checkpoint has got, and is left preparing only by a blocker."""
    now, ready = world[TOLD], move.before.ready
    phase = now.phase if now.checkpoint_id == move.call.checkpoint_id else Phase.IDLE
    return bool(move.reply == PrepareReply(Phase.PREPARED if phase is Phase.PREPARING and ready else phase, ready))


def unblocks_prepare(move: Step) -> bool:
    return isinstance(move.event, DeadlinePassed | Cancelled) or move.event == SetReady(True) or opens(move)


def blocks_prepare(move: Step) -> bool:
    return isinstance(move.event, Prepare) and bool(move.waits) and not (move.event.overdue or move.before.ready)


# A prepare has had a blocker, time left and an open checkpoint ever since it came. One may wait at a time.
PREPARE_IS_BLOCKED = flag("prepare is blocked", SUBJECT, on=blocks_prepare, off=unblocks_prepare)


@CLAIMS.always_step(on=LockRegained)
def prepare_uses_its_time(_: Step, world: World) -> bool:
    """A prepare does not give up on its blockers before its deadline."""
    return not world[PREPARE_IS_BLOCKED]


def follow_restarts(keys: frozenset[str], move: Step) -> frozenset[str]:
    return keys | move.event.restarts if move.waits else frozenset()


def bears_on_restarts(move: Step) -> bool:
    return (isinstance(move.event, Prepare) and bool(move.waits)) or opens(move) or fails_to_reopen(move)


RESTARTS_NAMED = Monitor("restarts named", frozenset[str](), follow_restarts, of=SUBJECT, when=bears_on_restarts)


@CLAIMS.always
def restarts_are_exempt(world: World) -> bool:
    """A checkpoint passes over the episodes that its prepares have named as restarts, and no others."""
    return world[SUBJECT].noted == world[RESTARTS_NAMED]


@CLAIMS.always_step(on=Cancelled)
def cancelled_prepare_lets_go(move: Step, world: World) -> bool:
    """A cancelled prepare tries to open admission if, and only if, its own checkpoint is still preparing."""
    unfinished = world[TOLD] == Told(move.call.checkpoint_id, Phase.PREPARING)
    return unfinished == (opens(move) or fails(move))


@CLAIMS.always_step()
def resume_reports_its_effect(move: Step, world: World) -> bool:
    """After a resume only another checkpoint can hold episodes, and it says idempotent unless it let them go."""
    if not isinstance(move.reply, ResumeReply):
        return True
    if move.reply.idempotent:
        others = world[TOLD].checkpoint_id not in (None, move.call.checkpoint_id)
        return not move.sent and (others or not world[EPISODES_HELD])
    return world[EPISODES_HELD] and opens(move)


@CLAIMS.always_step(on=Resume)
def resume_is_safe_to_repeat(move: Step, world: World) -> bool:
    """A resume of an ended id succeeds at once, whatever is open, unless a failed restore awaits recovery."""
    excused = move.call.checkpoint_id not in world[ENDED_IDS] or world[RESTORE_UNSETTLED]
    return excused or move.reply == ResumeReply(idempotent=True)


@CLAIMS.always_step(on=(*REQUESTS, LeaseExpired, LockRegained, Cancelled, Own))
def one_request_at_a_time(_: Step, world: World) -> bool:
    """While a request other than a prepare is under way, no other is served but status."""
    return not world[CALL_UNDER_WAY]


@CLAIMS.always
def answer_frees_the_lock(world: World) -> bool:
    """No request is kept waiting for the lock once the one before it has been answered."""
    return world[CALL_UNDER_WAY] or world[SUBJECT].holder is None
