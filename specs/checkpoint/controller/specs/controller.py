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
from specs.checkpoint.participant import events as on
from specs.checkpoint.participant.surroundings import checkpoint_ids

SAVED, RESTART = on.Episode("saved"), on.Episode("restart")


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

    def commit(checkpoint_id: str) -> on.Commit:
        return on.Commit(checkpoint_id, scope=frozenset({SAVED, RESTART}))

    return System(
        [
            controller,
            *peers,
            *(Channel(controller, peer, lose=budget, late_replies=True) for peer in peers),
            *(witness(controller, peer) for peer in peers),
            trainer.used,
            trainer.begins(
                on.Prepare,
                lambda each: on.Restore(each, scope=frozenset({SAVED})),
                lambda each: on.Retire(each, frozenset({SAVED})),
                lambda each: on.Forget(each, frozenset({SAVED.rollout_id})),
                on.Retire,
                on.Release,
            ),
            trainer.asks(commit, [PREPARED]),
            trainer.asks(on.Resume, HOLDING),
            trainer.tells(Publish(), [COMMITTED]),
            trainer.asks(on.Prepare, [UNPREPARED], budget),
            trainer.asks(commit, [UNCOMMITTED], budget),
            trainer.asks(on.Renew, HOLDING, budget),
            trainer.asks(on.Resume, [QUIET]),
            trainer.tells(GoQuiet(), OPEN, budget),
        ],
        [*promises(controller, peers), names_right_attempts(controller, SAVED), *goals(controller, peers)],
        shares_tables=True,
    )
