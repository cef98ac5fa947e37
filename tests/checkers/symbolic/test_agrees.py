"""The symbolic search against the explicit one, and against the oracle."""

# ruff: noqa: E501
from collections import Counter
from functools import partial
from random import Random

import pytest
from attrs import evolve, frozen

from checkers import check
from fsm import ANY, Always, AlwaysChange, Id, Instance, Link, Own, Row, Sometimes, SpecError, System, Table
from tests.checkers import comparing
from tests.checkers.comparing import assert_met, compare_all, liveness, safety
from tests.checkers.random_declarations import declared_system
from tests.checkers.random_models import model_system, symmetric_model
from tests.checkers.random_systems import random_system, widened_system
from tests.checkers.small import Add
from tests.checkers.symbolic.ways import WAYS, assert_agree, going
from tests.checkers.test_crowds_agree import waiting_system

MEMBERS = [Id("left"), Id("right"), "left", 1, True, 2, (1, 2)]


@frozen
class Sets:
    some: frozenset | None = frozenset()
    more: frozenset = frozenset({2})
    n: int = 0


def set_system(seed):
    """Two machines that do all sorts of things with sets. Some can be followed by member, and some cannot."""
    random = Random(seed)
    members = random.sample(MEMBERS, 4)

    def guard():
        one, few = random.choice(members), frozenset(random.sample(members, random.randint(0, 3)))
        test = random.choice([
            lambda s: one in s.some, lambda s: one not in s.some - few, lambda s: s.some != few, lambda s: s.some <= few,
            lambda s: few <= s.some | {one}, lambda s: bool(s.some), lambda s: one in s.more and s.n < 1,
            lambda s: len(s.some) != 2, lambda s: type(s.some) is frozenset and len(s.some) > 2, lambda s: s.some != s.more,
            lambda s: isinstance(s.some, frozenset) and s.some > few, lambda s: not few.issuperset(s.some),
        ])  # fmt: skip
        return lambda s, _=None: s.some is None or test(s)

    def effect():
        one = random.choice(members)
        change = random.choice([
            *[lambda s: {"some": s.some | {one}}] * 6, *[lambda s: {"some": s.some - {one}}] * 2,
            lambda s: {"more": s.more | {one}, "n": 1}, lambda s: {"more": s.some}, lambda s: {"some": None},
            lambda s: {"some": (s.some | {one}) - {2}}, lambda s: {"some": s.some ^ {one}}, lambda s: {"n": len(s.some) % 2},
        ])  # fmt: skip
        return lambda s, _: evolve(s, some=frozenset()) if s.some is None else evolve(s, **change(s))

    def table(name, count, *rows, **more):
        own = [Row(f"row {n}", Own, when=[guard()] * (n % 2), then=effect(), **more) for n in range(count)]
        return Instance(name, Table(name, Sets(), [*own, *rows], final=random.choice([ANY, ()])))

    left = table("left", 6, send=[Add()] * random.randint(0, 1))
    right = table("right", 1, Row("hear", Add, when=guard(), then=effect()), Row("ignore", Add))
    tests = [guard() for _ in range(4)]
    claims = [
        Always("state", "", lambda w: tests[0](w[left]) or tests[1](w[right])),
        AlwaysChange("change", "", lambda before, after: tests[2](before[left]) or not tests[2](after[left])),
        Sometimes("goal", "", lambda w: not tests[3](w[left]) and w[right].some != frozenset()),
    ]
    return System([left, right, Link(left, right)], claims)


MAKERS = [random_system, widened_system, declared_system, model_system, symmetric_model, waiting_system, set_system]


@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(3, 48), marks=pytest.mark.slow)], ids=["few", "many"])
@pytest.mark.parametrize("make", MAKERS)
def test_it_agrees_with_the_explicit_search(make, seeds):
    verdicts = Counter()
    for seed in seeds:
        system, way = make(seed), [*WAYS][seed % 3]
        # Goals alone stop no search, so the second round compares the whole graph.
        for only in (None, system.goal_names or None):
            try:
                result = assert_agree(system, way, only=only, max_states=1500)
            except AssertionError as error:
                error.add_note(f"{make.__name__}({seed}), {way}, only={only}")
                raise
            verdicts["refused" if isinstance(result, SpecError) else result.verdict] += 1
    assert len(seeds) < 10 or (verdicts["holds"] and verdicts["violated"])


@pytest.mark.slow
@pytest.mark.parametrize("make", [widened_system, model_system])
def test_it_agrees_with_the_oracle_on_each_claim_alone(make, monkeypatch):
    monkeypatch.setattr(comparing, "check", partial(check, symbolic=True))
    with going("saturating"):
        seen = compare_all(make, range(60, 84), 80, safety, liveness)
    assert_met(
        seen, *(f"{name} {word}" for name in ("state", "goal", "no-deadlock") for word in ("found", "not found"))
    )
