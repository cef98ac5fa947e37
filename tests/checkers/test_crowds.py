"""The search of a system in which any number of calls may wait."""

import pytest
from attrs import evolve

from checkers import check, explore, load, mutate, replay, show
from checkers.conformance.survey import moves_of
from checkers.core.evidence import SpecCrashed
from checkers.exploration.retracing import shortened
from checkers.search import engine
from checkers.search.crowds import MAX_CAP
from fsm import (
    ANY,
    Always,
    AlwaysChange,
    AlwaysStep,
    Environment,
    Eventually,
    Id,
    Monitor,
    Own,
    Row,
    Sometimes,
    SpecError,
    System,
    Walk,
)
from fsm.properties import DEADLOCK
from fsm.specification import as_spec
from tests.checkers.comparing import assert_replays
from tests.checkers.small import A, Add, B, C, Go, Stop, add, below, machine
from tests.specs.results import checked


def with_callers(subject, *properties, **options):
    return System([subject, Environment(subject, Add(), waiting=ANY)], properties, **options)


def gate(room):
    """It looks before it waits, so all who came in time get through."""
    rows = [Row("look", Add, when=below(1), wait=Go()), Row("take", Go, when=below(room), then=add), Row("go", Go)]
    return machine("gate", *rows)


def door(room):
    """It lets in `room` callers in all, and counts those who leave. Only a call that never came makes that more."""
    came = Monitor("came", 0, lambda n, move: n + (move.row == "enter"))
    rows = [Row("enter", Add, wait=Go()), Row("leave", Go, when=below(room + 1), then=add)]
    subject = machine("door", *rows)
    callers = Environment(subject, Add(), waiting=ANY, when=lambda world, _: world[came] < room)
    return subject, [subject, callers, came]


def test_a_pass_says_that_it_is_for_any_number():
    result = check(with_callers(subject := gate(2), Always("bounded", "", lambda w: w[subject].n <= 2)))
    assert str(result).startswith("system: proved for any number of waiting calls, ")
    assert (result.to_json()["any_waiting"], result.to_json()["limited_waiting"]) == (["Add from environment"], [])


def test_a_pass_says_which_calls_still_have_a_limit():
    subject = machine("m", Row("wait", (Add, Stop), wait=Go()), Row("go", Go))
    result = check(System([subject, Environment(subject, Add(), waiting=ANY), Environment(subject, Stop(), name="x")]))
    assert "proved for any number of waiting calls (Add from environment), " in str(result)
    assert "`waiting` still limits Stop from x" in result.notes


@pytest.mark.parametrize("callers", [2, 3, MAX_CAP])
def test_a_bug_that_takes_several_callers_is_shown_with_real_ones(callers):
    system = with_callers(subject := gate(9), Always("few", "", lambda w: w[subject].n < callers))
    outcome = check(system)["few"]
    assert [step.moves[0].row for step in outcome.trace.steps] == ["look"] * callers + ["take"] * callers
    assert_replays(system, outcome)


def test_a_bug_that_takes_more_callers_than_are_counted_is_no_pass():
    few = Always("few", "", lambda w: w[subject].n <= MAX_CAP)
    result = check(with_callers(subject := gate(9), few, Always("bounded", "", lambda w: w[subject].n <= 9)))
    assert [result.verdict, *(each.verdict for each in result.properties)] == ["inconclusive"] * 2 + ["holds"] * 2
    assert "finds few, but by steps that real callers cannot take" in result.notes[0]


@pytest.mark.parametrize(("room", "verdict"), [(1, "holds"), (MAX_CAP - 1, "holds"), (MAX_CAP, "inconclusive")])
def test_a_call_that_never_came_accuses_nobody(room, verdict):
    subject, parts = door(room)
    assert (
        check(System(parts, [Always("paired", "", lambda w: w[subject].n <= room)]), only="paired").verdict == verdict
    )


@pytest.mark.parametrize(("room", "verdict"), [(1, "violated"), (MAX_CAP, "inconclusive")])
def test_a_call_that_never_came_reaches_no_goal(room, verdict):
    subject, parts = door(room)
    result = check(System(parts, [Sometimes("extra", "", lambda w: w[subject].n > room)]), only="extra")
    assert (result.verdict, result["extra"].trace) == (verdict, None)


def test_a_call_that_never_came_takes_no_last_step():
    _, parts = door(1)
    assert check(System(parts, [AlwaysStep("once", "", lambda move, _: move.after.n < 2)])).holds


def test_an_error_counts_only_if_real_callers_meet_it():
    def dividing(room, by):
        subject, parts = door(room)
        return check(System(parts, [Always("fine", "", lambda w: 1 / (w[subject].n - by) != 0)]), only="fine")

    assert dividing(1, by=2).holds
    assert "finds an error (ZeroDivisionError" in dividing(MAX_CAP, by=MAX_CAP + 1).notes[0]
    with pytest.raises(SpecCrashed, match="after these 4 steps"):
        dividing(2, by=2)


def test_an_error_in_a_row_for_a_call_that_never_came_does_not_count():
    rows = [Row("enter", Add, A, B, wait=Go()), Row("leave", Go, B, C), Row("again", Go, then=lambda s, e: 1 / 0)]
    assert check(with_callers(machine("m", *rows))).holds


def test_ctrl_c_is_not_lost_to_a_higher_cap(monkeypatch):
    def run_and_stop(self, *args, run=engine.Search.run, **options):
        run(self, *args, **options)
        raise KeyboardInterrupt

    monkeypatch.setattr(engine.Search, "run", run_and_stop)
    result = check(with_callers(subject := gate(9), Always("few", "", lambda w: w[subject].n < 2)))
    assert (result.verdict, result.details["interrupted"]) == ("inconclusive", True)


def test_one_more_waiting_call_is_a_change_even_where_it_is_not_counted():
    rows = [Row("first", Add, A, B, wait=Go()), Row("more", Add, B, wait=Go()), Row("go", Go, B, C)]
    moves = AlwaysChange("moves", "", lambda before, after: before[subject] != after[subject])
    system = with_callers(subject := machine("m", *rows), moves)
    assert [step.moves[0].row for step in check(system, only="moves").trace.steps] == ["first", "more"]


@pytest.mark.parametrize("narrow", [0, 400])
def test_a_deadlock_under_some_limit_is_one_for_any_number(narrow, monkeypatch):
    monkeypatch.setattr(engine, "NARROW", narrow)
    rows = [Row("first", Add, A, B, wait=Go()), Row("second", Add, B, C, wait=Go()), Row("go", Go, C)]
    pair = machine("pair", *rows)
    verdicts = [check(System([pair, Environment(pair, Add(), waiting=n)])).verdict for n in (1, 2, ANY)]
    assert verdicts == ["violated", "holds", "violated"]
    assert "unless one more call waits" in str(check(System([pair, Environment(pair, Add(), waiting=ANY)])))


def test_liveness_is_inconclusive_and_the_rest_is_checked():
    system = with_callers(subject := gate(1), Eventually("opens", "", lambda w: True))
    for result in check(system), check(system, only="opens"):
        assert (result.verdict, result["opens"].verdict, result.exhaustive) == ("inconclusive", "inconclusive", False)
        assert "opens is about runs, so it needs a number for `waiting`" in result.notes
    assert check(system)[DEADLOCK].verdict == "holds"
    shut = Always("shut", "", lambda w: w[subject].n == 0)
    assert check(evolve(system, properties=[*system.properties, shut])).verdict == "violated"


def test_a_property_that_reads_the_calls_is_an_error():
    callers = Environment(subject := gate(1), Add(), waiting=ANY)
    with pytest.raises(SpecError, match="so they cannot be read"):
        check(System([subject, callers], [Always("few", "", lambda w: len(w[callers]) < 9)]))


@pytest.mark.slow
def test_symmetry_renames_the_calls_that_wait():
    ids = [Id(name) for name in "abc"]
    note = {"then": lambda s, e: evolve(s, n=(*(s.n or ()), e.n)[-3:])}
    subject = machine("m", Row("look", Add, A, wait=lambda s, e: e), Row("shut", Own, A, B), Row("go", Add, B, **note))
    calls = Environment(subject, [*map(Add, ids)], waiting=ANY, when=lambda w, e: w[subject].phase is A)
    once = Always("once", "", lambda w: not w[subject].n or len(w[subject].n) < 3 or len({*w[subject].n}) != 2)
    whole, reduced = (check(System([subject, calls], symmetric=[ids]), reduce=each) for each in (False, True))
    assert whole.holds and reduced.holds and reduced.states < whole.states
    outcome = check(system := System([subject, calls], [once], symmetric=[ids]))["once"]
    assert len(outcome.trace.steps) == 7
    assert_replays(system, outcome)


def test_explore_uses_real_callers():
    system = with_callers(subject := gate(9), Always("few", "", lambda w: w[subject].n < 3))
    assert [step.moves[0].row for step in explore(system).trace.steps] == ["look"] * 3 + ["take"] * 3


def test_a_run_with_several_callers_is_shortened():
    subject = machine("m", Row("look", Add, A, wait=Go()), Row("take", Go, ANY, B, then=add), Row("idle", Own))
    walk = Walk(with_callers(subject, Always("few", "", lambda w: w[subject].n < 3)))
    for row in ["idle"] * 3 + ["look"] * 3 + ["take"] * 3:
        walk.take(row)
    assert len(shortened(walk.interpreter, walk.start, walk.steps, "few")) == 6


def test_mutate_ends_and_catches_with_real_callers():
    system = with_callers(subject := gate(2), Always("bounded", "", lambda w: w[subject].n <= 2))
    score = mutate(system, rows="take")
    assert score.caught and not any(each.cut_short for each in score.survivors)
    assert not any("below" in each.change for each in score.survivors)
    assert "let 3 calls wait, not any number" in str(score)


def test_the_survey_for_conformance_does_not_follow_an_endless_crowd():
    assert len([*moves_of(as_spec(with_callers(machine("m", Row("wait", Add, wait=Go())))))]) == 3


def test_show_says_which_calls_have_no_limit():
    assert "| calls that may wait in any number | Add |" in show(with_callers(gate(1)), "markdown")


@pytest.mark.slow
def test_a_prepare_reports_its_own_phase_however_many_wait(tmp_path):
    result, name = checked("checkpoint.crowd"), "prepare-reports-own-phase"
    assert "proved for any number of waiting calls, " in str(result) and result[name].verdict == "holds"
    assert result.fired == checked("checkpoint.participant").fired  # so none fired only for a call that never came
    check(load("checkpoint.crowd").with_fault("prepare-reports-open-phase")).trace.save(path := tmp_path / "trace.json")
    assert replay(path)[name].verdict == "violated"
