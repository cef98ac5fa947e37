"""Checkpoint controllers, judged by the calls that they make."""

import re
from contextlib import suppress
from types import SimpleNamespace

import pytest

from checkers import conform, load
from checkers.conformance import rerun
from checkers.conformance.outputs import harness
from checkers.core.loading import GROUPS, load_all
from fsm import FencepostError
from tests.checkers.conformance.output_cases import FILES, PAGE, finding, reference
from tests.checkers.conformance.plain_controller import BUGS, STYLES, Controller, maker
from tests.docs.manual import shell

OUTPUTS, GAP = "outputs-fit-the-spec", "restores-one-checkpoint"


def judged(make, spec="checkpoint.controller", **options):
    return conform(make, spec=spec, **{"examples": 2, "seconds": 600, **options})


@pytest.fixture
def short_tour(monkeypatch):
    monkeypatch.setattr(harness, "MAX_TOUR", 8)


@pytest.mark.usefixtures("short_tour")
@pytest.mark.parametrize("make", [maker(), reference()], ids=["plain", "reference"])
def test_a_correct_controller_passes_and_is_told_what_was_left_out(make):
    result = judged(make)
    assert result.holds and "controller: publish" in result.fired
    assert "not judged: deadlines" in str(result) and "the tour stopped after 8 runs" in str(result)


@pytest.mark.parametrize(
    ("bug", "said"),
    [
        ("prepares-all-at-once", "the spec allows prepare(c1) to environment"),
        ("publishes-failed-commit", "the code sent publish(c1"),
        ("no-resume-after-publish", "the spec allows resume(c1) to resources"),
    ],
)
def test_a_mistake_is_told_with_what_the_spec_wanted(bug, said):
    assert said in finding(judged(maker(bug)), OUTPUTS)


def test_a_finding_is_replayed_until_the_code_is_fixed(tmp_path):
    judged(maker("prepares-past-failure")).trace.save(path := tmp_path / "finding.json")
    assert rerun(path, maker("prepares-past-failure")).verdict == "violated"
    assert rerun(path, maker()).holds


def only_checkpoint(job):
    def make(participants, send):
        controller = Controller(participants, send)
        return SimpleNamespace(checkpoint=lambda **body: job(controller, body))

    return make


async def aborts(controller, body):
    await controller.prepare(body["checkpoint_id"], [])
    await controller.resume(body["checkpoint_id"])


async def releases(controller, body):
    await controller.checkpoint(**body)
    await controller.release([body["checkpoint_id"]])


async def raises(controller, body):
    await controller.checkpoint(**body)
    raise KeyError("oops")


@pytest.mark.usefixtures("short_tour")
@pytest.mark.parametrize(
    ("job", "verdict", "said"),
    [
        (lambda controller, body: controller.checkpoint(**body), "holds", "left out: forget, recover, release"),
        (aborts, "inconclusive", "no participant failed, and yet the controller did not publish"),
        (releases, "inconclusive", "went on to a release of its own"),
        (raises, "violated", "no-stray-errors"),
    ],
)
def test_a_job_is_neither_passed_untested_nor_accused_of_what_the_table_allows(job, verdict, said):
    result = judged(only_checkpoint(job))
    assert result.verdict == verdict and said in str(result)


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda grace, pause: None, r"needs make\(participants, send\)"),
        (lambda scope, receive, send: None, r"needs make\(participants, send\)"),
        (lambda send: object(), "none of the methods checkpoint, restore"),
        (lambda send: SimpleNamespace(release=lambda: None), r"calls release\(kept=...\), which does not fit"),
        (lambda send: SimpleNamespace(release=lambda kept: None), "must be an async method"),
    ],
)
def test_an_adapter_that_does_not_fit_is_refused(make, why):
    with pytest.raises(FencepostError, match=why):
        judged(make)


def test_the_reference_has_the_gap_until_its_remedy_is_applied(tmp_path):
    found = conform(reference(), fix=GAP)
    assert "continue(episodes=[r-a3, s-a1])" in finding(found, GAP)
    (gap,) = load("checkpoint.crash").system.gaps
    remedied = reference(SimpleNamespace(edits=gap.fix))
    assert conform(remedied, fix=GAP)[GAP].verdict == "holds"
    found.trace.save(path := tmp_path / "finding.json")
    assert (rerun(path, reference()).verdict, rerun(path, remedied).verdict) == ("violated", "holds")


@pytest.mark.parametrize(
    ("make", "verdict", "of_the_gap"),
    [
        (maker(style="compares-sources"), "holds", "holds"),
        (maker("no-undo", "compares-sources"), "violated", "not-checked"),
        (only_checkpoint(aborts), "inconclusive", "inconclusive"),
    ],
)
def test_the_gap_passes_only_if_played_and_is_not_blamed_for_other_mistakes(make, verdict, of_the_gap):
    result = conform(make, fix=GAP)
    assert (result.verdict, result[GAP].verdict) == (verdict, of_the_gap)


def test_the_adapter_of_the_manual_is_short():
    assert len(FILES["controller_adapter.py"].splitlines()) <= 40


@pytest.mark.slow
@pytest.mark.parametrize("bug", BUGS)
def test_each_planted_mistake_is_found(bug):
    assert judged(maker(bug)).verdict == "violated"


@pytest.mark.slow
@pytest.mark.parametrize("style", STYLES)
def test_a_controller_may_differ_in_ways_that_are_not_mistakes(style, monkeypatch):
    monkeypatch.setattr(harness, "MAX_TOUR", 20)
    assert judged(maker(style=style), examples=10).holds


@pytest.mark.slow
@pytest.mark.usefixtures("short_tour")
def test_no_built_in_spec_accuses_a_correct_controller():
    passed = set()
    for spec in (each for group in GROUPS for each in load_all(group)):
        with suppress(FencepostError):
            assert judged(maker(), spec).holds, spec.name
            passed.add(spec.name)
    assert passed == {"checkpoint.controller", "checkpoint.crash", "checkpoint.rounds"}


@pytest.mark.slow
def test_the_commands_of_the_manual_do_as_it_says(tmp_path):
    for name, source in FILES.items():
        (tmp_path / name).write_text(source)
    commands = re.findall(r"^\$ (.*)", PAGE, re.MULTILINE)
    done = [shell(f"{command} --seconds 600 --examples 10", tmp_path) for command in commands]
    assert [each.returncode for each in done] == [1, 0, 1]
    assert re.search(r"```text\n(.*?)```", PAGE, re.DOTALL)[1] in done[0].stdout
    assert "31 of 36 rows fired" in done[1].stdout and "stopped after" not in done[1].stdout
