"""The HTML report in a real browser, opened from a file."""

import shutil

import pytest

from checkers import check, load
from checkers.present.showing import show
from fsm.values import printable
from tests.fsm.draw.odd import TEXTS, odd_spec

pytestmark = pytest.mark.slow
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
RACE = load("classic.lease_lock").with_fault("no-fencing")


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("needs Chromium on PATH")
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=chromium, args=QUIET)
        yield launched
        launched.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page offline. It must ask for nothing but itself, and log no error."""
    page = browser.new_page(viewport={"width": 1280, "height": 900}, offline=True)
    path, requests, errors = tmp_path / "page.html", set(), []
    page.on("request", lambda request: requests.add(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))

    def opened(subject):
        path.write_text(show(subject, "html"), encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield opened
    page.close()
    assert (requests, errors) == ({path.as_uri()}, [])


def test_it_shows_verdicts_and_bounds(visit):
    text = visit(load("classic.coordinator_crash").set(managers=1)).inner_text("main")
    for part in ("proved", "managers=1, crashes=1", "budgets transactions=1", "weak fairness for coordinator"):
        assert part in text


@pytest.mark.parametrize("saved", [False, True], ids=["spec", "saved trace"])
def test_the_keys_step_through_a_counterexample(visit, saved):
    told = check(RACE).trace
    page = visit(told if saved else RACE)
    trace = page.locator(".trace").first
    assert trace.locator(".heads span").all_inner_texts() == ["worker1", "worker2", "lock", "store"]
    for key in ("Home", "ArrowLeft"):
        page.keyboard.press(key)
    assert trace.locator("output").inner_text() == "Step 0 of 7"
    assert trace.locator(".changed").count() == 0
    for step in told.steps:
        page.keyboard.press("ArrowRight")
        assert trace.locator(".detail q").all_inner_texts() == [move.row for move in step.moves]
        assert trace.locator(".current .note b").all_inner_texts() == [move.row for move in step.moves]
        assert trace.locator("dd.changed").all_inner_texts() == [f"{c.before} → {c.after}" for c in step.changes]
    for key in ("ArrowRight", "ArrowLeft"):
        page.keyboard.press(key)
    assert trace.locator("output").inner_text() == "Step 6 of 7"
    assert ("evolve(me, count=call.count)" in trace.locator(".detail").inner_text()) is not saved


def test_a_link_opens_a_goal_and_gives_it_the_keys(visit):
    page = visit(RACE)
    page.locator("tr", has_text="all-write").get_by_role("link").click()
    page.wait_for_selector(".trace:focus")
    page.keyboard.press("Home")
    assert page.locator("output").all_inner_texts() == ["Step 7 of 7", "Step 0 of 7"]


def test_the_filter_says_what_an_event_gets_in_a_phase(visit):
    rows = visit(load("classic.tombstone")).locator(".rows").last
    rows.get_by_label("Event").select_option(label="Rollback")
    rows.get_by_label("Phase").select_option(label="untouched")
    assert rows.locator("tbody tr:visible td:first-child").all_inner_texts() == ["leave tombstone"]
    assert not rows.locator(".none").is_visible()
    rows.get_by_label("Event").select_option(label="Prepare")
    rows.get_by_label("Phase").select_option(label="locked")
    assert rows.locator(".none").is_visible()


@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
def test_a_known_gap_with_odd_names_is_all_text(visit, text):
    page = visit(odd_spec(text))
    assert page.title() == printable(f"{text} spec")
    assert page.locator(".detail q").first.inner_text() == printable(f"{text} row")
    assert page.locator(".state h5").first.inner_text() == printable(f"{text} box")
    assert printable(f"Remedy: {text} remedy") in page.inner_text("details[open]")


def test_no_label_of_a_diagram_is_cut_off_or_covers_another(visit):
    page = visit([load(f"classic.{name}") for name in ("tombstone", "coordinator_crash", "lease_lock")])
    assert page.locator("svg").count() == 6
    for svg in page.locator("svg").all():
        frame, *labels = svg.evaluate("s => [s, ...s.querySelectorAll('text')].map(e => e.getBoundingClientRect())")
        for number, a in enumerate(labels):
            assert frame["left"] <= a["left"] and a["right"] <= frame["right"]
            assert frame["top"] <= a["top"] and a["bottom"] <= frame["bottom"]
            for b in labels[:number]:
                across = min(a["right"], b["right"]) - max(a["left"], b["left"])
                down = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
                assert across <= 0 or down <= 2
