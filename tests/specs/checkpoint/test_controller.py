"""The controller's table, and the specs that are built on it."""

import pytest

import checkers
import fsm
from fsm import Call, Cause, FencepostError, Id, Machine, NoRow, Own, Reply, Timeout, Walk
from specs.checkpoint import Commit, Phase, Prepare, PrepareReply, Resume
from specs.checkpoint.controller import state as c
from specs.checkpoint.controller.specs import controller, disk, peers, rounds
from specs.checkpoint.controller.state import Controller, GoQuiet, Publish
from specs.checkpoint.controller.table import CONTROLLER, PREPARED, PREPARING, RESUMING
from specs.checkpoint.deployment.specs import crash, deployment, driver
from specs.checkpoint.participant.events import Wake
from tests.docs.manual import DOCS, follow
from tests.specs.results import checked

A, B = Id("A"), Id("B")
READY = PrepareReply(Phase.PREPARED, ready=True)


def test_participants_of_one_kind_are_one_stage():
    roster = ((Id("z"), "model"), (Id("b"), "agent"), (Id("a"), "agent"))
    machine, prepare = Machine(CONTROLLER, Controller(roster=roster)), Prepare("step-1200", deadline=1.5e9)
    assert machine.send(prepare).sent == (Call("z", prepare),)
    machine.send(Reply(Id("z"), prepare, READY))
    assert machine.send(Own("prepare next stage")).sent == (Call("a", prepare), Call("b", prepare))
    assert machine.send(Timeout(Id("z"), prepare)).row == "ignore late answer"
    assert machine.send(Reply(Id("a"), Prepare("step-1100"), READY)).row == "ignore late answer"
    for name in "ab":
        assert machine.phase is PREPARING
        machine.send(Reply(Id(name), prepare, READY))
    machine.send(Own("all are prepared"))
    assert machine.phase is PREPARED


@pytest.mark.parametrize("early", [Publish(), Commit(A)], ids=["publish", "commit"])
def test_a_request_out_of_turn_is_an_error_unless_it_waits_for_a_round(early):
    idle = Controller(roster=((Id("z"), "model"),))
    preparing = CONTROLLER.step(idle, Prepare(A)).after
    assert CONTROLLER.must_take(idle, early) and not CONTROLLER.must_take(preparing, early)
    assert CONTROLLER.must_take(preparing, GoQuiet())
    for state in (idle, preparing):
        with pytest.raises(NoRow):
            Machine(CONTROLLER, state).send(early)


WRONG_ROWS = {
    "waits-for-every-answer": ("publish", {"when": ()}),
    "sends-only-what-is-asked": ("send nothing", {"when": lambda *_: False}),
    "never-retries-by-itself": ("commit falls short", {"to": None, "then": c.start(c.AT_ONCE), "send": c.calls}),
    "request-reaches-everyone": ("release", {"then": c.take}),
    "outcome-is-honest": ("commit falls short", {"to": PREPARED}),
    "reports-what-it-heard": ("hear restored", {"then": c.tick_off}),
    "commits-what-is-asked": ("commit", {"then": (c.take, c.start(c.AT_ONCE))}),
    "publishes-what-was-sent": ("publish", {"then": ()}),
    "restore-dispatches-once": ("all were resumed", {"send": ()}),
    "request-returns": ("training goes on", {"to": RESUMING}),
}


@pytest.mark.slow
@pytest.mark.parametrize("promise", WRONG_ROWS)
def test_each_promise_without_a_fault_can_fail(promise):
    row, columns = WRONG_ROWS[promise]
    wrong = fsm.Fault("wrong", "A row is wrong.", fsm.change(CONTROLLER, row, **columns), breaks=promise)
    spec = fsm.spec(faults=[wrong])(rounds.spec.build).with_fault("wrong")
    assert checkers.check(spec, only=[promise])[promise].verdict == "violated"


@pytest.mark.parametrize(
    ("spec", "phase", "violated"),
    [
        (deployment.spec, Phase.IDLE, []),
        (deployment.spec.with_fault("prepare-reports-open-phase"), Phase.PREPARED, ["prepare-reports-own-phase"]),
    ],
)
def test_a_successor_prepares_while_the_first_prepare_still_waits(spec, phase, violated):
    walk = Walk(spec.set(participants=1))
    walk.take("begin checkpoint")
    walk.take("prepare closes admission")
    walk.take("go quiet")
    walk.take("lease expires")
    walk.take("begin checkpoint")
    walk.take("prepare closes admission")
    walk.take(event=Wake(B))
    walk.take("prepare succeeds")
    walk.take(event=Wake(A))
    assert walk.take("prepare finds its id ended").reply.phase is phase
    assert walk.violated == violated


def test_a_commit_that_the_abort_overtakes_is_stale():
    walk = Walk(deployment.spec.set(participants=1))
    walk.take("begin checkpoint")
    walk.take("prepare closes admission")
    walk.take(event=Wake(A))
    walk.take("prepare succeeds")
    for row in ("hear prepared", "all are prepared", "commit"):
        walk.take(row)
    slow = next(s for s in walk.enabled if s.offer.cause is Cause.TIMEOUT and _keeps_call(walk, s))
    walk.steps.append(slow)
    walk.take("commit falls short")
    walk.take("abort")
    walk.take("resume reopens", call=Resume)
    assert walk.take(call=Commit, cause=Cause.DELIVER).rows == ("refuse ended id",)
    assert walk.world["controller"].published is None


def _keeps_call(walk, step):
    return bool(step.after[walk.interpreter.where["controller", "agent"]])


@pytest.mark.slow
def test_the_specs_fire_every_row_of_the_controller():
    results = [checked(spec.name) for spec in (controller.spec, crash.spec)]
    assert [result.verdict for result in results] == ["holds", "holds"]
    assert {f"controller: {row.name}" for row in CONTROLLER.rows} <= {row for r in results for row in r.fired}


@pytest.mark.slow
def test_two_aborted_checkpoints_in_one_directory_restore_as_a_mix():
    walk = Walk(crash.spec)
    walk.follow(checked(crash.spec.name)["restores-one-checkpoint"].trace)
    assert (walk.world["controller"].sources, walk.world["controller"].published) == ({A, B}, None)


@pytest.mark.parametrize("spec", [controller.spec, crash.spec, deployment.spec], ids=lambda spec: spec.name)
@pytest.mark.parametrize(("size", "value"), [("participants", 0), ("participants", 5), ("ids", 0), ("ids", 27)])
def test_a_size_out_of_range_is_refused(spec, size, value):
    with pytest.raises(FencepostError, match=f"size '{size}' must be from 1 to"):
        checkers.check(spec.set(**{size: value}))


@pytest.mark.slow
@pytest.mark.parametrize(
    "spec",
    [controller.spec.set(participants=3), crash.spec.set(mishaps=1), rounds.spec.set(participants=3, timeouts=1)],
    ids=["three", "lossy", "rounds"],
)
def test_larger_sizes_hold(spec):
    assert checkers.check(spec).holds


@pytest.mark.slow
def test_the_orders_hold_for_all_four_kinds():
    spec = controller.spec.set(participants=4, ids=1)
    promises = [claim.name for claim in spec.system.properties if not claim.sought]
    assert checkers.check(spec, only=[*promises, "no-deadlock"]).holds


def test_the_page_names_every_promise_and_fault():
    page = (DOCS / "controller.md").read_text("utf-8")
    for spec in (controller.spec, rounds.spec, crash.spec, deployment.spec, peers.spec, disk.spec, driver.spec):
        names = {each.name for each in (*spec.system.claims, *spec.faults)} - {*spec.system.goal_names}
        assert [name for name in names if f"`{name}`" not in page] == []


@pytest.mark.slow
def test_the_page_works_as_written(tmp_path):
    assert follow(DOCS / "controller.md", tmp_path) == 3


def test_no_recovery_after_a_crash_is_claimed_without_a_crash():
    assert checkers.check(crash.spec.set(crashes=0), only=["can-recover"]).verdict == "violated"
