"""The restated TLA+ models give the published counts, and their counterexamples work in every command."""

import pytest

from checkers import check, explore, load, replay, show
from fsm import Trace
from tests.checkers.terminal import fencepost

COUNTS = {"chang_roberts": 137, "alternating_bit": 240, "peterson": 42, "transaction": 288, "paxos": 7056}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "states"), [*COUNTS.items(), ("raft", 148_887)])
def test_the_count_is_the_published_one(name, states):
    result = check(load(f"classic.{name}"), reduce=False, strict=True)
    assert (result.verdict, result.states) == ("holds", states)


def test_the_alternating_bit_needs_strong_fairness():
    trace = check(load("classic.alternating_bit").set(strong=False))["arrives"].trace
    assert "lose" in {step.cause for step in trace.steps[trace.finding.loop :]}
    assert any("receive" in who or "hear" in who for who in trace.finding.starved)


def test_a_broken_lock_is_told_with_both_abstract_states():
    trace = check(load("classic.peterson").with_fault("selfish"))["is-a-lock"].trace
    _, before, after = trace.finding.values
    assert trace.steps[-1].moves[0].row == "enter"
    assert before in {f"abstract state before: lock: holders ['{name}']" for name in ("p0", "p1")}
    assert after == "abstract state after: lock: holders ['p0', 'p1']"


@pytest.mark.parametrize("name", COUNTS)
@pytest.mark.slow
def test_a_counterexample_is_saved_replayed_walked_and_drawn(name, tmp_path):
    spec, path = load(f"classic.{name}"), tmp_path / "trace.json"
    (fault,) = spec.faults
    assert fencepost("check", spec.name, "--fault", fault.name, "--only", fault.breaks, "--trace", path)[0] == 1
    trace = Trace.load(path)
    assert replay(trace)[fault.breaks].verdict == "violated"
    status, out, _ = fencepost("step", path, typed="story\n")
    assert (status, f"After step {len(trace.steps)}:" in out) == (0, True)
    for form in ("table", "markdown", "html"):
        assert fault.breaks in show(trace, form)
    for form in ("table", "markdown", "mermaid", "dot"):
        assert any(row.name in show(spec, form) for row in spec.system.tables[0].rows)


@pytest.mark.parametrize("name", ["chang_roberts", "peterson", "transaction"])
def test_a_sample_finds_the_fault(name):
    spec = load(f"classic.{name}")
    (fault,) = spec.faults
    assert explore(spec.with_fault(fault.name), seed=0)[fault.breaks].verdict == "violated"
