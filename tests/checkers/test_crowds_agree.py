"""Any number of waiting calls, against the oracle with room for one, two and three."""

from collections import Counter
from random import Random

import pytest
from attrs import evolve

from checkers import check
from checkers.search import engine
from fsm import (
    ANY,
    Always,
    AlwaysChange,
    AlwaysStep,
    Budget,
    Constraint,
    Crash,
    Environment,
    Link,
    Monitor,
    Own,
    Row,
    Sometimes,
    System,
)
from fsm.properties import DEADLOCK, Liveness
from tests.checkers.comparing import assert_met, assert_replays
from tests.checkers.oracle import Oracle, TooLarge
from tests.checkers.oracle_traces import shows
from tests.checkers.random_systems import random_system
from tests.checkers.small import A, Add, B, C, Go, Stop, add, below, machine


def waiting_system(seed):
    """One machine in which calls wait in one or two stages, and whose count depends on how many do."""
    random = Random(seed)

    def chance(odds=0.5):
        return random.random() < odds

    def row(name, event, **more):
        source, to = random.choice([ANY, ANY, A, B, (A, B)]), random.choice([None, None, A, B, C])
        return Row(name, event, source, to, **{"when": below(random.choice([1, 4, 4])), **more})

    counting = {"when": below(3), "then": add}
    rows = [
        Row("arrive", Add, A, random.choice([None, None, B]), when=below(1), wait=Go(), send=[Add()] * chance(0.3)),
        row("arrive late", Add, wait=random.choice([Go(), Stop(), ()]), **random.choice([{}, counting])),
        row("go on", Go, wait=random.choice([Stop(), Go(), ()]), maybe=True),
        Row("count", Go, random.choice([ANY, B, (B, C)]), when=below(3), then=lambda s, _: add(s, None)),
        row("leave", (Go, Stop), **random.choice([{}, {"then": lambda s, _: evolve(s, n=0)}])),
        row("turn", Own),
    ]
    desk = machine("desk", *(each for each in rows if each.name in ("arrive", "count", "leave") or chance(0.7)))
    log = machine("log", Row("note", Add, A, B, maybe=True), Row("ignore", Add))
    left = Monitor("left", False, lambda _, move: True, when=lambda move: move.row == "leave")
    calls = Environment(desk, [Add(1), Add(0)][: 1 + chance(0.2)], budget=Budget("calls", random.randint(1, 5)))
    optional = [Crash(desk, budget=Budget("crashes", 1)), Constraint("Few.", lambda w: w[desk].n < 3), calls]
    phase, count = random.choice([A, B, C]), random.randint(1, 3)
    properties = [
        Always("state", "", lambda w: w[desk].n < count or w[desk].phase is not phase),
        AlwaysStep("step", "", lambda m, w: m.row != "leave" or m.before.n != count or not w[left]),
        AlwaysChange("change", "", lambda before, after: before[desk] != after[desk] or after[desk].n != count),
        Sometimes("goal", "", lambda w: w[desk].n == count and w[left]),
    ]
    parts = [desk, log, Link(desk, log), left, *(part for part in optional[:2] if chance(0.2))]
    return System([*parts, calls if chance(0.3) else evolve(calls, budget=None)], properties)


def with_room(system, waiting):
    return evolve(system, parts=[evolve(p, waiting=waiting) if isinstance(p, Environment) else p for p in system.parts])


def compared(system):
    """Each claim is checked alone, since one violation ends a search."""
    try:
        oracles = [Oracle(with_room(system, waiting), 500) for waiting in (3, 2, 1)]
    except TooLarge:
        return
    crowded = with_room(system, ANY)
    for name, claim in ({c.name: c for c in system.claims if not isinstance(c, Liveness)} | {DEADLOCK: None}).items():
        outcome = check(crowded, only=name)[name]
        distances = [each for oracle in oracles if (each := oracle.distance(claim)) is not None]
        if trace := outcome.trace:
            assert all(len(trace.steps) <= distance for distance in distances), name
            assert_replays(crowded, outcome)
            if claim and all(len(step.under_way) <= 3 for step in trace.steps):
                assert shows(oracles[0], trace, claim), name
            yield from (f"{name} found", *[f"{name} at some limits"] * (0 < len(distances) < 3))
        elif outcome.verdict == "inconclusive":
            yield "inconclusive"
        else:
            assert not distances, name
            yield f"{name} not found"


def compare_all(make, seeds):
    seen = Counter()
    for seed in seeds:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(engine, "NARROW", [0, 400][seed % 2])
            try:
                seen.update(compared(system) if (system := make(seed)).all(Environment) else ())
            except Exception as error:
                error.add_note(f"{make.__name__}({seed})")
                raise
    return seen


@pytest.mark.slow
def test_they_agree_where_the_number_of_calls_matters():
    seen, names = compare_all(waiting_system, range(25, 60)), ["state", "step", "change", "goal", DEADLOCK]
    assert_met(seen, *(f"{name} {word}" for name in names for word in ("found", "not found", "at some limits")))
    assert seen["inconclusive"] * 20 < seen.total()


@pytest.mark.slow
def test_they_agree_beside_channels_views_and_crashes():
    assert_met(compare_all(random_system, range(12)), "goal found", f"{DEADLOCK} found", f"{DEADLOCK} not found")
