"""The state of a participant, with the guards and effects that its rows are made of."""

from typing import Any

from attrs import evolve, frozen

from fsm import Progress
from specs.checkpoint.participant import events as on
from specs.checkpoint.participant.replies import Phase

NONE, DONE, FAILED = Progress.NONE, Progress.DONE, Progress.FAILED


@frozen
class Participant:
    phase: Phase = Phase.IDLE
    checkpoint_id: str | None = None  # the active id
    admitting: bool = True
    lease: float | None = None  # when it expires
    fence: tuple[str, ...] = ()  # the ended ids, oldest first
    holder: on.Request | on.LeaseExpired | None = None  # the request that holds the lock while it waits
    noted: frozenset[str] = frozenset()  # the restarts that prepares have passed in
    directory: str | None = None  # with `scope`, what the first commit or the restore pinned
    scope: frozenset[on.Episode] | None = None
    export: Progress = NONE
    write: Progress = NONE
    cleanup: Progress = NONE
    install: Progress = NONE
    recovering: bool = False  # a restore failed, and admission has not been opened since
    # What the data plane reports.
    ready: bool = True
    restarts: frozenset[str] = frozenset()
    # Settings.
    grace: float = 600.0
    fence_size: int = 64
    # The rollouts of a forget that still have work here. A model does not know, and has None.
    retiring: frozenset[str] | None = None


def is_active(p: Participant, event: on.Request) -> bool:
    return p.checkpoint_id == event.checkpoint_id


def is_fenced(p: Participant, event: on.Request) -> bool:
    return event.checkpoint_id in p.fence


def is_ready(p: Participant, _: object) -> bool:
    return p.ready


def ready_or_ended(p: Participant, event: on.Request) -> bool:
    return p.ready or not is_active(p, event)


def is_overdue(_: Participant, event: on.Request) -> bool:
    return event.overdue


def is_recovering(p: Participant, _: object) -> bool:
    return p.recovering


def lease_is_due(p: Participant, event: on.LeaseExpired) -> bool:
    return event.now is None or (p.lease is not None and event.now >= p.lease)


def other_arguments(p: Participant, event: on.Commit | on.Restore) -> bool:
    return p.directory is not None and (p.directory != event.directory or p.scope != event.scope)


def names_a_restart(p: Participant, event: on.Commit) -> bool:
    return event.scope is not None and any(episode.key in p.restarts for episode in event.scope)


def may_be_retiring(p: Participant, event: on.Forget) -> bool:
    return p.retiring is None or not p.retiring.isdisjoint(event.rollout_ids)


def nothing_to_clean(p: Participant, _: object) -> bool:
    return p.scope is None or p.cleanup is DONE


def request_of(p: Participant, event: object) -> Any:
    """The request that an event belongs to: itself, or else the one that holds the lock."""
    return event if isinstance(event, on.Request | on.LeaseExpired) else p.holder


def set_ready(p: Participant, event: on.SetReady) -> Participant:
    return evolve(p, ready=event.ready)


def activate(p: Participant, event: object) -> Participant:
    return evolve(p, checkpoint_id=request_of(p, event).checkpoint_id)


def extend(p: Participant, event: object) -> Participant:
    """The lease never shrinks, and an idle participant has none."""
    if p.checkpoint_id is None:
        return p
    return evolve(p, lease=max(p.lease or 0.0, request_of(p, event).deadline + p.grace))


def note_restarts(p: Participant, event: on.Prepare) -> Participant:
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
        export=NONE, write=NONE, cleanup=NONE,
    )  # fmt: skip


def stop_commit(p: Participant, _: object) -> Participant:
    """What a reopen has done by the time that opening fails. A commit that it stopped cannot go on."""
    stopped = p.export is not NONE and p.write is not DONE
    return evolve(p, noted=frozenset(), export=FAILED, write=NONE) if stopped else evolve(p, noted=frozenset())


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
    return evolve(p, recovering=False, install=NONE)
