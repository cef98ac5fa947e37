"""Thousands of short runs ask a table the same few questions, so the answers are kept."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from fsm import SpecError
from fsm.values import exact

T = TypeVar("T")
MAX_VALUES = 20_000


def remembered(function: Callable[[Any, Any], T]) -> Callable[[Any, Any], T]:
    """The same function of a state and an event. Unlike `functools.cache`, it tells 0 from False."""
    numbers: dict[Hashable, int] = {}
    met: dict[int, tuple[int, object]] = {}  # by id, which is far quicker; holding the value keeps its id unique
    answers: dict[tuple[int, int], T] = {}

    def number(value: object) -> int:
        if id(value) not in met:
            try:
                key = exact(value)
            except SpecError:
                key = object()
            met[id(value)] = numbers.setdefault(key, len(numbers)), value
        return met[id(value)][0]

    def ask(state: object, event: object) -> T:
        if len(met) + len(answers) > MAX_VALUES:
            for each in numbers, met, answers:
                each.clear()
        if (key := (number(state), number(event))) not in answers:
            answers[key] = function(state, event)
        return answers[key]

    return ask
