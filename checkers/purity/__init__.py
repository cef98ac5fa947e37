"""Holding a spec's functions to depend on nothing but the state."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from types import FrameType
from typing import TypeVar

from checkers.purity.callables import Callables
from checkers.purity.order import Hooks, in_every_order
from checkers.purity.outside import noticing, package_of, stack_of
from checkers.purity.reach import Reach
from checkers.purity.snapshot import Snapshot
from fsm import SpecError, System
from fsm.semantics.interpreter import Interpreter
from fsm.semantics.steps import State, Step
from fsm.values import exact, parts_of

Made = TypeVar("Made", bound=Interpreter)


class Purity:
    """The guard on one system's functions."""

    def __init__(self, system: System) -> None:
        callables = Callables(system)
        self._leaks, self._hooks = callables.leaks, Hooks(callables.functions, callables.caches)
        try:
            self._snapshot: Snapshot | None = Snapshot(Reach({}, callables.declared))
        except SpecError:
            self._snapshot = None

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """Within this, a function that reads something outside the state raises, and sets can be reordered."""
        # Looking at every call is slow, and most specs can be seen not to need it.
        with self._hooks.in_place(), noticing(_refuse) if self._leaks else nullcontext():
            yield

    def doubts(self, values: Iterable[object]) -> list[str]:
        """What may have swayed the answers so far, on states that are made of these values."""
        lines = []
        if self._snapshot is None:
            lines.append("the functions can reach too much data to tell whether they change any of it")
        elif change := self._snapshot.change():
            lines.append(f"a function changed {change.path}, outside the state; no answer may depend on that")
        unread = [function.__qualname__ for function in self._hooks.unread]
        parts = (part for value in values for part, _ in parts_of(value)) if unread else ()
        if any(isinstance(part, frozenset) and len(part) > 1 for part in parts):
            lines.append(f"{unread[0]} has no source to read, so it was not tried with sets in other orders")
        return lines


def vetted(make: Callable[[], Made]) -> Made:
    """An interpreter, with what it works out only once tried in every order: the starts, and abstract steps."""

    def made() -> tuple[Made, list[list[State]]]:
        interpreter = make()
        return interpreter, [interpreter.starts, *(each.abstract.starts for each in interpreter.abstractions.values())]

    def steps(ask: Callable[[State], list[Step]], state: State) -> list[Step]:
        return in_every_order(partial(ask, state), lambda found: {exact(step.after) for step in found})

    interpreter, _ = in_every_order(made, lambda answer: [{*map(exact, starts)} for starts in answer[1]])
    for each in interpreter.abstractions.values():
        each.steps = partial(steps, each.steps)
    return interpreter


def is_in_spec(frame: FrameType) -> bool:
    """The checkers run other code themselves, but only `fsm` calls a spec's functions."""
    return next((each for each in map(package_of, stack_of(frame)) if each in ("fsm", "checkers")), None) == "fsm"


def _refuse(what: str, frame: FrameType) -> None:
    if is_in_spec(frame):
        raise SpecError(
            f"a function reads {what}, so it is not pure. Keep that in the state, or bring it in with an event; "
            "for a free choice, use `choose` or a `maybe` row"
        )
