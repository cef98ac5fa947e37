"""The class from `state_machine`, run in each of the ways that Hypothesis offers."""

from enum import Enum

import pytest
from attrs import evolve, frozen
from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test

from checkers import explore, state_machine
from checkers.exploration import Violation
from fsm import Always, Instance, Own, Row, System, Table

Phase = Enum("Phase", "ON")


@frozen
class Count:
    phase: Phase = Phase.ON
    value: int = 0


def counter(limit=10**9):
    """Each step is to a new state, so the limit is reached only by taking that many."""
    table = Table("counter", Count(), [Row("add", Own, then=lambda count, _: evolve(count, value=count.value + 1))])
    below = Always("below", "The count is below its limit.", lambda world: world["counter"].value < limit)
    return System([Instance("counter", table)], [below])


def run(machine):
    machine.TestCase().runTest()
    return machine.result()


def assigned(machine, chosen):
    machine.TestCase.settings = chosen
    run(machine)


def passed(machine, chosen):
    run_state_machine_as_test(machine, settings=chosen)


def from_a_factory(machine, chosen):
    run_state_machine_as_test(lambda: machine(), settings=chosen)


def as_a_decorator(machine, chosen):
    run(chosen(type("Mine", (machine,), {})))


def on_a_test_case(machine, chosen):
    type("Mine", (machine.TestCase,), {"settings": chosen})().runTest()


@pytest.mark.parametrize("way", [assigned, passed, from_a_factory, as_a_decorator, on_a_test_case])
@pytest.mark.parametrize("examples", [2, 30])
def test_max_examples_is_the_number_of_runs(way, examples):
    machine = state_machine(counter(), seed=0, examples=5)
    way(machine, settings(max_examples=examples, stateful_step_count=1))
    assert (machine.result().runs, machine.result().details["steps"]) == (examples, examples * 20)


@pytest.mark.parametrize("seed", [None, 0])
def test_each_time_that_it_is_run_it_explores_further(seed):
    machine = state_machine(counter(), seed=seed, examples=3)
    first, second = run(machine), run(machine)
    assert (first.runs, second.runs, second.verdict) == (3, 6, "holds")
    assert second.details["steps"] >= first.details["steps"] + 3 * 20


@pytest.mark.slow
def test_a_later_time_finds_what_the_first_was_too_short_for_and_then_it_keeps_failing():
    machine = state_machine(counter(limit=25), seed=0, examples=3)
    passed(machine, settings(max_examples=1, stateful_step_count=1))
    assert machine.result().holds
    for chosen in (None, None, settings(max_examples=1, database=None)):
        with pytest.raises(Violation, match="Violated: below"):
            passed(machine, chosen)
        assert len(machine.result().trace.steps) == 25


def test_a_subclass_keeps_the_number_of_examples():
    assert run(type("Mine", (state_machine(counter(), examples=3),), {})).runs == 3


def test_a_profile_counts_unless_examples_are_given():
    assert state_machine(counter()).TestCase.settings.max_examples == 200
    before = settings.default
    settings.register_profile("few", max_examples=4)
    settings.register_profile("before", before)
    try:
        settings.load_profile("few")
        assert (run(state_machine(counter())).runs, run(state_machine(counter(), examples=2)).runs) == (4, 2)
    finally:
        settings.load_profile("before")


@pytest.mark.parametrize("examples", [1, 60])
def test_examples_that_hypothesis_cuts_short_add_no_runs(examples):
    result = explore(counter(), examples=examples)
    assert result.runs == examples and examples * 20 <= result.details["steps"] <= examples * 100
