import re

import pytest

from checkers import load
from checkers.core.loading import load_all
from docs.generate import DOCS, declared_tables, gap_pages, gap_summaries, list_of_gaps, reference_pages
from fsm import FencepostError
from tests.fsm.draw.odd import odd_spec

STALE = "stale; run: python docs/generate.py"


def test_the_reference_pages_are_fresh():
    written = {f"reference/{path.name}": path.read_text("utf-8") for path in (DOCS / "reference").glob("*.md")}
    assert written == reference_pages(load_all("checkpoint"), declared_tables()), STALE


@pytest.mark.slow
def test_the_pages_of_gaps_are_fresh():
    written = {f"gaps/{path.name}": path.read_text("utf-8") for path in DOCS.glob("gaps/*.md")}
    assert written == gap_pages(load_all("checkpoint")), STALE


def test_the_list_of_gaps_is_fresh_and_fits_two_screens():
    page = (DOCS / "gaps.md").read_text("utf-8")
    assert page == list_of_gaps(load_all("checkpoint"), gap_summaries()), STALE
    assert len(page.splitlines()) <= 90 and len(page.split()) <= 1000


def test_the_list_has_each_gap_once_with_the_command_for_its_kind_of_code():
    adapters = {"checkpoint.session": "AGENT", "checkpoint.recovery": "AGENT", "checkpoint.crash": "CONTROLLER"}
    specs = load_all("checkpoint")
    wanted = [(adapters.get(spec.name, "PARTICIPANT"), name) for spec in specs for name in spec.system.gap_names]
    shown = re.findall(r"`fencepost conform (\w+) --fix ([\w-]+)`", (DOCS / "gaps.md").read_text("utf-8"))
    assert sorted(shown) == sorted(wanted)


def test_a_gap_without_a_summary_is_refused_and_so_is_a_summary_without_a_gap():
    summaries = gap_summaries()
    summaries["closed-long-ago"] = summaries.pop("abort-is-final")
    with pytest.raises(FencepostError, match=r"abort-is-final.*closed-long-ago"):
        list_of_gaps(load_all("checkpoint"), summaries)


def test_a_changed_row_changes_its_page_only():
    spec = load("classic.lease_lock")
    before, after = reference_pages([spec]), reference_pages([spec.with_fault("no-fencing")])
    assert [name for name in before if before[name] != after[name]] == ["reference/store.md"]


def test_a_gap_is_told_with_its_trace_edits_and_command():
    pages = gap_pages([odd_spec("x")])
    for part in ("**Because.** x because", "**Remedy.** x remedy"):
        assert part in pages["gaps/x gap.md"]
    for part in ("Known gap: x gap", "| x table | drop | x row |", "fencepost check 'x spec' --fix 'x gap'"):
        assert part in pages["gaps/x gap.md"]


def test_a_page_shows_the_declared_table_and_how_a_spec_differs_from_it():
    spec = load("classic.lease_lock")
    page = reference_pages([spec.with_fault("no-fencing")], spec.system.tables)["reference/store.md"]
    assert "| fence | Read, Write |" in page and "Left out: fence." in page
