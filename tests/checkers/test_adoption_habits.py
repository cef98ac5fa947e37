"""What people do around a machine: wrap its triggers, leave work for later, and start it before it is checked."""

import queue
import random
import sqlite3

import pytest
from transitions import Machine
from transitions.extensions import HierarchicalMachine

from checkers import adopt, check
from fsm import FencepostError

RING = {"states": ["a", "b"], "initial": "a", "transitions": [["go", "a", "b"], ["back", "b", "a"]]}


class Order:
    paid = False

    def __init__(self):
        rows = [["pay", "new", "open"], ["reset", "open", "new", lambda: self.paid]]
        self.machine = Machine(self, states=["new", "open"], initial="new", transitions=rows)

    def pay(self):
        self.paid = True
        self.trigger("pay")


def test_a_method_that_wraps_a_trigger_is_run():
    assert check(adopt(Order, attributes=["paid"]), strict=True).holds
    result = check(adopt(Order, attributes=["paid"], properties={"unpaid": lambda order: not order.paid}))
    assert result["unpaid"].verdict == "violated"


PAY = "pay"


def bare(method):
    return lambda self: method(self)


class BySuper(Order):
    def pay(self):
        super().pay()


class ByHelperAndConstant(Order):
    def pay(self):
        self.paid = True
        self.fire(PAY)

    def fire(self, name):
        self.trigger(name)


@pytest.mark.parametrize("kind", [BySuper, ByHelperAndConstant, type("Decorated", (Order,), {"pay": bare(Order.pay)})])
def test_it_may_get_to_its_trigger_through_other_functions(kind):
    result = check(adopt(kind, attributes=["paid"]), strict=True)
    assert result.holds and "only where the trigger is valid: pay" in str(result)


def test_one_that_goes_on_from_there_leaves_a_dead_end_open():
    class Jumps:
        def pay(self):
            self.trigger("pay")
            self.to_new()

    machine = Machine(Jumps(), states=["new", "paid"], initial="new", transitions=[["pay", "new", "paid"]])
    assert check(adopt(machine)).verdict == "inconclusive"


def test_it_may_change_the_model_and_keep_its_trigger_back():
    class Twice(Order):
        def pay(self):
            was, self.paid = self.paid, True
            return was and self.trigger("pay")

    result = check(adopt(Twice, attributes=["paid"]))
    assert result.holds and result.states == 3


def test_one_that_needs_arguments_is_run_with_them_or_is_said_not_to_be():
    class Priced(Order):
        def pay(self, amount):
            self.paid = amount > 0
            self.trigger("pay")

    assert check(adopt(Priced, attributes=["paid"], triggers={"pay": [1], "reset": [()]})).holds
    text = str(check(adopt(Priced, attributes=["paid"])))
    assert "own 'pay' was not run" in text and "state='open'" in text


def test_the_triggers_that_are_not_sent_are_named():
    assert "not sent from outside: back" in str(check(adopt(Machine(**RING), triggers=["go"])))


def started(*more):
    machine = Machine(
        states=["new", "a", "b"], initial="new", transitions=[["start", "new", "a"], *RING["transitions"]]
    )
    for trigger, source, dest in more:
        machine.add_state(dest)
        machine.add_transition(trigger, source, dest)
    machine.start()
    return machine


def test_a_model_that_has_started_is_read_from_its_initial_state_too():
    result = check(adopt(started()))
    assert result.holds and result.states == 3 and "is in a now" in str(result)
    assert check(adopt(started(("fail", "new", "broken"))))["no dead end in broken"].verdict == "violated"


def test_what_it_left_behind_is_open_where_that_cannot_be_done():
    jumped = Machine(**RING | {"initial": "new"})
    jumped.to_a()
    for spec in adopt(started(), attributes=[]), adopt(jumped):
        result = check(spec)
        assert result.verdict == result["state new"].verdict == "inconclusive" and "left 'new' behind" in str(result)


@pytest.mark.parametrize("kind", [Machine, HierarchicalMachine])
@pytest.mark.parametrize("source", ["c", "*"])
def test_a_trigger_may_have_the_name_of_a_shortcut(kind, source):
    rows = [["to_b", "a", "b"], ["to_c", "b", "c"], ["to_a", source, "a"]]
    assert check(adopt(kind(states=[*"abc"], initial="a", transitions=rows)), strict=True).holds
    assert check(adopt(kind(states=[*"abc"], initial="a", transitions=rows[:2])))["no dead end in c"].trace


def test_so_may_one_between_two_children():
    states = ["a", {"name": "p", "children": ["x", "y"], "initial": "x"}]
    rows = [["go", "a", "p"], ["to_p_y", "p_x", "p_y"], ["back", "p_y", "a"]]
    assert check(adopt(HierarchicalMachine(states=states, initial="a", transitions=rows)), strict=True).holds


def test_a_callback_may_fire_it_where_the_user_did_not_write_it():
    rows = [["go", "a", "b"], ["fail", "b", "c"], ["to_a", "b", "a"]]
    assert check(
        adopt(Machine(states=["a", "b", {"name": "c", "on_enter": "to_a"}], initial="a", transitions=rows))
    ).holds


def test_a_state_that_is_always_left_at_once_leads_nowhere_else_and_is_seen_by_no_property():
    rows = [["go", "a", "b"], ["end", "b", "c"]]
    machine = Machine(states=["a", {"name": "b", "on_enter": "to_a"}, "c"], initial="a", transitions=rows)
    result = check(adopt(machine, properties={"rests": lambda model: model.is_a()}, final="c"))
    assert (result["state c"].verdict, result["rests"].verdict) == ("violated", "holds")


def test_a_parent_fires_its_jump_once_for_each_entry():
    parent = {"name": "p", "children": ["x", "y", "z"], "initial": "x", "on_enter": "to_p_y"}
    machine = HierarchicalMachine(
        states=["a", parent], initial="a", transitions=[["go", "a", "p"], ["on", "p_y", "p_z"]]
    )
    assert check(adopt(machine))["no dead end in p_z"].verdict == "violated"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_jumps_on_entry_give_the_flaws_of_the_real_machine(seed):
    draw, names, entered = random.Random(seed), "abcdef", {"a"}
    jumps = {
        name: f"to_{draw.choice(names[n + 1 :])}" for n, name in enumerate(names[:-1]) if n and draw.random() < 0.4
    }
    rows = [[f"t{n}", draw.choice(names), draw.choice(names)] for n in range(9)] + [["go", "a", "b"]]

    def build(note):
        states = [{"name": name, "on_enter": [*note(name), *filter(None, [jumps.get(name)])]} for name in names]
        return Machine(states=states, initial="a", transitions=rows, ignore_invalid_triggers=True)

    real, resting, dead = build(lambda name: [lambda: entered.add(name)]), ["a"], set()
    for state in resting:
        ends = {(real.set_state(state), real.trigger(row[0]), real.state)[-1] for row in rows}
        resting += sorted(ends - {*resting})
        passes = any(source == state and dest in jumps for _, source, dest in rows)
        dead |= {state} if ends == {state} and not passes else set()
    flaws = {each.name for each in check(adopt(build(lambda _: []))).properties if each.verdict != "holds"}
    assert flaws - {"no-deadlock"} == {f"state {n}" for n in {*names} - entered} | {f"no dead end in {n}" for n in dead}


@pytest.mark.parametrize("attributes", [None, []])
def test_a_state_may_be_there_for_another_model(attributes):
    machine = Machine(Order.__new__(Order), **RING)
    machine.add_state("imported")
    machine.add_transition("go", "imported", "a")
    machine.add_model(Order.__new__(Order), initial="imported")
    assert check(adopt(machine, attributes=attributes)).holds


@pytest.mark.parametrize("states", ["aabc", "abac", "abca", "abcc", "abcbc"])
def test_a_state_that_is_listed_twice_makes_no_shortcut_count(states):
    result = check(adopt(Machine(states=[*states], initial="a", transitions=[["go", "a", "b"]])))
    assert result["no dead end in b"].verdict == result["state c"].verdict == "violated"


def test_a_condition_that_draws_may_answer_anew_within_a_trigger():
    def coin():
        return random.random() < 0.5

    rows = [["go", "a", "b", coin], ["go", "a", "c", coin]]
    assert check(adopt(Machine(states=[*"abc"], initial="a", transitions=rows), final=[*"bc"])).holds


def test_with_no_attributes_a_property_cannot_pass_on_data_that_stands_still():
    machine = Machine(**RING)
    with pytest.raises(FencepostError, match=r"reads 'error'.*attributes"):
        check(adopt(machine, properties={"clean": lambda model: not getattr(model, "error", False)}))
    result = check(adopt(machine, properties={"stays": lambda _: machine.is_a()}))
    assert result["stays"].verdict == "violated" and not result.warnings and machine.is_a()
    order = Order()
    assert "reads 'paid' of the model" in str(check(adopt(order, properties={"unpaid": lambda _: not order.paid})))
    known = {"known": lambda model: not order.machine.get_state(model.state).final}
    assert check(adopt(order, properties=known), strict=True).holds


def test_data_that_cannot_be_watched_is_named():
    order = Order()
    assert "not watched" not in str(check(adopt(order, attributes=["paid"])))
    order.rows, order.jobs, order.log = sqlite3.connect(":memory:"), [queue.SimpleQueue()], queue.SimpleQueue()
    text = str(check(adopt(order, name="order", attributes=["paid"], ignore=["log"])))
    assert "not watched for changes: order.rows, order.jobs[0]\n" in text
    order.rows.close()


def test_an_error_in_transitions_is_shown_at_the_line_that_called_it():
    machine = Machine(**RING, after_state_change=lambda: machine.go())
    with pytest.raises(FencepostError, match=r"MachineError.*\n.*test_adoption_habits"):
        check(adopt(machine, attributes=[]))


def test_a_final_state_in_another_case_is_suggested():
    with pytest.raises(FencepostError, match="did you mean 'DONE'"):
        adopt(Machine(states=["DONE", "dog"], initial="dog"), final="done")


@pytest.mark.parametrize("attribute", ["_state", "_missed", "status"])
def test_a_property_reads_the_state_under_any_name(attribute):
    stays = {"stays": lambda model: getattr(model, attribute) != "b"}
    assert check(adopt(Machine(**RING, model_attribute=attribute), properties=stays))["stays"].verdict == "violated"


def test_a_jump_is_not_sure_if_one_model_overrides_it_away():
    class Leaves:
        def on_enter_b(self):
            self.leave()

        def leave(self):
            self.to_a()

    class Stays(Leaves):
        def leave(self):
            pass

    machine = Machine([Leaves(), Stays()], states=["a", "b"], initial="a", transitions=[["go", "a", "b"]])
    assert check(adopt(machine)).verdict == "inconclusive"


def test_a_condition_that_reads_its_transition_may_answer_anew_for_each():
    def holds(chosen):
        rows = [["decide", "a", dest, chosen] for dest in "bc"]
        return check(
            adopt(Machine(states=[*"abc"], initial="a", transitions=rows, send_event=True), final=[*"bc"])
        ).holds

    assert holds(lambda event: event.transition.dest == event.kwargs["verdict"])
    assert not holds(lambda event: event.kwargs["verdict"] == "b")
