"""The participant table on asyncio. This shell owns the lock and the clock; the rows make every decision."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any, Final

from attrs import define, evolve

from fsm import Fault, FencepostError, Move, NoRow
from specs.checkpoint.participant import events as on
from specs.checkpoint.participant.replies import Error, Refused
from specs.checkpoint.participant.state import Job
from specs.checkpoint.participant.table import PARTICIPANT
from specs.checkpoint.reference.bodies import parse
from specs.checkpoint.reference.interface import Participant
from specs.checkpoint.reference.jobs import JOB_ENDS, Jobs
from specs.checkpoint.reference.replies import Replies
from specs.checkpoint.reference.wire import Json, Refusal

__all__ = ["ControlPlane"]

EXPIRY_SECONDS: Final = 30.0  # how long an expiry may wait for a cleanup, and how long it rests after a failure
POLL_SECONDS: Final = 1.0  # a waiting prepare looks this often, in case a change was not announced
_UNLOCKED: Final = (on.Status, on.Wake, on.DeadlinePassed)

logger = logging.getLogger(__name__)


@define
class _Call:
    """A request, or an expiry, on its way through the rows."""

    deadline: float = math.inf
    locked: bool = False
    error: BaseException | None = None

    def note(self, error: BaseException) -> None:
        """Keep the first failure, which is the cause of the rest. A cancellation must never be lost."""
        if self.error is None or isinstance(error, asyncio.CancelledError):
            self.error = error


class ControlPlane:
    """Answers control calls for one participant, on one event loop.

    `pause` is awaited, with no lock held, each time a prepare stops waiting: a test can hold it there.
    """

    def __init__(
        self,
        participant: Participant,
        *,
        lease_grace_seconds: float = 600,
        faults: Iterable[Fault] = (),
        pause: Callable[[], Awaitable[object]] | None = None,
    ) -> None:
        if not 0 < lease_grace_seconds < math.inf:
            raise FencepostError(f"lease_grace_seconds must be a finite number above 0, not {lease_grace_seconds!r}")
        self.participant, self.table = participant, PARTICIPANT
        for fault in faults:
            self.table, participant.marks.table = fault.apply(self.table), fault.apply(participant.marks.table)
        self.state = evolve(self.table.initial, grace=float(lease_grace_seconds))
        self._pause, self._events = pause, self.table.events
        self._lock, self._change = asyncio.Lock(), asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._jobs = Jobs(participant, self._job_ended)
        self._replies = Replies(participant, self._jobs)
        participant.on_change = self._wake_prepares

    async def call(self, operation: str, body: Json | None = None) -> Json:
        """The reply's JSON, or `{"error": {"code", "detail"}}`. It raises only if it is cancelled.

        Nothing may be awaited after the row that answers has taken effect: an ordered `Log` promises that.
        """
        try:
            request = parse(operation, body)
            move = await self._run(request, _Call(getattr(request, "deadline", math.inf)))
            return self._replies.body(move)
        except Refusal as refusal:
            return refusal.body()
        except Exception as error:
            logger.exception("%s failed at %s", operation, self.participant.instance)
            return Refusal("internal_error", repr(error)).body()

    async def aclose(self) -> None:
        """Stop the lease timer and the background jobs, as the end of the process would."""
        await self._jobs.aclose()
        self._set_timer(None)

    async def _run(self, event: Any, call: _Call) -> Move[Any]:
        """Step the rows until one answers. A refusal is raised."""
        failed = False
        try:
            while True:
                if not call.locked and not isinstance(event, _UNLOCKED):
                    call.locked = await self._lock.acquire()
                if isinstance(event, on.Request):
                    event = evolve(event, overdue=event.deadline <= time.time())
                if isinstance(event, on.Forget):
                    failed = any(map(self.participant.retiring, event.rollout_ids))
                move = await self._take(event, call, failed)
                if not move.waits:
                    break
                if self.state.holder is None:
                    self._unlock(call)
                event, failed = await self._wait(move.waits, call)
        finally:
            self._unlock(call)
        if isinstance(call.error, asyncio.CancelledError):
            raise call.error
        if move.reply == Refused(Error.RAISED):
            raise call.error or RuntimeError(move.row)
        if isinstance(move.reply, Refused):
            raise Refusal(move.reply.error.value, _detail(move, call.error))
        return move

    def _unlock(self, call: _Call) -> None:
        if call.locked:
            call.locked = False
            self._lock.release()
            if self.state.holder is not None:  # Only after an error in the shell, or a fault that drops a row.
                self.state = evolve(self.state, holder=None)

    async def _take(self, event: object, call: _Call, failed: bool = False) -> Move[Any]:
        """Fire one row and carry out its commands. A failure takes the `maybe` row that fits, if one does."""
        before = self._observe(event)
        failure = next((move.row for move in self.table.moves(before, event)), None) if failed else None
        move = self.table.step(before, event, failure)
        for command in move.sent:
            try:
                await self._jobs.carry_out(command)
            except (Exception, asyncio.CancelledError) as error:
                call.note(error)
                if not failed and len(self.table.moves(before, event)) > 1:
                    return await self._take(event, call, failed=True)
        # Only now, so that status never shows a state that a failed command takes back.
        self.state = after = move.after
        if after.noted is not before.noted:
            self.participant.note_restarts(after.noted)
        if after.lease != before.lease:
            self._set_timer(after.lease)
        if after.checkpoint_id != before.checkpoint_id or after.noted is not before.noted:
            self._wake_prepares()
        if after.export is Job.NONE and before.export is not Job.NONE:
            self._jobs.drop_records()
        return move

    def _observe(self, event: object) -> Any:
        """The state, with what the data plane reports at this moment."""
        restarts = frozenset(self.participant.report().restarts if isinstance(event, on.Commit) else ())
        return evolve(self.state, ready=self.participant.ready(), restarts=restarts)

    async def _wait(self, waits: tuple[Any, ...], call: _Call) -> tuple[object, bool]:
        """The event by which a call goes on, and whether it tells of a job that failed."""
        onward = waits[0]
        late = self._way_out(waits, on.DeadlinePassed, on.TimedOut)
        deadline = call.deadline if late else math.inf
        if isinstance(onward, on.LockRegained) and self._pause and not call.locked:
            await self._pause()
        try:
            if isinstance(onward, on.Wake):
                while not self.table.moves(self._observe(onward), onward):
                    if time.time() >= deadline:
                        if self.table.moves(self._observe(late), late):
                            return late, False
                        deadline = math.inf  # A fault has narrowed the row, so the call waits on.
                    with suppress(TimeoutError):
                        async with asyncio.timeout(min(POLL_SECONDS, _until(deadline))):
                            await self._change.wait()
            elif isinstance(onward, JOB_ENDS):
                job = self._jobs.latest[type(onward)]
                while not job.done() and time.time() < deadline:
                    await asyncio.wait([job], timeout=_until(deadline) if late else None)
                if time.time() >= deadline:
                    self._jobs.abandon(type(onward))
                    return late, False
                if error := _failure(job):
                    call.note(error)
                    return onward, True
        except (Exception, asyncio.CancelledError) as error:
            self._jobs.abandon(type(onward))
            if not (abandoned := self._way_out(waits, on.Cancelled, on.TimedOut)):
                raise
            call.note(error)
            return abandoned, False
        return onward, False

    def _way_out(self, waits: tuple[Any, ...], *kinds: type) -> object:
        """The event of these kinds that can end the wait, if the table has a row for it."""
        return next((event for event in waits if isinstance(event, kinds) and type(event) in self._events), None)

    def _wake_prepares(self) -> None:
        self._change.set()
        self._change.clear()

    async def _job_ended(self, kind: type, job: asyncio.Task[Any]) -> None:
        """Tell the rows, in case no request was left waiting for the job."""
        failed, call = _failure(job) is not None, _Call()
        async with self._lock:
            if self._jobs.latest.get(kind) is job:
                with suppress(NoRow):
                    await self._take(kind(), call, failed)
            if kind is on.Installed:
                with suppress(NoRow):
                    await self._take(on.Reopen(), call)
        if call.error:
            logger.warning("%s could not open admission after a restore: %r", self.participant.instance, call.error)

    def _set_timer(self, when: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        if when is not None:
            self._timer = asyncio.get_running_loop().call_later(_until(when), lambda: self._jobs.spawn(self._expire()))

    async def _expire(self) -> None:
        now = time.time()
        try:
            await self._run(on.LeaseExpired(now), _Call(now + EXPIRY_SECONDS))
        except Exception as error:
            logger.warning("%s could not reopen when its lease expired: %s", self.participant.instance, error)
            self._set_timer(time.time() + EXPIRY_SECONDS)
        else:
            lease = self.state.lease
            self._set_timer(lease if lease is None or lease > now else time.time() + EXPIRY_SECONDS)


def _until(moment: float) -> float:
    """Seconds to sleep. At least a millisecond, or rounding could keep a virtual clock just short of the moment."""
    left = moment - time.time()
    return max(left, 0.001) if left > 0 else 0


def _failure(job: asyncio.Task[Any]) -> BaseException | None:
    return RuntimeError("the job was cancelled") if job.cancelled() else job.exception()


def _detail(move: Move[Any], error: BaseException | None) -> str:
    if error:
        return error.detail if isinstance(error, Refusal) else repr(error)
    active = f" under checkpoint {move.before.checkpoint_id}" if move.before.checkpoint_id else ""
    return f"{move.row}: the participant is {move.before.phase.value}{active}"
