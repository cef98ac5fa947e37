"""A verdict depends on the state alone: not on the order of a set, a clock, or the stand-ins of the fast search."""

import copy
import datetime
import functools
import heapq
import itertools
import logging
import os
import pickle
import random
import sys
import time
import uuid
from enum import Enum
from random import random as toss

import attrs
import pytest
import transitions
from attrs import evolve, field, frozen

from checkers import adopt, check, explore
from checkers.search import engine
from fsm import ANY, Always, AlwaysStep, Channel, Environment, Instance, LeadsTo, Own, Row, SpecError, System, Table
from tests.checkers.plain_search import plain_check

Phase = Enum("Phase", "OPEN DONE")
NAMES = frozenset({"ann", "bo", "cy"})


@pytest.fixture(autouse=True, params=["batches", "one by one", pytest.param("symbolic", marks=pytest.mark.slow)])
def _each_way(request, monkeypatch):
    monkeypatch.setattr(engine, "NARROW", 0 if request.param == "batches" else 10**6)
    monkeypatch.setitem(check.__kwdefaults__, "symbolic", request.param == "symbolic")


@frozen
class Room:
    phase: Phase = Phase.OPEN
    inside: frozenset = frozenset()
    chosen: object = None


@frozen
class Join:
    who: object


def room(choose, *properties, members=NAMES, **options):
    rows = [
        Row("join", Join, Phase.OPEN, then=lambda s, e: evolve(s, inside=s.inside | {e.who})),
        Row("choose", Own, Phase.OPEN, Phase.DONE, when=lambda s, e: len(s.inside) == len(members),
            then=lambda s, e: evolve(s, chosen=choose(s.inside))),
    ]  # fmt: skip
    parts = [Instance("room", Table("room", Room(), rows, final=ANY)), Environment("room", map(Join, members))]
    return System(parts, properties, **options)


def first_by_loop(members):
    for member in members:
        return member


def first_by_unpacking(members):
    first, *_ = members
    return first


def extended(members):
    found = []
    found += members
    return found[0]


def drained(members):
    left, count = set(members), 0
    while left:
        count += len(left.pop())
    return count


class Chooser:
    def __call__(self, members):
        return self.first(members)

    @staticmethod
    def first(members):
        return [*members].pop()


@functools.cache
def lined_up(members):
    return tuple(members)


@frozen
class Line:
    members: frozenset

    @functools.cached_property
    def first(self):
        return first_by_loop(self.members)


@frozen
class Converted:
    members: tuple = field(converter=tuple)


@frozen
class Counter:
    members: frozenset


def updated(members):
    found = {}
    found.update(frozenset((each, 0) for each in members))
    return tuple(found)


def sliced(members):
    found = []
    found[:] = members
    return found[0]


class Settings:
    @functools.cached_property
    def quorum(self):
        return 2


LINE, SETTINGS = Line(NAMES), Settings()
ORDERED = {
    "cache": lined_up,
    "cached property": lambda members: LINE.first,
    "converter": lambda members: Converted(members),
    "update": updated,
    "slice": sliced,
    "chained": lambda members: next(itertools.chain.from_iterable([(), members])),
    "mapped": lambda members: next(map(tuple, [members])),
    "sorted sets": lambda members: sorted({members - {each} for each in members})[0],
    "next": lambda members: next(iter(members)),
    "list": lambda members: list(members)[-1],
    "tuple": lambda members: tuple(members),
    "loop": first_by_loop,
    "unpacking": first_by_unpacking,
    "extending": extended,
    "pop": lambda members: set(members).pop(),
    "difference": lambda members: next(iter(members - {"ann"})),
    "comprehension": lambda members: first_by_loop({each.upper() for each in members}),
    "tie": lambda members: min(members, key=len),
    "join": lambda members: "".join(members),
    "text": lambda members: f"{members}",
    "global": lambda members: next(iter(NAMES)),
    "itertools": lambda members: next(itertools.chain(members)),
    "heapq": lambda members: heapq.nsmallest(1, members, key=len)[0],
    "object": Chooser(),
    "rarely": lambda members: list(members) == ["cy", "ann", "bo"],
    "address": lambda members: min(sorted(members), key=id),
}
UNORDERED = {
    "sorted": lambda members: tuple(sorted(members)),
    "min": lambda members: min(members, key=lambda each: (len(each), each)),
    "sum": lambda members: sum(map(len, members)),
    "set": lambda members: frozenset(map(str.upper, members)),
    "single": lambda members: next(iter(members - {"ann", "bo"})),
    "drained": drained,
    "cache": functools.cache(lambda members: min(members)),
    "constant": lambda members: SETTINGS.quorum,
    "kept": lambda members: Counter(members),
    "mapped": lambda members: tuple(next(map(sorted, [members]))),
    "hash of numbers": lambda members: hash((1, len(members))),
    "seeded": lambda members: random.Random(len(members)).choice(sorted(members)),
    "logged": lambda members: logging.getLogger("room").warning("full"),
    "date": lambda members: datetime.date(2020, 1, len(members)),
}


@pytest.mark.parametrize("choose", ORDERED.values(), ids=ORDERED)
def test_an_effect_that_depends_on_the_order_of_a_set_is_an_error(choose):
    with pytest.raises(SpecError, match=r"depends on the order of a set.*(test_purity.py|Converted>):\d+"):
        check(room(choose))


@pytest.mark.parametrize("choose", UNORDERED.values(), ids=UNORDERED)
def test_one_that_does_not_passes(choose):
    result = check(room(choose))
    assert (result.verdict, result.states, result.warnings) == ("holds", 9, ())


def test_so_is_one_in_a_module_that_is_imported_late(tmp_path, monkeypatch):
    def choose(members):
        from imported_late import first

        return first(members)

    (tmp_path / "imported_late.py").write_text("def first(members):\n    return list(members)[0]\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "imported_late", raising=False)
    with pytest.raises(SpecError, match=r"order of a set.*imported_late.py:2"):
        check(room(choose))


def test_so_is_a_property_and_any_other_function():
    def leads(world):
        return next(iter(world["room"].inside), None) == 0

    numbers = functools.partial(room, len, members=[0, 8])
    for system in (
        numbers(Always("state", "", lambda w: leads(w) or 0 not in w["room"].inside)),
        numbers(AlwaysStep("step", "", lambda m, w: leads(w) or 0 not in m.before.inside)),
        numbers(LeadsTo("live", "", leads, leads)),
        numbers(finished=leads),
        evolve(numbers(), parts=[*numbers().parts, Environment("room", Join(5), when=lambda w, e: leads(w))]),
    ):
        with pytest.raises(SpecError, match="order of a set"):
            check(system)


def test_the_order_of_sending_matters_only_on_an_ordered_channel():
    def system(ordered, send):
        sender = Table("sender", Room(inside=NAMES), [Row("go", Own, Phase.OPEN, Phase.DONE, send=send)], final=ANY)
        receiver = Table("receiver", Room(), [Row("take", Join, then=lambda s, e: evolve(s, chosen=e.who))], final=ANY)
        return System([Instance("a", sender), Instance("b", receiver), Channel("a", "b", ordered=ordered)])

    assert check(system(False, lambda s, e: [Join(each) for each in s.inside])).holds
    assert check(system(True, lambda s, e: {Join(each) for each in s.inside})).holds  # a set is sent sorted
    with pytest.raises(SpecError, match="order of a set"):
        check(system(True, lambda s, e: [Join(each) for each in s.inside]))


def rarely(read):
    return lambda members: read() == -1


DICE = random.Random(1)
OUTSIDE = {
    "random": (rarely(lambda: random.random()), "a random number"),
    "imported": (rarely(toss), "a random number"),
    "instance": (rarely(lambda: DICE.randrange(9)), "a random number"),
    "in a key": (lambda members: max([1], key=lambda _: toss()), "a random number"),
    "uuid": (rarely(uuid.uuid4), "a random number"),
    "time": (rarely(time.time), "the clock"),
    "today": (rarely(lambda: datetime.date.today().year), "the clock"),
    "imported late": (rarely(lambda: __import__("time").monotonic()), "the clock"),
    "environment": (rarely(lambda: os.environ.get("HOME")), "the environment"),
    "hash": (lambda members: hash(min(members)) == -1, "the hash seed"),
    "hash as key": (lambda members: min(members, key=hash), "the hash seed"),
}


@pytest.mark.parametrize(("choose", "cause"), OUTSIDE.values(), ids=OUTSIDE)
def test_reading_outside_the_state_is_an_error_even_if_it_seldom_matters(choose, cause):
    with pytest.raises(SpecError, match=cause):
        check(room(choose))


def test_explore_sees_the_same():
    for choose, cause in [(ORDERED["loop"], "order of a set"), OUTSIDE["time"]]:
        with pytest.raises(SpecError, match=cause):
            explore(room(choose), examples=5)


def test_a_change_outside_the_state_is_named():
    class Owner:
        calls = 0

        def choose(self, members):
            self.calls += 1
            return self.calls > 10**6

    (warning,) = check(room(Owner().choose)).warnings
    assert "changed choose.calls" in warning or "changed owner.calls" in warning


def test_a_function_with_no_source_is_named():
    (warning,) = check(room(eval("lambda members: len(list(members))"))).warnings
    assert "<lambda> has no source" in warning


def test_a_callback_of_an_adopted_machine_may_not_depend_on_the_order_of_a_set():
    class Queue:
        def __init__(self):
            self.waiting, self.served = set(NAMES), None

        def serve(self):
            self.served = self.waiting.pop()

    moves = [{"trigger": "go", "source": "a", "dest": "b", "after": "serve"}]
    machine = transitions.Machine(Queue(), states=["a", "b"], initial="a", transitions=moves)
    with pytest.raises(SpecError, match="order of a set"):
        check(adopt(machine, attributes=["waiting", "served"], final="b"))


@frozen(order=True)
class Point:
    phase: Phase = Phase.OPEN
    x: int = 0
    y: int = 0


@frozen(order=True)
class Deeper(Point):
    _hidden: int = field(default=0, kw_only=True)


@frozen(slots=False, order=True)
class Loose:
    phase: Phase = Phase.OPEN
    x: int = 0
    y: int = 0


@frozen(order=True, cache_hash=True)
class Hashed(Point): ...


def matched(state):
    match state:
        case Point(_, 3, 2) | Loose(_, 3, 2):
            return True
    return False


AT_3_2 = {
    "type": lambda s, kind: type(s) is kind and (s.x, s.y) == (3, 2),
    "class": lambda s, kind: s.__class__ is kind and {kind: (s.x, s.y)}.get(type(s)) == (3, 2),
    "copy": lambda s, kind: copy.copy(s) == kind(x=3, y=2),
    "deepcopy": lambda s, kind: copy.deepcopy(s) == kind(x=3, y=2),
    "pickle": lambda s, kind: pickle.loads(pickle.dumps(evolve(s, phase=0))) == kind(0, 3, 2),
    "vars": lambda s, kind: list((vars(s) if hasattr(s, "__dict__") else attrs.asdict(s)).values())[1:3] == [3, 2],
    "order": lambda s, kind: kind(x=3, y=1) < s < kind(x=3, y=3),
    "repr": lambda s, kind: repr(s) == repr(kind(x=3, y=2)),
    "hash": lambda s, kind: s in {kind(x=3, y=2)},
    "match": lambda s, kind: matched(s),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Point, Deeper, Loose, Hashed])
@pytest.mark.parametrize("is_there", AT_3_2.values(), ids=AT_3_2)
def test_no_function_can_tell_a_stand_in_from_a_state(is_there, kind):
    def grow(name):
        return Row(
            name,
            Own,
            when=lambda s, e: getattr(s, name) < 4,
            then=lambda s, e: evolve(s, **{name: getattr(s, name) + 1}),
        )

    before, table = dict(vars(kind)), Table("grid", kind(), [grow("x"), grow("y")], final=ANY)
    system = System([Instance("m", table)], [Always("avoids", "", lambda w: not is_there(w["m"], kind))])
    assert len(check(system).trace.steps) == len(plain_check(system).trace.steps) == 5
    assert {name: vars(kind).get(name) for name in ("x", "y")} == {name: before.get(name) for name in ("x", "y")}
