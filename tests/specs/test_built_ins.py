"""Every built-in spec holds, catches each of its faults, and still shows each of its known gaps."""

import pytest

from checkers import check, load, replay
from checkers.core.loading import GROUPS, load_all
from checkers.core.result import dead_rows
from tests.checkers.symbolic.ways import gist
from tests.specs.results import checked

SPECS = [spec for group in GROUPS for spec in load_all(group)]
FAULTS = [(spec.name, fault.name) for spec in SPECS for fault in spec.faults]
GAPS = [(spec.name, gap.property.name) for spec in SPECS for gap in spec.system.gaps]
LONG = {
    f"checkpoint.{name}"
    for name in ("answers", "controller", "crowd", "deployment", "disk", "driver", "episode", "peers", "recovery")
} | {"classic.paxos", "classic.raft"}


def case(name, *rest):
    """Slow if it needs a long search. A group needs them all."""
    return pytest.param(name, *rest, marks=[pytest.mark.slow] * (name in LONG or name in ("checkpoint", "classic")))


@pytest.mark.parametrize("name", [case(spec.name) for spec in SPECS])
def test_the_spec_is_proved(name):
    result = checked(name)
    assert (result.verdict, result.exhaustive) == ("holds", True), str(result)
    assert len(result.warnings) == (name == "classic.alternating_bit")  # it is live within a constraint


def assert_symbolic_agrees(spec, result):
    explicit = check(spec, reduce=False) if result.details["reduced"] or "symmetry is off" in str(result) else result
    symbolic = check(spec, symbolic=True)
    assert (gist(symbolic), symbolic.depth) == (gist(explicit), explicit.depth)


@pytest.mark.slow
@pytest.mark.parametrize("name", [spec.name for spec in SPECS])
def test_the_symbolic_search_proves_the_same(name):
    assert_symbolic_agrees(load(name), checked(name))


@pytest.mark.parametrize("group", [case(group) for group in GROUPS])
def test_no_row_is_dead(group):
    assert dead_rows([checked(spec.name) for spec in load_all(group)]) == []


@pytest.mark.parametrize(("name", "gap"), [case(*gap) for gap in GAPS])
def test_the_known_gap_still_shows(name, gap):
    outcome = checked(name)[gap]
    assert outcome.verdict == "known-gap"
    assert replay(outcome.trace).verdict == "violated"


@pytest.mark.slow
@pytest.mark.parametrize(("name", "gap"), GAPS)
def test_its_fix_closes_it_and_breaks_nothing(name, gap):
    result = check(load(name).with_fix(gap))
    assert (result.verdict, result[gap].verdict) == ("holds", "holds"), str(result)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "fault"), FAULTS)
def test_the_fault_is_caught_by_the_property_that_it_breaks(name, fault):
    spec = load(name).with_fault(fault)
    breaks, result = spec.fault(fault).breaks, check(spec)
    assert result.verdict == "violated"
    if name != "checkpoint.recovery":  # its faults lie deep, and would take two minutes
        assert_symbolic_agrees(spec, result)
    if result[breaks].verdict != "violated":  # another property may break sooner
        result = check(spec, only=[breaks])
    assert result[breaks].verdict == "violated"
    if result[breaks].trace:
        assert replay(result[breaks].trace)[breaks].verdict == "violated"
