"""What has gone into a session and come out of it. These monitors read no field of the session itself."""

from typing import Any

from attrs import evolve, frozen

from fsm import Monitor, Move, Own
from specs.checkpoint.session import events as ev
from specs.checkpoint.session.environment import Caller
from specs.checkpoint.session.state import Boundary, Payload, Record, Stage

STEPS = (ev.Seed, ev.Dispatch, ev.Verify, ev.CloseSession)
ENDS: dict[type, type | tuple[type, ...]] = {
    ev.WakeRun: ev.WakeRun,
    ev.WakeActivation: ev.WakeActivation,
    ev.Seeded: ev.Seed,
    ev.Dispatched: ev.Dispatch,
    ev.Verified: ev.Verify,
    ev.SessionClosed: ev.CloseSession,
    ev.Failed: STEPS,
    ev.Stopped: ev.Stop,
}


def sent(move: Move[Any], kind: type | tuple[type, ...]) -> list[Any]:
    return [command for command in move.sent if isinstance(command, kind)]


def has(commands: frozenset[object], kind: type | tuple[type, ...]) -> bool:
    return any(isinstance(command, kind) for command in commands)


def completes(event: object, command: object) -> bool:
    if isinstance(event, ev.ModelReplied | ev.ModelFailed):
        return isinstance(command, ev.CallModel) and bool(command.caller == event.caller)
    return isinstance(command, ENDS.get(type(event), ()))


def follow_commands(commands: frozenset[object], move: Move[Any]) -> frozenset[object]:
    if move.event == Own("open"):
        return commands | {ev.WakeActivation(), ev.WakeRun()}
    started = sent(move, (*ev.WAKES, *STEPS, ev.CallModel, ev.Stop))
    return frozenset(command for command in commands if not completes(move.event, command)).union(started)


@frozen
class Episode:
    """What has happened since an attempt took the rollout's key, by a /run or a restore."""

    attempt: int | None = None
    running: bool = False  # its /run was accepted
    unclaimed: bool = False  # it was restored, and no request of it has been accepted
    restart: bool = False  # it went on from a seed that said so
    retiring: bool = False

    # How its steps have ended. A failure voids what came before.
    seed: ev.Seeded | None = None
    response: Payload = None
    result: Payload = None
    tidied: bool = False
    error: Payload = None

    turn: Caller | None = None  # whose call was let in, and has no answer yet
    late: Payload = None  # what the model has replied to it
    reply: Payload = None  # the answer that such a call got


@frozen
class History:
    episode: Episode = Episode()
    unanswered: frozenset[Caller] = frozenset()  # the calls to /v1/responses that were let in
    direct: frozenset[Caller] = frozenset()  # those of them that came when nobody had the key


PREDECESSOR = Caller("predecessor", 0)


def restored(saved: Record) -> Episode:
    at = saved.episode or Boundary(Stage.SEED)
    return Episode(
        saved.attempt + 1,
        unclaimed=True,
        seed=None if at.cookies is None else ev.Seeded(at.cookies, at.replay_verify),
        response=at.response,
        result=at.result,
        turn=PREDECESSOR if saved.in_turn else None,
        reply=saved.retained or at.response,
    )


def is_let_in(move: Move[Any]) -> bool:
    return isinstance(move.event, ev.Invoke | ev.Rejoin) and move.reply is None and not move.waits


def after_event(episode: Episode, move: Move[Any]) -> Episode:
    match move.event:
        case ev.Run(attempt=attempt) if move.reply is None:
            return evolve(episode, attempt=attempt, running=True, unclaimed=False)
        case ev.Install(record=saved) if move.reply is None:
            return restored(saved)
        case ev.Invoke(caller=caller) | ev.Rejoin(caller=caller) if is_let_in(move) and episode.attempt is not None:
            return evolve(episode, turn=caller, unclaimed=False)
        case _ if episode.retiring:
            return episode
        case ev.ModelReplied(caller=episode.turn, response=response):
            return evolve(episode, late=response)
        case ev.Seeded():
            return evolve(episode, seed=move.event)
        case ev.Dispatched(response=response, unverified=result):
            return evolve(episode, response=response, result=result)
        case ev.Verified(result=result):
            return evolve(episode, result=result)
        case ev.SessionClosed():
            return evolve(episode, tidied=True)
        case ev.Failed(error=error):
            return evolve(episode, seed=None, response=None, result=None, reply=None, error=error)
    return episode


def after_commands(episode: Episode, move: Move[Any]) -> Episode:
    for command in move.sent:
        match command:
            case ev.Finish():
                episode = Episode()
            case ev.Stop():
                episode = evolve(episode, retiring=True)
            case ev.Dispatch() if episode.seed:
                episode = evolve(episode, restart=episode.seed.restart)
            case ev.Answer(caller=episode.turn, response=response):
                episode = evolve(episode, turn=None, late=None, reply=response)
    return episode


def follow_history(seen: History, move: Move[Any]) -> History:
    came = {move.event.caller} if is_let_in(move) else set()
    left = {answer.caller for answer in sent(move, ev.Answer)}
    direct = seen.direct | came if seen.episode.attempt is None else seen.direct
    episode = after_commands(after_event(seen.episode, move), move)
    return History(episode, (seen.unanswered | came) - left, direct - left)


# The commands that the agent has yet to complete. An admission that opens owes both wake-ups.
UNDER_WAY: Monitor[frozenset[object]] = Monitor("under way", frozenset(), follow_commands, of=("session", "admission"))
HISTORY = Monitor("history", History(), follow_history, of="session")
