"""Every request at once, judged only by what callers and the server can see."""

import fsm
from fsm import Environment, Id, Instance, System
from specs.checkpoint.participant import events as on
from specs.checkpoint.participant.properties import answers, liveness, refusals, witness
from specs.checkpoint.participant.properties import jobs as work
from specs.checkpoint.participant.properties import promises as general
from specs.checkpoint.participant.properties.history import ENDED_IDS
from specs.checkpoint.participant.properties.operations import REQUESTS
from specs.checkpoint.participant.properties.outcomes import outcomes
from specs.checkpoint.participant.state import Participant
from specs.checkpoint.participant.surroundings import ROLLOUT, checkpoint_ids, controller, episodes
from specs.checkpoint.participant.table import PARTICIPANT

LATER = 60.0


@fsm.spec("checkpoint.answers")
def spec(ids: int = 2) -> System:
    """A participant that may be sent any request, and whose answers are held against what has happened."""
    names, restart = checkpoint_ids(ids), on.Episode(Id("restart"))
    participant = Instance("participant", PARTICIPANT, Participant(restarts=frozenset({restart.key})))
    requests: list[object] = [
        on.Status(),
        *(kind(name) for kind in REQUESTS if kind is not on.Prepare for name in names),
    ]
    # One id is enough for the requests that differ in their arguments, or whose deadline is later or has passed.
    first = names[0]
    requests += [on.Restore(first, "there"), on.Commit(first, deadline=LATER)]
    requests += [on.Commit(first, scope=frozenset(scope), deadline=LATER) for scope in ((), (restart,))]
    requests += [kind(first, deadline=LATER, overdue=late) for kind in (on.Retire, on.Forget) for late in (False, True)]
    requests += [kind(first, overdue=True) for kind in (on.Restore, on.Release)]
    prepares = controller(participant, [*map(on.Prepare, names), on.Prepare(first, frozenset({ROLLOUT}))])
    expiry = Environment(participant, [on.LeaseExpired(), on.LeaseExpired(now=0.0)], name="timer")
    others = controller(participant, requests, waiting=2)  # room for one that ignores the lock
    return System(
        [
            participant,
            prepares,
            others,
            expiry,
            episodes(participant),
            *(ENDED_IDS, witness.TOLD, *witness.COMMANDED, witness.CALL_UNDER_WAY, witness.RESTORE_FAILURE),
            *(refusals.EXPORT_SPENT, answers.RESTARTS_NAMED, answers.PREPARE_IS_BLOCKED),
        ],
        [
            *refusals.CLAIMS.properties,
            *answers.CLAIMS.properties,
            *work.CLAIMS.properties,
            general.ended_id_is_stale(),
            general.commands_match_state,
            general.lease_is_kept,
            general.work_extends_lease,
            liveness.answer_needs_no_deadline(participant, others, expiry),
            liveness.prepare_waits_for_a_reason(participant, prepares),
            *outcomes(),
        ],
        shares_tables=True,
    )
