"""Callbacks that change what is not in the state, or that try to stop the program."""

import inspect
import ipaddress
import itertools
import logging
import os
import queue
import re
import sys
import threading
from collections import Counter
from contextvars import ContextVar
from functools import partial
from types import ModuleType, SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from transitions import Machine
from transitions.extensions import AsyncMachine, HierarchicalMachine, LockedMachine
from transitions.extensions.markup import MarkupMachine

from checkers import check
from checkers.adoption import adopt
from checkers.exploration import explore
from fsm import SpecError
from tests.checkers.plain_search import plain_check

KINDS = [Machine, LockedMachine, HierarchicalMachine, AsyncMachine, MarkupMachine]
TOTAL = 0


def pump(after, conditions=(), model="self", kind=Machine, **options):
    transitions = [["start", "off", "on", list(conditions), None, None, after], ["stop", "on", "off"]]
    return kind(model, states=["off", "on"], initial="off", transitions=transitions, **options)


# Each of these gives a callback that counts, and a way to read the count.


def owner():
    class Station:
        __slots__ = ("starts",)

        def count(self):
            self.starts += 1

    station = Station()
    station.starts = 0
    return station.count, lambda: station.starts


def owner_with_a_default():
    class Station(threading.Thread):
        starts = 0

        def __call__(self):
            self.starts += 1

    station = Station()
    return station, lambda: station.starts


def closure():
    starts = 0

    def count():
        nonlocal starts
        starts += 1

    return count, lambda: starts


def module_global():
    def count():
        global TOTAL
        TOTAL += 1

    return lambda: count(), lambda: TOTAL


def other_module():
    settings = ModuleType("settings")
    settings.starts = 0
    return lambda: setattr(settings, "starts", settings.starts + 1), lambda: settings.starts


def class_attribute():
    class Station:
        starts = 0

        @classmethod
        def count(cls):
            cls.starts += 1

    return Station.count, lambda: Station.starts


def function_attribute():
    def count():
        count.starts += 1

    count.starts = 0
    return count, lambda: count.starts


def nested():
    site = SimpleNamespace(stations={"north": [SimpleNamespace(starts=[])]})
    starts = lambda site: site.stations["north"][0].starts  # noqa: E731
    return partial(lambda site: starts(site).append(1), site), partial(lambda site: len(starts(site)), site)


def default_argument():
    def count(starts=[]):  # noqa: B006
        starts.append(1)

    return count, lambda: len(count.__defaults__[0])


def method_of(make, method, arguments, read):
    def case():
        held = make()
        return partial(getattr(held, method), *arguments), lambda: read(held)

    return case


NAMEABLE = [owner, owner_with_a_default, closure, module_global, other_module, class_attribute, function_attribute]
OTHERS = [
    default_argument,
    method_of(lambda: ContextVar("starts", default=0), "set", [1], ContextVar.get),
    method_of(list, "append", [1], len),
    method_of(set, "add", [1], len),
    method_of(Counter, "update", ["a"], len),
    method_of(bytearray, "append", [1], len),
    method_of(queue.Queue, "put", [1], queue.Queue.qsize),
    method_of(threading.Event, "set", [], threading.Event.is_set),
    method_of(threading.Lock, "acquire", [False], lambda lock: lock.locked()),
    method_of(lambda: np.zeros(2), "fill", [1], np.sum),
    method_of(lambda: iter([1, 2]), "__next__", [], lambda items: 2 - items.__length_hint__()),
]


def complaint(spec):
    with pytest.raises(SpecError, match="which is not part of the state") as error:
        check(spec)
    return str(error.value)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("case", [*NAMEABLE, nested])
def test_a_change_elsewhere_is_undone_and_the_name_in_the_message_puts_it_in_the_state(case, kind):
    count, read = case()
    machine = pump(count, [lambda: read() < 3], kind=kind)
    name = re.search(r"Name (['\"])(.*)\1 in `attributes`", complaint(adopt(machine, attributes=[])))[2]
    assert read() == 0
    assert len(check(adopt(machine, attributes=[name]))["no-deadlock"].trace.steps) == 6
    assert read() == 0 and machine.state == "off"


@pytest.mark.parametrize("case", [*NAMEABLE, nested, *OTHERS])
def test_the_name_in_the_message_can_be_ignored_and_is_still_put_back(case):
    count, read = case()
    machine = pump(count)
    name = re.search(r"(?:Name|`ignore`) (['\"])(.*?)\1 i", complaint(adopt(machine, attributes=[])))[2]
    assert read() == 0
    if isinstance(getattr(getattr(count, "func", None), "__self__", None), queue.Queue):
        name = "queue"
    assert check(adopt(machine, attributes=[], ignore=[name])).holds
    assert read() == 0


@pytest.mark.parametrize("make", [itertools.count, lambda: (n for n in range(9)), lambda: itertools.cycle([1, 2])])
def test_taking_from_an_iterator_is_a_change(make):
    tickets = make()
    assert "changed tickets" in complaint(adopt(pump(lambda: next(tickets)), attributes=[]))


@pytest.mark.parametrize(
    "change",
    [
        lambda machine: machine.add_transition("stop", "off", "on"),
        lambda machine: machine.add_state("broken"),
        lambda machine: machine.before_stop(print),
        lambda machine: machine.on_enter_off(print),
        lambda machine: machine.remove_transition("stop"),
        lambda machine: setattr(machine, "ignore_invalid_triggers", True),
    ],
)
def test_a_change_to_the_machine_itself(change):
    def shape():
        callbacks = [list(each.before) for each in machine.get_transitions()], list(machine.states["off"].on_enter)
        return list(machine.states), callbacks, machine.ignore_invalid_triggers, set(vars(machine.model))

    machine = pump(lambda: change(machine), model=SimpleNamespace())
    before = shape()
    complaint(adopt(machine, attributes=[]))
    assert shape() == before


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_everything_is_put_back_after_an_error_or_an_interrupt(error):
    class Model:
        level = 0

    def fail():
        count()
        model.level, model.extra = 1, 2
        model.stats.seen.append(1)
        raise error

    (count, read), model = closure(), Model()
    model.stats = SimpleNamespace(seen=[])
    machine = pump(fail, model=model)
    before = dict(vars(model))
    with pytest.raises((SpecError, KeyboardInterrupt)):
        plain_check(adopt(machine, attributes=["level"], ignore=["stats"]))
    assert (read(), vars(model), model.stats.seen) == (0, before, [])


def test_setting_an_environment_variable_is_a_change():
    assert "os.environ" in complaint(adopt(pump(lambda: os.environ.update(PUMP_STARTED="1")), attributes=[]))
    assert "PUMP_STARTED" not in os.environ


def test_what_is_no_change():
    def work():
        logger.warning("started")
        model.scratch = [1, [2]]
        mailer.send(network.broadcast_address)
        model.sent.append(table[5])

    logger, mailer, table = logging.getLogger("pump"), Mock(), list(range(30_000))
    model, network = type("Model", (), {"sent": []})(), ipaddress.ip_network("127.0.0.0/8")
    model.scratch, model.mailer = [1, [2]], mailer
    result = check(adopt(pump(work, model=model), attributes=[], ignore=["mailer", "sent"]))
    assert result.holds and not result.warnings and not mailer.mock_calls and not model.sent


def test_what_the_user_changes_between_two_checks_is_kept():
    limits = {"open": True}
    spec = adopt(pump(None, [lambda: limits["open"]]), attributes=[], properties={"any": lambda _: True})
    assert check(spec).holds
    limits["more"] = 1
    assert check(spec).holds and "more" in limits


def test_a_second_reference_to_a_list_in_the_state_gets_a_warning():
    model = SimpleNamespace(jobs=(jobs := []))
    machine = pump(lambda: model.jobs or model.jobs.append(1), [lambda: not jobs], model=model)
    assert any("'jobs' is also known as" in note for note in check(adopt(machine, attributes=["jobs"])).notes)


@pytest.mark.parametrize("run", [check, plain_check, partial(explore, examples=3)])
@pytest.mark.parametrize("kind", [Machine, LockedMachine, AsyncMachine])
@pytest.mark.parametrize("place", ["after", "on_exception", "finalize_event", "property"])
def test_sys_exit_is_an_error_even_if_the_machine_would_swallow_it(run, kind, place):
    def leave(*_):
        sys.exit(0)

    options = {"on_exception": {"on_exception": lambda: None}, "finalize_event": {"finalize_event": leave}}
    machine = pump(leave if place in ("after", "on_exception") else None, kind=kind, **options.get(place, {}))
    with pytest.raises(SpecError, match=r"(?s)called sys.exit\(0\).*in leave"):
        run(adopt(machine, attributes=[], properties={"p": leave} if place == "property" else {}))
    assert machine.state == "off" and "resolve_callable" not in vars(machine)


def test_a_subclass_still_sees_the_signature_of_a_callback():
    class Injecting(Machine):
        def callback(self, func, event_data):
            function = self.resolve_callable(func, event_data)
            function(*[event_data.model] * len(inspect.signature(function).parameters))

    assert check(adopt(pump(lambda model: None, kind=Injecting), attributes=[])).holds
