"""What a machine can do if each of its conditions may go either way, and where that leaves it."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache, cached_property
from typing import Any

from attrs import frozen

from checkers.adoption.chart import Chart, Edge, Held, leaves, name_of
from checkers.adoption.ends import Ends, closure, sinks
from checkers.adoption.leaps import Leaps
from checkers.adoption.twin import APART, Outcome, Ran, Twin
from fsm import SpecError

MAX_PLACES = 10_000


@frozen(cache_hash=True)
class Place:
    """Where a model is. `due` has the triggers that a callback or a timer is sure to fire, each while in some state.

    It is only `passing` through if nothing can come before that.
    """

    held: Held
    due: frozenset[tuple[str, str]] = frozenset()
    passing: bool = False


@frozen
class Sink:
    """Places that are never left: a dead end in the `stuck` states, or else a trap.

    It is in doubt if it has `callbacks`, which may lead out of it.
    """

    places: list[Place]
    stuck: list[str]
    callbacks: list[str]


class Survey:
    """Only the `triggers` come from outside. `timers` are the states whose timers run at the start."""

    def __init__(
        self,
        chart: Chart,
        start: Held,
        timers: Collection[str],
        triggers: Collection[str] | None,
        ends: Ends,
        wrappers: Mapping[str, Any],
    ) -> None:
        self._chart, self._held, self._timers, self._ends = chart, start, timers, ends
        self._own = [edge for edge in chart.edges if not edge.automatic]
        self._triggers, self._leaps = triggers, Leaps(chart)
        self._twin = Twin(chart, self._leaps)
        self._sent = {edge.trigger for edge in self._own} if triggers is None else set(triggers)
        self._wrappers, self._shortcuts = wrappers, {edge.trigger for edge in chart.edges if edge.automatic}
        # A trigger with a shortcut's name is sent only where the user wrote it.
        self._always_sent = self._sent - self._shortcuts if triggers is None else self._sent
        self._has_unsent = any(edge.trigger not in self._sent for edge in chart.edges)
        self.moves: dict[Place, list[tuple[Outcome, Place]]] = {}
        # The callbacks that may move the machine, by the state that they act in, and whether to anywhere at all.
        self._movers: dict[str, dict[str, bool]] = {}
        self._on_timeout = [each for state in chart.timed for each in chart.states[state].on_timeout]
        self._from = cache(self._walk)

    @cached_property
    def starts(self) -> list[Place]:
        """Where the model is; and where it began, if it has come from there and cannot go back."""
        timers = [(name, each, True) for name in self._timers for each in self._chart.states[name].on_timeout]
        now, first = Place(self._held, self._due(timers)), self._chart.first
        if first is None or any(place.held == first for place in self._from(now)):
            return [now]
        return [now, *[Place(first)] * any(place.held == now.held for place in self._from(Place(first)))]

    @cached_property
    def behind(self) -> set[str]:
        """The states that the model has left behind for good."""
        past = {leaf for place in self.reached for leaf in leaves(place.held)} | {*leaves(self._chart.first or ())}
        return past - {leaf for place in self._from(self.starts[0]) for leaf in leaves(place.held)}

    @cached_property
    def reached(self) -> dict[Place, None]:
        return {place: None for start in self.starts for place in self._from(start)}

    @cached_property
    def vague(self) -> list[str]:
        """The callbacks that can be set off, and may lead anywhere."""
        return list(dict.fromkeys(name for name, is_vague in self._movers_met if is_vague))

    @cached_property
    def _movers_met(self) -> list[tuple[str, bool]]:
        active = {"", *(name for place in self.reached for name in self._chart.active(place.held))}
        return [each for state, names in self._movers.items() if state in active for each in names.items()]

    @cached_property
    def unreached(self) -> list[str]:
        met = {leaf for place in self.reached for leaf in leaves(place.held)}
        return [name for name in self._chart.innermost if name not in met]

    @cached_property
    def places(self) -> list[Place]:
        """Those that are reached, and then one for each state that is not."""
        others = dict.fromkeys(Place(name) for name in self.unreached)
        steps = [after for place in others for _, after in self._moves(place)]
        return list(self.reached | others | dict.fromkeys(steps))

    @cached_property
    def sinks(self) -> list[Sink]:
        """The dead ends and traps. A machine with no final state is meant to go round for ever."""
        ends, found = self._ends, self._never_left
        return [s for s in found if s.stuck or (ends.final and not any(ends.is_done(p.held) for p in s.places))]

    @property
    def inner_ends(self) -> list[Held]:
        """Where it stays for good with only a parent's work done."""
        sure = [sink.places for sink in self._never_left if not sink.callbacks]
        return [each[0].held for each in sure if all(self._ends.inner.issuperset(leaves(p.held)) for p in each)]

    @cached_property
    def _never_left(self) -> list[Sink]:
        found, order = [], {place: number for number, place in enumerate(self.reached)}
        for places in sorted(sinks({p: self._onward(p) for p in self.reached}), key=lambda each: order[each[0]]):
            helds = list(dict.fromkeys(place.held for place in places))
            states = ["", *(name for held in helds for name in self._chart.active(held))]
            movers = dict.fromkeys(callback for state in states for callback in self._movers.get(state, ()))
            found.append(Sink(places, self._ends.stuck(helds), [*movers]))
        return found

    @cached_property
    def hidden(self) -> list[Edge]:
        """The transitions that can fire in no state. A wildcard is meant as a fallback, so one state will do."""
        chart, triggers = self._chart, {edge.trigger for edge in self._own}
        stops = [name for name in chart.states if not chart.initial(name)]  # no model is in the others alone
        tried = [(name, trigger) for name in stops for trigger in chart.candidates(name) if trigger in triggers]
        possible = {edge for each in tried for outcome in self._twin.outcomes(*each) for edge in outcome.edges}
        possible |= {edge for moves in self.moves.values() for outcome, _ in moves for edge in outcome.edges}
        tops = {name for name, path in chart.paths.items() if len(path) == 1}
        sources: dict[object, set[str]] = {}
        for edge in self._own:
            for shape in _shapes(edge):
                sources.setdefault(shape, set()).add(edge.source)
        used = {shape for edge in possible for shape in _shapes(edge) if sources.get(shape, set()) >= tops}
        return [edge for edge in self._own if edge not in possible and used.isdisjoint(_shapes(edge))]

    @property
    def idle(self) -> list[Edge]:
        """The transitions that are tried, and not hidden, and yet fire in none of the places."""
        fired = {edge for place in self.places for outcome, _ in self.moves.get(place, ()) for edge in outcome.edges}
        return [edge for edge in self._own if edge.trigger in self._sent and edge not in fired | {*self.hidden}]

    def shortcut_to(self, state: str) -> str | None:
        """A trigger that leads there, which was not sent although some of the user's code names it."""
        callbacks = self._chart.callbacks if self._movers_met else ()
        named = {trigger for _, callback in callbacks for trigger in self._leaps.triggers(callback)}
        named = (named | self._leaps.elsewhere() if self._triggers is None else named) - self._always_sent
        edges = (edge for edge in self._chart.edges if edge.trigger in named and edge.dest)
        for edge in {edge.trigger: edge for edge in edges}.values():
            ahead = closure(Place(self._chart.entered(edge.dest or "")), lambda p: [a for _, a in self._moves(p)])
            if any(state in leaves(place.held) for place in ahead):
                return edge.trigger
        return None

    def has_exit(self, state: str) -> bool:
        """Whether a transition of its own can leave it. That is told without walking the parallel combinations."""
        triggers = self._always_sent.intersection(self._chart.candidates(state))
        outcomes = (each for trigger in triggers for each in self._twin.outcomes(state, trigger))
        return any(each.edges[0].source == state and state not in leaves(each.after) for each in outcomes)

    def is_named(self, name: str) -> bool:
        """Whether a callback or a condition mentions it."""
        return any(name in self._leaps.names(callback) for _, callback in self._chart.callbacks)

    def flaws(self) -> Iterator[str]:
        yield from (f"state {name!r} is unreachable" for name in self.unreached if self._is_lost(name))
        yield from (f"state {name!r} is a dead end" for sink in self.sinks if not sink.callbacks for name in sink.stuck)
        yield from (f"transition {edge.label!r} is hidden" for edge in self.hidden)

    def _is_lost(self, state: str) -> bool:
        return not (self.vague or self.shortcut_to(state) or state in self.behind)

    def _walk(self, start: Place) -> dict[Place, None]:
        seen, todo = {start}, [start]
        while todo:  # the newest first, which shows soonest that there are too many
            todo += (new := dict.fromkeys(each for each in self._onward(todo.pop()) if each not in seen))
            seen.update(new)
            if len(seen) > MAX_PLACES + len(self._chart.states):
                raise SpecError(f"its parallel states make over {MAX_PLACES:,} combinations; {APART}")
        return closure(start, self._onward)

    def _onward(self, place: Place) -> list[Place]:
        moves = self._moves(place)
        for outcome, _ in moves:
            if outcome.error:
                raise SpecError(
                    f"in {title(place.held)}, `transitions` itself raises {outcome.error} on "
                    f"{', then '.join(repr(edge.label) for edge in outcome.edges)}"
                )
        return [after for _, after in moves]

    def _moves(self, place: Place) -> list[tuple[Outcome, Place]]:
        if place not in self.moves:
            self.moves[place] = [
                (outcome, self._after(place, trigger, outcome))
                for trigger in self._offered(place)
                for outcome in self._twin.outcomes(place.held, trigger)
            ]
        return self.moves[place]

    def _offered(self, place: Place) -> list[str]:
        """A shortcut would make every state reachable, so it counts only where it is known to be in use."""
        machine, candidates = self._chart.machine, self._chart.candidates(place.held)
        sends = () if place.passing else self._sent
        edges = [edge for trigger, each in candidates.items() if trigger in sends for edge in each]
        self._note(("", each) for each in (*machine.prepare_event, *machine.finalize_event, *machine.on_exception))
        self._note((edge.source, each) for edge in edges for each in edge.transition.prepare)
        self._note(((edge.source, each.func) for edge in edges for each in edge.transition.conditions), asks=True)
        self._note(
            ((e.dest or e.source, self._wrappers[e.trigger]) for e in edges if e.trigger in self._wrappers), asks=True
        )
        sent = {edge.trigger for edge in edges if not edge.automatic or self._triggers is not None}
        return [trigger for trigger in candidates if trigger in sent or any(trigger == each for _, each in place.due)]

    def _after(self, place: Place, trigger: str, outcome: Outcome) -> Place:
        chart, new = self._chart, self._due(outcome.ran)
        at_once = [each for each in outcome.ran if self._leaps.triggers(each[1]) and each[1] not in self._on_timeout]
        if len(at_once) > 1:  # the first may move the machine, so there is no telling where the others act
            self._note(("", callback) for _, callback, _ in at_once)
        named = {name for _, callback, _ in at_once for name in self._leaps.triggers(callback)}
        sure = self._due(at_once)
        passing = len(at_once) == len(named) == len(sure) == 1 and named <= self._shortcuts and not chart.is_async
        kept = {each for each in place.due if each[0] not in outcome.left and each[1] != trigger}
        due = frozenset(each for each in kept | new if each[0] in chart.active(outcome.after))
        return Place(outcome.after, due, passing and due == sure)

    def _due(self, ran: Iterable[Ran]) -> frozenset[tuple[str, str]]:
        """What these callbacks are sure to fire, besides what comes from outside anyway."""
        due = set()
        for state, callback, is_sure in ran:
            fired = self._leaps.surely(callback) if is_sure else set()
            due |= {(state, trigger) for trigger in fired - self._always_sent}
            self._note([(state, callback)], fired)
        return frozenset(due)

    def _note(self, ran: Iterable[tuple[str, Any]], fired: Collection[str] = (), asks: bool = False) -> None:
        """No pass may rest on what a callback only may do, and no dead end on its not doing it. A condition `asks`."""
        for state, callback in ran:
            is_vague = not asks and self._leaps.is_vague(callback, self._has_unsent)
            if is_vague or self._leaps.triggers(callback).difference(self._always_sent, fired):
                movers = self._movers.setdefault("" if self._leaps.outlasts(callback) else state, {})
                movers[name_of(callback)] = is_vague or movers.get(name_of(callback), False)


def title(held: Held) -> str:
    return " + ".join(leaves(held))


def _shapes(edge: Edge) -> list[Any]:
    """What the transitions that were expanded from one wildcard have in common."""
    conditions = tuple((id(each.func), each.target) for each in edge.transition.conditions)
    return [(edge.trigger, dest, conditions) for dest in [edge.dest] + ["="] * (edge.dest == edge.source)]
