"""Searches that cannot end, and what a spec or the surroundings may do to the process."""

import asyncio
import json
import os
import pty
import re
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import suppress

import pytest
from attrs import evolve

import fsm
from checkers import check
from checkers.search import growth
from fsm import Always, Channel, Own, Row, System
from tests.checkers.small import A, B, Go, add, below, machine
from tests.checkers.terminal import fencepost

EFFECTS = {
    "counter": add,
    "down": lambda s, e: evolve(s, n=s.n - 1),
    "log": lambda s, e: evolve(s, n=(*(s.n or ()), Go())),
    "text": lambda s, e: evolve(s, n=f"{s.n}x"),
    "nest": lambda s, e: evolve(s, n=(s,)),
}


@fsm.spec()
def endless(how: str = "counter"):
    if how == "channel":
        a, b = machine("a", Row("again", Own, send=Go())), machine("b", Row("take", Go))
        return System([a, b, Channel(a, b)])
    if how == "grid":
        return System([machine(name, Row("step", Own, then=add)) for name in "mxyz"])
    return System([machine("m", Row("step", Own, then=EFFECTS[how])), machine("flag", Row("set", Own, A, B))])


@fsm.spec()
def rude(does: str = "print"):
    def act(world):
        if does == "exit":
            sys.exit(0)
        if does == "cancel":
            raise asyncio.CancelledError
        print("noise")
        os.write(1, b"more noise\n") if does == "write" else None
        return world["m"].n < 2

    return System([machine("m", Row("step", Own, when=below(3), then=add))], [Always("low", "", act)])


@fsm.spec()
def leaves():
    sys.exit()


def command(*arguments):
    return subprocess.Popen([sys.executable, "-m", "checkers", *arguments], stdout=-1, stderr=-1, text=True)


@pytest.mark.parametrize("how", [*EFFECTS, "channel"])
def test_what_grows_is_named_while_the_search_runs_and_at_its_limit(how, monkeypatch, caplog):
    monkeypatch.setattr(growth, "PATIENCE", 0)
    monkeypatch.setattr("checkers.search.engine.PAUSES", 0)
    result = check(endless.set(how=how), max_states=60)
    subject = "the channel a -> b" if how == "channel" else "m.n"
    assert result.verdict == "inconclusive"
    for lines in (result.notes[1:], caplog.messages):
        assert [line.partition(" keeps growing")[0] for line in lines] == [subject]


def test_endless_nesting_is_cut_short():
    result = check(endless.set(how="nest"))
    assert result.verdict == "inconclusive" and "nested too deeply" in result.notes[0] and "m.n" in result.notes[1]


def test_what_has_stopped_growing_is_not_named():
    first = machine("first", Row("count", Own, A, when=below(20), then=add), Row("on", Own, A, B, unless=below(20)))
    second = machine("second", Row("count", Own, then=add))
    notes = check(System([first, second]), max_states=1500).notes
    assert [note.split()[0] for note in notes[1:]] == ["second.n"]


def measured(*options):
    """The exit status, the output and the peak MiB of a check that may use 150."""
    # From a small parent, since a child's peak starts at the size of whoever forked it.
    measure = (
        "import os, subprocess as s, sys; _, end, use = os.wait4(s.Popen(sys.argv[1:]).pid, 0); print(end >> 8, use[2])"
    )
    arguments = ["-m", "checkers", "check", *options, "--max-memory", "150M"]
    lines = subprocess.check_output([sys.executable, "-c", measure, sys.executable, *arguments], text=True).splitlines()
    status, peak = map(int, lines[-1].split())
    return status, "".join(lines), peak / 1024


@pytest.mark.slow
@pytest.mark.parametrize("how", ["counter", "log", "grid", "channel"])
def test_the_memory_limit_holds_within_a_tenth(how):
    status, output, peak = measured(f"{__file__}:endless", "--set", f"how={how}")
    assert status == 3 and "memory limit of 150 MiB" in output and 100 < peak < 165


@pytest.mark.slow
def test_sigterm_gives_the_partial_result():
    with command("check", f"{__file__}:endless", "--json") as process:
        assert "m.n keeps growing" in process.stderr.readline()
        process.send_signal(signal.SIGTERM)
        result = json.loads(process.communicate()[0])
    assert (process.returncode, result["verdict"], result["interrupted"]) == (3, "inconclusive", True)
    assert result["states"] > 100


def test_a_terminal_is_left_with_the_hint_on_growth_once():
    hurried = (
        "import itertools, types; from checkers.cli import console, main; from checkers.search import engine, growth\n"
        "console.time = types.SimpleNamespace(monotonic=itertools.count().__next__)\n"
        "engine.PAUSES = growth.PATIENCE = 0; main()"
    )
    line = [sys.executable, "-c", hurried, "check", f"{__file__}:endless", "--max-states", "60"]
    (ours, theirs), written = pty.openpty(), b""
    with subprocess.Popen(line, stdout=theirs, stderr=theirs, env={**os.environ, "TERM": "xterm"}), suppress(OSError):
        os.close(theirs)
        while more := os.read(ours, 4096):
            written += more
    os.close(ours)
    screen = [""]
    for piece in re.split(r"(\n|\x1b\[1A|\x1b\[2K)", written.decode()):  # a new line, up, and erase
        screen[-1:] = {"\n": [screen[-1], ""], "\x1b[1A": [], "\x1b[2K": [""]}.get(piece, [screen[-1] + piece])
    assert "".join(screen).count("keeps growing") == 1 < written.count(b"keeps growing")


@pytest.mark.parametrize("name", ["check", "explore"])
def test_a_specs_prints_go_to_standard_error(name):
    status, out, err = fencepost(name, f"{__file__}:rude", "--json")
    assert (status, json.loads(out)["verdict"]) == (1, "violated") and "noise" in err
    assert "noise" not in fencepost("show", f"{__file__}:rude", "--format", "html")[1]


def test_so_does_what_it_writes_to_the_descriptor():
    with command("check", f"{__file__}:rude", "--set", "does=write", "--json") as process:
        out, err = process.communicate()
    assert json.loads(out)["verdict"] == "violated" and "more noise" in err


@pytest.mark.parametrize("name", ["check", "explore", "mutate", "step"])
@pytest.mark.parametrize("spec", [["leaves"], ["rude", "--set", "does=exit"], ["rude", "--set", "does=cancel"]])
def test_a_spec_cannot_choose_the_exit_status(name, spec):
    status, _, err = fencepost(name, f"{__file__}:{spec[0]}", *spec[1:])
    assert status == 2 and "test_limits.py:" in err


def test_a_place_for_the_trace_is_checked_before_the_search(tmp_path):
    for path in (tmp_path, tmp_path / "no" / "such.json"):
        status, out, err = fencepost("check", f"{__file__}:rude", "--trace", path)
        assert (status, out) == (2, "") and "cannot write" in err and "noise" not in err
    assert fencepost("check", "classic.two_phase", "--trace", tmp_path / "none.json")[0] == 0
    assert list(tmp_path.iterdir()) == []


def test_an_input_is_never_overwritten(tmp_path):
    spec, log, trace = tmp_path / "spec.py", tmp_path / "calls.jsonl", tmp_path / "trace.json"
    spec.write_text("from tests.checkers.test_limits import rude")
    log.write_text("{}")
    (tmp_path / "soft.json").symlink_to(spec)
    (tmp_path / "hard.json").hardlink_to(spec)
    fencepost("check", spec, "--trace", trace)
    before = {path: path.read_bytes() for path in (spec, log, trace)}
    for arguments in (
        *(["check", spec, "--trace", tmp_path / name] for name in ("spec.py", "soft.json", "hard.json")),
        ["explore", spec, "--trace", spec],
        ["validate", "checkpoint", log, "--trace", log],
        ["conform", f"{spec}:make", "--replay", trace, "--trace", trace],
        ["show", trace, "--output", trace],
    ):
        status, _, err = fencepost(*arguments)
        assert status == 2 and "would be overwritten" in err
    assert before == {path: path.read_bytes() for path in before}


@pytest.mark.parametrize(
    "workers_fail",
    [None, *(pytest.param(when, marks=pytest.mark.slow) for when in ("soon", "before all jobs are handed out"))],
)
@pytest.mark.slow
def test_a_group_gives_the_same_results_on_several_cores(workers_fail, monkeypatch):
    def results(cores):
        monkeypatch.setattr("checkers.core.resources.cores", lambda: cores)
        return fencepost("check", "classic", "--fault", "no-fencing", "--json")

    if workers_fail:
        monkeypatch.setattr("checkers.core.workers._begin", lambda job: os._exit(1))
    if workers_fail == "before all jobs are handed out":
        submit = ProcessPoolExecutor.submit
        monkeypatch.setattr(ProcessPoolExecutor, "submit", lambda *job: wait([submit(*job)]).done.pop())
    alone = results(1)
    assert alone[0] == 1 and results(3)[:2] == alone[:2]


@pytest.mark.parametrize("option", [("--fault", "no-tombstone"), ("--set", "workers=3")])
def test_an_option_for_a_spec_that_only_leaves_out_is_refused(option):
    assert fencepost("check", "classic", "--only", "atomic", *option)[0] == 2


@pytest.mark.slow
def test_a_group_saves_its_shortest_counterexample(tmp_path):
    fencepost("check", "classic", "--fault", "no-fencing", "--fault", "commits-early", "--trace", tmp_path / "t.json")
    assert len(fsm.Trace.load(tmp_path / "t.json").steps) == 3
