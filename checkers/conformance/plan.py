"""Runs, made from the spec: a tour of its graph, and random walks. The plan only steers; the history judges."""

import itertools
import random
from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from attrs import define, evolve, field
from hypothesis import HealthCheck, Phase, Verbosity, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from checkers.conformance.binding import Binding, Call, Scene
from checkers.conformance.clock import EPOCH
from checkers.conformance.script import Action, Script, jump
from checkers.conformance.timing import spans
from checkers.conformance.wire import snake
from fsm import ANY, Environment, Move
from fsm.rows import phase_of
from fsm.values import field_names

MAX_WAITING = 2  # in the tour; a random walk may have one more
MAX_PLACES = 400
MAX_MOVES = 100  # that one action sets off
WALK_STEPS = 14
SHARES = 0.55, 0.9, 1.45  # of a row's time, for which the callers stay away
MAX_BURST = 300


class Waiter(NamedTuple):
    call: Call
    waits: tuple[Any, ...]
    held: bool


class Place(NamedTuple):
    """Where a healthy implementation is once all is quiet."""

    state: Any
    now: float = EPOCH
    waiters: tuple[Waiter, ...] = ()


Run = tuple[Script, Place]  # and where it is likely to lead


class Edge(NamedTuple):
    action: Action
    moves: tuple[Move[Any], ...]
    after: Place
    changes: bool

    @property
    def rows(self) -> tuple[str, ...]:
        return tuple(move.row for move in self.moves)


@define
class Tour:
    """Runs that fire each row from each phase; then each pair of rows, in turn and in the same tick."""

    rows: list[Script] = field(factory=list)
    pairs: list[Script] = field(factory=list)
    succeeding: set[str] = field(factory=set)  # the operations that should not always be refused
    complete: bool = True


class Model:
    """The spec, driven by the harness's actions. Without `control` there are only calls."""

    def __init__(self, binding: Binding, control: bool) -> None:
        self.binding, self.control = binding, control
        self.start = Place(binding.initial)
        self._events: dict[tuple[int, float], object] = {}

    def edges(self, place: Place) -> Iterator[Edge]:
        for index in range(len(self.binding.requests)):
            edge = self.request(place, index)
            if edge:
                yield edge
            if edge and edge.moves[0].waits and self.control and (held := self.request(place, index, hold=True)):
                yield from [held] if len(held.after.waiters) > len(place.waiters) else []
        yield from self.others(place)

    def request(self, place: Place, index: int, hold: bool = False) -> Edge | None:
        """None if the spec has no row for the request here, so that nothing could be expected of it."""
        binding, action = self.binding, self.binding.requests[index]
        if (index, place.now) not in self._events:
            body = binding.body(action, place.now, Scene("", Path()))
            self._events[index, place.now] = binding.event(action.operation, body)
        call = Call(self._events[index, place.now], place.now)
        move = binding.likely(place.state, (call.event,), call, place.now) or binding.certain(place.state, call.event)
        if move is None:
            return None
        action = evolve(action, hold=True) if hold else action
        if not move.waits and move.after is place.state:
            return Edge(action, (move,), place, False)
        waiters = (*place.waiters, Waiter(call, move.waits, hold)) if move.waits else place.waiters
        return self._settle(place, action, Place(move.after, place.now, waiters), [move])

    def burst(self, index: int) -> list[Run] | None:
        """A request, again and again: the runs that end with one waiter, two and so on. None if it went on too long."""
        script, place, runs = list[Action](), self.start, list[Run]()
        while len(place.waiters) < self.room and (edge := self.request(place, index)) and edge.changes:
            if len(script) == MAX_BURST + self.room:
                return None
            script.append(edge.action)
            place = edge.after
            runs += [(tuple(script), place)] * bool(place.waiters)
        return runs

    @cached_property
    def bursts(self) -> dict[int, list[Run] | None]:
        """For each request that may have to wait, however large the sizes that it must fill first."""
        binding = self.binding
        may_wait = {snake(kind.__name__) for row in binding.planned.rows if row.wait for kind in row.event}
        return {
            at: self.burst(at)
            for at, each in enumerate(binding.requests)
            if binding.general and each.operation in may_wait
        }

    @cached_property
    def room(self) -> int:
        """How many calls wait at once."""
        environments = self.binding.spec.system.all(Environment)
        limits = [each.waiting for each in environments if each.target == self.binding.name]
        return max([MAX_WAITING, *(limit for limit in limits if limit is not ANY)])

    def others(self, place: Place) -> Iterator[Edge]:
        """The actions that are not calls."""
        if not self.control:
            return
        state, now, waiters = place
        for seconds in self.binding.jumps:
            yield self._settle(place, jump(seconds), Place(state, now + seconds, waiters), [])
        for seconds in (round(span * share, 6) for span in spans(self.binding.timed_rows) for share in SHARES):
            yield self._settle(place, Action("sleep", seconds=seconds), Place(state, now + seconds, waiters), [])
        for move in self.binding.background(state, now):
            if not move.waits:
                seconds = max(self.binding.jumps)
                yield self._settle(place, jump(seconds), Place(move.after, now + seconds, waiters), [move])
        for which, waiter in enumerate(each for each in waiters if each.held):
            freed = tuple(each._replace(held=False) if each is waiter else each for each in waiters)
            yield self._settle(place, Action("release", which=which), Place(state, now, freed), [])
        for which, waiter in enumerate(each for each in waiters if self.binding.cancellable(each.call)):
            call = evolve(waiter.call, cancelling=True)
            cancel = self.binding.likely(state, waiter.waits, call, now)
            if self.binding.cancels and self.binding.droppable(waiter.waits):
                cancel = None
            after = Place(cancel.after if cancel else state, now, tuple(w for w in waiters if w is not waiter))
            yield self._settle(place, Action("cancel", which=which), after, [cancel] if cancel else [])

    def _settle(self, before: Place, action: Action, place: Place, moves: list[Move[Any]]) -> Edge:
        binding, (state, now, _), waiters = self.binding, place, list(place.waiters)
        while len(moves) < MAX_MOVES:
            for at, (call, waits, held) in reversed(list(enumerate(waiters))):
                if not (held and binding.pauses_at(waits)) and (move := binding.likely(state, waits, call, now)):
                    waiters[at : at + 1] = [Waiter(call, move.waits, held)] if move.waits else []
                    break
            else:
                move = binding.due(state, now)
            if move is None:
                break
            moves.append(move)
            state = move.after
        after = Place(state, now, tuple(waiters))
        return Edge(action, tuple(moves), after, after != before)

    def kind_of(self, place: Place) -> Hashable:
        """What the tour tells places apart by: the phase, which fields are set, and how each waiter would go on."""
        state, initial = place.state, self.binding.initial
        fields = [getattr(state, name) != getattr(initial, name) for name in field_names(type(state)) or ()]
        onward = [(w.held, self.binding.likely(state, w.waits, w.call, place.now)) for w in place.waiters]
        return phase_of(state), *fields, *sorted((held, move.row if move else "") for held, move in onward)


def tour(model: Model) -> Tour:
    """Breadth first, so the shortest runs come first. A place is left out if one of its kind has been seen."""
    plan, binding = Tour(), model.binding
    covered: set[object] = set()
    kinds = {model.kind_of(model.start)}
    queue: deque[tuple[Place, Script, str]] = deque([(model.start, (), "")])

    def claim(*features: object) -> bool:
        size = len(covered)
        covered.update(features)
        return len(covered) > size

    def section_for(last: str, edge: Edge) -> list[Script] | None:
        new_row = claim(*((move.row, type(move.event), phase_of(move.before)) for move in edge.moves))
        new_pair = claim(*zip((last, *edge.rows), edge.rows, strict=False))
        # A row may treat its requests differently, if only by what it leaves unchanged.
        new_request = claim((edge.rows[:1], binding.gist(edge.action)))
        return plan.rows if new_row else plan.pairs if new_pair or new_request else None

    for _ in range(MAX_PLACES):
        if not queue:
            break
        place, path, last = queue.popleft()
        edges = [edge for edge in model.edges(place) if len(edge.after.waiters) <= MAX_WAITING]
        # Calls that should change nothing share one run.
        still = [(section_for(last, edge), edge.action) for edge in edges if not edge.changes]
        for runs in (plan.rows, plan.pairs):
            if actions := [action for section, action in still if section is runs]:
                runs.append((*path, *actions))
        rivals = _distinct(edges)
        for first, second in itertools.permutations(rivals, 2):
            if claim(("race", first.rows[0], second.rows[0])):
                # The clock can cut into a call at any await; between two calls, the random runs vary the gap.
                gaps = range(4) if "jump" in (first.action.kind, second.action.kind) else [0]
                plan.pairs += [(*path, first.action, evolve(second.action, ticks=gap)) for gap in gaps]
        for edge in edges:
            replies = [move.reply for move in edge.moves if not move.waits][:1]
            if edge.action.operation and any(not binding.is_refusal(binding.expected(r)) for r in replies):
                plan.succeeding.add(edge.action.operation)
            if not edge.changes:
                continue
            script = (*path, edge.action)
            if (section := section_for(last, edge)) is not None:
                section.append(script)
            if (kind := model.kind_of(edge.after)) not in kinds:
                kinds.add(kind)
                queue.append((edge.after, script, edge.rows[-1] if edge.moves else last))
            wakes = len(edge.after.waiters) < len(place.waiters) and not any(w.held for w in place.waiters)
            if wakes and claim(("wakes", edge.rows[:1], edge.rows[-1:])):
                plan.pairs += [(*script, evolve(e.action, ticks=0)) for e in _distinct(model.edges(edge.after))]
    plan.complete = not queue
    return plan


def _distinct(edges: Iterable[Edge]) -> list[Edge]:
    """For each row that changes something, the first action that begins with it and holds nothing."""
    firsts: dict[str, Edge] = {}
    for edge in edges:
        if edge.changes and edge.moves and not edge.action.hold:
            firsts.setdefault(edge.rows[0], edge)
    return list(firsts.values())


def walks(model: Model, number: int, count: int) -> list[Script]:
    """Random runs, generated by Hypothesis from the seed `number`."""
    scripts: list[Script] = []

    class Walks(RuleBasedStateMachine):
        # One source of true randomness a run, and one rule: Hypothesis's own draws repeat themselves too much.
        @initialize(chance=st.randoms(use_true_random=True))
        def begin(self, chance: random.Random) -> None:
            self.chance, self.place, self.haste = chance, model.start, chance.choice([0.0, 0.3, 0.6])
            scripts.append(())

        @rule()
        def step(self) -> None:
            if edge := _choose(model, self.place, self.chance):
                recent = [action.ticks for action in scripts[-1][-3:]]
                hurry = None in recent and self.chance.random() < self.haste
                scripts[-1] += (evolve(edge.action, ticks=self.chance.choice([0, 0, 0, 1, 2, 3]) if hurry else None),)
                self.place = edge.after

    quietly = settings(
        max_examples=count,
        stateful_step_count=WALK_STEPS,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    run_state_machine_as_test(seed(number)(Walks), settings=quietly)
    return [script for script in scripts if script][:count]


def _choose(model: Model, place: Place, chance: random.Random) -> Edge | None:
    """Mostly a step that changes something, with each operation as likely as the next."""
    if chance.random() < (0.25 if place.waiters else 0.08) and (others := list(model.others(place))):
        kind = chance.choice(sorted({edge.action.kind for edge in others}))
        return chance.choice([edge for edge in others if edge.action.kind == kind])
    requests, chosen = model.binding.requests, None
    for _ in range(1 if chance.random() < 0.25 else 12):
        operation = chance.choice(sorted({request.operation for request in requests}))
        index = chance.choice([at for at, request in enumerate(requests) if request.operation == operation])
        edge = model.request(place, index, hold=model.control and chance.random() < 0.3)
        if edge and len(edge.after.waiters) <= MAX_WAITING + 1:
            chosen = edge
            if edge.after.state != place.state or edge.after.waiters != place.waiters:
                break
    return chosen
