import pytest

from tests.docs.manual import DOCS, follow, shell


@pytest.mark.slow
def test_the_tutorial_works_as_written_and_passes_mypy(tmp_path):
    assert follow(DOCS / "tutorial.md", tmp_path) == 10
    assert "no-lost-update" in (tmp_path / "lock.html").read_text("utf-8")
    typed = shell("mypy --strict lock.py test_lock.py", tmp_path)
    assert typed.returncode == 0, typed.stdout

    source = (tmp_path / "lock.py").read_text("utf-8")
    (tmp_path / "lock.py").write_text(source.replace("call.token < me.token", "call.token < me.tokn"), "utf-8")
    assert '"Node" has no attribute "tokn"' in shell("mypy --strict lock.py", tmp_path).stdout


@pytest.mark.slow
def test_the_page_on_reading_works_as_written(tmp_path):
    assert follow(DOCS / "reading.md", tmp_path) == 6


def test_a_page_that_shows_the_wrong_output_fails(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```console\n$ echo one\ntwo\n```\n")
    with pytest.raises(AssertionError, match="but the page shows"):
        follow(page, tmp_path)


def test_the_page_for_those_who_know_tla_works_as_written(tmp_path):
    assert follow(DOCS / "tla.md", tmp_path) == 2
