"""The Hypothesis harness on the checkpoint specs."""

import pytest

from checkers import load
from checkers.exploration import explore
from checkers.plugin import exploration_tests
from tests.benchmarks.exploration import safety_faults

RACE, OWN_PHASE = "prepare-reports-open-phase", "prepare-reports-own-phase"

test_participant = exploration_tests(
    "checkpoint.participant", examples=30, reach=["lease-expires", "resume-reopens", "prepare-wakes-under-another"]
)
test_controller = exploration_tests("checkpoint.controller", examples=30, reach=["can-publish", "reply-comes-late"])
test_controller = pytest.mark.slow(test_controller)
test_session = exploration_tests("checkpoint.session", examples=30, reach=["late-reply-parked"])
test_session = pytest.mark.slow(test_session)
test_deployment = exploration_tests(
    "checkpoint.deployment",
    examples=80,
    reach=["lease expires", "resume reopens", "prepare-wakes-under-another", "late-reply-parked", "can-publish"],
)
test_deployment = pytest.mark.slow(test_deployment)


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 20))])
def test_the_race_is_found_on_the_participant(seed):
    outcome = explore(load("checkpoint.participant").with_fault(RACE), seed=seed, examples=100)[OWN_PHASE]
    assert outcome.verdict == "violated" and len(outcome.trace.steps) <= 7


@pytest.mark.slow
def test_the_race_is_found_on_the_deployment():
    assert explore(load("checkpoint.deployment").with_fault(RACE))[OWN_PHASE].verdict == "violated"


@pytest.mark.slow
def test_nine_in_ten_safety_faults_are_found():
    verdicts = {(spec.name, f.name): explore(spec.with_fault(f.name)).verdict for spec, f in safety_faults()}
    missed = [fault for fault, verdict in verdicts.items() if verdict != "violated"]
    assert len(missed) * 10 <= len(verdicts) > 20, missed
