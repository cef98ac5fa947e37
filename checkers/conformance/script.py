"""What the harness does to an implementation, as data that can be saved and played again."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Literal, TypeAlias

from attrs import evolve, field, frozen

Json: TypeAlias = dict[str, Any]
SHORT = 12  # steps; a longer script is only cut down


@frozen
class Action:
    """One step of a run. It comes so many `ticks` of the loop after the one before; None is once all is quiet.

    `send` starts a call, which stops at its pause if it is to be held. `release` and `cancel` count `which` call
    they mean among those that they could apply to, so that they still mean something when other steps are deleted.
    Code runs during a `sleep`, and not during a `jump`. A `timer` brings the clock to the code's next timer.
    """

    kind: Literal["send", "jump", "release", "cancel", "sleep", "timer"]
    operation: str = ""
    body: Json = field(factory=dict)
    hold: bool = False
    seconds: float = 0.0
    which: int = 0
    ticks: int | None = None


Script: TypeAlias = tuple[Action, ...]


def send(operation: str, /, **body: object) -> Action:
    return Action("send", operation, body)


def jump(seconds: float) -> Action:
    return Action("jump", seconds=seconds)


def simpler(script: Sequence[Action], requests: Sequence[Action]) -> Iterator[Script]:
    """Scripts with plainer steps. An earlier one of the `requests` is plainer."""
    for at, (first, second) in enumerate(itertools.pairwise(script)):
        if first.kind == second.kind == "jump":
            yield (*script[:at], evolve(first, seconds=first.seconds + second.seconds), *script[at + 2 :])
    for at, action in enumerate(script if len(script) <= SHORT else ()):
        plainer = [evolve(action, hold=False), evolve(action, ticks=None), evolve(action, ticks=0)]
        plainer += [evolve(action, operation=each.operation, body=each.body) for each in requests if action.operation]
        lighter = (each for each in plainer if weight([each], requests) < weight([action], requests))
        yield from ((*script[:at], each, *script[at + 1 :]) for each in itertools.islice(lighter, 2 * SHORT))


def weight(script: Sequence[Action], requests: Sequence[Action]) -> tuple[int, ...]:
    def rank(action: Action) -> int:
        return next((n for n, r in enumerate(requests) if (r.operation, r.body) == (action.operation, action.body)), 0)

    haste = sum(0 if action.ticks is None else action.ticks + 1 for action in script)
    return len(script), sum(action.hold for action in script), haste, sum(map(rank, script))
