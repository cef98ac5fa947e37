"""Two-phase commit whose coordinator may crash after prepare. It is live only if its decision is durable.

Messages stay deliverable for ever, so a vote doubles as a prepared manager that keeps asking for the outcome.
"""

from enum import Enum

from attrs import evolve, frozen

import fsm
from fsm import ANY, Always, Budget, Channel, Crash, Environment, Fault, Id, Instance, LeadsTo, Own, Row, Sometimes
from specs.classic.two_phase import Abort, Commit, Manager, Phase

Round = Enum("Round", "IDLE VOTING COMMITTED ABORTED")


@frozen
class Coordinator:
    awaited: frozenset[Id] = frozenset()
    commit_logged: bool = False
    phase: Round = Round.IDLE


@frozen
class Begin: ...


@frozen
class Prepare: ...


@frozen
class Vote:
    manager: Id


def vote(manager: Manager, _: Prepare) -> Vote:
    return Vote(manager.name)


def note_vote(coordinator: Coordinator, vote: Vote) -> Coordinator:
    return evolve(coordinator, awaited=coordinator.awaited - {vote.manager})


def heard_all(coordinator: Coordinator, _: Own) -> bool:
    return not coordinator.awaited


def log_commit(coordinator: Coordinator, _: Own) -> Coordinator:
    return evolve(coordinator, commit_logged=True)


def logged(coordinator: Coordinator, _: Vote) -> bool:
    return coordinator.commit_logged


# fmt: off
MANAGER = fsm.Table("manager", Manager(), [
    Row("prepare",      Prepare, Phase.WORKING, Phase.PREPARED, send=vote),
    Row("learn commit", Commit,  ANY,           Phase.COMMITTED),
    Row("learn abort",  Abort,   ANY,           Phase.ABORTED),
], final=(Phase.COMMITTED, Phase.ABORTED))

COORDINATOR = fsm.Table("coordinator", Coordinator(), [
    Row("begin",          Begin, Round.IDLE,   Round.VOTING,    send=Prepare()),
    Row("hear vote",      Vote,  Round.VOTING,                  then=note_vote),
    Row("commit",         Own,   Round.VOTING, Round.COMMITTED, when=heard_all, then=log_commit, send=Commit()),
    Row("abort",          Own,   Round.VOTING, Round.ABORTED,   send=Abort()),
    Row("recover commit", Vote,  Round.IDLE,   Round.COMMITTED, when=logged, send=Commit()),
    Row("presume abort",  Vote,  Round.IDLE,   Round.ABORTED,   send=Abort()),
], durable="commit_logged")
# fmt: on

NO_LOG = fsm.change(COORDINATOR, "commit", then=())
FAULTS = [
    Fault(
        "decision-in-memory",
        "The decision is not durable, so a restarted coordinator cannot know it and tells the managers nothing.",
        [NO_LOG, fsm.drop(COORDINATOR, "presume abort")],
        breaks="prepared-is-decided",
    ),
    Fault("guesses-abort", "The decision is not durable, and a restart presumes an abort.", NO_LOG, breaks="atomic"),
]


@fsm.spec("classic.coordinator_crash", faults=FAULTS)
def spec(managers: int = 2, crashes: int = 1) -> fsm.System:
    """A two-phase coordinator logs its commit, so that after a crash it can finish what the managers prepared."""
    group = [Instance(name, MANAGER, Manager(name)) for name in (Id(f"manager{n + 1}") for n in range(managers))]
    coordinator = Instance("coordinator", COORDINATOR, Coordinator(frozenset(manager.name for manager in group)))

    def phases(world: fsm.World) -> set[Phase]:
        return {world[manager].phase for manager in group}

    return fsm.System(
        [
            coordinator,
            *group,
            *(Channel(*ends, keep=True) for m in group for ends in ((m, coordinator), (coordinator, m))),
            Environment(coordinator, Begin(), name="client", budget=Budget("transactions", 1)),
            Crash(coordinator, budget=Budget("crashes", crashes)),
        ],
        [
            Always(
                "atomic",
                "No manager commits while another aborts.",
                lambda world: not {Phase.COMMITTED, Phase.ABORTED} <= phases(world),
            ),
            LeadsTo(
                "prepared-is-decided",
                "A prepared manager learns the outcome in the end.",
                lambda world, manager: world[manager].phase is Phase.PREPARED,
                lambda world, manager: world[manager].phase in MANAGER.final,
                each=group,
                fair=[fsm.Weak(coordinator), *map(fsm.Weak, group)],
            ),
            Sometimes("can-commit", "Every manager commits.", lambda world: phases(world) == {Phase.COMMITTED}),
        ],
        # The coordinator cannot tell that it has left a manager waiting: `prepared-is-decided` judges that.
        finished=lambda world: world[coordinator].phase is not Round.VOTING,
    )
