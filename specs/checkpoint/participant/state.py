"""The state of a participant, with the guards and effects that its rows are made of."""

from collections.abc import Callable
from enum import Enum
from typing import Any, TypeAlias

from attrs import evolve, frozen

from specs.checkpoint.participant.events import (
    Commit,
    Episode,
    LeaseExpired,
    Prepare,
    Request,
    Restore,
    SetReady,
    Status,
)
from specs.checkpoint.participant.replies import Phase


class Job(Enum):
    """How far a background job has got, as far as the rows have been told."""

    NONE = "none"
    RUNNING = "running"
    ORPHANED = "orphaned"  # an install that runs on although its restore has failed
    DONE = "done"
    FAILED = "failed"


@frozen
class Participant:
    phase: Phase = Phase.IDLE
    checkpoint_id: str | None = None  # the active id
    admitting: bool = True
    lease: float | None = None  # when it expires
    fence: tuple[str, ...] = ()  # the ended ids, oldest first
    holder: Request | LeaseExpired | None = None  # the request that holds the lock while it waits
    noted: frozenset[str] = frozenset()  # the restarts that prepares have passed in
    directory: str | None = None  # with `scope`, what the first commit or the restore pinned
    scope: frozenset[Episode] | None = None
    export: Job = Job.NONE
    write: Job = Job.NONE
    cleanup: Job = Job.NONE
    install: Job = Job.NONE
    recovering: bool = False  # a restore failed, and admission has not been opened since
    # What the data plane reports.
    ready: bool = True
    restarts: frozenset[str] = frozenset()
    # Settings.
    grace: float = 600.0
    fence_size: int = 64


Guard: TypeAlias = Callable[[Participant, Any], bool]
Effect: TypeAlias = Callable[[Participant, Any], Participant]


def lock_is_free(p: Participant, _: object) -> bool:
    return p.holder is None


def waits_for_lock(p: Participant, event: object) -> bool:
    return not isinstance(event, Status | SetReady) and p.holder is not None


def held_by(*kinds: type) -> Guard:
    def holds_lock(p: Participant, _: object) -> bool:
        return isinstance(p.holder, kinds)

    holds_lock.__name__ = "held_by_" + "_or_".join(kind.__name__.lower() for kind in kinds)
    return holds_lock


def job_is(job: str, *stages: Job) -> Guard:
    def has_got_to(p: Participant, _: object) -> bool:
        return getattr(p, job) in stages

    has_got_to.__name__ = f"{job}_is_" + "_or_".join(stage.value for stage in stages)
    return has_got_to


def is_active(p: Participant, event: Request) -> bool:
    return p.checkpoint_id == event.checkpoint_id


def is_fenced(p: Participant, event: Request) -> bool:
    return event.checkpoint_id in p.fence


def is_ready(p: Participant, _: object) -> bool:
    return p.ready


def ready_or_ended(p: Participant, event: Request) -> bool:
    return p.ready or not is_active(p, event)


def is_overdue(_: Participant, event: Request) -> bool:
    return event.overdue


def is_recovering(p: Participant, _: object) -> bool:
    return p.recovering


def lease_is_due(p: Participant, event: LeaseExpired) -> bool:
    return event.now is None or (p.lease is not None and event.now >= p.lease)


def other_arguments(p: Participant, event: Commit | Restore) -> bool:
    return p.directory is not None and (p.directory != event.directory or p.scope != event.scope)


def names_a_restart(p: Participant, event: Commit) -> bool:
    return event.scope is not None and any(episode.key in p.restarts for episode in event.scope)


def nothing_to_clean(p: Participant, _: object) -> bool:
    return p.scope is None or p.cleanup is Job.DONE


def job(name: str, stage: Job) -> Effect:
    def advance(p: Participant, _: object) -> Participant:
        change: dict[str, Any] = {name: stage}
        return evolve(p, **change)

    advance.__name__ = f"{name}_{stage.value}"
    return advance


def request_of(p: Participant, event: object) -> Any:
    """The request that an event belongs to: itself, or else the one that holds the lock."""
    return event if isinstance(event, Request | LeaseExpired) else p.holder


def lock(p: Participant, event: Request | LeaseExpired) -> Participant:
    return evolve(p, holder=event)


def unlock(p: Participant, _: object) -> Participant:
    return evolve(p, holder=None)


def set_ready(p: Participant, event: SetReady) -> Participant:
    return evolve(p, ready=event.ready)


def activate(p: Participant, event: object) -> Participant:
    return evolve(p, checkpoint_id=request_of(p, event).checkpoint_id)


def extend(p: Participant, event: object) -> Participant:
    """The lease never shrinks, and an idle participant has none."""
    if p.checkpoint_id is None:
        return p
    return evolve(p, lease=max(p.lease or 0.0, request_of(p, event).deadline + p.grace))


def note_restarts(p: Participant, event: Prepare) -> Participant:
    return evolve(p, noted=p.noted | event.restarts) if event.restarts else p


def pin(p: Participant, event: object) -> Participant:
    request = request_of(p, event)
    return evolve(p, directory=request.directory, scope=request.scope)


def close(p: Participant, _: object) -> Participant:
    return evolve(p, admitting=False)


def reopen(p: Participant, _: object) -> Participant:
    """Open admission, and drop the id, the lease, the recorded results and the jobs of the checkpoint."""
    return evolve(
        p, admitting=True, checkpoint_id=None, lease=None, noted=frozenset(), directory=None, scope=None,
        export=Job.NONE, write=Job.NONE, cleanup=Job.NONE,
    )  # fmt: skip


def stop_commit(p: Participant, _: object) -> Participant:
    """What a reopen has done by the time that opening fails. A commit that it stopped cannot go on."""
    stopped = p.export is not Job.NONE and p.write is not Job.DONE
    return evolve(p, noted=frozenset(), export=Job.FAILED, write=Job.NONE) if stopped else evolve(p, noted=frozenset())


def fence_id(p: Participant, checkpoint_id: str) -> Participant:
    if checkpoint_id in p.fence:
        return p
    ended = (*p.fence, checkpoint_id)
    return evolve(p, fence=ended[max(len(ended) - p.fence_size, 0) :])


def fence_active(p: Participant, _: object) -> Participant:
    return p if p.checkpoint_id is None else fence_id(p, p.checkpoint_id)


def fence_requested(p: Participant, event: object) -> Participant:
    return fence_id(p, request_of(p, event).checkpoint_id)


def await_recovery(p: Participant, _: object) -> Participant:
    return evolve(p, recovering=True)


def recover(p: Participant, _: object) -> Participant:
    return evolve(p, recovering=False, install=Job.NONE)
