"""The JSON bodies of the participant table's replies."""

import heapq
from copy import deepcopy
from typing import Any, Final

from attrs import field, frozen

from fsm.runner import Answer
from specs.checkpoint.participant import events as on
from specs.checkpoint.participant import replies as say
from specs.checkpoint.reference.interface import Participant
from specs.checkpoint.reference.jobs import Jobs
from specs.checkpoint.reference.wire import Json, Refusal

MAX_BLOCKERS: Final = 100


@frozen
class Replies:
    participant: Participant
    jobs: Jobs
    _recorded: dict[type, Json] = field(init=False, factory=dict)

    def body(self, move: Answer[Any]) -> Json:
        """The answer of the row that has just fired. A refusal is raised."""
        if move.reply == say.Refused(say.Error.RAISED):
            raise move.error or RuntimeError(move.row)
        if isinstance(move.reply, say.Refused):
            raise Refusal(move.reply.error.value, _detail(move))
        kind = type(move.reply)
        if getattr(move.reply, "recorded", False) and kind in self._recorded:
            return deepcopy(self._recorded[kind])
        body = self._fresh(move.reply, move.call)
        if move.after.phase is not move.before.phase and move.after.phase is not say.Phase.IDLE:
            self._recorded[kind] = deepcopy(body)
        return body

    def _fresh(self, reply: object, request: object) -> Json:
        participant = self.participant
        match reply, request:
            case say.StatusReply(phase, checkpoint_id, lease, ready), _:
                return {
                    "kind": participant.kind,
                    "mode": participant.mode,
                    "instance": participant.instance,
                    "phase": phase.value,
                    "checkpoint_id": checkpoint_id,
                    "lease_expires_at": lease,
                    "retired_rollouts": len(participant.marks),
                    "report": self._report(ready),
                    **participant.status_extras(),
                }
            case say.PrepareReply(phase, ready), _:
                return {"phase": phase.value, "report": self._report(ready)}
            case say.RenewReply(lease), _:
                return {"lease_expires_at": lease}
            case say.CommitReply(phase), _:
                records, keys = self.jobs.result(on.Exported)
                return {
                    "phase": phase.value,
                    "manifest": self.jobs.result(on.Written),
                    "episode_ids": keys,
                    **participant.commit_extras(records),
                }
            case say.RestoreReply(phase), _:
                return {"phase": phase.value, **self.jobs.result(on.Installed)}
            case say.ResumeReply(idempotent, phase), _:
                return {"phase": phase.value, "idempotent": idempotent}
            case say.Done(), on.Retire(episodes=episodes):
                return {"retired_count": len(episodes)}
            case say.Done(), on.Forget(rollout_ids=rollout_ids):
                return {"forgotten_count": len(rollout_ids)}
            case say.Done(), on.Release():
                return {"released": True}
        raise TypeError(f"{reply!r} is not a reply to {type(request).__name__}")

    def _report(self, ready: bool) -> Json:
        report = self.participant.report()
        return {
            "ready": ready,
            "blockers": heapq.nsmallest(MAX_BLOCKERS, report.blockers),
            "blocker_count": len(report.blockers),
            "counts": dict(report.counts),
            "restarts": sorted(report.restarts),
        }


def _detail(move: Answer[Any]) -> str:
    if move.error:
        return move.error.detail if isinstance(move.error, Refusal) else repr(move.error)
    active = f" under checkpoint {move.before.checkpoint_id}" if move.before.checkpoint_id else ""
    return f"{move.row}: the participant is {move.before.phase.value}{active}"
