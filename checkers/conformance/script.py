"""What the harness does to an implementation, as data that can be saved and played again."""

from typing import Any, Literal, TypeAlias

from attrs import field, frozen

Json: TypeAlias = dict[str, Any]


@frozen
class Action:
    """One step of a run. It comes so many `ticks` of the loop after the one before; None is once all is quiet.

    `send` starts a call, which stops at its pause if it is to be held. `release` and `cancel` count `which` call
    they mean among those that they could apply to, so that they still mean something when other steps are deleted.
    """

    kind: Literal["send", "jump", "release", "cancel"]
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
