"""What coroutines have in common, declared once: a lock, jobs, a timer, and the steps of a call.

A table expands these to ordinary rows, so no checker knows of them. A Runner carries them out.
"""

from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any, TypeVar

from attrs import evolve, field, frozen

from fsm.columns import Failure
from fsm.errors import SpecError
from fsm.rows import ANY, Effect, Guard, Row, S, Several, Wildcard
from fsm.values import listed, several

F = TypeVar("F", bound=Callable[..., object])


def named(name: str, meaning: str, function: F, **facts: object) -> F:
    """Tables are printed, and mutants are told apart, by the names of their functions."""
    vars(function).update(facts)
    function.__name__ = function.__qualname__ = name
    function.__doc__ = meaning
    return function


@frozen
class Lock:
    """One call at a time. Every row needs the lock to be free, but for those whose events are `exempt`.

    A call keeps the lock while it waits in its own `steps`, and the state's `attribute` is then that call.
    No written row needs the guards and effects below. They are for edits, which change the expanded rows.
    """

    attribute: str
    exempt: tuple[type, ...] = field(default=(), converter=several, kw_only=True)

    def is_free(self) -> Guard[Any]:
        def guard(state: object, _: object) -> bool:
            return getattr(state, self.attribute) is None

        return named("lock_is_free", "No call holds the lock.", guard, holders=())

    def held_by(self, *calls: type) -> Guard[Any]:
        def guard(state: object, _: object) -> bool:
            return (holder := getattr(state, self.attribute)) is not None and isinstance(holder, calls)

        names = " or ".join("call" if call is object else call.__name__ for call in calls)
        return named(f"held_by_{names.replace(' ', '_').lower()}", f"A {names} holds the lock.", guard, holders=calls)

    def release(self) -> Effect[Any]:
        def unlock(state: Any, _: object) -> Any:
            return evolve(state, **{self.attribute: None})

        return named("unlock", "Let the lock go.", unlock)


def holders(row: Row[Any]) -> tuple[type, ...]:
    """The calls that an expanded row goes on with while they hold the lock."""
    return tuple(call for guard in row.when for call in getattr(guard, "holders", ()))


class Progress(Enum):
    """How far a job has got, as far as the rows have been told."""

    NONE = "none"
    RUNNING = "running"
    ORPHANED = "orphaned"  # it runs on, after the row that it has for a call that times out
    DONE = "done"
    FAILED = "failed"


@frozen(eq=False)
class Job:
    """Work in the background. A row that waits for it sends the command `start`, and `end` is the event of its end.

    The command's fields are taken from those of the call. A job is cancelled when its call stops waiting, unless the
    state's `attribute` says that it runs. Only such a job has the further options.
    """

    start: type
    end: type
    attribute: str | None = None
    fails: Failure = field(kw_only=True)
    fails_for_good: bool = field(default=False, kw_only=True)  # it is then FAILED, and not NONE
    times_out: Failure | None = field(default=None, kw_only=True)  # comes before the table's own row for a timeout
    reused: str = field(default="", kw_only=True)  # names the row by which a later call takes it over
    ends_late: str = field(default="", kw_only=True)  # these name the rows by which it ends with no call waiting
    fails_late: str = field(default="", kw_only=True)
    afterwards: object = field(default=None, kw_only=True)  # an event to try after each end, once the lock is free

    def is_(self, *stages: Progress) -> Guard[Any]:
        attribute = self._recorded()

        def guard(state: object, _: object) -> bool:
            return getattr(state, attribute) in stages

        name = f"{attribute} is {' or '.join(stage.value for stage in stages)}"
        return named(name.replace(" ", "_"), f"The progress of the job {name}.", guard)

    def becomes(self, stage: Progress) -> Effect[Any]:
        attribute = self._recorded()

        def effect(state: Any, _: object) -> Any:
            return evolve(state, **{attribute: stage})

        return named(
            f"{attribute}_{stage.value}", f"The progress of the job {attribute} becomes {stage.value}.", effect
        )

    def before(self, onward: object, ended: str, waiting: str = "") -> "WaitOut":
        """A wait for `onward`, a job or events. If an earlier call left this job running, it has to end first.

        `ended` names the row that sees it end, well or badly. `waiting` names the row that finds it running.
        """
        self._recorded()
        return WaitOut(self, several(onward), ended, waiting)

    def _recorded(self) -> str:
        if self.attribute is None:
            raise SpecError(f"the job {self.start.__name__} is not in the state; give it an attribute")
        return self.attribute


@frozen
class WaitOut:
    job: Job
    onward: tuple[Any, ...]
    ended: str
    waiting: str


@frozen
class Timer:
    """`event(now)` comes when the clock reaches the state's `attribute`, in Unix seconds. None means never.

    It may wait for `retry` seconds. If the time is then still in the past, it comes again `retry` seconds later.
    """

    attribute: str
    event: type
    retry: float = field(default=30.0, kw_only=True)


def steps(
    call: type | Wildcard, rows: Iterable[Row[S]], source: Several[Enum] = ANY, *, reply: object = None, **words: str
) -> list[Row[S]]:
    """These rows are the steps of a call: some take the call itself, and the rest go on with it.

    Several calls can share one list of rows. In it, the event ANY stands for the call and the source ANY for `source`,
    `{word}` in a name is filled in, and a row that neither replies nor waits gives `reply`.
    """
    kind = object if isinstance(call, Wildcard) else call

    def say(name: str) -> str:
        try:
            return name.format(**words) if words else name
        except (KeyError, IndexError, ValueError):
            raise SpecError(f"row {name!r}: its steps fill in only {', '.join(words)}") from None

    def fit(row: Row[S]) -> Row[S]:
        if not isinstance(row, Row):
            raise SpecError(f"the steps of a call are rows, not {row!r}")
        waits = [WaitOut(w.job, w.onward, say(w.ended), say(w.waiting)) if type(w) is WaitOut else w for w in row.wait]
        return evolve(
            row,
            name=say(row.name),
            event=[kind if isinstance(each, Wildcard) else each for each in row.event],
            source=source if row.source == (ANY,) else row.source,
            reply=row.reply if row.wait or row.reply is not None else reply,
            wait=waits,
            fails=evolve(row.fails, name=say(row.fails.name)) if isinstance(row.fails, Failure) else row.fails,
            step_of=(kind,),
        )

    if isinstance(rows, set | frozenset):
        raise SpecError("the steps of a call are tried in order, so give them as a list, not a set")
    return [fit(row) for row in listed(rows)]
