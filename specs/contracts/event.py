"""An event: `wait()`, `set()` and `clear()`."""

from enum import Enum

from attrs import evolve, frozen

import fsm
from fsm import ANY, Fault, Instance, LeadsTo, Row, System, Weak, World, change
from specs.contracts._line import Line, Turn, contract, leave, system

Phase = Enum("Phase", "CLEAR SET")


@frozen
class Flag(Line):
    woken: frozenset[Turn] = frozenset()


@frozen
class Wait: ...


@frozen
class Set: ...


@frozen
class Clear: ...


def wake_all(me: Flag, _: Set) -> Flag:
    return evolve(me, woken=frozenset(me.line))


def is_woken(me: Flag, turn: Turn) -> bool:
    return turn in me.woken


def go(me: Flag, turn: Turn) -> Flag:
    return leave(evolve(me, woken=me.woken - {Turn(turn.call, turn.ticket)}), turn)


# The waiters need tickets of their own, since a wake-up is not for those who come later.
# fmt: off
EVENT = contract("event", Flag(phase=Phase.CLEAR, first_come=True), Wait, [
    Row("pass",  Wait,  Phase.SET),
    Row("wake",  Turn,                   when=is_woken, then=go),
    Row("set",   Set,   ANY, Phase.SET,  then=wake_all),
    Row("clear", Clear, ANY, Phase.CLEAR),
], leaving=go)
# fmt: on

PULSE = Fault(
    "clear-undoes-wake-up",
    "A clear takes back the wake-ups of a set.",
    change(EVENT, "clear", then=lambda me, _: evolve(me, woken=frozenset())),
    breaks="set-wakes-all",
)


@fsm.spec("contracts.event", faults=[PULSE])
def spec(waiting: int = 3) -> System:
    """A set lets every waiter go, even if a clear follows at once."""
    event = Instance("event", EVENT)

    def waits(world: World, ticket: int) -> bool:
        return Turn(Wait(), ticket) in world[event].line

    wakes = LeadsTo(
        "set-wakes-all",
        "Whoever waits while the event is set goes on in the end.",
        lambda world, ticket: world[event].phase is Phase.SET and waits(world, ticket),
        lambda world, ticket: not waits(world, ticket),
        fair=Weak(event, "wake"),
        each=range(waiting),
    )
    return system(event, [Wait(), Set(), Clear()], waiting, [], wakes)
