"""What a rollout is promised across checkpoints, crashes and restores."""

from typing import Any

from attrs import evolve, frozen

from fsm import Crashed, LeadsTo, Monitor, Move, Strong, Weak, World
from specs.checkpoint.deployment.driver import COMMITTING, PREPARING, Cut, Rollout, Setup
from specs.checkpoint.participant.properties.claims import Claims
from specs.checkpoint.session import events as ev
from specs.checkpoint.session.environment import PROGRESS as SESSION_STEPS
from specs.checkpoint.session.environment import TASK
from specs.checkpoint.session.state import Record, Session, Stage
from specs.checkpoint.session.table import GONE, LIVE


@frozen
class Generated:
    """Whether the agent has taken in a reply: by now, by the open checkpoint's cut, and by the published one's.

    It is kept apart from the records, so that a record which leaves the reply out is found out.
    """

    now: bool = False
    at_cut: bool = False
    published: bool = False


def bears_on_reply(move: Move[Any]) -> bool:
    if move.instance == "driver":
        return move.row in ("publish", "abort", "give up", "all leases end", "hear the end")
    if isinstance(move.event, ev.ModelReplied | ev.WakeActivation):
        return move.after.retained is not None and move.before.retained is None
    return isinstance(move.event, ev.Failed | ev.Export | Crashed)


def follow_reply(seen: Generated, move: Move[Any]) -> Generated:
    if move.instance == "driver":
        published = {"publish": seen.at_cut, "hear the end": False}.get(move.row, seen.published)
        return Generated(seen.now, False, published)
    if isinstance(move.event, Crashed):
        return Generated(seen.published, False, seen.published)
    if isinstance(move.event, ev.Export):
        return evolve(seen, at_cut=seen.now and not move.before.restart)
    return evolve(seen, now=not isinstance(move.event, ev.Failed))


GENERATED = Monitor("generated", Generated(), follow_reply, of=("session", "driver"), when=bears_on_reply)
# Once the agent's lease has ended, its session no longer shows what was saved. Only a widened driver lets that happen.
MOVED_ON = Monitor(
    "moved on", False, lambda was, move: move.after.phase is COMMITTING and (was or "agent" in move.after.astray),
    of="driver", when=lambda move: move.before.phase is COMMITTING,
)  # fmt: skip
OF_RECOVERY = Claims("session")


def never_generates_again(move: Move[Session], world: World) -> bool:
    return not any(isinstance(command, ev.CallModel) for command in move.sent) or not world[GENERATED].now


@OF_RECOVERY.always_step()
def no_redo(move: Move[Session], world: World) -> bool:
    """A reply that the agent took in, in this process or before the published cut, is not generated again, provided
    that no step has failed since, the episode is no restart, and its /run has not ended.
    """
    return never_generates_again(move, world) or move.before.phase in GONE


@OF_RECOVERY.always_step(on=(ev.Failed, ev.Run, ev.Install))
def no_loss(move: Move[Session], _: World) -> bool:
    """No server refuses a rollout, before or after a restore: it fails only if the network or the model fails it."""
    if isinstance(move.event, ev.Failed):
        return not isinstance(move.event.error, ev.Refused)
    if isinstance(move.event, ev.Run) and (move.event.body != TASK or move.reply == ev.ALREADY_RUNNING):
        return True  # a /run with another body was sent by mistake, and the rollout's own may have come second
    return move.reply is None


@OF_RECOVERY.always_step(on=ev.Export)
def no_loss_at_export(move: Move[Session], _: World) -> bool:
    """Every session but a restart is exported under its own attempt, claimed or not."""
    if move.reply is not None:
        return bool(move.reply.attempt == move.before.attempt)
    return move.before.phase not in LIVE or move.before.restart


@OF_RECOVERY.always
def one_cut(world: World) -> bool:
    """A saved episode is no restart, and the resources server saves the session that its boundary needs, provided that
    the agent is prepared first.
    """
    driver = world["driver"]
    if driver.phase is not COMMITTING or not isinstance(saved := driver.agent_cut, Record):
        return True
    if world["session"].restart and not world[MOVED_ON]:
        return False
    if saved.episode is None or saved.episode.next not in (Stage.MODEL, Stage.VERIFY):
        return True
    return driver.resources_cut in (Cut.PENDING, saved.attempt) or world["setup"].phase is Setup.SKIP_VERIFY


@OF_RECOVERY.sometimes_step(on=ev.Invoke)
def saved_reply_reused(move: Move[Session], _: World) -> bool:
    """A replacement is given the reply that was saved for its predecessor."""
    return move.row == "reuse reply" and move.event.caller.name == "/run" and move.before.caller is None


@OF_RECOVERY.sometimes_step(on=ev.Export)
def unclaimed_saved_again(move: Move[Session], _: World) -> bool:
    """Restored state is saved again before its replacement has come."""
    return move.before.unclaimed and move.reply is not None


# Checkpoints may come without end, so whatever a closed admission holds up needs strong fairness.
DRIVER_STEPS = (
    "restore", "start from input", "prepare agent", "prepare resources", "all prepared", "commit agent",
    "commit resources", "publish", "resume resources", "resume agent", "resume model",
)  # fmt: skip
FAIR = (
    Weak("setup"),
    Weak("driver", *DRIVER_STEPS),
    Strong("driver", "send /run"),
    Strong("session", *SESSION_STEPS),
    Strong("model", "admit waiter", "release reply", "hold reply", "send reply"),
    Strong("resources"),
    Weak("session"),
    Weak("shell"),
    Weak("loopback"),
    Weak("line"),
)

PROGRESS = LeadsTo(
    "progress",
    "A prepare ends without needing an abort, provided that every admitted request is served.",
    lambda world: world["driver"].phase in PREPARING,
    lambda world: world["driver"].phase not in PREPARING,
    fair=FAIR,
)
ROLLOUT_FINISHES = LeadsTo(
    "rollout-finishes",
    "Once crashes and failures stop, the rollout ends, even if checkpoints never do.",
    lambda world: world["driver"].rollout is not Rollout.ENDED,
    lambda world: world["driver"].rollout is Rollout.ENDED,
    fair=FAIR,
)
# A widened driver may leave servers closed. Once failures stop, their leases open them all.
LEASES_END = (Strong("driver", "all leases end"),)
