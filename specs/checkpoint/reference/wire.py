"""The names that cross the wire: ids, capture keys and error codes."""

import re
from typing import Any, Final, Protocol, TypeAlias

from specs.checkpoint.participant.events import Episode

__all__ = [
    "PREFIX",
    "Endpoint",
    "Episode",
    "Json",
    "Refusal",
    "episode_from_json",
    "episode_from_key",
    "episode_to_json",
    "replacement",
]

Json: TypeAlias = dict[str, Any]

PREFIX: Final = "/ng-control/v1/checkpoint"
NAME: Final = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")
_ATTEMPT: Final = re.compile(r"-a([1-9][0-9]*)\Z")

# Each code, with its later spelling and its HTTP status.
CODES: Final = {
    "stale_checkpoint": ("checkpoint_stale", 409),
    "checkpoint_conflict": ("checkpoint_conflict", 409),
    "invalid_phase": ("checkpoint_invalid_phase", 409),
    "deadline_exceeded": ("checkpoint_deadline_exceeded", 409),
    "export_failed": ("checkpoint_export_failed", 409),
    "restart_in_scope": ("checkpoint_restart_in_scope", 409),
    "retire_incomplete": ("checkpoint_retire_incomplete", 409),
    "stale_attempt": ("checkpoint_stale_attempt", 409),
    "admission_closed": ("checkpoint_admission_closed", 409),
    "activation_out_of_order": ("checkpoint_activation_out_of_order", 409),
    "checkpoint_error": ("checkpoint_error", 409),
    "rollout_id_required": ("checkpoint_rollout_id_required", 400),
    "invalid_rollout_id": ("checkpoint_invalid_rollout_id", 400),
    "unauthorized": ("checkpoint_unauthorized", 401),
    "invalid_checkpoint_state": ("checkpoint_invalid_state", 422),
    "checkpoint_restore_recovery_pending": ("checkpoint_restore_recovery_pending", 503),
}
# Failures to which the protocol gives no code. A `call` names them too, so that it always returns a reply.
UNCODED: Final = {"invalid_request": 422, "too_large": 413, "not_found": 404, "internal_error": 500, "unreachable": 502}
_DEFAULT_SPELLING: Final = {later: code for code, (later, _) in CODES.items()}


class Endpoint(Protocol):
    """A control plane, in this process or behind HTTP."""

    async def call(self, operation: str, body: Json | None = None) -> Json:
        """The reply's JSON, or `{"error": {"code", "detail"}}`."""


class Refusal(Exception):
    """A request that the protocol turns down. `code` is given in either spelling, and kept in the default one."""

    def __init__(self, code: str, detail: str = "") -> None:
        self.code = _DEFAULT_SPELLING.get(code, code)
        self.detail = detail or self.code.replace("_", " ")
        super().__init__(self.code, self.detail)

    def __str__(self) -> str:
        return f"{self.code}: {self.detail}"

    @property
    def status(self) -> int:
        return CODES[self.code][1] if self.code in CODES else UNCODED.get(self.code, 500)

    def body(self, later_codes: bool = False) -> Json:
        code = CODES[self.code][0] if later_codes and self.code in CODES else self.code
        return {"error": {"code": code, "detail": self.detail}}


def replacement(episode: Episode) -> Episode:
    """The attempt that continues what was saved for this one."""
    return Episode(episode.rollout_id, episode.attempt + 1)


def episode_to_json(episode: Episode) -> Json:
    return {"rollout_id": episode.rollout_id, "attempt": episode.attempt}


def episode_from_json(value: object) -> Episode:
    """Raises ValueError, with the cause, for anything but a valid episode id."""
    if not isinstance(value, dict) or not value.keys() <= {"rollout_id", "attempt"}:
        raise ValueError("an episode id is an object with `rollout_id`, `attempt` and nothing else")
    rollout_id, attempt = value.get("rollout_id"), value.get("attempt", 0)
    if not isinstance(rollout_id, str) or not NAME.fullmatch(rollout_id) or _ATTEMPT.search(rollout_id):
        raise ValueError(f"rollout id {rollout_id!r:.80} must match {NAME.pattern} and not end in -a<attempt>")
    if type(attempt) is not int or attempt < 0:
        raise ValueError(f"attempt {attempt!r:.80} must be a whole number, 0 or more")
    return Episode(rollout_id, attempt)


def episode_from_key(key: str) -> Episode:
    """The inverse of `Episode.key`. Raises ValueError for anything but a valid capture key."""
    suffix = _ATTEMPT.search(key)
    rollout_id, attempt = (key[: suffix.start()], int(suffix[1])) if suffix else (key, 0)
    return episode_from_json({"rollout_id": rollout_id, "attempt": attempt})
