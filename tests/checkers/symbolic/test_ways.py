"""What is particular to the symbolic search: its limits, its errors, and the work that it saves."""

import json
import random
import signal
import subprocess
import sys
from functools import cache

import pytest
from attrs import evolve, frozen

from checkers import check, load, replay
from checkers.core.evidence import SpecCrashed
from checkers.search import engine, symbolic
from fsm import (
    ANY,
    Always,
    AlwaysStep,
    Channel,
    Constraint,
    FencepostError,
    Id,
    Instance,
    LeadsTo,
    Own,
    Row,
    Sometimes,
    SpecError,
    System,
    Table,
    Weak,
)
from tests.checkers import test_limits
from tests.checkers.small import A, B, Go, add, below, machine
from tests.checkers.symbolic.ways import WAYS, assert_agree, going
from tests.checkers.test_limits import endless

each_way = pytest.mark.parametrize("way", WAYS)


def counters(count, limit):
    return [machine(f"m{n}", Row("up", Own, when=below(limit), then=add)) for n in range(count)]


def test_the_count_is_exact_past_what_a_float_holds():
    result = check(System(counters(35, 2)), symbolic=True)
    assert (result.verdict, result.states) == ("holds", 3**35)


def test_a_search_that_is_not_by_levels_has_no_depth_but_still_the_shortest_way_to_a_goal():
    group = counters(4, 3)
    system = System(group, [Sometimes("far", "", lambda w: w["m0"].n == w["m3"].n == 3)])
    with going("saturating"):
        result = check(system, symbolic=True)
    assert (result.states, result.to_json()["depth"], len(result["far"].trace.steps)) == (256, None, 6)
    assert str(result).splitlines()[0].endswith("proved, 256 states")


@each_way
def test_a_machine_that_never_stops_hides_no_violation_in_another(way):
    runaway, other = machine("runaway", Row("up", Own, then=add)), *counters(1, 40)
    for parts in ([runaway, other], [other, runaway]):
        with going(way):
            assert (
                len(check(System(parts, [Always("low", "", lambda w: w[other].n < 36)]), symbolic=True).trace.steps)
                == 36
            )


@each_way
def test_python_is_asked_only_about_reachable_states(way):
    ping = machine("ping", Row("send", Own, A, B, send=Go()))
    pong = machine("pong", Row("take", Go, A, B))
    raises = Always("caused", "", lambda w: 1 / (w[ping].phase is B or w[pong].phase is A) > 0)
    assert assert_agree(System([ping, pong, Channel(ping, pong)], [raises]), way).holds


def _breaks_at(w):
    return 1 / (w["m0"].n + w["m1"].n + w["m2"].n - 5) != 0


@each_way
@pytest.mark.parametrize(
    "more",
    [{"properties": [Always("p", "", _breaks_at)]}, {"parts": [*counters(3, 3), Constraint("", _breaks_at)]}],
    ids=["property", "constraint"],
)
def test_an_error_comes_with_the_shortest_way_to_it(more, way):
    error = assert_agree(evolve(System(counters(3, 3)), **more), way)
    assert isinstance(error, SpecCrashed) and len(error.trace.steps) == 5


@each_way
@pytest.mark.parametrize(("safe", "steps"), [(A, 5), (B, 4)])
def test_a_function_that_swallows_every_exception_is_still_judged_on_the_whole_state(safe, steps, way):
    def low(world):
        try:
            return world["m0"].n < 2 or world["m1"].n < 2 or world["m2"].phase is safe
        except BaseException:
            return True

    late = machine("m2", Row("turn", Own, A, B), Row("up", Own, when=below(1), then=add))
    assert len(assert_agree(System([*counters(2, 2), late], [Always("low", "", low)]), way).trace.steps) == steps


def test_a_function_that_tells_a_stand_in_from_a_real_state_gets_no_pass():
    (same,) = counters(1, 1)
    liar = Always("real", "", lambda w: isinstance(type(w[same]).n, property))  # true only of a stand-in
    with pytest.raises(SpecError, match="not pure"):
        check(System([same], [liar]), symbolic=True)


@frozen
class Roll:
    present: frozenset = frozenset()


def roll_call(names, test):
    rows = [Row(f"{name} comes", Own, then=lambda s, e, name=name: Roll(s.present | {name})) for name in names]
    rows.append(
        Row("two leave", Own, when=lambda s, e: names[0] in s.present, then=lambda s, e: Roll(s.present - {*names[:2]}))
    )
    roll = Instance("roll", Table("roll", Roll(), rows, final=ANY))
    return System([roll], [Always("p", "", lambda w: test(w[roll].present))])


@pytest.mark.parametrize("names", [range(16), [Id(f"guest{n}") for n in range(16)]], ids=["numbers", "ids"])
def test_a_set_costs_by_its_members_and_not_by_its_subsets(names):
    result = check(roll_call(names, lambda present: "nobody" not in present and present != {1.5}), symbolic=True)
    assert (result.verdict, result.states) == ("holds", 2**16)
    assert result.details["python_calls"] < 2000


def test_a_set_may_have_more_members_than_there_are_bits_for():
    leaves = Row("one leaves", Own, then=lambda s, e: Roll(s.present - {max(s.present, default=None)}))
    roll = Instance("roll", Table("roll", Roll(frozenset(range(40))), [leaves], final=ANY))
    assert assert_agree(System([roll]), "saturating").states == 41


def differs_in_c(present):
    try:
        return bool(frozenset.symmetric_difference(present, range(5)))
    except TypeError:
        return True


@each_way
@pytest.mark.parametrize(
    "test",
    [
        lambda present: type(present) is not frozenset or len(present) < 5,
        lambda present: not isinstance(present, frozenset) or len(present) < 5,
        lambda present: present != {0, 1, 2, 3, 4},
        lambda present: not (True in present and present >= {0, 2, 3, 4}),
        lambda present, kind=type: kind(present) is not frozenset or len(present) < 5,
        differs_in_c,
    ],
    ids=["type", "isinstance", "equal", "equal members", "alias", "error in C"],
)
def test_no_function_can_tell_that_a_set_is_watched_by_member(test, way):
    assert len(assert_agree(roll_call(range(6), test), way).trace.steps) == 5


@each_way
def test_a_function_may_keep_its_answers_by_world_or_by_state(way):
    total = cache(lambda world: sum(world[f"m{n}"].n for n in range(3)))
    count = cache(lambda state: state.n)
    for test in (lambda w: total(w) != 7, lambda w: count(w["m0"]) + count(w["m1"]) + count(w["m2"]) != 7):
        assert len(assert_agree(System(counters(3, 3), [Always("p", "", test)]), way).trace.steps) == 7


@pytest.mark.parametrize(
    ("impure", "cause"),
    [(lambda: random.random() < 2, "a random number"), (lambda: next(iter({"a", "b"})) == "a", "the order of a set")],
)
def test_impurity_in_one_state_of_a_wide_property_comes_with_the_way_to_it(impure, cause):
    def test(world):
        return [world[f"m{n}"].n for n in range(4)] != [2, 0, 1, 1] or impure()

    with going("saturating"), pytest.raises(SpecCrashed, match=cause) as error:
        check(System(counters(4, 2), [Always("p", "", test)]), symbolic=True)
    assert len(error.value.trace.steps) == 4


def test_a_violation_with_no_trace_yet_is_no_verdict():
    system = System(counters(2, 9), [AlwaysStep("low", "", lambda move, w: move.after.n < 9)])
    with going("saturating"):
        result = check(system, symbolic=True, max_states=20)
    assert result.verdict == "inconclusive" and "low seems to be violated" in result.notes[-1]


def test_liveness_is_left_to_the_explicit_search_or_else_inconclusive():
    def system(count):
        group = counters(count, 2)
        return System(group, [LeadsTo("ends", "", lambda w: True, lambda w: w["m0"].n == 2, fair=Weak(group[0]))])

    assert check(system(3), symbolic=True).holds
    result = check(system(26), symbolic=True)
    assert (result.verdict, result["ends"].verdict, result["no-deadlock"].verdict) == ("inconclusive",) * 2 + ("holds",)
    assert "liveness needs the explicit search" in result.notes[0] and "holds         no-deadlock" in str(result)


@each_way
def test_a_limit_on_the_states_names_what_grows(way, monkeypatch):
    monkeypatch.setattr(symbolic, "PAUSES", 0)
    with going(way):
        result = check(endless.set(how="log"), symbolic=True, max_states=60)
    assert result.verdict == "inconclusive" and "limit of 60 states" in result.notes[0] and "m.n" in result.notes[1]


@each_way
@pytest.mark.parametrize("after", [0, 5, 20])
def test_ctrl_c_gives_the_partial_result(way, after, monkeypatch):
    calls = iter(range(after))

    def progress(states, depth):
        if next(calls, None) is None:
            raise KeyboardInterrupt

    monkeypatch.setattr(symbolic, "PAUSES", 0)
    with going(way):
        result = check(System(counters(4, 9)), symbolic=True, progress=progress)
    assert (result.verdict, result.details["interrupted"]) == ("inconclusive", True)


@pytest.mark.slow
def test_the_command_stops_at_a_signal():
    with test_limits.command("check", f"{test_limits.__file__}:endless", "--symbolic", "--json") as process:
        assert "m.n keeps growing" in process.stderr.readline()
        process.send_signal(signal.SIGTERM)
        result = json.loads(process.communicate()[0])
    assert (process.returncode, result["verdict"], result["interrupted"]) == (3, "inconclusive", True)


@pytest.mark.slow
def test_the_diagrams_keep_to_the_memory_limit():
    status, output, peak = test_limits.measured("checkpoint.deployment", "--set", "participants=4", "--symbolic")
    assert status == 3 and "memory" in output and peak < 165


def test_a_large_explicit_search_mentions_it(monkeypatch, caplog):
    system = System(counters(3, 3))
    monkeypatch.setattr(engine, "PAUSES", 0)
    assert not check(system).notes
    monkeypatch.setattr("checkers.search.LARGE", 50)
    assert "--symbolic" in check(system).notes[0] and ["--symbolic" in line for line in caplog.messages] == [True]
    assert not check(system, symbolic=True).notes


def test_one_search_is_not_split_across_ray():
    with pytest.raises(FencepostError, match="leave out --ray or --symbolic"):
        check(System(counters(1, 1)), symbolic=True, ray="local")


@pytest.mark.slow
def test_oxidd_is_loaded_only_when_it_is_asked_for():
    script = "import sys; from checkers import *; check(load('classic.peterson')); print('oxidd' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


@pytest.mark.slow
def test_two_phase_commit_has_the_published_count():
    result = check(load("classic.two_phase").set(managers=11), symbolic=True)
    assert (result.verdict, result.states) == ("holds", 4**11 + 6**11 + 2**11)


DEPLOYMENT = load("checkpoint.deployment").set(participants=4)


@pytest.mark.slow
def test_a_deployment_of_four_participants_is_proved():
    result = check(DEPLOYMENT, symbolic=True)
    assert (result.verdict, result.exhaustive, result.states) == ("holds", True, 976_232_596)
    assert len(result["can-publish"].trace.steps) == 40


@pytest.mark.slow
@pytest.mark.parametrize("fault", DEPLOYMENT.faults, ids=lambda fault: fault.name)
def test_each_of_its_faults_is_found_there(fault):
    outcome = check(DEPLOYMENT.with_fault(fault.name), symbolic=True)[fault.breaks]
    assert outcome.verdict == replay(outcome.trace)[fault.breaks].verdict == "violated"
