"""Properties of whole steps, and refinement. The random systems hold both against the oracle."""

from functools import partial

import pytest
from attrs import evolve

from checkers import check, explore, replay
from fsm import ANY, AlwaysChange, Channel, Eventually, Id, Instance, Own, Refines, Row, SpecError, System, Table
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
