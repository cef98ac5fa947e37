"""Gray and Lamport's transaction commit: what two-phase commit is for, with no coordinator and no messages."""

from collections.abc import Callable

from attrs import evolve, frozen

import fsm
from fsm import Instance, Own, Refines, Row, System, Table
from specs.classic import two_phase
from specs.classic.two_phase import MANAGER, Phase

WORKING, PREPARED, COMMITTED, ABORTED = Phase


@frozen
class Transaction:
    managers: tuple[Phase, ...] = ()


def those(*phases: Phase) -> Callable[[Transaction, Own], list[int]]:
    return lambda t, _: [n for n, phase in enumerate(t.managers) if phase in phases]


def some(*phases: Phase) -> Callable[[Transaction, int], bool]:
    return lambda t, _: any(phase in phases for phase in t.managers)


def becomes(phase: Phase) -> Callable[[Transaction, int], Transaction]:
    return lambda t, n: Transaction((*t.managers[:n], phase, *t.managers[n + 1 :]))


# fmt: off
TRANSACTION = Table("transaction", Transaction(), [
    Row("prepare", Own, choose=those(WORKING),                                          then=becomes(PREPARED)),
    Row("commit",  Own, choose=those(PREPARED),          unless=some(WORKING, ABORTED), then=becomes(COMMITTED)),
    Row("abort",   Own, choose=those(WORKING, PREPARED), unless=some(COMMITTED),        then=becomes(ABORTED)),
])
# fmt: on

NO_VOTE = evolve(two_phase.COMMITS_EARLY, name="no-vote", breaks="commits-a-transaction")


@fsm.spec("classic.transaction", faults=[NO_VOTE])
def spec(managers: int = 3) -> System:
    """The system of `classic.two_phase` implements a transaction commit."""
    system = two_phase.spec.set(managers=managers).system
    group = [each for each in system.instances.values() if each.table is MANAGER]
    refines = Refines(
        "commits-a-transaction",
        "The managers do only what a transaction allows.",
        System([Instance("transaction", TRANSACTION, Transaction((WORKING,) * managers))]),
        lambda world: Transaction(tuple(world[manager].phase for manager in group)),
    )
    return evolve(system, properties=[refines])
