"""The data plane's requests and replies, apart from any transport. A server is an async function between the two."""

import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Final, TypeAlias

from attrs import field, frozen

from specs.checkpoint.reference.wire import Episode, Json, Refusal, episode_from_key
from specs.checkpoint.session.events import Refused

__all__ = ["Request", "Response", "Send"]

VERIFY_HEADER: Final = "x-ng-checkpoint-verify"
RESTART_HEADER: Final = "x-ng-checkpoint-restart"
CLOSE_FOLLOWS_HEADER: Final = "x-ng-checkpoint-close-follows"

_PREFIXED: Final = re.compile(r"/ng-rollout/([^/]*)(?:/training-token-capture(?=/v1/))?(/.*)", re.DOTALL)
_DETAILS: Final = {
    "stale_attempt": "this attempt was retired or replaced, or another attempt holds its session",
    "admission_closed": "a checkpoint is open; send new episodes after it is resumed",
    "activation_out_of_order": "this attempt's model reply has been used already",
    "checkpoint_error": "the session has ended, or is being retired",
}
_UNCODED: Final = {"already_running": "this attempt is running already", "no_session": "this rollout has no session"}


@frozen
class Request:
    """A POST to `route`. `episode` is what the path's /ng-rollout/<capture key> prefix names, if it has one."""

    route: str
    body: Json
    episode: Episode | None = None
    cookies: Mapping[str, str] = field(factory=dict)
    headers: Mapping[str, str] = field(factory=dict)

    def required_episode(self) -> Episode:
        if self.episode is None:
            raise Refusal("rollout_id_required", f"send this to /ng-rollout/<capture key>{self.route}")
        return self.episode


@frozen
class Response:
    """A success. A failure is raised, as a `Refusal`."""

    body: Json
    cookies: Mapping[str, str] = field(factory=dict)
    headers: Mapping[str, str] = field(factory=dict)


Send: TypeAlias = Callable[[Request], Awaitable[Response]]


def split_path(path: str) -> tuple[str, Episode | None]:
    """A URL's path as a request's route and episode."""
    prefixed = _PREFIXED.fullmatch(path)
    return (prefixed[2], episode_of_key(prefixed[1])) if prefixed else (path, None)


def episode_of_key(key: str) -> Episode:
    try:
        return episode_from_key(key)
    except ValueError as error:
        raise Refusal("invalid_rollout_id", str(error)) from None


def no_route(request: Request, *routes: str) -> Refusal:
    return Refusal("not_found", f"no route {request.route!r:.80}; this server has {', '.join(routes)}")


def raised(error: Refused | Exception) -> Exception:
    """What a row refused, or passed on, as an exception."""
    if not isinstance(error, Refused):
        return error
    if error.code in _UNCODED:
        return Refusal("internal_error", _UNCODED[error.code])
    return Refusal(error.code, _DETAILS.get(error.code, ""))
