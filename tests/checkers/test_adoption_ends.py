"""Dead ends, traps, timers and parallel states, and the callbacks that may lead out of them."""

import threading
from enum import Enum
from functools import partial
from types import SimpleNamespace

import pytest
from transitions import Machine, State
from transitions.extensions import AsyncMachine, HierarchicalMachine, LockedMachine
from transitions.extensions.asyncio import AsyncTimeout
from transitions.extensions.states import Retry, Timeout, add_state_features

from checkers import adopt, check, load
from checkers.adoption import ends, survey, twin
from checkers.core.loading import ending_in
from checkers.purity.callables import Callables
from fsm import FencepostError, SpecError


def flaws(machine, **options):
    return {each.name for each in check(adopt(machine, **options)).properties if each.verdict == "violated"}


def job(kind=Machine, state=None, after=None, **options):
    """Nothing but a callback can leave `busy`."""
    model = Job()
    states = ["idle", {"name": "busy", **(state or {})}]
    go = {"trigger": "go", "source": "idle", "dest": "busy", "after": after and after(model)}
    model.machine = kind(model, states=states, initial="idle", transitions=[go], **options)
    return model


class Job:
    where = "idle"

    def leave(self):
        self.to_idle()

    def by_helper(self):
        self.leave()

    def by_name(self):
        self.trigger("to_idle")

    def later(self):
        threading.Timer(1, self.to_idle).start()

    def logs(self):
        print(getattr(self, "where", None), self.state)

    def computes(self):
        getattr(self, f"to_{self.where}")()

    def computes_name(self):
        self.trigger("to_" + self.where)

    def sets(self):
        self.machine.set_state(self.where)

    def assigns(self):
        self.state = self.where

    def if_asked(self):
        if self.where:
            self.to_idle()

    def after_a_return(self):
        if not self.where:
            return
        self.to_idle()

    def only_asks(self):
        print(self.may_to_idle())

    def of_another(self):
        self.other.to_idle()

    async def awaits(self):
        await self.to_idle()


@pytest.mark.parametrize("name", ["to_idle", "leave", "by_helper", "by_name"])
@pytest.mark.parametrize("given", [lambda _, name: name, lambda model, name: getattr(model, name, name)])
def test_a_state_that_a_callback_is_sure_to_leave_is_no_dead_end(name, given):
    result = check(adopt(job(after=lambda model: given(model, name))))
    assert result.holds and result.states == 2 and "callbacks were not run" in str(result) and not result.warnings


class Leaving(State):
    def enter(self, data):
        data.model.to_idle()


@pytest.mark.parametrize(
    "options",
    [
        *({"state": {"on_enter": name}} for name in ["later", "if_asked", "after_a_return", "only_asks", "of_another"]),
        *({kind: "to_idle"} for kind in ["finalize_event", "on_exception", "before_state_change", "prepare_event"]),
        {"after": lambda model: lambda: model.to_idle()},
        {"after": lambda model: partial(Job.leave, model)},
        {"kind": AsyncMachine, "state": {"on_enter": "leave"}},  # nothing awaits it
        {"state": {"on_enter": "awaits"}},  # nothing runs it
        {"kind": HierarchicalMachine, "state": {"on_final": "to_idle"}},
        {"kind": type("Custom", (Machine,), {"state_cls": Leaving})},
    ],
)
def test_one_that_only_may_leave_it_makes_neither_a_pass_nor_a_dead_end(options):
    result = check(adopt(job(**options)))
    assert result.verdict == result["no dead end in busy"].verdict == "inconclusive"


@pytest.mark.parametrize(
    ("kind", "leave"), [(LockedMachine, "leave"), (AsyncMachine, "awaits"), (HierarchicalMachine, "leave")]
)
def test_on_each_kind_of_machine(kind, leave):
    assert [check(adopt(job(kind, {"on_enter": name}))).verdict for name in (leave, "logs")] == ["holds", "violated"]


def test_a_timer_that_a_callback_starts_may_leave_a_later_state():
    model = job(state={"on_enter": "later"})
    model.machine.add_state("next")
    model.machine.add_transition("on", "busy", "next")
    assert check(adopt(model))["no dead end in next"].verdict == "inconclusive"


@pytest.mark.parametrize("name", ["computes", "computes_name", "sets", "assigns"])
def test_one_that_may_go_anywhere_leaves_it_open_until_it_is_run(name):
    result = check(adopt(job(state={"on_enter": name})))
    assert result.verdict == "inconclusive" and result["no dead end in busy"].verdict == "inconclusive"
    assert name in result.warnings[0] and "attributes=[]" in result.warnings[0]


@pytest.mark.parametrize("state", [{"on_enter": "logs"}, {"on_exit": "leave"}, {"on_exit": "sets"}])
def test_a_callback_that_cannot_help_excuses_nothing(state):
    assert "no dead end in busy" in flaws(job(state=state))


def test_a_callback_on_one_way_in_does_not_excuse_another():
    model = job(after=lambda _: "leave")
    model.machine.add_transition("jam", "idle", "busy")
    assert [step.event for step in check(adopt(model))["no dead end in busy"].trace.steps] == ["jam"]


def test_what_only_a_callback_reaches_is_checked_too():
    model = job(after=lambda _: "to_lost")
    model.machine.add_state("lost")
    assert flaws(model) == {"no dead end in lost", "no-deadlock"}


def test_a_state_that_other_code_jumps_to_is_not_called_unreachable():
    model = Job()
    Machine(model, states=["idle", "a", "b"], initial="a", transitions=[["go", "a", "b"], ["go", ["b", "idle"], "a"]])
    assert check(adopt(model))["state idle"].verdict == "inconclusive"
    assert check(adopt(model, triggers=["go", "to_idle"])).holds


def test_all_findings_come_in_one_run_each_with_its_trace():
    pairs = [("a", "x"), ("a", "b"), ("b", "c"), ("c", "y"), ("c", "p"), ("p", "q"), ("q", "p"), ("c", "z")]
    machine = Machine(states=[*"abcpqxyzu"], initial="a", transitions=[[f"{s}{t}", s, t] for s, t in pairs])
    result = check(adopt(machine, final="z"))
    names = ["no dead end in x", "no dead end in y", "no trap in p, q"]
    assert sorted(trace.finding.property for trace in result.findings) == names
    assert result.exhaustive and result["state u"].verdict == "violated"
    assert flaws(machine, final=[*"xyzp"]) == {"state u"}


class Counter:
    count = 0

    def __init__(self, limit, step):
        self.step = step
        transitions = [["tick", "on", None, None, None, "add"], ["stop", "on", "off", lambda: self.count < limit]]
        self.machine = Machine(self, states=["on", "off"], initial="on", transitions=transitions)

    def add(self):
        self.count = self.step(self.count)


def test_real_data_can_make_a_trap():
    options = {"attributes": ["count"], "final": "off"}
    assert not flaws(Counter(2, lambda n: (n + 1) % 4), **options)
    assert flaws(Counter(2, lambda n: n + 1 if n < 3 else 2), **options) == {"no trap"}


def test_a_trap_that_is_too_large_to_see_is_no_pass(monkeypatch):
    monkeypatch.setattr(ends, "MAX_AHEAD", 3)
    result = check(adopt(Counter(1, lambda n: n + 1 if n < 9 else 1), attributes=["count"], final="off"))
    assert result.verdict == result["no trap"].verdict == "inconclusive"


def test_a_run_goes_on_past_one_broken_property_and_an_error_after_it_hides_neither():
    properties = {"one": lambda model: model.count != 1, "three": lambda model: model.count != 3}
    counter = Counter(9, lambda n: n + 1 if n < 5 else 1 / 0)
    result = check(adopt(counter, attributes=["count"], final="off", properties=properties))
    assert len(result.findings) == 2 and "ZeroDivisionError" in str(result)


def test_final_states_can_be_added_to_a_spec_of_a_machine_only():
    spec = adopt(job(), attributes=[])
    assert "--final STATE" in str(check(spec)) and check(ending_in(spec, ["busy"])).holds
    with pytest.raises(SpecError, match="did you mean 'busy'"):
        ending_in(spec, ["bussy"])
    with pytest.raises(FencepostError, match="--final is for a transitions machine"):
        ending_in(load("checkpoint.participant"), ["idle"])


@add_state_features(Timeout, Retry)
class Timed(Machine):
    pass


@add_state_features(AsyncTimeout)
class AsyncTimed(AsyncMachine):
    pass


@pytest.mark.parametrize("kind", [Timed, AsyncTimed])
@pytest.mark.parametrize("attributes", [None, []])
def test_a_timer_may_leave_a_state_and_no_real_one_starts(kind, attributes):
    model = job(kind, {"timeout": 60, "on_timeout": "to_idle"})
    result = check(adopt(model, attributes=attributes))
    assert result.holds and result.states == 2 and not result.warnings
    state = model.machine.get_state("busy")
    assert not state.runner and type(state.timeout) is int and "enter" not in vars(state)
    assert "no-deadlock" in flaws(job(kind, {"timeout": 60, "on_timeout": "logs"}), attributes=attributes)


def test_a_timer_fires_once_with_the_arguments_of_its_trigger():
    model = job(Timed, {"timeout": 60, "on_timeout": lambda n: setattr(model, "total", model.total + n)})
    model.total, once = 0, {"once": lambda model: model.total in (0, 5)}
    result = check(adopt(model, attributes=["total"], triggers={"go": [5]}, final="busy", properties=once))
    assert result.holds and result.states == 3


@pytest.mark.parametrize("attributes", [None, []])
def test_the_first_state_has_a_timer_only_if_it_was_entered(attributes):
    model = job(Timed, {"timeout": 60, "on_timeout": "to_idle"})
    model.machine.set_state("busy")
    result = check(adopt(model, attributes=attributes))
    assert result["no-deadlock"].verdict == "violated" and "does not run at the start" in str(result)
    model.to_busy()
    assert check(adopt(model, attributes=attributes)).holds
    model.to_idle()


def test_running_out_of_retries_may_leave_a_state():
    assert check(adopt(job(Timed, {"retries": 2, "on_failure": "to_idle"}))).verdict == "inconclusive"


def regions(*more, **options):
    toggle = {"name": "r", "children": ["x", "y"], "initial": "x", "transitions": [["t", "x", "y"], ["t", "y", "x"]]}
    work = {"name": "l", "children": ["a", "b", "c"], "initial": "a", "transitions": [["go", "a", "b"], *more]}
    return HierarchicalMachine(states=[{"name": "P", "parallel": [work, toggle, "idle"]}], initial="P", **options)


def test_one_region_may_be_stuck_while_another_goes_on():
    machine = regions(["other", "a", "c"])
    assert flaws(machine) == {"no dead end in P_l_b", "no dead end in P_l_c"}
    assert not flaws(machine, final=["P_l_b", "P_l_c"])
    assert not flaws(regions(["go", "b", "c"], ["go", "c", "a"], model=None))
    trapped = regions(["go", "b", "a"], ["end", "c", "a"])
    assert any(name.startswith("no trap in P_l_a + P_r_x") for name in flaws(trapped, final="P_l_c"))


@pytest.mark.parametrize("attributes", [None, []])
def test_a_property_sees_parallel_states_as_the_model_holds_them(attributes):
    apart = {"apart": lambda model: model.state != ["P_l_c", "P_r_y", "P_idle"]}
    machine = regions(["go", "b", "c"], ["go", "c", "a"])
    assert flaws(machine, attributes=attributes, properties=apart) == {"apart"}


def test_a_condition_that_looks_at_the_state_may_change_its_answer_within_a_trigger():
    def reached(condition):
        parts = [
            {"name": name, "children": ["a", "b"], "initial": "a", "transitions": [["go", "a", "b", condition]]}
            for name in "lr"
        ]
        return check(adopt(HierarchicalMachine(states=[{"name": "P", "parallel": parts}], initial="P"))).states

    assert (reached(lambda: True), reached("is_P_l_a")) == (2, 3)


def test_too_many_combinations_are_refused(monkeypatch):
    monkeypatch.setattr(survey, "MAX_PLACES", -6)
    with pytest.raises(SpecError, match="combinations"):
        adopt(regions(["go", "b", "c"]))


def test_too_many_ways_for_one_trigger_are_refused_in_parallel_states_alone(monkeypatch):
    monkeypatch.setattr(twin, "MAX_WAYS", 2)
    rows = [["go", "a", "b", lambda: True] for _ in range(3)]
    assert check(adopt(Machine(states=["a", "b"], initial="a", transitions=rows), final="b")).holds
    parts = [{"name": f"r{n}", "children": ["a", "b"], "initial": "a", "transitions": [rows[n]]} for n in range(2)]
    with pytest.raises(SpecError, match="'go' go over 2 ways"):
        adopt(HierarchicalMachine(states=[{"name": "P", "parallel": parts}], initial="P"))


def test_a_machine_that_is_only_read_is_not_looked_through_for_impurity():
    machine = Machine(states=["a"], initial="a", transitions=[["go", "a", "a", lambda: threading.active_count()]])
    assert not Callables(adopt(machine).system).leaks


def test_enum_states_keep_their_case_when_they_are_run():
    light = Enum("Light", "Red GREEN")
    machine = Machine(states=light, initial=light.Red, transitions=[["go", light.Red, light.GREEN]])
    assert "state Red -> GREEN" in str(check(adopt(machine, attributes=[])))


def shop(*rows, last=True, **pay):
    pay = pay if "parallel" in pay else {"children": ["ask", {"name": "ok", "final": True}], "initial": "ask", **pay}
    states = ["cart", {"name": "pay", **pay}, {"name": "done", "final": last}]
    rows = [["checkout", "cart", "pay"], ["cancel", "cart", "done"], *(rows or [["approve", "pay_ask", "pay_ok"]])]
    return HierarchicalMachine(states=states, initial="cart", transitions=rows)


@pytest.mark.parametrize("attributes", [None, []])
def test_a_final_child_that_leads_to_no_outer_end_gets_a_warning(attributes):
    def warnings(machine, **options):
        return str(check(adopt(machine, attributes=attributes, **options)).warnings)

    approve, said = ["approve", "pay_ask", "pay_ok"], "which ends only 'pay'"
    assert "--final pay_ok" in warnings(shop()) and said in warnings(shop(approve, ["look", "*", None]))
    assert said in warnings(shop(last=False), final="done")
    regions = [{"name": name, "children": ["ask", {"name": "ok", "final": True}], "initial": "ask"} for name in "xy"]
    assert said in warnings(shop(*([name, f"pay_{name}_ask", f"pay_{name}_ok"] for name in "xy"), parallel=regions))
    assert said not in warnings(shop(), final="pay_ok") + warnings(shop(), final="pay")
    assert said not in warnings(shop(approve, ["ship", "pay_ok", "done"])) + warnings(shop(on_final="to_done"))
    assert said not in warnings(shop(approve, ["again", "done", "cart"], last=False))


@pytest.mark.parametrize("attributes", [None, []])
def test_a_transition_that_every_child_overrides_is_hidden(attributes):
    def lamp(*more, **on):
        rows = [["power", "off", "on"], ["power", "on", "off"], ["next", "on_a", "on_b"], ["next", "on", "off"], *more]
        states = ["off", {"name": "on", "children": ["a", "b"], **on}]
        return HierarchicalMachine(states=states, initial="off", transitions=rows)

    back, hidden = ["next", "on_b", "on_a"], "hidden transition next: on -> off"
    assert flaws(lamp(back, initial="a"), attributes=attributes) == {hidden}
    assert not flaws(lamp(initial="a"), attributes=attributes)
    assert not flaws(lamp(back, ["pick", "on", "on_a"]), attributes=attributes)  # it can be in `on` alone


@pytest.mark.parametrize("attributes", [None, []])
def test_final_regions_on_which_transitions_raises_are_refused(attributes):
    def build():
        steps = {"initial": "new", "children": ["new", "run", {"name": "ok", "final": True}]}
        rows = [[name, f"ci_{name}_{a}", f"ci_{name}_{b}"] for name in "xy" for a, b in [("new", "run"), ("run", "ok")]]
        states = [{"name": "ci", "parallel": [{"name": name, **steps} for name in "xy"]}]
        return HierarchicalMachine(states=states, initial="ci", transitions=rows)

    real = build()
    try:
        assert all(map(real.trigger, "yyx"))
    except AttributeError:  # 0.9.3 takes the last region's word for all
        with pytest.raises(FencepostError, match=r"`transitions` itself raises AttributeError on (trigger )?'x"):
            check(adopt(build(), attributes=attributes))
    else:
        assert check(adopt(build(), attributes=attributes)).holds


def test_a_state_that_is_never_left_gets_a_warning_though_something_else_goes_on():
    def warnings(machine, attributes=(), **options):
        return str(check(adopt(machine, attributes=attributes, **options)).warnings)

    regions = [{"name": name, "children": ["up", "down"], "initial": "up"} for name in ("net", "led")]
    rows = [["drop", "on_net_up", "on_net_down"], ["blink", "on_led_up", "on_led_down"]]
    rows += [["blink", "on_led_down", "on_led_up"]]
    router = HierarchicalMachine(states=[{"name": "on", "parallel": regions}], initial="on", transitions=rows)
    assert "no transition leaves 'on_net_down'" in warnings(router)

    def ticking(*states):
        model = SimpleNamespace(lit=False)
        tick = {"trigger": "tick", "source": "*", "dest": None, "after": lambda: setattr(model, "lit", not model.lit)}
        return Machine(model, states=[*states], initial=states[0], transitions=[tick, ["go", states[0], states[-1]]])

    assert "--final b" in warnings(ticking("a", "b"), ["lit"])
    assert "leaves" not in warnings(ticking("a", "b"), ["lit"], final="b") + warnings(ticking("a"), ["lit"])
    both = adopt({"x": ticking("a", "b"), "y": ticking("a")}, attributes={"x": ["lit"], "y": ["lit"]})
    assert "stuck while another goes on" in str(check(both))


@pytest.mark.parametrize("queued", [False, True])
def test_a_step_that_goes_out_and_comes_back_is_no_deadlock(queued):
    def printer(*more):
        states = ["idle", {"name": "printing", "on_enter": "finish"}, *more]
        rows = [["submit", "idle", "printing"], ["finish", "printing", "idle"]]
        return Machine(states=states, initial="idle", transitions=rows, queued=queued)

    assert not flaws(printer(), attributes=[])
    assert "no-deadlock" in flaws(printer({"name": "off", "final": True}), attributes=[])  # a trap
    again = Machine(states=["idle"], initial="idle", transitions=[["look", "idle", "="]], queued=queued)
    assert flaws(again, attributes=[]) == {"no-deadlock"}


def test_a_run_does_not_walk_the_shape_if_each_state_has_a_way_out(monkeypatch):
    monkeypatch.setattr(survey.Survey, "_walk", lambda *_: pytest.fail("the combinations were walked"))
    regions = [{"name": name, "children": ["up", "down"], "initial": "up"} for name in "xy"]
    rows = [[name, f"on_{name}_{a}", f"on_{name}_{b}"] for name in "xy" for a, b in [("up", "down"), ("down", "up")]]
    machine = HierarchicalMachine(states=[{"name": "on", "parallel": regions}], initial="on", transitions=rows)
    assert check(adopt(machine, attributes=[])).states == 4
