"""A user's own `transitions` machines: what is reported, what is run, and what is refused."""

import asyncio
from collections import defaultdict, deque
from enum import Enum
from functools import cached_property

import pytest
from transitions import Machine, Transition
from transitions.extensions import AsyncMachine, HierarchicalMachine, LockedMachine
from transitions.extensions.states import Retry, add_state_features
from typer.testing import CliRunner

from checkers import check
from checkers.adoption import adopt, running
from checkers.adoption.values import freeze, thaw
from checkers.cli import app
from checkers.exploration import explore
from fsm import FencepostError, SpecError
from fsm.values import exact


def violated(spec):
    return {outcome.name for outcome in check(spec).properties if outcome.verdict == "violated"}


def ring(*more, states=("a", "b"), kind=Machine, **options):
    machine = kind(states=list(states), initial="a", transitions=[["go", "a", "b"], ["go", "b", "a"], *more], **options)
    machine.p = machine.q = machine.retry = never
    return machine


def never(*_):
    raise AssertionError("a callback ran")


def test_a_sound_machine_holds_and_none_of_its_callbacks_run():
    machine = ring(["stay", "*", "=", never, None, never, never], ["tick", "a", None], before_state_change=never)
    result = check(adopt(machine))
    assert result.holds and result.states == 2 and not result.unfired


def test_shortcuts_do_not_make_a_state_reachable_unless_they_are_named():
    machine = ring(["back", "c", "a"], states="abc")
    assert violated(adopt(machine)) == {"state c"}
    assert check(adopt(machine, triggers=["go", "back", "to_c"])).holds


def test_a_dead_end_is_reported_unless_it_is_final():
    assert "no dead end in c" in violated(adopt(ring(["end", "b", "c"], ["spin", "c", "="], states="abc")))
    assert check(adopt(ring(["end", "b", "c"], states=["a", "b", {"name": "c", "final": True}]))).holds
    assert check(adopt(ring(["end", "b", "c"], states="abc"), final="c")).holds


@pytest.mark.parametrize(
    ("more", "hidden"),
    [
        ([["go", "a", None]], "go: a -> (internal)"),
        ([["x", "a", "b", "p"], ["x", "a", "a", ["p", "q"]]], "x: a -> a if p if q"),
        ([["x", "a", "b", "p"], ["x", "a", "b", None, "p"], ["x", "a", "a"]], "x: a -> a"),
        ([["x", "a", "b", "p", "p"]], "x: a -> b if p unless p"),
        ([["to_b", "a", "b", "p"]], "to_b: a -> b if p"),
        ([["go", "*", None]], "go: b -> (internal)"),
    ],
)
def test_hidden_transitions(more, hidden):
    assert f"hidden transition {hidden}" in violated(adopt(ring(*more)))


def test_what_only_looks_hidden():
    fallback = check(adopt(ring(["x", "a", "a"], ["x", "*", "b"])))
    assert fallback.holds and fallback.unfired == ("machine: x: a -> b",)
    assert check(adopt(ring(["x", "a", "a", "p"], ["x", "a", "b", "p", None, None, None, "retry"]))).holds


def test_mistyped_states_are_listed_with_everything_else():
    machine = ring(["x", "a", "runing"], ["y", "runnin", "a"], ["go", "a", None], states=["a", "b", "running"])
    with pytest.raises(SpecError) as refusal:
        adopt(machine)
    for line in ["destination 'runing'; did you mean 'running'", "source 'runnin'", "is unreachable", "is hidden"]:
        assert line in str(refusal.value)


def test_check_lists_every_flaw_in_one_run(tmp_path):
    (tmp_path / "app.py").write_text(
        "from transitions import Machine\n"
        "machine = Machine(states=[*'abcde', 'stuck', 'lost'], initial='a', transitions=[['x', 'a', 'stuck'],\n"
        "    ['x', 'a', 'b'], *(['go', s, t] for s, t in zip('abcde', 'bcdea'))])\n"
    )
    run = CliRunner().invoke(app, ["check", f"{tmp_path}/app.py:machine"])
    assert run.exit_code == 1
    for flaw in [
        "NOT REACHED   state lost",
        "VIOLATED      no dead end in stuck",
        "NOT REACHED   hidden transition x: a -> b",
    ]:
        assert flaw in run.output


@pytest.mark.slow
def test_any_text_can_name_a_state_or_a_trigger():
    names = ["a", "b", "_x_", "__y__", "mro", "name", "two words", "A"]
    machine = ring(*(["next!", s, t] for s, t in zip(names, [*names[1:], "a"], strict=True)), states=names)
    assert check(adopt(machine)).states == check(adopt(machine, attributes=[])).states == len(names)


@add_state_features(Retry)
class Featured(Machine):
    pass


RETRIES = {"name": "b", "retries": 1, "on_failure": "go"}


class Coin(Transition):
    def execute(self, event_data):
        return False


class Custom(Machine):
    transition_cls = Coin


@pytest.mark.parametrize(
    ("make", "options", "reason"),
    [
        (lambda: ring(states=["a", RETRIES], kind=Featured), {"attributes": []}, "retries"),
        (lambda: ring(kind=Custom), {}, "Coin overrides execute"),
        (lambda: ring(model=None), {"attributes": []}, "no model"),
        (lambda: Account().machine, {"attributes": ["balanse"]}, "did you mean 'balance'"),
        (lambda: Account().machine, {"attributes": ["machine"]}, "attribute 'machine'.* mutable"),
        (ring, {"triggers": ["og"]}, "unknown trigger"),
        (ring, {"triggers": {"go": []}}, "has no calls"),
        (ring, {"final": ["z"]}, "unknown final state"),
        (ring, {"properties": [bool]}, "must map each name"),
        (lambda: {"one": ring()}, {"attributes": {"on": []}}, "did you mean 'one'"),
        (lambda: {"one": ring()}, {"attributes": ["x"]}, "by their names"),
        (lambda: dict.fromkeys("xy", ring()), {"attributes": {}}, "given twice"),
        (object, {}, "not a spec, a transitions.Machine"),
    ],
)
def test_refusals_name_their_cause(make, options, reason):
    with pytest.raises(FencepostError, match=reason):
        adopt(make(), **options)


def test_a_property_cannot_read_data_that_is_not_tracked():
    with pytest.raises(SpecError, match="balance"):
        check(adopt(Account().machine, properties={"solvent": lambda account: account.balance >= 0}))


class Status(Enum):
    OPEN = 1
    AUDIT = 2
    CLOSED = 3


class Account:
    def __init__(self, kind=Machine, **options):
        self.balance, self.log = 0, []
        transitions = [
            {"trigger": "put", "source": Status.OPEN, "dest": None, "conditions": "has_room", "after": "add"},
            {"trigger": "take", "source": Status.OPEN, "dest": "=", "conditions": "has_some", "after": "subtract"},
            {"trigger": "close", "source": Status.OPEN, "dest": Status.AUDIT, "after": "approve"},
            ["approve", Status.AUDIT, Status.CLOSED],
        ]
        self.machine = kind(self, states=Status, initial=Status.OPEN, transitions=transitions, **options)

    def has_room(self, amount):
        return self.balance + amount <= 3

    def has_some(self, amount):
        return self.balance > 0

    def add(self, amount):
        self.balance += amount
        self.log.append(amount)

    def subtract(self, amount):
        self.balance -= amount


def adopted(account, take, **options):
    triggers = {"put": [1, 2], "take": [{"amount": take}], "close": [()]}
    options = {"attributes": ["balance"], "ignore": ["log"], "final": [Status.CLOSED], "triggers": triggers} | options
    return adopt(account.machine, properties={"solvent": lambda model: model.balance >= 0}, **options)


@pytest.mark.parametrize(
    "kind",
    [Machine, AsyncMachine, *(pytest.param(k, marks=pytest.mark.slow) for k in (LockedMachine, HierarchicalMachine))],
)
@pytest.mark.parametrize("queued", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_real_callbacks_run_and_the_model_is_put_back(kind, queued):
    account = Account(kind, queued=queued)
    result = check(adopted(account, take=1))
    assert result.holds and result.states == 8  # AUDIT is only passed through, and counts as reached
    steps = check(adopted(account, take=2))["solvent"].trace.steps
    assert [step.event for step in steps] == ["put(1)", "take(amount=2)"]
    assert (account.state, account.balance, account.log) == (Status.OPEN, 0, [])
    assert not any(transition.before for transition in account.machine.get_transitions())


@pytest.mark.slow
def test_an_adopted_machine_can_be_explored():
    assert explore(adopted(Account(), take=2), examples=5)["solvent"].verdict == "violated"


def test_a_change_outside_the_named_attributes_is_an_error():
    with pytest.raises(SpecError, match=r"'put' changed machine\.log"):
        check(adopted(Account(), take=1, ignore=[]))


def test_a_condition_that_changes_the_model_is_an_error():
    account = Account()
    account.has_some = lambda amount: account.subtract(amount) or False
    with pytest.raises(SpecError, match="a condition of trigger 'take' changed"):
        check(adopted(account, take=1))


def test_callbacks_count_even_if_no_transition_fires():
    machine = ring(["x", "a", "b", lambda: False, None, None, None, lambda: setattr(machine, "tried", True)])
    machine.tried = False
    assert violated(adopt(machine, attributes="tried", properties={"untried": lambda m: not m.tried})) == {"untried"}


def test_an_exception_in_a_callback_shows_its_line():
    account = Account()
    account.subtract = lambda amount: 1 / 0
    with pytest.raises(SpecError, match=r"(?s)ZeroDivisionError.*1 / 0.*put\(1\)"):
        check(adopted(account, take=1))


@pytest.mark.parametrize(("waits", "reason"), [(True, "did not finish"), (False, "left a task running")])
def test_async_work_that_outlasts_its_trigger_is_refused(waits, reason, monkeypatch):
    async def work():
        task = asyncio.ensure_future(asyncio.Event().wait())
        if waits:
            await task

    monkeypatch.setattr(running, "MAX_SECONDS", 0.05 if waits else 60)
    with pytest.raises(SpecError, match=reason):
        check(adopt(ring(kind=AsyncMachine, after_state_change=work), attributes=[]))


def test_containers_survive_freezing():
    values = [[1], (1,), {1}, deque([1], 2), deque([1]), {1: [2]}, defaultdict(list, {1: [2]}), [True], ([], {})]
    assert [repr(thaw(freeze(value))) for value in values] == list(map(repr, values))
    assert len({exact(freeze(value)) for value in values}) == len(values)


def test_shared_containers_are_refused():
    machine = ring()
    machine.one = machine.two = []
    with pytest.raises(SpecError, match="shares a list"):
        adopt(machine, attributes=["one", "two"])


class Store:
    holder = None


class Client:
    def __init__(self, name, store, looks_again):
        self.store = store
        transitions = [
            ["look", "idle", "saw free", lambda: store.holder is None],
            ["grab", "saw free", "holding", lambda: not looks_again or store.holder is None],
            ["release", "holding", "idle", None, None, lambda: setattr(store, "holder", None)],
        ]
        states = ["idle", "saw free", {"name": "holding", "on_enter": lambda: setattr(store, "holder", name)}]
        self.machine = Machine(self, states=states, initial="idle", transitions=transitions)


@pytest.mark.slow
@pytest.mark.parametrize("looks_again", [False, True])
def test_machines_that_share_an_object_compose(looks_again):
    store = Store()
    machines = {name: Client(name, store, looks_again).machine for name in "ab"}
    exclusive = {"exclusive": lambda a, b: not (a.state == b.state == "holding")}
    result = check(adopt(machines, attributes={"a": ["store.holder"], "b": ["store.holder"]}, properties=exclusive))
    assert result.holds if looks_again else len(result["exclusive"].trace.steps) == 4
    assert violated(adopt(machines, properties=exclusive)) == {"exclusive"}
    with pytest.raises(SpecError, match=r"changed a\.store\.holder"):
        check(adopt(machines, attributes={}))


def test_a_callback_may_trigger_another_machine():
    lamp = ring()
    switch = ring(after_state_change=lamp.go)
    together = {"together": lambda switch, lamp: switch.state == lamp.state}
    machines = {"switch": switch, "lamp": lamp}
    assert check(adopt(machines, attributes={}, triggers={"lamp": []}, properties=together)).holds
    assert violated(adopt(machines, attributes={}, properties=together)) == {"together"}


def test_a_dead_end_shows_while_another_machine_goes_on():
    machines = {"busy": ring(), "jammed": ring(["jam", "a", "c"], states="abc")}
    assert violated(adopt(machines)) == {"jammed: no dead end in c"}


def test_a_property_may_not_leave_a_cached_value_behind():
    class Tank:
        level = 0

        def add(self):
            self.level = min(self.level + 1, 3)

        @cached_property
        def overfull(self):
            return self.level > 2

    machine = Machine(
        Tank(),
        states=["on"],
        initial="on",
        transitions=[{"trigger": "fill", "source": "on", "dest": None, "after": "add"}],
    )
    with pytest.raises(SpecError, match=r"a property changed .*overfull"):
        check(adopt(machine, attributes=["level"], final=["on"], properties={"safe": lambda tank: not tank.overfull}))
