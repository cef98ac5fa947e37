"""The search of an agent: correct ones pass, mistakes are found, and the verdict says what it covered."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from checkers import conform, load, rerun
from checkers.checkpoint.agent import runs
from checkers.checkpoint.agent.binding import GAPS
from checkers.checkpoint.agent.worlds import LATE_REPLY, SITUATIONS
from fsm import FencepostError
from tests.checkers.agent import plain_agent, reference

UNSEEN = "session: ignore while retiring"


def held(make, spec="checkpoint.session", **options):
    return conform(make, spec=spec, **{"seconds": 600, "examples": 0} | options)


@pytest.fixture
def short(monkeypatch):
    """A tour of one episode, whose model reply comes during a checkpoint."""
    steps = (runs.RUN, runs.ANSWER, runs.ANSWER, runs.PREPARE, runs.ANSWER, *runs.RECOVER, *runs.FINISH)
    monkeypatch.setattr(runs, "tour", lambda _: [steps])


def altered(call=None, post=None, make=plain_agent.make):
    """The plain agent, with its replies passed through these."""

    def remake(send):
        agent = make(send)

        def through(change, method):
            async def ask(*arguments):
                reply = await method(*arguments)
                return change(reply) if change else reply

            return ask

        return SimpleNamespace(call=through(call, agent.call), post=through(post, agent.post))

    return remake


@pytest.mark.slow
@pytest.mark.parametrize("make", [reference.make, plain_agent.maker(slow=0)], ids=["reference", "plain and slow"])
def test_a_correct_agent_passes_with_all_reached(make):
    result = held(make, examples=30)
    assert result.holds, result
    assert result.unfired == (UNSEEN,) and list(result.details["out_of_reach"]) == [UNSEEN]
    assert result.details["reached"] == list(SITUATIONS) and not result.details["not_compared"]
    assert result.notes[0].startswith("left out: a second rollout")


@pytest.mark.slow
def test_a_handler_may_outlive_its_run(monkeypatch):
    monkeypatch.setattr(plain_agent.Agent, "outlives", True)
    result = held(lambda send: plain_agent.make(send), examples=30)
    assert result.holds and "outlived its /run, the rest of that run was not judged" in str(result), result


@pytest.mark.slow
def test_an_agent_with_every_remedy_and_no_optional_field_passes():
    def bare(reply):
        return {name: value for name, value in reply.items() if name in ("phase", "error")}

    result = held(altered(call=bare, make=plain_agent.maker(remedies=GAPS)))
    assert result.holds, result
    assert not result.details["compared"] and "ready" in result.details["not_compared"]
    assert "skip_verification" in result.details["out_of_reach"]["session: record unverified"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "mistake",
    [
        "/run ignores the mark",
        "a woken /run does not look again",
        "a wait step does not block",
        "a failed step keeps the marker",
        "an orphan feeds the next attempt",
        "the marker is ignored",
        "the retained reply is not saved",
        "restored state is not saved again",
        "no cleanup",
        "retire leaves the activation",
        "retire cancels twice",
    ],
)
def test_a_mistake_is_found(mistake):
    assert mistake in plain_agent.MISTAKES
    result = held(plain_agent.maker(mistake))
    assert result.verdict == "violated" and len(result.trace.steps) <= 16, result


@pytest.mark.slow
def test_a_finding_is_shrunk_saved_and_played_again(tmp_path):
    wrong = plain_agent.maker("a late reply is not held")
    result = held(wrong)
    assert [step.event.split("(")[0] for step in result.trace.steps][-2:] == ["prepare", "answer model"]
    assert len(result.trace.steps) == 5
    result.trace.save(path := tmp_path / "finding.json")
    assert rerun(path, wrong).trace.finding == result.trace.finding
    assert rerun(path, plain_agent.make).holds
    saved = json.loads(path.read_text())
    del saved["conformance"]["script"][0]
    path.write_text(json.dumps(saved))
    assert "no occasion for answer" in rerun(path, wrong).notes[0]
    saved["conformance"]["script"][0]["operation"] = "dance"
    path.write_text(json.dumps(saved))
    with pytest.raises(FencepostError, match="does not fit"):
        rerun(path, wrong)


@pytest.mark.parametrize("spec", ["checkpoint.session", "checkpoint.episode", "checkpoint.recovery"])
def test_what_was_not_reached_keeps_it_from_passing(short, spec):
    result = held(plain_agent.make, spec)
    assert result.verdict == "inconclusive" and result.details["reached"] == [LATE_REPLY]
    assert result.notes[:2] == tuple(f"no run reached {each}" for each in SITUATIONS[1:])


def test_a_tour_that_is_cut_short_is_inconclusive():
    result = held(plain_agent.make, seconds=1e-9)
    assert result.verdict == "inconclusive" and "of the tour" in result.notes[0]


def test_the_judge_is_the_specs_table(monkeypatch):
    monkeypatch.setattr(runs, "tour", lambda _: [(runs.RUN, runs.ANSWER, runs.PREPARE, runs.ANSWER)])
    faulty = load("checkpoint.session").with_fault("activation-ignores-admission")
    assert held(plain_agent.make, faulty).verdict == "violated"
    assert held(reference.maker(*faulty.fault("activation-ignores-admission").edits), faulty).trace is None


def test_a_waived_row_ends_the_run(short):
    result = held(plain_agent.maker("a late reply is not held"), waive=["park late reply"])
    assert result.verdict == "inconclusive" and result.details["waived_rows"] == ["session: park late reply"]


def test_an_agent_may_hold_a_failed_model_call_until_the_resume(monkeypatch):
    class Patient(plain_agent.Agent):
        async def activation(self, session, params):
            try:
                return await super().activation(session, params)
            except ConnectionError:
                await self.until(lambda: not self.closed)
                raise

    steps = (runs.RUN, runs.ANSWER, runs.ANSWER, runs.PREPARE, runs.send("fail", kind="model"), runs.RESUME)
    monkeypatch.setattr(runs, "tour", lambda _: [(*steps, *runs.FINISH)])
    result = held(lambda send: Patient(send))
    assert result.trace is None and "session: model call fails" in result.fired


class Remembering(plain_agent.Agent):
    """It answers a duplicate that comes after /run with `late(reply)`."""

    late = staticmethod(lambda reply: reply)

    async def activation(self, session, params):
        self.generated = await super().activation(session, params)
        return self.generated

    async def call_directly(self, rollout, attempt, params):
        return self.late(self.generated)


@pytest.mark.parametrize(
    ("late", "wrong"),
    [(lambda reply: reply, False), (lambda _: {"error": {"code": "stale_attempt"}}, False), (lambda _: {}, True)],
    ids=["the same reply", "another refusal", "an empty reply"],
)
def test_an_agent_may_refuse_a_late_duplicate_in_any_way_or_repeat_its_reply(monkeypatch, late, wrong):
    monkeypatch.setattr(runs, "tour", lambda _: [(runs.RUN, *runs.FINISH, runs.DUPLICATE)])
    monkeypatch.setattr(Remembering, "late", staticmethod(late))
    assert bool(held(lambda send: Remembering(send)).trace) == wrong


class Waiting(plain_agent.Agent):
    async def run(self, body):
        rollout, attempt = body["_ng_rollout_id"], body["_ng_attempt_index"]
        saved = self.sessions.get(rollout)
        if saved and not saved.run and saved.attempt == attempt and not self.is_marked(rollout, attempt):
            await self.until(lambda: not self.closed)
        return await super().run(body)


@pytest.mark.slow
def test_an_agent_may_keep_a_replacement_waiting_until_the_resume(monkeypatch):
    early = (runs.RUN, *runs.SAVE, runs.RESUME, runs.PREPARE, runs.RUN)
    middles = [(), (runs.COMMIT_NONE,), (runs.CANCEL,), (runs.RUN, runs.COMMIT, runs.REOPEN)]
    monkeypatch.setattr(runs, "tour", lambda _: [(*early, *each, runs.RESUME, *runs.FINISH) for each in middles])
    assert held(lambda send: Waiting(send), examples=50).trace is None
    assert held(lambda send: Waiting(send), fix=["cleanup-spares-live-run"]).trace is None


def test_with_a_spec_the_search_follows_the_steps_to_a_gap(short):
    make = plain_agent.maker("a late reply is not held", remedies=["no-redo-after-run"])
    result = held(make, fix=["no-redo-after-run"])
    assert result.trace.finding.property == "replies-fit-the-spec" and "did not show" in result.notes[0]


def test_an_error_in_the_background_is_found(short):
    def make(send):
        asyncio.get_running_loop().call_later(200, lambda: 1 / 0)
        return plain_agent.make(send)

    assert held(make).trace.finding.property == "no-stray-errors"


def routed(change):
    return lambda send: plain_agent.make(lambda *arguments, **more: send(*change(*arguments), **more))


def test_a_call_without_its_prefix_is_found(short):
    result = held(routed(lambda server, path, body: (server, path.removeprefix("/ng-rollout/r"), body)))
    assert "lacks its rollout's /ng-rollout/ prefix" in result.trace.finding.values[0]


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: None, {}, r"cannot make the agent with `make\(send\)`"),
        (lambda send: SimpleNamespace(call=print), {}, r"no method `post\(path, body\)`"),
        (altered(call=json.dumps), {}, "answered status with a str"),
        (altered(call=lambda _: {"error": {"code": "checkpoint_unauthorized"}}), {}, "status with an error: unauth"),
        (lambda _: plain_agent.make(None), {}, "/run.* with an error: .*TypeError"),
        (lambda _: plain_agent.make(lambda *_: asyncio.Event().wait()), {}, "made no call through `send`"),
        (routed(lambda server, path, body: ("verifier", path, body)), {}, "as its server, not 'verifier'"),
        (routed(lambda server, path, body: (server, path, json.dumps(body))), {}, "as dicts"),
        (plain_agent.make, {"cancel": True}, "takes no --cancel"),
        (plain_agent.make, {"operations": ["run"]}, "takes no --operations"),
        (plain_agent.make, {"spec": "checkpoint.recovery", "machine": "model"}, "through a view"),
        ("http://127.0.0.1:9", {}, "a running server"),
    ],
)
def test_what_cannot_be_judged_is_refused_with_the_reason(make, options, message):
    with pytest.raises(FencepostError, match=message):
        held(make, **options)
