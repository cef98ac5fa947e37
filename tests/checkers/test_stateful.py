"""The plain Hypothesis harness of the checkpoint protocol."""

import hypothesis
import pytest
from attrs import evolve
from hypothesis import Phase
from hypothesis.stateful import run_state_machine_as_test

from checkers import load
from checkers.checkpoint.stateful import CheckpointMachine
from fsm import Machine, Row
from specs.checkpoint import PARTICIPANT, Error, Prepare, Refused
from tests.benchmarks.exploration import PLAIN_FAULTS, RULE_CALL, falsify
from tests.docs.manual import shell

RACE, STAYS_CLOSED, RUNS_ON = PLAIN_FAULTS
MESSAGES = {RACE: "reported a phase of", STAYS_CLOSED: "admission is closed", RUNS_ON: "the rollout sent Answer"}
SHRINK = [Phase.generate, Phase.target, Phase.shrink]  # to explain a failure as well takes four times as long


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 20))])
def test_the_correct_tables_pass_and_meet_the_races(seed):
    rows = set()

    class Watched(Machine):
        def send(self, event, row=None):
            move = super().send(event, row)
            rows.add(move.row)
            return move

    @hypothesis.seed(seed)
    class Correct(CheckpointMachine):
        participant = Watched(CheckpointMachine.participant.table)
        session = Watched(CheckpointMachine.session.table)

    run_state_machine_as_test(Correct)
    assert rows >= {"prepare succeeds", "prepare finds its id ended", "lease expires", "resume reopens"}


def test_a_rollout_stops_for_each_checkpoint_and_its_verification_blocks_a_prepare():
    state = CheckpointMachine()
    state.start_rollout()
    state.prepare("A", then_wake=True)
    state.deliver_late_reply()
    assert (state.participant.phase.name, state.session.state.held) == ("PREPARED", "text")
    state.reopen_admission()
    state.prepare("B", then_wake=True)
    assert (state.participant.phase.name, state.session.phase.name) == ("PREPARING", "WAIT_STEP")
    state.deliver_late_reply()
    state.prepare("B", then_wake=True)
    assert (state.participant.phase.name, state.session.phase.name) == ("PREPARED", "PARKED")
    state.expire_lease()
    assert state.session.state == CheckpointMachine().session.state


@pytest.mark.slow
@pytest.mark.parametrize("fault", [RACE, STAYS_CLOSED, RUNS_ON])
def test_a_fault_is_found_and_shrunk(fault):
    message, calls = next(filter(None, (falsify(fault, seed, phases=SHRINK) for seed in range(3))))
    assert MESSAGES[fault] in message and 2 <= len(calls) <= 6


@pytest.mark.slow
def test_the_race_is_found_and_shrunk_on_18_of_20_seeds():
    found = filter(None, (falsify(RACE, seed, phases=SHRINK) for seed in range(20)))
    assert sum(MESSAGES[RACE] in message and len(calls) <= 6 for message, calls in found) >= 18


def test_a_participant_that_refuses_every_prepare_is_caught():
    class Deaf(CheckpointMachine):
        participant = Machine(evolve(PARTICIPANT, rows=[Row("refuse", Prepare, reply=Refused(Error.INVALID_PHASE))]))

    state = Deaf()
    state.prepare("A", then_wake=False)
    with pytest.raises(AssertionError, match="admission is open during checkpoint A"):
        state.admission_follows_checkpoint()


def test_a_prepare_that_leaves_admission_open_is_caught():
    class Faulty(CheckpointMachine):
        participant = Machine(
            load("checkpoint.participant").fault("prepare-sends-no-close").apply(CheckpointMachine.participant.table)
        )

    state = Faulty()
    state.prepare("A", then_wake=False)
    with pytest.raises(AssertionError, match="admission is open during checkpoint A"):
        state.admission_follows_checkpoint()


CONFTEST = """
from hypothesis import Phase, settings

default = settings.get_profile("default")  # under CI, Hypothesis would choose one with no database
settings.register_profile("short", default, max_examples=7, stateful_step_count=3)
settings.register_profile("thorough", default, max_examples=1000)
settings.register_profile("replay", default, phases=[Phase.reuse])
"""
MODULE = """
from checkers import load
from checkers.checkpoint.stateful import CheckpointMachine
from fsm import Machine
from specs.checkpoint import PARTICIPANT


class Faulty(CheckpointMachine):
    participant = Machine(load("checkpoint.participant").fault("prepare-reports-open-phase").apply(PARTICIPANT))


TestCorrect, TestFaulty = CheckpointMachine.TestCase, Faulty.TestCase
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "conftest.py").write_text(CONFTEST)
    (tmp_path / "test_it.py").write_text(MODULE)
    return lambda test, options: shell(f"pytest -q test_it.py::{test} {options}", tmp_path)


@pytest.mark.slow
def test_a_profile_sets_the_runs_and_a_seed_repeats_them(run):
    options = "-s --hypothesis-profile short --hypothesis-verbosity debug --hypothesis-show-statistics"
    first, again, other = (run("TestCorrect", f"{options} --hypothesis-seed {seed}").stdout for seed in (1, 1, 2))
    assert "max_examples=7" in first
    assert max(len(RULE_CALL.findall(each)) for each in first.split("state = ")) == 3
    assert RULE_CALL.findall(first) == RULE_CALL.findall(again) != RULE_CALL.findall(other)


@pytest.mark.slow
def test_the_database_replays_a_failure(run):
    assert run("TestFaulty", "--hypothesis-profile replay").returncode == 0
    found, replayed = (run("TestFaulty", f"--hypothesis-profile {name}") for name in ("thorough", "replay"))
    assert (found.returncode, replayed.returncode) == (1, 1)
    assert RULE_CALL.findall(found.stdout) == RULE_CALL.findall(replayed.stdout) != []
