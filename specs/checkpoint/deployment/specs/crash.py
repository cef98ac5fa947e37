"""A whole deployment crashes, and recovers from what is on disk."""

import fsm
from fsm import Budget, Channel, Crash, Instance, System
from specs.checkpoint.controller.peers import DISK, controller_of, kinds, wide_disk
from specs.checkpoint.controller.state import Publish, Recover
from specs.checkpoint.controller.table import COMMITTED, HOLDING, PREPARED
from specs.checkpoint.controller.trainer import Trainer
from specs.checkpoint.deployment.faults import FAULTS
from specs.checkpoint.deployment.gaps import unchecked_source
from specs.checkpoint.deployment.properties import crash
from specs.checkpoint.participant.events import Commit, Episode, Prepare, Restore, Resume
from specs.checkpoint.participant.surroundings import checkpoint_ids

SCOPE = frozenset({Episode("r")})
SHARED = "shared"


@fsm.spec("checkpoint.crash", faults=FAULTS)
def spec(participants: int = 2, ids: int = 3, crashes: int = 1, mishaps: int = 0, widened: bool = False) -> System:
    """Everything crashes at any moment, and recovers from the last published checkpoint.

    A checkpoint goes to a directory of its own, or to one that is used again. Each timeout is one of the `mishaps`.
    A `widened` participant may also refuse anything, be unprepared, and write a manifest at any time.
    """
    commits = [Commit(each, place) for each in checkpoint_ids(ids) for place in (f"only-{each}", SHARED)]
    disk = wide_disk(commits) if widened else DISK
    peers = [Instance(name, disk) for name in kinds(participants)]
    controller = controller_of(peers)
    trainer, budget = Trainer(controller, checkpoint_ids(ids)), Budget("mishaps", mishaps)
    return System(
        [
            controller,
            *peers,
            *(Channel(controller, peer, lose=budget) for peer in peers),
            *(crash.has_read(controller, peer) for peer in peers),
            crash.LAST_PUBLISHED,
            crash.RECOVERING,
            trainer.used,
            trainer.begins(Prepare, lambda each: Restore(each, SHARED, SCOPE)),
            trainer.begins(Recover, once=crash.LAST_PUBLISHED),
            trainer.asks(lambda each: Commit(each, f"only-{each}", SCOPE), [PREPARED]),
            trainer.asks(lambda each: Commit(each, SHARED, SCOPE), [PREPARED]),
            trainer.asks(Resume, HOLDING),
            trainer.tells(Publish(), [COMMITTED]),
            Crash([controller, *peers], budget=Budget("crashes", crashes), flush=True),
        ],
        crash.promises(controller, peers, crashes),
        gaps=[unchecked_source(controller, peers)],
        shares_tables=True,
    )
