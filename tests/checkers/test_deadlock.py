"""What a monitor records is no way out of a deadlock, unless the system heeds it."""

from functools import partial

import pytest
from attrs import evolve

from checkers import check, explore, replay
from fsm import Environment, Monitor, Own, Row, System
from tests.checkers.small import A, B, Data, Go, Stop, machine

FLIPS = Monitor("flips", 0, lambda n, move: 1 - n)
CHECKERS = pytest.mark.parametrize("checker", [check, partial(explore, examples=20)], ids=["check", "explore"])


def polling(width, *rows):
    """With many starts the level is wide, and is searched in batches. The poll writes a field without reading it."""
    poller = machine("m", Row("poll", Own, A, then=lambda s, _: evolve(s, n=0)), *rows, final=B)
    return poller, evolve(machine("other"), starts=[Data(n=n) for n in range(width)])


@CHECKERS
@pytest.mark.parametrize("width", [1, 500])
def test_a_monitor_hides_no_deadlock(checker, width):
    system = System([*polling(width), FLIPS])
    trace = checker(system)["no-deadlock"].trace
    assert (trace.steps, replay(trace, system).verdict) == ((), "violated")


@CHECKERS
def test_nor_do_refusals_that_it_notes_in_turn(checker):
    server = machine("m", Row("refuse", (Go, Stop), reply="no"), final=B)
    last = Monitor("last", None, lambda _, move: move.event)
    assert checker(System([server, Environment(server, [Go(), Stop()]), last]))["no-deadlock"].verdict == "violated"


@pytest.mark.slow
@CHECKERS
@pytest.mark.parametrize("width", [1, 500])
def test_a_monitor_that_is_heeded_is_a_way_on(checker, width):
    assert checker(System([*polling(width), FLIPS], finished=lambda world: world[FLIPS] == 1)).holds
    later = Environment("m", Go(), when=lambda world, _: world[FLIPS] == 1)
    assert checker(System([*polling(width, Row("go", Go, A, B)), FLIPS, later])).holds
