"""Callbacks that do not exist, and triggers that the model hides."""

import pytest
from transitions import Machine
from transitions.extensions import AsyncMachine, HierarchicalMachine, LockedHierarchicalMachine, LockedMachine

from checkers import check
from checkers.adoption import adopt
from fsm import SpecError

KINDS = [Machine, LockedMachine, HierarchicalMachine, LockedHierarchicalMachine, AsyncMachine]


class Valve:
    level = 0
    approved: bool

    @property
    def is_safe(self):
        raise AssertionError("a property ran")

    def measure(self):
        self.measured = True


def valve(model=None, kind=Machine, b=None, options=None, **callbacks):
    transitions = [{"trigger": "turn", "source": "a", "dest": "b", **callbacks}, ["shut", "b", "a"]]
    states = ["a", {"name": "b", **(b or {})}]
    return kind(model or Valve(), states=states, initial="a", transitions=transitions, **options or {})


def warnings(machine, **options):
    result = check(adopt(machine, **options))
    assert result.holds
    return [note for note in result.notes if note.startswith("warning: ")]


GENERAL = ["prepare_event", "before_state_change", "after_state_change", "finalize_event", "on_exception", "on_final"]


@pytest.mark.parametrize("attributes", [None, []])
@pytest.mark.parametrize(
    "where",
    [
        *({place: ["measure", "mesure"]} for place in ["conditions", "unless", "before", "after", "prepare"]),
        *({"b": {place: "mesure"}} for place in ["on_enter", "on_exit"]),
        *({"options": {place: "mesure"}} for place in GENERAL),
        {"kind": HierarchicalMachine, "b": {"on_final": "mesure"}},
        {"kind": HierarchicalMachine, "b": {"children": [{"name": "x", "on_exit": "mesure"}]}},
        {"kind": HierarchicalMachine, "b": {"children": ["x", "y"], "transitions": [["on", "x", "y", "mesure"]]}},
    ],
)
def test_a_callback_that_does_not_exist_is_refused(where, attributes):
    with pytest.raises(SpecError, match="unknown callback 'mesure'; did you mean 'measure'"):
        adopt(valve(**where), attributes=attributes)


def test_every_one_is_named_for_every_model():
    class Tap:
        pass

    with pytest.raises(SpecError) as refusal:
        adopt(valve([Valve(), Tap()], before="measure", after=["os.path.nothing", "no_such_module.f", 3]))
    for line in ["on Tap: unknown callback 'measure'", "'os.path.nothing'", "'no_such_module.f'", "is 3, which"]:
        assert line in str(refusal.value)
    assert "on Valve" not in str(refusal.value)


@pytest.mark.parametrize("kind", KINDS)
def test_names_that_exist_or_will_are_accepted_without_running_them(kind):
    conditions = ["is_safe", "level", "measured", "approved", "is_a", "may_shut", "os.path.exists"]
    assert warnings(valve(kind=kind, prepare="measure", conditions=conditions, after="shut")) == []


def test_a_name_that_cannot_be_looked_up_gets_a_warning():
    class Proxy:
        def __getattr__(self, name):
            assert name != "forwarded"
            raise AttributeError(name)

    class Resolving(Machine):
        @staticmethod
        def resolve_callable(func, event_data):
            return bool

    for machine in [valve(Proxy(), after="forwarded"), valve(kind=Resolving, after="forwarded")]:
        (warning,) = warnings(machine)
        assert "'forwarded'" in warning


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("attributes", [None, []])
@pytest.mark.parametrize("own", [lambda self: None, False, property(lambda self: True)])
def test_a_hidden_trigger_gets_a_warning(kind, attributes, own):
    (warning,) = warnings(valve(type("Pipe", (), {"shut": own})(), kind), attributes=attributes)
    assert "Pipe has its own 'shut'" in warning


def test_a_trigger_that_another_machine_hides():
    model = Valve()
    valve(model)
    assert len(warnings(valve(model, options={"model_attribute": "other"}))) == 2


def test_a_wrapper_that_fires_the_trigger_hides_nothing():
    class Pipe:
        def shut(self):
            return self.trigger("shut")

    assert warnings(valve(Pipe())) == []


def test_with_model_override_only_an_undeclared_trigger_is_lost():
    class Pipe:
        def shut(self): ...

    (warning,) = warnings(valve(Pipe(), options={"model_override": True}))
    assert "cannot fire 'turn'" in warning
