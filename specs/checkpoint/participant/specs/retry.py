"""Requests that are repeated, delayed or cancelled, with deadlines that differ."""

import fsm
from fsm import Environment, Instance, System
from specs.checkpoint.participant import faults, gaps
from specs.checkpoint.participant.events import Commit, LeaseExpired, Prepare, Renew, Resume
from specs.checkpoint.participant.properties import promises as promise
from specs.checkpoint.participant.properties.history import ENDED_IDS
from specs.checkpoint.participant.surroundings import checkpoint_ids, controller, episodes
from specs.checkpoint.participant.table import FAILURES, without


@fsm.spec("checkpoint.retry", faults=[faults.RENEW_SHRINKS_LEASE, faults.TIMER_IGNORES_RENEWAL])
def spec(ids: int = 2, deadlines: int = 2, waiting: int = 2) -> System:
    """A participant whose requests are repeated, delayed and cancelled, with earlier and later deadlines."""
    names, times = checkpoint_ids(ids), [60.0 * n for n in range(deadlines)]
    participant = Instance("participant", without(*FAILURES))
    reopened, aborted = gaps.reopened_ids(participant), gaps.aborted_ids(participant)
    prepares = [Prepare(name, deadline=time) for name in names for time in times]
    renewals = [Renew(name, deadline=time) for name in names for time in times]
    return System(
        [
            participant,
            controller(participant, [*prepares, *(Prepare(name, overdue=True) for name in names)], waiting),
            controller(participant, [*renewals, *map(Commit, names), *map(Resume, names)]),
            Environment(participant, [LeaseExpired(time + participant.initial.grace) for time in times], name="timer"),
            episodes(participant),
            ENDED_IDS,
            reopened,
            aborted,
        ],
        [
            promise.lease_is_kept,
            promise.prepare_reports_own_phase(participant),
            promise.ended_stays_ended(),
            promise.reaches("renewal-beats-timer", "The timer finds its lease extended.", "timer finds lease extended"),
        ],
        gaps=[
            gaps.cancelled_prepare_does_not_fence(participant, reopened),
            gaps.prepare_is_replayed_blindly(participant),
            gaps.conflicting_resume_does_not_fence(participant, ENDED_IDS, aborted),
        ],
        shares_tables=True,
    )
