"""The bodies of control requests, checked the same way in process and over HTTP."""

import math
import sys
from collections.abc import Callable
from typing import Any, Final

from attrs import frozen

from specs.checkpoint.reference.wire import NAME, EpisodeId, Json, Refusal


class BadBody(Refusal):
    def __init__(self, field: str, cause: str) -> None:
        super().__init__("invalid_request", f"{field}: {cause}" if field else cause)
        self.field, self.cause = field, cause


@frozen
class Body:
    """The fields of any request. Lists are sets, since no operation depends on order or repeats."""

    checkpoint_id: str
    deadline_ts: float
    checkpoint_dir: str = ""
    episode_ids: frozenset[EpisodeId] | None = None
    restarts: frozenset[str] = frozenset()
    rollout_ids: frozenset[str] = frozenset()
    kept: frozenset[str] = frozenset()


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


def _set_of(item: Callable[[Any], Any], at_least: int = 0) -> Callable[[Any], frozenset[Any]]:
    def convert(value: object) -> frozenset[Any]:
        if not isinstance(value, list | tuple) or len(value) < at_least:
            raise ValueError("expected a list" + " with at least one item" * at_least)
        return frozenset(map(item, value))

    return convert


_episodes: Final = _set_of(EpisodeId.from_json)
_FIELDS: Final[dict[str, dict[str, Callable[[Any], Any]]]] = {
    "prepare": {"restarts": _set_of(_text)},
    "renew": {},
    "commit": {"checkpoint_dir": _directory, "episode_ids": lambda ids: None if ids is None else _episodes(ids)},
    "restore": {"checkpoint_dir": _directory, "episode_ids": _episodes},
    "resume": {},
    "retire": {"episode_ids": _set_of(EpisodeId.from_json, at_least=1)},
    "forget": {"rollout_ids": _set_of(_text, at_least=1)},
    "release": {"kept": _set_of(_checkpoint_id)},
}
_OPTIONAL: Final = {("prepare", "restarts"), ("commit", "episode_ids")}
OPERATIONS: Final = ("status", *_FIELDS)


def parse(operation: str, body: object) -> Body:
    """The body of any operation but status, which has none."""
    if operation not in _FIELDS:
        raise Refusal("not_found", f"unknown operation {operation!r:.80}; there are {', '.join(OPERATIONS)}")
    if not isinstance(body, dict):
        raise BadBody("", "the body must be a JSON object")
    fields = {"checkpoint_id": _checkpoint_id, "deadline_ts": _deadline, **_FIELDS[operation]}
    for name in body:
        if name not in fields:
            raise BadBody(f"{name!s:.80}", f"unknown field; {operation} takes {', '.join(fields)}")
    values: Json = {}
    for name, convert in fields.items():
        if name in body:
            try:
                values[name] = convert(body[name])
            except ValueError as error:
                raise BadBody(name, str(error)) from None
        elif (operation, name) not in _OPTIONAL:
            raise BadBody(name, "this field is required")
    return Body(**values)
