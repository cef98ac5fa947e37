"""A control plane that drives the harness's participant; and the fields, slowness and operations of any participant."""

import asyncio
import json
from functools import partial

import pytest
from attrs import evolve

from checkers.checkpoint.participant.fields import FIELDS
from checkers.conformance import conform, harness, rerun, validate
from tests.checkers.conformance import plain, whole
from tests.checkers.conformance.logs import HEADER, PREPARED, REOPENED, call, write

unhurried = partial(conform, seconds=600)
UNSEEN = "restarts-not-noted"  # Only some servers have a use for that hook.
SAMPLE = ["prepare-does-not-close", "retire-does-not-mark", "saves-no-records", "blocker-count-off"]


@pytest.fixture
def fixed_runs(monkeypatch):
    """No pairs and no random runs, which the tests of the plain participant have."""
    monkeypatch.setattr(harness, "tour", lambda model, tour=harness.tour: evolve(tour(model), pairs=[]))
    return partial(unhurried, examples=0)


@pytest.mark.parametrize("bug", SAMPLE)
def test_a_mistake_is_found_saved_and_replayed(bug, tmp_path):
    conform(whole.maker(bug)).trace.save(path := tmp_path / "found.json")
    assert [rerun(path, make).verdict for make in (whole.maker(bug), whole.make)] == ["violated", "holds"]


@pytest.mark.slow
@pytest.mark.parametrize("bug", [bug for bug in whole.BUGS if bug not in (*SAMPLE, UNSEEN)])
def test_each_mistake_is_found(bug, shared_tour, fixed_runs, monkeypatch):
    monkeypatch.setattr(harness, "SHRINK_SECONDS", 0)
    assert fixed_runs(whole.maker(bug)).verdict == "violated"


@pytest.mark.slow
def test_a_hook_that_is_never_called_is_named(fixed_runs):
    assert "the code never calls `note_restarts`" in str(fixed_runs(whole.maker(UNSEEN)))


@pytest.mark.slow
def test_correct_code_passes_and_every_row_is_accounted_for():
    result = unhurried(whole.make, examples=50, seed=2)
    assert result.holds and not result.details["not_compared"], result
    assert set(result.unfired) == result.details["out_of_reach"].keys() and len(result.unfired) == 11
    assert {"participant: install fails", "participant: late write publishes"} <= set(result.fired)


def test_a_finding_in_the_first_run_is_not_shrunk_into_its_own_files():
    result = conform(whole.maker("commit-opens"))
    assert 'when open_admission ended, admission: "open", where the spec has "closed"' in str(result)


@pytest.mark.slow
@pytest.mark.parametrize("pauses", [True, False])
def test_a_late_prepare_must_not_move_another_checkpoint(pauses, fixed_runs):
    assert fixed_runs(plain.maker("late-prepare-promotes", pauses)).verdict == "violated"


class Bare(plain.Plane):
    async def call(self, operation, body):
        reply = await super().call(operation, body)
        reply = {name: value for name, value in reply.items() if name not in (*FIELDS, "manifest")}
        return reply | ({"report": {"ready": reply["report"]["ready"]}} if "report" in reply else {})


@pytest.mark.slow
def test_a_participant_with_none_of_the_optional_fields_passes_and_is_told_so(fixed_runs):
    result = fixed_runs(Bare)
    assert result.holds and result.details["not_compared"] == list(FIELDS), result
    assert f"fields not compared, as no reply had them: {', '.join(FIELDS)}" in result.notes


@pytest.mark.slow
@pytest.mark.parametrize(("before", "after"), [(6, 0), (0, 6)])
def test_the_code_may_be_slow_on_either_side_of_a_hook(before, after, fixed_runs):
    async def slowly(hook, *arguments):
        await asyncio.sleep(before)
        result = await hook(*arguments)
        await asyncio.sleep(after)
        return result

    def make(grace, pause, participant):
        for name in "close_admission", "open_admission", "export", "install":
            setattr(participant, name, partial(slowly, getattr(participant, name)))
        return whole.make(grace, pause, participant)

    result = fixed_runs(make)
    assert result.holds, result
    assert fixed_runs(make, patience=1).verdict == "violated"


@pytest.mark.slow
def test_marks_that_cannot_be_seen_are_not_accused_and_not_passed_in_silence(fixed_runs):
    class Private(whole.Plane):
        def mark(self, episodes):
            """As far as the harness can tell, they are kept elsewhere."""

        def status(self):
            return {name: value for name, value in super().status().items() if name != "retired_rollouts"}

    result = fixed_runs(Private)
    assert result.holds and "its marks WERE NOT CHECKED" in str(result), result
    assert conform(Private, fix=["failed-restore-marks-nothing"]).verdict == "inconclusive"


def lacking(how):
    class Older(plain.Plane):
        async def call(self, operation, body):
            if operation == "release" or not hasattr(self, operation.replace("status", "report")):
                return how(operation)
            return await super().call(operation, body)

    return Older


def raising(operation):
    raise KeyError(operation)


@pytest.mark.slow
@pytest.mark.parametrize("how", [raising, lambda _: {"error": {"code": "not_found"}}])
def test_a_missing_release_is_found_out(how, fixed_runs):
    result = fixed_runs(lacking(how))
    assert result.holds and "the implementation does not offer release" in result.notes, result


@pytest.mark.slow
def test_a_release_that_crashes_is_not_taken_for_a_missing_one():
    class Broken(plain.Plane):
        async def release(self, name, body):
            raise KeyError("kept")

    assert conform(Broken)["no-stray-errors"].verdict == "violated"


@pytest.mark.slow
def test_a_participant_that_the_caller_has_bound_is_left_alone():
    seen = []

    def make(grace, pause, participant):
        seen.append(participant)
        return plain.Plane(grace, pause)

    conform(partial(make, participant="mine"), seconds=1e-6)
    assert set(seen) == {"mine"}


STATUS = {"phase": "idle", "checkpoint_id": None, "lease_expires_at": None}
CLOSED = {"phase": "prepared", "checkpoint_id": "a", "lease_expires_at": 660}
R = [{"rollout_id": "r", "attempt": 0}]
SAVED = {"phase": "committed", "manifest": {"checkpoint_id": "a", "record_count": 1}, "episode_ids": ["r"]}
RESTORED = {"phase": "restored", "source_checkpoint_id": "a", "restored": ["r-a1"]}
LOG = [
    *call("prepare", "a", {"phase": "prepared", "report": {"ready": True, "blockers": [], "blocker_count": 0}}),
    *call("status", None, CLOSED | {"accepting": False}),
    *call("commit", "a", SAVED, checkpoint_dir="d", episode_ids=R),
    *call("resume", "a", REOPENED),
    *call("retire", "t", {"retired_count": 1}, episode_ids=[{"rollout_id": "s", "attempt": 0}] * 2),
    *call("status", None, STATUS | {"retired_rollouts": 1}),
    *call("forget", "t", {"forgotten_count": 1}, rollout_ids=["s"]),
    *call("restore", "b", RESTORED, checkpoint_dir="d", episode_ids=R),
]
WRONG = {
    "report.blockers": ('"blockers": []', '"blockers": ["r"]'),
    "report.blocker_count": ('"blocker_count": 0', '"blocker_count": 1'),
    "accepting": ('"accepting": false', '"accepting": true'),
    "manifest.checkpoint_id": ('{"checkpoint_id": "a", "record', '{"checkpoint_id": "z", "record'),
    "manifest.record_count": ('"record_count": 1', '"record_count": 0'),
    "episode_ids": ('"episode_ids": ["r"]', '"episode_ids": ["q"]'),
    "retired_count": ('"retired_count": 1', '"retired_count": 2'),
    "retired_rollouts": ('"retired_rollouts": 1', '"retired_rollouts": 0'),
    "forgotten_count": ('"forgotten_count": 1', '"forgotten_count": 0'),
    "source_checkpoint_id": ('"source_checkpoint_id": "a"', '"source_checkpoint_id": "b"'),
    "restored": ('"restored": ["r-a1"]', '"restored": []'),
}


def test_a_log_says_which_fields_were_compared(tmp_path):
    result = validate("checkpoint.participant", write(tmp_path / "log", [HEADER], LOG))
    assert result.holds and set(result.details["compared"]) == set(WRONG), result
    bare = validate("checkpoint.participant", write(tmp_path / "log", [HEADER], call("prepare", "a", PREPARED)))
    assert bare.holds and bare.details["not_compared"] == list(FIELDS)


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_field_in_a_log_is_named(name, tmp_path):
    log = json.loads(json.dumps(LOG).replace(*WRONG[name]))
    result = validate("checkpoint.participant", write(tmp_path / "log", [HEADER], log))
    assert f"the nearest of these differs in {name}" in str(result), result
