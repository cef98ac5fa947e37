"""Each state that a rollout can be saved in, and what its replacement then has to do."""

import pytest

from fsm import Walk
from specs.checkpoint.deployment.driver import Rollout
from specs.checkpoint.deployment.specs import recovery
from specs.checkpoint.session import events as ev
from specs.checkpoint.session.environment import REPLY, RESULT, Caller
from specs.checkpoint.session.specs import session
from specs.checkpoint.session.state import Activation, Stage, blocks, record, restarts

REPLAYABLE, SKIPPED = "replayable verification", "no verification"
MISHAPS = {"prepare model", "crash", "handler fails"}


class Story(Walk):
    """One rollout, sent and about to take its first step."""

    def __init__(self, setup=REPLAYABLE, fault=(), **sizes):
        super().__init__(recovery.spec.set(**{"mishaps": 0, **sizes}).with_fault(*fault))
        self.do(setup, "start from input", "send /run")

    def do(self, *rows):
        for row in rows:
            self.take(row)
        return self

    def until(self, row):
        """Go on undisturbed until a step fires this row."""
        for _ in range(40):
            steps = [step for step in self.enabled if self.is_ordinary(step)]
            assert steps, f"the rollout stops before {row!r}"
            self.steps.append(steps[0])
            if row in steps[0].rows:
                return self
        raise AssertionError(f"{row!r} never fires")

    def is_ordinary(self, step):
        return step.offer.budget is None and not MISHAPS & set(step.rows) and self.interpreter.changes_state(step)

    def prepare(self):
        return self.do("prepare model", "prepare agent", "prepare resources", "all prepared")

    def commit(self):
        self.do("commit agent", "commit resources", "publish")
        return self.world["driver"].published

    def restore(self):
        self.do("crash")
        self.since = len(self.steps)
        if self.world["driver"].published is None:
            return self.do("start from input")
        return self.do("restore", "resume resources", "resume agent", "resume model")

    def sent(self, kind):
        """The commands of one kind that the session has sent since the last crash."""
        moves = [move for step in self.steps[self.since :] for move in step.moves if move.instance == "session"]
        return [command for move in moves for command in move.sent if isinstance(command, kind)]

    def finish(self):
        """Run to the result, and count the replacement's model calls and verifications."""
        self.until("hear the end")
        assert self.sent(ev.Finish) == [ev.Finish(RESULT)]
        assert self.world["driver"].rollout is Rollout.ENDED
        return len(self.sent(ev.CallModel)), len(self.sent(ev.Verify))


def shape(saved):
    """`episode.next`, `boundary`, the marker and the retained reply."""
    return saved.episode and saved.episode.next, saved.in_turn, saved.completed, saved.retained


def seed_in_flight(**options):
    return Story(**options).prepare()


def waiting_on_model(**options):
    return Story(**options).until("request").prepare()


def late_reply_held(**options):
    story = Story(**options).until("send reply").prepare().do("park late reply")
    assert story.world["session"].activation is Activation.HOLDING
    return story


def reply_travelling(**options):
    return Story(**options).until("retain reply").prepare()


def verification_in_flight(**options):
    return Story(**options).until("verify replayably").do("admit").prepare()


def verification_finished(**options):
    return verification_in_flight(**options).do("verified, kept open", "record return")


def verification_failed(**options):
    return verification_in_flight(**options).do("handler fails", "park failure")


SAVED_STATES = [
    (seed_in_flight, (Stage.SEED, False, False, None), (1, 1)),
    (waiting_on_model, (Stage.MODEL, True, False, None), (1, 1)),
    (late_reply_held, (Stage.MODEL, True, False, None), (1, 1)),
    (reply_travelling, (Stage.MODEL, False, True, REPLY), (0, 1)),
    (verification_in_flight, (Stage.VERIFY, False, True, None), (0, 1)),
    (verification_finished, (Stage.RETURN, False, True, None), (0, 0)),
    (verification_failed, (None, False, False, None), (1, 1)),
]
each_saved_state = pytest.mark.parametrize(
    ("reach", "saved", "work"), SAVED_STATES, ids=[reach.__name__ for reach, _, _ in SAVED_STATES]
)


@each_saved_state
def test_replacement_does_only_what_is_left(reach, saved, work):
    story = reach()
    assert shape(story.commit()) == saved
    assert story.restore().finish() == work
    assert len(story.sent(ev.Seed)) == (saved[0] in (Stage.SEED, None))
    assert [close.attempt for close in story.sent(ev.CloseSession)] == [1]
    assert story.violated == ([] if saved[0] else ["record-names-owner"])


@each_saved_state
def test_unclaimed_restore_is_saved_again(reach, saved, work):
    story = reach(crashes=2)
    first = story.commit()
    second = story.restore().prepare().commit()
    assert (second.attempt, shape(second), second.episode) == (1, saved, first.episode)
    assert story.restore().finish() == work
    assert [close.attempt for close in story.sent(ev.CloseSession)] == [2]


def test_travelling_reply_needs_no_work_when_verification_is_skipped():
    story = reply_travelling(setup=SKIPPED)
    assert shape(story.commit()) == (Stage.MODEL, False, True, REPLY)
    assert story.restore().finish() == (0, 0)
    assert story.sent((ev.Seed, ev.CloseSession)) == []


def test_two_restores_in_a_row_during_a_model_wait():
    story = waiting_on_model(crashes=2)
    story.commit()
    story.restore().until("request")
    assert [call.attempt for call in story.sent(ev.CallModel)] == [1]
    again = story.prepare().commit()
    assert (again.attempt, shape(again)) == (1, (Stage.MODEL, True, False, None))
    assert story.restore().finish() == (1, 1)
    assert [call.attempt for call in story.sent(ev.CallModel)] == [2]
    assert story.violated == []


def test_duplicate_self_dispatch_is_refused_after_a_restore_at_verify():
    story = verification_in_flight(mishaps=1)
    story.commit()
    story.restore().do("send /run")
    move = story.interpreter.instances["session"].table.step(story.world["session"], ev.Invoke(1, "duplicate"))
    assert move.reply == ev.OUT_OF_ORDER
    assert story.finish() == (0, 1)


def test_old_attempt_is_stale_and_the_reply_stays_for_the_replacement():
    story = reply_travelling(mishaps=1)
    story.commit()
    assert story.restore().take(event=ev.Invoke(0, Caller("duplicate 1", 0))).reply == ev.STALE_ATTEMPT
    assert story.world["session"].retained == REPLY
    assert story.finish() == (0, 1)


def test_restart_only_resources_leave_no_record():
    story = Story("restart-only resources").until("retain reply").prepare()
    assert restarts(story.world["session"]) == (0,)
    assert story.commit() is None
    assert story.restore().finish() == (1, 1)
    assert len(story.sent(ev.Seed)) == 1


def test_direct_call_leaves_no_record():
    walk = Walk(session.spec)
    walk.take("close")
    walk.take("direct call", event=ev.Invoke(0, Caller("stray 1", 0)))
    state = walk.world["session"]
    assert (record(state), restarts(state), blocks(state)) == (None, (0,), False)
    assert walk.take(event=ev.Export).reply is None
    walk.take(event=ev.ModelReplied)
    assert restarts(walk.world["session"]) == ()


def test_one_time_verification_holds_up_the_prepare():
    story = Story("one-time verification").until("verify once").do("prepare model", "prepare agent")
    assert not any("prepare resources" in step.rows for step in story.enabled)
    story.do("admit", "verified and ended", "record return", "prepare resources", "all prepared")
    assert shape(story.commit()) == (Stage.RETURN, False, True, None)
    assert story.restore().finish() == (0, 0)
    assert story.sent(ev.CloseSession) == []


def test_reply_that_is_not_exported_is_generated_again():
    story = reply_travelling(fault=["reply-not-exported"])
    story.commit()
    assert story.restore().finish() == (1, 1)
    assert story.violated == ["no-redo"]
