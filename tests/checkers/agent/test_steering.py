"""Each known gap of the session fails on an agent that has it, and passes once it is remedied."""

import asyncio

import pytest

from checkers import conform, rerun
from checkers.checkpoint.agent.binding import GAPS
from specs.checkpoint.reference.agent import Agent
from specs.checkpoint.session import events as ev
from tests.checkers.agent import plain_agent, reference

CLEANUP, FROZEN = "cleanup-spares-live-run", "frozen-when-model-fails"


def steer(make, gap):
    return conform(make, fix=[gap])


class Unhurried(Agent):
    """The reference agent ends a failed activation at once, so nobody sees it block. This one takes a tick."""

    def _send(self, rollout_id, event):
        if isinstance(event, ev.WakeActivation):
            return asyncio.get_running_loop().call_soon(super()._send, rollout_id, event)
        return super()._send(rollout_id, event)


@pytest.mark.parametrize("gap", [pytest.param(gap, marks=[pytest.mark.slow] * (gap == CLEANUP)) for gap in GAPS])
def test_the_reference_agent_fails_until_it_is_remedied(gap, tmp_path):
    kind = Unhurried if gap == FROZEN else Agent
    result = steer(reference.maker(kind=kind), gap)
    assert result.verdict == "violated" and result.trace.finding.property == gap
    result.trace.save(path := tmp_path / "gap.json")
    assert rerun(path, reference.maker(*GAPS[gap].fix, kind=kind)).holds


@pytest.mark.slow
@pytest.mark.parametrize("gap", GAPS)
def test_the_plain_agent_fails_until_it_is_remedied(gap, monkeypatch, tmp_path):
    monkeypatch.setattr(plain_agent.Agent, "unwinds", True)
    steer(plain_agent.make, gap).trace.save(path := tmp_path / "gap.json")
    assert rerun(path, plain_agent.make).trace.finding.property == gap
    assert steer(plain_agent.maker(remedies=[gap]), gap).holds


@pytest.mark.slow
def test_the_reference_agent_is_never_seen_to_block_again():
    assert steer(reference.make, FROZEN).holds


@pytest.mark.slow
def test_another_remedy_passes():
    assert steer(plain_agent.maker("the replacement starts afresh"), "continues-own-task").holds


@pytest.mark.slow
@pytest.mark.parametrize("unchecked", ["verify", "return"])
def test_a_remedy_that_leaves_one_boundary_out_fails(unchecked):
    class Partial(plain_agent.Agent):
        async def run(self, body):
            saved = self.sessions.get(body["_ng_rollout_id"])
            self.remedies = [] if saved and saved.at["next"] == unchecked else ["continues-own-task"]
            return await super().run(body)

    assert steer(lambda send: Partial(send), "continues-own-task").verdict == "violated"


@pytest.mark.slow
def test_a_replacement_that_the_cleanup_leaves_hanging_does_not_pass():
    class Silent(plain_agent.Agent):
        async def run(self, body):
            try:
                return await super().run(body)
            except asyncio.CancelledError:
                await asyncio.Event().wait()

        async def cancel(self, tasks):
            for task in filter(None, tasks):
                task.cancel()

    result = steer(lambda send: Silent(send), CLEANUP)
    assert result.verdict == "inconclusive" and "no answer even after the resume" in result.notes[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gap", "mistake", "why"),
    [
        ("continues-own-task", "nothing is written", "nothing was restored"),
        ("continues-own-task", "restore keeps the attempt", "stale_attempt"),
        ("record-names-owner", "a parked /run blocks", "export_failed"),
        (CLEANUP, "nothing is written", "nothing was restored"),
        (FROZEN, "a replay step blocks", "has no answer"),
    ],
)
def test_steps_that_cannot_be_played_show_nothing(gap, mistake, why):
    result = steer(plain_agent.maker(mistake), gap)
    assert result.verdict == "inconclusive" and why in result.notes[0], result


@pytest.mark.slow
def test_a_race_that_timers_may_hide_does_not_pass():
    result = steer(plain_agent.maker(slow=1), CLEANUP)
    assert result.verdict == "inconclusive" and "timers" in result.notes[0]
    assert steer(plain_agent.maker(slow=1, remedies=[CLEANUP]), CLEANUP).holds


@pytest.mark.slow
def test_a_cancellation_that_looks_like_a_refusal_does_not_pass():
    class Vague(plain_agent.Agent):
        async def post(self, path, body):
            try:
                return await super().post(path, body)
            except asyncio.CancelledError:
                return {"detail": "Internal Server Error"}

    result = steer(lambda send: Vague(send), CLEANUP)
    assert result.verdict == "inconclusive" and "a refusal or a cancellation" in result.notes[0]
