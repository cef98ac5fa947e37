"""What a trainer can count on from each request that the controller takes, whatever it asks and whenever."""

from collections.abc import Sequence

from attrs import evolve

from fsm import Always, AlwaysStep, Id, Instance, LeadsTo, Weak, World
from fsm.properties import Property
from specs.checkpoint.controller.properties.history import (
    Step,
    calls,
    closure,
    dispatches,
    errand,
    is_from_trainer,
    unanswered,
    undispatched,
)
from specs.checkpoint.controller.state import Checkpoint, Controller, GoQuiet, Phase, Publish, Recover
from specs.checkpoint.controller.table import FREE, HOLDING
from specs.checkpoint.participant.events import Commit, Forget, Prepare, Renew, Restore, Resume, Retire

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
    everyone = set(names)

    def is_over(world: World) -> bool:
        """The trainer's request has returned."""
        return world[controller].phase in (*FREE, *HOLDING) and not world[unanswered]

    def waits(move: Step, world: World) -> bool:
        if isinstance(move.event, GoQuiet) or not world[unanswered]:
            return True
        return not move.sent and move.after.phase is move.before.phase

    def passes_on(move: Step, world: World) -> bool:
        for call in calls(move):
            request = move.event if is_from_trainer(move) else world[errand].request
            kind, sent = _passed_on_as(request), call.event
            undoes = kind is Restore and isinstance(sent, Retire | Resume) and world[errand].failed
            if _is_empty(request) or sent.checkpoint_id != request.checkpoint_id or not (type(sent) is kind or undoes):
                return False
        return True

    def calls_once(move: Step, world: World) -> bool:
        return is_from_trainer(move) or not any(c.target in world[errand].reached(type(c.event)) for c in calls(move))

    def reaches_everyone(world: World) -> bool:
        if not is_over(world) or not hasattr(request := world[errand].request, "checkpoint_id") or _is_empty(request):
            return True
        stopped = world[errand].failed and isinstance(request, Prepare | Retire | Forget)
        return stopped or world[errand].reached(_passed_on_as(request)) == everyone

    def tells_outcome(world: World) -> bool:
        if not is_over(world) or (outcomes := OUTCOMES.get(type(world[errand].request))) is None:
            return True
        return world[controller].phase is outcomes[world[errand].failed]

    def reports(world: World) -> bool:
        if not is_over(world):
            return True
        state, heard = world[controller], world[closure]
        if state.checkpoint_id != heard.checkpoint_id or (state.phase in FREE) != (heard.checkpoint_id is None):
            return False
        return state.phase in FREE or (state.restarts, state.sources) == (heard.restarts, heard.sources)

    def keeps_to_one(move: Step, world: World) -> bool:
        if not is_from_trainer(move) or (open_id := world[closure].checkpoint_id) is None:
            return True
        belongs = isinstance(move.event, Prepare | Commit | Renew | Resume) and move.event.checkpoint_id == open_id
        return belongs or isinstance(move.event, Publish | GoQuiet)

    def saves_scope(move: Step, world: World) -> bool:
        asked = move.event
        kept = asked.scope and frozenset(each for each in asked.scope if each.key not in world[closure].restarts)
        return all(call.event == evolve(asked, scope=kept) for call in calls(move))

    def publishes_commit(move: Step, world: World) -> bool:
        if (commit := world[closure].commit) is None:
            return False
        scope = move.event.saved if commit.scope is None else commit.scope
        return move.after.published == Checkpoint(commit.checkpoint_id, commit.directory, scope)

    def dispatches_once(move: Step, world: World) -> bool:
        if dispatches(move):
            return world[undispatched] and world[errand].reached(Resume) == everyone
        return move.after.phase is not Phase.IDLE or not world[undispatched]

    return [
        AlwaysStep(
            "waits-for-every-answer",
            "While a call is unanswered, the controller sends nothing and reports nothing, unless it goes quiet.",
            waits, of=controller,
        ),
        AlwaysStep(
            "sends-only-what-is-asked",
            "Each call passes on the trainer's request under its id, or undoes a failed restore. An empty retire or "
            "forget sends nothing.",
            passes_on, of=controller,
        ),
        AlwaysStep(
            "never-retries-by-itself",
            "No participant gets a request again unless the trainer repeats it.",
            calls_once, of=controller,
        ),
        Always(
            "request-reaches-everyone",
            "A request goes to every participant, except that a prepare, retire or forget stops at a failure.",
            reaches_everyone,
        ),
        Always(
            "outcome-is-honest",
            "A prepare, commit, publish or restore is reported as done if no call failed, and as failed if one did.",
            tells_outcome,
        ),
        Always(
            "reports-what-it-heard",
            "Between requests the controller names the id that is open, if any, and just the restarts and sources "
            "that were reported under it.",
            reports,
        ),
        AlwaysStep(
            "one-checkpoint-at-a-time",
            "Until a checkpoint or restore is resumed, the controller takes only requests that belong to it.",
            keeps_to_one, of=controller,
        ),
        AlwaysStep(
            "commits-what-is-asked",
            "A commit goes out with the trainer's directory and scope, less only the restarts reported under its id.",
            saves_scope, of=controller, on=Commit,
        ),
        AlwaysStep(
            "publishes-what-was-sent",
            "The published checkpoint has the directory and scope that the participants were last told to commit.",
            publishes_commit, of=controller, on=Publish,
        ),
        AlwaysStep(
            "restore-dispatches-once",
            "Each restore ends in one dispatch, after everyone is resumed, and nothing else dispatches.",
            dispatches_once, of=controller,
        ),
        LeadsTo(
            "request-returns",
            "If each call is answered, each request of the trainer returns in the end.",
            lambda world: not is_over(world), is_over, fair=[Weak(name) for name in (controller.name, *names)],
        ),
    ]  # fmt: skip
