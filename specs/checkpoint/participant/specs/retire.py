"""Retire, forget and release, and the marks that keep old attempts out."""

import fsm
from fsm import Environment, Instance, Link, SometimesStep, System
from specs.checkpoint.participant import faults, gaps
from specs.checkpoint.participant.events import Episode, Forget, Prepare, Release, Restore, Resume, Retire
from specs.checkpoint.participant.marks import Admit
from specs.checkpoint.participant.properties import restore as promise
from specs.checkpoint.participant.properties.history import ENDED_IDS
from specs.checkpoint.participant.properties.promises import reaches
from specs.checkpoint.participant.replies import Done
from specs.checkpoint.participant.surroundings import ROLLOUT, checkpoint_ids, controller
from specs.checkpoint.participant.table import CANCELLATIONS, without

FAULTS = [
    faults.OVERDUE_RETIRE_DOES_NOT_MARK,
    faults.CUT_SHORT_RETIRE_UNMARKS,
    faults.CUT_SHORT_RETIRE_SUCCEEDS,
    faults.RETIRE_DURING_CHECKPOINT,
]


@fsm.spec("checkpoint.retire", faults=FAULTS)
def spec(ids: int = 2, attempts: int = 2) -> System:
    """A participant that retires and forgets the attempts at one rollout, while their requests keep arriving."""
    names, tries = checkpoint_ids(ids), [Episode(ROLLOUT, n) for n in range(attempts)]
    participant, mark = Instance("participant", without(*CANCELLATIONS)), promise.MARKS
    requests: list[object] = [kind(name) for kind in (Restore, Resume, Release) for name in names]
    for overdue in (False, True):
        requests += [Retire(name, frozenset({each}), overdue=overdue) for name in names for each in tries]
        requests += [Forget(name, frozenset({ROLLOUT}), overdue=overdue) for name in names]
    caller = controller(participant, requests)
    return System(
        [
            participant,
            mark,
            Link(participant, mark),
            controller(participant, map(Prepare, names)),
            caller,
            Environment(mark, map(Admit, tries), name="episodes"),
            ENDED_IDS,
            promise.INSTALL_RUNS,
            promise.HIGHEST_RETIRED,
            promise.EPISODES_PARKED,
        ],
        [
            promise.retire_complete,
            *promise.OF_MARKS.properties,
            promise.retire_can_finish(caller),
            reaches("retires", "A retire succeeds.", "retire succeeds"),
            SometimesStep(
                "successor-is-admitted",
                "An attempt is admitted while an earlier one is retired.",
                lambda move, world: move.reply == Done() and world[promise.HIGHEST_RETIRED] >= 0,
                of=mark,
                on=Admit,
            ),
        ],
        gaps=[gaps.housekeeping_ignores_fence(participant, ENDED_IDS)],
        shares_tables=True,
    )
