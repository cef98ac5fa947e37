"""A table, running on asyncio. The rows make every decision; this owns the lock, the waits, the clock and the jobs."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Final, Generic

from attrs import asdict, define, evolve, field, frozen

from fsm.declarations import Job, Progress
from fsm.errors import FencepostError, NoRow
from fsm.expansion import failure_name, left_running
from fsm.machine import Machine
from fsm.rows import Move, S
from fsm.table import Table

POLL_SECONDS: Final = 1.0  # a waiting call looks this often, in case a change was not announced

logger = logging.getLogger(__name__)


@frozen
class Answer(Move[S]):
    """The move that answered a call. `error` is what was raised, if the call took the row of a failure."""

    error: BaseException | None = None


@define
class _Call:
    deadline: float = math.inf
    locked: bool = False
    job: Job | None = None  # the one that it waits for
    error: BaseException | None = None
    broken: bool = False  # it left a wait because of `error`, which its caller must therefore get
    stops: set[tuple[int, object]] = field(factory=set)  # where it has waited since the latest change

    def note(self, error: BaseException) -> None:
        """Keep the first failure, which is the cause of the rest. A cancellation must never be lost."""
        if self.error is None or isinstance(error, asyncio.CancelledError):
            self.error = error


class Runner(Generic[S]):
    """Serves calls by the rows of a table, on one event loop.

    `perform(command)` carries out what a row sends, and may give an awaitable. That of a job runs in the background.
    `observe(state, event)` gives the state with its views of the outside brought up to date. `moved(move)` hears of
    each move. `pause()` is awaited before a waiting call takes the lock again, so that a test can hold it there.
    """

    def __init__(
        self,
        table: Table[S],
        perform: Callable[[Any], Awaitable[object] | None] | None = None,
        *,
        state: S | None = None,
        observe: Callable[[S, Any], S] = lambda state, event: state,
        moved: Callable[[Move[S]], object] = lambda move: None,
        pause: Callable[[], Awaitable[object]] | None = None,
    ) -> None:
        self.machine, self.table = Machine(table, state), table
        self.jobs: dict[type, asyncio.Future[Any]] = {}  # the latest run of each job, by the class of its end
        self._perform, self._observe, self._moved, self._pause = perform or _cannot_perform, observe, moved, pause
        self._starts, self._ends = {job.start: job for job in table.jobs}, {job.end: job for job in table.jobs}
        self._lock, self._moving = asyncio.Lock(), asyncio.Lock()  # the table's, and one for the length of a move
        self._change, self._changes = asyncio.Event(), 0
        self._tasks: set[asyncio.Future[Any]] = set()
        self._due: float | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._closed = False
        self._follow_timer()

    async def call(self, event: Any, deadline: float | None = None) -> Answer[S]:
        """Take a call through its rows. `deadline` is in Unix seconds, and by default that field of the event.

        Nothing is awaited after the row that answers has taken effect.
        """
        deadline = getattr(event, "deadline", None) if deadline is None else deadline
        call = _Call(math.inf if deadline is None else deadline)
        try:
            while (move := await self._try(event, call)) is None:
                if not self.table.is_busy(self.machine.state, event):
                    raise self.table.no_row(self.machine.state, event)
                await self._sleep(POLL_SECONDS)
            while move.waits:
                move = await self._wait(move.waits, call)
        finally:
            self._leave_job(call)
            if call.locked and self.table.lock:  # only after an error that no row is for
                self.machine.state = self.table.lock.release()(self.machine.state, event)
                self._unlock(call)
        if call.error and (call.broken or isinstance(call.error, asyncio.CancelledError)):
            raise call.error
        return Answer(**asdict(evolve(move, call=event), recurse=False), error=call.error)

    def changed(self) -> None:
        """Something that `observe` reads has changed, so the waiting calls look again."""
        self._changes += 1
        self._change.set()
        self._change.clear()

    async def aclose(self) -> None:
        """Stop the timer, the jobs and the open calls, as the end of the process would."""
        self._closed, tasks = True, list(self._tasks)
        self.changed()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._set_timer(None)

    # Waiting.

    async def _wait(self, waits: tuple[Any, ...], call: _Call) -> Move[S]:
        call.job = next((self._ends[type(event)] for event in waits if type(event) in self._ends), None)
        move = None
        while move is None:
            try:
                move = await self._first_of(waits, call)
            except (Exception, asyncio.CancelledError) as error:
                call.note(error)
                if move := await self._try_each(_of(waits, self.table.cancellations), call):
                    call.broken = True
                # The holder of the lock waits on: to stop half way would leave a state that no checker has seen.
                elif not (call.locked and isinstance(error, asyncio.CancelledError)):
                    raise
        if move.waits != waits:
            self._leave_job(call)
        return move

    async def _first_of(self, waits: tuple[Any, ...], call: _Call) -> Move[S]:
        timeouts = _of(waits, self.table.timeouts)
        onward = [event for event in waits if type(event) not in (*self.table.timeouts, *self.table.cancellations)]
        deadline = call.deadline if timeouts else math.inf
        if self._pause and onward and self._must_lock(onward[0], call):
            await self._pause()
        while True:
            changes, late = self._changes, time.time() >= deadline
            call.stops = {stop for stop in call.stops if stop[0] == changes} | {(changes, waits)}
            # A result that comes after the deadline is too late, but a condition that holds by then still counts.
            events = onward if not late else [*timeouts, *onward] if call.job else [*onward, *timeouts]
            if move := await self._try_each(events, call):
                return move
            if changes == self._changes:
                run = self.jobs.get(type(onward[0])) if len(onward) == 1 else None
                poll = math.inf if run and not run.done() else POLL_SECONDS  # A job announces its end.
                await self._sleep(poll if late else min(poll, _until(deadline)))

    async def _try_each(self, events: list[Any], call: _Call) -> Move[S] | None:
        """The first move that gets anywhere. One that only waits again, with nothing changed, would spin."""
        for event in events:
            if (move := await self._try(event, call)) and (self._changes, move.waits) not in call.stops:
                return move
        return None

    async def _sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(None if seconds == math.inf else seconds):
                await self._change.wait()

    # One move.

    async def _try(self, event: Any, call: _Call) -> Move[S] | None:
        """Fire the row that takes an event, if one does."""
        if self._must_lock(event, call):
            call.locked = await self._lock.acquire()
        try:
            if self._closed:
                raise FencepostError(f"the runner of table {self.table.name!r} is closed")
            if self.table.timeouts and hasattr(event, "overdue"):
                event = evolve(event, overdue=call.deadline <= time.time())
            if self._moving.locked():  # A move that only looks need not wait for the commands of another.
                move, _ = self._plan(event, call)
                if move is None or (move.after is move.before and not move.sent):
                    return move and self._commit(move)
            async with self._moving:
                move, others = self._plan(event, call)
                return move and self._commit(await self._carry_out(move, others, call))
        finally:
            if call.locked and self.table.lock and getattr(self.machine.state, self.table.lock.attribute) is None:
                self._unlock(call)

    def _must_lock(self, event: object, call: _Call) -> bool:
        return not call.locked and self.table.lock is not None and type(event) not in self.table.lock.exempt

    def _unlock(self, call: _Call) -> None:
        call.locked = False
        self._lock.release()

    def _plan(self, event: object, call: _Call) -> tuple[Move[S] | None, dict[str, Move[S]]]:
        """The move to make, and all those that the table allows. A `maybe` row is taken only for a failure."""
        job, run = self._ends.get(type(event)), self.jobs.get(type(event))
        if job and not (run and run.done()):
            return None, {}
        moves: dict[str, Move[S]] = {}
        for move in self.table.moves(self._observe(self.machine.state, event), event):
            moves.setdefault(move.row, move)  # of a row's choices, the first
        if job and run and (error := _failure(run)):
            for name in filter(moves.__contains__, (failure_name(job), job.fails_late, job.ends_late)):
                call.note(error)
                return moves[name], moves
            if moves and call.job and not (job.attribute and left_running(job)(self.machine.state, event)):
                raise error  # Only a row that waits the job out may take its end however that went.
        return next((move for move in moves.values() if move.row not in self.table.uncertain), None), moves

    async def _carry_out(self, move: Move[S], others: dict[str, Move[S]], call: _Call, done: int = 0) -> Move[S]:
        """The move, once its commands are done; or its twin, if the last of them raises."""
        for at, command in enumerate(move.sent[done:], done):
            last = all(type(each) in self._starts for each in move.sent[at + 1 :])
            twin = others.get(str(self.table.row(move.row).fails)) if last else None
            try:
                if job := self._starts.get(type(command)):
                    self._start(job, command)
                elif (work := self._perform(command)) is not None:
                    await (work if twin or move.row in self.table.uncertain else self._finish(work, call))
            except (Exception, asyncio.CancelledError) as error:
                call.note(error)
                if twin:
                    return await self._carry_out(twin, others, call, at)
                if move.row not in self.table.uncertain:  # A failure goes on, even if its own commands fail too.
                    raise
        return move

    async def _finish(self, work: Awaitable[object], call: _Call) -> None:
        """No row says what half of this command does, so a cancellation has to wait for it."""
        task = self._spawn(work)
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                call.note(error)
        if failure := _failure(task):
            raise failure

    def _commit(self, move: Move[S]) -> Move[S]:
        """Only after the commands, so that nobody sees a state that a failure takes back."""
        self.machine.state = move.before
        try:
            self.machine.send(move.event, move.row)
        except Exception:
            logger.exception("a callback of table %r raised at row %r", self.table.name, move.row)
        self.machine.state = move.after
        self._follow_timer()
        if move.after != move.before:
            self.changed()
        self._moved(move)
        return move

    # What goes on with no caller.

    def _start(self, job: Job, command: object) -> None:
        try:
            work = self._perform(command)
        except Exception as error:  # A job that cannot start has failed.
            work = asyncio.get_running_loop().create_future()
            work.set_exception(error)
        if work is None:
            raise FencepostError(f"{job.start.__name__} starts a job, so `perform` must give an awaitable for it")
        run = self.jobs[job.end] = self._spawn(work)
        run.add_done_callback(_failure)  # so that asyncio does not warn of an error that nobody waits for
        run.add_done_callback(lambda _: self.changed())
        if job.ends_late or job.fails_late or job.afterwards:
            self._spawn(self._report_end(job, run))

    def _leave_job(self, call: _Call) -> None:
        job, call.job = call.job, None
        if job and (run := self.jobs.get(job.end)):
            runs_on = job.attribute and job.is_(Progress.RUNNING, Progress.ORPHANED)(self.machine.state, None)
            if not runs_on:
                run.cancel()

    async def _report_end(self, job: Job, run: asyncio.Future[Any]) -> None:
        await asyncio.wait([run])
        for event in filter(None, (job.end(), job.afterwards)):
            await self._call_unasked(event)

    async def _call_unasked(self, event: object, deadline: float = math.inf) -> None:
        try:
            error = (await self.call(event, deadline)).error
        except NoRow:
            return
        except Exception as raised:
            error = raised
        if error:
            logger.warning("table %r failed at %r: %r", self.table.name, event, error)

    def _follow_timer(self) -> None:
        if (timer := self.table.timer) and (due := getattr(self.machine.state, timer.attribute)) != self._due:
            self._due = due
            self._set_timer(due)

    def _set_timer(self, due: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        if due is not None and not self._closed:
            self._timer = asyncio.get_running_loop().call_later(_until(due), lambda: self._spawn(self._ring()))

    async def _ring(self) -> None:
        timer, now = self.table.timer, time.time()
        assert timer
        await self._call_unasked(timer.event(now), now + timer.retry)
        self._set_timer(self._due if self._due is None or self._due > now else time.time() + timer.retry)

    def _spawn(self, work: Awaitable[object]) -> asyncio.Future[Any]:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)  # The loop itself keeps only a weak reference.
        task.add_done_callback(self._tasks.discard)
        return task


def _of(events: tuple[Any, ...], kinds: tuple[type, ...]) -> list[Any]:
    return [event for event in events if type(event) in kinds]


def _until(moment: float) -> float:
    """Seconds to sleep. At least a millisecond, or rounding could keep a virtual clock just short of the moment."""
    left = moment - time.time()
    return max(left, 0.001) if left > 0 else 0


def _failure(run: asyncio.Future[Any]) -> BaseException | None:
    return RuntimeError("the work was cancelled") if run.cancelled() else run.exception()


def _cannot_perform(command: object) -> None:
    raise FencepostError(f"a row sends {command!r}, but the runner was given no `perform`")
