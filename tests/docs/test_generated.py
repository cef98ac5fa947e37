import pytest

from checkers import load
from checkers.core.loading import load_all
from docs.generate import DOCS, declared_tables, gap_pages, reference_pages
from tests.fsm.draw.odd import odd_spec

STALE = "stale; run: python docs/generate.py"


def test_the_reference_pages_are_fresh():
    written = {f"reference/{path.name}": path.read_text("utf-8") for path in (DOCS / "reference").glob("*.md")}
    assert written == reference_pages(load_all("checkpoint"), declared_tables()), STALE


@pytest.mark.slow
def test_the_pages_of_gaps_are_fresh():
    paths = [DOCS / "gaps.md", *DOCS.glob("gaps/*.md")]
    written = {path.relative_to(DOCS).as_posix(): path.read_text("utf-8") for path in paths}
    assert written == gap_pages(load_all("checkpoint")), STALE


def test_a_changed_row_changes_its_page_only():
    spec = load("classic.lease_lock")
    before, after = reference_pages([spec]), reference_pages([spec.with_fault("no-fencing")])
    assert [name for name in before if before[name] != after[name]] == ["reference/store.md"]


def test_a_gap_is_told_with_its_trace_edits_and_command():
    pages = gap_pages([odd_spec("x")])
    for part in ("**Because.** x because", "**Remedy.** x remedy", "(gaps/x gap.md)"):
        assert part in pages["gaps.md"]
    for part in ("Known gap: x gap", "| x table | drop | x row |", "fencepost check 'x spec' --fix 'x gap'"):
        assert part in pages["gaps/x gap.md"]


def test_a_page_shows_the_declared_table_and_how_a_spec_differs_from_it():
    spec = load("classic.lease_lock")
    page = reference_pages([spec.with_fault("no-fencing")], spec.system.tables)["reference/store.md"]
    assert "| fence | Read, Write |" in page and "Left out: fence." in page
