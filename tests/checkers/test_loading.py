"""Loading changes `sys.path` and `sys.modules`, so whatever imports a user's package runs in a process of its own."""

import sys

import pytest

from checkers import load
from tests.checkers.terminal import fencepost
from tests.docs.manual import shell

SPEC = """
from enum import Enum
import fsm

Phase = Enum("Phase", "OFF ON")
LAMP = fsm.Table("lamp", fsm.State(Phase.OFF), [fsm.Row("light", fsm.Own, Phase.OFF, Phase.ON)], final=Phase.ON)

@fsm.spec()
def lamp():
    return fsm.System([fsm.Instance("lamp", LAMP)])
"""
SECOND = SPEC + "\n@fsm.spec()\ndef other():\n    return lamp.system\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


@pytest.mark.parametrize(
    ("source", "causes"),
    [
        ("x = 1\ndef broken(:\n", ["mine.py:2", "syntax error"]),
        ("x = 1\nimport not_installed\n", ["No module named 'not_installed'", "mine.py:2"]),
        ("from fsm import Tabel\n", ["cannot import name 'Tabel'", "mine.py:1"]),
        ("raise SystemExit(0)\n", ["cannot load mine.py", "SystemExit"]),
        ("x = 1\n", ["mine.py has no spec", "@fsm.spec()"]),
        ("", ["mine.py has no spec"]),
        ("x = '\0'", ["mine.py", "null bytes"]),
        (SECOND, ["several specs (lamp, other)", "mine.py:lamp"]),
        (SPEC.replace("Phase.OFF, Phase.ON", "Phase.OFF, 'on'"), ["unknown phase 'on'", "mine.py:6"]),
        (SPEC.replace('"lamp", LAMP', '"lamp", LAMB'), ["cannot build lamp", "LAMB", "mine.py:10"]),
    ],
    ids=["syntax", "import", "name", "exit", "none", "empty", "binary", "several", "table", "build"],
)
def test_a_bad_file_gets_a_short_message_and_status_2(project, source, causes):
    (project / "mine.py").write_text(source)
    status, out, err = fencepost("check", "mine.py")
    assert (status, out) == (2, "")
    assert [cause for cause in causes if cause not in err] == [], err
    assert len(err.splitlines()) <= 4 and "Traceback" not in err and ":None" not in err


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("missing.py", "there is no such file"),
        ("mine.py:lamb", "did you mean 'lamp'"),
        ("mine.py:LAMP", "is a Table, not a spec"),
        ("no.such.module:spec", "No module named 'no'"),
        ("classic.tombston", "did you mean 'classic.tombstone'"),
    ],
)
def test_a_bad_reference_is_named(project, reference, cause):
    (project / "mine.py").write_text(SPEC)
    status, _, err = fencepost("check", reference)
    assert status == 2 and cause in err


def test_one_of_several_specs_can_be_named(project):
    (project / "mine.py").write_text(SECOND)
    status, out, _ = fencepost("check", "mine.py:other")
    assert status == 0 and out.startswith("other: proved")


def test_what_a_spec_file_prints_stays_out_of_the_json(project):
    (project / "mine.py").write_text("print('loading')\n" + SPEC)
    _, out, err = fencepost("check", "mine.py", "--json")
    assert out.startswith("{") and "loading" in err


@pytest.fixture(params=["package", "folder"])
def own_specs(request, tmp_path):
    """A project whose `specs/` even has a `classic/tombstone.py` of its own."""
    (tmp_path / "specs/classic").mkdir(parents=True)
    (tmp_path / "specs/parts.py").write_text(SPEC)
    for name in ("mine.py", "classic/tombstone.py"):
        (tmp_path / "specs" / name).write_text("from specs.parts import lamp\n")
    (tmp_path / "specs/classic/__init__.py").touch()
    if request.param == "package":
        (tmp_path / "specs/__init__.py").touch()
    return tmp_path


THEIRS = ["specs/mine.py", "specs.mine:lamp", "specs/classic/tombstone.py", "specs.classic.tombstone:lamp"]
OURS = ["classic.tombstone", "classic.lease_lock"]


@pytest.mark.slow
@pytest.mark.parametrize("order", [THEIRS + OURS + THEIRS, OURS + THEIRS + OURS], ids=["theirs first", "ours first"])
@pytest.mark.parametrize("python", ["python", "python -P"])  # as for a command, -P leaves the project off the path
def test_a_projects_own_specs_and_the_built_in_ones_both_load(own_specs, order, python):
    script = f"from checkers import load\nprint(*[load(name).name for name in {order}])\n"
    (own_specs / "both.py").write_text(script + "from specs.classic.tombstone import lamp\n")
    done = shell(f"{python} both.py", own_specs)
    assert done.stdout.split() == [name if name in OURS else "lamp" for name in order], done.stderr
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("command", ["fencepost", "python -m checkers"])
def test_the_command_never_shadows_a_projects_own_specs(own_specs, command):
    for reference in THEIRS + OURS[:1]:
        done = shell(f"{command} check {reference}", own_specs)
        assert done.returncode == 0 and done.stdout.startswith(reference if reference in OURS else "lamp"), done.stderr


@pytest.mark.slow
def test_pytest_never_shadows_a_projects_own_specs(own_specs):
    (own_specs / "test_mine.py").write_text(
        "from checkers import check, load\nfrom specs.mine import lamp\n\n"
        "def test_both():\n    assert check(lamp).holds and check(load('classic.tombstone')).holds\n"
    )
    done = shell("python -m pytest -q", own_specs)
    assert "1 passed" in done.stdout, done.stdout


def test_a_file_is_never_mistaken_for_another_of_the_same_module_name(tmp_path):
    for folder in ("old", "new"):
        (tmp_path / folder / "app").mkdir(parents=True)
        (tmp_path / folder / "app/__init__.py").touch()
        (tmp_path / folder / "app/mine.py").write_text(SPEC)
    done = shell(
        """python -c 'from checkers import load; load("old/app/mine.py"); load("new/app/mine.py")'""", tmp_path
    )
    assert "cannot load new/app/mine.py: its name, app.mine, is taken by" in done.stderr


@pytest.mark.parametrize(
    "reference", ["specs.checkpoint.commit:spec", "specs/checkpoint/commit.py", "/lib/specs/checkpoint/commit.py:spec"]
)
def test_a_built_in_spec_is_found_by_the_module_that_it_had_in_a_release(reference):
    assert load(reference).reference == "checkpoint.commit"
