"""The bodies of control requests, checked the same way in process and over HTTP."""

import math
import sys
from collections.abc import Callable
from typing import Any, Final

from specs.checkpoint.participant import events as on
from specs.checkpoint.reference.wire import NAME, Episode, Refusal, episode_from_json


class BadBody(Refusal):
    def __init__(self, field: str, cause: str) -> None:
        super().__init__("invalid_request", f"{field}: {cause}" if field else cause)
        self.field, self.cause = field, cause


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"expected a string, not {type(value).__name__}")
    return value


def _checkpoint_id(value: object) -> str:
    if len(text := _text(value)) > 128 or not NAME.fullmatch(text):
        raise ValueError(f"{text!r:.80} must have 1 to 128 characters and match {NAME.pattern}")
    return text


def _deadline(value: Any) -> float:
    if type(value) not in (int, float) or abs(value) > sys.float_info.max or math.isnan(value):
        raise ValueError("expected a finite number of Unix seconds")
    return float(value)


def _directory(value: object) -> str:
    if not (text := _text(value)):
        raise ValueError("expected a path, not an empty string")
    return text


def _scope(value: object) -> frozenset[Episode] | None:
    return None if value is None else _set_of(episode_from_json)(value)


def _set_of(item: Callable[[Any], Any], at_least: int = 0) -> Callable[[Any], frozenset[Any]]:
    """Lists become sets, since no operation depends on their order or on repeats."""

    def convert(value: object) -> frozenset[Any]:
        if not isinstance(value, list | tuple) or len(value) < at_least:
            raise ValueError("expected a list" + " with at least one item" * at_least)
        return frozenset(map(item, value))

    return convert


# For each operation, its event, and its fields in the order that the event takes them.
_REQUESTS: Final[dict[str, tuple[type[on.Request], dict[str, Callable[[Any], Any]]]]] = {
    "prepare": (on.Prepare, {"restarts": _set_of(_text)}),
    "renew": (on.Renew, {}),
    "commit": (on.Commit, {"checkpoint_dir": _directory, "episode_ids": _scope}),
    "restore": (on.Restore, {"checkpoint_dir": _directory, "episode_ids": _set_of(episode_from_json)}),
    "resume": (on.Resume, {}),
    "retire": (on.Retire, {"episode_ids": _set_of(episode_from_json, at_least=1)}),
    "forget": (on.Forget, {"rollout_ids": _set_of(_text, at_least=1)}),
    "release": (on.Release, {"kept": _set_of(_checkpoint_id)}),
}
_OPTIONAL: Final = {("prepare", "restarts"), ("commit", "episode_ids")}
OPERATIONS: Final = ("status", *_REQUESTS)


def parse(operation: str, body: object) -> on.Request | on.Status:
    """The event that a request stands for. Raises `Refusal`."""
    if operation == "status":
        return on.Status()
    if operation not in _REQUESTS:
        raise Refusal("not_found", f"unknown operation {operation!r:.80}; there are {', '.join(OPERATIONS)}")
    if not isinstance(body, dict):
        raise BadBody("", "the body must be a JSON object")
    event, further = _REQUESTS[operation]
    fields = {"deadline_ts": _deadline, "checkpoint_id": _checkpoint_id, **further}
    for name in body:
        if name not in fields:
            raise BadBody(f"{name!s:.80}", f"unknown field; {operation} takes {', '.join(fields)}")
    values = []
    for name, convert in fields.items():
        if name in body:
            try:
                values.append(convert(body[name]))
            except ValueError as error:
                raise BadBody(name, str(error)) from None
        elif (operation, name) not in _OPTIONAL:
            raise BadBody(name, "this field is required")
    return event(*values[1:], deadline=values[0])
