"""Where an agent may be: a state of the session table, with what it has yet to take in and yet to send.

Every decision is a row's. This carries out the rows' commands and the steps into which a control call falls, and
allows for remedies of the known gaps that no row can express.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from attrs import evolve, frozen

from checkers.checkpoint.agent.binding import AgentBinding
from checkers.checkpoint.agent.wire import ANY_ERROR, NO_CODE, Command, Reply, key
from checkers.core.loading import built_in_specs
from fsm import Move

with built_in_specs():
    from specs.checkpoint.session import events as ev
    from specs.checkpoint.session import rules
    from specs.checkpoint.session.state import Activation, Phase, Record, Session, blocks, remains, restarts

UNASKED = 0  # in place of the number of a request
LATE_REPLY = "a model reply that comes during a checkpoint"
RETAINED_REPLY = "a retained reply that a replacement reuses"
SECOND_CHECKPOINT = "a second checkpoint before the replacement starts"
SITUATIONS = (LATE_REPLY, RETAINED_REPLY, SECOND_CHECKPOINT)


@frozen
class Close: ...


@frozen
class Open: ...


@frozen
class UntilOpen: ...


@frozen
class UntilReady: ...


@frozen
class Mark:
    attempt: int


@frozen
class UntilGone:
    attempt: int
    may_give_up: bool = False


@frozen
class Commit:
    """`scope` is the attempts that are asked for, or None for all."""

    scope: tuple[int, ...] | None


@frozen
class Restore:
    attempt: int


@frozen
class Cancel: ...


@frozen
class Begin:
    """Another request may come from here on."""

    number: int
    steps: "Steps"


Steps = tuple[object, ...]
Work = tuple[int, Steps]  # the number of a request, and what is left to do for it


class World(NamedTuple):
    session: Session
    tables: frozenset[int]  # those of the binding's that lead here
    saved: Record | None = None  # by the latest commit
    run: int = UNASKED  # the /run that is open
    todo: frozenset[Work] = frozenset()
    owed: frozenset[tuple[int, Reply | Command]] = frozenset()  # decided, but not seen yet
    calls: frozenset[tuple[int, Command]] = frozenset()  # the agent's own that are open, by number
    stopping: frozenset[int] = frozenset()  # those of them that it must cancel, and wait for
    generated: object = None  # the latest model reply that a session had
    dismissed: frozenset[int] = frozenset()  # the handlers that the table refuses because their /run has ended

    def given(self, number: int, *steps: object) -> "World":
        return self._replace(todo=self.todo | {(number, steps)}) if steps else self

    def owing(self, number: int, output: Reply | Command) -> "World":
        return self._replace(owed=self.owed | {(number, output)})

    def stop(self, calls: Iterator[int]) -> "World":
        return self._replace(stopping=self.stopping.union(calls))

    def is_orphan(self, call: Command) -> bool:
        """Whether it is a model call whose /run has ended. An agent may cancel that at any time, or never."""
        if not isinstance(call, ev.CallModel) or (call.attempt, call.caller) in self.session.direct:
            return False
        return not rules.is_awaited(self.session, ev.ModelFailed(call.caller))

    def outlived(self) -> frozenset[int]:
        """The dismissed handlers that have not answered. In the protocol they live on, which the table leaves out."""
        return self.dismissed & {number for number, _ in self.owed}

    def may_put_off(self, step: object) -> bool:
        """Until the resume an agent may hold a failed model call, and the late reply to one whose /run has ended."""
        if not (isinstance(step, ev.ModelFailed | ev.ModelReplied) and self.session.closed):
            return False
        if rules.is_awaited(self.session, step):
            return isinstance(step, ev.ModelFailed)
        return all(caller != step.caller for _, caller in self.session.direct)


Next = tuple[World, frozenset[str]]  # with the rows that fired, and the situations that came about


def onward(binding: AgentBinding, world: World, work: Work) -> Iterator[Next]:
    """Each way to take the next step of this work. There is none while it has to wait."""
    number, (step, *rest) = work
    world, state = world._replace(todo=world.todo - {work}), world.session
    after: World
    match step:
        case Reply():
            after = world.owing(number, step)
        case Begin(other, steps):
            after = world.given(other, *steps)
        case Close():
            after = world._replace(session=evolve(state, closed=True))
        case Open():
            ended = {(n, (Reply.of(phase="idle"),) if UntilReady() in steps else steps) for n, steps in world.todo}
            after = world._replace(session=evolve(state, closed=False), todo=frozenset(ended))
            after = after.given(UNASKED, ev.WakeRun()).given(UNASKED, ev.WakeActivation())
        case Mark(attempt):
            after = world._replace(session=evolve(state, mark=max(state.mark, attempt)))
        case UntilOpen() if state.closed:
            return
        case UntilReady() if blocks(state):
            return
        case UntilGone(attempt, may_give_up) if remains(state, attempt) or world.stopping:
            if may_give_up and world.stopping:
                yield world.owing(number, Reply.of("deadline_exceeded")), frozenset()
            return
        case UntilOpen() | UntilReady() | UntilGone():
            after = world
        case ev.Stopped() if world.stopping:
            return
        case Cancel() if waiting := {each for each in world.todo if each[0] == number}:
            after, rest = world._replace(todo=world.todo - waiting), []
        case Cancel():
            after = world._replace(run=UNASKED).stop(n for n, c in world.calls if not isinstance(c, ev.CallModel))
        case Commit() if blocks(state):
            after = world.owing(number, Reply.of("export_failed"))
        case Commit(scope) if scope and set(scope) & set(restarts(state)):
            after = world.owing(number, Reply.of("restart_in_scope"))
        case Commit(scope):
            yield from _commit(binding, world, number, scope)
            return
        case Restore(attempt):
            saved = [world.saved] if world.saved and world.saved.attempt == attempt else []
            done = Reply.of(phase="restored", restored=(key(attempt + 1),) * len(saved))
            after, rest = world, [ev.CheckUnused(), Close(), *map(ev.Install, saved), done]
        case _:
            yield from _fire(binding, world, number, step, tuple(rest))
            return
    yield after.given(number, *rest), frozenset()


def _commit(binding: AgentBinding, world: World, number: int, scope: tuple[int, ...] | None) -> Iterator[Next]:
    in_scope = scope is None or world.session.attempt in scope
    for move, tables in binding.choices(world.session, ev.Export(), world.tables).items():
        saved = move.reply if in_scope else None
        keys = (key(saved.attempt),) if saved else ()
        done = Reply.of(phase="committed", episode_ids=keys, run_episode_ids=keys if saved and saved.episode else ())
        after = world._replace(session=move.after, tables=tables, saved=saved)
        steps = [done] if scope is None else [ev.CleanUp(in_scope), done]
        yield after.given(number, *steps), _reached(move) if in_scope else frozenset()


def _fire(binding: AgentBinding, world: World, number: int, event: object, rest: Steps) -> Iterator[Next]:
    for move, tables in binding.choices(world.session, event, world.tables).items():
        if move.waits == (event,):
            continue
        yield from ((other, frozenset()) for other in _other_remedies(world._replace(tables=tables), number, move))
        generated = move.after.retained or move.after.response or world.generated
        after, steps = world._replace(session=move.after, tables=tables, generated=generated), (*move.waits[:1], *rest)
        if isinstance(move.reply, ev.Refused):
            # What a duplicate is told after it has waited depends on which task wakes first.
            code = ANY_ERROR if isinstance(event, ev.Rejoin) else move.reply.code
            after, steps = after.owing(number, Reply.of(NO_CODE if move.reply == ev.ALREADY_RUNNING else code)), ()
        elif isinstance(move.reply, ev.Retire):
            steps = (move.reply, UntilGone(move.reply.attempt), *rest)
        elif isinstance(event, ev.Run):
            after = after._replace(run=number)
        after = after._replace(dismissed=after.dismissed | _dismissed(move))
        for command in move.sent:
            after = _carry_out(after, command)
        yield after.given(number, *steps), _reached(move)


def _dismissed(move: Move[Session]) -> set[Any]:
    """The activation that the end of a /run turns away, or a duplicate that was waiting for one."""
    if isinstance(move.event, ev.Rejoin) and isinstance(move.reply, ev.Refused):
        return {move.event.caller} if move.event.attempt > move.before.mark else set()
    ends = move.after.phase is Phase.ENDING and move.before.phase is not Phase.ENDING
    return {each.caller for each in move.sent if ends and isinstance(each, ev.Answer)}


def _other_remedies(world: World, number: int, move: Move[Session]) -> Iterator[World]:
    """What an agent may do at a known gap in place of this move, and be no worse than with the table's remedy."""
    if move.row == "refuse late":
        yield world.owing(number, Reply.of(ANY_ERROR))
        yield world.owing(number, Reply.of(response=world.generated))
    elif move.row in ("continue restored", "refuse while closed") and move.before.closed and move.before.unclaimed:
        yield world.given(number, UntilOpen(), move.event)


def _carry_out(world: World, command: Any) -> World:
    match command:
        case ev.WakeRun() | ev.WakeActivation():
            return world.given(UNASKED, command)
        case ev.Answer(caller, response):
            return world.owing(caller, Reply.of(response=response) if response else Reply.of(ANY_ERROR))
        case ev.Finish(result):
            reply = Reply.of(response=result[0], reward=result[1]) if result else Reply.of(ANY_ERROR)
            return world.owing(world.run, reply)._replace(run=UNASKED) if world.run else world
        case ev.Stop(attempt) | ev.CancelDirect(attempt):
            world = world.stop(n for n, call in world.calls if call.attempt <= attempt and not world.is_orphan(call))
            return world.given(UNASKED, ev.Stopped()) if isinstance(command, ev.Stop) else world
    return world.owing(UNASKED, command)


def _reached(move: Move[Session]) -> frozenset[str]:
    before, answered = move.before, any(isinstance(each, ev.Answer) and each.response for each in move.sent)
    reached = {
        move.row: True,
        LATE_REPLY: move.after.activation is Activation.HOLDING,
        RETAINED_REPLY: answered and isinstance(move.event, ev.Invoke) and before.caller is None,
        SECOND_CHECKPOINT: isinstance(move.event, ev.Export) and before.unclaimed,
    }
    return frozenset(name for name, holds in reached.items() if holds)
