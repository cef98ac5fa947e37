import re

import pytest

from tests.docs.manual import DOCS, follow, shell

ROOT = DOCS.parent
README = ROOT / "README.md"
PYTHON = re.compile(r"^```python\n(.*?)^```$", re.M | re.S)


@pytest.mark.parametrize("page", [README, DOCS / "toolkit.md", DOCS / "running.md"], ids=lambda page: page.name)
def test_the_python_runs(page, tmp_path):
    code = "\n\n".join(PYTHON.findall(page.read_text("utf-8")))
    (tmp_path / "page.py").write_text(code)
    done = shell("python page.py", tmp_path)
    assert ("assert" in code, done.returncode) == (True, 0), done.stderr


def test_the_readme_shows_the_race_as_it_prints(tmp_path):
    page = PYTHON.sub("", README.read_text("utf-8"))
    (tmp_path / "README.md").write_text(
        page.replace("\n  participant.checkpoint_id", "...\n  participant.checkpoint_id")
    )
    assert follow(tmp_path / "README.md", tmp_path) == 1


def test_the_readmes_falsifying_example_fails_as_shown(tmp_path):
    page = README.read_text("utf-8")
    error, example = re.search(r"^```text\n(AssertionError.*?\n)(.*?)^```$", page, re.M | re.S).groups()
    (tmp_path / "page.py").write_text("\n".join([*PYTHON.findall(page), example]))
    assert shell("python page.py", tmp_path).stderr.endswith(error)


def test_no_page_passes_400_lines():
    assert [page.name for page in DOCS.rglob("*.md") if len(page.read_text("utf-8").splitlines()) > 400] == []


def test_no_race_or_hole_is_named_by_a_label():
    """A label is R or H with a number. A race goes by the name of its fault, and a hole by that of its gap."""
    sources = [path for package in ("fsm", "specs", "checkers") for path in (ROOT / package).rglob("*.py")]
    texts = {path: path.read_text("utf-8") for path in [README, *DOCS.rglob("*.md"), *sources]}
    for path in (ROOT / "tests").rglob("test_*.py"):
        names = re.findall(r"def (test_\w+)", path.read_text("utf-8"))
        texts[path] = " ".join([path.stem, *names]).replace("_", " ").upper()
    labels = {path.relative_to(ROOT).as_posix(): re.findall(r"\b[RH]\d\d?\b", text) for path, text in texts.items()}
    assert {path: found for path, found in labels.items() if found} == {}


def test_every_anchor_is_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
        return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

    for page in [README, *DOCS.rglob("*.md")]:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#([^)\s]+)\)", page.read_text("utf-8")):
            assert anchor in anchors(page.parent / (target or page.name)), f"{page.name} links to {target}#{anchor}"


def test_every_link_leads_somewhere_and_every_page_is_linked():
    linked = {
        (page.parent / target).resolve()
        for page in [README, *DOCS.rglob("*.md")]
        for target in re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text("utf-8"))
    }
    assert [path for path in linked if not path.exists()] == []
    assert set(DOCS.rglob("*.md")) - linked == set()
