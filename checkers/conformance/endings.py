"""Every way in which the spec lets the calls of a script end, for a test that has no spec to ask."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from checkers.conformance.binding import ANYTHING, Binding, Call
from checkers.conformance.history import History, Violation
from checkers.conformance.play import Done
from checkers.conformance.positions import Undecidable
from checkers.conformance.virtual import IN_THE_END

MAX_TRIES = 20_000
WAITING, CANCELLED = "waiting", "cancelled"


class Stretch(NamedTuple):
    """Actions a few ticks apart, and the rest after them. Only what has happened by its end is looked at."""

    actions: Sequence[Done]
    end: float
    lasting: Collection[int] = ()  # the calls that were seen to outlast it, and so do not time out in it


class Fork(Exception):
    """The next call may end in any of these ways, which are its arguments."""


def endings(binding: Binding, began: float, stretches: Sequence[Stretch]) -> list[list[object]]:
    """For each call, in order: waiting, cancelled, or {"answer": its JSON}, with `...` for any."""
    found: dict[str, list[object]] = {}
    todo: list[tuple[object, ...]] = [()]
    for tries, choices in enumerate(todo):
        if tries > MAX_TRIES:
            raise Undecidable("its calls can end in too many ways")
        try:
            with suppress(Violation):
                ending = _follow(binding, began, stretches, iter(choices))
                found[repr(ending)] = ending
        except Fork as fork:
            todo += [(*choices, each) for each in fork.args]
    return [found[name] for name in sorted(found)]


def _follow(binding: Binding, began: float, stretches: Sequence[Stretch], choices: Iterator[object]) -> list[object]:
    history, ends, held = History(binding), dict[Call, object](), set()
    history.keep_time(began, stretches[0].actions[0].time if stretches[0].actions else began)
    for actions, end, lasting in stretches:
        for action, time, number, _ in actions:
            if action.kind == "send":
                history.start(call := Call(binding.event(action.operation, action.body), time))
                ends[call] = WAITING
                held |= {call} if action.hold else set()
            elif action.kind == "jump":
                history.stall(action.seconds)
            elif action.kind in ("cancel", "release"):
                held.discard(call := [*ends][number])
                call.cancelling |= action.kind == "cancel"
        # The newest first, since what they did decides whether an older call may have timed out.
        for call in history.calls[::-1]:
            if (way := next(choices, None)) is None:
                replies = history.replies(call, end, timeouts=[*ends].index(call) not in lasting)
                answers = [{"answer": ... if each is ANYTHING else binding.expected(each)} for each in replies]
                raise Fork(WAITING, *[CANCELLED] * call.cancelling, *answers)
            ends[call] = way
            if isinstance(way, dict):
                history.end(call, way["answer"], end, "")
                if all(each.action.kind != "timer" for each in actions):  # or a timeout may come just before the rest
                    history.not_timed_out(history.calls, end)
            elif way == CANCELLED:
                history.cancelled(call, end, "")
        if actions and history.calls and held.isdisjoint(history.calls):
            _insist(history, actions[-1].time + actions[-1].action.seconds, end)
    return list(ends.values())


def _insist(history: History, start: float, end: float) -> None:
    """The open calls must have had to wait. A short rest was enough for the code that was found at fault."""
    binding = history.binding
    history.quiet(max(start, end - binding.patience), end, dict.fromkeys(history.calls, ""))
    if binding.fair and end - start >= IN_THE_END * Binding.patience and history.owed(history.calls, end):
        raise Violation("")
