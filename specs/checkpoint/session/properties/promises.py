"""What one agent session promises, whatever surrounds it. Each spec names its session instance `session`."""

from fsm import AlwaysStep, Move, SometimesStep, World
from specs.checkpoint.session import events as ev
from specs.checkpoint.session.properties.history import sent
from specs.checkpoint.session.state import AT_BOUNDARY, Activation, Phase, Session, blocks, snapshot

STOPPED = (Phase.PARKED, Phase.TURNING, Phase.FAILED)
NO_SESSION = (Phase.ABSENT, Phase.ENDING)


def is_ended_on_purpose(move: Move[Session]) -> bool:
    """A retire, or a caller that gives up on a /run which is in no step."""
    if isinstance(move.event, ev.Failed):
        return move.before.phase is not Phase.REPLAY_STEP
    return isinstance(move.event, ev.Retire)


def stays_parked(move: Move[Session], _: World) -> bool:
    before = move.before
    if not before.closed or before.phase not in STOPPED or before.restart or is_ended_on_purpose(move):
        return True
    return move.after.phase is before.phase and move.after.next is before.next


def activation_waits(move: Move[Session], _: World) -> bool:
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


def is_frozen(move: Move[Session], world: World) -> bool:
    return isinstance(move.event, ev.ModelFailed) or never_blocks_again(move, world)


def has_single_owner(move: Move[Session], _: World) -> bool:
    event, before, after = move.event, move.before, move.after
    is_reply = isinstance(event, ev.ModelReplied)
    if (event.caller.attempt if is_reply else event.attempt) == before.attempt or before.phase in NO_SESSION:
        return True
    untouched = (after.phase, after.activation, snapshot(after)) == (before.phase, before.activation, snapshot(before))
    return untouched and (is_reply or not move.sent)


def shuts_out_marked(move: Move[Session], _: World) -> bool:
    return move.event.attempt > move.before.mark or not (move.sent or move.waits)


def retires_completely(move: Move[Session], _: World) -> bool:
    if move.before.phase is Phase.RETIRING:
        if isinstance(move.event, ev.Export):
            return move.reply is None
        return isinstance(move.event, ev.Stopped) or (blocks(move.after) and not sent(move, ev.Stop))
    return not sent(move, ev.Stop) or blocks(move.after)


def parks_late_reply(move: Move[Session], _: World) -> bool:
    return move.before.closed and move.after.activation is Activation.HOLDING and move.before.held is None


STAYS_PARKED = AlwaysStep(
    "stays-parked",
    "A /run stopped at a boundary does not move until admission opens, unless it is a restart, cancelled or retired.",
    stays_parked,
    of="session",
)
LATE_REPLY_WAITS = AlwaysStep(
    "late-reply-waits",
    "While admission is closed, an activation neither calls the model nor takes in a reply; a failing call aside.",
    activation_waits,
    of="session",
)
FROZEN = AlwaysStep(
    "frozen",
    "While admission is closed a session does not become a blocker, "
    "provided that no model call fails and nobody cancels or retires it.",
    is_frozen,
    of="session",
)
SINGLE_OWNER = AlwaysStep(
    "single-owner",
    "No request or model reply of another attempt reads or alters a session.",
    has_single_owner,
    of="session",
    on=(ev.Run, ev.Invoke, ev.Rejoin, ev.ModelReplied),
)
MARKED_STARTS_NOTHING = AlwaysStep(
    "marked-attempt-starts-nothing",
    "A request of a retired or replaced attempt starts no run and no model call, even when its session has gone.",
    shuts_out_marked,
    of="session",
    on=(ev.Run, ev.Invoke),
)
RETIRE_COMPLETE = AlwaysStep(
    "retiring-stays-tracked",
    "A session that is being retired is cancelled once, is not exported, and blocks until it has stopped.",
    retires_completely,
    of="session",
)
LATE_REPLY_PARKED = SometimesStep(
    "late-reply-parked",
    "A model reply arrives while admission is closed, and is parked.",
    parks_late_reply,
    of="session",
    on=ev.ModelReplied,
)
