"""The fast search against the plain one, and against published counts."""

from contextlib import suppress

import numpy as np
import pytest
from attrs import evolve
from hypothesis import example, given, settings
from hypothesis import strategies as st

from checkers import check, load, replay
from checkers.search import engine, expander, keys, seen, symmetry
from fsm import Always, Constraint, Instance, Own, Row, SpecError, System, Table
from fsm.properties import Liveness
from fsm.semantics.interpreter import Interpreter
from fsm.specification import as_spec
from tests.checkers.plain_search import plain_check
from tests.checkers.random_models import Count, model_system
from tests.checkers.random_systems import queued_lock, random_symmetric_system, random_system

SEEDS = st.integers(0, 2**32)


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


def verdicts(result):
    return {o.name: (o.verdict, o.trace and len(o.trace.steps)) for o in result.properties}


def assert_agree(system, limit=4000):
    # Goals alone stop no search, so the second round compares the whole graph.
    for only in (None, ["goal", "step goal"]):
        fast, plain = check(system, only=only, max_states=limit), plain_check(system, only=only, max_states=limit)
        assert (fast.verdict, fast.states) == (plain.verdict, plain.states)
        if fast.verdict != "inconclusive":
            assert (verdicts(fast), fast.depth, fast.fired) == (verdicts(plain), plain.depth, plain.fired)
        if fast.trace:
            assert replay(fast.trace, as_spec(system)).verdict == "violated"
    return fast


@seeded(8)
@given(SEEDS, st.sampled_from([0, 48, 400]), st.sampled_from([0, 40]))
def test_fast_and_plain_search_agree(seed, narrow, ballast):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "NARROW", narrow)
        assert_agree(random_system(seed, ballast))


@pytest.mark.slow
@seeded(300)
@given(SEEDS, st.sampled_from([0, 48, 400]), st.sampled_from([0, 0, 40]))
def test_they_agree_on_many_more_systems(seed, narrow, ballast):
    test_fast_and_plain_search_agree.hypothesis.inner_test(seed, narrow, ballast)


@pytest.mark.slow
def test_they_agree_on_wide_states_whose_first_words_collide(monkeypatch):
    words = []
    seal = keys.seal
    monkeypatch.setattr(keys, "mix", np.zeros_like)
    monkeypatch.setattr(keys, "seal", lambda batch: words.append(len(batch)) or seal(batch))
    for seed in range(4):
        assert_agree(random_system(seed, ballast=70))
    assert max(words) >= 3


@pytest.mark.slow
def test_they_agree_with_tiny_batches_on_threads_and_a_cache_that_keeps_being_dropped(monkeypatch):
    monkeypatch.setattr(engine, "BATCH", 16)
    monkeypatch.setattr(expander, "MAX_NODES", 200)
    monkeypatch.setattr(seen, "_MAX_OFFERED", 20)
    monkeypatch.setattr(seen, "_RANGE", 256)
    assert max(assert_agree(random_system(seed)).states for seed in range(16)) > 10 * engine.BATCH


def safety_of(make, seeds):
    """The plain search leaves out liveness. A system that cannot start is the oracle's concern."""
    for system in map(make, seeds):
        with suppress(SpecError):
            Interpreter(system)
            yield evolve(system, properties=[each for each in system.claims if not isinstance(each, Liveness)])


@pytest.mark.parametrize("count", [5, pytest.param(25, marks=pytest.mark.slow)])
def test_they_agree_on_all_the_claims_of_a_model_at_once_and_on_threads(count, monkeypatch):
    monkeypatch.setattr(engine, "BATCH", 8)
    monkeypatch.setattr(expander, "MAX_NODES", 200)
    monkeypatch.setattr(seen, "_MAX_OFFERED", 20)
    results = [assert_agree(system, 150) for system in safety_of(model_system, range(count))]
    assert any("constraint" in result.details and result.states > 3 * engine.BATCH for result in results)


def count_past_one(bound):
    counter = Instance("c", Table("c", Count(), [Row("up", Own, then=lambda s, _: Count(s.n + 1))]))
    low = Always("low", "", lambda w: w[counter].n < 1)
    return check(System([counter, Constraint("", lambda w: bound(w[counter].n))], [low]))


def test_a_search_that_ends_in_a_violation_counts_no_state_beyond_the_constraint():
    result = count_past_one(lambda n: n < 2)
    assert (result.verdict, result.states) == ("violated", 2)
    assert "judged but not followed: 1." in str(result)


def test_a_constraint_that_raises_after_a_violation_does_not_hide_it():
    assert len(count_past_one(lambda n: 1 / (2 - n) > 0).trace.steps) == 1


@seeded(100)
@example([(1, 2), (1, 1), (1, 2)], [(1, 1), (1, 3)])
@given(*[st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)))] * 2)
def test_sets_of_keys_compare_every_word(first, second):
    a, b = (keys.distinct(keys.from_ints([low | high << 64 for low, high in each])) for each in (first, second))
    assert sorted(keys.to_ints(keys.without(a, b))) == sorted(low | high << 64 for low, high in {*first} - {*second})


@pytest.mark.slow
@pytest.mark.parametrize(("managers", "states", "classes"), [(3, 288, 80), (5, 8832, 314), (6, 50816, 553)])
def test_two_phase_commit_has_the_published_counts(managers, states, classes):
    spec = load("classic.two_phase").set(managers=managers)
    whole, reduced = check(spec, reduce=False), check(spec)
    assert (whole.verdict, whole.states) == ("holds", states)
    assert (reduced.verdict, reduced.states) == ("holds", classes)


@pytest.mark.slow
def test_two_phase_commit_at_size():
    spec = load("classic.two_phase")
    assert check(spec.set(managers=8), reduce=False).states == 1_745_408
    reduced = check(spec.set(managers=12))
    assert (reduced.verdict, reduced.states) == ("holds", 6656)


@pytest.mark.slow
@pytest.mark.parametrize("clients", [2, 3, 4])
@pytest.mark.parametrize("overtakes", [False, True])
def test_a_representative_does_not_depend_on_how_far_the_search_has_come(clients, overtakes, monkeypatch):
    reduce, calls = symmetry.Symmetry.reduce, []

    def noting(self, batch):
        calls.append((self, batch.copy(), keys.to_ints(reduced := reduce(self, batch))))
        return reduced

    monkeypatch.setattr(symmetry.Symmetry, "reduce", noting)
    system = queued_lock(clients, overtakes)
    reduced = check(system)
    assert reduced.verdict == ("violated" if overtakes and clients > 2 else "holds")
    assert verdicts(reduced) == verdicts(check(system, reduce=False))
    assert calls and all(keys.to_ints(reduce(self, batch)) == then for self, batch, then in calls)


@pytest.mark.slow
@seeded(12)
@given(SEEDS)
def test_symmetry_changes_no_verdict_and_no_trace_length(seed):
    system = random_symmetric_system(seed)
    for only in (None, ["goal"]):
        reduced, whole = check(system, only=only), check(system, only=only, reduce=False)
        assert verdicts(reduced) == verdicts(whole)
        assert reduced.states < whole.states
        if reduced.trace:
            assert replay(reduced.trace, as_spec(system)).verdict == "violated"


@pytest.mark.slow
@seeded(80)
@given(SEEDS)
def test_symmetry_on_many_more_systems(seed):
    test_symmetry_changes_no_verdict_and_no_trace_length.hypothesis.inner_test(seed)
