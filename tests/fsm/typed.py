"""What mypy is given in test_types.py. It must report the lines that are marked wrong, and no others."""

from collections.abc import Callable, Collection
from enum import Enum
from functools import partial
from typing import Any, assert_type

from attrs import evolve, frozen

import fsm
from fsm import ANY, Instance, Job, LeadsTo, Own, Reply, Row, Table, To, World

P = Enum("P", "A B")


@frozen
class Node:
    phase: P = P.A
    n: int = 0


@frozen
class Beat:
    term: int


@frozen
class Ask:
    term: int
    by: str = ""


def newer(s: Node, e: Ask | Beat) -> bool:
    return e.term > s.n


def over(least: int, s: Node, e: Ask) -> bool:
    return e.term > least


def foreign(s: Beat, _: object) -> bool:
    return s.term > 0


def put(s: Node, n: int) -> Node:
    return evolve(s, n=n)


def count(s: Node, e: Ask) -> Node:
    return evolve(s, n=len(e.by))


def up(world: World, node: Instance[Node]) -> bool:
    return world[node].n > 0


# fmt: off
def right(kind: type, kinds: type | Collection[type], job: Job, value: object, loose: Callable[..., Any]) -> None:
    rows = [Row("a", Ask, when=newer), Row("b", Beat, when=newer)]
    table = Table("t", Node(), [
        *rows,
        Row("a", Ask, when=(newer, partial(over, 1)), then=(count, lambda s, e: evolve(s, n=e.term))),
        Row("a", Beat, when=partial(over, 1)),
        Row("a", (Ask, Beat), when=[newer, lambda s, e: e.term > s.n], send=lambda s, e: Beat(e.term)),
        Row("a", ANY, then=count, reply=lambda s, e: e.by),
        Row("a", kind, when=lambda s, e: e.term > 0),
        Row("a", kinds, when=loose, then=loose, send=loose),
        Row("a", Reply, when=lambda s, e: e.value.ok and e.call.term == s.n),
        Row("a", Ask, reply="ok", send=(Beat(1), lambda s, e: To(e.by, Beat(s.n)))),
        Row("a", Ask, wait=(job, lambda s, e: [Beat(e.term)]), reply=value, send=value, fails=fsm.Failure(then=count)),
        Row("a", Ask, P.A, (P.A, P.B), goto=lambda s, e: P.A if e.term > s.n else P.B),
        Row("a", Own, choose=range(3), when=lambda s, n: n > s.n, then=put, send=lambda s, n: Beat(n), soonest=1),
        Row("a", Own, P.A, tuple(P), choose=P, goto=lambda s, phase: phase),
        Row("a", Ask, choose=lambda s, e: range(s.n, e.term), then=put),
        Row("a", (Ask, Beat), choose=lambda s, e: [e.term + 1], then=lambda s, n: evolve(s, n=n)),
        *(Row(name, Ask, when=lambda s, e: s.n == e.term) for name in "ab"),
        *fsm.steps(Ask, [Row("a", ANY, reply=lambda s, e: s.n)]),
    ])
    assert_type(evolve(rows[0], name="x", event=[Ask], when=newer), Row[Node])
    assert_type(evolve(table, rows=rows), Table[Node])
    fsm.insert(table, Row("z", Ask, when=lambda s, e: s.n > e.term), before="a")
    a = Instance("a", table)
    evolve(LeadsTo("x", "x", partial(up, node=a), lambda w: w[a].n > 0, fair=fsm.Weak(a)), name="y")
    LeadsTo("x", "x", up, lambda w, node: w[node].n > 0, each=[a], assuming=fsm.Eventually("y", "y", up, each=[a]))
    fsm.AlwaysStep("x", "x", lambda move, w: move.after.n > move.event.term, of=a, on=Ask)
    fsm.SometimesStep("x", "x", lambda move, w: move.after.n > 0, of=["b", a])


def wrong(a: Instance[Node]) -> None:
    Table("t", Node(), [
        Row("a", Ask, when=lambda s, e: s.nn > 0),  # wrong
        Row("a", Ask, unless=(newer, lambda s, e: e.trem > 0)),  # wrong
        Row("a", Ask, when=foreign),  # wrong
        Row("a", Ask, then=lambda s, e: evolve(s, nn=1)),  # wrong
        Row("a", Ask, then=lambda s, e: evolve(s, n=e.by)),  # wrong
        Row("a", Ask, then=lambda s, e: e),  # wrong
        Row("a", Beat, then=count),  # wrong
        Row("a", Ask, reply=lambda s, e: e.trem),  # wrong
        Row("a", Ask, wait=lambda s, e: s.nn),  # wrong
        Row("a", Ask, send=lambda s, e: s.nn),  # wrong
        Row("a", Ask, send=(Beat(1), lambda s, e: e.trem)),  # wrong
        Row("a", (Ask, Beat), send=lambda s, e: s.nn),  # wrong
        Row("a", Own, when=lambda s, e: e.term),  # wrong
        Row("a", Ask, P.A, tuple(P), goto=lambda s, e: 1),  # wrong
        Row("a", Ask, choose=lambda s, e: e.trem),  # wrong
        Row("a", Ask, choose=range(2), when=lambda s, n: n.term),  # wrong
        Row("a", Ask, choose=["x"], then=put),  # wrong
    ])
    fsm.Always("x", "x", lambda w: w[a].nn)  # wrong
    fsm.AlwaysChange("x", "x", lambda before, after: after[a].nn)  # wrong
    fsm.AlwaysStep("x", "x", lambda move, w: move.after.nn, of=a)  # wrong
    LeadsTo("x", "x", lambda w: True, lambda w: w[a].nn)  # wrong
    LeadsTo("x", "x", up, lambda w, node: w[node].nn, each=[a])  # wrong
    LeadsTo("x", "x", up, up)  # wrong
    LeadsTo("x", "x", up, up, each=[1])  # wrong
    fsm.Eventually("x", "x", lambda w: w[a].nn)  # wrong
    fsm.EventuallyAlways("x", "x", lambda w, node: w[node].nn, each=[a])  # wrong
