"""Lamport's Paxos for one decree, with a proposer for each ballot."""

from enum import Enum

from attrs import evolve, frozen

import fsm
from fsm import ANY, Always, Channel, Fault, Id, Instance, Monitor, Move, Own, Row, Sometimes, System, Table, To, change

Phase = Enum("Phase", "IDLE PREPARING PROPOSED")


@frozen
class Prepare:
    ballot: int


@frozen
class Accept:
    ballot: int
    value: Id


@frozen
class Promise:
    by: Id
    vote: Accept | None


@frozen
class Acceptor:
    me: Id = Id()
    promised: int = -1
    vote: Accept | None = None


@frozen
class Proposer:
    ballot: int = 0
    quorum: int = 2
    values: frozenset[Id] = frozenset()  # those that it may still propose
    phase: Phase = Phase.IDLE
    heard: frozenset[Id] = frozenset()
    best: int = -1  # the highest ballot in which it has heard of a vote


def note(p: Proposer, m: Promise) -> Proposer:
    if m.vote and m.vote.ballot > p.best:
        p = evolve(p, best=m.vote.ballot, values=frozenset({m.vote.value}))
    return evolve(p, heard=p.heard | {m.by})


# fmt: off
ACCEPTOR = Table("acceptor", Acceptor(), [
    Row("promise", Prepare, when=lambda a, m: m.ballot > a.promised, then=lambda a, m: evolve(a, promised=m.ballot),
        send=lambda a, m: To(f"p{m.ballot}", Promise(a.me, a.vote))),
    Row("accept",  Accept,  when=lambda a, m: m.ballot >= a.promised, then=lambda a, m: Acceptor(a.me, m.ballot, m)),
], final=ANY, identity="me")
PROPOSER = Table("proposer", Proposer(), [
    Row("prepare", Own,     Phase.IDLE,      Phase.PREPARING, send=lambda p, _: Prepare(p.ballot)),
    Row("hear",    Promise, Phase.PREPARING, then=note),
    Row("propose", Own,     Phase.PREPARING, Phase.PROPOSED, when=lambda p, _: len(p.heard) >= p.quorum,
        choose=lambda p, _: p.values, then=lambda p, _: Proposer(p.ballot, phase=p.phase),
        send=lambda p, value: Accept(p.ballot, value)),
], final=ANY)
# fmt: on

DEAF = change(PROPOSER, "hear", then=lambda p, m: evolve(p, heard=p.heard | {m.by}))


@fsm.spec("classic.paxos", faults=[Fault("own-value", "A proposer ignores reported votes.", DEAF, breaks="agreement")])
def spec(acceptors: int = 3, ballots: int = 2, values: int = 2) -> System:
    """At most one value is chosen, however messages are lost, repeated and delayed."""
    quorum, choices = acceptors // 2 + 1, frozenset(Id(f"v{n}") for n in range(values))
    group = [Instance(f"a{n}", ACCEPTOR) for n in range(acceptors)]
    proposers = [Instance(f"p{n}", PROPOSER, Proposer(n, quorum, choices)) for n in range(ballots)]
    network = [Channel(*ends, keep=True) for a in group for p in proposers for ends in ((a, p), (p, a))]

    def cast(seen: frozenset[Promise], move: Move[Acceptor]) -> frozenset[Promise]:
        return seen | {Promise(move.after.me, move.event)} if isinstance(move.event, Accept) else seen

    votes = Monitor("votes", frozenset[Promise](), cast, of=group)

    def chosen(world: fsm.World) -> set[Id]:
        cast = [each.vote for each in world[votes] if each.vote]
        return {vote.value for vote in cast if cast.count(vote) >= quorum}

    return System(
        [*group, *proposers, *network, votes],
        [
            Always("agreement", "One value at most is chosen.", lambda world: len(chosen(world)) <= 1),
            Sometimes("decides", "A value is chosen.", lambda world: bool(chosen(world))),
        ],
        symmetric=[group, choices],
    )
