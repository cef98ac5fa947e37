"""The controller, against participants that may answer anything."""

import fsm
from fsm import Budget, Channel, Instance, System, Table
from specs.checkpoint.controller.faults import FAULTS
from specs.checkpoint.controller.peers import ERRATIC, Peer, controller_of, kinds
from specs.checkpoint.controller.properties.promises import goals, names_right_attempts, promises, witness
from specs.checkpoint.controller.state import GoQuiet, Publish
from specs.checkpoint.controller.survivors import SURVIVORS
from specs.checkpoint.controller.table import COMMITTED, HOLDING, OPEN, PREPARED, QUIET, UNCOMMITTED, UNPREPARED
from specs.checkpoint.controller.trainer import Trainer
from specs.checkpoint.participant.events import (
    Commit,
    Episode,
    Forget,
    Prepare,
    Release,
    Renew,
    Restore,
    Resume,
    Retire,
)  # fmt: skip
from specs.checkpoint.participant.surroundings import checkpoint_ids

SAVED, RESTART = Episode("saved"), Episode("restart")


def stand_ins(table: Table[Peer], participants: int) -> list[Instance[Peer]]:
    """The one that is prepared first reports a restart."""
    first, *others = kinds(participants)
    return [Instance(first, table, Peer(restarts=frozenset({RESTART.key}))), *(Instance(n, table) for n in others)]


@fsm.spec("checkpoint.controller", faults=FAULTS, survivors=SURVIVORS)
def spec(participants: int = 2, ids: int = 2, mishaps: int = 1) -> System:
    """A controller checkpoints, restores and retires, while its participants answer anything, late or never.

    Each timeout, repeated round, renewal and going quiet is one of the `mishaps`. Refusals are free.
    """
    peers = stand_ins(ERRATIC, participants)
    controller = controller_of(peers)
    trainer, budget = Trainer(controller, checkpoint_ids(ids)), Budget("mishaps", mishaps)

    def commit(checkpoint_id: str) -> Commit:
        return Commit(checkpoint_id, scope=frozenset({SAVED, RESTART}))

    return System(
        [
            controller,
            *peers,
            *(Channel(controller, peer, lose=budget, late_replies=True) for peer in peers),
            *(witness(controller, peer) for peer in peers),
            trainer.used,
            trainer.begins(
                Prepare,
                lambda each: Restore(each, scope=frozenset({SAVED})),
                lambda each: Retire(each, frozenset({SAVED})),
                lambda each: Forget(each, frozenset({SAVED.rollout_id})),
                Retire,
                Release,
            ),
            trainer.asks(commit, [PREPARED]),
            trainer.asks(Resume, HOLDING),
            trainer.tells(Publish(), [COMMITTED]),
            trainer.asks(Prepare, [UNPREPARED], budget),
            trainer.asks(commit, [UNCOMMITTED], budget),
            trainer.asks(Renew, HOLDING, budget),
            trainer.asks(Resume, [QUIET]),
            trainer.tells(GoQuiet(), OPEN, budget),
        ],
        [*promises(controller, peers), names_right_attempts(controller, SAVED), *goals(controller, peers)],
        shares_tables=True,
    )
