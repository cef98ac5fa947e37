"""The main spec: one participant, under any controller."""

import fsm
from fsm import Instance, Sometimes, System
from specs.checkpoint.participant import faults
from specs.checkpoint.participant.events import Commit, Prepare, Renew, Resume, Status
from specs.checkpoint.participant.properties import promises as promise
from specs.checkpoint.participant.properties import witness
from specs.checkpoint.participant.properties.history import ENDED_IDS
from specs.checkpoint.participant.state import Participant
from specs.checkpoint.participant.surroundings import checkpoint_ids, controller, episodes, timer
from specs.checkpoint.participant.survivors import SURVIVORS
from specs.checkpoint.participant.table import COMMITTED, PARTICIPANT

FAULTS = [
    faults.PREPARE_REPORTS_OPEN_PHASE,
    faults.ABORT_FORGETS_UNSEEN_ID,
    faults.EXPIRY_DOES_NOT_FENCE,
    faults.COMMIT_SKIPS_FENCE,
    faults.FAILED_CLOSE_STAYS_CLOSED,
    faults.PREPARE_SENDS_NO_CLOSE,
    faults.PREPARE_TRUSTS_ITS_WAKE_UP,
    faults.COMMIT_IGNORES_ID,
]


@fsm.spec("checkpoint.participant", faults=FAULTS, survivors=SURVIVORS)
def spec(ids: int = 3, waiting: int = 2) -> System:
    """A participant that may be sent any prepare, renew, commit or resume at any time. Its fence holds every id."""
    names = checkpoint_ids(ids)
    participant = Instance("participant", PARTICIPANT, Participant(fence_size=ids))
    others = [Status(), *(kind(name) for kind in (Renew, Commit, Resume) for name in names)]
    return System(
        [
            participant,
            controller(participant, map(Prepare, names), waiting),
            controller(participant, others),
            timer(participant),
            episodes(participant),
            ENDED_IDS,
            *witness.COMMANDED,
        ],
        [
            promise.prepare_reports_own_phase(participant),
            promise.ended_stays_ended(),
            promise.ended_id_is_stale(),
            promise.phase_matches_admission(participant),
            promise.commands_match_state,
            promise.prepared_means_ready,
            promise.other_id_changes_nothing,
            promise.prepare_wakes_under_another(participant),
            promise.reaches("lease-expires", "A lease runs out.", "lease expires"),
            promise.reaches("resume-reopens", "A resume reopens admission.", "resume reopens"),
            Sometimes("commits", "A checkpoint is committed.", lambda world: world[participant].phase is COMMITTED),
        ],
        shares_tables=True,
    )
