"""Carries out the commands of the participant table, on the participant and on disk."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Final, TypeVar

from specs.checkpoint.participant import commands as do
from specs.checkpoint.participant import events as on
from specs.checkpoint.reference.interface import Participant
from specs.checkpoint.reference.store import Stop, Store
from specs.checkpoint.reference.wire import Episode, Json, episode_from_json, replacement

T = TypeVar("T")

RETIRES_AT_ONCE: Final = 32


class Jobs:
    """`runs` is the runner's own: the newest job of each kind, under the class of the event that ends it."""

    def __init__(self, participant: Participant, runs: dict[type, asyncio.Future[Any]]) -> None:
        self._participant, self._runs = participant, runs
        self._store, self._stop = Store(participant.kind, participant.instance), Stop()

    def perform(self, command: object) -> Awaitable[object] | None:
        participant = self._participant
        match command:
            case do.Mark(episode):
                participant.marks.add(episode)
            case do.Unmark(rollout_id):
                participant.marks.forget(rollout_id)
            case do.CloseAdmission():
                return participant.close_admission()
            case do.OpenAdmission():
                return participant.open_admission()
            case do.StopCommit():
                return self.stop_commit()
            case do.StartExport(scope):
                return self._export(scope)
            case do.StartWrite(checkpoint_id, directory):
                self._stop = Stop()
                return _in_thread(self._store.write, directory, checkpoint_id, self.result(on.Exported)[0], self._stop)
            case do.StartCleanup(scope):
                return participant.drop_unclaimed(scope)
            case do.StartRead(directory, scope):
                return _in_thread(self._store.read, directory, scope, participant.validate)
            case do.StartDiscard():
                return participant.discard_failed_restore()
            case do.StartInstall():
                return self._install(*self._runs.pop(on.FilesRead).result())
            case do.StartRetire(episodes):
                return self._retire(episodes)
            case do.StartRelease(kept):
                return participant.release(kept)
            case _:
                raise TypeError(f"unknown command {command!r}")
        return None

    def result(self, kind: type) -> Any:
        return self._runs[kind].result()

    async def stop_commit(self) -> None:
        self._stop.requested = True
        if self._stop.publishing.locked():
            await _in_thread(self._stop.wait)
        if on.Exported in self._runs:
            self._runs[on.Exported].cancel()

    async def _export(self, scope: frozenset[Episode] | None) -> object:
        records = await self._participant.export(scope)
        # A record that could not be read back fails the export, before anything is written.
        return records, sorted({episode_from_json(record.get("episode_id")).key for record in records})

    async def _install(self, manifest: Json, records: list[Json]) -> Json:
        restored = sorted(replacement(episode_from_json(record["episode_id"])).key for record in records)
        await self._participant.install(records)
        return {"source_checkpoint_id": manifest["checkpoint_id"], "restored": restored}

    async def _retire(self, episodes: Iterable[Episode]) -> None:
        highest = {episode.rollout_id: episode for episode in sorted(episodes, key=lambda each: each.attempt)}
        queue, errors = iter(highest.values()), []

        async def work() -> None:
            for episode in queue:
                try:
                    await self._participant.retire(episode)
                except Exception as error:
                    errors.append(error)

        await asyncio.gather(*(work() for _ in range(min(RETIRES_AT_ONCE, len(highest)))))
        if errors:
            raise errors[0]


def _in_thread(function: Callable[..., T], *arguments: object) -> asyncio.Future[T]:
    return asyncio.get_running_loop().run_in_executor(None, function, *arguments)
