"""`list`, `check` and `replay`, to the contract that scripts rely on."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from checkers import check, cli, load
from checkers.cli.check import with_ray_address
from checkers.cli.common import finish
from fsm import Trace

STORED = Path(__file__).parent / "fixtures" / "trace-format-1.json"
FAULTY = ["check", "classic.two_phase", "--fault", "commits-early"]


@pytest.fixture
def run(capsys, monkeypatch):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["fencepost", *map(str, arguments)])
        monkeypatch.setattr(cli, "tune_process", lambda: None)
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_list(run):
    status, out, _ = run("list", "--json")
    entry = next(entry for entry in json.loads(out) if entry["name"] == "classic.two_phase")
    assert (status, entry["parameters"], entry["faults"]) == (0, {"managers": 3}, ["commits-early"])
    assert entry["properties"] == ["consistent", "can-commit", "can-abort"]


def test_check_holds_is_violated_or_is_inconclusive(run):
    status, out, _ = run("check", "classic.two_phase", "--no-reduce", "--json")
    document = json.loads(out)
    assert (status, *map(document.get, ["verdict", "exhaustive", "states", "depth", "trace"])) == (
        0,
        "holds",
        True,
        288,
        10,
        None,
    )
    status, out, _ = run(*FAULTY, "--json")
    assert (status, json.loads(out)["verdict"], len(json.loads(out)["trace"])) == (1, "violated", 3)
    for limit in (["--max-states", 10], ["--max-memory", "1M"]):
        status, out, _ = run("check", "classic.two_phase", *limit, "--json")
        assert (status, json.loads(out)["verdict"], json.loads(out)["exhaustive"]) == (3, "inconclusive", False)


@pytest.mark.slow
def test_in_a_group_a_violation_outranks_a_limit_and_options_apply_where_they_fit(run):
    status, out, _ = run("check", "classic", "--fault", "commits-early", "--set", "managers=2", "--json")
    assert (status, [each["spec"] for each in json.loads(out) if each["verdict"] == "violated"]) == (
        1,
        ["classic.two_phase"],
    )
    spec = load("classic.two_phase")
    with pytest.raises(typer.Exit) as stop:
        finish([check(spec, max_states=1), check(spec.with_fault("commits-early")), check(spec)], as_json=False)
    assert stop.value.exit_code == 1


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["classic.two_fase"], "'classic.two_phase'"),
        (["classic.two_phase", "--set", "manager=2"], "'managers'"),
        (["classic.two_phase", "--set", "managers=many"], "type int"),
        (["classic.two_phase", "--fault", "commit-early"], "'commits-early'"),
        (["classic.two_phase", "--max-memory", "lots"], "500M"),
    ],
)
def test_a_mistake_gets_one_line(run, arguments, hint):
    status, out, err = run("check", *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert hint in err


def test_a_saved_trace_replays_until_it_no_longer_fits(run, tmp_path):
    run(*FAULTY, "--trace", tmp_path / "t.json")
    status, out, _ = run("replay", tmp_path / "t.json")
    assert (status, "Violated: consistent" in out) == (1, True)
    status, _, err = run("replay", tmp_path / "t.json", "--spec", "classic.two_phase")
    assert (status, "no longer fits at step" in err) == (2, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_trace_of_format_1_opens_however_it_was_saved(run, tmp_path, encoding):
    (tmp_path / "t.json").write_text(STORED.read_text(), encoding, newline="\r\n")
    assert Trace.load(tmp_path / "t.json").to_json() == Trace.load(STORED).to_json()
    assert json.loads(json.dumps(Trace.load(STORED).to_json())) == json.loads(STORED.read_text())
    assert run("replay", tmp_path / "t.json")[0] == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ("[]", "no format version"),
        ('{"format": 9}', "format 9"),
        ('{"format": 1}', "spec"),
    ],
    ids=["empty", "deep", "list", "newer", "bare"],
)
def test_a_file_that_is_no_trace_is_refused(run, tmp_path, text, cause):
    (tmp_path / "t.json").write_text(text)
    status, _, err = run("replay", tmp_path / "t.json")
    assert (status, cause in err) == (2, True)


def test_the_address_after_ray_is_optional():
    assert with_ray_address(["check", "--ray", "a.py:b"]) == ["check", "--ray=local", "a.py:b"]
    assert with_ray_address(["check", "--ray"]) == ["check", "--ray=local"]
    assert with_ray_address(["--ray", "head:6379"]) == ["--ray", "head:6379"]


@pytest.mark.slow
@pytest.mark.parametrize(("arguments", "status"), [(FAULTY[:2], 0), ([*FAULTY, "--json"], 1), (["check", "nope"], 2)])
def test_a_closed_pipe_does_not_change_the_status(arguments, status):
    with subprocess.Popen([sys.executable, "-m", "checkers", *arguments], stdout=-1, stderr=-1) as process:
        process.stdout.close()
        process.stderr.close()
    assert process.returncode == status


def test_help_imports_nothing_heavy():
    code = (
        "import sys, checkers.cli, fsm; sys.exit(len({'numpy', 'scipy', 'hypothesis', 'specs'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.slow
def test_a_long_run_shows_progress_and_ctrl_c_is_inconclusive():
    arguments = ["check", "classic.two_phase", "--set", "managers=12", "--no-reduce", "--json"]
    with subprocess.Popen([sys.executable, "-m", "checkers", *arguments], stdout=-1, stderr=-1, text=True) as process:
        progress = process.stderr.readline()
        process.send_signal(signal.SIGINT)
        document = json.loads(process.stdout.read())
    assert "states, depth" in progress
    assert (process.returncode, document["verdict"], document["states"] > 1000) == (3, "inconclusive", True)
