"""Several initial states, shared variables and a machine's own name."""

import pytest
from attrs import evolve, frozen

from checkers import check, explore, replay
from fsm import (
    ANY,
    Always,
    Budget,
    Cause,
    Constraint,
    Crash,
    Eventually,
    Id,
    Instance,
    Misfit,
    Own,
    Row,
    Shared,
    SpecError,
    System,
    Table,
    Walk,
    Weak,
)
from tests.checkers.small import A, B, C, Data, add, machine

ONCE = Table("once", Data(), [Row("add", Own, A, B, then=add)], final=B)
P, Q = Instance("p", ONCE), Instance("q", ONCE)
FREE = [evolve(each, starts=[Data(n=n) for n in range(3)]) for each in (P, Q)]


def test_a_system_starts_in_every_combination_that_it_allows():
    assert check(System(FREE)).states == 9 * 4
    assert check(System(FREE, initially=lambda world: world[P].n < world[Q].n)).states == 3 * 4


@pytest.mark.parametrize("checker", [check, explore])
def test_a_violation_names_its_start_and_replays_from_it(checker):
    claims = [Always("low", "", lambda world: (world[P].n, world[Q].n) != (3, 0))]
    trace = checker(System(FREE, claims)).trace
    assert (trace.opening, len(trace.steps)) == (("p: n 2", "q: n 0"), 1)
    assert replay(trace, System(FREE, claims)).verdict == "violated"


def test_a_sample_says_how_many_starts_it_never_tried():
    many = System([evolve(P, starts=[Data(n=n) for n in range(500)])])
    assert any(note.endswith("of 500 initial states") for note in explore(many, examples=3).notes)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_a_sample_comes_back_to_a_start_that_looks_like_the_others(seed):
    rows = [Row("bad", Own, A, B), Row("good", Own, A, C)]
    m = evolve(machine("m", *rows), starts=[Data(n=n) for n in range(4)])
    assert not explore(System([m], [Always("p", "", lambda world: world[m] != Data(B, 2))]), seed=seed).holds


@pytest.mark.parametrize("left", [[0], [0, 1]])
def test_a_trace_does_not_fit_once_its_start_is_gone(left):
    def starting(values):
        return System([evolve(P, starts=[Data(n=n) for n in values])], [Always("p", "", lambda w: w[P].n != 3)])

    with pytest.raises(Misfit, match="cannot start as it does"):
        replay(check(starting([0, 1, 2])).trace, starting(left))


def test_many_starts_are_not_taken_for_growth():
    result = check(System([evolve(P, starts=[Data(n=2 * n) for n in range(5000)]), Q]), max_states=10)
    assert result.verdict == "inconclusive"
    assert "keeps growing" not in str(result)


def test_initially_may_not_use_up_an_iterator():
    allowed = iter([2, 1, 0])
    with pytest.raises(SpecError, match="not pure"):
        check(System([FREE[0]], initially=lambda world: world[P].n in allowed))


def test_a_walk_begins_where_it_is_asked_to():
    assert Walk(System(FREE), start=lambda world: world[Q].n == 2).world[Q].n == 2
    with pytest.raises(Misfit, match="no initial state"):
        Walk(System(FREE), start=lambda world: world[Q].n == 3)


def test_a_shared_variable_is_read_and_written_in_one_step_and_outlives_a_crash():
    n = Shared("n", [P, Q], starts=[10, 20])
    walk = Walk(System([P, Q, n, Crash(P, budget=Budget("crashes", 1))]))
    walk.take("add", by=P)
    walk.take("add", by=Q)
    walk.take(by=P)
    assert (walk.world[P], walk.world[Q], walk.world[n]) == (Data(A, 12), Data(B, 12), 12)


@frozen
class Named:
    me: str | None = ""
    last: str = "p"


def named(me):
    table = Table("t", Named(me), [Row("sign", Own, then=lambda s, _: evolve(s, last=s.me))], final=ANY, identity="me")
    return [Instance(name, table) for name in "pq"]


def test_a_name_in_a_field_of_plain_text_equals_that_text():
    assert check(System([*named(""), Shared("last", ["p", "q"])])).states == 2


@pytest.mark.parametrize("me", [Id(), None])
def test_any_other_field_gets_an_id_and_keeps_it_through_a_crash(me):
    walk = Walk(System([*named(me), Crash("q")]))
    walk.take("sign", by="q")
    walk.take(cause=Cause.CRASH)
    assert (type(walk.world["q"].me), walk.world["q"]) == (Id, Named("q"))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: System([evolve(P, starts=[])]), "no way to start"),
        (lambda: System([evolve(P, starts=Data())]), "a collection of all the ways"),
        (lambda: System([evolve(P, starts=[Named()])]), "must start in a Data"),
        (lambda: System([Instance("p", ONCE, Data(n=5), starts=[Data()])]), "both `initial` and `starts`"),
        (lambda: Table("t", [Data(), Data(B)], []), r"starts=\[...\]"),
        (lambda: System([evolve(each, starts=[Data()] * 1001) for each in (P, Q)]), "the limit is 1,000,000"),
        (lambda: System(FREE, initially=lambda world: False), "false of them all"),
        (lambda: System(FREE, initially=lambda world: None), "True or False"),
        (lambda: System([P, Q, Shared("m", [P, Q])]), "unknown data field 'm'"),
        (lambda: Shared("n", {P: ["n", "m"]}), "one field of each machine"),
        (lambda: Weak(P, Q), "or a list of machines"),
        (lambda: Eventually("p", "", lambda *_: True, each=3), "a collection of values"),
        (lambda: System([P, Constraint("", lambda world: True, excuse=True)]), "`excuse` is a sentence"),
        (lambda: System([P, Shared("n", [P, Q])]), "unknown instance 'q'"),
        (lambda: System([*FREE, Shared("n", [P, Q])]), "give it `starts`"),
        (lambda: System([P, Q, Shared("n", [P, Q]), Shared("m", {P: "n"})]), "can be only one of"),
        (lambda: System([P, Q, Shared("n", [P, Q], starts=[[]])]), "mutable"),
        (lambda: Table("t", Data(), [], identity="me"), "unknown data field 'me'"),
        (lambda: System(named(""), symmetric=[["p", "q"]]), r"me: Id = Id\(\)"),
    ],
)
def test_a_mistake_is_refused_by_name(make, message):
    with pytest.raises(SpecError, match=message):
        check(make())
