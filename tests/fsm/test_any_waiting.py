"""What `waiting=ANY` means in the plain interpreter: real callers, without limit."""

import numpy as np
import pytest

from fsm import ANY, Always, Cause, Crash, Environment, Link, Refines, Row, SpecError, System, Walk
from fsm.semantics.interpreter import Interpreter
from tests.checkers.small import Add, Go, Stop, add, below, machine

GATE = machine("gate", Row("arrive", Add, wait=Go()), Row("pass", Go, then=add), Row("look", Stop))
CALLERS = Environment(GATE, [Add(1), Add(2), Stop()], waiting=ANY)


def after(system, *events):
    walk = Walk(system)
    for event in events:
        walk.take(event=event, cause=Cause.REQUEST)
    return walk


def test_every_caller_waits_and_goes_on_once():
    walk = after(System([GATE, CALLERS]), *[Add(1)] * 5, Add(2))
    assert len(walk.trace().steps[-1].under_way) == 6
    assert [step.offer.pending.event for step in walk.enabled if step.offer.pending] == [Add(1), Add(2)]
    for call in [Add(2), *[Add(1)] * 5]:
        assert not walk.interpreter.finished(walk.state)
        walk.take("pass", call=call)
    assert walk.world[GATE].n == 6 and walk.interpreter.finished(walk.state)


def test_a_crash_ends_every_wait():
    walk = after(System([GATE, CALLERS, Crash(GATE)]), Add(1), Add(1))
    walk.take(cause=Cause.CRASH)
    assert walk.state == walk.start


def test_a_trace_also_fits_a_limit_that_has_room_for_it():
    trace = after(System([GATE, CALLERS]), Add(1), Add(1)).trace()
    for waiting in (ANY, 2):
        walk = Walk(System([GATE, Environment(GATE, Add(1), waiting=waiting)]))
        walk.follow(trace)
        assert walk.trace().steps == trace.steps


def test_a_further_caller_who_only_waits_is_no_way_out_of_a_deadlock():
    shut = machine("shut", Row("arrive", Add, then=add, wait=Go()), Row("pass", Go, when=below(0)))
    system = System([shut, Environment(shut, Add(), waiting=ANY)])
    walks = [after(system, *[Add()] * count) for count in range(3)]
    assert [walk.interpreter.stuck(walk.state, walk.enabled) for walk in walks] == [False, True, True]


def test_nor_is_it_if_a_linked_machine_then_has_a_choice():
    shut = machine("shut", Row("arrive", Add, wait=Go(), send=Stop()), Row("pass", Go, when=below(0)))
    log = machine("log", Row("note", Stop, maybe=True), Row("skip", Stop))
    walk = Walk(System([shut, log, Link(shut, log), Environment(shut, Add(), waiting=ANY)]))
    walk.take("note")
    assert len(walk.enabled) == 2 and walk.interpreter.stuck(walk.state, walk.enabled)


def test_the_calls_that_wait_cannot_be_read():
    walk = Walk(System([GATE, CALLERS], [Always("few", "", lambda world: len(world[CALLERS]) < 3)]))
    with pytest.raises(SpecError, match="so they cannot be read"):
        _ = walk.violated


def test_it_cannot_be_the_abstract_side_of_a_refinement():
    with pytest.raises(SpecError, match="cannot refine a system with `waiting=ANY`"):
        System([GATE, CALLERS], [Refines("same", "", System([GATE, CALLERS]), lambda world: world[GATE])])


def test_no_other_word_stands_for_no_limit():
    with pytest.raises(SpecError, match="whole number, or ANY for no limit, not None"):
        System([GATE, Environment(GATE, Add(), waiting=None)])


def test_a_limit_may_be_any_kind_of_whole_number():
    callers = Environment(GATE, Add(), waiting=np.int64(2))
    interpreter = Interpreter(System([GATE, callers]))
    assert interpreter.world(interpreter.initial)[callers] == (None, None)
