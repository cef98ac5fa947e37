"""The controller, real participants and an agent session, over a network that misbehaves."""

import fsm
from fsm import Budget, Channel, Environment, Instance, System, View
from specs.checkpoint.controller.faults import PUBLISHES_FAILED_COMMIT
from specs.checkpoint.controller.peers import controller_of, kinds
from specs.checkpoint.controller.properties.promises import can_publish, published_is_committed, witness
from specs.checkpoint.controller.state import GoQuiet, Publish
from specs.checkpoint.controller.table import COMMITTED, OPEN, PREPARED, PUBLISHED, UNCOMMITTED, UNPREPARED
from specs.checkpoint.controller.trainer import Trainer
from specs.checkpoint.participant.events import Commit, LeaseExpired, Prepare, Resume
from specs.checkpoint.participant.faults import EXPIRY_STAYS_CLOSED, PREPARE_REPORTS_OPEN_PHASE
from specs.checkpoint.participant.properties.promises import (
    phase_matches_admission,
    prepare_reports_own_phase,
    prepare_wakes_under_another,
)  # fmt: skip
from specs.checkpoint.participant.surroundings import checkpoint_ids
from specs.checkpoint.participant.table import CANCELLATIONS, FAILURES, without
from specs.checkpoint.session.environment import data_plane
from specs.checkpoint.session.faults import LATE_REPLY_RUNS_ON, WAKE_IGNORES_ADMISSION
from specs.checkpoint.session.properties.promises import late_reply_parked, late_reply_waits, stays_parked
from specs.checkpoint.session.state import blocks
from specs.checkpoint.session.table import SESSION

# What goes wrong inside one server is left to checkpoint.participant.
HEALTHY = without(*FAILURES, *CANCELLATIONS)
FAULTS = [
    PREPARE_REPORTS_OPEN_PHASE,
    EXPIRY_STAYS_CLOSED,
    PUBLISHES_FAILED_COMMIT,
    LATE_REPLY_RUNS_ON,
    WAKE_IGNORES_ADMISSION,
]


@fsm.spec("checkpoint.deployment", faults=FAULTS)
def spec(participants: int = 2, ids: int = 2, mishaps: int = 1, failures: int = 0) -> System:
    """A controller checkpoints real participants and a live rollout, over a network that misbehaves.

    Each lost or overdue call, duplicate, repeated round, needless abort and going quiet is one of the `mishaps`.
    Delay, reordering, lease expiry and missed deadlines are free. `failures` of the rollout's steps raise.
    """
    members = [Instance(name, HEALTHY) for name in kinds(participants)]
    (agent,) = (member for member in members if member.name == "agent")
    controller, session = controller_of(members), Instance("session", SESSION)
    trainer, budget = Trainer(controller, checkpoint_ids(ids)), Budget("mishaps", mishaps)
    return System(
        [
            controller,
            *members,
            session,
            *(Channel(controller, member, lose=budget, duplicate=budget) for member in members),
            *(Environment(member, LeaseExpired(), name="timer") for member in members),
            View(session, "closed", agent, lambda participant: not participant.admitting),
            View(agent, "ready", session, lambda state: not blocks(state)),
            *data_plane(session, failures=failures),
            *(witness(controller, member) for member in members),
            trainer.used,
            trainer.begins(Prepare),
            trainer.asks(Commit, [PREPARED]),
            trainer.tells(Publish(), [COMMITTED]),
            trainer.asks(Resume, [UNPREPARED, UNCOMMITTED, PUBLISHED]),
            trainer.asks(Resume, [PREPARED, COMMITTED], budget),
            trainer.asks(Prepare, [UNPREPARED], budget),
            trainer.asks(Commit, [UNCOMMITTED], budget),
            trainer.tells(GoQuiet(), OPEN, budget),
        ],
        [
            prepare_reports_own_phase(*members),
            phase_matches_admission(*members),
            published_is_committed(controller, members),
            stays_parked,
            late_reply_waits,
            can_publish(controller, members),
            prepare_wakes_under_another(*members),
            late_reply_parked,
        ],
        shares_tables=True,
    )
