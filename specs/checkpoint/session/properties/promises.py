"""What one agent session promises, whatever surrounds it. Each spec names its session instance `session`."""

from fsm import Move, World
from specs.checkpoint.participant.properties.claims import Claims
from specs.checkpoint.session import events as ev
from specs.checkpoint.session.properties.history import sent
from specs.checkpoint.session.state import AT_BOUNDARY, Activation, Phase, Session, blocks, snapshot

STOPPED = (Phase.PARKED, Phase.TURNING, Phase.FAILED)
NO_SESSION = (Phase.ABSENT, Phase.ENDING)

OF_SESSION = Claims("session")


def is_ended_on_purpose(move: Move[Session]) -> bool:
    """A retire, or a caller that gives up on a /run which is in no step."""
    if isinstance(move.event, ev.Failed):
        return move.before.phase is not Phase.REPLAY_STEP
    return isinstance(move.event, ev.Retire)


@OF_SESSION.always_step()
def stays_parked(move: Move[Session], _: World) -> bool:
    """A /run stopped at a boundary does not move until admission opens, unless it is a restart, cancelled or
    retired.
    """
    before = move.before
    if not before.closed or before.phase not in STOPPED or before.restart or is_ended_on_purpose(move):
        return True
    return move.after.phase is before.phase and move.after.next is before.next


@OF_SESSION.always_step()
def late_reply_waits(move: Move[Session], _: World) -> bool:
    """While admission is closed, an activation neither calls the model nor takes in a reply; a failing call aside."""
    before, after = move.before, move.after
    if not before.closed or before.activation not in AT_BOUNDARY or isinstance(move.event, ev.ModelFailed):
        return True
    if after.phase is Phase.ABSENT:
        return True
    if after.completed and not before.completed:
        return False
    return after.activation is before.activation or after.activation is Activation.HOLDING


def never_blocks_again(move: Move[Session], _: World) -> bool:
    return not move.before.closed or not blocks(move.after) or blocks(move.before) or is_ended_on_purpose(move)


@OF_SESSION.always_step()
def frozen(move: Move[Session], world: World) -> bool:
    """While admission is closed a session does not become a blocker, provided that no model call fails and nobody
    cancels or retires it.
    """
    return isinstance(move.event, ev.ModelFailed) or never_blocks_again(move, world)


@OF_SESSION.always_step(on=(ev.Run, ev.Invoke, ev.Rejoin, ev.ModelReplied))
def single_owner(move: Move[Session], _: World) -> bool:
    """No request or model reply of another attempt reads or alters a session."""
    event, before, after = move.event, move.before, move.after
    is_reply = isinstance(event, ev.ModelReplied)
    if (event.caller.attempt if is_reply else event.attempt) == before.attempt or before.phase in NO_SESSION:
        return True
    untouched = (after.phase, after.activation, snapshot(after)) == (before.phase, before.activation, snapshot(before))
    return untouched and (is_reply or not move.sent)


@OF_SESSION.always_step(on=(ev.Run, ev.Invoke))
def marked_attempt_starts_nothing(move: Move[Session], _: World) -> bool:
    """A request of a retired or replaced attempt starts no run and no model call, even when its session has gone."""
    return move.event.attempt > move.before.mark or not (move.sent or move.waits)


@OF_SESSION.always_step()
def retiring_stays_tracked(move: Move[Session], _: World) -> bool:
    """A session that is being retired is cancelled once, is not exported, and blocks until it has stopped."""
    if move.before.phase is Phase.RETIRING:
        if isinstance(move.event, ev.Export):
            return move.reply is None
        return isinstance(move.event, ev.Stopped) or (blocks(move.after) and not sent(move, ev.Stop))
    return not sent(move, ev.Stop) or blocks(move.after)


@OF_SESSION.sometimes_step(on=ev.ModelReplied)
def late_reply_parked(move: Move[Session], _: World) -> bool:
    """A model reply arrives while admission is closed, and is parked."""
    return move.before.closed and move.after.activation is Activation.HOLDING and move.before.held is None
