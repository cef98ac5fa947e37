"""Every request at once, judged only by what callers and the server can see."""

import fsm
from fsm import Environment, Id, Instance, System
from specs.checkpoint.participant.events import (
    Commit,
    Episode,
    Forget,
    LeaseExpired,
    Prepare,
    Release,
    Renew,
    Restore,
    Resume,
    Retire,
    Status,
)
from specs.checkpoint.participant.properties import answers, liveness, refusals, witness
from specs.checkpoint.participant.properties import jobs as work
from specs.checkpoint.participant.properties import promises as general
from specs.checkpoint.participant.properties.history import ended_ids
from specs.checkpoint.participant.properties.outcomes import outcomes
from specs.checkpoint.participant.state import Participant
from specs.checkpoint.participant.surroundings import ROLLOUT, checkpoint_ids, controller, episodes
from specs.checkpoint.participant.table import PARTICIPANT

KINDS = (Renew, Commit, Restore, Resume, Retire, Forget, Release)
LATER = 60.0


@fsm.spec("checkpoint.answers")
def spec(ids: int = 2) -> System:
    """A participant that may be sent any request, and whose answers are held against what has happened."""
    names, restart = checkpoint_ids(ids), Episode(Id("restart"))
    participant = Instance("participant", PARTICIPANT, Participant(restarts=frozenset({restart.key})))
    requests: list[object] = [Status(), *(kind(name) for kind in KINDS for name in names)]
    # One id is enough for the requests that differ in their arguments, or whose deadline is later or has passed.
    first = names[0]
    requests += [Restore(first, "there"), Commit(first, deadline=LATER)]
    requests += [Commit(first, scope=frozenset(scope), deadline=LATER) for scope in ((), (restart,))]
    requests += [kind(first, deadline=LATER, overdue=late) for kind in (Retire, Forget) for late in (False, True)]
    requests += [kind(first, overdue=True) for kind in (Restore, Release)]
    prepares = controller(participant, [*map(Prepare, names), Prepare(first, frozenset({ROLLOUT}))])
    expiry = Environment(participant, [LeaseExpired(), LeaseExpired(now=0.0)], name="timer")
    others = controller(participant, requests, waiting=2)  # room for one that ignores the lock
    ended, told, jobs = ended_ids(participant), witness.told(participant), witness.jobs(participant)
    under_way, held = witness.call_under_way(participant), witness.episodes_held(participant)
    unsettled, failure = witness.restore_unsettled(participant), witness.restore_failure(participant)
    spent, named = refusals.export_spent(participant), answers.restarts_named(participant)
    blocked = answers.prepare_is_blocked(participant)
    return System(
        [
            participant,
            prepares,
            others,
            expiry,
            episodes(participant),
            *(ended, told, jobs, under_way, held, unsettled, failure, spent, named, blocked),
        ],
        [
            refusals.refusal_is_honest(participant, refusals.Evidence(ended, told, jobs, spent, unsettled, failure)),
            refusals.misplaced_request_is_refused(participant, told),
            refusals.failure_is_reported(participant, failure),
            refusals.overdue_request_does_no_work(participant),
            answers.reply_fits_request(participant),
            answers.status_is_true(participant, told),
            answers.repeat_is_replayed(participant, told),
            answers.prepare_reports_progress(participant, told),
            answers.prepare_uses_its_time(participant, blocked),
            answers.restarts_are_exempt(participant, named),
            answers.cancelled_prepare_lets_go(participant, told),
            answers.resume_reports_its_effect(participant, told, held),
            answers.resume_is_safe_to_repeat(participant, ended, unsettled),
            answers.one_request_at_a_time(participant, under_way),
            answers.answer_frees_the_lock(participant, under_way),
            work.only_started_jobs_end(participant, jobs),
            work.no_job_runs_twice(participant, jobs),
            work.commit_cleans_up(participant, jobs),
            work.install_starts_clean(participant, jobs, unsettled),
            general.ended_id_is_stale(participant, lambda world: world[ended]),
            general.commands_match_state(participant, held, unsettled, jobs),
            general.lease_is_kept(participant),
            general.work_extends_lease(participant, told, spent),
            liveness.answer_needs_no_deadline(participant, others, expiry),
            liveness.prepare_waits_for_a_reason(participant, prepares, told, under_way),
            *outcomes(participant, told, jobs),
        ],
        shares_tables=True,
    )
