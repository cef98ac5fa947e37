from pathlib import Path

import pytest

from checkers import check, load
from fsm import Cause, Walk
from specs.classic import lease_lock

SPECS = [load(f"classic.{name}") for name in ("lease_lock", "coordinator_crash", "tombstone")]


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.name)
def test_it_is_proved_and_every_row_fires(spec):
    result = check(spec)
    assert result.holds and result.exhaustive
    assert result.unfired == ()


@pytest.mark.parametrize(("spec", "fault"), [pytest.param(s, f, id=f.name) for s in SPECS for f in s.faults])
def test_each_fault_breaks_its_property(spec, fault):
    assert check(spec.with_fault(fault.name))[fault.breaks].verdict == "violated"


def test_the_lease_lock_is_under_80_lines():
    assert len(Path(lease_lock.__file__).read_text().splitlines()) < 80


@pytest.mark.parametrize(
    ("faults", "reply", "violated"), [([], "stale", []), (["no-fencing"], "ok", ["no-lost-update"])]
)
def test_a_stale_write_after_the_next_holder_is_done(faults, reply, violated):
    walk = Walk(lease_lock.spec.with_fault(*faults))
    for machine, row in [("worker1", "acquire"), ("worker1", "read"), ("lock", "expire")]:
        walk.take(row, by=machine)
    for row in ("acquire", "read", "write"):
        walk.take(row, by="worker2")
    assert walk.take("write", by="worker1").moves[1].reply == reply
    assert walk.violated == violated


def test_a_coordinator_without_a_log_is_atomic_but_not_live():
    spec = load("classic.coordinator_crash").with_fault("decision-in-memory")
    assert check(spec, only=["atomic"]).holds
    trace = check(spec)["prepared-is-decided"].trace
    assert Cause.CRASH.value in [step.cause for step in trace.steps]
    assert trace.finding.loop is not None
    assert check(spec.set(crashes=0)).holds


def test_the_tombstone_matters_only_when_a_rollback_overtakes_its_prepare():
    trace = check(load("classic.tombstone").with_fault("no-tombstone"))["rollback-is-final"].trace
    assert [step.event for step in trace.steps if step.instance == "store"] == ["Rollback", "Prepare"]
