"""Whatever a release offered is still there, and the files that it wrote still open. Additions are free."""

import inspect
import json
import shutil
import sys
from pathlib import Path
from pkgutil import resolve_name

import pytest

import checkers
from fsm import Trace
from tests.release import surface
from tests.release.surface import CONTROL, control, files

RECORDS = {path.parent: json.loads(path.read_text()) for path in sorted(Path(__file__).parent.glob("*/surface.json"))}


@pytest.fixture(params=RECORDS, ids=lambda folder: folder.name)
def released(request, tmp_path, monkeypatch):
    """What a release offered. The working folder has a copy of its files."""
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "release"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    return RECORDS[request.param]


def lost(old, new):
    return [
        f"{subject}: {fact}" for subject, facts in old.items() for fact in facts if fact not in new.get(subject, ())
    ]


def breaks(old, new):
    """The reasons why a call that fitted the old parameters may not fit the new."""
    if new is None or old.startswith("async") != new.startswith("async"):
        return ["it is no longer the same kind of function"]
    before, after = (inspect.signature(eval(f"lambda {s.partition('(')[2][:-1]}: 0")).parameters for s in (old, new))
    reasons, matched = [], set()
    for place, was in enumerate(before.values()):
        fits = [
            now.name
            for new_place, now in enumerate(after.values())
            if (now.kind is was.kind or (now.kind is now.POSITIONAL_OR_KEYWORD and not _is_variadic(was)))
            and (now.name == was.name or was.kind is was.POSITIONAL_ONLY or _is_variadic(was))
            and (new_place == place or was.kind in (was.KEYWORD_ONLY, was.VAR_KEYWORD))
            and (now.default is not now.empty or was.default is was.empty)
        ]
        matched.update(fits)
        reasons += [f"{was.name} is gone, has moved or is now required"] * (not fits)
    required = [name for name, now in after.items() if now.default is now.empty and not _is_variadic(now)]
    return reasons + [f"{name} is new and required" for name in required if name not in matched | set(before)]


def _is_variadic(parameter):
    return parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)


@pytest.mark.parametrize(
    ("new", "fits"),
    [
        ("(a, b=..., *, c=...)", True),
        ("(a=..., b=..., d=..., c=..., **more)", True),
        ("(a, b=...)", False),
        ("(x, b=..., *, c=...)", False),
        ("(a, d=..., b=..., *, c=...)", False),
        ("(a, b, *, c=...)", False),
        ("(a, *, b=..., c=...)", False),
        ("(a, /, b=..., *, c=...)", False),
        ("(a, b=..., *, c=..., d)", False),
        ("async (a, b=..., *, c=...)", False),
        (None, False),
    ],
)
def test_which_changes_of_parameters_break_a_caller(new, fits):
    assert (not breaks("(a, b=..., *, c=...)", new)) == fits


def test_there_is_a_record():
    assert "fc53399" in [folder.name for folder in RECORDS]


def test_names_members_and_parameters(released):
    broken = []
    for name, old in released["names"].items():
        new = surface.shape(resolve_name(name))
        broken += lost({name: old}, {name: new})
        broken += [f"{name} {m}: {why}" for m in old if old[m] and m in new for why in breaks(old[m], new[m])]
    assert broken == []


def test_members_of_returned_values(released):
    assert lost(released["returned"], surface.returned()) == []


def test_specs_sizes_properties_gaps_faults_and_rows(released):
    assert lost(released["specs"], surface.specs()) == []


def test_commands_and_flags(released):
    assert lost(released["flags"], surface.flags()) == []


@pytest.mark.slow
def test_exit_statuses_and_json_keys(released):
    assert lost(released["commands"], {line: surface.outcome(line) for line in released["commands"]}) == []


@pytest.mark.slow
def test_routes(released):
    assert lost(released["routes"], surface.routes()) == []


@pytest.mark.parametrize("name", ["safety.json", "liveness.json"])
def test_a_trace_shows_its_violation_again(released, name):
    saved = Trace.load(name)
    again = checkers.replay(name)[saved.finding.property]
    assert again.verdict == "violated"
    assert [step.event for step in again.trace.steps] == [step.event for step in saved.steps]
    assert (again.trace.finding.loop is None) == (name == "safety.json")


def test_a_finding_tells_faulty_code_from_correct_code(released):
    assert checkers.rerun("finding.json")[Trace.load("finding.json").finding.property].verdict == "violated"
    assert checkers.rerun("finding.json", "specs.checkpoint.reference.adapter:make").holds


def test_a_log_is_judged(released):
    result = checkers.validate("checkpoint.participant", "calls.jsonl")
    assert result.holds and result.to_json()["calls"] == Path("calls.jsonl").read_text().count('"reply"')
    assert checkers.validate("checkpoint.participant", "wrong.jsonl").verdict == "violated"


def test_a_checkpoint_is_restored_and_its_rollout_goes_on(released):
    with surface.serving() as (_, send):
        for operation, more in (("restore", files("checkpoint")), ("resume", {})):
            for server in ("verifier", "agent", "model"):
                send(server, f"{CONTROL}/{operation}", control("back", **more)).raise_for_status()
        assert send("agent", "/run", surface.task("saved-a1")).json()["reward"] == 1
        assert send("model", "/counts").json() == {}  # The model's reply came from the checkpoint.
