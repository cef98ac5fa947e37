"""The Hypothesis harness, on small systems whose answers are known."""

import json
from enum import Enum
from itertools import count

import pytest
from attrs import evolve, frozen
from hypothesis.stateful import RuleBasedStateMachine
from typer.testing import CliRunner

import fsm
from checkers import load
from checkers.cli import app
from checkers.core.evidence import SpecCrashed
from checkers.exploration import Violation, explore, explorer, state_machine
from fsm import Always, AlwaysStep, Environment, Gap, Instance, LeadsTo, Row, Sometimes, System, Table, Trace, Walk


class Phase(Enum):
    ON = 1
    OFF = 2


@frozen
class Lock:
    phase: Phase = Phase.ON
    right: int = 0


@frozen
class Press:
    digit: int


@frozen
class Ask: ...


def is_right(lock, press):
    return press.digit == lock.right % 5


def advance(lock, _):
    return evolve(lock, right=lock.right + 1)


def combination(*properties, first=(), **options):
    """A lock with no end of states. A wrong digit starts it again, so chance alone gets nowhere."""
    rows = [
        *first,
        Row("right", Press, Phase.ON, when=is_right, then=advance),
        Row("wrong", Press, Phase.ON, then=lambda lock, _: evolve(lock, right=0)),
        Row("tell", Ask, Phase.ON, reply=lambda lock, _: lock.right),
    ]
    events = [*map(Press, range(5)), Ask()]
    return System([Instance("lock", Table("lock", Lock(), rows)), Environment("lock", events)], properties, **options)


def below(limit, kind=Always):
    return kind(f"below-{limit}", "It stays low.", lambda world: world["lock"].right < limit)


def verdicts(result):
    return {outcome.name: outcome.verdict for outcome in result.properties}


def test_steering_finds_what_chance_would_not():
    result = explore(combination(below(20)), examples=20)  # one run in 5 ** 20
    assert (result.verdict, len(result.trace.steps)) == ("violated", 20)
    assert verdicts(result)["no-deadlock"] == "not-checked"


def test_the_reply_of_a_step_that_changes_nothing_is_judged():
    never_three = AlwaysStep("never-three", "It never answers 3.", lambda move, _: move.reply != 3)
    trace = explore(combination(never_three), examples=5).trace
    assert [step.moves[0].row for step in trace.steps] == ["right", "right", "right", "tell"]


def test_a_sample_claims_only_what_it_saw():
    system = combination(
        below(10**9),
        below(1, Sometimes),
        below(0, Sometimes),
        LeadsTo("live", "It is not.", lambda _: True, lambda _: False),
        first=[Row("never", Ask, Phase.OFF)],
        gaps=[Gap(below(2), "It counts.", "None.", []), Gap(below(10**8), "It counts.", "None.", [])],
    )
    result = explore(system, examples=7)
    assert (result.verdict, result.exhaustive, result.runs, result.trace) == ("holds", False, 7, None)
    assert list(verdicts(result).values()) == [
        *("holds", "holds", "not-checked", "not-checked"),
        *("known-gap", "not-checked", "holds"),
    ]
    assert result.unfired == ("lock: never",)
    for line in ["no violation in 7 runs", "not reached: goal below-0", "liveness needs `check`: live"]:
        assert line in str(result)
    assert "proved" not in str(result)


def test_a_deadlock_is_found_and_shrunk():
    jam = Row("jam", Ask, Phase.ON, Phase.OFF, when=lambda lock, _: lock.right == 3)
    assert len(explore(combination(first=[jam]), examples=5)["no-deadlock"].trace.steps) == 4
    assert explore(combination(first=[jam], finished=lambda _: True), examples=5).holds


def test_a_violation_in_the_initial_state():
    assert explore(combination(below(0)), examples=1).trace.steps == ()


def test_an_exception_shows_its_line_and_the_way_there():
    crash = Row("crash", Ask, Phase.ON, when=lambda lock, _: 1 / (lock.right - 2) > 5)
    with pytest.raises(SpecCrashed, match=r"(?s)ZeroDivisionError.*lock\.right - 2") as error:
        explore(combination(first=[crash]), examples=5)
    assert error.value.trace.steps[-1].changes[0].after == "2"


def test_an_impure_effect_is_an_error():
    clock = count()
    stamp = Row("stamp", Ask, Phase.ON, then=lambda lock, _: evolve(lock, right=next(clock)), maybe=True)
    with pytest.raises(fsm.SpecError, match="not pure"):
        explore(combination(first=[stamp]), examples=5)


def test_it_fails_if_the_transitions_machine_drifts(monkeypatch):
    monkeypatch.setattr(fsm.Machine, "_allows", lambda *_: True)
    with pytest.raises(fsm.SpecError, match="on `transitions` its row is 'right', not 'wrong'"):
        explore(combination(), examples=1)


def test_an_interrupt_is_inconclusive():
    def interrupt(world):
        if world["lock"].right == 2:
            raise KeyboardInterrupt
        return True

    result = explore(combination(Always("calm", "Nothing happens.", interrupt)), examples=5)
    assert result.verdict == "inconclusive" and set(verdicts(result).values()) == {"inconclusive"}


def test_it_goes_on_when_its_memory_is_full(monkeypatch):
    monkeypatch.setattr(explorer, "MAX_REMEMBERED", 10)
    assert explore(combination(below(10**9)), examples=5).holds


def test_the_state_machine_is_a_test_that_fails_with_the_trace():
    machine = state_machine(combination(below(3)), examples=5)
    assert issubclass(machine, RuleBasedStateMachine) and machine.result().verdict == "inconclusive"
    with pytest.raises(Violation, match="Violated: below-3"):
        machine.TestCase().runTest()
    assert machine.result().verdict == "violated"
    with pytest.raises(fsm.FencepostError, match="at least 1"):
        state_machine(combination(), examples=0)


TestTwoPhase = state_machine(load("classic.two_phase"), seed=0, examples=5).TestCase


def test_a_seed_repeats_its_runs(monkeypatch):
    def begin(self, random, real=explorer.Explorer.begin):
        starts.append(random.getstate())
        real(self, random)

    def runs(seed):  # two seeds may well have one result
        starts.clear()
        return explore(spec, seed=seed, examples=4), [*starts]

    spec, starts = load("classic.two_phase").set(managers=5), []
    monkeypatch.setattr(explorer.Explorer, "begin", begin)
    assert runs(1) == runs(1) != runs(2)


def test_the_command_saves_a_trace_that_replays_past_the_exhaustive_sizes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = "explore classic.two_phase --set managers=30 --fault commits-early --json --trace trace.json"
    run = CliRunner().invoke(app, command.split())
    document = json.loads(run.stdout)
    assert (run.exit_code, document["verdict"], document["exhaustive"]) == (1, "violated", False)
    assert len(document["trace"]) == 3 and [path.name for path in tmp_path.iterdir()] == ["trace.json"]
    walk = Walk(load("classic.two_phase").set(managers=30).with_fault("commits-early"))
    walk.follow(Trace.load("trace.json"))
    assert walk.violated == ["consistent"]
    assert CliRunner().invoke(app, ["explore", "classic.two_phase", "--examples", "2"]).exit_code == 0
