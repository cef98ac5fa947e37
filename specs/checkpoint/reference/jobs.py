"""Carries out the commands of the participant table, on the participant and on disk."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, Final, TypeVar

from specs.checkpoint.participant import commands as do
from specs.checkpoint.participant import events as on
from specs.checkpoint.reference.interface import Participant
from specs.checkpoint.reference.store import Stop, Store
from specs.checkpoint.reference.wire import Episode, Json, episode_from_json, replacement

T = TypeVar("T")

RETIRES_AT_ONCE: Final = 32
JOB_ENDS: Final = tuple(command.ends_with for command in do.Start.__subclasses__())
_OUTLIVE_THEIR_CALL: Final = (on.Exported, on.Written, on.CleanedUp, on.Installed)


class Jobs:
    """`latest` has the newest job of each kind, under the class of the event that ends it."""

    def __init__(
        self, participant: Participant, ended: Callable[[type, asyncio.Task[Any]], Coroutine[Any, Any, None]]
    ) -> None:
        self.latest: dict[type, asyncio.Task[Any]] = {}
        self._participant, self._ended = participant, ended
        self._store, self._stop = Store(participant.kind, participant.instance), Stop()
        self._tasks: set[asyncio.Task[Any]] = set()

    async def carry_out(self, command: object) -> None:
        match command:
            case do.Mark(episode):
                self._participant.marks.add(episode)
            case do.Unmark(rollout_id):
                self._participant.marks.forget(rollout_id)
            case do.CloseAdmission():
                await self._participant.close_admission()
            case do.OpenAdmission():
                await self._participant.open_admission()
            case do.StopCommit():
                await self._stop_commit()
            case do.Start():
                if isinstance(command, do.StartWrite):
                    self._stop = Stop()
                job = self.latest[command.ends_with] = self.spawn(self._work(command))
                self.spawn(self._watch(command.ends_with, job))
            case _:
                raise TypeError(f"unknown command {command!r}")

    def result(self, kind: type) -> Any:
        return self.latest[kind].result()

    def abandon(self, kind: type) -> None:
        """The call has given up on this job. A retire or a release must not run on, into the next checkpoint."""
        if kind in self.latest and kind not in _OUTLIVE_THEIR_CALL:
            self.latest[kind].cancel()

    def drop_records(self) -> None:
        self.latest.pop(on.Exported, None)

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)  # The loop itself keeps only a weak reference.
        task.add_done_callback(self._tasks.discard)
        return task

    async def aclose(self) -> None:
        await self._stop_commit()
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _watch(self, kind: type, job: asyncio.Task[Any]) -> None:
        await asyncio.wait([job])
        await self._ended(kind, job)

    async def _work(self, command: do.Start) -> object:
        participant = self._participant
        match command:
            case do.StartExport(scope):
                records = await participant.export(scope)
                # A record that could not be read back fails the export, before anything is written.
                return records, sorted({episode_from_json(record.get("episode_id")).key for record in records})
            case do.StartWrite(checkpoint_id, directory):
                records, _ = self.result(on.Exported)
                return await _in_thread(self._store.write, directory, checkpoint_id, records, self._stop)
            case do.StartRead(directory, scope):
                return await _in_thread(self._store.read, directory, scope, participant.validate)
            case do.StartInstall():
                return await self._install(*self.latest.pop(on.FilesRead).result())
            case do.StartCleanup(scope):
                await participant.drop_unclaimed(scope)
            case do.StartDiscard():
                await participant.discard_failed_restore()
            case do.StartRetire(episodes):
                await self._retire(episodes)
            case do.StartRelease(kept):
                await participant.release(kept)
            case _:
                raise TypeError(f"unknown command {command!r}")
        return None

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

    async def _stop_commit(self) -> None:
        self._stop.requested = True
        if self._stop.publishing.locked():
            await _in_thread(self._stop.wait)
        if on.Exported in self.latest:
            self.latest[on.Exported].cancel()


def _in_thread(function: Callable[..., T], *arguments: object) -> asyncio.Future[T]:
    return asyncio.get_running_loop().run_in_executor(None, function, *arguments)
