"""Rows that say how soon and how late they fire."""

import asyncio
import math
import random
import time

import pytest
from attrs import evolve

from checkers import check
from checkers.conformance.binding import Binding, Call
from checkers.conformance.history import History, Violation
from checkers.core.verdicts import UNTIMED
from fsm import Instance, Own, Row, SpecError, System
from fsm.specification import as_spec
from tests.checkers.conformance.test_asyncio import ANSWERS, LEND, REFILL, REPLIES, WAIT, broken, run, system
from tests.checkers.conformance.test_history import EVENTS, Phase, random_table

TWO = evolve(LEND, when=lambda count, _: count.lent < 2)
LIMITER = system(TWO, WAIT, evolve(REFILL, soonest=5, latest=5))


class Bucket:
    def __init__(self, period=5, most=2):
        self.period, self.most, self.tokens, self.seen = period, most, 2, time.monotonic()

    async def borrow(self):
        while True:
            now = time.monotonic()
            self.tokens, self.seen = min(self.most, self.tokens + (now - self.seen) / self.period), now
            if self.tokens >= 1:
                self.tokens -= 1
                return "lent"
            await asyncio.sleep((1 - self.tokens) * self.period)


@pytest.mark.parametrize(
    ("options", "found"),
    [({}, None), ({"period": 4}, REPLIES), ({"period": 7}, ANSWERS), ({"most": math.inf}, REPLIES)],
    ids=["correct", "too fast", "too slow", "saves up while idle"],
)
@pytest.mark.slow
def test_a_limiter_is_held_to_its_rate(options, found):
    result = run(lambda: Bucket(**options), LIMITER, cancel=not found)
    assert broken(result) == found and result.holds == (not found), result


def test_a_search_leaves_the_times_out_and_says_so():
    timed, plain = check(LIMITER), check(system(TWO, WAIT, REFILL))
    assert (timed.verdict, timed.states) == (plain.verdict, plain.states)
    assert UNTIMED in timed.notes and UNTIMED not in plain.notes


@pytest.mark.parametrize("times", [{"soonest": -1}, {"soonest": 2, "latest": 1}, {"latest": "1"}, {"latest": math.nan}])
def test_times_that_make_no_sense_are_refused(times):
    with pytest.raises(SpecError, match="are seconds"):
        system(LEND, evolve(REFILL, **times))


def test_only_an_own_row_has_times():
    with pytest.raises(SpecError, match="only a machine's own step"):
        system(evolve(LEND, latest=1))


def explained(seed, speed):
    """Run a random table by the second, with its timed rows `speed` times as fast as they say, and judge that."""
    chance = random.Random(seed)
    table, timed = random_table(chance), []
    for name in ("tick", "tock"):
        soonest = chance.choice([4, 8])
        timed.append(
            Row(name, Own, *chance.sample(list(Phase), 2), soonest=soonest, latest=soonest + chance.randrange(3))
        )
    table = evolve(table, rows=[*timed, *table.rows])
    history = History(Binding(as_spec(System([Instance("it", table)])), table, table.initial))
    history.keep_time(0, 0)
    state, due, calls = table.initial, {}, {}

    def move_to(after, now):
        nonlocal state, due
        state = after
        possible = [row for row in timed if table.moves(state, Own(row.name))]
        due = {r.name: due.get(r.name, now + chance.randint(r.soonest, r.latest) // speed) for r in possible}

    move_to(state, 0)
    try:
        for now in range(60):
            while name := next((name for name, at in due.items() if at <= now), None):
                del due[name]
                move_to(table.moves(state, Own(name))[0].after, now)
            if len(calls) < 2 and chance.random() < 0.4:
                history.start(call := Call(chance.choice(EVENTS), now))
                calls[call] = call.event
            for call, event in list(calls.items()):
                if moves := table.moves(state, event):
                    move_to((move := chance.choice(moves)).after, now)
                    calls[call] = move.waits and move.waits[0]
                    if not move.waits:
                        del calls[call]
                        history.end(call, move.reply, now, "a call")
    except Violation:
        return False
    return True


@pytest.mark.slow
def test_every_run_that_keeps_the_times_is_explained_and_many_that_rush_are_not():
    assert all(explained(seed, 1) for seed in range(100))
    assert sum(not explained(seed, 4) for seed in range(100)) > 20
