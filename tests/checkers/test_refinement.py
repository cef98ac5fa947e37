"""Properties of whole steps, and refinement. The random systems hold both against the oracle."""

import time
from functools import partial

import pytest
from attrs import evolve

from checkers import check, explore, replay
from fsm import (
    ANY,
    AlwaysChange,
    Channel,
    Eventually,
    Id,
    Instance,
    Own,
    Refines,
    Row,
    Shared,
    SpecError,
    System,
    Table,
    View,
)
from tests.checkers.small import A, Add, B, Data, add, below, machine

CLOCK = machine("clock", Row("tick", Own, when=below(3), then=add))
FINE = machine("fine", Row("tick", Own, when=below(6), then=add))


def refining(mapping, *abstract, claims=()):
    return System([FINE], [Refines("coarse", "", System(abstract or [CLOCK], claims), mapping)])


def test_steps_may_stutter():
    assert check(refining(lambda world: Data(n=world[FINE].n // 2)), strict=True).holds


@pytest.mark.parametrize("checker", [check, partial(explore, examples=5)], ids=["check", "explore"])
@pytest.mark.parametrize(
    ("image", "steps", "last"),
    [
        (lambda n: n, 4, "abstract state after: clock: phase a, n 4"),
        (lambda n: n // 2 * 2, 2, "abstract state after: clock: phase a, n 2"),
        (lambda n: n // 3 + 1, 0, "abstract state at the start: clock: phase a, n 1"),
    ],
    ids=["too far", "two steps at once", "a wrong start"],
)
def test_a_failure_shows_the_abstract_states_and_replays(checker, image, steps, last):
    system = refining(lambda world: Data(n=image(world[FINE].n)))
    trace = checker(system).trace
    assert (len(trace.steps), trace.finding.values[-1]) == (steps, last)
    assert replay(trace, system).verdict == "violated"


def test_a_mapping_that_never_changes_draws_a_warning():
    assert "never changes" in check(refining(lambda world: Data())).warnings[0]


def test_the_verdict_says_that_abstract_liveness_is_left_out():
    system = refining(lambda world: Data(n=world[FINE].n // 2), claims=[Eventually("ends", "", lambda world: False)])
    assert "does not carry over" in str(check(system))


def test_an_id_stands_for_its_text():
    sign = machine("sign", Row("sign", Own, A, B, then=lambda s, _: evolve(s, n=frozenset({("me", 1)}))))
    assert check(refining(lambda w: Data(B, frozenset({(Id("me"), 1)})) if w[FINE].n else Data(), sign)).holds


SENDER = machine("sender", Row("send", Own, A, B, send=Add()))
TAKER = Instance("taker", Table("taker", Data(), [Row("take", Add, then=add)], final=ANY))
WIRE = Channel(SENDER, TAKER)


@pytest.mark.parametrize(("sent", "verdict"), [((Add(),), "holds"), ((), "violated"), ((Add(2),), "violated")])
def test_a_mapping_gives_the_messages_of_an_abstract_channel(sent, verdict):
    def mapping(world):
        n = world[FINE].n
        return {SENDER: Data(B if n else A), WIRE: sent * (n == 1), TAKER: Data(n=int(n > 1))}

    assert check(refining(mapping, SENDER, TAKER, WIRE)).verdict == verdict


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (Data(), "no value for taker"),
        ({SENDER: Data(), TAKER: Data()}, "no value for the channel sender -> taker"),
        ({"takr": Data()}, "unknown abstract part 'takr'"),
        ({SENDER: 3}, "not a Data"),
        (None, "not a Data"),
    ],
)
def test_a_mapping_must_give_the_whole_abstract_state(image, message):
    with pytest.raises(SpecError, match=message):
        check(refining(lambda world: image, SENDER, TAKER, WIRE))


@pytest.mark.parametrize("checker", [check, partial(explore, examples=5)], ids=["check", "explore"])
def test_a_change_is_judged_with_both_worlds_and_a_step_that_changes_nothing_is_not(checker):
    m = machine("m", Row("add", Own, when=below(3), then=add), Row("idle", Own))

    def rises(top):
        return checker(System([m], [AlwaysChange("rises", "", lambda old, new: old[m].n < new[m].n <= top)]))

    assert rises(3).holds
    assert rises(2).trace.finding.values == ("m.n = 2 (before)", "m.n = 3 (after)")


@pytest.mark.parametrize(("copy", "verdict"), [(lambda n: n, "holds"), (lambda n: 0, "violated")])
def test_the_value_that_a_mapping_gives_a_view_is_judged(copy, verdict):
    mirror = machine("mirror")
    view = View(mirror, "n", FINE, lambda state: state.n)
    system = refining(lambda w: {FINE: w[FINE], mirror: Data(n=copy(w[FINE].n))}, FINE, mirror, view)
    assert check(system).verdict == verdict


@pytest.mark.parametrize(("later", "verdict"), [(0, "holds"), (Id("one"), "holds"), (Id("other"), "violated")])
def test_a_mapping_may_leave_out_a_name_but_not_change_it(later, verdict):
    one = machine("one", Row("go", Own, A, B), identity="n")
    assert check(refining(lambda world: Data(B, later) if world[FINE].n else Data(), one)).verdict == verdict


def test_a_mapping_gives_a_shared_variable_one_value():
    other, n = evolve(FINE, name="other"), Shared("n", ["fine", "other"])
    assert check(refining(lambda w: {FINE: Data(), other: Data(), n: w[FINE].n}, FINE, other, n)).holds
    for mapping in (lambda w: {FINE: w[FINE], other: Data()}, lambda w: {FINE: Data(n=9), other: Data(), n: 0}):
        with pytest.raises(SpecError, match="gives the shared variable n the values"):
            check(refining(mapping, FINE, other, n))


def test_a_channel_that_keeps_its_messages_is_a_set():
    kept = evolve(WIRE, keep=True)

    def mapping(world):
        return {SENDER: Data(B if world[FINE].n else A), kept: (Add(),) * world[FINE].n, TAKER: Data()}

    assert check(refining(mapping, SENDER, TAKER, kept)).holds


NAMES = frozenset("ab")


def first(*_):
    return next(iter(NAMES))


EITHER = evolve(CLOCK, table=Table("either", Data(), [], final=ANY), starts=[Data(n=name) for name in "ab"])
LUCKY = System([EITHER], initially=lambda world: world[EITHER].n == first())


@pytest.mark.parametrize("checker", [check, partial(explore, examples=5)], ids=["check", "explore"])
@pytest.mark.parametrize(
    "system",
    [
        LUCKY,
        System([FINE], [Refines("p", "", LUCKY, lambda world: Data(n="a"))]),
        refining(
            lambda w: Data(n="a" if w[FINE].n else 0), machine("z", Row("r", Own, then=lambda *_: Data(n=first())))
        ),
    ],
    ids=["starts", "abstract starts", "abstract row"],
)
def test_what_is_worked_out_once_may_not_depend_on_the_order_of_a_set(checker, system):
    with pytest.raises(SpecError, match="order of a set"):
        checker(system)


def test_an_abstract_row_may_not_read_a_clock():
    timed = machine("z", Row("r", Own, when=lambda *_: time.time() > 0, then=add))
    with pytest.raises(SpecError, match="not pure"):
        check(refining(lambda world: world[FINE], timed))


def test_a_property_of_changes_draws_a_warning_if_nothing_changes():
    system = System([machine("m", Row("idle", Own))], [AlwaysChange("never", "", lambda old, new: False)])
    assert check(system).warnings == ("the step property never saw no move, so it claims nothing",)
