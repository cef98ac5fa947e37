"""Liveness: a participant answers its prepares, and reopens when its controller has vanished."""

from attrs import evolve

import fsm
from fsm import Instance, Sometimes, System, World
from specs.checkpoint.participant import faults, gaps
from specs.checkpoint.participant.events import Commit, Prepare, Renew, Restore, Resume, Retire
from specs.checkpoint.participant.properties import liveness as promise
from specs.checkpoint.participant.properties import witness
from specs.checkpoint.participant.properties.answers import cancelled_prepare_lets_go, prepare_reports_progress
from specs.checkpoint.participant.surroundings import PRESENCE, Presence, checkpoint_ids, controller, episodes, timer
from specs.checkpoint.participant.table import PARTICIPANT

FAULTS = [faults.LEASE_NEVER_EXPIRES, faults.EXPIRY_GIVES_UP, faults.PREPARE_IGNORES_DEADLINE]


@fsm.spec("checkpoint.lease", faults=FAULTS)
def spec(ids: int = 2, waiting: int = 2) -> System:
    """A participant whose controller may vanish at any moment, and whose jobs may fail."""
    names = checkpoint_ids(ids)
    participant, presence = Instance("participant", PARTICIPANT), Instance("controller", PRESENCE)

    def abandoned(world: World) -> bool:
        return world[presence].phase is Presence.GONE

    def present(world: World, _: object) -> bool:
        return not abandoned(world)

    requests: list[object] = [kind(name) for kind in (Renew, Restore, Resume, Retire) for name in names]
    requests += [Commit(name, scope=frozenset()) for name in names]
    prepares = evolve(controller(participant, map(Prepare, names), waiting), when=present)
    return System(
        [
            participant,
            presence,
            prepares,
            evolve(controller(participant, requests), when=present),
            timer(participant),
            episodes(participant),
            promise.RECOVERY_FAILED,
            witness.TOLD,
        ],
        [
            promise.eventually_open(participant, abandoned),
            promise.every_prepare_is_answered(participant, prepares),
            prepare_reports_progress,
            cancelled_prepare_lets_go,
            Sometimes(
                "abandoned-while-closed",
                "The controller vanishes while admission is closed.",
                lambda world: abandoned(world) and not world[participant].admitting,
            ),
        ],
        gaps=[gaps.recovery_has_no_timer(participant, abandoned), gaps.closing_has_no_deadline(participant)],
        shares_tables=True,
    )
