"""What the properties of an adopted machine are given, and what they may read."""

from collections import Counter
from types import SimpleNamespace

import pytest
from transitions import Machine
from transitions.extensions import HierarchicalMachine
from transitions.extensions.nesting import NestedState

from checkers import adopt, check
from fsm import FencepostError

RING = {"states": ["a", "b"], "initial": "a", "transitions": [["go", "a", "b"], ["back", "b", "a"]]}
KNOWN = ["a", "b"]
both_ways = pytest.mark.parametrize("attributes", [None, []], ids=["read", "run"])


def verdict(machine, test, **options):
    return check(adopt(machine, properties={"mine": test}, **options))["mine"].verdict


def pair():
    return Machine([SimpleNamespace(name="x"), SimpleNamespace(name="y")], **RING)


@both_ways
def test_a_property_takes_each_model_though_they_start_alike(attributes):
    assert verdict(pair(), lambda x, y: not (x.is_b() and y.is_b()), attributes=attributes) == "violated"
    assert verdict(pair(), lambda x, y: x.state == y.state, attributes=attributes) == "violated"
    assert verdict(pair(), lambda *all_: sum(each.is_b() for each in all_) < 2, attributes=attributes) == "violated"


def test_one_model_stands_for_all_that_start_alike_if_that_is_all_it_takes():
    result = check(adopt(pair(), properties={"stays": lambda model: model.is_a()}))
    assert result["stays"].verdict == "violated" and result.states == 2
    machine = pair()
    assert verdict(machine, lambda model, last="b": machine.get_state(model.state).name != last) == "violated"


def test_but_not_for_a_property_that_gets_at_the_models_by_itself():
    machine = pair()
    models = x, y = [*machine.models]
    for test in (
        lambda _: not (x.is_b() and y.is_b()),
        lambda model: not (model.is_b() and y.is_b()),
        lambda _: not all(each.is_b() for each in models),
        lambda _: not all(each.is_b() for each in machine.models),
    ):
        with pytest.raises(FencepostError, match=r"property 'mine'.*machine1, machine2"):
            verdict(machine, test)
    machine.after_state_change = lambda: len(models)
    result = check(adopt(machine, properties={"mine": lambda *_: not all(each.is_b() for each in models)}))
    assert result["mine"].verdict == "violated" and not result.warnings


@both_ways
def test_a_property_that_takes_other_models_is_named(attributes):
    with pytest.raises(FencepostError, match=r"property 'mine'.*machine1, machine2"):
        verdict(pair(), lambda x, y, z: True, attributes=attributes)


@both_ways
def test_a_child_is_asked_for_as_an_attribute_under_a_custom_separator(attributes, monkeypatch):
    monkeypatch.setattr(NestedState, "separator", "↦")
    states = ["off", {"name": "on", "children": ["1", "b"], "initial": "1"}]
    rows = [["power", "off", "on"], ["next", "on↦1", "on↦b"], ["power", "on", "off"]]
    machine = HierarchicalMachine(states=states, initial="off", transitions=rows)

    def agrees(m):
        answers = m.is_off(), m.is_on.s1(), m.is_on.b(), m.is_on(allow_substates=True)
        return answers == (m.state == "off", m.state == "on↦1", m.state == "on↦b", m.state != "off")

    assert verdict(machine, agrees, attributes=attributes) == "holds"
    assert verdict(machine, lambda m: not m.is_on.b(), attributes=attributes) == "violated"
    with pytest.raises(FencepostError, match="nothing"):
        verdict(machine, lambda m: not m.is_on.nothing(), attributes=attributes)


def test_a_variable_that_only_a_callback_would_change_gets_a_warning():
    tries, link, states = 0, SimpleNamespace(drops=0), ["a", "b"]

    def send():
        nonlocal tries
        assert machine.state in KNOWN
        tries += 1
        link.drops += 1

    machine = Machine(**RING, after_state_change=send)
    for name, test in [("tries", lambda _: tries < 2), ("link", lambda _: not link.drops)]:
        assert f"reads {name!r}, as a callback does" in str(check(adopt(machine, properties={"few": test})).warnings)
    constant = {"known": lambda model: machine.state in KNOWN and model.state in states}
    result = check(adopt(machine, properties=constant), strict=True)
    assert result.holds and "properties saw only the state change" in str(result)


def test_a_counter_is_data_like_any_dict():
    model = SimpleNamespace(seen=Counter())

    def count():
        model.seen[model.state] = min(2, model.seen[model.state] + 1)

    machine = Machine(model, **RING, after_state_change=count)
    assert verdict(machine, lambda m: m.seen.total() <= 4, attributes=["seen"]) == "holds"
    assert verdict(machine, lambda m: m.seen["a"] < 2, attributes=["seen"]) == "violated"
    assert model.seen == Counter()


def test_an_attribute_that_is_not_there_yet_is_said_to_need_a_value():
    with pytest.raises(FencepostError, match=r"unknown attribute 'scope'.*value from the start"):
        adopt(Machine(**RING), attributes=[], ignore=["scope"])
