"""The pytest plugin, in projects of its own."""

import os
import re
import subprocess
import sys

import pytest

from fsm import Trace

SPEC = """
from enum import Enum
from attrs import evolve, frozen
import fsm
from fsm import Always, Fault, Gap, Instance, Own, Row, Sometimes, System, Table, change

Phase = Enum("Phase", "ON")

@frozen
class Counter:
    phase: Phase = Phase.ON
    n: int = 0

TABLE = Table("counter", Counter(), [
    Row("count", Own, when=lambda s, _: s.n < 5, then=lambda s, _: evolve(s, n=s.n + 1)),
], final=Phase.ON)

def below(n, kind=Always):
    return kind(f"below-{n}", "It stays low.", lambda world: world["c"].n < n)

def stop_at(n):
    return change(TABLE, "count", when=lambda s, _: s.n < n)

@fsm.spec(faults=[Fault("runs-on", "It counts to 9.", stop_at(9), breaks="below-6")])
def good():
    gap = Gap(below(4), "It counts to 5.", "Stop at 3.", stop_at(3))
    return System([Instance("c", TABLE)], [below(6), below(1, Sometimes)], gaps=[gap])

@fsm.spec(faults=[Fault("harmless", "It stops early.", stop_at(4), breaks="below-6")])
def bad():
    gaps = [Gap(below(7), "Not any more.", "None.", []), Gap(below(5), "It counts to 5.", "None.", [])]
    return System([Instance("c", TABLE)], [below(2), below(4), below(6), below(0, Sometimes)], gaps=gaps)

@fsm.spec()
def endless():
    return System([Instance("c", TABLE)], [below(10**6)]).edited([stop_at(10**5)])
"""

TESTS = """
import checkers.search
from checkers.plugin import exploration_tests, regression_tests, spec_tests
from counter import bad, endless, good

searches, check = [], checkers.search.check
checkers.search.check = lambda spec, **options: searches.append(spec) or check(spec, **options)

test_good = spec_tests(good)

def test_the_properties_shared_a_search():
    assert searches.count(good) == 1

test_bad = spec_tests(bad)
test_cut = spec_tests(endless, max_states=50)
test_walk = exploration_tests(good, examples=2, reach=["below-1", "count"])
test_walk_misses = exploration_tests(good, examples=2, reach=["elsewhere"])
test_walk_bad = exploration_tests(bad, examples=2)
test_none_saved = regression_tests("nowhere", None)
"""


def run_pytest(folder, files, *arguments):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "", "COLUMNS": "200"}
    command = [sys.executable, "-m", "pytest", "-v", *arguments]
    run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=200)
    return dict(re.findall(r"^\S+::(\S+) (PASSED|FAILED|ERROR)", run.stdout, re.MULTILINE)), run.stdout


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    files = {"counter.py": SPEC, "test_counter.py": TESTS}
    return folder, *run_pytest(folder, files, "-p", "checkers.plugin", "--fencepost-traces=saved", "--fencepost-seed=3")


def cases(project, test, outcome):
    named = [name for name, each in project[1].items() if each == outcome and name.startswith(f"{test}[")]
    return {name.removeprefix(test).strip("[]") for name in named}


def test_each_property_fault_gap_and_fix_is_a_test(project):
    assert cases(project, "test_good", "PASSED") == {
        *("property:below-6", "property:below-1", "property:no-deadlock"),
        *("fault:runs-on", "gap:below-4", "fix:below-4"),
    }
    assert project[1]["test_the_properties_shared_a_search"] == "PASSED"


def test_each_property_gets_its_own_verdict_although_a_violation_stops_the_search(project):
    assert cases(project, "test_bad", "PASSED") == {"property:below-6", "property:no-deadlock", "gap:below-5"}
    assert cases(project, "test_bad", "FAILED") == {
        *("property:below-2", "property:below-4", "property:below-0"),
        *("fault:harmless", "gap:below-7", "fix:below-7", "fix:below-5"),
    }
    for line in ["c: n 3 -> 4", "Violated: below-4", "below-0 is never", "no longer reproduces", "was not caught"]:
        assert line in project[2]


def test_inconclusive_fails(project):
    assert cases(project, "test_cut", "FAILED") == {"property:below-1000000", "property:no-deadlock"}


def test_exploration_must_hold_and_reach_what_it_was_told_to(project):
    assert cases(project, "test_walk", "PASSED") == cases(project, "test_walk_misses", "FAILED") == {"good"}
    assert cases(project, "test_walk_bad", "FAILED") == {"bad"}


def test_a_folder_with_no_traces_fails(project):
    assert cases(project, "test_none_saved", "FAILED") == {"traces"}


def test_failures_save_their_traces(project):
    (saved,) = (project[0] / "saved").glob("test_bad-property-below-4-*.json")
    assert len(Trace.load(saved).steps) == 4


def test_it_imports_nothing_at_start_up(tmp_path):
    test = """
import sys
def test_light():
    assert "checkers.plugin" in sys.modules
    assert not {"fsm", "specs", "numpy", "hypothesis", "transitions", "typer"} & sys.modules.keys()
"""
    assert run_pytest(tmp_path, {"test_it.py": test}, "-p", "checkers.plugin")[0] == {"test_light": "PASSED"}


@pytest.mark.parametrize(
    "init", [{}, pytest.param({"specs/__init__.py": ""}, marks=pytest.mark.slow)], ids=["namespace", "package"]
)
def test_the_users_specs_package_is_not_shadowed_and_no_plugin_is_needed(tmp_path, init):
    test = """
from checkers.plugin import spec_tests
test_built_in = spec_tests("classic.two_phase")
from specs.counter import good
test_imported = spec_tests(good)
test_named = spec_tests("specs.counter:good")
"""
    outcomes, output = run_pytest(tmp_path, {"test_it.py": test, "specs/counter.py": SPEC, **init})
    assert set(outcomes.values()) == {"PASSED"}, output
    assert {name.partition("[")[0] for name in outcomes} == {"test_built_in", "test_imported", "test_named"}


@pytest.mark.slow
def test_a_conformance_finding_is_saved_and_becomes_a_regression_test(tmp_path):
    implementation = """
from enum import Enum
from attrs import frozen
from fsm import Environment, Instance, Row, State, System, Table

Phase = Enum("Phase", "OFF ON")

@frozen
class Flip: ...

TABLE = Table("switch", State(Phase.OFF), [
    Row("on", Flip, Phase.OFF, Phase.ON, reply="on"),
    Row("off", Flip, Phase.ON, Phase.OFF, reply="off"),
])
spec = System([Instance("switch", TABLE), Environment("switch", Flip())])

class Switch:
    on = False
    def __init__(self, pause): ...
    async def call(self, operation, body):
        self.on = not self.on
        return "on" if self.on else "off"

class Sticky(Switch):
    async def call(self, operation, body):
        return "on"
"""
    header = "from checkers.plugin import *\nfrom switch import Sticky, Switch\n"
    conforms = """
test_right = conformance_tests(Switch, spec="switch.py:spec", examples=3)
test_wrong = conformance_tests(Sticky, spec="switch.py:spec", examples=3)
"""
    files = {"switch.py": implementation, "test_it.py": header + conforms}
    outcomes, output = run_pytest(tmp_path, files, "-p", "checkers.plugin", "--fencepost-traces=saved")
    assert outcomes == {"test_right[conforms]": "PASSED", "test_wrong[conforms]": "FAILED"}, output
    assert "Violated:" in output

    again = 'test_mended = regression_tests("saved", Switch)\ntest_still = regression_tests("saved", Sticky)\n'
    outcomes, output = run_pytest(tmp_path, {"test_again.py": header + again}, "test_again.py")
    assert list(outcomes.values()) == ["PASSED", "FAILED"] and "Violated:" in output
