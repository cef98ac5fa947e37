"""The election of Ongaro and Ousterhout's Raft."""

from enum import Enum
from itertools import permutations

from attrs import evolve, frozen

import fsm
from fsm import ANY, Always, Budget, Channel, Constraint, Crash, Id, Instance, Own, Row, Sometimes, System, Table, To

Role = Enum("Role", "FOLLOWER CANDIDATE LEADER")
FOLLOWER, CANDIDATE, LEADER = Role


@frozen
class Server:
    quorum: int = 2
    me: Id = Id()
    phase: Role = FOLLOWER
    term: int = 0
    voted: Id | None = None
    votes: frozenset[Id] = frozenset()


@frozen
class Beat:
    term: int


@frozen
class Ask(Beat):
    by: Id


class Grant(Ask): ...


def newer(s: Server, m: Beat) -> bool:
    return m.term > s.term


def current(s: Server, m: Beat) -> bool:
    return m.term == s.term


def adopt(s: Server, m: Beat) -> Server:
    return evolve(s, term=m.term, voted=None, votes=frozenset())


def vote(s: Server, m: Ask) -> Server:
    return evolve(s, voted=m.by)


def grant(s: Server, m: Ask) -> To:
    return To(m.by, Grant(s.term, s.me))


# fmt: off
SERVER = Table("server", Server(), [
    Row("time out",         Own,   (FOLLOWER, CANDIDATE), CANDIDATE, send=lambda s, _: Ask(s.term, s.me),
        then=lambda s, _: evolve(s, term=s.term + 1, voted=s.me, votes=frozenset({s.me}))),
    Row("vote in new term", Ask,   ANY,       FOLLOWER, when=newer, then=(adopt, vote), send=grant),
    Row("vote",             Ask,   when=(current, lambda s, m: s.voted in (None, m.by)), then=vote, send=grant),
    Row("count",            Grant, CANDIDATE, when=current, then=lambda s, m: evolve(s, votes=s.votes | {m.by})),
    Row("win",              Own,   CANDIDATE, LEADER,   when=lambda s, _: len(s.votes) >= s.quorum,
        send=lambda s, _: Beat(s.term)),
    Row("follow new term",  Beat,  ANY,       FOLLOWER, when=newer, then=adopt),
    Row("follow",           Beat,  CANDIDATE, FOLLOWER, when=current),
    Row("ignore",           (Ask, Grant, Beat)),
], final=LEADER, durable=("term", "voted"), identity="me")
# fmt: on

STALE = fsm.Fault("stale-grant", "Old votes count.", fsm.change(SERVER, "count", when=()), breaks="one-leader")


@fsm.spec("classic.raft", faults=[STALE])
def spec(servers: int = 3, terms: int = 2, duplicates: int = 0, crashes: int = 0) -> System:
    """Servers elect a leader, over a network that may lose any message."""
    group = [Instance(f"s{n}", SERVER, Server(servers // 2 + 1)) for n in range(servers)]
    loss, copies, down = Budget("losses", None), Budget("duplicates", duplicates), Budget("crashes", crashes)
    network = [Channel(a, b, lose=loss, duplicate=copies) for a, b in permutations(group, 2)]
    bound = Constraint(f"No term is above {terms}.", lambda w: all(w[s].term <= terms for s in group))

    def terms_led(world: fsm.World) -> list[int]:
        return [world[s].term for s in group if world[s].phase is LEADER]

    return System(
        [*group, *network, *(Crash(s, budget=down) for s in group), bound],
        [
            Always("one-leader", "A term has one leader at most.", lambda w: len({*terms_led(w)}) == len(terms_led(w))),
            Sometimes("elects", "Someone leads.", lambda w: bool(terms_led(w))),
        ],
        symmetric=[group],
    )
