"""Chang and Roberts's election on a ring."""

from enum import Enum

from attrs import evolve, frozen

import fsm
from fsm import Always, Channel, Fault, Instance, LeadsTo, Own, Row, System, Table, Weak, World, change

Phase = Enum("Phase", "NEW ON")
Role = Enum("Role", "CANDIDATE LOST WON")


@frozen
class Node:
    me: str = ""
    phase: Phase = Phase.NEW
    initiator: bool = False
    role: Role = Role.LOST


@frozen
class Bid:
    node: str


# fmt: off
NODE = Table("node", Node(), [
    Row("start",   Own, Phase.NEW, Phase.ON, send=lambda n, _: [Bid(n.me)] if n.initiator else []),
    Row("pass on", Bid, Phase.ON, when=lambda n, bid: n.role is Role.LOST or bid.node < n.me,
        then=lambda n, _: evolve(n, role=Role.LOST), send=lambda _, bid: bid),
    Row("win",     Bid, Phase.ON, when=lambda n, bid: bid.node == n.me, then=lambda n, _: evolve(n, role=Role.WON)),
    Row("swallow", Bid, Phase.ON),
], final=Phase.ON, identity="me")
# fmt: on

HASTY = Fault(
    "hasty", "A candidate takes a rival's bid for its own.", change(NODE, "win", when=()), breaks="lowest-wins"
)


@fsm.spec("classic.chang_roberts", faults=[HASTY])
def spec(nodes: int = 3) -> System:
    """Any set of the nodes on a ring stand for election, and the one with the lowest name wins."""
    ring = [Instance(f"n{n}", NODE, starts=[Node(), Node(initiator=True, role=Role.CANDIDATE)]) for n in range(nodes)]

    def having(role: Role, world: World) -> list[str]:
        return [node.name for node in ring if world[node].role is role]

    def lowest_wins(world: World) -> bool:
        lowest = sorted(node.name for node in ring if world[node].initiator)[:1]
        return not (won := having(Role.WON, world)) or (won == lowest and not having(Role.CANDIDATE, world))

    return System(
        [*ring, *(Channel(ring[n - 1], ring[n]) for n in range(nodes))],
        [
            Always("lowest-wins", "A winner is the lowest initiator, and all others have lost.", lowest_wins),
            LeadsTo(
                "elects",
                "If there is a candidate, there will be a winner.",
                lambda world: bool(having(Role.CANDIDATE, world)),
                lambda world: bool(having(Role.WON, world)),
                fair=[Weak(node) for node in ring],
            ),
        ],
    )
