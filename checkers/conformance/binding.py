"""How the calls of an implementation correspond to the events of one machine of a spec."""

import inspect
import json
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from types import MappingProxyType
from typing import Any, Final

import cattrs
from attrs import define, evolve, field, frozen

from checkers.conformance.blocks import NotABlock, with_blocks
from checkers.conformance.script import Action, Json, Script, jump
from checkers.conformance.survey import events_taken
from checkers.conformance.wire import CONVERTER, fields_of, snake, to_json, within
from fsm import ANY, FencepostError, Move, Own, Reply, Row, Spec, Table, Timeout
from fsm.declarations import holders
from fsm.errors import unknown
from fsm.rows import is_timed
from fsm.values import field_names

ANYTHING: Final = object()  # the reply of a row that has none, or is waived


@define(eq=False)
class Call:
    """A call that has started. `cancelling` says that its caller may have gone away."""

    event: Any
    start: float
    cancelling: bool = False
    waited: bool = False  # the spec has made it wait
    callee: object = None  # in a log, the participant
    overlaps: set[type] = field(factory=set)  # the classes of the events of the calls that were open with it


@frozen
class Scene:
    """What one run has to itself: a prefix that makes its ids fresh, and a place for files."""

    prefix: str
    directory: Path


class Unusable(FencepostError):
    """The target cannot be tested at all, which says nothing about whether it conforms."""


class NotUnderstood(FencepostError):
    """A call that stands for no event of the spec."""


class Binding:
    """The correspondence that fits any spec. A protocol with a wire format or a clock of its own overrides parts.

    An operation is an event's class name in snake case, and its body has the event's fields. A reply is compared as
    JSON. The machine's own steps may happen at any time, unseen.
    """

    instance = ""  # the machine's name in the spec
    general = True  # whether the table alone says which requests may be sent, and what a cancellation does
    fair: Sequence[Set[str]] = ()  # of each set of Own rows, one fires in the end
    cancels = False  # whether any call may be cancelled at any await
    patience = 60.0  # seconds in which an implementation must do what it can do
    timed = False  # whether the rows depend on when a call is made
    skew = 0.0  # how far the implementation's clock may be from the one that times the calls
    cancelled: object = None  # the reply that stands for a cancellation
    ordered = False  # whether replies are told in the order in which they were decided
    jumps: Sequence[float] = (3600.0,)
    probe: Action | None = None  # a call that changes nothing, sent whenever all is quiet
    prelude: Script = ()  # a run that leaves files for the others
    epilogue: Script = (jump(3600.0),)  # ends every run
    long_runs: Sequence[Script] = ()  # what lies too deep for the tour
    notes: Sequence[str] = ()
    sentences: Mapping[str, str] = MappingProxyType({})  # of the properties that it adds
    left_out: frozenset[str] = frozenset()  # the operations that the user excluded
    about: Sequence[str] = ()  # what a reader of a finding needs to know

    def __init__(self, spec: Spec, table: Table[Any], initial: Any, waive: Iterable[str] = ()) -> None:
        self.spec, self.initial, self.name = spec, initial, table.name
        self.waived = frozenset(table.row(name.removeprefix(f"{table.name}: ")).name for name in waive)
        # Where a waived row fits, the rows after it may fire in its place.
        self.table = evolve(table, rows=[evolve(r, maybe=True) if r.name in self.waived else r for r in table.rows])
        self.planned = table
        self.own = [Own(row.name) for row in table.rows if Own in row.event]
        self.timed_rows = [row for row in table.rows if is_timed(row) and row.name not in self.waived]

    # The wire.

    @cached_property
    def kinds(self) -> dict[str, type]:
        return {snake(kind.__name__): kind for kind in self.table.events if kind is not Own}

    def arguments(self) -> tuple[object, ...]:
        """What `make` is given ahead of `pause`."""
        return ()

    def learn(self, implementation: object) -> None:
        """Fit the requests to what an implementation offers."""

    def body(self, action: Action, now: float, scene: Scene) -> Json:
        """What is sent for an action."""
        return action.body

    async def perform(self, implementation: Any, operation: str, body: Json) -> object:
        if _has_call(implementation):
            return await implementation.call(operation, body)
        reply = getattr(implementation, operation)(**body)
        if hasattr(reply, "__aenter__") and not inspect.isawaitable(reply):
            async with reply:  # with no call to end it, such as a rate limiter's
                return None
        try:
            return to_json(await reply if inspect.isawaitable(reply) else reply)
        except NotABlock as error:
            raise Unusable(f"{operation} has no {operation.replace('acquire', 'release', 1)}, and {error}") from None

    def callee(self, made: object) -> object:
        """What takes the calls, given what `make` gave."""
        if _has_call(made):
            return made
        lacks = f"`make` gave a {type(made).__name__}, which has no method `call(operation, body)`"
        if not self.general:
            raise Unusable(lacks)
        made = with_blocks(made, self.kinds)
        if missing := {each.operation for each in self.requests if not callable(getattr(made, each.operation, None))}:
            raise Unusable(f"{lacks}, nor {', '.join(sorted(missing))}")
        for request in self.requests:
            try:
                with suppress(ValueError):  # a built-in function may have no signature
                    inspect.signature(getattr(made, request.operation), follow_wrapped=False).bind(**request.body)
            except TypeError as error:
                call = f"{request.operation}({', '.join(f'{name}=...' for name in request.body)})"
                raise Unusable(f"the spec calls {call}, which does not fit the method: {error}") from None
        return made

    def event(self, operation: str, body: Json) -> object:
        if operation not in self.kinds:
            raise NotUnderstood(unknown("operation", operation, self.kinds))
        try:
            return CONVERTER.structure(body, self.kinds[operation])
        except (cattrs.BaseValidationError, cattrs.errors.StructureHandlerNotFoundError, TypeError) as error:
            raise NotUnderstood(f"the body of {operation}: {cattrs.transform_error(error)[0]}") from None

    def ignored(self, event: object, body: Json) -> Iterable[str]:
        """The fields of a body that the spec does not know."""
        return body.keys() - (field_names(type(event)) or ())

    def expected(self, reply: object) -> object:
        """The JSON that stands for a reply of the spec."""
        return to_json(reply)

    def identity(self, reply: object) -> Hashable:
        """What tells a reply of the spec from the others. It may be a dict, and to Python 0 is False."""
        return repr(self.expected(reply))

    def observed(self, reply: object) -> object:
        """The part of a real reply that is compared."""
        return reply

    def brief(self, observed: object) -> object:
        """The part of that which the steps of a finding show."""
        return observed

    def agrees(self, reply: object, observed: object) -> bool:
        return within(self.expected(reply), observed)

    def differences(self, reply: object, observed: object) -> Iterable[str]:
        """The fields in which they do not agree, where replies are too long to compare by eye."""
        return ()

    def heard(self, call: Call, observed: object) -> None:
        """A reply has been explained."""

    def is_refusal(self, observed: object) -> bool:
        return False

    def never_arrived(self, observed: object) -> bool:
        """Whether a reply shows that the call was turned away before it could have an effect."""
        return False

    def lost(self, observed: object) -> bool:
        """Whether a reply says only that the caller never learnt the answer."""
        return False

    # What may happen. The lock, the timeouts and the timer mean here what they mean to a Runner.

    def moves(self, state: Any, waits: tuple[Any, ...], call: Call, now: float) -> Iterable[Move[Any]]:
        """Every way in which a call that waits for these events may have gone on by `now`."""
        table, deadline, moves = self.table, self.deadline(call), []
        late = not self.timed or deadline <= now + self.skew
        for event in waits:
            times_out, cancels = type(event) in table.timeouts, type(event) in table.cancellations
            if table.timeouts and hasattr(event, "overdue"):
                moves += self.outcomes(state, event) if deadline > call.start - self.skew else []
                moves += self.outcomes(state, evolve(event, overdue=True)) if late else []
            elif not (times_out or cancels) or (times_out and late):
                moves += self.outcomes(state, event)
            elif cancels and call.cancelling:
                moves += [evolve(m, reply=self.cancelled) if times_out else m for m in self.outcomes(state, event)]
        return moves

    def outcomes(self, state: Any, event: object) -> list[Move[Any]]:
        # A function that gives None has given a reply. Only a row without one leaves it open.
        return [evolve(m, reply=ANYTHING) if m.row in self._silent else m for m in self.table.moves(state, event)]

    def takes(self, state: Any, event: object) -> bool:
        """Whether the table has a row for an event, or puts it off."""
        return bool(self.outcomes(state, event)) or self.table.is_busy(state, event)

    def deadline(self, call: Call) -> float:
        return getattr(call.event, "deadline", math.inf) if self.timed else math.inf

    @cached_property
    def _silent(self) -> set[str]:
        return {row.name for row in self.table.rows if row.reply is None and not row.wait}

    @cached_property
    def may_give_up(self) -> bool:
        """Whether the table may have a timeout: a `maybe` row with a reply."""
        return self.general and any(row.maybe and row.reply is not None for row in self.planned.rows)

    @cached_property
    def always_taken(self) -> set[type]:
        """The events for which every state has a row."""
        sure = [row for row in self.table.rows if not (row.when or row.unless) and ANY in row.source]
        return {kind for row in sure for kind in row.event}

    def background(self, state: Any, now: float) -> Iterable[Move[Any]]:
        """What the machine may have done by itself."""
        events = [*self.own_steps(state), *self._ringing(state, now + self.skew if self.timed else math.inf)]
        return [move for event in events for move in self.table.moves(state, event)]

    def must_move(self, state: Any) -> bool:
        """Whether an Own row that the spec assumes to be fair has yet to fire here."""
        enabled = {move.row: move.after for event in self.own for move in self.table.moves(state, event)}
        choices = ([after for row, after in enabled.items() if row in rows] for rows in self.fair)
        return any(afters and state not in afters for afters in choices)

    def own_steps(self, state: Any) -> Sequence[object]:
        """The Own rows that are worth trying."""
        return self.own

    def _ringing(self, state: Any, now: float) -> list[object]:
        timer = self.table.timer
        due = getattr(state, timer.attribute) if timer else None
        return [timer.event(due)] if timer and due is not None and due <= now else []

    def part_way(self, move: Move[Any]) -> Iterator[Any]:
        """Where a waived row may leave the machine: after none, the first few or all of its effects, and unlocked."""
        effects, lock = self.table.row(move.row).then[: -1 if move.waits else None], self.table.lock
        states = [*accumulate(effects, lambda state, effect: effect(state, move.event), initial=move.before)]
        for state in states if move.waits else [*states, move.after]:
            yield lock.release()(state, move.event) if lock and type(move.event) not in lock.exempt else state

    def droppable(self, waits: tuple[Any, ...]) -> bool:
        """Whether a cancelled call may leave this wait with no effect."""
        return not self.cancellations(waits) if self.cancels else self.pauses_at(waits)

    def cancellations(self, waits: tuple[Any, ...]) -> tuple[Any, ...]:
        """The events by which the table itself takes a cancelled call out of this wait."""
        return tuple(event for event in waits if type(event) in self.table.cancellations)

    def abandoned(self, call: Call, now: float) -> bool:
        """Whether a call without a reply is so old that it can have no further effect."""
        return False

    def alike(self, states: Sequence[Any]) -> dict[Any, Any]:
        """When many states are possible: for some of them, another that may stand in for it."""
        return {}

    # What must happen, and what the runs are planned by.

    def likely(self, state: Any, waits: tuple[Any, ...], call: Call, now: float) -> Move[Any] | None:
        """How a healthy implementation goes on with a call. None if it has to wait."""
        if self.cancels and call.cancelling:
            waits = self.cancellations(waits) or waits
        event, late = waits[0], self.deadline(call) <= now
        move = self.certain(state, evolve(event, overdue=True) if late and hasattr(event, "overdue") else event)
        if move is None and late:
            move = next((self.certain(state, each) for each in waits if type(each) in self.table.timeouts), None)
        return None if move is None or (move.waits == waits and move.after == state) else move

    def due(self, state: Any, now: float) -> Move[Any] | None:
        """What the machine has to do by itself. A timer that has to wait for a job is due once the job has ended."""
        move = next((self.certain(state, event) for event in self._ringing(state, now)), None) if self.timed else None
        return None if move is None or move.waits or move.after == state else move

    def time_limit(self, waits: tuple[Any, ...], call: Call) -> float:
        """Until when this wait may last, if it is for work that takes as long as it takes. Otherwise 0."""
        limited = self.timed and any(type(event) in self.table.timeouts[:1] for event in waits)
        return self.deadline(call) if limited else 0.0

    def pauses_at(self, waits: tuple[Any, ...]) -> bool:
        """Where there is a lock, a call can be held only as it is about to take it again."""
        return type(waits[0]) not in self._needs_no_turn

    @cached_property
    def _needs_no_turn(self) -> set[type]:
        exempt = self.table.lock.exempt if self.table.lock else ()
        return {*exempt, *(kind for row in self.planned.rows if holders(row) for kind in row.event)}

    def cancellable(self, call: Call) -> bool:
        return self.cancels

    def certain(self, state: Any, event: object) -> Move[Any] | None:
        """The outcome of an event when no `maybe` row is taken."""
        moves = self.planned.moves(state, event)
        return moves[-1] if moves and moves[-1].row not in self.planned.uncertain else None

    @cached_property
    def requests(self) -> list[Action]:
        """The calls that runs are made of: by default, the events that the machine gets in the spec."""
        events = dict.fromkeys(events_taken(self.spec, self.planned))
        return [self._request(event) for event in events if not isinstance(event, Reply | Timeout)]

    def _request(self, event: object) -> Action:
        action = Action("send", snake(type(event).__name__), fields_of(event))
        if self.event(action.operation, action.body) != event:
            raise Unusable(f"{event!r} cannot be read back from its JSON; give each of its fields a concrete type")
        return action

    def gist(self, action: Action) -> str:
        """What tells a request from those that are the same but for a name."""
        return json.dumps([action.operation, action.body], default=repr)

    def limit_to(self, operations: Iterable[str]) -> None:
        known, operations = {request.operation for request in self.requests}, list(operations)
        for operation in operations:
            if operation not in known:
                raise FencepostError(unknown("operation", operation, known))
        self.requests = [request for request in self.requests if request.operation in operations]
        self.left_out = frozenset(known.difference(operations))

    def is_left_out(self, row: Row[Any]) -> bool:
        """Whether only an operation that is left out could lead to this row."""
        return all(snake(kind.__name__) in self.left_out for kind in holders(row) or row.event)

    def out_of_reach(self, row: Row[Any]) -> str:
        """Why no run could fire this row, if that is known."""
        return "they belong to an operation that is left out" * self.is_left_out(row)

    def account(self) -> tuple[Sequence[str], Json]:
        """What a verdict adds on how the code was judged: notes, and keys of its JSON."""
        return self.notes, {}

    def explain(self, script: Script) -> Sequence[str]:
        """What a reader of a finding with these steps needs to know."""
        return self.about


def _has_call(implementation: object) -> bool:
    return callable(getattr(implementation, "call", None))
