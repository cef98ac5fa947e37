"""Commits whose export, write and cleanup fail, time out and are retried."""

import fsm
from fsm import Id, Instance, System
from specs.checkpoint.participant import faults
from specs.checkpoint.participant.events import Commit, Episode, Prepare, Resume
from specs.checkpoint.participant.properties import commit as promise
from specs.checkpoint.participant.properties import witness
from specs.checkpoint.participant.properties.history import ENDED_IDS, SAVED
from specs.checkpoint.participant.properties.promises import commands_match_state, phase_matches_admission, reaches
from specs.checkpoint.participant.state import Participant
from specs.checkpoint.participant.surroundings import ROLLOUT, checkpoint_ids, controller, episodes, timer
from specs.checkpoint.participant.table import CANCELLATIONS, without

FAULTS = [
    faults.LOST_READINESS_IS_RETRYABLE,
    faults.RETRY_EXPORTS_AGAIN,
    faults.RETRY_CHANGES_ARGUMENTS,
    faults.WRITE_OUTLIVES_ABORT,
    faults.EXPIRY_SENDS_NO_STOP,
    faults.CLEANUP_OUTLIVES_ABORT,
    faults.SCOPE_MAY_NAME_RESTART,
]


@fsm.spec("checkpoint.commit", faults=FAULTS)
def spec(ids: int = 3) -> System:
    """A participant whose commits fail, time out, and are retried with the same or other arguments."""
    names, restart = checkpoint_ids(ids), Episode(Id("restart"))
    participant = Instance("participant", without(*CANCELLATIONS), Participant(restarts=frozenset({restart.key})))
    scope = frozenset({Episode(ROLLOUT)})
    arguments = [("here", None), ("here", scope), ("there", scope), ("here", scope | {restart})]
    commits = [Commit(name, *each) for name in names for each in arguments]
    overdue = [Commit(name, "here", scope, overdue=True) for name in names]
    resumes = [Resume(name, overdue=late) for late in (False, True) for name in names]
    return System(
        [
            participant,
            controller(participant, map(Prepare, names)),
            controller(participant, [*commits, *overdue, *resumes]),
            timer(participant),
            episodes(participant),
            ENDED_IDS,
            SAVED,
            promise.SPENT_IDS,
            *witness.COMMANDED,
        ],
        [
            *promise.CLAIMS.properties,
            phase_matches_admission(participant),
            commands_match_state,
            reaches("write-outlives-commit", "A manifest appears after its commit failed.", "late write publishes"),
            reaches("resume-awaits-cleanup", "A resume waits for a cleanup.", "resume reopens at last"),
        ],
        shares_tables=True,
    )
