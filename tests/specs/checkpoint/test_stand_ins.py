"""The real tables refine the widened stand-ins, the properties hold on those, and the narrow ones fall short."""

import pytest
from attrs import evolve

from checkers import check, load
from fsm import Constraint, Walk
from tests.docs.manual import DOCS


def sized(name, **sizes):
    return load(f"checkpoint.{name}").set(**sizes)


def counterexample(spec, claim):
    """The rows of the shortest run that breaks a claim."""
    outcome = check(spec, only=[claim])[claim]
    assert outcome.verdict == "violated"
    return [move.row for step in outcome.trace.steps for move in step.moves]


@pytest.mark.slow
def test_the_widened_driver_follows_any_one_mishap():
    assert check(sized("driver", crashes=0, mishaps=1, widened=True), only=["refines-driver", "no-deadlock"]).holds


@pytest.mark.slow
@pytest.mark.parametrize(("name", "sizes"), [("recovery", {"mishaps": 0}), ("crash", {}), ("rounds", {})])
def test_the_properties_hold_on_the_widened_stand_in(name, sizes):
    result = check(sized(name, widened=True, **sizes))
    assert (result.verdict, result.exhaustive) == ("holds", True), str(result)
    assert sizes or f"| {result.states:,} |" in (DOCS / "controller.md").read_text("utf-8")


@pytest.mark.slow
def test_the_plain_stand_in_cannot_answer_idle():
    assert counterexample(sized("peers", widened=False), "refines-plain")[-1] == "prepare finds its id ended"


def test_the_narrow_disk_cannot_refuse_a_prepare():
    assert counterexample(sized("disk", widened=False), "refines-disk") == ["prepare cannot close"]


@pytest.mark.slow
def test_only_the_widened_plain_stand_in_meets_a_reused_id():
    spec = sized("peers", reused_id=True)
    assert counterexample(spec, "refines-erratic")[-1] == "prepare finds its work done"
    assert check(spec, only=["refines-plain"]).holds


@pytest.mark.slow
def test_the_narrow_driver_cannot_follow_a_lease():
    assert "lease expires" in counterexample(sized("driver", crashes=0, mishaps=1), "refines-driver")


@pytest.mark.slow
@pytest.mark.parametrize(("failure", "widened"), [("restore", True), ("resume", False)])
def test_each_constraint_hides_something_that_the_driver_cannot_do(failure, widened):
    system = sized("driver", crashes=0, widened=widened).system
    parts = [part for part in system.parts if not (isinstance(part, Constraint) and failure in part.sentence)]
    assert "hear refusal" in counterexample(evolve(system, parts=parts), "refines-driver")


@pytest.mark.slow
def test_a_lease_that_ends_between_two_exports_tears_the_cut():
    spec = sized("recovery", mishaps=0, widened=True, short_lease=True)
    assert "open between cuts" in counterexample(spec, "one-cut")


def test_the_real_controller_publishes_although_a_lease_ended_between_two_exports():
    walk = Walk(sized("driver", crashes=0, mishaps=1, widened=True))

    def take(machine, *rows):
        for row in rows:
            moves = ((step, move) for step in walk.enabled for move in step.moves)
            walk.steps.append(next(step for step, move in moves if (move.instance, move.row) == (machine, row)))

    def round_of(servers, rows, heard, onward=()):
        for count, server in enumerate(servers):
            take("controller", *onward * bool(count))
            take(server, *rows)
            take("controller", heard)

    servers = ["model", "agent", "resources"]
    restore = ["restore marks and reads", "restore is set to install", "restore closes admission", "restore succeeds"]
    prepare = ["prepare closes admission", "prepare stops waiting", "prepare succeeds"]
    commit = ["commit starts the export", "commit starts the write", "commit starts the cleanup"]
    commit.append("commit succeeds, cleaned up")
    take("controller", "recover")
    round_of(servers, restore, "hear restored")
    take("controller", "all have restored", "resume")
    round_of(servers[::-1], ["resume reopens"], "hear success", ("resume next stage",))
    take("controller", "all were resumed", "training goes on", "begin checkpoint")
    round_of(servers, prepare, "hear prepared", ("prepare next stage",))
    take("controller", "all are prepared", "commit")

    round_of(["resources"], commit, "hear success")
    take("resources", "lease expires")
    assert walk.world["resources"].admitting and walk.world["agent"].phase.name == "PREPARED"
    round_of(["agent", "model"], commit, "hear success")
    take("controller", "all have committed", "publish")
    assert walk.world["controller"].published.checkpoint_id == "A" and not walk.violated
