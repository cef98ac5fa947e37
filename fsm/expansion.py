"""From the rows as they are written to ordinary rows. Each function here expands one kind of declaration."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any, TypeAlias

from attrs import evolve, frozen

from fsm.columns import Failure
from fsm.declarations import Job, Lock, Progress, Timer, WaitOut, named
from fsm.errors import SpecError, misfits, unknown
from fsm.events import Own
from fsm.rows import Row
from fsm.values import describe, field_names, is_frozen

AnyRow: TypeAlias = Row[Any]
NONE, RUNNING, ORPHANED, DONE, FAILED = Progress


def jobs_of(waits: Iterable[object]) -> Iterator[Job]:
    """The jobs that these waits name, and those that their failures lead to."""
    for each in waits:
        if isinstance(each, WaitOut):
            yield from jobs_of((each.job, *each.onward))
        elif isinstance(each, Job):
            yield each
            yield from jobs_of((*_waits_after(each.fails), *_waits_after(each.times_out)))


def waits_of(row: AnyRow) -> tuple[Any, ...]:
    return (*row.wait, *_waits_after(row.fails))


def _waits_after(failure: object) -> tuple[Any, ...]:
    return failure.wait if isinstance(failure, Failure) else ()


def failure_name(job: Job) -> str:
    return job.fails.name or f"{job.attribute or job.start.__name__} fails"


def declaration_mistakes(
    initial: object, lock: Lock | None, timer: Timer | None, jobs: Sequence[Job], ends: Sequence[Sequence[type]]
) -> Iterator[str]:
    if wrong := [kind for kinds in ends for kind in kinds if not isinstance(kind, type)]:
        yield f"`timeouts` and `cancellations` are classes of event, not {wrong[0]!r}"
        return
    fields = field_names(type(initial)) or ()
    for part, kind in ((lock, Lock), (timer, Timer), *((job, Job) for job in jobs)):
        if part is not None and not isinstance(part, kind):
            yield f"{part!r} is not a {kind.__name__}"
            return
        if part is not None and part.attribute is not None and part.attribute not in fields:
            yield f"the {kind.__name__.lower()}: {unknown('field', part.attribute, fields)}"
    if timer and any(misfits("", timer.event, "now")):
        yield f"the timer's event is made with the time, so it needs one field for that, and {timer.event!r} has not"
    if lock and getattr(initial, lock.attribute, None) is not None:
        yield f"the lock's field {lock.attribute!r} must be None at first"
    for job in jobs:
        subject = f"the job {getattr(job.start, '__name__', job.start)}"
        if not all(isinstance(kind, type) and is_frozen(kind) for kind in (job.start, job.end)):
            yield f"{subject} needs frozen attrs classes for its command and its end"
            continue
        if not isinstance(job.fails, Failure) or not isinstance(job.times_out, Failure | None):
            yield f"{subject}: `fails` and `times_out` take a Failure"
        if sum(other.start is job.start or other.end is job.end for other in jobs) > 1:
            yield f"{subject} shares its command or its end with another"
        if job.attribute and not isinstance(getattr(initial, job.attribute, NONE), Progress):
            yield f"{subject}: the field {job.attribute!r} must hold a Progress"
        if not job.attribute and (job.fails_for_good or job.times_out or job.reused or job.ends_late or job.fails_late):
            yield f"{subject} has options for a job that outlives its call, so it needs an attribute"
        if job.reused and job.times_out:
            yield f"{subject} is left behind when it `times_out`, so it cannot be `reused`"
        if job.reused and job.ends_late and not job.fails_late:
            yield f"{subject} needs `fails_late`, or a late failure would be `reused` as a success"
        for kind in (job.end, *ends[0][:1]):
            yield from [f"{subject}: the event {kind.__name__} must have no fields"] * bool(field_names(kind))


@frozen
class Expansion:
    lock: Lock | None
    timeouts: tuple[type, ...]
    again: bool  # the table was expanded before, so a row outside `steps` is an ordinary one that stays as it is

    def rows(self, written: Sequence[AnyRow], jobs: Sequence[Job]) -> list[AnyRow]:
        rows = [each for row in written for each in _with_twin(row)]
        for job in jobs:
            rows = list(self._with_outcomes(rows, job))
        rows = [self._locked(each) for row in rows for each in self._with_jobs(row, rows)]
        return [*rows, *(evolve(self, again=False)._locked(row) for job in jobs for row in _late_rows(job))]

    def _with_outcomes(self, rows: Sequence[AnyRow], job: Job) -> Iterator[AnyRow]:
        """The rows on a job's end are for its success. Those for its failure and its timeout go before them."""
        ends = [row for row in rows if job.end in row.event]
        calls = tuple(dict.fromkeys(call for row in ends for call in row.step_of))
        source = tuple(dict.fromkeys(phase for row in ends for phase in row.source))
        orphaned, failed = [ORPHANED] * bool(job.times_out), [FAILED] * job.fails_for_good

        def outcome(name: str, event: type, failure: Failure, stage: Progress) -> AnyRow:
            row = _failing(Row(name, event, source, maybe=event is job.end, step_of=calls), failure)
            if not job.attribute:
                return row
            row = evolve(row, then=(*row.then, job.becomes(stage)))
            return evolve(row, unless=job.is_(*orphaned, DONE)) if row.maybe else evolve(row, when=job.is_(RUNNING))

        for row in rows:
            if ends and row is ends[0]:
                yield outcome(failure_name(job), job.end, job.fails, FAILED if job.fails_for_good else NONE)
                if late := job.times_out:
                    _require(self.timeouts, row, "its job can time out, but the table has no `timeouts`")
                    yield outcome(late.name or f"{job.attribute} times out", self.timeouts[0], late, ORPHANED)
            if job.end in row.event:
                _require(row.step_of, row, "it takes the end of a job, so put it in the `steps` of a call")
                if job.attribute:
                    lost = [job.is_(*orphaned, *failed)] if orphaned or failed else []
                    row = evolve(row, unless=(*row.unless, *lost), then=(job.becomes(DONE), *row.then))
            yield row

    def _with_jobs(self, row: AnyRow, rows: Sequence[AnyRow]) -> Iterator[AnyRow]:
        """A row that waits for a job starts it, takes it over, or first waits out another."""
        if not any(isinstance(each, Job | WaitOut) for each in row.wait):
            yield row
            return
        _require(len(row.wait) == 1, row, "it waits for a job, so it cannot wait for anything else")
        _require(self.lock and row.step_of, row, "it waits for a job, which takes a `lock` and the `steps` of a call")
        (wait,) = row.wait
        job = wait.job if isinstance(wait, WaitOut) else wait
        taken = {kind for each in rows if {*row.step_of, object} & {*each.step_of} for kind in each.event}
        goes_on = job.end in taken
        for kind in self.timeouts[:1]:
            _require(kind in taken, row, f"its wait may time out, but no row in its steps takes {kind.__name__}")
        if isinstance(wait, WaitOut):
            _require(job.times_out or not goes_on, row, "to wait out a job and run it too, give the job `times_out`")
            yield from (each for part in self._waiting_out(row, wait) for each in self._with_jobs(part, rows))
            return
        _require(goes_on, row, f"no row in the steps of its call takes {job.end.__name__}")
        waiting = evolve(row, wait=self._until(self._end_of(job)))
        starting = evolve(waiting, send=(*row.send, self._start(job, row)))
        if job.attribute:
            fresh = [job.is_(NONE)] * bool(job.reused)
            starting = evolve(starting, when=(*row.when, *fresh), then=(*row.then, job.becomes(RUNNING)))
        yield starting
        if job.reused:
            yield evolve(waiting, name=job.reused)

    def _waiting_out(self, row: AnyRow, wait: WaitOut) -> Iterator[AnyRow]:
        job, left = wait.job, left_running(wait.job)
        first, onward = self._until(self._end_of(job)), wait.onward
        if wait.waiting or any(jobs_of(onward)):
            yield evolve(row, name=wait.waiting or f"{row.name} later", when=(*row.when, left), wait=first)
            yield evolve(row, wait=onward if any(jobs_of(onward)) else self._until(onward))
        else:
            second = self._until(onward)

            def either(state: object, event: object) -> object:
                return (first if left(state, event) else second)(state, event)

            name = f"{first.__name__} if {left.__name__}, else {second.__name__}"
            yield evolve(row, wait=named(name, "A job that an earlier call left running has to end first.", either))
        # How it ended is not looked at, so it counts as done only if a late failure makes no difference.
        outcome = job.becomes(NONE if job.fails_late or job.reused else DONE)
        source = row.source if row.to is None else row.to
        yield Row(wait.ended, job.end, source, when=left, then=outcome, wait=onward, step_of=row.step_of)

    def _end_of(self, job: Job) -> tuple[object, ...]:
        return (job.end(), *(kind() for kind in self.timeouts[:1]))

    def _until(self, events: tuple[Any, ...]) -> Any:
        """A wait for these events. A call that is overdue already gets only the timeout."""
        timeout = tuple(event for event in events if type(event) in self.timeouts)

        def wait(_: object, event: object) -> object:
            return timeout if timeout and getattr(event, "overdue", False) else events

        return named(" or ".join(map(describe, events)), "Whichever comes first. An overdue call times out.", wait)

    def _start(self, job: Job, row: AnyRow) -> Any:
        assert self.lock
        holder, names = self.lock.attribute, field_names(job.start) or ()
        for call, name in product(row.step_of, names):
            known = field_names(call) or ()
            lacks = f"{job.start.__name__} takes its fields from {call.__name__}: {unknown('field', name, known)}"
            _require(name in known, row, lacks)
        start, outlives = job.start, bool(job.attribute)

        def command(state: object, event: object) -> object:
            if getattr(event, "overdue", False) and not outlives:
                return None  # it would be cancelled at once
            return start(**{name: getattr(getattr(state, holder), name) for name in names})

        return named(start.__name__, "Starts a job, with the fields of the call that holds the lock.", command)

    def _locked(self, row: AnyRow) -> AnyRow:
        lock, calls = self.lock, row.step_of
        row = evolve(row, step_of=()) if calls else row
        if lock is None or (not calls and (self.again or any(hasattr(guard, "holders") for guard in row.when))):
            return row
        _require(
            row.choose is None or not (calls and row.wait), row, "it waits in a call's `steps`, so it cannot choose"
        )
        exempt, enters = ({kind in kinds for kind in row.event} for kinds in (lock.exempt, calls))
        _require(len(exempt) < 2 and len(enters) < 2, row, "its events treat the lock differently; split the row")
        if True in exempt:
            _require(not calls, row, "its event is exempt from the lock, so it is not one of a call's `steps`")
            return row
        if not calls or True in enters:
            keeps = [_take(lock)] * bool(calls and row.wait)
            return evolve(row, when=(lock.is_free(), *row.when), then=(*row.then, *keeps))
        _require(Own not in row.event, row, "a machine's own step is not one of a call's `steps`")
        then = row.then if row.wait else (*row.then, lock.release())
        return evolve(row, when=(lock.held_by(*calls), *row.when), then=then, hidden=row.hidden or bool(row.wait))


def _take(lock: Lock) -> Any:
    def effect(state: Any, event: object) -> Any:
        return evolve(state, **{lock.attribute: event})

    return named("lock", "The call takes the lock.", effect)


def _with_twin(row: AnyRow) -> Iterator[AnyRow]:
    """A row whose last command may fail comes after a `maybe` twin, which it then names."""
    if isinstance(row.fails, Failure):
        _require(row.send, row, "it has `fails`, but sends no command that could raise")
        name, done = row.fails.name or f"{row.name} fails", row.send[:-1]
        _require(not any(map(callable, done)), row, "it has `fails`, so only its last command may be a function")
        twin = evolve(_failing(row, row.fails), name=name, to=None, goto=None, fails=None)
        yield evolve(twin, send=done + row.fails.send, maybe=True)
        row = evolve(row, fails=name)
    yield row


def _failing(row: AnyRow, failure: Failure) -> AnyRow:
    return evolve(row, then=failure.then, reply=failure.reply, wait=failure.wait, send=failure.send)


def _late_rows(job: Job) -> Iterator[AnyRow]:
    """With no call waiting, a job ends by itself: in a model as an Own step, and in a Runner by its event."""
    for name, stage in ((job.fails_late, FAILED if job.fails_for_good else NONE), (job.ends_late, DONE)):
        if name:
            left, ended = left_running(job), job.becomes(stage)
            yield Row(name, (job.end, Own), when=left, then=ended, maybe=stage is not DONE, hidden=True)


def left_running(job: Job) -> Any:
    return job.is_(ORPHANED if job.times_out else RUNNING)


def _require(condition: object, row: AnyRow, otherwise: str) -> None:
    if not condition:
        raise SpecError(f"row {row.name!r}: {otherwise}")
