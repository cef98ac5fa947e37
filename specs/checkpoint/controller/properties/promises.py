"""What a controller promises. Each promise is judged by what the participants did, not by what it believes."""

from collections.abc import Sequence
from typing import Any

from attrs import evolve, frozen

from fsm import AlwaysStep, Call, Instance, Monitor, Move, Own, Reply, SometimesStep, Timeout, World
from fsm.properties import Property
from specs.checkpoint.controller.properties.history import Step, calls, is_success
from specs.checkpoint.controller.state import (
    Continue,
    Controller,
    Phase,
    PreparedWithRestarts,
    Publish,
    StartOver,
    callee,
)  # fmt: skip
from specs.checkpoint.controller.table import FREE
from specs.checkpoint.participant.events import Commit, Episode, Forget, Prepare, Restore, Resume, Retire
from specs.checkpoint.participant.properties.claims import Claims

Peers = Sequence[Instance[Any]]

# Stated again here, so that a change to the table's orders is caught.
PREPARED_AFTER = {
    "model": ["environment"],
    "agent": ["environment", "model"],
    "resources": ["environment", "model", "agent"],
}
CALLERS_OF = {"agent": ["environment"], "model": ["environment", "agent"], "resources": ["environment", "agent"]}


@frozen
class Witness:
    """What happened at one participant under the id that the trainer gave last."""

    checkpoint_id: str | None = None
    did: frozenset[type] = frozenset()  # the requests that it carried out
    restarts: frozenset[str] = frozenset()  # those that it reported
    missed_retire: bool = False  # the controller saw a retire fail here
    resumed: bool = False  # the controller has its answer to a resume, or has given up on it


def witness(controller: Instance[Controller], peer: Instance[Any]) -> Monitor[Witness]:
    def is_answer(move: Move[Any]) -> bool:
        event = move.event
        return (
            isinstance(event, Reply | Timeout) and callee(event) == peer.name and type(event.call) in (Resume, Retire)
        )

    def matters(move: Move[Any]) -> bool:
        if move.instance == peer.name:
            return type(move.call) in (Prepare, Commit, Restore, Retire, Forget) and is_success(move.reply)
        return is_answer(move) or (not isinstance(move.event, Reply | Timeout) and _turns(move))

    def update(seen: Witness, move: Move[Any]) -> Witness:
        if move.instance == peer.name:
            if move.call.checkpoint_id != seen.checkpoint_id:
                return seen
            restarts = move.reply.restarts if isinstance(move.reply, PreparedWithRestarts) else seen.restarts
            return evolve(seen, did=seen.did | {type(move.call)}, restarts=restarts)
        if not is_answer(move):
            # Whatever came before a resume has been judged by the time that it begins.
            kept = seen.did & {Restore} if move.after.phase is Phase.RESUMING else frozenset()
            given = getattr(move.event, "checkpoint_id", seen.checkpoint_id)
            return Witness(None if move.after.phase in FREE else given, kept)
        if move.event.call.checkpoint_id != seen.checkpoint_id:
            return seen
        if isinstance(move.event.call, Resume):
            return evolve(seen, resumed=True)
        return seen if is_success(getattr(move.event, "value", None)) else evolve(seen, missed_retire=True)

    return Monitor(f"at {peer.name}", Witness(), update, of=(controller, peer), when=matters)


def _turns(move: Step) -> bool:
    """Whether the controller takes up an id, begins to resume, or lets the id go."""
    before, after = move.before.phase, move.after.phase
    return before is not after and (before in FREE or after in FREE or after is Phase.RESUMING)


def _seen(world: World, name: str) -> Witness:
    seen: Witness = world[f"at {name}"]
    return seen


def _all_did(world: World, request: type, peers: Peers) -> bool:
    return all(request in _seen(world, peer.name).did for peer in peers)


def commits_only_when_prepared(controller: Instance[Controller], peers: Peers) -> AlwaysStep:
    def test(move: Step, world: World) -> bool:
        return not calls(move, Commit) or _all_did(world, Prepare, peers)

    sentence = "A commit is sent only after every participant has answered prepared for that id."
    return AlwaysStep("commits-only-when-prepared", sentence, test, of=controller, on=(Commit, Own))


def published_is_committed(controller: Instance[Controller], peers: Peers) -> AlwaysStep:
    """To the trainer, a checkpoint is published once the controller takes its `Publish`."""

    def test(move: Step, world: World) -> bool:
        named = move.after.published and move.after.published.checkpoint_id
        return _all_did(world, Commit, peers) and named == _seen(world, peers[0].name).checkpoint_id

    sentence = "What is published is the checkpoint that the trainer began last, and everyone has committed it."
    return AlwaysStep("published-is-committed", sentence, test, of=controller, on=Publish)


def can_publish(controller: Instance[Controller], peers: Peers) -> SometimesStep:
    def test(_: Step, world: World) -> bool:
        return _all_did(world, Commit, peers)

    sentence = "The trainer publishes a checkpoint that every participant has committed."
    return SometimesStep("can-publish", sentence, test, of=controller, on=Publish)


def promises(controller: Instance[Controller], peers: Peers) -> list[Property]:
    """These need a `witness` of each participant, and each participant to be named for its kind."""
    claims, names = Claims(controller), [peer.name for peer in peers]

    def among(kinds: Sequence[str]) -> Peers:
        return [peer for peer in peers if peer.name in kinds]

    @claims.always_step(on=(Prepare, Own))
    def prepares_in_order(move: Step, world: World) -> bool:
        """A participant is asked to prepare only after those of every earlier stage have answered prepared."""
        return all(_all_did(world, Prepare, among(PREPARED_AFTER.get(c.target, ()))) for c in calls(move, Prepare))

    @claims.always_step(on=(Commit, Own))
    def restarts_are_left_out(move: Step, world: World) -> bool:
        """Later stages are told of the restarts that earlier ones reported, and no commit has one in its scope."""

        def reported(by: Sequence[str]) -> set[str]:
            return {key for peer in among(by) for key in _seen(world, peer.name).restarts}

        told = all(reported(PREPARED_AFTER.get(c.target, ())) <= c.event.restarts for c in calls(move, Prepare))
        return told and not any(e.key in reported(names) for c in calls(move, Commit) for e in c.event.scope or ())

    @claims.always_step(on=(Resume, Own))
    def resumes_in_reverse(move: Step, world: World) -> bool:
        """A participant is resumed only after the resumes of those that are prepared after it have ended."""
        after = [n for call in calls(move, Resume) for n in names if call.target in PREPARED_AFTER.get(n, ())]
        return all(_seen(world, name).resumed for name in after)

    @claims.always_step(on=Own)
    def resumes_everyone(move: Step, world: World) -> bool:
        """Unless it goes quiet, the controller lets a checkpoint or restore go only after calling resume on all."""
        if move.after.phase not in FREE or move.before.phase is Phase.TIDYING:
            return True
        return all(_seen(world, name).resumed for name in names)

    @claims.always_step(on=Own)
    def restore_is_all_or_nothing(move: Step, world: World) -> bool:
        """A replacement is dispatched only if every participant has restored."""
        return not any(isinstance(output, Continue) for output in move.sent) or _all_did(world, Restore, peers)

    @claims.always_step(on=Own)
    def failed_restore_is_undone(move: Step, world: World) -> bool:
        """After a failed restore, nobody is resumed until all have retired the replacements or a retire has failed."""
        if move.after.phase is not Phase.RESUMING or move.before.phase is Phase.RESUMING:
            return True
        return _all_did(world, Retire, peers) or any(_seen(world, name).missed_retire for name in names)

    @claims.always_step(on=(Retire, Forget, Own))
    def callers_retire_first(move: Step, world: World) -> bool:
        """A participant is sent a retire or a forget only after every participant that calls it has carried it out."""
        sent = calls(move, (Retire, Forget))
        return all(_all_did(world, type(call.event), among(CALLERS_OF.get(call.target, ()))) for call in sent)

    shared = commits_only_when_prepared(controller, peers), published_is_committed(controller, peers)
    return [*claims.properties, *shared]


def names_right_attempts(controller: Instance[Controller], saved: Episode) -> AlwaysStep:
    """`saved` is the whole scope of every restore. Its own attempt is marked by the restore, the next by an undo."""
    replacement = Episode(saved.rollout_id, saved.attempt + 1)

    def is_right(output: object, move: Step) -> bool:
        match output:
            case Continue(episodes=episodes):
                return episodes == {replacement}
            case StartOver(episodes=episodes):
                return [e.rollout_id for e in episodes] == [saved.rollout_id] and min(episodes) > replacement
            case Call(event=Retire(episodes=episodes)) if move.after.phase is Phase.UNDOING:
                return episodes == {replacement}
        return True

    def test(move: Step, _: World) -> bool:
        return all(is_right(output, move) for output in move.sent)

    sentence = "A restore of attempt n continues n + 1. If it fails, n + 1 is retired and a later attempt starts over."
    return AlwaysStep("names-right-attempts", sentence, test, of=controller, on=Own)


def goals(controller: Instance[Controller], peers: Peers) -> list[Property]:
    claims = Claims(controller)

    @claims.sometimes_step(on=Own)
    def can_continue(move: Step, _: World) -> bool:
        """Replacements are dispatched after a restore."""
        return Continue in map(type, move.sent)

    @claims.sometimes_step(on=Own)
    def can_start_over(move: Step, _: World) -> bool:
        """Episodes start over after a failed restore."""
        return StartOver in map(type, move.sent)

    @claims.sometimes_step(on=Reply)
    def reply_comes_late(move: Step, _: World) -> bool:
        """A reply arrives under a later id."""
        return move.before.checkpoint_id not in (None, move.event.call.checkpoint_id)

    @claims.sometimes_step(on=Prepare)
    def successor_takes_over(move: Step, _: World) -> bool:
        """A successor begins a checkpoint."""
        return move.before.phase is Phase.QUIET

    return [can_publish(controller, peers), *claims.properties]
