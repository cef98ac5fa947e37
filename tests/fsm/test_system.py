from enum import Enum, auto

import pytest
from attrs import evolve, frozen

import fsm
from fsm import (
    ANY,
    AlwaysStep,
    Budget,
    Call,
    Cause,
    Channel,
    Crash,
    Environment,
    FencepostError,
    Instance,
    LeadsTo,
    Link,
    Misfit,
    Monitor,
    Own,
    Reply,
    Row,
    SpecError,
    System,
    Table,
    Timeout,
    View,
    Walk,
    Weak,
)


class Phase(Enum):
    ON = auto()


@frozen
class Data:
    phase: Phase = Phase.ON
    log: tuple = ()
    sent: int = 0
    busy: bool = False


@frozen
class Ask:
    n: int


@frozen
class Wake: ...


def note(state, event):
    return evolve(state, log=(*state.log, event))


CLIENT = Instance("client", Table("client", Data(), [
    Row("ask",  Own, when=lambda s, e: s.sent < 2, then=lambda s, e: evolve(s, sent=s.sent + 1),
        send=lambda s, e: Call("server", Ask(s.sent))),
    Row("hear", (Reply, Timeout), then=note),
], durable="sent"))  # fmt: skip
SERVER = Instance("server", Table("server", Data(), [
    Row("hold",   Ask,  when=lambda s, e: e.n == 2, wait=Wake()),
    Row("answer", Ask,  then=note, reply="now"),
    Row("wake",   Wake, reply="later"),
]))  # fmt: skip
ONCE = Budget("mishaps", 1)


def walk(*parts):
    return Walk(System([CLIENT, SERVER, *parts]))


def offered(run, cause):
    return [step for step in run.enabled if step.offer.cause is cause]


def test_a_direct_call_is_answered_within_the_step_unless_it_waits():
    run = walk(Link(CLIENT, SERVER))
    assert run.take("ask").rows == ("ask", "answer", "hear")
    assert run.take("ask").rows == ("ask", "hold")
    assert run.take("wake").moves[0].call == Ask(2)
    assert run.world[CLIENT].log == (Reply("server", Ask(1), "now"), Reply("server", Ask(2), "later"))


@pytest.mark.parametrize(("ordered", "deliverable"), [(False, [Ask(1), Ask(2)]), (True, [Ask(1)])])
def test_a_channel_reorders_unless_it_is_ordered(ordered, deliverable):
    run = walk(Channel(CLIENT, SERVER, ordered=ordered))
    run.take("ask"), run.take("ask")
    assert [step.offer.event for step in offered(run, Cause.DELIVER)] == deliverable


@pytest.mark.parametrize("late_replies", [False, True])
def test_a_call_that_timed_out_is_lost_or_still_arrives(late_replies):
    channel = Channel(CLIENT, SERVER, lose=ONCE, late_replies=late_replies)
    run = walk(channel)
    run.take("ask")
    lost, slow = sorted(offered(run, Cause.TIMEOUT), key=lambda step: len(run.interpreter.world(step)[channel]))
    assert run.interpreter.world(lost)[channel] == ()
    run.steps.append(slow)
    assert (run.world[CLIENT].log, run.world[ONCE]) == ((Timeout("server", Ask(1)),), 0)
    run.take("answer")
    assert len(offered(run, Cause.ANSWER)) == late_replies


def test_a_duplicate_arrives_twice_and_is_answered_once():
    run = walk(Channel(CLIENT, SERVER, duplicate=ONCE))
    run.take("ask"), run.take(cause=Cause.DUPLICATE)
    assert not offered(run, Cause.DUPLICATE)
    run.steps.append(offered(run, Cause.DELIVER)[0])
    run.take("answer")
    assert (run.world[SERVER].log, len(offered(run, Cause.ANSWER))) == ((Ask(1), Ask(1)), 1)


def test_a_crash_keeps_durable_fields_and_times_out_waiting_calls():
    run = walk(Link(CLIENT, SERVER), Crash(SERVER), Crash(CLIENT))
    run.take("ask"), run.take("ask"), run.take(cause=Cause.CRASH, by=SERVER)
    assert run.world[SERVER] == Data()
    assert run.take("hear").offer.event == Timeout("server", Ask(2))
    run.take(cause=Cause.CRASH, by=CLIENT)
    assert run.world[CLIENT] == Data(sent=2)


def test_a_full_environment_still_sends_calls_that_do_not_wait():
    run = walk(Link(CLIENT, SERVER), Environment(SERVER, [Ask(1), Ask(2)], waiting=2))
    run.take(event=Ask(2)), run.take(event=Ask(2))
    assert [step.offer.event for step in offered(run, Cause.REQUEST)] == [Ask(1)]


def test_views_and_monitors_follow_each_move():
    replies = Monitor("replies", 0, lambda count, move: count + 1, of=SERVER, when=lambda move: move.reply is not None)
    run = walk(Link(CLIENT, SERVER), View(SERVER, "busy", CLIENT, lambda client: client.sent == 1), replies)
    assert run.take("ask").moves[1].before.busy
    run.take("ask")
    assert (run.world[SERVER].busy, run.world[replies]) == (False, 1)


def test_nothing_is_dropped_silently():
    deaf = Instance("server", Table("deaf", Data(), [Row("never", Ask, when=lambda s, e: False)]))
    for parts, message in (
        ([CLIENT, SERVER], "no link leads to"),
        ([CLIENT, deaf, Link(CLIENT, deaf)], "add a row"),
        ([CLIENT, SERVER, Link(CLIENT, SERVER), View(CLIENT, "sent", SERVER, lambda server: 0)], "read-only view"),
    ):
        with pytest.raises(SpecError, match=message):
            Walk(System(parts)).take("ask")


def test_a_bad_system_lists_all_its_mistakes_at_once():
    parts = [
        CLIENT,
        CLIENT,
        SERVER,
        Link("clint", SERVER),
        Environment(CLIENT, [Ask(1)]),
        View(SERVER, "bussy", CLIENT, bool),
    ]
    properties = [AlwaysStep("p", "", max, of=CLIENT, on=Wake), LeadsTo("p", "", max, max, fair=Weak(SERVER, "woke"))]
    with pytest.raises(SpecError) as caught:
        System(parts, properties, symmetric=[[CLIENT, SERVER]])
    for mistake in (
        "duplicate name 'client'",
        "duplicate property name 'p'",
        "did you mean 'client'",
        "table 'client' has no row for it",
        "did you mean 'busy'",
        "which no row of its machines takes",
        "did you mean 'wake'",
        "do not all follow one table",
    ):
        assert mistake in str(caught.value)


def test_a_walk_says_what_it_could_have_done():
    with pytest.raises(Misfit, match=r"(?s)no step fits.*'ask'"):
        walk(Link(CLIENT, SERVER)).take("wake")


def test_a_spec_checks_its_sizes():
    @fsm.spec()
    def pair(count: int = 1):
        return System([Instance(f"s{n}", evolve(SERVER.table, name=f"t{n}", final=ANY)) for n in range(count)])

    assert len(pair.set(count=3).system.instances) == 3
    for sizes, message in (
        ({"cont": 1}, "did you mean 'count'"),
        ({"count": "2"}, "type int"),
        ({"count": -1}, "negative"),
    ):
        with pytest.raises(FencepostError, match=message):
            pair.set(**sizes)
