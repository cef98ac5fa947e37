"""Restores that fail at each stage, and installs that outlive them."""

import fsm
from fsm import Instance, Link, System
from specs.checkpoint.participant import faults, gaps
from specs.checkpoint.participant.events import Commit, Episode, Prepare, Restore, Resume, Retire
from specs.checkpoint.participant.properties import promises as general
from specs.checkpoint.participant.properties import restore as promise
from specs.checkpoint.participant.properties import witness
from specs.checkpoint.participant.properties.history import ENDED_IDS
from specs.checkpoint.participant.surroundings import ROLLOUT, checkpoint_ids, controller, timer
from specs.checkpoint.participant.table import PARTICIPANT

FAULTS = [
    faults.FAILED_RESTORE_STAYS_CLOSED,
    faults.TIMEOUT_OPENS_OVER_INSTALL,
    faults.PREPARE_IGNORES_RECOVERY,
    faults.RESTORE_OVERTAKES_INSTALL,
    faults.RETIRE_OVERTAKES_INSTALL,
    faults.RESTORE_DOES_NOT_MARK,
    faults.RESTORE_REPLAYS_BLINDLY,
]


@fsm.spec("checkpoint.restore", faults=FAULTS)
def spec(ids: int = 3) -> System:
    """A participant whose restores fail at any stage, among prepares, resumes and retires."""
    names = checkpoint_ids(ids)
    participant, mark = Instance("participant", PARTICIPANT), promise.MARKS
    scope, replacement = frozenset({Episode(ROLLOUT)}), frozenset({Episode(ROLLOUT, 1)})
    requests = [
        request
        for name in names
        for request in (
            Restore(name, "here", scope),
            Restore(name, "there", scope),
            Restore(name, "here", scope, overdue=True),
            Retire(name, replacement),
            Commit(name, overdue=True),
            Resume(name),
            Resume(name, overdue=True),
        )
    ]
    marked, left = gaps.restore_has_marked(participant), gaps.leftovers(participant)
    return System(
        [
            participant,
            mark,
            Link(participant, mark),
            controller(participant, map(Prepare, names)),
            controller(participant, requests),
            timer(participant),
            ENDED_IDS,
            promise.INSTALL_RUNS,
            marked,
            left,
            *witness.COMMANDED,
            promise.INSTALLER,
        ],
        [
            *promise.CLAIMS.properties,
            general.phase_matches_admission(participant),
            general.commands_match_state,
            general.other_id_changes_nothing,
            general.prepare_reports_own_phase(participant),
            general.ended_stays_ended(),
            general.ended_id_is_stale(),
            general.reaches("restores", "A restore succeeds.", "restore succeeds"),
            general.reaches("recovers", "Admission opens after a late install.", "recovery reopens"),
        ],
        gaps=[gaps.restore_marks_first(participant, marked), gaps.retry_meets_own_install(participant, left)],
        shares_tables=True,
    )
