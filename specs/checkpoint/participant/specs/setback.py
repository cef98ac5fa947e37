"""Calls that fail or time out, and are repeated until they succeed."""

import fsm
from fsm import Environment, Instance, System, World
from specs.checkpoint.participant.events import Commit, LeaseExpired
from specs.checkpoint.participant.properties import retries as promise
from specs.checkpoint.participant.properties.operations import OPERATIONS, REQUESTS
from specs.checkpoint.participant.surroundings import checkpoint_ids
from specs.checkpoint.participant.table import CANCELLATIONS, without


@fsm.spec("checkpoint.setback")
def spec(ids: int = 1) -> System:
    """A participant whose controller repeats a call that has failed, and sends nothing else until it succeeds."""
    names = checkpoint_ids(ids)
    participant = Instance("participant", without(*CANCELLATIONS))

    def is_due(world: World, call: object) -> bool:
        now = world[promise.SETBACK]
        return now is None or now.call == call

    kinds = [kind for kind in REQUESTS if OPERATIONS[kind].passing and kind is not Commit]
    calls: list[object] = [kind(name) for kind in kinds for name in names]
    calls += [Commit(name, scope=frozenset()) for name in names]
    return System(
        [
            participant,
            Environment(participant, calls, name="controller", when=is_due),
            Environment(participant, LeaseExpired(), name="timer", when=is_due),
            promise.SETBACK,
        ],
        [promise.retry_succeeds(participant), *promise.retries_can_succeed()],
        shares_tables=True,
    )
