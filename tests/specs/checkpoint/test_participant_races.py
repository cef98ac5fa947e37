"""The reported race, its variants, and the known gaps told in full."""

import pytest

from fsm import Cause, Walk
from specs.checkpoint import (
    Commit,
    Done,
    Episode,
    Error,
    Forget,
    LeaseExpired,
    Phase,
    Prepare,
    PrepareReply,
    Refused,
    Restore,
    Resume,
    Retire,
    SetReady,
)
from specs.checkpoint.participant.events import Cancelled, LockRegained, Wake
from specs.checkpoint.participant.marks import Admit
from specs.checkpoint.participant.specs import fence, participant, restore, retire, retry

CORRECT = participant.spec
FAULTY = CORRECT.with_fault("prepare-reports-open-phase")
STALE = Refused(Error.STALE_CHECKPOINT)


def begin_prepare(walk, name):
    walk.take("prepare closes admission", event=Prepare(name))


def finish_prepare(walk, name):
    walk.take(event=Wake(name))
    return walk.take(event=LockRegained(name)).reply


def reported_race(spec):
    """A prepare is held, its lease expires, a second checkpoint is prepared, and the first prepare is let go."""
    walk = Walk(spec)
    begin_prepare(walk, "A")
    walk.take(event=Wake("A"))
    walk.take("lease expires", event=LeaseExpired())
    begin_prepare(walk, "B")
    assert finish_prepare(walk, "B") == PrepareReply(Phase.PREPARED, ready=True)
    assert walk.take(event=LockRegained("A")).reply == PrepareReply(Phase.IDLE, ready=True), "wrong phase"
    assert walk.take(event=Commit("A")).reply == STALE
    assert walk.take(event=Prepare("A")).reply == STALE
    assert (walk.world["participant"].checkpoint_id, walk.violated) == ("B", [])


def resume_variant(spec):
    """A resume and the next prepare both get the lock ahead of a prepare that is blocked."""
    walk = Walk(spec)
    walk.take(event=SetReady(False))
    begin_prepare(walk, "A")
    walk.take("resume reopens", event=Resume("A"))
    begin_prepare(walk, "B")
    assert finish_prepare(walk, "A") == PrepareReply(Phase.IDLE, ready=False), "wrong phase"
    assert walk.take(event=Commit("A")).reply == STALE
    assert walk.violated == []


def same_id_case(spec, *, then_another):
    """A duplicate finishes the checkpoint while the first prepare is held."""
    walk = Walk(spec)
    begin_prepare(walk, "A")
    walk.take("prepare joins the wait", event=Prepare("A"))
    for event in (Wake("A"), LockRegained("A")):  # the two callers are alike, so either will do
        walk.steps.append(next(step for step in walk.enabled if step.offer.event == event))
    assert walk.steps[-1].reply == PrepareReply(Phase.PREPARED, ready=True)
    if then_another:
        walk.take("resume reopens", event=Resume("A"))
        begin_prepare(walk, "B")
        finish_prepare(walk, "B")
    expected = Phase.IDLE if then_another else Phase.PREPARED
    assert finish_prepare(walk, "A") == PrepareReply(expected, ready=True), "wrong phase"
    assert walk.violated == []


def test_the_race_as_first_reported():
    reported_race(CORRECT)
    with pytest.raises(AssertionError, match="wrong phase"):
        reported_race(FAULTY)


def test_the_race_by_resume():
    resume_variant(CORRECT)
    with pytest.raises(AssertionError, match="wrong phase"):
        resume_variant(FAULTY)


def test_a_duplicate_of_the_same_id_reports_that_checkpoint_and_no_later_one():
    same_id_case(CORRECT, then_another=False)
    same_id_case(CORRECT, then_another=True)
    with pytest.raises(AssertionError, match="wrong phase"):
        same_id_case(FAULTY, then_another=True)


def test_a_cancelled_duplicate_makes_a_waiting_prepare_report_on_a_second_closure():
    walk = Walk(retry.spec)
    begin_prepare(walk, "A")
    walk.take("prepare joins the wait", event=Prepare("A", deadline=60.0))
    walk.take(event=Cancelled("A"), call=Prepare("A", deadline=60.0))
    assert walk.world["participant"].admitting
    walk.take("prepare closes admission", event=Prepare("A", deadline=60.0))
    walk.take(event=Wake("A"), call=Prepare("A"))
    assert walk.take(event=LockRegained("A")).reply.phase is Phase.PREPARED
    assert walk.violated == ["one-closure-per-id"]


def test_a_restart_empties_the_fence():
    walk = Walk(fence.spec)
    walk.take(event=Resume("A"))
    assert walk.take(event=Prepare("A")).reply == STALE
    walk.take(cause=Cause.CRASH)
    begin_prepare(walk, "A")
    assert not walk.world["participant"].admitting


@pytest.mark.parametrize(
    ("fixes", "answer"), [((), Done()), (("ended-id-changes-nothing",), Refused(Error.STALE_ATTEMPT))]
)
def test_a_late_copy_of_a_forget_erases_a_newer_mark(fixes, answer):
    walk, forget = Walk(retire.spec.with_fix(*fixes)), Forget("A", frozenset({"r"}))
    walk.take("forget removes marks", event=forget)
    walk.take(event=Resume("A"))
    walk.take(event=Retire("B", frozenset({Episode("r", 1)})))
    walk.take("retire succeeds")
    walk.take("refuse ended id" if fixes else "forget removes marks", event=forget)
    assert walk.take(event=Admit(Episode("r", 1))).reply == answer


def test_an_overdue_restore_still_refuses_the_running_attempt():
    walk = Walk(restore.spec)
    walk.take(event=Restore("A", "here", frozenset({Episode("r")}), overdue=True))
    assert walk.take("request times out").reply == Refused(Error.DEADLINE_EXCEEDED)
    assert walk.world["mark"].refuses(0)
    assert walk.violated == ["failed-restore-marks-nothing"]
