"""What the participant's own specs put around it."""

from collections.abc import Iterable
from enum import Enum
from string import ascii_uppercase

from fsm import ANY, Environment, FencepostError, Id, Instance, Own, Row, State, Table
from specs.checkpoint.participant.events import LeaseExpired, SetReady
from specs.checkpoint.participant.state import Participant

ROLLOUT = Id("r")


def checkpoint_ids(count: int) -> list[Id]:
    if not 1 <= count <= len(ascii_uppercase):
        raise FencepostError(f"size 'ids' must be from 1 to {len(ascii_uppercase)}, not {count}")
    return [Id(letter) for letter in ascii_uppercase[:count]]


def controller(participant: Instance[Participant], requests: Iterable[object], waiting: int = 1) -> Environment:
    """Sends any of these at any time, which covers every delay, loss and duplicate.

    One waiting call is enough for requests other than Prepare: they wait only while they hold the lock.
    """
    return Environment(participant, list(requests), name="controller", waiting=waiting)


def timer(participant: Instance[Participant]) -> Environment:
    return Environment(participant, LeaseExpired(), name="timer")


def episodes(participant: Instance[Participant]) -> Environment:
    return Environment(participant, [SetReady(False), SetReady(True)], name="episodes")


class Presence(Enum):
    PRESENT = "present"
    GONE = "gone"


PRESENCE: Table[State[Presence]] = Table(
    "presence", State(Presence.PRESENT), [Row("controller vanishes", Own, Presence.PRESENT, Presence.GONE)], final=ANY
)
