"""Cancellation, timeouts and fairness, on pools and limiters such as people write."""

import asyncio
import json
from collections import deque
from enum import Enum

import pytest
from attrs import evolve, frozen

import fsm
from checkers import conform, rerun
from fsm import Environment, FencepostError, Instance, LeadsTo, Own, Row, System, Table, Weak

Phase = Enum("Phase", "OPEN")
ANSWERS, REPLIES = "calls-are-answered", "replies-fit-the-spec"


@frozen
class Count:
    phase: Phase = Phase.OPEN
    lent: int = 0
    asked: bool = False


@frozen
class Borrow: ...


@frozen
class GiveBack: ...


def add(amount):
    return lambda count, _: evolve(count, lent=count.lent + amount)


LEND = Row("lend", Borrow, when=lambda count, _: count.lent < 1, then=add(1), reply="lent")
WAIT = Row("wait", Borrow, wait=Borrow())
TAKE_BACK = Row("take back", GiveBack, when=lambda count, _: count.lent > 0, then=add(-1), reply="back")
GIVE_UP = Row("give up", Borrow, maybe=True, reply="timeout")
REFILL = Row("refill", Own, when=lambda count, _: count.lent > 0, then=add(-1))


def system(*rows, fair=False):
    table = Table("pool", Count(), rows, final=fsm.ANY)
    pool, events = Instance("pool", table), [kind() for kind in table.events if kind is not Own]
    refills = LeadsTo(
        "refills", "It refills.", lambda w: w[pool].lent > 0, lambda w: w[pool].lent == 0, fair=Weak(pool, "refill")
    )
    return System([pool, Environment("pool", events, waiting=3)], [refills] * fair)


POOL = system(LEND, WAIT, TAKE_BACK)


def run(make, spec=POOL, **options):
    return conform(lambda _: make(), spec=spec, examples=5, seconds=600, **options)


def broken(result):
    return result.trace and result.trace.finding.property


class Pool:
    """One item, which goes straight to the first in the queue. It has no `call`."""

    def __init__(self, bug=""):
        self.bug, self.free, self.queue = bug, True, deque()

    async def borrow(self):
        if self.free:
            self.free = False
            return "lent"
        self.queue.append(turn := asyncio.get_running_loop().create_future())
        try:
            await turn
        except asyncio.CancelledError:
            has_it = not turn.cancelled() and self.bug != "loses the item when cancelled as it wakes"
            if has_it or self.bug == "gives back what it never had":
                self.give_back()
            raise
        return "lent"

    def give_back(self):
        assert not self.free, "the spec has no row for this"
        while self.queue:
            if not (turn := self.queue.popleft()).done():
                turn.set_result(None)
                return "back"
            if self.bug == "hands the item to a cancelled waiter":
                return "back"
        self.free = True
        return "back"


BUGS = [
    "loses the item when cancelled as it wakes",
    "hands the item to a cancelled waiter",
    "gives back what it never had",
]


@pytest.mark.slow
def test_a_correct_pool_passes_and_is_sent_only_what_the_spec_offers():
    result = run(Pool, cancel=True)
    assert result.holds and not result.unfired, result
    assert result.notes == (
        "a call could be 60 s slow; set that with --patience",
        "every pair of actions, 0 to 3 ticks apart, was played from each state to depth 6",
    )


@pytest.mark.parametrize("bug", BUGS)
def test_a_cancellation_bug_is_found_with_no_random_run(bug):
    result = conform(lambda _: Pool(bug), spec=POOL, cancel=True, examples=0, seconds=600)
    assert result.verdict == "violated" and len(result.trace.steps) <= 6, result
    assert "cancel" in [step.cause for step in result.trace.steps]


@pytest.mark.slow
def test_keeping_going_shows_the_bug_behind_a_known_one(tmp_path):
    class Twice(Pool):
        async def borrow(self):
            if len(self.queue) == 2:
                raise OverflowError("the queue is full")
            return await super().borrow()

    assert run(lambda: Twice(BUGS[0]), cancel=True).findings == ()
    result = run(lambda: Twice(BUGS[0]), f"{__name__}:pool", cancel=True, keep_going=True)
    assert {each.finding.property for each in result.findings} == {ANSWERS, "no-stray-errors"}, result
    assert all(len(each.steps) <= 6 and str(each) in str(result) for each in result.findings)
    for each in result.to_json()["findings"]:
        (path := tmp_path / "finding.json").write_text(json.dumps(each))
        assert broken(rerun(path, lambda _: Twice(BUGS[0]))) == each["finding"]["property"]


@pytest.mark.slow
def test_without_the_option_the_verdict_says_what_was_not_tried():
    result = run(lambda: Pool(BUGS[0]))
    assert result.holds and "cancellation was not tried; add --cancel" in result.notes


@fsm.spec()
def pool():
    return POOL


def test_a_saved_finding_keeps_its_options(tmp_path):
    result = run(lambda: Pool(BUGS[0]), f"{__name__}:pool", cancel=True, patience=7)
    result.trace.save(path := tmp_path / "finding.json")
    assert rerun(path, lambda _: Pool(BUGS[0])).verdict == "violated"
    assert rerun(path, lambda _: Pool()).holds


@pytest.mark.slow
@pytest.mark.parametrize("kind", [asyncio.Lock, asyncio.Semaphore, asyncio.BoundedSemaphore])
def test_asyncio_itself_passes(kind):
    class Adapter:
        def __init__(self):
            self.lock = kind()

        async def borrow(self):
            await self.lock.acquire()
            return "lent"

        def give_back(self):
            self.lock.release()
            return "back"

    result = run(Adapter, cancel=True)
    assert result.holds, result


@pytest.mark.slow
def test_a_call_may_swallow_its_cancellation_and_answer():
    class Stubborn(Pool):
        async def borrow(self):
            job = asyncio.create_task(super().borrow())
            try:
                return await asyncio.shield(job)
            except asyncio.CancelledError:
                return await job

    result = run(Stubborn, cancel=True)
    assert result.holds, result


@pytest.mark.slow
def test_a_wait_that_changes_the_state_is_not_judged_without_a_row_for_its_cancellation():
    noted = evolve(WAIT, then=lambda count, _: evolve(count, asked=True))
    result = run(Pool, system(LEND, noted, TAKE_BACK), cancel=True)
    assert result.verdict == "inconclusive" and 'row "wait" changes the state before its call waits' in str(result)


class Impatient(Pool):
    async def borrow(self):
        try:
            async with asyncio.timeout(20):
                return await (asyncio.Event().wait() if self.bug and not self.free else super().borrow())
        except TimeoutError:
            return "timeout"


@pytest.mark.parametrize(("bug", "found"), [("", None), ("is never woken", REPLIES)])
@pytest.mark.slow
def test_a_timeout_does_not_hide_a_lost_wake_up(bug, found):
    result = run(lambda: Impatient(bug), system(LEND, GIVE_UP, WAIT, TAKE_BACK))
    assert broken(result) == found and result.holds == (not found), result


@pytest.mark.parametrize("bug", ["", BUGS[0]])
@pytest.mark.slow
def test_waiters_do_not_time_out_on_the_way_to_a_race(bug):
    class Timed(Pool):
        async def borrow(self):
            try:
                async with asyncio.timeout(10):
                    return await super().borrow()
            except TimeoutError:
                return "timeout"

    result = run(lambda: Timed(bug), system(LEND, GIVE_UP, WAIT, TAKE_BACK), cancel=True)
    assert result.verdict == ("violated" if bug else "holds"), result


@pytest.mark.slow
def test_the_clock_does_not_jump_into_a_call():
    class Careful(Pool):
        async def borrow(self):
            async with asyncio.timeout(5):
                await asyncio.sleep(1)
            return await super().borrow()

    result = run(Careful)
    assert result.holds, result


@pytest.mark.parametrize(
    ("period", "fair", "found"), [(1, True, None), (500, True, None), (1e9, True, ANSWERS), (1e9, False, None)]
)
@pytest.mark.slow
def test_a_fair_row_must_fire_in_the_end(period, fair, found):
    class Limiter(Pool):
        async def borrow(self):
            await super().borrow()
            asyncio.get_running_loop().call_later(period, self.give_back)
            return "lent"

    result = run(Limiter, system(LEND, WAIT, REFILL, fair=fair))
    assert broken(result) == found and result.holds == (not found), result


@pytest.mark.parametrize(("patience", "found"), [(None, ANSWERS), (200, None)])
@pytest.mark.slow
def test_patience_says_how_slow_a_call_may_be(patience, found):
    class Slow(Pool):
        async def borrow(self):
            await asyncio.sleep(150)
            return await super().borrow()

    result = run(Slow, patience=patience)
    assert broken(result) == found and result.holds == (not found), result


@pytest.mark.parametrize(
    ("target", "options", "cause"),
    [
        (lambda _: Pool(), {"spec": POOL, "patience": 0}, "more than 0"),
        (lambda _: Pool(), {"spec": POOL, "patience": float("nan")}, "more than 0"),
        (lambda _: asyncio.Lock(), {"spec": POOL}, "nor borrow, give_back"),
        (lambda *_: Pool(), {"cancel": True}, "its own cancellations"),
        (lambda scope, receive, send: None, {"cancel": True}, "needs a `make` function"),
    ],
)
def test_what_cannot_be_done_is_refused(target, options, cause):
    with pytest.raises(FencepostError, match=cause):
        conform(target, **options)
