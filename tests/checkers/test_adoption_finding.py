"""Finding a machine wherever a file keeps it."""

from textwrap import dedent

import pytest

from checkers import load
from fsm import FencepostError

HEAD = """
import transitions
from transitions import Machine
RING = dict(states=["a", "b"], initial="a", transitions=[["go", "a", "b"], ["go", "b", "a"]])
class Order:
    def __init__(self{}):
        self.machine = Machine(self, **RING)
"""


@pytest.fixture
def find(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def find(text, name="", parameters=", number"):
        (tmp_path / "shop.py").write_text(HEAD.format(parameters) + dedent(text))
        return load(f"shop.py{name}")

    return find


@pytest.mark.parametrize(
    ("text", "name", "found"),
    [
        ("order = Order(1)", "", "order"),
        ("order = Order(1)\nsame = order.machine", "", "same"),
        ("orders = {'new': [Order(1), Order(2)]}", ":orders.new.1", "orders.new.1"),
        ("class App:\n    def __init__(self): self.order = Order(1)", ":App.order.machine", "App.order.machine"),
        ("class Rush(Order):\n    def __init__(self): super().__init__(1)", ":Rush", "Rush"),
        ("class Bare:\n    def __init__(self): transitions.Machine(self, **RING)", ":Bare", "Bare"),
        ("class Shared:\n    machine = Machine(None, **RING)", ":Shared.machine", "Shared.machine"),
        ("class Box:\n    @property\n    def inner(self): return Order(1)\nbox = Box()", ":box.inner", "box.inner"),
        ("def make(): return Order(1)", ":make", "make"),
        ("m = Machine()\nm.inner = Order(1)", ":m", "m"),
    ],
)
def test_it_is_found(find, text, name, found):
    spec = find(text, name)
    assert (spec.name, spec.reference) == (found, f"shop.py:{found}")
    assert spec.system.goal_names == ["state a", "state b"]


def test_a_file_alone_builds_only_the_class_that_has_a_machine(find):
    text = "class Server:\n    def __init__(self): 1 / 0\nclass Mine(Machine): pass\ndef main(): Machine(1 / 0)"
    assert find(text, parameters="").name == "Order"


def test_a_machine_that_stands_alone_is_chosen_and_the_others_are_named(find):
    assert "not checked, in the same file: Order" in find("machine = Machine(**RING)").basis


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("one, two = Order(1), Order(2)", "", r"several machines \(one, two\)"),
        ("pair = [Order(1), Order(2)]", ":pair", "name one of shop.py:pair.0.machine, shop.py:pair.1.machine"),
        ("order = Order(1)", ":order.machin", "did you mean 'machine'"),
        ("", ":RING", "is a dict, not a spec"),
        ("def make(): return Order()", ":make", r"(?s)cannot make shop.py:make: TypeError.*return Order\(\)"),
        ("class Any(Machine):\n    def __init__(self, **o): super().__init__(**o)", ":Any", r"Any\(\.\.\.\)"),
    ],
)
def test_or_the_message_says_what_to_do(find, text, name, message):
    with pytest.raises(FencepostError, match=message):
        find(text, name)


def test_the_lines_that_it_prints_for_arguments_work(find, tmp_path):
    with pytest.raises(FencepostError, match=r"save them as subject\.py") as refusal:
        find("")
    lines = dedent(str(refusal.value).split("\n\n")[1])
    assert lines == "from shop import Order\nsubject = Order(number=...)"
    (tmp_path / "subject.py").write_text(lines)
    assert load("subject.py").name == "subject"
