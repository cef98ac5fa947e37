"""What a session promises its callers and its control plane, judged by what has gone in and come out."""

from fsm import Move, World
from specs.checkpoint.deployment.driver import Setup
from specs.checkpoint.participant.properties.claims import Claims
from specs.checkpoint.session import events as ev
from specs.checkpoint.session.admission import OPEN
from specs.checkpoint.session.environment import TASK
from specs.checkpoint.session.properties.history import (
    HISTORY,
    PREDECESSOR,
    STEPS,
    UNDER_WAY,
    Episode,
    after_event,
    has,
    sent,
)
from specs.checkpoint.session.state import Boundary, Session, Stage, blocks, remains, restarts

CALLS = (ev.Invoke, ev.Rejoin)
REQUESTS = (ev.Run, *CALLS, ev.CheckUnused, ev.Install)

OF_EPISODE = Claims("session")


def objections(request: object, world: World) -> set[ev.Refused]:
    """The errors whose cause is true."""
    episode, admission = world[HISTORY].episode, world["admission"]
    if not isinstance(request, (ev.Run, *CALLS)):
        return set() if episode.attempt is None else {ev.CHECKPOINT_ERROR}
    is_run, is_owner = isinstance(request, ev.Run), request.attempt == episode.attempt
    causes = {
        ev.STALE_ATTEMPT: request.attempt <= admission.mark or (episode.attempt is not None and not is_owner),
        ev.ADMISSION_CLOSED: is_run and episode.attempt is None and admission.phase is not OPEN,
        ev.ALREADY_RUNNING: is_run and is_owner and (episode.running or episode.retiring),
        ev.OUT_OF_ORDER: not is_run and is_owner and episode.response is not None,
        ev.CHECKPOINT_ERROR: not is_run and (episode.retiring or (isinstance(request, ev.Rejoin) and not is_owner)),
    }
    return {error for error, is_true in causes.items() if is_true}


@OF_EPISODE.always_step(on=REQUESTS)
def session_refusal_is_honest(move: Move[Session], world: World) -> bool:
    """A /run, a call or a restore is refused only with an error whose cause is true."""
    return move.reply is None or move.reply in objections(move.event, world)


@OF_EPISODE.always_step(on=REQUESTS)
def session_refuses_misplaced(move: Move[Session], world: World) -> bool:
    """A /run, a call or a restore that has something against it is refused at once, and starts nothing."""
    return not objections(move.event, world) or (move.reply is not None and not move.sent)


@OF_EPISODE.always_step(on=CALLS)
def duplicate_waits_its_turn(move: Move[Session], world: World) -> bool:
    """A call that is not refused waits until an earlier call of its episode has ended, and no longer."""
    if world[HISTORY].episode.turn not in (None, PREDECESSOR):
        return move.reply is not None or bool(move.waits)
    return not move.waits or has(world[UNDER_WAY], ev.WakeActivation)


def stage_reached(episode: Episode, world: World) -> Stage:
    """The first step that has not succeeded."""
    if episode.result is not None:
        return Stage.RETURN
    if episode.response is not None:
        return Stage.VERIFY
    return Stage.MODEL if episode.seed or world["setup"].phase is Setup.SKIP_VERIFY else Stage.SEED


@OF_EPISODE.always_step()
def steps_run_in_order(move: Move[Session], world: World) -> bool:
    """A /run starts only the first step that has not succeeded, one at a time, with what the earlier ones gave."""
    if not (steps := sent(move, STEPS)):
        return True
    episode = world[HISTORY].episode
    if episode.attempt is None or episode.error or episode.retiring or has(world[UNDER_WAY], STEPS):
        return False
    attempt, seed = episode.attempt, episode.seed or ev.Seeded()
    due = {
        Stage.SEED: ev.Seed(attempt, TASK),
        Stage.MODEL: ev.Dispatch(attempt, TASK),
        Stage.VERIFY: ev.Verify(attempt, TASK, episode.response, seed.cookies, close_follows=seed.replay_verify),
        Stage.RETURN: ev.CloseSession(attempt, seed.cookies) if must_tidy(episode) else None,
    }
    return episode.running and steps == [due[stage_reached(episode, world)]]


def must_tidy(episode: Episode) -> bool:
    """A verification that may be repeated leaves its resources session open."""
    return episode.seed is not None and episode.seed.replay_verify and not episode.tidied


@OF_EPISODE.always_step()
def run_ends_truthfully(move: Move[Session], world: World) -> bool:
    """A /run ends with its result and no resources session left open, with the error that it met, or as stale once a
    retire has stopped it.
    """
    if not (ends := sent(move, ev.Finish)):
        return True
    episode = after_event(world[HISTORY].episode, move)
    if episode.retiring:
        return isinstance(move.event, ev.Stopped) and ends == [ev.Finish(error=ev.STALE_ATTEMPT)]
    is_over = episode.error is not None or (episode.result is not None and not must_tidy(episode))
    return is_over and ends == [ev.Finish(episode.result, episode.error)]


@OF_EPISODE.always_step()
def answer_is_the_models(move: Move[Session], world: World) -> bool:
    """A call is answered with what the model gave for it or for its episode, or with an error as its session ends."""

    def is_true(answer: ev.Answer) -> bool:
        match move.event:
            case ev.Invoke(caller=caller) | ev.Rejoin(caller=caller):
                return answer.response is not None and answer == ev.Answer(caller, world[HISTORY].episode.reply)
            case ev.ModelReplied(caller=caller, response=response):
                return answer == ev.Answer(caller, response)
            case ev.ModelFailed(caller=caller, error=error):
                return answer == ev.Answer(caller, error=error)
        turn = world[HISTORY].episode.turn
        if sent(move, (ev.Finish, ev.Stop)):
            return answer == ev.Answer(turn, error=ev.CHECKPOINT_ERROR)
        return answer == ev.Answer(turn, world[HISTORY].episode.late)

    return all(map(is_true, sent(move, ev.Answer)))


@OF_EPISODE.always_step()
def model_is_asked_once(move: Move[Session], world: World) -> bool:
    """The model gets a call as it was made, and not while the episode has a reply, even a late one."""

    def is_needed(call: ev.CallModel) -> bool:
        episode = world[HISTORY].episode
        is_first = episode.reply is None and episode.late is None and call not in world[UNDER_WAY]
        return is_first and call == ev.CallModel(call.caller.attempt, call.caller, TASK)

    return all(map(is_needed, sent(move, ev.CallModel)))


@OF_EPISODE.always
def nobody_is_forgotten(world: World) -> bool:
    """Work is under way for each /run and each call that awaits an answer, unless a closed admission parks it."""
    commands = world[UNDER_WAY]
    if has(commands, ev.WAKES):
        return True
    seen, is_open = world[HISTORY], world["admission"].phase is OPEN
    episode = seen.episode
    served = {command.caller for command in commands if isinstance(command, ev.CallModel)}
    parked = set() if is_open or episode.retiring else {episode.turn}
    must_move = episode.running and (is_open or episode.restart)
    return seen.unanswered <= served | parked and (not must_move or has(commands, (*STEPS, ev.Stop)))


@OF_EPISODE.always_step(on=ev.Export)
def record_keeps_progress(move: Move[Session], world: World) -> bool:
    """An episode that can be saved is saved before its first unfinished step, with what the earlier ones gave; after a
    failure, with no boundary.
    """
    episode, saved = world[HISTORY].episode, move.reply
    if episode.attempt is None or episode.restart or episode.retiring:
        return saved is None
    if saved is None or saved.attempt != episode.attempt:
        return False
    if episode.error is not None:
        return saved.episode is None
    seed = episode.seed or ev.Seeded()
    if seed.restart:  # its resources session cannot be saved, so a replacement must seed again
        return bool(saved.episode == Boundary(Stage.SEED))
    stage = stage_reached(episode, world)
    return bool(saved.episode == Boundary(stage, seed.cookies, seed.replay_verify, episode.response, episode.result))


@OF_EPISODE.always_step(on=ev.Export)
def record_keeps_turn(move: Move[Session], world: World) -> bool:
    """A record says whether a call is open and whether one has had its reply, and holds that reply until /run does."""
    if (saved := move.reply) is None:
        return True
    episode = world[HISTORY].episode
    travelling = episode.reply if episode.response is None else None
    facts = episode.turn is not None, episode.reply is not None, travelling
    return (saved.in_turn, saved.completed, saved.retained) == facts


@OF_EPISODE.always
def blocks_for_a_reason(world: World) -> bool:
    """A session blocks a prepare exactly while it is being stopped, or is no restart and in a step that runs once."""
    commands = world[UNDER_WAY]
    if has(commands, ev.WAKES):
        return True
    once = has(commands, ev.CloseSession) or any(isinstance(c, ev.Verify) and not c.close_follows for c in commands)
    return blocks(world["session"]) == (has(commands, ev.Stop) or (once and not world[HISTORY].episode.restart))


@OF_EPISODE.always
def session_report_is_true(world: World) -> bool:
    """The control plane is told truly which attempts are restarts, which remain, and whether state is unclaimed."""
    if has(world[UNDER_WAY], ev.WAKES):
        return True
    seen, session = world[HISTORY], world["session"]
    episode, direct = seen.episode, {caller.attempt for caller in seen.direct}
    holder = set() if episode.attempt is None else {episode.attempt}
    return (
        set(restarts(session)) == direct | (holder if episode.restart else set())
        and all(remains(session, n) == any(each <= n for each in direct | holder) for n in (1, 2))
        and session.unclaimed == episode.unclaimed
    )


@OF_EPISODE.always_step(on=ev.Retire)
def retire_stops_what_it_names(move: Move[Session], world: World) -> bool:
    """A retire cancels the session and the direct calls of the attempts that it names, and spares a later session."""
    seen, upto = world[HISTORY], move.event.attempt
    if seen.episode.attempt is not None and seen.episode.attempt <= upto and not seen.episode.retiring:
        return ev.Stop(upto) in move.sent
    has_direct = any(caller.attempt <= upto for caller in seen.direct)
    return not sent(move, ev.Stop) and (not has_direct or ev.CancelDirect(upto) in move.sent)


@OF_EPISODE.always_step(on=ev.CleanUp)
def cleanup_names_leftovers(move: Move[Session], world: World) -> bool:
    """A commit retires an episode exactly if it is out of scope, was restored, and has had no request accepted."""
    episode = world[HISTORY].episode
    if move.event.in_scope or not episode.unclaimed:
        return move.reply is None
    return isinstance(move.reply, ev.Retire) and move.reply.attempt == episode.attempt
