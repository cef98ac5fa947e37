"""What a control plane needs from the server that it checkpoints."""

from collections.abc import Callable, Collection, Mapping, Sequence, Set
from typing import Protocol

from attrs import define, field, frozen

from fsm import Table
from specs.checkpoint.participant.commands import Mark, Unmark
from specs.checkpoint.participant.marks import MARK, Admit, Marking, RolloutMark
from specs.checkpoint.participant.replies import Refused
from specs.checkpoint.reference.wire import Episode, Json, Refusal

__all__ = ["Marks", "Participant", "Report"]


@define
class Marks:
    """The attempts that are refused. The plane writes the marks, and the server checks them."""

    table: Table[RolloutMark] = MARK
    highest: dict[str, int] = field(factory=dict)  # per rollout

    def __contains__(self, episode: Episode) -> bool:
        return isinstance(self._step(episode.rollout_id, Admit(episode)), Refused)

    def __len__(self) -> int:
        return len(self.highest)

    def check(self, episode: Episode) -> None:
        if episode in self:
            raise Refusal("stale_attempt", f"attempt {episode.key} was retired or replaced")

    def add(self, episode: Episode) -> None:
        self._step(episode.rollout_id, Mark(episode))

    def forget(self, rollout_id: str) -> None:
        self._step(rollout_id, Unmark(rollout_id))

    def _step(self, rollout_id: str, event: object) -> object:
        attempt = self.highest.get(rollout_id, -1)
        phase = Marking.MARKED if rollout_id in self.highest else Marking.UNMARKED
        move = self.table.step(RolloutMark(rollout_id, phase, attempt), event)
        if move.after.phase is Marking.MARKED:
            self.highest[rollout_id] = move.after.attempt
        else:
            self.highest.pop(rollout_id, None)
        return move.reply


@frozen
class Report:
    """Why a server is not ready, in capture keys. The plane sorts the keys and cuts the list of blockers."""

    blockers: Collection[str] = ()
    counts: Mapping[str, int] = field(factory=dict)
    restarts: Collection[str] = ()


class Participant(Protocol):
    """The checkpointable part of one server. Inherit from it to get the methods that have a default.

    A method may raise `Refusal` to choose the error code. A record is a JSON object with an `episode_id`.
    """

    kind: str  # environment, model, agent or resources
    mode: str  # exported, stateless or restart_only
    instance: str
    marks: Marks

    def changed(self) -> None:
        """The server calls this whenever `ready` may have changed. It takes constant time."""
        self.on_change()

    on_change: Callable[[], None] = staticmethod(lambda: None)  # The plane sets this.

    async def close_admission(self) -> None:
        """Take no new work, and park running work at its next boundary. Returns without waiting for that."""

    async def open_admission(self) -> None:
        """Undo `close_admission`. It may be called when admission is open already."""

    def ready(self) -> bool:
        """Whether nothing blocks a checkpoint. It is asked on every change, so it must not scan."""

    def report(self) -> Report:
        """It is asked a few times for each control call, so it may scan."""

    async def export(self, scope: Set[Episode] | None) -> Sequence[Json]:
        """The records of the episodes in scope; None means all. The server must not change them afterwards."""

    async def install(self, records: Sequence[Json]) -> None:
        """Take all of the saved records or none, each as unclaimed state of its episode's replacement."""

    async def retire(self, episode: Episode) -> None:
        """Stop and free the rollout's attempts up to this one, which are marked already. Return when none is left.

        It is cancelled at the deadline, and must then keep the work tracked for a retry.
        """

    def note_restarts(self, keys: Set[str]) -> None:
        """All the capture keys that prepare has passed as `restarts`: neither wait for them nor export them."""
        return None

    def validate(self, record: Json) -> None:
        """Raise ValueError if a saved record cannot be installed. It runs in a worker thread."""
        return None

    async def drop_unclaimed(self, scope: Set[Episode]) -> None:
        """Delete the unclaimed state of episodes outside the scope, without marking them."""
        return None

    async def discard_failed_restore(self) -> None:
        """Before a restore is tried again, delete what the failed one left unusable."""
        return None

    def retiring(self, rollout_id: str) -> bool:
        """Whether a marked attempt of the rollout still has work here, so that its mark must not be forgotten."""
        return False

    async def release(self, kept: Set[str]) -> None:
        """Delete the external state that only checkpoints outside `kept` need."""
        return None

    def status_extras(self) -> Json:
        return {}

    def commit_extras(self, records: Sequence[Json]) -> Json:
        return {}
