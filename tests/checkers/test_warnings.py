"""A claim that nothing put to the test is named wherever the verdict is shown, and fails in strict mode."""

import json
import subprocess
import sys

import pytest

import fsm
from checkers import check, explore, show
from checkers.core.result import as_group
from checkers.plugin import exploration_tests, spec_tests
from fsm import AlwaysStep, Budget, Crashed, Environment, LeadsTo, Own, Row, System, Weak
from tests.checkers.small import A, Add, B, C, machine
from tests.checkers.terminal import fencepost

M = machine("m", Row("go", Own, A, B), Row("add", Add), Row("dead", Own, C, A))
WARNINGS = [
    "the trigger of never never holds, so it claims nothing",
    "the trigger of cases never holds in the case of 'C', so it claims nothing there",
    "the step property crashes saw no move, so it claims nothing",
    "the environment 'idle' of m has no events, so it does nothing",
    "2 budgets are named 'tries', so they are one; name them apart, or pass the one object around",
    "never fired: m: dead",
]


@fsm.spec()
def hollow():
    return System(
        [M, Environment(M, [], name="idle"), *(Environment(M, Add(), budget=Budget("tries", 1)) for _ in range(2))],
        [
            LeadsTo("never", "", lambda w: w[M].phase is C, lambda w: False),
            LeadsTo(
                "cases", "", lambda w, at: w[M].phase is at, lambda w, at: w[M].phase is B, each=[A, C], fair=Weak(M)
            ),
            AlwaysStep("crashes", "", lambda m, w: False, on=Crashed),
            AlwaysStep("tested", "", lambda m, w: True, on=Add),
        ],
    )


REFERENCE = f"{__file__}:hollow"


def test_the_text_the_json_and_the_page_name_each():
    assert list(check(hollow).warnings) == WARNINGS
    (status, text, _), (_, document, _) = fencepost("check", REFERENCE), fencepost("check", REFERENCE, "--json")
    assert status == 0 and "with 6 warnings" in text.splitlines()[0]
    assert json.loads(document)["warnings"] == WARNINGS
    page = show(hollow, "html").replace("&#x27;", "'")
    assert [line for line in WARNINGS if f"warning: {line}" not in text or line not in page] == []
    assert list(explore(hollow, examples=3).warnings) == WARNINGS[2:5]


def test_an_environment_that_never_sends_is_named_unless_a_size_switches_it_off():
    def warnings(**options):
        server = machine("m", Row("add", Add))
        return check(System([server, Environment(server, Add()), Environment(server, Add(), **options)])).warnings

    assert ["never sends" in line for line in warnings(when=lambda w, e: False)] == [True]
    assert warnings() == warnings(budget=Budget("none", 0)) == ()


def test_strict_fails_on_a_warning_and_only_then():
    status, document, _ = fencepost("check", REFERENCE, "--strict", "--json")
    assert (status, json.loads(document)["verdict"], json.loads(document)["warnings"]) == (1, "violated", WARNINGS)
    assert fencepost("check", "classic.alternating_bit", "--strict")[0] == 0


def test_a_search_that_was_cut_short_calls_no_claim_untested():
    assert list(check(hollow, max_states=1).warnings) == WARNINGS[3:5]


def test_rows_that_a_whole_group_leaves_unfired_are_its_warnings():
    results = [check(System([M, *more], shares_tables=True), strict=True) for more in ([], [Environment(M, Add())])]
    assert [result.warnings for result in results] == [(), ()]
    assert {(each.verdict, each.warnings) for each in as_group(results, True)} == {("violated", (WARNINGS[-1],))}


@fsm.spec()
def idle():
    return System([M], shares_tables=True)


@fsm.spec()
def adding():
    return System([M, Environment(M, Add())], shares_tables=True)


def test_strict_asks_the_rest_of_the_file_about_the_rows_that_a_spec_leaves_to_it():
    assert (check(idle).warnings, check(idle, strict=True).warnings) == ((), (WARNINGS[-1],))


def cases(test):
    (mark,) = test.pytestmark
    return dict(zip(mark.kwargs["ids"], mark.args[1], strict=True))


def test_pytest_gets_each_with_the_test_that_it_concerns(request, recwarn):
    for name, expected in {"never": [0], "cases": [1], "crashes": [2], "tested": [], "no-deadlock": [3, 4, 5]}.items():
        recwarn.clear()
        cases(spec_tests(hollow))[f"property:{name}"](request)
        assert [str(each.message) for each in recwarn] == [f"hollow: {WARNINGS[n]}" for n in expected]
    with pytest.raises(pytest.fail.Exception, match="crashes saw no move"):
        cases(spec_tests(hollow, strict=True))["property:crashes"](request)
    with pytest.warns(UserWarning, match="hollow: "):
        cases(exploration_tests(hollow, examples=2))["hollow"](request)


@pytest.mark.slow
def test_pytest_has_the_switch(tmp_path):
    (tmp_path / "test_it.py").write_text(f"from checkers.plugin import spec_tests\ntest = spec_tests({REFERENCE!r})")
    command = [sys.executable, "-m", "pytest", "--rootdir", tmp_path, tmp_path, "-p", "no:cacheprovider"]
    lax, strict = (
        subprocess.run(command + more, capture_output=True, text=True) for more in ([], ["--fencepost-strict"])
    )
    assert "5 passed" in lax.stdout and all(line in lax.stdout for line in WARNINGS)
    assert "4 failed, 1 passed" in strict.stdout
