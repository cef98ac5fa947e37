"""Gray and Lamport's two-phase commit. It has 4^N + 6^N + 2^N states for N managers.

`classic.transaction` shows that it refines a transaction commit.
"""

from enum import Enum, auto

from attrs import evolve, frozen

import fsm
from fsm import ANY, Always, Channel, Fault, Id, Instance, Own, Row, Sometimes, System, Table, World, change


class Phase(Enum):
    WORKING = auto()
    PREPARED = auto()
    COMMITTED = auto()
    ABORTED = auto()


class Decision(Enum):
    INIT = auto()
    COMMITTED = auto()
    ABORTED = auto()


@frozen
class Manager:
    name: Id = Id("manager")
    phase: Phase = Phase.WORKING


@frozen
class Coordinator:
    managers: frozenset[Id] = frozenset()
    heard: frozenset[Id] = frozenset()
    phase: Decision = Decision.INIT


@frozen
class Prepared:
    manager: Id


@frozen
class Commit: ...


@frozen
class Abort: ...


def vote(manager: Manager, _: Own) -> Prepared:
    return Prepared(manager.name)


def note_vote(coordinator: Coordinator, vote: Prepared) -> Coordinator:
    return evolve(coordinator, heard=coordinator.heard | {vote.manager})


def heard_all(coordinator: Coordinator, _: Own) -> bool:
    return coordinator.heard == coordinator.managers


# fmt: off
MANAGER = Table("manager", Manager(), [
    Row("prepare",         Own,    Phase.WORKING, Phase.PREPARED, send=vote),
    Row("choose to abort", Own,    Phase.WORKING, Phase.ABORTED),
    Row("learn commit",    Commit, ANY,           Phase.COMMITTED),
    Row("learn abort",     Abort,  ANY,           Phase.ABORTED),
], final=(Phase.COMMITTED, Phase.ABORTED))

COORDINATOR = Table("coordinator", Coordinator(), [
    Row("hear vote", Prepared, Decision.INIT,                     then=note_vote),
    Row("commit",    Own,      Decision.INIT, Decision.COMMITTED, when=heard_all, send=Commit()),
    Row("abort",     Own,      Decision.INIT, Decision.ABORTED,   send=Abort()),
], final=(Decision.COMMITTED, Decision.ABORTED))
# fmt: on

COMMITS_EARLY = Fault(
    "commits-early",
    "The coordinator commits without waiting for every vote.",
    change(COORDINATOR, "commit", when=()),
    breaks="consistent",
)


@fsm.spec("classic.two_phase", faults=[COMMITS_EARLY])
def spec(managers: int = 3) -> System:
    """A coordinator commits a transaction once every manager has voted for it. Messages stay deliverable for ever."""
    names = [Id(f"manager{n + 1}") for n in range(managers)]
    group = [Instance(name, MANAGER, Manager(name)) for name in names]
    coordinator = Instance("coordinator", COORDINATOR, Coordinator(frozenset(names)))
    channels = [Channel(*ends, keep=True) for m in group for ends in ((m, coordinator), (coordinator, m))]

    def consistent(world: World) -> bool:
        phases = [world[manager].phase for manager in group]
        return not (Phase.COMMITTED in phases and Phase.ABORTED in phases)

    def all_in(phase: Phase, world: World) -> bool:
        return all(world[manager].phase is phase for manager in group)

    return System(
        [coordinator, *group, *channels],
        [
            Always("consistent", "No manager commits while another aborts.", consistent),
            Sometimes("can-commit", "Every manager commits.", lambda world: all_in(Phase.COMMITTED, world)),
            Sometimes("can-abort", "Every manager aborts.", lambda world: all_in(Phase.ABORTED, world)),
        ],
        symmetric=[group],
    )
