"""Peterson's algorithm, and the lock that it implements."""

from enum import Enum

from attrs import evolve, frozen

import fsm
from fsm import Fault, Instance, Own, Refines, Row, Shared, System, Table, World, change

Phase = Enum("Phase", "REST RAISE YIELD WAIT INSIDE LEAVE")


@frozen
class Process:
    me: str = ""
    phase: Phase = Phase.REST
    flags: frozenset[str] = frozenset()
    yielded: str = "p1"


@frozen
class Lock:
    holders: tuple[str, ...] = ()


# fmt: off
PROCESS = Table("process", Process(), [
    Row("want",   Own, Phase.REST,   Phase.RAISE),
    Row("raise",  Own, Phase.RAISE,  Phase.YIELD,  then=lambda p, _: evolve(p, flags=p.flags | {p.me})),
    Row("yield",  Own, Phase.YIELD,  Phase.WAIT,   then=lambda p, _: evolve(p, yielded=p.me)),
    Row("enter",  Own, Phase.WAIT,   Phase.INSIDE, when=lambda p, _: p.flags == {p.me} or p.yielded != p.me),
    Row("finish", Own, Phase.INSIDE, Phase.LEAVE),
    Row("lower",  Own, Phase.LEAVE,  Phase.REST,   then=lambda p, _: evolve(p, flags=p.flags - {p.me})),
], identity="me")
LOCK = Table("lock", Lock(), [
    Row("acquire", Own, unless=lambda s, _: bool(s.holders), choose=["p0", "p1"], then=lambda _, p: Lock((p,))),
    Row("release", Own, then=lambda s, _: Lock()),
])
# fmt: on

SELFISH = Fault("selfish", "A process does not yield.", change(PROCESS, "yield", then=()), breaks="is-a-lock")


@fsm.spec("classic.peterson", faults=[SELFISH])
def spec() -> System:
    """Two processes share their flags, and which of them yielded last."""
    both = [Instance(name, PROCESS) for name in ("p0", "p1")]

    def as_lock(world: World) -> Lock:
        return Lock(tuple(world[p].me for p in both if world[p].phase in (Phase.INSIDE, Phase.LEAVE)))

    refines = Refines("is-a-lock", "It behaves as a lock.", System([Instance("lock", LOCK)]), as_lock)
    return System([*both, Shared("flags", both), Shared("yielded", both)], [refines])
