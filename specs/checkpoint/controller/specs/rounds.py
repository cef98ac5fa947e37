"""The controller, under a trainer that may ask anything."""

from attrs import evolve

import fsm
from fsm import Budget, Channel, Environment, System, World
from specs.checkpoint.controller.faults import OUT_OF_TURN
from specs.checkpoint.controller.peers import PLAIN, WIDE_PLAIN, controller_of
from specs.checkpoint.controller.properties.history import HISTORY, open_checkpoint, unanswered
from specs.checkpoint.controller.properties.promises import commits_only_when_prepared, published_is_committed, witness
from specs.checkpoint.controller.properties.rounds import promises
from specs.checkpoint.controller.specs.controller import RESTART, SAVED, stand_ins
from specs.checkpoint.controller.state import GoQuiet, Publish, Recover
from specs.checkpoint.controller.table import CONTROLLER
from specs.checkpoint.participant.events import Commit, Forget, Prepare, Release, Renew, Restore, Resume, Retire

# A program that runs the table gets an exception for a request that no row takes. This trainer catches it and goes on.
FORGIVING = evolve(CONTROLLER, total=False, busy=None)

SCOPE, DIRECTORY = frozenset({SAVED}), "saves"
REQUESTS = (
    Prepare("A"), Commit("A", DIRECTORY, SCOPE | {RESTART}), Commit("A", DIRECTORY), Publish(SCOPE), Renew("A"),
    Resume("A"), Restore("A", DIRECTORY, SCOPE), Recover("A"), Retire("A", SCOPE), Retire("A"),
    Forget("A", frozenset({SAVED.rollout_id})), Forget("A"), Release("A"),
)  # fmt: skip
STRAYS = (Prepare("B"), Commit("B"), Renew("B"), Resume("B"))


@fsm.spec("checkpoint.rounds", faults=OUT_OF_TURN)
def spec(participants: int = 2, timeouts: int = 0, widened: bool = False) -> System:
    """A trainer makes any request at any time, in turn or not, and each participant obeys or fails.

    No reply comes late, so one id serves again and again. Another is tried while that one is open.
    A `widened` participant may answer a prepare with any phase, as a real one can.
    """
    peers = stand_ins(WIDE_PLAIN if widened else PLAIN, participants)
    controller, budget = evolve(controller_of(peers), table=FORGIVING), Budget("timeouts", timeouts)

    def may_come(world: World, request: object) -> bool:
        return request not in STRAYS or world[open_checkpoint].checkpoint_id is not None

    return System(
        [
            controller,
            *peers,
            *(Channel(controller, peer, lose=budget) for peer in peers),
            *HISTORY,
            *(witness(controller, peer) for peer in peers),
            Environment(controller, REQUESTS + STRAYS, name="trainer", when=may_come),
            Environment(controller, GoQuiet(), name="trainer", when=lambda world, _: not world[unanswered]),
        ],
        [
            *promises(controller, [peer.name for peer in peers]),
            commits_only_when_prepared(controller, peers),
            published_is_committed(controller, peers),
        ],
        shares_tables=True,
    )
