"""A rollback overtakes its prepare. Unless it leaves a tombstone, the late prepare locks the data for good."""

from enum import Enum

from attrs import frozen

import fsm
from fsm import ANY, Always, Budget, Call, Channel, Fault, Instance, Own, Reply, Row, State, Table, Timeout, World

Round = Enum("Round", "IDLE PREPARING COMMITTING ROLLING_BACK COMMITTED ROLLED_BACK")
Data = Enum("Data", "UNTOUCHED LOCKED COMMITTED ROLLED_BACK")


@frozen
class Prepare: ...


@frozen
class Commit: ...


@frozen
class Rollback: ...


def again(_: State[Round], timeout: Timeout) -> Call:
    return Call(timeout.target, timeout.call)


# fmt: off
COORDINATOR = Table("coordinator", State(Round.IDLE), [
    Row("ask",         Own,     Round.IDLE,         Round.PREPARING,    send=Call("store", Prepare())),
    Row("decide",      Reply,   Round.PREPARING,    Round.COMMITTING,   send=Call("store", Commit())),
    Row("give up",     Timeout, Round.PREPARING,    Round.ROLLING_BACK, send=Call("store", Rollback())),
    Row("retry",       Timeout, ANY,                                    send=again),
    Row("committed",   Reply,   Round.COMMITTING,   Round.COMMITTED),
    Row("rolled back", Reply,   Round.ROLLING_BACK, Round.ROLLED_BACK),
], final=(Round.COMMITTED, Round.ROLLED_BACK))

STORE = Table("store", State(Data.UNTOUCHED), [
    Row("lock",                Prepare,  Data.UNTOUCHED, Data.LOCKED,      reply="prepared"),
    Row("refuse late prepare", Prepare,  Data.ROLLED_BACK,                 reply="refused"),
    Row("commit",              Commit,   Data.LOCKED,    Data.COMMITTED,   reply="ok"),
    Row("roll back",           Rollback, Data.LOCKED,    Data.ROLLED_BACK, reply="ok"),
    Row("leave tombstone",     Rollback, Data.UNTOUCHED, Data.ROLLED_BACK, reply="ok"),
    Row("repeat",              (Commit, Rollback),                         reply="ok"),
], final=(Data.UNTOUCHED, Data.COMMITTED, Data.ROLLED_BACK))
# fmt: on

NO_TOMBSTONE = Fault(
    "no-tombstone",
    "The store answers the rollback of a transaction that it has not seen, and remembers nothing.",
    fsm.change(STORE, "leave tombstone", to=None),
    breaks="rollback-is-final",
)


@fsm.spec("classic.tombstone", faults=[NO_TOMBSTONE])
def spec(timeouts: int = 2) -> fsm.System:
    """A coordinator rolls back when its prepare times out, though that prepare may still be on its way."""
    coordinator, store = Instance("coordinator", COORDINATOR), Instance("store", STORE)

    def unlocked_after_rollback(world: World) -> bool:
        return world[coordinator].phase is not Round.ROLLED_BACK or world[store].phase is not Data.LOCKED

    return fsm.System(
        [coordinator, store, Channel(coordinator, store, lose=Budget("timeouts", timeouts))],
        [
            Always("rollback-is-final", "Once a rollback is confirmed, nothing is locked.", unlocked_after_rollback),
            fsm.Sometimes("can-commit", "The store commits.", lambda world: world[store].phase is Data.COMMITTED),
            fsm.SometimesStep(
                "prepare-comes-late",
                "A prepare arrives after its rollback.",
                lambda move, _: move.reply == "refused",
                on=Prepare,
            ),
        ],
    )
