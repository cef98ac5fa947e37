"""What the agent relies on in the model and resources participants."""

from attrs import evolve, frozen

from fsm import Environment, Monitor, Move, World
from fsm.properties import Property
from specs.checkpoint.participant.properties.claims import Claims
from specs.checkpoint.session import model, resources
from specs.checkpoint.session.events import CHECKPOINT_ERROR, CheckUnused, CleanUp, Seed, Seeded
from specs.checkpoint.session.model import Cut, Deliver, Generation, Infer
from specs.checkpoint.session.resources import Handled, InstallSession, Resources

SAVED_CUT = Cut(0, "request", "saved prefix")

OF_MODEL = Claims("model")


def infers(move: Move[Generation]) -> bool:
    return any(isinstance(command, Infer) for command in move.sent)


@OF_MODEL.always_step()
def model_holds_replies(move: Move[Generation], _: World) -> bool:
    """While it is closed, the model starts no call and sends no reply."""
    replies = any(isinstance(command, Deliver) and command.response is not None for command in move.sent)
    return not (replies or infers(move)) or not move.before.closed


@OF_MODEL.always_step()
def marked_call_refused(move: Move[Generation], _: World) -> bool:
    """No call of a marked attempt starts to generate, even one that was already waiting."""
    return not infers(move) or move.after.attempt > move.before.mark


@OF_MODEL.always_step(on=model.Generate)
def prefix_fits_request(move: Move[Generation], _: World) -> bool:
    """A call continues from a restored prefix exactly if it is the replacement's, with the same request."""
    if move.before.phase is not model.RESTORED or move.after.phase is model.RESTORED:
        return True
    fits = (move.event.attempt, move.event.digest) == (SAVED_CUT.attempt + 1, SAVED_CUT.digest)
    return bool(move.after.prefix == (SAVED_CUT.prefix if fits else None))


@frozen
class Progress:
    """The call that an episode has made, or is to make after a restore, with the newest prefix generated for it."""

    cut: Cut | None = None
    at_worker: bool = False
    answered: bool = False


def follow_progress(seen: Progress, move: Move[Generation]) -> Progress:
    answers = [command for command in move.sent if isinstance(command, Deliver)]
    match move.event:
        case model.InstallCut(cut=cut):
            return Progress(evolve(cut, attempt=cut.attempt + 1))
        case model.Generate() if answers:  # refused, so it takes nothing from the episode
            return seen
        case model.Generate(attempt=attempt, digest=digest):
            is_awaited = seen.cut is not None and (seen.cut.attempt, seen.cut.digest) == (attempt, digest)
            seen = seen if is_awaited else Progress(Cut(attempt, digest, None))
        case model.PrefixSaved(prefix=prefix) if seen.cut and seen.at_worker:
            return evolve(seen, cut=evolve(seen.cut, prefix=prefix))
        case model.Delivered() if seen.answered:
            return Progress()
    if answers:
        return Progress() if answers[0].response is None else Progress(seen.cut, answered=True)
    return evolve(seen, at_worker=seen.at_worker or infers(move))


PROGRESS_OF_CALL = Monitor("progress of the call", Progress(), follow_progress, of="model")
HAS_INFERRED = Monitor("has inferred", False, lambda seen, move: seen or infers(move), of="model")


@OF_MODEL.always_step(on=model.ExportCut)
def prefix_is_saved(move: Move[Generation], world: World) -> bool:
    """An export gives the newest prefix that was saved or restored for an undelivered call, under that call's attempt
    and request, and otherwise nothing.
    """
    cut = world[PROGRESS_OF_CALL].cut
    return bool(move.reply == (cut if cut and cut.prefix is not None else None))


@OF_MODEL.always_step(on=CheckUnused)
def model_restores_unused(move: Move[Generation], world: World) -> bool:
    """The model refuses a restore exactly if a call has ever reached its worker, however that call ended."""
    return bool(move.reply == (CHECKPOINT_ERROR if world[HAS_INFERRED] else None))


@OF_MODEL.sometimes_step()
def prefix_reused(move: Move[Generation], _: World) -> bool:
    """A replacement's call continues from the saved prefix."""
    return Infer(SAVED_CUT.prefix) in move.sent


def follow_restore(untouched: bool, move: Move[Resources]) -> bool:
    if isinstance(move.event, InstallSession):
        return True
    was_used = isinstance(move.reply, Seeded) or any(isinstance(each, Handled) for each in move.waits)
    return untouched and move.after.phase is resources.BOUND and not was_used


UNTOUCHED = Monitor("restored and untouched", False, follow_restore, of="resources")


def of_resources(agent: Environment) -> list[Property]:
    claims = Claims("resources")

    def present(world: World) -> list[int]:
        """The attempts that own the session, or await an answer."""
        owners = [world["resources"].owner] if world["resources"].phase is resources.BOUND else []
        return owners + [call.event.attempt for call in world[agent] if call]

    @claims.always_step()
    def resources_stay_ready(move: Move[Resources], _: World) -> bool:
        """While it is closed, the resources server admits no request that blocks a prepare."""
        return not move.before.closed or move.after.inflight <= move.before.inflight

    @claims.always_step(on=resources.REQUEST)
    def only_owner_is_served(move: Move[Resources], _: World) -> bool:
        """A verification or a close is admitted to a session only for the attempt that owns it."""
        if move.before.phase is not resources.BOUND or isinstance(move.call, Seed):
            return True
        return move.call.attempt == move.before.owner or not move.waits

    @claims.always_step(on=CheckUnused)
    def resources_restore_unused(move: Move[Resources], world: World) -> bool:
        """The resources server refuses a restore exactly if it has a session, or a caller awaits its answer."""
        return bool(move.reply == (CHECKPOINT_ERROR if present(world) else None))

    @claims.always_step(on=CleanUp)
    def cleanup_frees_leftovers(move: Move[Resources], world: World) -> bool:
        """A commit frees a session exactly if it is out of scope, was restored, and has had no request admitted."""
        if world[UNTOUCHED] and not move.event.in_scope:
            return move.after.phase is resources.UNBOUND and not move.after.unclaimed
        return move.after == move.before

    @claims.always
    def remaining_work_is_known(world: World) -> bool:
        """A forget is told that an attempt remains exactly while it, or an earlier one, has a session or a request."""
        return all(resources.remains(world["resources"], n) == (min(present(world), default=2) <= n) for n in (0, 1))

    return claims.properties
