"""The real participant, held against the stand-ins that the controller is checked with."""

# ruff: noqa: I001
from collections.abc import Callable, Iterable

from attrs import frozen

import fsm
from fsm import (
    Call, Crash, Environment, Fault, Instance, Link, Monitor, Own, Refines, Reply, Row, Sometimes, System, Table, World,
)  # fmt: skip
from specs.checkpoint.controller.peers import ERRATIC, PLAIN, REQUESTS, WIDE_PLAIN, Peer
from specs.checkpoint.participant import events as on
from specs.checkpoint.participant.faults import PREPARE_REPORTS_OPEN_PHASE
from specs.checkpoint.participant.properties.history import SUBJECT, Step
from specs.checkpoint.participant.replies import Phase, PrepareReply, Refused
from specs.checkpoint.participant.surroundings import ROLLOUT, checkpoint_ids, controller, episodes, timer

SCOPE = frozenset({on.Episode(ROLLOUT)})


@frozen
class Heard:
    """A request that has just been answered, and all that a controller's phases depend on in the answer."""

    request: on.Request | None = None
    answer: Phase | bool = False  # the phase that a prepare reports, or else whether the request was carried out


def heard(request: on.Request, reply: object) -> Heard:
    return Heard(request, reply.phase if isinstance(reply, PrepareReply) else not isinstance(reply, Refused))


def overhear(_: Heard, move: Step) -> Heard:
    return heard(move.call, move.reply) if isinstance(move.call, on.Request) and not move.waits else Heard()


# Refinement compares states, so each side keeps the answer in one: the real side in a monitor, the other in a caller.
HEARD = Monitor("heard", Heard(), overhear, of=SUBJECT)
# fmt: off
CALLER: Table[Heard] = Table("caller", Heard(), [
    Row("call",   REQUESTS, send=lambda _, request: Call("peer", request)),
    Row("hear",   Reply,    then=lambda _, reply: heard(reply.call, reply.value)),
    Row("forget", Own,      then=lambda *_: Heard()),
])
# fmt: on


def refines(
    name: str, table: Table[Peer], requests: Iterable[on.Request], seen: Callable[[World], tuple[Heard, Peer]]
) -> Refines:
    """The claim that a stand-in can give each answer, and be in each state, that is `seen` of the real side."""
    caller, peer = Instance("caller", CALLER), Instance("peer", table)
    return Refines(
        name,
        f"The {table.name} can do all that the real one does.",
        System([caller, peer, Link(caller, peer), Environment(caller, list(requests))]),
        lambda world: dict(zip((caller, peer), seen(world), strict=True)),
    )


def answer(world: World) -> tuple[Heard, Peer]:
    return world[HEARD], Peer()


FAULTS = [
    Fault(
        "prepare-reports-a-restore",
        "A prepare that wakes after its checkpoint has ended reports whatever is open, even a restore.",
        PREPARE_REPORTS_OPEN_PHASE.edits,
        breaks="refines-erratic",
    ),
]


@fsm.spec("checkpoint.peers", faults=FAULTS)
def spec(widened: bool = True, reused_id: bool = False) -> System:
    """A participant gives no answer that the erratic stand-in cannot, nor the plain one if that is `widened`.

    With a `reused_id`, a restore has the id of a checkpoint, as in `checkpoint.rounds`. The erratic one then fails.
    """
    first, second, third = checkpoint_ids(3)
    restore, prepares = first if reused_id else third, [on.Prepare(first), on.Prepare(second)]
    others = [on.Commit(first, scope=SCOPE), on.Renew(first), on.Release(first), on.Resume(first)]
    others += [request(restore) for request in (on.Restore, on.Retire, on.Forget, on.Resume)]
    return System(
        [
            *(SUBJECT, HEARD, timer(SUBJECT), episodes(SUBJECT), Crash([SUBJECT])),
            *(controller(SUBJECT, prepares, waiting=2), controller(SUBJECT, others)),
        ],
        [
            refines("refines-erratic", ERRATIC, prepares + others, answer),
            refines("refines-plain", WIDE_PLAIN if widened else PLAIN, prepares + others, answer),
            Sometimes("answers-idle", "A prepare answers idle.", lambda w: w[HEARD].answer is Phase.IDLE),
            Sometimes(
                "answers-committed", "A prepare answers committed.", lambda w: w[HEARD].answer is Phase.COMMITTED
            ),
        ],
        shares_tables=True,
    )
