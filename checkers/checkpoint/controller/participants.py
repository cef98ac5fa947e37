"""The participants that the harness plays: who they are, and what they may answer in the protocol's JSON."""

from collections.abc import Iterator
from functools import cache
from typing import Final

from checkers.conformance.outputs.binding import Answer
from checkers.conformance.script import Json
from checkers.core.loading import built_in_specs

with built_in_specs():
    from specs.checkpoint.controller.state import PreparedWithRestarts, RestoredFrom
    from specs.checkpoint.participant import events as on
    from specs.checkpoint.participant.replies import Done, Error, Phase, Refused
    from specs.checkpoint.reference.wire import Refusal, replacement

# In no order of the protocol, so that a controller cannot be right by going down the list.
KINDS: Final = {
    "agent": "agent",
    "resources": "resources",
    "environment": "environment",
    "model": "model",
    "agent2": "agent",
}
SAVED: Final = {"agent": on.Episode("r", 2), "agent2": on.Episode("s")}  # what each has records of
# One is a later attempt, and one shares its rollout with an episode that is saved.
RESTARTS: Final = {
    "environment": on.Episode("e"),
    "model": on.Episode("m", 1),
    "agent": on.Episode("r"),
    "agent2": on.Episode("t"),
    "resources": on.Episode("u"),
}
FILES: Final = "-files"  # a directory is named after the checkpoint that is in it
RESTARTING: Final = "prepared, with a restart"
UNREACHABLE: Final = "ConnectionError"
ANOTHER_SOURCE: Final = "restored, from another checkpoint"
EXTRAS: Final[dict[str, Json]] = {  # of a commit's reply
    "agent": {"run_episode_ids": []},
    "model": {"staging_keys": [], "staging_keys_by_episode": {}},
}
REFUSALS: Final[dict[type, tuple[Error, ...]]] = {
    on.Prepare: (Error.STALE_CHECKPOINT,),
    on.Commit: (Error.EXPORT_FAILED, Error.DEADLINE_EXCEEDED),
    on.Restore: (Error.INVALID_CHECKPOINT_STATE,),
    on.Retire: (Error.DEADLINE_EXCEEDED,),
    on.Forget: (Error.RETIRE_INCOMPLETE,),
}


@cache
def answers(name: str, request: on.Request, mixed_sources: bool) -> list[Answer]:
    """The first is the usual one."""
    errors = REFUSALS.get(type(request), (Error.CHECKPOINT_ERROR,))
    return [
        *_served(name, request, mixed_sources),
        *(Answer(f"error {error.value}", Refused(error), Refusal(error.value).body()) for error in errors),
        Answer(UNREACHABLE, Refused(Error.RAISED), ConnectionError(f"{name} cannot be reached")),
    ]


def _served(name: str, request: on.Request, mixed_sources: bool) -> Iterator[Answer]:
    match request:
        case on.Prepare():
            yield _prepare("prepared", Phase.PREPARED)
            yield _prepare(RESTARTING, Phase.PREPARED, RESTARTS[name].key)
            yield from (_prepare(phase.value, phase) for phase in (Phase.PREPARING, Phase.IDLE, Phase.COMMITTED))
        case on.Commit():
            keys = [each.key for each in _held(name, request.scope)]
            reply: Json = {"phase": "committed", "manifest": _manifest(name, request, keys), "episode_ids": keys}
            yield Answer("committed", Done(), reply | EXTRAS.get(KINDS[name], {}))
        case on.Restore():
            reply = {"phase": "restored", "restored": [replacement(each).key for each in _held(name, request.scope)]}
            usual = "restored", request.directory.removesuffix(FILES)
            for title, source in [usual, *[(ANOTHER_SOURCE, "another")] * mixed_sources]:
                yield Answer(title, RestoredFrom(source=source), {**reply, "source_checkpoint_id": source})
        case on.Resume():
            yield Answer("idle", Done(), {"phase": "idle", "idempotent": False})
        case on.Renew():
            yield Answer("renewed", Done(), {"lease_expires_at": 4e9})
        case on.Retire():
            yield Answer("retired", Done(), {"retired_count": len(request.episodes)})
        case on.Forget():
            yield Answer("forgotten", Done(), {"forgotten_count": len(request.rollout_ids)})
        case on.Release():
            yield Answer("released", Done(), {"released": True})


def status(name: str, phase: str, checkpoint_id: str | None) -> Json:
    lease = None if checkpoint_id is None else 4e9
    where = {"phase": phase, "checkpoint_id": checkpoint_id, "lease_expires_at": lease}
    report = _report(phase != Phase.PREPARING.value)
    return {"kind": KINDS[name], "mode": "exported", "instance": name, **where, "retired_rollouts": 0, "report": report}


def _prepare(title: str, phase: Phase, *restarts: str) -> Answer:
    ready = phase is not Phase.PREPARING
    value = PreparedWithRestarts(phase, ready, restarts=frozenset(restarts))
    return Answer(title, value, {"phase": phase.value, "report": _report(ready, *restarts)})


def _manifest(name: str, commit: on.Commit, keys: list[str]) -> Json:
    digest = "0" * 64
    records = {"records_file": f"records-{digest}.jsonl", "records_sha256": digest, "record_count": len(keys)}
    return {"schema_version": 1, "kind": KINDS[name], "instance": name, "checkpoint_id": commit.checkpoint_id} | records


def _report(ready: bool, *restarts: str) -> Json:
    blockers = [] if ready else ["s"]
    return {"ready": ready, "blockers": blockers, "blocker_count": len(blockers), "counts": {}, "restarts": [*restarts]}


def _held(name: str, scope: frozenset[on.Episode] | None) -> list[on.Episode]:
    return [SAVED[name]] if name in SAVED and (scope is None or SAVED[name] in scope) else []
