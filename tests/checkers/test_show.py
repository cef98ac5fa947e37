import re
from enum import Enum

import pytest
from attrs import evolve

import fsm
from checkers import check, load, show
from fsm.traces.trace import Finding
from fsm.values import AS_WRITTEN
from tests.checkers.terminal import fencepost
from tests.docs.manual import shell
from tests.fsm.draw.odd import Box, odd_trace


@pytest.fixture
def race(tmp_path):
    check(load("classic.lease_lock").with_fault("no-fencing")).trace.save(tmp_path / "race.json")
    return tmp_path / "race.json"


@pytest.mark.parametrize("form", ["table", "markdown", "mermaid", "dot", "html"])
def test_each_format_names_the_rows_and_can_go_to_a_file(form, tmp_path):
    status, out, _ = fencepost("show", "classic.tombstone", "--format", form)
    assert status == 0 and "leave tombstone" in out
    assert fencepost("show", "classic.tombstone", "--format", form, "--output", tmp_path / "out")[:2] == (0, "")
    assert (tmp_path / "out").read_text("utf-8") == out


@pytest.mark.parametrize("form", ["table", "markdown", "mermaid", "html"])
def test_a_saved_trace_is_drawn_without_its_spec(form, race):
    race.write_text(race.read_text().replace("classic.lease_lock", "gone.py"))
    status, out, _ = fencepost("show", race, "--format", form)
    assert status == 0 and "no-lost-update" in out and "got token" in out


def test_sizes_and_faults_apply():
    out = fencepost("show", "classic.lease_lock", "--set", "workers=3", "--fault", "no-fencing")[1]
    assert out.startswith("classic.lease_lock (workers=3) with no-fencing")
    assert "call.token < me.token" not in out
    assert "call.token < me.token" in fencepost("show", "classic.lease_lock")[1]


@pytest.mark.parametrize("form", ["table", "markdown", "mermaid", "dot", "html"])
def test_tables_that_share_a_name_say_who_uses_them(form):
    out = show([load(f"classic.{name}") for name in ("lease_lock", "tombstone", "peterson")], form)
    titles = [
        "store (in classic.lease_lock)",
        "store (in classic.tombstone)",
        "lock (in is-a-lock of classic.peterson)",
    ]
    assert [title for title in titles if title not in out] == []
    assert "worker (in" not in out


def test_tables_that_share_their_users_too_are_numbered():
    spec = load("classic.lease_lock")
    out = show([spec, spec.with_fault("no-fencing")], table="store")
    assert re.findall(r"Table (.*?)\. ", out) == ["store (in classic.lease_lock)", "store (in classic.lease_lock) 2"]


@pytest.mark.parametrize(("phase", "rows"), [("ab", ["ab"]), ("AB", ["AB"]), ("Ab", ["ab", "AB"])])
def test_a_phase_is_matched_exactly_before_case_is_ignored(phase, rows):
    AS_WRITTEN.add(phases := Enum("Phase", ["ab", "AB"]))
    table = fsm.Table("box", Box(phases.ab), [fsm.Row(each.name, fsm.Own, each) for each in phases])
    out = show(fsm.System([fsm.Instance("box", table)]), phase=phase)
    assert [line.split()[0] for line in out.splitlines()[4:]] == rows


def test_a_loop_that_starves_nobody_says_so_in_each_format():
    trace = evolve(odd_trace("x"), finding=Finding("violation", "live", "It ends.", loop=0))
    assert [form for form in ("table", "mermaid", "html") if "nobody" not in show(trace, form)] == []


def test_what_an_event_gets_in_a_phase():
    out = fencepost("show", "classic.tombstone", "--event", "Rollback", "--phase", "LOCKED")[1]
    assert [line.split("  ")[0] for line in out.splitlines()[4:]] == ["roll back"]
    assert "No row matches." in fencepost("show", "classic.tombstone", "--event", "Prepare", "--phase", "locked")[1]


def test_a_page_whose_search_was_cut_short_says_so():
    out = fencepost("show", "classic.two_phase", "--format", "html", "--max-states", 10)[1]
    assert "INCONCLUSIVE" in out and "proved" not in out and ">holds<" not in out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["classic.tombstone", "--format", "svg"], "unknown format 'svg'"),
        (["classic.tombstone", "--event", "Comit"], "did you mean 'Commit'"),
        (["classic.tombstone", "--table", "stor"], "did you mean 'store'"),
        (["classic.tombstone", "--phase", "LOKED"], "did you mean 'locked'"),
        (["classic.tombstone", "--fix", "nothing"], "unknown known gap"),
        (["classic.tombstone", "--format", "dot", "--phase", "locked"], "a diagram shows a whole table"),
        (["classic.tombstone", "--max-states", 5], "runs a search"),
        (["classic.tombstone", "--output", "no/such/folder"], "no/such/folder"),
        (["missing.json"], "cannot read missing.json"),
        (["race.json", "--format", "dot"], "no DOT form"),
        (["race.json", "--set", "workers=3"], "carries its own sizes"),
        (["race.json", "--table", "lock"], "a trace has no table"),
    ],
)
def test_bad_usage_is_named(arguments, cause, race, monkeypatch):
    monkeypatch.chdir(race.parent)
    status, out, err = fencepost("show", *arguments)
    assert (status, out) == (2, "") and cause in err and "Traceback" not in err


def test_the_output_is_utf8_whatever_the_locale(race):
    done = shell("PYTHONIOENCODING=ascii fencepost show race.json --format mermaid", race.parent)
    assert done.returncode == 0 and "phase idle → holding" in done.stdout, done.stderr


def test_the_page_of_a_group_warns_of_a_row_that_no_spec_fired():
    rows = [fsm.Row("never", fsm.Own, when=lambda *_: False)]
    table = fsm.Table("box", Box(next(iter(Enum("Phase", ["a"])))), rows, final=fsm.ANY)
    specs = [fsm.Spec(name, lambda: fsm.System([fsm.Instance("box", table)], shares_tables=True)) for name in "xy"]
    assert "never fired: box: never" in show(specs, "html")
