"""What a participant is told: requests, and the events by which a waiting request goes on."""

from attrs import field, frozen

from specs.checkpoint.participant.replies import Error


@frozen(order=True)
class Episode:
    """One attempt at a rollout."""

    rollout_id: str
    attempt: int = 0

    @property
    def key(self) -> str:
        """The capture key, by which reports name the episode."""
        return f"{self.rollout_id}-a{self.attempt}" if self.attempt else self.rollout_id


@frozen
class Request:
    """What every request but Status carries. `overdue` says that the deadline had passed when it got the lock."""

    checkpoint_id: str
    deadline: float = field(default=0.0, kw_only=True)
    overdue: bool = field(default=False, kw_only=True)


@frozen
class Prepare(Request):
    """Close admission and wait until ready. `restarts` are the keys of episodes that nobody need wait for."""

    restarts: frozenset[str] = frozenset()


@frozen
class Renew(Request):
    """Extend the lease."""


@frozen
class Commit(Request):
    """Save the episodes in `scope`. None means all of them."""

    directory: str = ""
    scope: frozenset[Episode] | None = None


@frozen
class Restore(Request):
    """Install what was saved of the episodes in `scope`."""

    directory: str = ""
    scope: frozenset[Episode] = frozenset()


@frozen
class Resume(Request):
    """End the checkpoint and open admission. This is also the abort."""


@frozen
class Retire(Request):
    """Refuse these episodes from now on, stop them and free them."""

    episodes: frozenset[Episode] = frozenset()


@frozen
class Forget(Request):
    """Remove the marks of these rollouts."""

    rollout_ids: frozenset[str] = frozenset()


@frozen
class Release(Request):
    """Delete the external state that only checkpoints outside `kept` need."""

    kept: frozenset[str] = frozenset()


@frozen
class Status:
    """Read the phase. It takes no lock."""


@frozen
class SetReady:
    """The last blocker went, or a first one came."""

    ready: bool


@frozen
class LeaseExpired:
    """The lease timer fired at `now`. None is later than any lease."""

    now: float | None = None


@frozen
class Wake:
    """A waiting prepare looks again. It stops waiting if the participant is ready or its checkpoint has ended."""

    checkpoint_id: str


@frozen
class DeadlinePassed:
    """The deadline of a waiting prepare passed."""

    checkpoint_id: str


@frozen
class Cancelled:
    """The wait of a prepare raised, or its caller went away."""

    checkpoint_id: str


@frozen
class LockRegained:
    """A prepare that has stopped waiting holds the lock again."""

    checkpoint_id: str


@frozen
class TimedOut:
    """The request that holds the lock ran out of time, or was cancelled. Its job goes on."""


@frozen
class Close:
    """The restore that holds the lock goes on to close admission."""


@frozen
class Reopen:
    """A request that holds the lock, or a recovery, goes on to open admission. A failed restore answers `error`."""

    error: Error | None = None


@frozen
class Exported:
    """The export ended."""


@frozen
class Written:
    """The write ended. Unless it failed, the manifest is published."""


@frozen
class CleanedUp:
    """The cleanup ended."""


@frozen
class FilesRead:
    """The files of a restore are read and verified."""


@frozen
class Discarded:
    """What a failed restore left unusable is gone."""


@frozen
class Installed:
    """The install ended."""


@frozen
class Retired:
    """Nothing is left of the retired episodes."""


@frozen
class Released:
    """The external state is deleted."""
