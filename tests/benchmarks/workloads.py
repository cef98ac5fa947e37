"""Specs that are hard on the search in one way each."""

from enum import Enum, auto

from attrs import evolve, frozen

import fsm
from fsm import ANY, Always, Instance, LeadsTo, Own, Row, System, Table, Weak


class Phase(Enum):
    ON = auto()


@frozen
class Count:
    phase: Phase = Phase.ON
    n: int = 0


def dials(machines, positions):
    turn = Row("turn", Own, then=lambda s, e: evolve(s, n=(s.n + 1) % positions))
    table = Table("dial", Count(), [turn], final=ANY)
    return [Instance(f"dial{n}", table) for n in range(machines)]


@fsm.spec()
def counter(limit: int = 100_000):
    """Deep and narrow: one state on each level, and no answer that can be reused."""
    count = Row("count", Own, when=lambda s, e: s.n < limit, then=lambda s, e: evolve(s, n=s.n + 1))
    machine = Instance("counter", Table("counter", Count(), [count], final=ANY))
    return System([machine], [Always("bounded", "It stays within its limit.", lambda w: w[machine].n <= limit)])


@fsm.spec()
def wide_invariant(machines: int = 8, positions: int = 4):
    """An invariant that reads every machine, so that Python has to judge each state."""
    group = dials(machines, positions)
    return System(
        group, [Always("sum", "The sum is bounded.", lambda w: sum(w[d].n for d in group) < machines * positions)]
    )


@fsm.spec()
def liveness(machines: int = 10, positions: int = 4):
    """One component of a million states and ten million edges, which holds only because of fairness."""
    group = dials(machines, positions)
    first = group[0]
    returns = LeadsTo(
        "returns",
        "The first dial comes round.",
        lambda w: w[first].n == 1,
        lambda w: w[first].n == 0,
        fair=map(Weak, group),
    )
    return System(group, [returns])
