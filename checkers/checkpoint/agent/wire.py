"""The JSON that an agent is sent and sends, in the terms of the session table.

A task, a model reply and a cookie each carry a token. Only that is compared, so an agent may add to or reshape them.
"""

import json
import re
from collections.abc import Mapping
from typing import Any, Final

from attrs import evolve, frozen

from checkers.conformance.binding import Unusable
from checkers.conformance.history import REPLIES, Violation, show
from checkers.conformance.script import Json
from checkers.core.loading import built_in_specs

with built_in_specs():
    from specs.checkpoint.reference.traffic import (
        CLOSE_FOLLOWS_HEADER,
        RESTART_HEADER,
        VERIFY_HEADER,
        split_path,
    )
    from specs.checkpoint.reference.wire import CODES, Episode, Refusal, episode_to_json
    from specs.checkpoint.session import events as ev
    from specs.checkpoint.session import state as session
    from specs.checkpoint.session.state import Phase, Session

ROLLOUT, OTHER_ROLLOUT = "r", "other"
TASK, OTHER_TASK = "task-1", "task-2"
SERVERS: Final = ("agent", "model", "resources")
ANY_ERROR, NO_CODE = "any error", "an error with no code"
OPTIONAL: Final = (
    *("ready", "blockers", "restarts", "sessions", "at_boundary", "accepting"),
    *("episode_ids", "run_episode_ids", "restored"),
)
KINDS: Final[dict[type, str]] = {
    ev.Seed: "seed",
    ev.Dispatch: "self-dispatch",
    ev.CallModel: "model",
    ev.Verify: "verify",
    ev.CloseSession: "close",
}

Command = ev.Seed | ev.Dispatch | ev.CallModel | ev.Verify | ev.CloseSession


@frozen
class Reply:
    """What the table answers a request with."""

    fields: tuple[tuple[str, object], ...]

    @staticmethod
    def of(error: str | None = None, **fields: object) -> "Reply":
        return Reply((("error", error), *fields.items()))

    def fits(self, seen: Json) -> bool:
        (_, error), *others = self.fields
        if error in (ANY_ERROR, NO_CODE):
            return bool(seen["error"]) and (error == ANY_ERROR or seen["error"] not in CODES)
        sent = ((name, value) for name, value in others if name in seen or name not in OPTIONAL)
        return seen["error"] == error and all(seen.get(name) == value for name, value in sent)


def key(attempt: int) -> str:
    return Episode(ROLLOUT, attempt).key


def scope(attempt: int, rollout_id: str = ROLLOUT) -> list[Json]:
    return [episode_to_json(Episode(rollout_id, attempt))]


def params(task: str) -> Json:
    return {"input": [{"role": "user", "content": task}]}


def run_body(attempt: int, task: str) -> Json:
    expected = {"type": "message", "content": "anything"}
    ids = {"_ng_rollout_id": ROLLOUT, "_ng_attempt_index": attempt}
    return {"responses_create_params": params(task), "expected_action": expected, **ids}


def status_of(state: Session) -> Reply:
    """Nothing says what a session that is being retired counts as."""
    blocks, restarts = session.blocks(state), tuple(map(key, session.restarts(state)))
    counts = {"sessions": int(state.phase is not Phase.ABSENT), "at_boundary": int(session.at_boundary(state))}
    return Reply.of(
        None,
        ready=not blocks,
        blockers=(key(state.attempt),) * blocks,
        accepting=not state.closed,
        **({} if state.phase is Phase.RETIRING else {"restarts": restarts, **counts}),
    )


def read_reply(operation: str, reply: object) -> Json:
    """The part of an agent's reply that is compared."""
    if not isinstance(reply, Mapping):
        raise Unusable(f"the adapter answered {operation} with a {type(reply).__name__}, not with the reply's JSON")
    if error := reply.get("error") or reply.get("detail"):
        code = Refusal(str(_object(error).get("code"))).code
        return {"error": code if code in CODES else show(error)}
    if operation in ("run", "duplicate", "self-dispatch"):
        reward = None if reply.get("verification_skipped") else reply.get("reward")
        return {"error": None, "response": _token("reply", reply), "reward": reward}
    report = _object(reply.get("report")) if operation == "status" else {}
    fields = {**reply, **report, **_object(report.get("counts"))}
    chosen = {name: fields[name] for name in ("phase", *OPTIONAL) if name in fields}
    return {"error": None} | {name: tuple(v) if isinstance(v, list) else v for name, v in chosen.items()}


def read_call(server: str, path: str, body: Json, headers: Mapping[str, str], cookies: Mapping[str, str]) -> Command:
    """The command that a call of the agent's carries out. A model call does not show its caller."""
    if server not in SERVERS:
        raise Unusable(f"`send` takes one of {', '.join(map(repr, SERVERS))} as its server, not {server!r:.80}")
    if not (isinstance(path, str) and path.startswith("/") and all(isinstance(x, Mapping) for x in (body, headers))):
        raise Unusable(
            f"`send` takes a path such as /ng-rollout/r/verify, and a body and headers as dicts: {path!r:.80}"
        )
    try:
        route, episode = split_path(path)
    except Refusal:
        route, episode = path, None
    if episode is None or episode.rollout_id != ROLLOUT:
        raise Violation(REPLIES, f"the agent sent {path} to {server}, which lacks its rollout's /ng-rollout/ prefix")
    attempt, task, cookie = episode.attempt, _token("task", body), _token("cookie", dict(cookies))
    match server, route:
        case "resources", "/seed_session":
            return ev.Seed(attempt, task)
        case "agent", "/v1/responses":
            return ev.Dispatch(attempt, task)
        case "model", "/v1/responses":
            return ev.CallModel(attempt, None, task)
        case "resources", "/verify":
            follows = {name.lower(): value for name, value in headers.items()}.get(CLOSE_FOLLOWS_HEADER) == "1"
            return ev.Verify(attempt, task, _token("reply", body.get("response")), cookie, follows)
        case "resources", "/close_session":
            return ev.CloseSession(attempt, cookie)
    raise Violation(REPLIES, f"the agent sent {path} to {server}, which no row does")


def as_seen(command: Command) -> Command:
    return evolve(command, caller=None) if isinstance(command, ev.CallModel) else command


def answer(command: Command, number: int, body: Json, verifier: str) -> tuple[Json, object]:
    """What the model or the verifier answers call `number` with, and the event that this is."""
    match command:
        case ev.Seed():
            replay, restart, cookie = verifier != "wait", verifier == "restart", f"cookie-{number}"
            headers = {VERIFY_HEADER: "replay" if replay else "wait"} | ({RESTART_HEADER: "1"} if restart else {})
            return response({}, headers, {"session": cookie}), ev.Seeded(cookie, replay, restart)
        case ev.CallModel():
            return response(_generated(token := f"reply-{number}")), ev.ModelReplied(None, token)
        case ev.Verify():
            return response({**body, "reward": float(number)}), ev.Verified((command.response, float(number)))
    return response({}), ev.SessionClosed()


def response(body: Any, headers: Json | None = None, cookies: Json | None = None) -> Json:
    return {"body": body, "headers": headers or {}, "cookies": cookies or {}}


def describe(command: Command) -> str:
    """Such as `verify(r-a1, task-1, reply-4, cookie-2)`."""
    tokens = [getattr(command, name, None) for name in ("body", "params", "response", "cookies")]
    follows = ["close follows"] * getattr(command, "close_follows", False)
    return f"{KINDS[type(command)]}({', '.join([key(command.attempt), *filter(None, tokens), *follows])})"


def tell(fields: Json) -> str:
    return show({name: value for name, value in fields.items() if value is not None})


def _generated(token: str) -> Json:
    text = {"type": "output_text", "text": token, "annotations": []}
    message = {"type": "message", "id": "message", "role": "assistant", "status": "completed", "content": [text]}
    tools = {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    return {"id": token, "object": "response", "created_at": 0.0, "model": "harness", "output": [message], **tools}


def _token(kind: str, value: object) -> str | None:
    return " ".join(sorted(set(re.findall(rf"\b{kind}-\d+", json.dumps(value, default=repr))))) or None


def _object(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}
