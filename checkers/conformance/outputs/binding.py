"""A machine together with what it has yet to send, and the calls that it has made. This adds no rule to its table."""

import math
from collections.abc import Iterable, Iterator, Sequence, Set
from functools import cached_property
from typing import Any, Final, NamedTuple

from attrs import evolve, field, frozen

import fsm
from checkers.conformance.binding import Binding, Unusable
from checkers.conformance.history import show
from checkers.conformance.play import label
from checkers.conformance.script import Action, Json
from checkers.conformance.survey import moves_of
from checkers.conformance.wire import fields_of, snake, to_json, within
from fsm import Channel, Crash, Move, Own, Reply, Row, Timeout, To
from fsm.values import describe, field_names

OUTPUTS: Final = "outputs-fit-the-spec"
MOMENT = 0.05  # seconds; code that goes on sooner without its answer has not timed out, but has failed to wait
MAX_AHEAD = 3  # rows whose outputs are still to come, when the machine takes a step of its own


class Output(NamedTuple):
    """What the code gave to `send`."""

    operation: str
    body: Json
    to: str | None


class Answer(NamedTuple):
    """What a callee may do: its name in a script, its value to the table, and what `send` returns or raises."""

    name: str
    value: object
    wire: object


class Debt(NamedTuple):
    """The outputs of a row that have yet to be seen. They may come in any order."""

    row: str
    outputs: tuple[Any, ...]


@frozen
class Asked:
    """A Call that was seen. The machine takes its `reply`, or from `timeout_at` on a Timeout."""

    number: int
    call: fsm.Call = field(hash=False)
    timeout_at: float
    reply: Reply | None = field(default=None, hash=False)
    given_up: bool = False  # only a late reply may still come


@frozen(cache_hash=True)
class Wired:
    machine: Any
    owed: tuple[Debt, ...] = field(default=(), hash=False)
    asked: tuple[Asked, ...] = ()
    job: Any = None  # for a protocol in which one call stands for several events


class Outputs(Binding):
    """The binding `plain`, with its machine wired to neighbours that the harness plays."""

    overlapping = True  # whether a request may come while the machine is at work on another

    def __init__(self, plain: Binding) -> None:
        super().__init__(plain.spec, plain.planned, Wired(plain.initial))
        self.plain, self.instance, self.patience = plain, plain.instance, plain.patience
        self.sentences = {OUTPUTS: "Some run of the spec sends these outputs in this order, and no others."}
        self.epilogue, self.left_out = (), plain.left_out
        self.notes = ["`soonest` and `latest` were left out"] * bool(self.timed_rows)
        self.timed_rows = []
        self._raising = {row.fails for row in self.table.rows}

    # The wire.

    def given(self) -> dict[str, object]:
        """What `make` may ask for by name, besides `pause` and `send`."""
        return {}

    def read(self, output: Output) -> object:
        """An output of the code, as `matches` and `told` take it. Raises NotUnderstood."""
        return output

    def matches(self, expected: object, seen: Any) -> bool:
        operation, body, to = _written(expected)
        return (operation, to) == (seen.operation, seen.to) and all(
            name in seen.body and _same(getattr(_event(expected), name), seen.body[name]) for name in body
        )

    def told(self, output: object) -> str:
        """An output of the spec or of the code, for a reader."""
        operation, body, to = output if isinstance(output, Output) else _written(output)
        return label(operation, body) + f" to {to}" * (to is not None)

    def answers(self, call: fsm.Call) -> Sequence[Answer]:
        """What the callee replies to this call somewhere in the spec. The first is the usual one."""
        replies = (move.event for move in self._survey if isinstance(move.event, Reply))
        values = [each.value for each in replies if (each.sender, each.call) == (call.target, call.event)]
        return list({show(to_json(v)): Answer(show(to_json(v)), v, to_json(v)) for v in values}.values())

    def may_be_lost(self, call: fsm.Call) -> bool:
        system, channel = self.spec.system, self._channel(call)
        budgets = [crash.budget for crash in system.all(Crash) if call.target in crash.targets]
        budgets += [channel.lose] if channel and channel.lose else []
        return Timeout in self.table.events and any(each is None or each.size != 0 for each in budgets)

    def hears_late(self, call: fsm.Call) -> bool:
        return bool((channel := self._channel(call)) and channel.late_replies)

    def _channel(self, call: fsm.Call) -> Channel | None:
        channels = self.spec.system.all(Channel)
        return next((each for each in channels if (each.source, each.target) == (self.instance, call.target)), None)

    @cached_property
    def _survey(self) -> list[Move[Any]]:
        moves = {describe((m.event, m.sent)): m for m in moves_of(self.spec) if m.instance == self.instance}
        for output in (_event(output) for move in moves.values() for output in move.sent):
            if field_names(type(output)) is None:
                raise Unusable(f"{self.instance} sends {output!r}; only a record has an operation and a body")
        return list(moves.values())

    @cached_property
    def requests(self) -> list[Action]:
        if not any(move.sent for move in self._survey):
            raise Unusable(f"{self.instance} was not seen to send anything in {self.spec.name}; take `send` off `make`")
        return self.plain.requests

    # What may happen.

    def fired(self, state: Wired, moves: Iterable[Move[Any]]) -> list[Move[Any]]:
        """The machine's moves, each of which now owes its outputs."""
        return [
            Move[Any](
                move.row,
                move.event,
                state,
                Wired(move.after, state.owed + (Debt(move.row, move.sent),) * bool(move.sent), state.asked, state.job),
                move.reply,
                move.waits,
            )
            for move in moves
            if move.row not in self._raising
        ]

    def outcomes(self, state: Wired, event: object) -> list[Move[Any]]:
        return self.fired(state, self.plain.outcomes(state.machine, event))

    def certain(self, state: Wired, event: object) -> Move[Any] | None:
        moves = self.outcomes(state, event)
        return moves[-1] if moves and moves[-1].row not in self.planned.uncertain else None

    def takes(self, state: Wired, event: object) -> bool:
        return self.plain.takes(state.machine, event)

    def background(self, state: Wired, now: float) -> Iterable[Move[Any]]:
        own = [m for m in self.plain.background(state.machine, now) if not m.sent or len(state.owed) < MAX_AHEAD]
        return [*self.fired(state, own), *(move for each in state.asked for move in self.hears(state, each, now))]

    def hears(self, state: Wired, asked: Asked, now: float) -> Iterator[Move[Any]]:
        """The ways in which the machine may learn what came of a call."""
        call, others = asked.call, tuple(each for each in state.asked if each is not asked)
        if asked.reply:
            yield from self.fired(evolve(state, asked=others), self.plain.outcomes(state.machine, asked.reply))
        if asked.timeout_at <= now and asked.timeout_at < math.inf:
            late = evolve(asked, timeout_at=math.inf, given_up=True)
            left = tuple(late if each is asked else each for each in state.asked) if self.hears_late(call) else others
            timeout = Timeout(call.target, call.event)
            yield from self.fired(evolve(state, asked=left), self.plain.outcomes(state.machine, timeout))

    # What must happen.

    def owes(self, state: Wired, in_the_end: bool) -> bool:
        """Whether the machine cannot stay as it is. In the end, it gives up its calls and fires its fair rows."""
        due = (each for each in state.asked if not each.given_up and (each.reply or in_the_end))
        if state.owed or any(any(self.hears(state, each, math.inf)) for each in due):
            return True
        return in_the_end and self.plain.must_move(state.machine)

    def situation(self, state: Wired) -> object:
        """What the tour tells states apart by."""
        return state.machine

    def out_of_reach(self, row: Row[Any]) -> str:
        if row.name in self._raising:
            return "no command is made to raise"
        if row.event == (Own,):
            return "the code did not take these steps of its own, or they left no trace"
        return super().out_of_reach(row)


def _event(output: object) -> object:
    return output.event if isinstance(output, To | fsm.Call) else output


def _written(output: object) -> Output:
    event, to = _event(output), str(output.target) if isinstance(output, To | fsm.Call) else None
    return Output(snake(type(event).__name__), fields_of(event), to)


def _same(value: object, actual: object) -> bool:
    """A set may be listed in any order."""
    if isinstance(value, Set) and isinstance(actual, list | tuple | Set):
        return len(value) == len(actual) and all(any(within(to_json(v), each) for each in actual) for v in value)
    return within(to_json(value), actual)
