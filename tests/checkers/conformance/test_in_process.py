import asyncio
import concurrent.futures
import json
import re
import time
from functools import partial

import attrs
import pytest

from checkers.conformance import conform, rerun, virtual
from checkers.conformance.script import Action, send
from checkers.core.loading import load
from fsm import FencepostError, Trace
from specs.checkpoint.reference import adapter
from tests.checkers.conformance.plain import BUGS, Plane, Refusal, maker, timed

CORE = ["prepare", "renew", "commit", "resume", "status"]
CORRECT = {
    "reference": adapter.make,
    "plain": maker(),
    "polling": maker(pauses=False, notifies=False, late_codes=True),
}
unhurried = partial(conform, seconds=600)  # so that a slow machine makes the same runs as a fast one
quick = partial(unhurried, operations=CORE, examples=5)


def altered(**methods):
    """The correct participant with other methods."""
    return lambda grace, pause: type("Altered", (Plane,), methods)(grace, pause)


@pytest.mark.slow
def test_a_correct_participant_passes_and_the_report_says_what_was_not_reached():
    result = quick(CORRECT["polling"])
    assert result.holds and not result.exhaustive, result
    assert {"participant: lease expires", "participant: cancelled prepare reopens"} <= set(result.fired)
    assert f"no violation in {result.runs} runs" in str(result)
    assert "not reached: participant: commit reuses the cleanup" in str(result)
    assert "left out: forget, release, restore, retire" in str(result)
    theirs = {row for row in result.unfired if re.search("restore|retire|forget|release|recovery|late install", row)}
    assert theirs and theirs <= result.to_json()["out_of_reach"].keys()


@pytest.mark.parametrize("pauses", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_the_race_is_found_saved_and_replayed(pauses, tmp_path):
    result = quick(maker("race", pauses))
    assert result["replies-fit-the-spec"].verdict == "violated"
    assert len(result.to_json()["trace"]) <= 6
    assert 'the spec allows {"phase": "idle"' in str(result)
    assert ("release" if pauses else "in the same tick") in str(result)
    result.trace.save(tmp_path / "race.json")
    assert rerun(tmp_path / "race.json", maker("race", pauses)).trace == result.trace
    assert rerun(tmp_path / "race.json", maker(None, pauses)).holds


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bug", "broken"), [("ignores-deadline", "calls-are-answered"), ("timer-crashes", "no-stray-errors")]
)
def test_hangs_and_stray_exceptions_are_findings(bug, broken):
    assert quick(maker(bug))[broken].verdict == "violated"


@pytest.mark.slow
def test_code_that_blocks_the_loop_is_a_finding(monkeypatch):
    async def renew(self, name, body):
        while True:
            pass

    monkeypatch.setattr(virtual, "REAL_SECONDS", 0.5)
    result = quick(altered(renew=renew))
    assert result["calls-are-answered"].verdict == "violated"
    assert "in renew" in str(result)


@pytest.mark.slow
@pytest.mark.parametrize("reply", [None, [], {}, {"error": "no"}, {"lease_expires_at": "soon"}])
def test_a_reply_of_the_wrong_shape_is_a_finding(reply):
    async def renew(self, name, body):
        self.admit(name, "preparing", "prepared", "committed")
        self.extend(body)
        return reply

    assert quick(altered(renew=renew))["replies-fit-the-spec"].verdict == "violated"


@pytest.mark.slow
def test_an_interrupt_or_too_little_time_is_inconclusive():
    async def renew(self, name, body):
        raise KeyboardInterrupt

    assert quick(altered(renew=renew)).verdict == "inconclusive"
    assert quick(maker(), seconds=1e-6).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (maker(), {"operations": ["prepar"]}, "did you mean 'prepare'"),
        (maker(), {"operations": []}, "no call to make"),
        (maker(), {"operations": ["status"]}, "status only looks on"),
        (maker(), {"waive": ["lease expire"]}, "did you mean 'lease expires'"),
        (lambda grace, pause: 1 / 0, {}, "cannot make the implementation: ZeroDivisionError"),
        (lambda grace, pause: None, {}, "no method `call"),
        (7, {}, "not a `make` function"),
    ],
)
def test_bad_usage_is_an_error_and_no_verdict(target, options, message):
    with pytest.raises(FencepostError, match=message):
        conform(target, **options)


@pytest.mark.parametrize(
    "script",
    [
        [],
        [{"kind": "dance"}],
        [{"kind": "jump", "seconds": -1}],
        [{"kind": "send", "operation": "prepare", "body": {}}],
        [{"kind": "send", "operation": "explode"}],
        [{"kind": "send", "operation": "renew", "body": {"checkpoint_id": "", "deadline_in": 1,
                                                         "checkpoint_dir": "/"}}],
    ],
)  # fmt: skip
def test_a_damaged_trace_is_refused(script, tmp_path):
    saved = {"format": 1, "spec": "checkpoint.participant", "steps": [], "conformance": {"script": script}}
    (tmp_path / "t.json").write_text(json.dumps(saved))
    with pytest.raises(FencepostError):
        rerun(tmp_path / "t.json", maker())


def replay(tmp_path, make, *script):
    setup = {"script": [attrs.asdict(action) for action in script], "operations": CORE}
    saved = {"format": 1, "spec": "checkpoint.participant", "steps": [], "conformance": setup}
    (tmp_path / "t.json").write_text(json.dumps(saved))
    return rerun(tmp_path / "t.json", make)


def test_a_replay_does_not_pass_steps_that_it_could_not_play(tmp_path):
    prepare = send("prepare", checkpoint_id="A", deadline_in=1000)
    held = attrs.evolve(prepare, hold=True)
    assert replay(tmp_path, maker(), held, Action("release")).holds
    for script, why in [
        ([held], "never awaited `pause`"),
        ([prepare, Action("release")], "no call to release"),
        ([prepare, Action("cancel")], "no call to cancel"),
    ]:
        result = replay(tmp_path, maker(pauses=False), *script)
        assert result.verdict == "inconclusive" and why in str(result), result


@pytest.mark.parametrize(("seconds", "verdict"), [(8, "holds"), (900, "holds"), (1100, "violated")])
def test_a_job_may_take_until_its_deadline(seconds, verdict, tmp_path):
    async def commit(self, name, body):
        await asyncio.sleep(seconds)
        return await Plane.commit(self, name, body)

    usual = {"checkpoint_id": "A", "deadline_in": 1000}
    queued = attrs.evolve(send("renew", **usual), ticks=0)
    script = [send("prepare", **usual), send("commit", **usual, checkpoint_dir="first"), queued]
    assert replay(tmp_path, altered(commit=commit), *script)["calls-are-answered"].verdict == verdict


def test_a_call_that_has_no_job_may_not_take_its_time(tmp_path):
    async def renew(self, name, body):
        await asyncio.sleep(70)
        return await Plane.renew(self, name, body)

    result = replay(tmp_path, altered(renew=renew), send("renew", checkpoint_id="A", deadline_in=1000))
    assert result["calls-are-answered"].verdict == "violated"


@pytest.mark.slow
def test_what_a_checkpoint_leaves_behind_is_found_without_random_runs():
    assert quick(maker("export-failure-leaks"), examples=0).verdict == "violated"


@pytest.mark.slow
def test_a_longer_fence_can_be_waived():
    assert quick(maker("long-fence"), waive=["refuse renew when idle"]).holds


def test_a_finding_in_the_first_run_says_what_that_run_is_for():
    async def commit(self, name, body):
        return {}

    result = conform(altered(commit=commit))
    assert "checkpoint_id=S" in str(result) and "commits a checkpoint, S, to `saved`" in str(result)


def test_it_can_be_called_from_a_running_loop():
    async def main():
        return quick(maker("lease-never-expires"))

    assert asyncio.run(main()).verdict == "violated"


@pytest.mark.slow
@pytest.mark.parametrize("bug", BUGS)
def test_each_bug_is_found_by_the_default_runs(bug, shared_tour):
    assert unhurried(maker(bug)).verdict == "violated"


@pytest.mark.slow
@pytest.mark.parametrize("name", CORRECT)
def test_correct_participants_pass_the_default_runs(name):
    """tests/benchmarks/conformance.py does this on 20 seeds."""
    result = unhurried(CORRECT[name], seed=1)
    assert result.holds, result
    assert "participant: restore succeeds" in result.fired


@pytest.mark.slow
@pytest.mark.parametrize("pauses", [True, False])
def test_the_race_is_found_on_twenty_seeds(pauses, shared_tour):
    for seed in range(20):
        assert len(unhurried(maker("race", pauses), seed=seed).trace.steps) <= 6


@pytest.mark.slow
def test_the_race_in_the_reference_is_found_unless_the_spec_has_it_too():
    spec = load("checkpoint.participant").with_fault("prepare-reports-open-phase")
    faulty = partial(adapter.make, faults=[spec.fault("prepare-reports-open-phase")])
    assert quick(faulty).verdict == "violated"
    assert quick(faulty, spec=spec).holds


@pytest.mark.slow
def test_the_waivers_for_an_earlier_revision_hide_its_differences_and_nothing_else():
    async def commit(self, name, body):
        if (name, "commit") not in self.results:
            self.admit(name, "prepared")
            if not self.ready:
                raise Refusal("invalid_phase")
            self.extend(body)
            await timed(body, int)
            self.phase = "committed"
        return self.results.setdefault((name, "commit"), {"phase": "committed"})

    early = type("Early", (Plane,), {"commit": commit})
    rows = ["commit finds blockers", "commit reuses the export", "refuse changed retry", "refuse changed commit"]
    assert quick(early).verdict == "violated"
    result = unhurried(early, operations=CORE, waive=rows)
    assert result.holds and "waived: participant: commit finds blockers" in str(result), result
    assert quick(partial(early, bug="race"), waive=rows).verdict == "violated"


@pytest.mark.parametrize("operation", ["commit", "renew"])
def test_an_operation_that_needs_one_left_out_is_inconclusive(operation):
    result = conform(maker(), operations=[operation, "resume", "status"], examples=1)
    assert result.verdict == "inconclusive"
    assert f"{operation} cannot succeed without an operation that is left out" in str(result)


def test_a_finding_at_the_very_start_is_replayed(tmp_path):
    async def call(self, operation, body):
        return {**await Plane.call(self, operation, body), "phase": "prepared"}

    trace = quick(altered(call=call)).trace
    assert trace.conformance.script == ()
    trace.save(path := tmp_path / "start.json")
    assert [rerun(path, make).verdict for make in (altered(call=call), maker())] == ["violated", "holds"]


@pytest.mark.slow
def test_an_operation_that_never_succeeds_is_inconclusive():
    async def restore(self, name, body):
        self.admit(name, "idle")
        await timed(body, open, "")

    result = conform(altered(restore=restore), examples=5)
    assert result.verdict == "inconclusive" and "restore was refused every time" in str(result)


@pytest.mark.slow
@pytest.mark.parametrize("style", ["spins", "polls-fast", "sleeps", "own-thread"])
def test_other_ways_to_wait_and_to_work_pass(style):
    async def wait(self, name, deadline):
        while not self.ready and self.active == name and time.time() < deadline:
            await asyncio.sleep(0 if style == "spins" else 0.001)

    async def renew(self, name, body):
        if style == "sleeps":
            await asyncio.sleep(0.3)
            await asyncio.to_thread(time.sleep, 0.3)
        else:
            with concurrent.futures.ThreadPoolExecutor(1) as pool:
                await asyncio.wrap_future(pool.submit(time.sleep, 0.003))
        return await Plane.renew(self, name, body)

    make = altered(wait=wait) if style in ("spins", "polls-fast") else altered(renew=renew)
    result = conform(make, operations=["prepare", "renew", "resume", "status"], examples=20, seconds=60)
    assert result.holds, result


@pytest.mark.slow
def test_a_finding_reads_the_same_from_its_file(tmp_path):
    found = conform(maker("resume-does-not-fence")).trace
    found.save(tmp_path / "found.json")
    assert str(Trace.load(tmp_path / "found.json")) == str(found)
    assert re.search(r"^ +resume\(.*\) -> ", str(found), re.M)
