"""Conditions, properties and callbacks that read a random number, a clock or the environment."""

import asyncio
import logging
import os
import random
import time
import uuid
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

import numpy as np
import pytest
from transitions import Machine
from transitions.extensions import AsyncMachine, HierarchicalMachine, LockedMachine

from checkers import check
from checkers.adoption import adopt
from fsm import SpecError

RARELY = 1e-12
DICE = random.Random(1)


class Oven:
    def __init__(self):
        self.heat, self.stamp, self.history = 0, 0.0, []


def checked(after=None, conditions=(), kind=Machine, properties=None, **options):
    methods = {"act": after or (lambda self: None)} | {f"test{n}": each for n, each in enumerate(conditions)}
    model = type("Model", (Oven,), methods)()
    transitions = [["light", "cold", "hot", [*methods][1:], None, None, "act"], ["cool", "hot", "cold"]]
    machine = kind(model, states=["cold", "hot"], initial="cold", transitions=transitions, **options)
    return check(adopt(machine, attributes=["heat"], ignore=["stamp", "history"], properties=properties))


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Machine, LockedMachine, HierarchicalMachine, AsyncMachine])
@pytest.mark.parametrize(
    ("test", "what"),
    [
        (lambda self: random.random() > RARELY, "a random number"),
        (lambda self: DICE.random() > RARELY, "a random number"),
        (lambda self: np.random.rand() > RARELY, "a random number"),
        (lambda self: datetime.now().year > 2000, "the clock"),
        (lambda self: "NO_SUCH_VARIABLE" not in os.environ, "the environment"),
    ],
)
def test_a_condition_or_a_property_may_read_nothing(kind, test, what):
    place = rf"depends on {what}.*\n  at .*test_adoption_reads.py:{test.__code__.co_firstlineno},"
    with pytest.raises(SpecError, match=f"a condition of trigger 'light' {place}"):
        checked(conditions=[test], kind=kind, on_exception=lambda: None)
    with pytest.raises(SpecError, match=f"a property {place}"):
        checked(kind=kind, properties={"p": test})


@pytest.mark.parametrize("test", [property(lambda self: time.time() > 0), time.time, staticmethod(partial(time.time))])
def test_a_condition_that_is_no_python_function(test):
    with pytest.raises(SpecError, match="a condition of trigger 'light' depends on the clock"):
        checked(conditions=[test])


@dataclass
class Entry:
    at: float = field(default_factory=time.time)


def now():
    return datetime.now().isoformat()


def stamps(self):
    self.stamp = time.time()
    self.history.append({"id": str(uuid.uuid4()), "at": now()})
    self.history.append(Entry())
    self.heat = 1


def prints(self):
    start = time.perf_counter()
    self.heat = random.Random(self.heat).randrange(2)
    print(f"{now()} took {time.perf_counter() - start:.1f}")
    logging.getLogger("oven").warning("at %s since %s", datetime.now(), self.stamp)
    if os.environ.get("VERBOSE"):
        print("lit")


def record(oven, at):
    oven.history.append(at)


def delegates(self):
    record(self, time.time())
    time.sleep(random.random() * RARELY)


async def waits(self):
    await asyncio.sleep(random.random() * RARELY)
    self.stamp = asyncio.get_running_loop().time()


@pytest.mark.parametrize("act", [stamps, prints, delegates, waits, lambda self: setattr(self, "stamp", time.time())])
def test_a_read_that_decides_nothing_passes_without_a_word(act):
    result = checked(act, kind=AsyncMachine if act is waits else Machine)
    assert result.holds and not result.warnings


def rarely_heats(self):
    if random.random() < RARELY:
        self.heat = 1


def rarely_cools(self):
    random.random() < RARELY and self.cool()


def keeps_the_year(self):
    self.heat = len(now())


def keeps_the_time(self):
    at = time.perf_counter_ns()
    self.heat = at


@pytest.mark.parametrize("act", [rarely_heats, rarely_cools, keeps_the_year, keeps_the_time])
def test_a_read_that_decides_the_state_is_an_error(act):
    with pytest.raises(SpecError, match=r"trigger 'light' depends on (a random number|the clock)"):
        checked(act)


def through_a_variable(self):
    draw = random.random()
    self.heat = int(draw < RARELY)


def returns_early(self):
    if random.random() < RARELY:
        return
    self.heat = 1


def raises(self):
    assert random.random() > RARELY


def adjust(oven, draw):
    oven.heat = int(draw < RARELY)


def through_a_function(self):
    adjust(self, random.random())


def through_an_ignored_attribute(self):
    self.stamp = random.random()


def through_numpy(self):
    self.heat = int(np.random.rand() < RARELY)


@pytest.mark.parametrize(
    "act", [through_a_variable, returns_early, raises, through_a_function, through_an_ignored_attribute, through_numpy]
)
def test_a_read_that_may_decide_the_state_gets_a_warning_with_its_line(act):
    (warning,) = [line for line in checked(act, conditions=[lambda self: self.stamp < 1]).notes if "reads" in line]
    line = act.__code__.co_firstlineno + (act is not through_numpy)
    assert warning.startswith("warning: a callback reads a random number") and f"reads.py:{line}," in warning


def overflows(self):
    try:
        self.history.remove(0)
    except ValueError:
        self.heat = 1


def logs_through_an_alias(self):
    history = self.history
    history.append(self.heat)


def test_an_ignored_attribute_that_is_only_told_things_gets_no_warning():
    assert checked(logs_through_an_alias).warnings == ()


@pytest.mark.parametrize(
    "options",
    [
        {"properties": {"unused": lambda oven: not oven.history}},
        {"conditions": [lambda self: len(self.history) < 3]},
        {"conditions": [lambda self: not getattr(self, "history", None)]},
        {"after": overflows},
        {"after": lambda self: setattr(self, "heat", len(self.history))},
    ],
)
def test_an_ignored_attribute_that_matters_is_named(options):
    assert [line.partition(",")[0] for line in checked(**options).warnings] == ["'history' is ignored"]
