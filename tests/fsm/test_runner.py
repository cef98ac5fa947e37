"""The runner, on a virtual clock."""

import asyncio
import time
from random import Random

import pytest
from attrs import evolve, frozen

from checkers import conform
from checkers.conformance.clock import VirtualLoop
from checkers.conformance.wire import to_json
from fsm import (
    ANY,
    Environment,
    Failure,
    FencepostError,
    Instance,
    Job,
    Lock,
    NoRow,
    Own,
    Progress,
    Row,
    Runner,
    System,
    Table,
    Timer,
    steps,
)
from tests.checkers.comparing import reachable
from tests.checkers.random_declarations import (
    CALLS,
    Clear,
    Desk,
    Flip,
    Note,
    Peek,
    Save,
    TimedOut,
    Work,
    Worked,
    declared_table,
)
from tests.checkers.random_systems import Phase

A, B, C = Phase


def run(main):
    return VirtualLoop().run(main, 20)


def desk(attribute=None, cancellations=(), exempt=Peek, saving=None, **options):
    work = Job(Work, Worked, attribute, fails=Failure("work fails", reply="failed"), **options)
    rows = [
        Row("peek", Peek, reply=lambda s, _: s.phase),
        Row("flip", Flip, ANY, C, send=Note(), reply="flipped", fails=Failure(reply="failed")),
        Row("clear", Clear, ANY, A, send=Note(), reply="ok"),
        *steps(Save, [
            Row("start", Save, ANY, saving, wait=work),
            Row("succeed", Worked, ANY, B, reply="saved"),
            Row("time out", TimedOut, reply="late"),
        ]),
    ]  # fmt: skip
    declared = {"lock": Lock("holder", exempt=exempt), "timeouts": TimedOut, "cancellations": cancellations}
    return Table("desk", Desk(), rows, final=ANY, total=True, commands=Note, **declared)


class Worker:
    """Work(n) takes n seconds, and a negative n fails."""

    def __init__(self):
        self.log = []

    async def __call__(self, command):
        if isinstance(command, Work):
            self.log.append(f"start {command.n}")
            await asyncio.sleep(abs(command.n))
            if command.n < 0:
                raise OSError("disk")
            self.log.append(f"end {command.n}")


def test_a_call_keeps_the_lock_over_its_job_and_only_exempt_calls_pass_it():
    async def main():
        runner = Runner(desk(), worker := Worker())
        calls = asyncio.gather(runner.call(Save(5)), runner.call(Save(1)), runner.call(Peek()))
        return [answer.reply for answer in await calls], worker.log

    assert run(main()) == (["saved", "saved", A], ["start 5", "end 5", "start 1", "end 1"])


def test_a_job_that_fails_or_cannot_start_takes_the_row_of_its_failure():
    def cannot_start(command):
        raise OSError("no thread")

    async def main(perform):
        answer = await Runner(desk(), perform).call(Save(-1))
        return answer.row, answer.reply, str(answer.error), answer.after

    assert run(main(Worker())) == ("work fails", "failed", "disk", Desk())
    assert run(main(cannot_start)) == ("work fails", "failed", "no thread", Desk())


def test_a_command_that_raises_takes_the_twin_or_else_raises_and_nobody_sees_its_state():
    async def broken(command):
        await asyncio.sleep(1)
        raise OSError("disk")

    async def main():
        runner = Runner(desk(), broken, state=Desk(B))
        flip, peek = await asyncio.gather(runner.call(Flip()), runner.call(Peek()))
        assert (flip.row, flip.reply, peek.reply) == ("flip fails", "failed", B)
        with pytest.raises(OSError, match="disk"):
            await runner.call(Clear())
        assert (await runner.call(Flip())).after == Desk(B)

    run(main())


@pytest.mark.parametrize(
    ("table", "log"),
    [
        (desk(), ["start 9", "start 9", "end 9"]),
        (desk("work", reused="reuse"), ["start 9", "end 9"]),
    ],
)
def test_a_deadline_cancels_a_job_unless_the_state_holds_it(table, log):
    async def main():
        runner, began = Runner(table, worker := Worker()), time.time()
        assert (await runner.call(Save(9), began + 2)).reply == "late"
        assert time.time() - began == pytest.approx(2, abs=0.01)
        assert (await runner.call(Save(9))).reply == "saved"
        return worker.log

    assert run(main()) == log


@pytest.mark.parametrize(("n", "row", "stage"), [(9, "ends", Progress.DONE), (-9, "fails", Progress.NONE)])
def test_a_job_ends_with_no_call_waiting(n, row, stage):
    async def main():
        rows, table = [], desk("work", ends_late="ends", fails_late="fails")
        runner = Runner(table, Worker(), moved=lambda move: rows.append(move.row))
        await runner.call(Save(n), time.time() + 1)
        await asyncio.sleep(20)
        return rows, runner.machine.state.work

    assert run(main()) == (["start", "time out", row], stage)


@pytest.mark.parametrize(("cancellations", "phase"), [((), B), (TimedOut, A)])
def test_a_cancelled_call_takes_its_row_or_else_runs_to_its_end(cancellations, phase):
    async def main():
        runner = Runner(desk(cancellations=cancellations), Worker())
        task = asyncio.create_task(runner.call(Save(5)))
        await asyncio.sleep(1)
        while task.cancel():
            await asyncio.sleep(1)
        assert task.cancelled()
        assert runner.machine.state == Desk(phase)
        assert (await runner.call(Clear())).reply == "ok"

    run(main())


def test_a_cancellation_waits_for_a_command_that_has_no_failure():
    async def main():
        runner = Runner(desk(), lambda command: asyncio.sleep(5), state=Desk(B))
        task = asyncio.create_task(runner.call(Clear()))
        await asyncio.sleep(1)
        while task.cancel():
            await asyncio.sleep(1)
        assert task.cancelled() and runner.machine.state == Desk(A)

    run(main())


@pytest.mark.parametrize("bad", [Work(1), Note()])
def test_only_the_last_command_takes_the_twin_and_none_is_done_twice(bad):
    row, done = Row("flip", Flip, send=(Work(1), Note()), fails=Failure(send=Work(2))), []

    def perform(command):
        done.append(command)
        if command == bad:
            raise OSError("disk")

    call = Runner(Table("desk", Desk(), [row]), perform).call(Flip())
    if bad == Note():
        assert (run(call).sent, done) == ((Work(1), Work(2)), [Work(1), Note(), Work(2)])
    else:
        with pytest.raises(OSError, match="disk"):
            run(call)
        assert done == [Work(1)]


@pytest.mark.parametrize(("stage", "outcome"), [(Progress.NONE, "failed"), (Progress.DONE, "disk")])
def test_a_job_that_failed_never_takes_the_row_of_its_success(stage, outcome):
    async def main():
        runner = Runner(desk("work"), Worker())
        saving = asyncio.gather(runner.call(Save(-5)), return_exceptions=True)
        await asyncio.sleep(1)
        runner.machine.state = evolve(runner.machine.state, work=stage)
        (answer,) = await saving
        return getattr(answer, "reply", str(answer))

    assert run(main()) == outcome


def test_a_late_failure_with_no_row_of_its_own_is_logged(caplog):
    async def main():
        await Runner(desk("work", ends_late="ends"), Worker()).call(Save(-5), time.time() + 1)
        await asyncio.sleep(10)

    run(main())
    assert "OSError('disk')" in caplog.text


def test_closing_ends_the_open_calls_and_starts_nothing_more():
    async def main():
        runner = Runner(desk(), worker := Worker())
        calls = asyncio.gather(runner.call(Save(5)), runner.call(Save(1)), return_exceptions=True)
        await asyncio.sleep(1)
        await runner.aclose()
        return list(map(str, await calls)), worker.log

    assert run(main()) == (["the runner of table 'desk' is closed"] * 2, ["start 5"])


def test_the_callbacks_of_transitions_run_and_one_that_raises_stops_nothing(caplog):
    async def main():
        runner, seen = Runner(desk(), Worker()), []
        runner.machine.engine.on_exit_A(lambda event, row: seen.append(("exit", row)))
        runner.machine.engine.on_enter_B(lambda event, row: seen.append(("enter", row)) or 1 / 0)
        saving = asyncio.create_task(runner.call(Save(5)))
        assert runner.machine.may(Flip()) and not runner.machine.may(Worked())
        await asyncio.sleep(1)
        assert runner.machine.may(Worked()) and not runner.machine.may(Flip())
        assert ((await saving).reply, runner.machine.phase) == ("saved", B)
        return seen

    assert run(main()) == [("exit", "succeed"), ("enter", "succeed")]
    assert "a callback of table 'desk' raised at row 'succeed'" in caplog.text


@frozen
class Lease:
    phase: Phase = A
    until: float | None = None


@frozen
class Ring:
    now: float


def lease(**ring):
    rows = [
        Row("take", Save, ANY, B, then=lambda s, save: evolve(s, until=time.time() + save.n), reply="ok"),
        Row("expire", Ring, B, A, then=lambda s, _: evolve(s, until=None), **ring),
        Row("reset", Own, ANY, C),
    ]
    return Table("lease", Lease(), rows, final=ANY, commands=Note, timer=Timer("until", Ring, retry=7))


def test_the_timer_follows_the_state_and_rings_again_after_a_failure():
    async def main():
        began, rings = time.time(), []

        def perform(_):
            rings.append(round(time.time() - began))
            if len(rings) < 2:
                raise OSError

        runner = Runner(lease(send=Note()), perform)
        await runner.call(Save(3))
        await runner.call(Save(10))
        await asyncio.sleep(100)
        assert (rings, runner.machine.state) == ([10, 17], Lease())
        await runner.call(Save(3))
        await runner.aclose()
        await asyncio.sleep(100)
        assert runner.machine.phase is B

    run(main())


def test_the_timer_is_set_by_the_first_state_and_whatever_a_listener_does():
    async def main():
        restored, deaf = Runner(lease(), state=Lease(B, time.time() + 5)), Runner(lease(), moved=lambda move: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            await deaf.call(Save(5))
        await asyncio.sleep(6)
        return restored.machine.state, deaf.machine.state

    assert run(main()) == (Lease(), Lease())


def test_what_the_runner_cannot_do_is_an_error():
    async def main():
        with pytest.raises(NoRow):
            await Runner(lease()).call(Flip())
        with pytest.raises(FencepostError, match="given no `perform`"):
            await Runner(desk()).call(Clear())
        with pytest.raises(FencepostError, match="must give an awaitable"):
            await Runner(desk(), lambda command: None).call(Save(1))
        assert (await Runner(lease()).call(Own("reset"))).after.phase is C

    run(main())


@pytest.mark.parametrize("seeds", [range(12), pytest.param(range(12, 300), marks=pytest.mark.slow)], ids=str)
def test_under_failures_deadlines_and_cancellations_it_stays_in_the_states_that_check_has_seen(seeds):
    async def main(table, random):
        async def perform(command):
            await asyncio.sleep(random.choice([0, 0, 1, 5]))
            if random.random() < 0.25 and command != Note(last=False):
                raise OSError

        async def call():
            await asyncio.sleep(random.randrange(40))
            task = asyncio.create_task(runner.call(random.choice(CALLS), time.time() + random.choice([0, 2, 9])))
            while random.random() < 0.3:
                await asyncio.sleep(random.choice([0, 1]))
                task.cancel()
            await asyncio.wait([task])
            assert task.cancelled() or task.result().reply is not None

        moves = []
        runner = Runner(table, perform, moved=moves.append)
        await asyncio.wait_for(asyncio.gather(*(call() for _ in range(30))), 1000)
        await runner.aclose()
        return moves

    rows = set()
    for seed in seeds:
        table = evolve(declared_table(seed), cancellations=[TimedOut] * (seed % 2))
        model = {world["desk"] for world in reachable(System([Instance("desk", table), Environment("desk", CALLS)]))}
        moves = run(main(table, Random(seed)))
        assert {move.after for move in moves} <= model, seed
        assert [move.before for move in moves[1:]] == [move.after for move in moves[:-1]], seed
        assert moves[-1].after.holder is None, seed
        rows |= {move.row for move in moves}
    assert rows >= {"work runs on", "save reuses", "work ends late", "clear sees work end", "flip fails", "times out"}


class Served:
    def __init__(self, table):
        self.runner = Runner(table, Worker())

    async def call(self, operation, body):
        event = next(kind for kind in map(type, CALLS) if kind.__name__.lower() == operation)(**body)
        return to_json((await self.runner.call(event)).reply)


@pytest.mark.slow
@pytest.mark.parametrize(("exempt", "verdict"), [((), "holds"), (Peek, "violated")])
def test_conform_reads_the_same_declarations(exempt, verdict):
    """Code that lets a peek past the lock shows a save half done."""
    calls = Environment("desk", [Save(1), Save(-1), *CALLS[2:]], waiting=2)
    spec = System([Instance("desk", desk(exempt=(), saving=C)), calls])
    assert conform(lambda pause: Served(desk(exempt=exempt, saving=C)), spec=spec).verdict == verdict


def test_conform_refuses_a_timer_that_waits():
    system = System([Instance("lease", lease(wait=Save(1))), Environment("lease", [Save(1)])])
    with pytest.raises(FencepostError, match="the timer of lease waits"):
        conform(lambda pause: None, spec=system)
