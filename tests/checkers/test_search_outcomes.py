"""What the search says about deadlocks, goals, limits and broken specs."""

import contextlib
import functools
import itertools
import random
import sys
import time
from enum import Enum, auto

import pytest
from attrs import evolve, field, frozen

from checkers import check, load
from checkers.core.evidence import SpecCrashed
from checkers.core.result import group_summary
from checkers.search import engine
from checkers.search.limits import parse_size
from checkers.search.symmetry import NotSymmetric
from fsm import (
    ANY,
    Always,
    Budget,
    Crash,
    Environment,
    FencepostError,
    Gap,
    Id,
    Instance,
    Own,
    Row,
    Sometimes,
    SpecError,
    System,
    Table,
    change,
)
from fsm.specification import as_spec
from tests.checkers.plain_search import plain_check


class Phase(Enum):
    COUNTING = auto()
    DONE = auto()


@frozen
class Counter:
    phase: Phase = Phase.COUNTING
    n: object = 0
    other: object = None


def up(state, event):
    return evolve(state, n=state.n + 1)


def counter(limit, *properties, rows=(), when=(), final=ANY, parts=(), **more):
    count = Row("count", Own, Phase.COUNTING, when=[lambda s, e: s.n < limit, *when], then=up)
    return System([Instance("c", Table("counter", Counter(), [count, *rows], final=final)), *parts], properties, **more)


@pytest.fixture(params=[0, 48], ids=["batches", "one by one"], autouse=True)
def both_ways(request, monkeypatch):
    monkeypatch.setattr(engine, "NARROW", request.param)


def test_stuck_is_told_apart_from_finished():
    assert check(counter(2, rows=[Row("stop", Own, ANY, Phase.DONE)], final=Phase.DONE)).holds
    result = check(counter(2, final=Phase.DONE))
    assert (result["no-deadlock"].verdict, len(result.trace.steps)) == ("violated", 2)
    assert "c is counting, which is not one of its table's `final` phases" in str(result.trace)


def test_a_deadlock_does_not_hide_the_rest_of_a_small_search():
    system = counter(
        5, Sometimes("far", "", lambda w: w["c"].n == 9), rows=[Row("jam", Own, ANY, Phase.DONE)], final=()
    )
    assert [outcome.verdict for outcome in check(system).properties] == ["violated", "violated"]


def test_neither_a_crash_nor_a_step_that_changes_nothing_ends_a_deadlock():
    system = counter(2, rows=[Row("spin", Own)], final=Phase.DONE, parts=[Crash("c", budget=Budget("crashes", None))])
    assert check(system)["no-deadlock"].verdict == "violated"


def test_an_unreached_goal_is_a_violation_and_a_dead_row_a_warning():
    goal = Sometimes("far", "", lambda w: w["c"].n == 9)
    assert check(counter(3, goal))["far"].verdict == "violated"
    result = check(counter(9, goal, rows=[Row("never", Own, Phase.DONE)]))
    assert (result.verdict, len(result["far"].trace.steps), result.unfired) == ("holds", 9, ("counter: never",))
    assert "warning: never fired: counter: never" in str(result)


def test_a_result_is_not_truthy():
    with pytest.raises(TypeError, match="neither true nor false"):
        bool(check(counter(1)))


def test_a_limit_makes_everything_inconclusive():
    properties = Always("small", "", lambda w: w["c"].n < 99), Sometimes("far", "", lambda w: w["c"].n == 50)
    assert check(counter(50, *properties), max_states=51).holds
    for limit in ({"max_states": 50}, {"max_memory": 1}):
        result = check(counter(50, *properties), **limit)
        assert {result.verdict, *(outcome.verdict for outcome in result.properties)} == {"inconclusive"}
        assert not result.exhaustive


def test_after_a_violation_the_rest_is_not_checked():
    result = check(counter(9, Always("tiny", "", lambda w: w["c"].n < 2), Always("small", "", lambda w: w["c"].n < 5)))
    assert [outcome.verdict for outcome in result.properties] == ["violated", "not-checked", "not-checked"]
    assert result.trace.finding.values == ("c.n = 2",)


def test_a_known_gap_neither_fails_nor_stops_the_search():
    table = counter(9).tables[0]
    gap = Gap(Always("tiny", "", lambda w: w["c"].n < 2), "", "", change(table, "count", when=lambda s, e: s.n < 1))
    spec = as_spec(counter(9, gaps=[gap]))
    result = check(spec)
    assert (result.verdict, result.states, result["tiny"].verdict, result.trace) == ("holds", 10, "known-gap", None)
    assert check(spec.with_fix("tiny"))["tiny"].verdict == "holds"


def test_an_exception_shows_the_users_line_and_the_way_there():
    with pytest.raises(SpecCrashed) as caught:
        check(counter(9, when=[lambda s, e: 1 / (3 - s.n) > 0]))
    assert "ZeroDivisionError" in str(caught.value)
    assert "1 / (3 - s.n)" in str(caught.value)
    assert len(caught.value.trace.steps) == 3


@pytest.mark.parametrize("answer", [None, 1, "yes", (n for n in ())])
def test_only_a_boolean_decides(answer):
    for system in (counter(2, when=[lambda s, e: answer]), counter(2, Always("p", "", lambda w: answer))):
        with pytest.raises(SpecCrashed, match="must return True or False"):
            check(system)


def test_a_mutable_value_in_a_state_is_an_error():
    with pytest.raises(SpecCrashed, match="a list is mutable"):
        check(counter(2, rows=[Row("keep", Own, then=lambda s, e: evolve(s, other=[]))]))


def test_impure_functions_are_errors():
    calls, dice, late = itertools.count(), random.Random(1), itertools.count()
    for system in (
        counter(40, when=[lambda s, e: next(calls) % 2 == 0]),
        counter(
            40, rows=[Row("roll", Own, when=lambda s, e: dice.random() < 0.5, then=lambda s, e: evolve(s, other=1))]
        ),
        counter(40, when=[lambda s, e: next(late) < 20]),
        counter(0, rows=[Row("stamp", Own, ANY, Phase.DONE, then=lambda s, e: evolve(s, n=time.perf_counter_ns()))]),
    ):
        with pytest.raises(SpecError, match="not pure"):
            check(system, max_states=1000)


def test_equal_values_of_different_types_are_different_states():
    values = [1, True, 1.0, (1,), (True,), "a", Id("a"), 0.0, -0.0, frozenset({1}), frozenset({1.0})]
    rows = [
        Row(f"set {n}", Own, then=lambda s, e, value=value: evolve(s, other=value)) for n, value in enumerate(values)
    ]
    assert check(counter(0, rows=rows)).states == 1 + len(values)


def test_a_state_may_hold_a_copy_of_itself():
    save = Row("save", Own, when=lambda s, e: s.other is None, then=lambda s, e: evolve(s, other=s))
    back = Row("back", Own, when=lambda s, e: s.other is not None, then=lambda s, e: s.other)
    system = counter(3, rows=[save, back])
    assert check(system).states == plain_check(system).states == 14


def test_a_state_class_with_a_converter_is_searched_whole():
    @frozen
    class Clock:
        phase: Phase = Phase.COUNTING
        n: int = field(default=0, converter=lambda n: n % 5)

    table = Table("clock", Clock(), [Row("tick", Own, then=up)])
    assert check(System([Instance("c", table)])).states == 5


@pytest.mark.parametrize("slots", [True, False])
def test_a_cached_property_follows_the_state(slots):
    @frozen(slots=slots)
    class Cached:
        phase: Phase = Phase.COUNTING
        n: int = 0

        @functools.cached_property
        def small(self):
            return self.n < 5

    table = Table("cached", Cached(), [Row("count", Own, when=lambda s, e: s.small, then=up)], final=ANY)
    assert check(System([Instance("c", table)]), max_states=99).states == 6


def test_memoised_functions_follow_the_state():
    above, down = functools.cache(lambda s, e: s.n > -2), functools.cache(lambda s, e: evolve(s, n=s.n - 1))
    system = counter(0, rows=[Row("down", Own, when=above, then=down)])  # -1 and -2 have the same hash
    assert [check(system, max_states=99).states for _ in range(2)] == [3, 3]


def test_a_guard_cannot_exit_with_success():
    with pytest.raises(SpecCrashed, match="SystemExit"):
        check(counter(5, when=[lambda s, e: sys.exit(0)]))


def test_a_deep_trace_through_wide_and_narrow_levels():
    a, b = (Instance(name, counter(limit).tables[0]) for name, limit in (("a", 60), ("b", 60)))
    system = System([a, Instance("b", a.table)], [Always("p", "", lambda w: w[a].n + w[b].n < 120)])
    result = check(system)
    assert (result.states, len(result.trace.steps)) == (61 * 61, 120)


def test_a_symmetry_that_the_spec_contradicts_is_an_error():
    table = Table(
        "t", Counter(), [Row("count", Own, when=lambda s, e: s.n < (3 if s.other == "z" else 2), then=up)], final=ANY
    )
    alike = [Instance(name, table, Counter(other=Id(name))) for name in "abc"]
    one_goes_further = [Instance(name, table, Counter(other=Id(name))) for name in "xyz"]
    assert check(System(alike, symmetric=[alike])).states == 10
    with pytest.raises(NotSymmetric, match="rows treat them differently"):
        check(System(one_goes_further, symmetric=[one_goes_further]))
    with pytest.raises(NotSymmetric, match="initial state"):
        check(System(group := [*alike, Instance("d", table, Counter(n=1, other=Id("d")))], symmetric=[group]))
    for each in alike:
        try:
            result = check(System(alike, [Always("p", "", lambda w, each=each: w[each].n < 2)], symmetric=[alike]))
        except NotSymmetric:
            continue
        assert result.verdict == "violated"


@pytest.mark.parametrize("forbidden", list(itertools.permutations("abcd"))[::3], ids="".join)
def test_a_small_search_tries_every_renaming(forbidden):
    @frozen
    class Join:
        who: Id

    ids = [Id(name) for name in "abcd"]
    join = Row("join", Join, unless=lambda s, e: e.who in s.n, then=lambda s, e: evolve(s, n=(*s.n, e.who)))
    queue = Instance("queue", Table("queue", Counter(n=()), [join], final=ANY))
    lopsided = Always("p", "", lambda w: w[queue].n != forbidden)
    with contextlib.suppress(NotSymmetric):
        assert (
            check(System([queue, Environment(queue, map(Join, ids))], [lopsided], symmetric=[ids])).verdict
            == "violated"
        )


def test_a_proof_says_when_it_assumes_the_symmetry(monkeypatch):
    result = check(load("classic.two_phase"))
    assert "assum" not in str(result) and result.to_json()["symmetry_assumed"] is False
    monkeypatch.setattr("checkers.search.symmetry.PROVED_UP_TO", 287)
    result = check(load("classic.two_phase"))
    assert "proved assuming symmetry, 80 states" in str(result) and result.to_json()["symmetry_assumed"] is True
    assert "assuming symmetry" in group_summary([result])


def test_only_names_the_properties_to_check():
    result = check(load("classic.two_phase").with_fault("commits-early"), only=["can-abort"])
    assert (result.verdict, result["consistent"].verdict) == ("holds", "not-checked")
    assert "proved in part" in str(result)
    with pytest.raises(FencepostError, match="did you mean 'consistent'"):
        check(load("classic.two_phase"), only=["consistant"])


def test_sizes_of_memory():
    assert [parse_size(text) for text in ("4096", "2k", "500MB", "1.5 GiB")] == [4096, 2048, 500 << 20, 3 << 29]
    with pytest.raises(FencepostError, match="like 500M"):
        parse_size("lots")
