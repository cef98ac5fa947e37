"""The session's specs hold, and its table does what the agent relies on."""

import re
from pathlib import Path

import pytest
from attrs import evolve

import checkers
from fsm import AlwaysStep, FencepostError
from specs.checkpoint.deployment.specs import recovery
from specs.checkpoint.participant.properties.claims import Claims
from specs.checkpoint.session import events as ev
from specs.checkpoint.session.specs import episode, model, resources, session
from specs.checkpoint.session.state import Phase, Session, blocks, record, remains
from specs.checkpoint.session.table import SESSION
from tests.specs.results import checked

SPECS = [session.spec, episode.spec, recovery.spec, model.spec, resources.spec]
PAGE = Path(__file__).parents[3] / "docs" / "session.md"


def drive(state, *events):
    """Step as the agent does, feeding wake-ups straight back. Gives the state and the other commands."""
    queue, commands = list(events), []
    while queue:
        move = SESSION.step(state, queue.pop(0))
        state = move.after
        queue[:0] = [command for command in move.sent if isinstance(command, ev.WAKES)]
        commands += [command for command in move.sent if not isinstance(command, ev.WAKES)]
    return state, commands


def awaiting_model():
    return drive(Session(skip_verification=True), ev.Run(0, {}), ev.Invoke(0, "first", {}))[0]


@pytest.mark.slow
def test_specs_hold_and_fire_every_row():
    results = [checked(spec.name) for spec in SPECS]
    assert [(result.verdict, result.exhaustive) for result in results] == [("holds", True)] * len(SPECS)
    fired = {row for result in results for row in result.fired}
    assert {row for result in results for row in result.unfired} <= fired


def test_page_names_every_property_and_fault():
    named = set(re.findall(r"`([\w.-]+)`", PAGE.read_text()))
    assert {each.name for spec in SPECS for each in (spec, *spec.faults, *spec.system.claims)} <= named


def test_page_example_runs():
    (example,) = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    exec(example, {})


def test_rows_pass_on_mutable_and_empty_payloads():
    body, cookies, reply, result, caller = {"input": []}, {}, {}, [], object()
    state, commands = drive(
        Session(mark=40),
        ev.Run(41, body),
        ev.Seeded(cookies, replay_verify=True),
        ev.Invoke(41, caller, body),
        ev.ModelReplied(caller, reply),
        ev.Dispatched(reply),
        ev.Verified(result),
        ev.SessionClosed(),
    )
    assert commands == [
        ev.Seed(41, body),
        ev.Dispatch(41, body),
        ev.CallModel(41, caller, body),
        ev.Answer(caller, reply),
        ev.Verify(41, body, reply, cookies, close_follows=True),
        ev.CloseSession(41, cookies),
        ev.Finish(result),
    ]
    assert state == Session(mark=40)


@pytest.mark.parametrize(
    ("state", "attempt", "refusal"),
    [
        (Session(mark=0, closed=True), 0, ev.STALE_ATTEMPT),
        (Session(Phase.PARKED, attempt=1), 0, ev.STALE_ATTEMPT),
        (Session(Phase.PARKED, attempt=1), 2, ev.STALE_ATTEMPT),
        (Session(closed=True), 0, ev.ADMISSION_CLOSED),
        (Session(Phase.PARKED, attempt=1), 1, ev.ALREADY_RUNNING),
    ],
)
def test_run_is_refused_and_changes_nothing(state, attempt, refusal):
    move = SESSION.step(state, ev.Run(attempt))
    assert (move.reply, move.after, move.sent) == (refusal, state, ())


def test_duplicate_shares_the_running_activation():
    state = awaiting_model()
    (rejoin,) = SESSION.step(state, ev.Invoke(0, "second")).waits
    _, commands = drive(state, ev.ModelReplied("first", "reply"), rejoin)
    assert commands == [ev.Answer("first", "reply"), ev.Answer("second", "reply")]


def test_late_reply_is_not_exported_and_is_answered_after_reopening():
    before = evolve(awaiting_model(), closed=True)
    state, commands = drive(before, ev.ModelReplied("first", "reply"), ev.WakeActivation())
    assert (commands, record(state), blocks(state)) == ([], record(before), False)
    assert drive(evolve(state, closed=False), ev.WakeActivation())[1] == [ev.Answer("first", "reply")]


def test_handler_that_outlives_its_run_cannot_bring_the_session_back():
    state, commands = drive(awaiting_model(), ev.Failed("cancelled"), ev.ModelReplied("first", "reply"))
    assert commands == [ev.Finish(error="cancelled"), ev.Answer("first", "reply")]
    assert state == Session(skip_verification=True)


def test_retire_blocks_until_everything_has_stopped():
    state, commands = drive(awaiting_model(), ev.Retire(0), ev.Retire(0), ev.ModelFailed("first", "cancelled"))
    assert commands == [ev.Stop(0), ev.Answer("first", error="cancelled")]
    assert (blocks(state), record(state), remains(state, 0)) == (True, None, True)
    assert not remains(drive(state, ev.Stopped())[0], 0)


def test_unknown_resources_mode_is_refused():
    with pytest.raises(FencepostError, match="must be one of exported, stateless, restart_only"):
        checkers.check(resources.spec.set(mode="saved"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "spec",
    [
        session.spec.set(strays=2, failures=2),
        session.spec.set(skip_verification=True),
        recovery.spec.set(crashes=2),
        recovery.spec.set(mishaps=2),
        resources.spec.set(requests=3, replay_verify=False),
        resources.spec.set(mode="stateless"),
        resources.spec.set(mode="restart_only"),
    ],
    ids=lambda spec: f"{spec.name} {dict(spec.sizes)}",
)
def test_other_sizes_hold(spec):
    result = checkers.check(spec)
    assert result.holds, result


def test_a_function_gives_a_claim_its_name_and_its_sentence():
    claims = Claims("session")

    @claims.always_step(on=ev.Run)
    def never_refuses(move, _):
        """No /run
        is refused.
        """
        return move.reply is None

    expected = AlwaysStep("never-refuses", "No /run is refused.", never_refuses.test, of="session", on=ev.Run)
    assert claims.properties == [never_refuses] == [expected]
