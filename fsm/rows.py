"""A row, and what firing it does. A row does no I/O, reads no clock and knows nothing of its neighbours."""

import math
from collections.abc import Callable, Collection, Iterator
from enum import Enum
from typing import Any, Final, Generic, Protocol, TypeAlias, TypeVar

from attrs import evolve, field, frozen

from fsm.errors import SpecError, misfits, verdict_of
from fsm.events import Own
from fsm.values import is_frozen, items_of, several


class HasPhase(Protocol):
    @property
    def phase(self) -> Enum: ...


S = TypeVar("S", bound=HasPhase)
P = TypeVar("P", bound=Enum)
T = TypeVar("T")
Several: TypeAlias = T | Collection[T]
Guard: TypeAlias = Callable[[S, Any], bool]
Effect: TypeAlias = Callable[[S, Any], S]


class Wildcard(Enum):
    ANY = "any"


ANY: Final = Wildcard.ANY


@frozen
class State(Generic[P]):
    """The state of a machine that has a phase and no data."""

    phase: P


@frozen
class Failure:
    """What happens in place of a row whose command raises, or of a job's success. The columns are those of a Row."""

    name: str = ""
    then: tuple[Effect[Any], ...] = field(default=(), converter=several, kw_only=True)
    reply: Any = field(default=None, kw_only=True)
    wait: tuple[Any, ...] = field(default=(), converter=several, kw_only=True)
    send: tuple[Any, ...] = field(default=(), converter=several, kw_only=True)


@frozen(init=False)
class Row(Generic[S]):
    """On `event`, in a `source` phase, `when` the guards pass: `then` change the data, and go `to` a phase.

    Guards and effects take `(state, event)`. `reply`, `wait` and `send` are each a value, or a function of the
    *new* state and the event. `wait` leaves the call open until one of the events that it gives is taken.
    A `maybe` row is one possible outcome: the rows after it are tried as well. A `hidden` row is internal.
    `fails` says what happens if the last command raises. A table makes a `maybe` row of it, and leaves its name here.
    An `Own` row fires between `soonest` and `latest` seconds after it became possible or last fired.
    """

    name: str
    event: tuple[type, ...]
    source: tuple[Enum, ...]
    to: Enum | None
    when: tuple[Guard[S], ...]
    unless: tuple[Guard[S], ...]
    then: tuple[Effect[S], ...]
    reply: Any
    wait: tuple[Any, ...]
    send: tuple[Any, ...]
    maybe: bool
    hidden: bool
    fails: Failure | str | None
    step_of: tuple[type, ...]  # set by `steps`, until a table has expanded the row
    soonest: float
    latest: float

    def __init__(
        self,
        name: str,
        event: Several[type] | Wildcard,
        source: Several[Enum] = ANY,
        to: Enum | None = None,
        *,
        when: Several[Guard[S]] = (),
        unless: Several[Guard[S]] = (),
        then: Several[Effect[S]] = (),
        reply: object = None,
        wait: object = (),
        send: object = (),
        maybe: bool = False,
        hidden: bool = False,
        fails: Failure | str | None = None,
        step_of: tuple[type, ...] = (),
        soonest: float = 0.0,
        latest: float = math.inf,
    ) -> None:
        if isinstance(then, set | frozenset) and len(then) > 1:
            raise SpecError(f"the effects of row {name!r} are applied in order, so give them as a tuple, not a set")
        behaviour = several(when), several(unless), several(then), reply, several(wait), several(send)
        marks = maybe, hidden, fails, step_of, soonest, latest
        self.__attrs_init__(name, several(event), several(source), to, *behaviour, *marks)

    def allows(self, state: S, event: object) -> bool:
        """Whether the guards pass."""
        for guard in self.when:
            if (answer := guard(state, event)) is not True and not self._judge(answer):
                return False
        return not any(self._judge(guard(state, event)) for guard in self.unless) if self.unless else True

    def _judge(self, answer: object) -> bool:
        return answer is not False and verdict_of(answer, f"a guard of row {self.name!r}")

    def fire(self, state: S, event: object, instance: str = "", call: object = None) -> "Move[S]":
        """What this row does, whatever its guards say."""
        after = state
        for effect in self.then:
            after = effect(after, event)
            if type(after) is not type(state):
                wanted = f"it must return the new state, of the class {type(state).__name__} and no other"
                raise SpecError(f"an effect of row {self.name!r} returned {after!r}; {wanted}")
        if after is not state and after.phase is not state.phase:
            raise SpecError(f"an effect of row {self.name!r} changed the phase; only the row's `to` may")
        if self.to is not None and self.to is not state.phase:
            after = evolve(after, phase=self.to)  # type: ignore[misc]
        reply = self.reply(after, event) if callable(self.reply) else self.reply
        waits = _produce(self.wait, after, event) if self.wait else ()
        if self.wait and not waits:
            raise SpecError(f"row {self.name!r} waits, but for no event")
        sent = _produce(self.send, after, event) if self.send else ()
        if self.fails and len(sent) > len(self.send):
            raise SpecError(f"row {self.name!r} has `fails`, so its function must give one command, and not several")
        call = event if call is None else call
        return Move(self.name, event, state, after, reply, waits, sent, self.hidden, instance, call)


def is_timed(row: Row[Any]) -> bool:
    return (row.soonest, row.latest) != (0, math.inf)


def _produce(makers: tuple[Any, ...], state: object, event: object) -> tuple[Any, ...]:
    return tuple(item for maker in makers for item in (items_of(maker(state, event)) if callable(maker) else (maker,)))


@frozen
class Move(Generic[S]):
    """One row fired. `call` is the event that `reply` answers: in a system, the one that began the wait."""

    row: str
    event: Any
    before: S
    after: S
    reply: Any = None
    waits: tuple[Any, ...] = ()
    sent: tuple[Any, ...] = ()
    hidden: bool = False
    instance: str = ""
    call: Any = None


def row_mistakes(row: Row[Any], phases: type[Enum]) -> Iterator[str]:
    for phase in [each for each in row.source if each is not ANY] + ([] if row.to is None else [row.to]):
        if not isinstance(phase, phases):
            yield f"unknown phase {phase!r}; the phases are {', '.join(map(str, phases))}"
    if not row.event or not row.source:
        yield "it needs at least one event class and one source phase"
    for kind in row.event:
        if not isinstance(kind, type) or not is_frozen(kind):
            yield f"its event must be a frozen attrs class, not {kind!r}"
    for subject, functions in {"a guard": row.when + row.unless, "an effect": row.then}.items():
        yield from (mistake for function in functions for mistake in misfits(subject, function, "state", "event"))
    for output in (row.reply, *row.wait, *row.send):
        if isinstance(output, type):
            yield f"it gives the class {output.__name__}; write {output.__name__}(...), or a function of (state, event)"
        elif callable(output):
            yield from misfits("an output", output, "state", "event")
    if not isinstance(row.fails, str | None):
        yield f"`fails` takes a Failure, not {row.fails!r}"
    if row.wait and row.reply is not None:
        yield "it both replies and waits"
    if is_timed(row):
        numbers = all(isinstance(each, int | float) for each in (row.soonest, row.latest))
        if not (numbers and 0 <= row.soonest <= row.latest and row.soonest < math.inf and row.latest > 0):
            yield "`soonest` and `latest` are seconds, with 0 <= soonest <= latest and latest above 0"
        if row.event != (Own,):
            yield "only a machine's own step has a `soonest` and a `latest`"
    if Own in row.event and (row.wait or row.reply is not None):
        yield "a machine's own step has no caller to answer or keep waiting"
