"""What a control plane needs from the server that it checkpoints."""

from collections.abc import Callable, Collection, Mapping, Sequence, Set
from typing import Protocol

from attrs import define, field, frozen

from specs.checkpoint.reference.wire import EpisodeId, Json, Refusal


@define
class Marks:
    """Per rollout, the highest attempt that is refused. The plane writes the marks, and the server checks them."""

    highest: dict[str, int] = field(factory=dict)

    def __contains__(self, episode: EpisodeId) -> bool:
        return episode.attempt <= self.highest.get(episode.rollout_id, -1)

    def __len__(self) -> int:
        return len(self.highest)

    def check(self, episode: EpisodeId) -> None:
        if episode in self:
            raise Refusal("stale_attempt", f"attempt {episode.key} was retired or replaced")

    def add(self, episode: EpisodeId) -> None:
        if episode not in self:
            self.highest[episode.rollout_id] = episode.attempt

    def forget(self, rollout_id: str) -> None:
        self.highest.pop(rollout_id, None)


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

    async def export(self, scope: Set[EpisodeId] | None) -> Sequence[Json]:
        """The records of the episodes in scope; None means all. The server must not change them afterwards."""

    async def install(self, records: Sequence[Json]) -> None:
        """Take all of the saved records or none, each as unclaimed state of its episode's replacement."""

    async def retire(self, episode: EpisodeId) -> None:
        """Stop and free the rollout's attempts up to this one, which are marked already. Return when none is left."""

    def note_restarts(self, keys: Set[str]) -> None:
        """All the capture keys that prepare has passed as `restarts`: neither wait for them nor export them."""
        return None

    def validate(self, record: Json) -> None:
        """Raise ValueError if a saved record cannot be installed. It runs in a worker thread."""
        return None

    async def drop_unclaimed(self, scope: Set[EpisodeId]) -> None:
        """Delete the unclaimed state of episodes outside the scope, without marking them."""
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
