"""The smallest participant: a dictionary of episodes, and a readiness that its owner sets."""

from collections.abc import Sequence, Set

from specs.checkpoint.reference.interface import Marks, Participant, Report
from specs.checkpoint.reference.wire import Episode, Json, episode_from_json, episode_to_json, replacement

__all__ = ["MemoryParticipant"]


class MemoryParticipant(Participant):
    """`episodes` holds any JSON for each episode. It starts ready, with admission open."""

    mode = "exported"

    def __init__(self, kind: str = "agent", instance: str = "memory") -> None:
        self.kind, self.instance, self.marks = kind, instance, Marks()
        self.accepting = True
        self.episodes: dict[Episode, object] = {}
        self.unclaimed: set[Episode] = set()
        self.restarts: set[str] = set()
        self._ready = True

    def set_ready(self, ready: bool) -> None:
        self._ready = ready
        self.changed()

    def ready(self) -> bool:
        return self._ready

    def report(self) -> Report:
        return Report(() if self._ready else ("blocker",), {"sessions": len(self.episodes)}, self.restarts)

    async def close_admission(self) -> None:
        self.accepting = False

    async def open_admission(self) -> None:
        self.accepting = True

    async def export(self, scope: Set[Episode] | None) -> Sequence[Json]:
        saved = (episode for episode in self.episodes if scope is None or episode in scope)
        return [{"episode_id": episode_to_json(episode), "state": self.episodes[episode]} for episode in saved]

    def validate(self, record: Json) -> None:
        if "state" not in record:
            raise ValueError("the record has no `state`")

    async def install(self, records: Sequence[Json]) -> None:
        restored = {replacement(episode_from_json(record["episode_id"])): record["state"] for record in records}
        self.episodes.update(restored)
        self.unclaimed.update(restored)

    async def drop_unclaimed(self, scope: Set[Episode]) -> None:
        for episode in self.unclaimed - scope:
            self._drop(episode)

    async def retire(self, episode: Episode) -> None:
        # Walk whichever is shorter: the attempts, or the episodes.
        attempts = (Episode(episode.rollout_id, attempt) for attempt in range(episode.attempt + 1))
        for each in attempts if episode.attempt < len(self.episodes) else list(self.episodes):
            if each.rollout_id == episode.rollout_id and each.attempt <= episode.attempt:
                self._drop(each)

    def status_extras(self) -> Json:
        return {"accepting": self.accepting}

    def _drop(self, episode: Episode) -> None:
        self.episodes.pop(episode, None)
        self.unclaimed.discard(episode)
