"""An agent's records, in the shape that upstream's tool-simulation agent writes."""

from functools import partial
from typing import Any

from attrs import field, frozen

from specs.checkpoint.reference.wire import Episode, Json, episode_from_json, episode_to_json
from specs.checkpoint.session.gaps import RecordWithTask
from specs.checkpoint.session.state import Boundary, Record, Stage

_STEP_TYPE = "resources_verify_step_type"


def _less_ids(body: Json) -> Json:
    return {name: value for name, value in body.items() if not name.startswith("_ng_")}


@frozen
class RunBody:
    """The body of a /run. A replacement's equals that of the attempt before it, although their ids differ."""

    json: Json = field(eq=_less_ids)


def to_json(rollout_id: str, record: Record) -> Json:
    task = {"task": record.task.json} if isinstance(record, RecordWithTask) else {}  # only under that remedy
    return task | {
        "episode_id": episode_to_json(Episode(rollout_id, record.attempt)),
        "session_key": f"run:{rollout_id}",
        "session": {"model_completed": record.completed} | _present(response=record.retained),
        "boundary": {} if record.in_turn else None,
        "episode": record.episode and _boundary_to_json(record.episode),
    }


def from_json(saved: Json) -> tuple[str, Record]:
    """The rollout id and the record. Raises ValueError, with the cause, for anything else."""
    episode = episode_from_json(saved.get("episode_id"))
    if saved.get("session_key") != f"run:{episode.rollout_id}":
        raise ValueError(f"`session_key` must be 'run:{episode.rollout_id}': this agent has no other sessions")
    session = _object(saved, "session")
    if not isinstance(completed := session.get("model_completed"), bool):
        raise ValueError("`session.model_completed` must be true or false")
    boundary = _object(saved, "episode", required=False)
    task = _object(saved, "task", required=False)
    kind = Record if task is None else partial(RecordWithTask, task=RunBody(task))
    return episode.rollout_id, kind(
        episode.attempt,
        None if boundary is None else _boundary_from_json(boundary),
        in_turn=_object(saved, "boundary", required=False) is not None,
        completed=completed,
        retained=_object(session, "response", required=False),
    )


def _boundary_to_json(boundary: Boundary) -> Json:
    if boundary.next is Stage.SEED:
        return {"next": boundary.next.value}
    step_type = "replay" if boundary.replay_verify else "wait"
    saved = {"next": boundary.next.value, "cookies": boundary.cookies or {}, _STEP_TYPE: step_type}
    return saved | _present(response=boundary.response, result=boundary.result)


def _boundary_from_json(saved: Json) -> Boundary:
    if saved.get("next") not in [stage.value for stage in Stage]:
        raise ValueError(f"`episode.next` must be seed, model, verify or return, not {saved.get('next')!r:.80}")
    if saved.get(_STEP_TYPE, "wait") not in ("wait", "replay"):
        raise ValueError(f"`episode.{_STEP_TYPE}` must be wait or replay")
    stage = Stage(saved["next"])
    return Boundary(
        stage,
        cookies=_object(saved, "cookies", required=False),
        replay_verify=saved.get(_STEP_TYPE) == "replay",
        response=_object(saved, "response", required=stage is Stage.VERIFY),
        result=_object(saved, "result", required=stage is Stage.RETURN),
    )


def _object(parent: Json, name: str, required: bool = True) -> Any:
    value = parent.get(name)
    if not isinstance(value, dict) and (required or value is not None):
        raise ValueError(f"`{name}` must be an object" + ("" if required else " or null"))
    return value


def _present(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
