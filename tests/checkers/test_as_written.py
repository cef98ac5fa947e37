"""People's files, unedited, under the installed command. It needs no other file, so it also runs against a wheel."""

import json
import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

pytestmark = pytest.mark.slow

RING = 'states=["a", "b"], initial="a", transitions=[["go", "a", "b"], ["back", "b", "a"]]'
BUILD = f"from transitions import Machine\ndef build(): return Machine({RING})\n"


@pytest.fixture
def run(tmp_path):
    def run(files, *command, **variables):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(dedent(text), encoding="utf-8")
        program = Path(sys.executable).with_name(command[0])
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")} | variables
        return subprocess.run([program, *command[1:]], cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run


def verdict(done):
    document = json.loads(done.stdout)
    return done.returncode, document["states"]


ORDER = f"""
    from transitions import Machine
    class Order:
        def __init__(self):
            self.machine = Machine(self, {RING})
    order = Order()
"""


@pytest.mark.parametrize("name", ["", ":order", ":order.machine", ":Order"])
def test_a_machine_inside_its_model(run, name):
    assert verdict(run({"app.py": ORDER}, "fencepost", "check", f"app.py{name}", "--json")) == (0, 2)


def test_an_end_is_named_as_the_message_suggests(run):
    files = {"app.py": 'from transitions import Machine\nm = Machine(states=["open", "shut"], initial="open")\n'}
    files["app.py"] += 'm.add_transition("close", "open", "shut")'
    done = run(files, "fencepost", "check", "app.py:m")
    assert done.returncode == 1 and "--final shut" in done.stdout
    for command in ("check", "explore"):
        assert run({}, "fencepost", command, "app.py:m", "--final", "shut").returncode == 0
    assert " caught" in run({}, "fencepost", "mutate", "app.py:m", "--final", "shut").stdout
    assert "final state 'shot'" in run({}, "fencepost", "step", "app.py:m", "--final", "shot").stderr
    assert "p1 --> [*]" in run({}, "fencepost", "show", "app.py", "--final", "shut", "--format", "mermaid").stdout


def test_a_trap_is_reported_and_its_trace_keeps_the_final_states(run):
    text = """
        from transitions import Machine
        machine = Machine(states=["new", "retry", "wait", "all done?"], initial="new", transitions=[
            ["ok", "new", "all done?"], ["fail", "new", "retry"], ["nap", "retry", "wait"], ["again", "wait", "retry"]])
    """
    done = run({"app.py": text}, "fencepost", "check", "app.py", "--final", "all done?", "--trace", "t.json")
    assert done.returncode == 1 and "VIOLATED      no trap in retry, wait" in done.stdout
    again = run({}, "fencepost", "replay", "t.json")
    assert again.returncode == 1 and "no trap in retry, wait" in again.stdout


def test_a_callback_that_leaves_its_state(run):
    text = """
        from transitions import Machine
        class Job:
            def on_enter_busy(self): self.to_idle()
        machine = Machine(Job(), states=["idle", "busy"], initial="idle", transitions=[["start", "idle", "busy"]])
    """
    done = run({"app.py": text}, "fencepost", "check", "app.py:machine")
    assert done.returncode == 0 and "callbacks were not run" in done.stdout and "attributes=[]" in done.stdout


def test_what_callbacks_print_stays_out_of_the_json(run):
    text = f"""
        import checkers
        from transitions import Machine
        spec = checkers.adopt(Machine({RING}, after_state_change=lambda: print("moved")), attributes=[])
    """
    done = run({"app.py": text}, "fencepost", "check", "app.py:spec", "--json")
    assert verdict(done) == (0, 2) and "moved" in done.stderr


def test_names_are_shown_as_written(run):
    text = 'from transitions import Machine\nm = Machine(states=["A", "a", "_B", "空闲"], initial="A")\n'
    done = run({"app.py": text + "m.add_ordered_transitions()"}, "fencepost", "show", "app.py", "--format", "mermaid")
    assert all(f'state "{name}" as' in done.stdout for name in ("A", "a", "空闲"))


KINDS = {
    "flat": (f"machine = Machine({RING})", 2),
    "wrapper": (
        f"""
        class Bot(GraphMachine):
            def __init__(self, **config):
                self.machine = GraphMachine(model=self, **config)
        bot = Bot({RING}, graph_engine="mermaid")
        """,
        2,
    ),
    "nested": (
        """
        machine = HierarchicalMachine(
            states=["off", {"name": "on", "children": ["low", "high"], "initial": "low"}], initial="off",
            transitions=[["start", "off", "on"], ["turn", "on_low", "on_high"], ["stop", "on", "off"]])
        """,
        3,
    ),
    "parallel": (
        """
        def region(name):
            return {"name": name, "children": ["x", "y"], "initial": "x", "transitions": [[name, "x", "y"]]}
        machine = HierarchicalMachine(states=["off", {"name": "on", "parallel": [region("l"), region("r")]}],
            initial="off", transitions=[["start", "off", "on"], ["stop", "on", "off"]])
        """,
        5,
    ),
    "async": (
        f"""
        class Link:
            async def on_enter_b(self): pass
        link = Link()
        AsyncMachine(link, {RING})
        """,
        2,
    ),
    "locked": (f"class Door(LockedMachine):\n    def __init__(self): super().__init__({RING})", 2),
    "everything": (f'machine = LockedHierarchicalGraphMachine({RING}, graph_engine="mermaid")', 2),
    "graph": (f'machine = GraphMachine({RING}, graph_engine="mermaid", show_conditions=True)', 2),
    "several models": (
        f"""
        class Lump: pass
        one, two = Lump(), Lump()
        machine = Machine(None, {RING})
        machine.add_model(one)
        machine.add_model(two, initial="b")
        """,
        4,
    ),
    "enum": (
        """
        from enum import Enum
        Light = Enum("Light", "RED GREEN AMBER")
        machine = Machine(states=Light, initial=Light.RED, ordered_transitions=True)
        """,
        3,
    ),
    "timeout": (
        """
        from transitions.extensions.states import Timeout, add_state_features
        @add_state_features(Timeout)
        class Timed(Machine): pass
        machine = Timed(states=["idle", {"name": "waiting", "timeout": 5, "on_timeout": "to_idle"}], initial="idle",
            transitions=[["ask", "idle", "waiting"]])
        """,
        2,
    ),
}


@pytest.mark.parametrize(("text", "states"), KINDS.values(), ids=list(KINDS))
def test_each_kind_of_machine_gets_a_verdict_from_its_file_alone(run, text, states):
    text = "from transitions import Machine\nfrom transitions.extensions import *\n" + dedent(text)
    assert verdict(run({"app.py": text}, "fencepost", "check", "app.py", "--json", "--strict")) == (0, states)


APP = "from {} import build\nmachine = build()\n"
SPEC = "import app, checkers\nfrom fsm import Spec\nspec: Spec = checkers.adopt(app.machine, attributes=[])"
PROJECTS = {
    "a file": ({"fsm.py": BUILD, "app.py": APP.format("fsm")}, "app.py:machine"),
    "both": ({"fsm.py": BUILD, "checkers.py": "from fsm import *", "app.py": APP.format("checkers")}, "app:machine"),
    "by its name": ({"fsm.py": BUILD}, "fsm:build"),
    "with a spec": ({"fsm.py": BUILD, "checkers.py": "", "app.py": APP.format("fsm"), "spec.py": SPEC}, "spec.py"),
    "a package": (
        {"fsm/__init__.py": "from .table import *", "fsm/table.py": BUILD, "fsm/a.py": APP.format("fsm.table")},
        "fsm/a.py",
    ),
    "a folder": ({"fsm/doors.py": BUILD, "app.py": APP.format("fsm.doors")}, "app.py"),
    "names that we have too": (
        {"fsm.py": "from transitions import Machine", "app.py": f"import fsm\nmachine = fsm.Machine({RING})"},
        "app.py",
    ),
    "in a callback": (
        {
            "fsm.py": "def ready(): return True",
            "spec.py": f"""
                import checkers, transitions
                def late():
                    from fsm import ready
                machine = transitions.Machine({RING}, prepare_event=[late, "fsm.ready"])
                spec = checkers.adopt(machine, attributes=[])
            """,
        },
        "spec.py",
    ),
}


@pytest.mark.parametrize(("files", "name"), PROJECTS.values(), ids=list(PROJECTS))
def test_a_project_may_have_modules_of_our_names(run, files, name):
    assert verdict(run(files, "fencepost", "check", name, "--json")) == (0, 2)


def test_they_may_come_first_on_the_path(run):
    files, name = PROJECTS["with a spec"]
    assert verdict(run(files, "fencepost", "check", name, "--json", PYTHONPATH=".")) == (0, 2)


@pytest.mark.parametrize("command", [["pytest"], ["python", "-m", "pytest"]])
def test_a_suite_that_does_not_use_us_is_left_alone(run, command):
    test = """
        import sys
        ours = {"fsm", "specs", "checkers"} & set(sys.modules)
        import checkers
        def test_it(): assert checkers.LEGAL and not ours
    """
    assert run({"checkers.py": "LEGAL = True", "fsm.py": "1 / 0", "test_it.py": test}, *command).returncode == 0


LATE = "import sys\nfrom importlib.machinery import PathFinder\n"
HOOK = (
    "class Hook:\n    def find_spec(name, *_): return PathFinder.find_spec(name, ['src'])\nsys.meta_path.append(Hook)"
)


@pytest.mark.parametrize(
    "files",
    [
        {"fsm/core.py": "OWN = 1", "conftest.py": "from fsm.core import OWN"},
        {"checkers/core.py": "OWN = 1", "conftest.py": "from checkers import (\n    core,\n)\ncore.OWN"},
        {"src/fsm.py": "OWN = 1", "conftest.py": f"{LATE}sys.path.append('src')\nimport fsm\nfsm.OWN"},
        {"src/fsm.py": "OWN = 1", "conftest.py": f"{LATE}{HOOK}\nimport fsm\nfsm.OWN"},
        {"fsm/errors.py": "", "checkers/lamp.py": "", "conftest.py": "from checkers import load\nfrom fsm import Row"},
        {"checkers/rules/a.py": "", "conftest.py": "import checkers\nimport checkers.rules.a"},
        {"fsm/door.py": "", "conftest.py": "import importlib\nimportlib.import_module('fsm' + '.door')"},
        {
            "checkers/checkpoint/test_a.py": "",
            "checkers/aid.py": "",
            "conftest.py": "import checkers.checkpoint.stateful",
        },
        {"checkers/aid.py": "", "conftest.py": "pytest_plugins = ['checkers.plugin']"},
    ],
)
def test_a_suite_gets_the_namesake_that_it_means(run, files):
    done = run(files | {"test_it.py": "def test_it(): pass"}, "pytest")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("fsm.py", "import checkers"),
        ("fsm.py", "from fsm import Table"),
        ("checkers.py", "from checkers.plugin import spec_tests"),
        ("fsm/doors.py", "import checkers.core.loading\nimport fsm.doors"),
    ],
)
def test_a_test_that_needs_both_namesakes_is_told_the_way_out(run, file, line):
    done = run({file: "", "test_it.py": line}, "pytest")
    assert done.returncode == 2 and done.stdout.count("rename yours") == 1


def test_another_failed_import_is_not_blamed_on_us(run):
    done = run({"fsm.py": "", "test_it.py": "from fsm import missing"}, "pytest")
    assert done.returncode == 2 and "Fencepost" not in done.stdout
