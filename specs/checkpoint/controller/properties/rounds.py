"""What a trainer can count on from each request that the controller takes, whatever it asks and whenever."""

from collections.abc import Sequence

from attrs import evolve

from fsm import Id, Instance, LeadsTo, Weak, World
from fsm.properties import Property
from specs.checkpoint.controller.properties.history import (
    Step,
    calls,
    dispatches,
    is_from_trainer,
    last_request,
    open_checkpoint,
    unanswered,
    undispatched,
)
from specs.checkpoint.controller.state import Checkpoint, Controller, GoQuiet, Phase, Publish, Recover
from specs.checkpoint.controller.table import FREE, HOLDING
from specs.checkpoint.participant.events import Commit, Forget, Prepare, Renew, Restore, Resume, Retire
from specs.checkpoint.participant.properties.claims import Claims

# The phase that tells a trainer that its request succeeded, and the one that tells it that a call failed.
OUTCOMES = {
    Prepare: (Phase.PREPARED, Phase.UNPREPARED),
    Commit: (Phase.COMMITTED, Phase.UNCOMMITTED),
    Publish: (Phase.PUBLISHED, None),
    Restore: (Phase.RESTORED, Phase.IDLE),
    Recover: (Phase.RESTORED, Phase.IDLE),
}


def _is_empty(request: object) -> bool:
    match request:
        case Retire(episodes=names) | Forget(rollout_ids=names):
            return not names
    return False


def _passed_on_as(request: object) -> type:
    return Restore if isinstance(request, Recover) else type(request)


def promises(controller: Instance[Controller], names: Sequence[Id]) -> list[Property]:
    """These need the monitors of `HISTORY`. `names` are the participants."""
    claims, everyone = Claims(controller), set(names)

    def is_over(world: World) -> bool:
        """The trainer's request has returned."""
        return world[controller].phase in (*FREE, *HOLDING) and not world[unanswered]

    @claims.always_step()
    def waits_for_every_answer(move: Step, world: World) -> bool:
        """While a call is unanswered, the controller sends nothing and reports nothing, unless it goes quiet."""
        if isinstance(move.event, GoQuiet) or not world[unanswered]:
            return True
        return not move.sent and move.after.phase is move.before.phase

    @claims.always_step()
    def sends_only_what_is_asked(move: Step, world: World) -> bool:
        """Each call passes on the trainer's request under its id, or undoes a failed restore. An empty retire or forget
        sends nothing.
        """
        for call in calls(move):
            request = move.event if is_from_trainer(move) else world[last_request].request
            kind, sent = _passed_on_as(request), call.event
            undoes = kind is Restore and isinstance(sent, Retire | Resume) and world[last_request].failed
            if _is_empty(request) or sent.checkpoint_id != request.checkpoint_id or not (type(sent) is kind or undoes):
                return False
        return True

    @claims.always_step()
    def never_retries_by_itself(move: Step, world: World) -> bool:
        """No participant gets a request again unless the trainer repeats it."""
        if is_from_trainer(move):
            return True
        return not any(call.target in world[last_request].reached(type(call.event)) for call in calls(move))

    @claims.always
    def request_reaches_everyone(world: World) -> bool:
        """A request goes to every participant, except that a prepare, retire or forget stops at a failure."""
        if not is_over(world):
            return True
        last = world[last_request]
        if not hasattr(last.request, "checkpoint_id") or _is_empty(last.request):
            return True
        stopped = last.failed and isinstance(last.request, Prepare | Retire | Forget)
        return stopped or last.reached(_passed_on_as(last.request)) == everyone

    @claims.always
    def outcome_is_honest(world: World) -> bool:
        """A prepare, commit, publish or restore is reported as done if no call failed, and as failed if one did."""
        if not is_over(world) or (outcomes := OUTCOMES.get(type(world[last_request].request))) is None:
            return True
        return world[controller].phase is outcomes[world[last_request].failed]

    @claims.always
    def reports_what_it_heard(world: World) -> bool:
        """Between requests the controller names the id that is open, if any, and just the restarts and sources that
        were reported under it.
        """
        if not is_over(world):
            return True
        state, heard = world[controller], world[open_checkpoint]
        if state.checkpoint_id != heard.checkpoint_id or (state.phase in FREE) != (heard.checkpoint_id is None):
            return False
        return state.phase in FREE or (state.restarts, state.sources) == (heard.restarts, heard.sources)

    @claims.always_step()
    def one_checkpoint_at_a_time(move: Step, world: World) -> bool:
        """Until a checkpoint or restore is resumed, the controller takes only requests that belong to it."""
        if not is_from_trainer(move) or (open_id := world[open_checkpoint].checkpoint_id) is None:
            return True
        belongs = isinstance(move.event, Prepare | Commit | Renew | Resume) and move.event.checkpoint_id == open_id
        return belongs or isinstance(move.event, Publish | GoQuiet)

    @claims.always_step(on=Commit)
    def commits_what_is_asked(move: Step, world: World) -> bool:
        """A commit goes out with the trainer's directory and scope, less only the restarts reported under its id."""
        asked, restarts = move.event, world[open_checkpoint].restarts
        kept = asked.scope and frozenset(each for each in asked.scope if each.key not in restarts)
        return all(call.event == evolve(asked, scope=kept) for call in calls(move))

    @claims.always_step(on=Publish)
    def publishes_what_was_sent(move: Step, world: World) -> bool:
        """The published checkpoint has the directory and scope that the participants were last told to commit."""
        if (commit := world[open_checkpoint].commit) is None:
            return False
        scope = move.event.saved if commit.scope is None else commit.scope
        return move.after.published == Checkpoint(commit.checkpoint_id, commit.directory, scope)

    @claims.always_step()
    def restore_dispatches_once(move: Step, world: World) -> bool:
        """Each restore ends in one dispatch, after everyone is resumed, and nothing else dispatches."""
        if dispatches(move):
            return world[undispatched] and world[last_request].reached(Resume) == everyone
        return move.after.phase is not Phase.IDLE or not world[undispatched]

    sentence = "If each call is answered, each request of the trainer returns in the end."
    fair = [Weak(name) for name in (controller.name, *names)]
    return [
        *claims.properties,
        LeadsTo("request-returns", sentence, lambda world: not is_over(world), is_over, fair=fair),
    ]
