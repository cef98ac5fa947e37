"""What the agent relies on in the model and resources participants."""

from fsm import AlwaysStep, Move, SometimesStep, World
from specs.checkpoint.tables import model, resources
from specs.checkpoint.tables.model import Cut, Deliver, Generation, Infer
from specs.checkpoint.tables.resources import Resources
from specs.checkpoint.tables.session_events import Seed

SAVED_CUT = Cut(0, "request", "saved prefix")


def infers(move: Move[Generation]) -> bool:
    return any(isinstance(command, Infer) for command in move.sent)


def holds_replies(move: Move[Generation], _: World) -> bool:
    replies = any(isinstance(command, Deliver) and command.response is not None for command in move.sent)
    return not (replies or infers(move)) or not move.before.closed


def prefix_fits(move: Move[Generation], _: World) -> bool:
    if move.before.phase is not model.RESTORED or move.after.phase is model.RESTORED:
        return True
    fits = (move.event.attempt, move.event.digest) == (SAVED_CUT.attempt + 1, SAVED_CUT.digest)
    return bool(move.after.prefix == (SAVED_CUT.prefix if fits else None))


def prefix_is_saved(move: Move[Generation], _: World) -> bool:
    call = move.before
    return call.prefix is None or bool(move.reply == Cut(call.attempt, call.digest, call.prefix))


def stays_ready(move: Move[Resources], _: World) -> bool:
    return not move.before.closed or move.after.inflight <= move.before.inflight


def serves_only_owner(move: Move[Resources], _: World) -> bool:
    if move.before.phase is not resources.BOUND or isinstance(move.call, Seed):
        return True
    return move.call.attempt == move.before.owner or not move.waits


OF_MODEL: list[AlwaysStep | SometimesStep] = [
    AlwaysStep(
        "model-holds-replies",
        "While it is closed, the model starts no call and sends no reply.",
        holds_replies,
        of="model",
    ),
    AlwaysStep(
        "marked-call-refused",
        "No call of a marked attempt starts to generate, even one that was already waiting.",
        lambda move, _: not infers(move) or move.after.attempt > move.before.mark,
        of="model",
    ),
    AlwaysStep(
        "prefix-fits-request",
        "A call continues from a restored prefix exactly if it is the replacement's, with the same request.",
        prefix_fits,
        of="model",
        on=model.Generate,
    ),
    AlwaysStep(
        "prefix-is-saved",
        "The newest prefix of an undelivered call is exported, and so is a restored one that no call has taken.",
        prefix_is_saved,
        of="model",
        on=model.ExportCut,
    ),
    SometimesStep(
        "prefix-reused",
        "A replacement's call continues from the saved prefix.",
        lambda move, _: Infer(SAVED_CUT.prefix) in move.sent,
        of="model",
    ),
]
OF_RESOURCES = [
    AlwaysStep(
        "resources-stay-ready",
        "While it is closed, the resources server admits no request that blocks a prepare.",
        stays_ready,
        of="resources",
    ),
    AlwaysStep(
        "only-owner-is-served",
        "A verification or a close is admitted to a session only for the attempt that owns it.",
        serves_only_owner,
        of="resources",
        on=resources.REQUEST,
    ),
]
