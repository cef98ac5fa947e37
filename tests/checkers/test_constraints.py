"""A constraint ends a search without ending a run, and the verdict says so."""

from functools import partial

import pytest
from attrs import evolve

from checkers import check, explore
from checkers.plugin import spec_tests
from fsm import Always, Constraint, Eventually, EventuallyAlways, Own, Row, SpecError, System, Weak
from tests.checkers.small import A, B, add, machine
from tests.checkers.test_warnings import cases

M = machine("m", Row("add", Own, then=add), final=())
SMALL = Constraint("It is at most 3.", lambda world: world[M].n <= 3)


def test_the_bound_is_no_deadlock_and_the_verdict_names_it():
    result = check(System([M, SMALL]), strict=True)
    assert (result.verdict, result.states, result.to_json()["constraint"]) == ("holds", 4, [SMALL.sentence])
    assert "proved within the constraint" in str(result)
    assert "runs within the constraint" in str(explore(System([M, SMALL]), examples=3))


@pytest.mark.parametrize("checker", [check, partial(explore, examples=5)], ids=["check", "explore"])
@pytest.mark.parametrize(("bad", "verdict"), [(4, "violated"), (5, "holds")])
def test_the_first_state_beyond_it_is_judged_and_no_other(checker, bad, verdict):
    assert checker(System([M, SMALL], [Always("good", "", lambda world: world[M].n != bad)])).verdict == verdict


def test_the_bound_is_no_fair_stop():
    def far(*fair):
        return check(System([M, SMALL], [Eventually("far", "", lambda world: world[M].n == 9, fair=fair)]))

    assert far(Weak(M)).holds
    assert "far assumes weak fairness for m" in far(Weak(M)).notes
    assert any("saw no run" in line for line in far(Weak(M)).warnings)
    assert (far().verdict, far().warnings) == ("violated", ())


@pytest.mark.parametrize(("excuse", "verdict"), [("", "violated"), ("It is known.", "holds")])
def test_liveness_under_it_fails_strict_mode_unless_excused(excuse, verdict):
    m = machine("m", Row("add", Own, A, then=add), Row("stop", Own, A, B))
    claim = EventuallyAlways("stops", "", lambda world: world[m].phase is B, fair=Weak(m))
    result = check(System([m, evolve(SMALL, excuse=excuse)], [claim]), strict=True)
    assert (result.verdict, len(result.warnings)) == (verdict, 1)
    assert "stay within the constraint" in result.warnings[0]


@pytest.mark.parametrize(
    ("test", "message"),
    [(lambda world: False, "nothing to search"), (lambda world: 1, "True or False"), (lambda: True, "constraint")],
)
def test_a_bad_constraint_is_refused(test, message):
    with pytest.raises(SpecError, match=message):
        check(System([M, Constraint("", test)]))


def test_pytest_warns_of_an_excused_constraint_even_in_strict_mode(request):
    test = spec_tests("classic.alternating_bit", strict=True)
    with pytest.warns(UserWarning, match="Excused"):
        cases(test)["property:arrives"](request)
