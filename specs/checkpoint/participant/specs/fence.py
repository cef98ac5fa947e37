"""A fence that overflows, and a process that restarts."""

import fsm
from fsm import Budget, Crash, Instance, Sometimes, System, World
from specs.checkpoint.participant import faults, gaps
from specs.checkpoint.participant.events import Prepare, Renew, Resume
from specs.checkpoint.participant.properties import promises as promise
from specs.checkpoint.participant.properties.history import ended_in_this_process, latest
from specs.checkpoint.participant.state import Participant
from specs.checkpoint.participant.surroundings import checkpoint_ids, controller, timer
from specs.checkpoint.participant.table import CANCELLATIONS, FAILURES, without


@fsm.spec("checkpoint.fence", faults=[faults.FENCE_KEEPS_ONE_ID])
def spec(ids: int = 4, fence: int = 2, restarts: int = 1) -> System:
    """A participant that ends more checkpoints than its fence holds, and may restart."""
    names = checkpoint_ids(ids)
    participant = Instance("participant", without(*FAILURES, *CANCELLATIONS), Participant(fence_size=fence))
    ended = ended_in_this_process(participant)

    def recent(world: World) -> tuple[str, ...]:
        return latest(world[ended], fence)

    return System(
        [
            participant,
            controller(participant, map(Prepare, names)),
            controller(participant, [kind(name) for kind in (Renew, Resume) for name in names]),
            timer(participant),
            Crash(participant, budget=Budget("restarts", restarts)),
            ended,
        ],
        [
            promise.prepare_reports_own_phase(participant),
            promise.ended_stays_ended(recent),
            promise.ended_id_is_stale(recent),
            Sometimes("fence-overflows", "More ids end than the fence holds.", lambda world: len(world[ended]) > fence),
        ],
        gaps=[gaps.fence_is_bounded(participant, lambda world: world[ended])],
        shares_tables=True,
    )
