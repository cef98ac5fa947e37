"""The timers of `Timeout` states, as data: a run starts none, and the search decides when each one fires."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from threading import Thread
from typing import Any

from transitions import Event, EventData
from transitions.extensions.asyncio import AsyncTimeout

from checkers.adoption.members import Member


class Timers:
    """`running` has, for each state whose timer runs, the transition that entered it and the trigger's arguments."""

    def __init__(self, member: Member) -> None:
        self._member = member
        self.running: dict[str, tuple[Any, ...]] = {}
        for name, timer in member.timers.items():
            timer.cancel()  # it would fire in the middle of the search
            if isinstance(timer, Thread):
                timer.join()
            self._start(name, *getattr(timer, "args", [None]))

    def fire(self, name: str) -> Any:
        """Run the state's `on_timeout` callbacks, as its timer would."""
        chart, (label, args, kwargs) = self._member.chart, self.running.pop(name) or (None, (), {})
        edge = next((edge for edge in chart.edges if edge.label == label), None)
        event = Event(edge.trigger if edge else "timeout", chart.machine)
        data = EventData(chart.states[name], event, chart.machine, self._member.model, args, kwargs)
        data.transition = edge.transition if edge else None
        return chart.machine.callbacks(chart.states[name].on_timeout, data)

    @contextmanager
    def standing_in(self) -> Iterator[None]:
        """Within this, entering and leaving a state changes `running`, and starts no real timer."""
        with ExitStack() as stack:
            for name in self._member.chart.timed:
                state = self._member.chart.states[name]
                stack.enter_context(shadowed(state, "enter", partial(self._enter, name, state.enter)))
                stack.enter_context(shadowed(state, "exit", partial(self._exit, name, state.exit)))
                stack.enter_context(shadowed(state, "timeout", _Never(state.timeout)))
            yield

    def _enter(self, name: str, enter: Callable[[Any], Any], data: Any) -> Any:
        if data.model is self._member.model:
            self._start(name, data)
        return enter(data)

    def _exit(self, name: str, leave: Callable[[Any], Any], data: Any) -> Any:
        if data.model is self._member.model:
            self.running.pop(name, None)
        return leave(data)

    def _start(self, name: str, data: Any) -> None:
        chart, given = self._member.chart, ()
        if data is not None and not isinstance(chart.states[name], AsyncTimeout):  # which passes nothing on
            labels = (
                edge.label for edge in chart.edges if chart.machine.send_event and edge.transition is data.transition
            )
            given = (next(labels, None), tuple(data.args), dict(data.kwargs))  # type: ignore[assignment]
        entry = given if any(given) else ()
        self.running = dict(sorted((self.running | {name: entry}).items()))


class _Never(float):
    """A timeout that callbacks can read, but for which `transitions` starts no timer."""

    def __gt__(self, other: float) -> bool:
        return other != 0 and float(self) > other


@contextmanager
def shadowed(owner: object, name: str, value: object) -> Iterator[None]:
    """Within this, an attribute has another value. If a callback sets it, that stays, to be found as a change."""
    held = vars(owner)
    old = {name: held[name]} if name in held else {}
    held[name] = value
    try:
        yield
    finally:
        if held.get(name) is value:
            held.update(old) if old else held.pop(name)
