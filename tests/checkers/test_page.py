"""The HTML report in a real browser, opened from a file, on a laptop's screen and on a phone's."""

import shutil
from functools import cache
from pathlib import Path

import pytest

from checkers import check
from fsm.values import printable
from tests.checkers.pages import LARGE, LONE, PAGES, RACE, SOUND
from tests.fsm.draw.odd import TEXTS

pytestmark = pytest.mark.slow
api = pytest.importorskip("playwright.sync_api")
expect = api.expect
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
SCREENS = {"laptop": {"width": 1366, "height": 768}, "phone": {"width": 375, "height": 667}}
MEASURE = Path(__file__).with_name("measure.js").read_text(encoding="utf-8")
one_screen = pytest.mark.parametrize("tab", ["laptop"], indirect=True)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("needs Chromium on PATH")
    with api.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=chromium, args=QUIET)
        yield launched
        launched.close()


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    @cache
    def built(name):
        path = tmp_path_factory.mktemp("page") / "page.html"
        path.write_text(PAGES[name](), encoding="utf-8")
        return path.as_uri()

    return built


@pytest.fixture(scope="module")
def tabs(browser):
    return cache(lambda screen: browser.new_page(viewport=SCREENS[screen], offline=True))


@pytest.fixture(params=SCREENS)
def tab(tabs, request):
    return tabs(request.param)


@pytest.fixture
def visit(tab, address):
    """Opens a page offline. It must ask for nothing but itself, log no error, and not scroll sideways."""
    visited, requests, errors = set(), set(), []
    listeners = {
        "request": lambda request: requests.add(request.url),
        "pageerror": lambda error: errors.append(error),
        "console": lambda message: errors.append(message.text),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def opened(name, fragment=""):
        visited.add(address(name))
        if tab.url.startswith(address(name)):
            tab.goto("about:blank")  # or it would only scroll
        tab.goto(address(name) + fragment)
        assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
        return tab

    yield opened
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert (requests, errors) == (visited, [])


def measure(page, name):
    return page.evaluate(f"{MEASURE}.{name}()")


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    return page


def in_view(locator):
    expect(locator).to_be_in_viewport(ratio=0.99)


def fragment_of(page):
    """Asks the page itself: `page.url` is the driver's copy, which can lag behind on a busy machine."""
    return page.evaluate("location.hash")


def follow(page, name):
    """Clicks the link of a property. The page hears of its new address, and scrolls, only after the click is over."""
    page.locator("tr", has_text=name).get_by_role("link").click()
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")


def row_names(page):
    return page.locator(".rows").last.locator("tbody tr:visible td:first-child")


@one_screen
def test_it_shows_verdicts_and_bounds(visit):
    text = visit("sound").inner_text("main")
    for part in ("proved", "managers=1, crashes=1", "budgets transactions=1", "weak fairness for coordinator"):
        assert part in text


def test_a_group_leads_with_its_worst_verdict_and_keeps_it_in_view(visit):
    colours = set()
    for name, says, first in [
        ("sound", "All 2 specs hold", SOUND),
        ("cut", "INCONCLUSIVE: 1 of 2 specs", LARGE),
        ("broken", "VIOLATED: 1 of 4 specs, 1 inconclusive", RACE),
    ]:
        page = visit(name)
        assert page.inner_text("main").startswith(says)
        assert page.locator("td a").first.inner_text() == page.locator("h1[id]").first.inner_text() == first.name
        page.get_by_role("link", name=SOUND.name, exact=True).click()
        in_view(page.get_by_role("heading", name=SOUND.name, exact=True))
        in_view(page.locator("header"))
        colours.add(page.locator("header").evaluate("banner => getComputedStyle(banner).backgroundColor"))
    assert len(colours) == 3


def test_the_flaws_come_first_and_the_banner_names_them(visit):
    page = visit("order")
    verdicts = page.locator("td .verdict")
    assert verdicts.all_inner_texts() == ["NOT REACHED", *["VIOLATED"] * 3, *["reached"] * 6]
    in_view(verdicts.first)
    banner = page.locator("header")
    assert banner.inner_text().startswith("VIOLATED: 4 of 10 properties — state archived not reached; no ")
    banner.get_by_role("link", name="no trap in").click()
    in_view(page.locator(".finding", has_text="no trap in"))
    assert f"1 inconclusive — violated: {RACE.name}" in visit("broken").inner_text("header")


def test_a_sentence_that_does_not_hold_is_marked_as_asked_for(visit):
    assert "Asked for: Some triggers lead to state 'archived'." in visit("order").locator("tr").nth(1).inner_text()
    assert "Asked for: Every accepted write counts." in visit("saved race").inner_text(".finding")
    assert "Asked for: odd sentence" in visit("broken").locator("table").nth(1).inner_text()


@one_screen
def test_a_pair_of_backticks_is_code_and_all_else_stays_text(visit):
    assert visit("order").locator("code").all_text_contents() == ["checkers.adopt(machine, attributes=[])", "final"]
    for name in ("ticks", "saved ticks"):
        page = visit(name)
        assert "Call <b>f</b>(x) <i>now</i>." in page.inner_text("main")
        assert page.locator("code").all_inner_texts() == ["<b>f</b>(x)"]
    assert LONE in page.inner_text("main")


@one_screen
def test_steps_that_break_two_properties_are_drawn_once(visit):
    page = visit("order")
    assert page.locator("details[open] .trace").count() == 2
    follow(page, "no-deadlock")
    expect(page.locator(".trace:focus .verdict")).to_contain_text(["no dead end in", "no-deadlock"])


def test_a_link_leaves_the_heading_of_a_trace_below_the_banner(visit):
    page = visit("order")
    for name in ("no dead end in", "no dead end in", "state cart"):  # the second click leaves the address as it is
        follow(page, name)
        heading = page.locator("details:has(.trace:focus) summary", has_text=name).bounding_box()
        assert heading["y"] >= page.locator("header").bounding_box()["height"]


def test_a_group_links_to_each_spec_violation_and_known_gap(visit):
    page = visit("broken")
    specs, gaps = (page.locator("table").nth(n).get_by_role("link") for n in (0, 1))
    assert specs.all_inner_texts() == [RACE.name, "no-lost-update", LARGE.name, SOUND.name, "odd spec"]
    assert gaps.all_inner_texts() == ["odd gap", "odd spec"]
    for link, says in (specs.nth(1), "Violated: no-lost-update"), (gaps.first, "Known gap: odd gap"):
        link.click()
        in_view(page.locator(".finding", has_text=says))


def test_tables_that_share_a_name_have_links_and_titles_of_their_own(visit):
    page = visit("broken")
    for title in ("store (in classic.tombstone)", "store (in classic.lease_lock)"):
        page.get_by_role("link", name=title).click()
        in_view(page.get_by_role("heading", name=f"Table {title}"))


@pytest.mark.parametrize(("name", "diagrams"), [("deployment", 3), ("long names", 1), ("broken", 6)])
def test_every_label_of_a_diagram_is_legible_as_the_page_opens(visit, name, diagrams):
    page = visit(name)
    assert page.locator("svg").count() == diagrams
    assert measure(page, "badLabels") == []


def test_a_large_diagram_opens_on_its_phases_and_zooms_out_and_in(visit):
    page = visit("deployment", "#table-0")
    figure = page.locator("figure").first
    in_view(figure.locator(".phase").first)
    figure.get_by_role("button").click()
    figure.evaluate("figure => figure.scrollIntoView()")
    in_view(figure.locator("svg"))
    figure.get_by_role("button").click()
    assert measure(page, "badLabels") == []


@one_screen
@pytest.mark.parametrize("name", ["race", "saved race"])
def test_the_keys_step_through_a_counterexample(visit, name):
    page = visit(name)
    trace = page.locator(".trace").first
    trace.scroll_into_view_if_needed()
    assert trace.locator(".heads span").all_inner_texts() == ["worker1", "worker2", "lock", "store"]
    for key in ("Home", "ArrowLeft"):
        page.keyboard.press(key)
    assert trace.locator("output").inner_text() == "Step 0 of 7"
    assert trace.locator(".changed").count() == 0
    for step in check(RACE).trace.steps:
        page.keyboard.press("ArrowRight")
        assert trace.locator(".detail q").all_inner_texts() == [move.row for move in step.moves]
        assert trace.locator(".current .note b").all_inner_texts() == [move.row for move in step.moves]
        assert trace.locator("dd.changed").all_inner_texts() == [f"{c.before} → {c.after}" for c in step.changes]
    for key in ("ArrowRight", "ArrowLeft"):
        page.keyboard.press(key)
    assert trace.locator("output").inner_text() == "Step 6 of 7"
    assert ("evolve(me, count=call.count)" in trace.locator(".detail").inner_text()) is (name == "race")


@one_screen
def test_a_link_opens_a_goal_and_gives_it_the_keys(visit):
    page = visit("race")
    follow(page, "all-write")
    assert page.locator(".trace:focus").count() == 1
    page.keyboard.press("Home")
    assert page.locator("output").all_inner_texts() == ["Step 7 of 7", "Step 0 of 7"]


def test_the_address_follows_the_step_through_back_and_forward(visit):
    page = visit("saved race")
    page.get_by_role("button").first.click()
    page.keyboard.press("Home")
    page.locator(".lanes li").nth(1).click(position={"x": 10, "y": 10})
    assert fragment_of(page) == "#trace/2"
    for move, step in (page.go_back, 0), (page.go_back, 6), (page.go_back, 7), (page.go_forward, 6):
        move()
        expect(page.locator("output")).to_have_text(f"Step {step} of 7")
        assert fragment_of(page) == ("" if step == 7 else f"#trace/{step}")


def test_an_address_opens_a_folded_trace_at_its_step(visit):
    page = visit("race")
    follow(page, "all-write")
    page.keyboard.press("ArrowLeft")
    goal = visit("race", fragment_of(page)).locator(".trace").last
    assert goal.locator("output").inner_text() == "Step 6 of 7"
    in_view(goal.locator(".current .note").first)
    in_view(goal.locator(".finding"))


@one_screen
@pytest.mark.parametrize("fragment", ["#trace/99", "#trace/x", "#nothing/2"])
def test_an_address_of_no_step_shows_the_last(visit, fragment):
    assert visit("saved race", fragment).inner_text("output") == "Step 7 of 7"


def test_the_finding_stays_in_view_while_the_lanes_follow_the_step(visit):
    page = visit("wide", "#trace/0")
    in_view(page.locator(".finding"))
    offsets = set()
    for _ in range(12):
        page.keyboard.press("ArrowRight")
        in_view(page.locator(".current .note b").first)
        offsets.add(page.locator(".lanes").evaluate("lanes => lanes.scrollLeft"))
    assert len(offsets) > 1
    in_view(page.locator(".finding"))


def test_a_loop_says_in_plain_view_who_was_starved(visit):
    page = visit("loop")
    in_view(page.get_by_text('starved: lock, row "expire"'))
    assert page.locator(".repeats").count() == 2


def test_the_keys_leave_alone_a_trace_that_is_off_the_screen(visit):
    page = visit("race")
    trace = page.locator(".trace").first
    trace.get_by_role("button").first.click()
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    page.keyboard.press("ArrowLeft")
    assert trace.locator("output").inner_text() == "Step 6 of 7"
    trace.scroll_into_view_if_needed()
    page.keyboard.press("ArrowLeft")
    assert trace.locator("output").inner_text() == "Step 5 of 7"
    page.locator("select").first.evaluate("select => select.focus({preventScroll: true})")
    page.keyboard.press("k")
    assert trace.locator("output").inner_text() == "Step 5 of 7"


def test_the_filter_says_what_an_event_gets_in_a_phase_even_after_back(visit):
    page = visit("cut")
    rows = page.locator(".rows").nth(1)
    rows.get_by_label("Event").select_option(label="Rollback")
    rows.get_by_label("Phase").select_option(label="untouched")
    for _ in range(2):
        expect(rows.get_by_label("Phase").locator(":checked")).to_have_text("untouched")
        expect(rows.locator("tbody tr:visible td:first-child")).to_have_text(["leave tombstone"])
        assert not rows.locator(".none").is_visible()
        visit("loop").go_back()
    rows.get_by_label("Event").select_option(label="Prepare")
    rows.get_by_label("Phase").select_option(label="locked")
    assert rows.locator(".none").is_visible()


def test_the_filter_of_a_narrowed_page_offers_only_what_the_page_has(visit):
    page = visit("one event")
    assert page.get_by_label("Event").locator("option").all_inner_texts() == ["Rollback"]
    page.get_by_label("Phase").select_option(label="untouched")
    assert row_names(page).all_inner_texts() == ["leave tombstone"]
    page = visit("one phase")
    assert page.get_by_label("Phase").locator("option").all_inner_texts() == ["locked"]
    page.get_by_label("Event").select_option(label="Rollback")
    assert row_names(page).all_inner_texts() == ["roll back"]


@pytest.mark.parametrize("name", ["prepare", "wide", "broken"])
def test_no_word_breaks_in_the_middle(visit, name):
    page = unfold(visit(name))
    assert measure(page, "brokenWords") == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@one_screen
@pytest.mark.parametrize("name", ["prepare", "wide", "deployment", "long names"])
def test_paper_gets_everything(visit, name):
    page = visit(name)
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 703, "height": 1032})  # A4 within its margins
    lost = measure(page, "unprinted")
    page.emulate_media(media="screen")
    page.set_viewport_size(SCREENS["laptop"])
    assert lost == []


@one_screen
@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
def test_a_known_gap_with_odd_names_is_all_text(visit, text):
    page = visit(text)
    assert page.title() == printable(f"{text} spec")
    assert page.locator(".detail q").first.inner_text() == printable(f"{text} row")
    assert page.locator(".state h5").first.inner_text() == printable(f"{text} box")
    assert printable(f"Remedy: {text} remedy") in page.inner_text("details[open]")
