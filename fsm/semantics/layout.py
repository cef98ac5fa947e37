"""Where each part of a system keeps its value, and what each part offers in a given state."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import Any

from fsm.errors import verdict_of
from fsm.events import Crashed, Own, Timeout
from fsm.parts import (
    Address,
    Budget,
    Cells,
    Channel,
    Crash,
    Environment,
    Link,
    Monitor,
    Pending,
    Shared,
    World,
    starts_of,
)
from fsm.rows import ANY, Row, phase_of
from fsm.semantics.steps import Cause, Offer
from fsm.system import System
from fsm.table import Table
from fsm.values import Bag, exact, field_names

Source = Callable[[Cells], Sequence[Offer]]


class Layout:
    """The cells of a system's state, and its `sources`: functions that each read little and give offers."""

    many_rows = 32  # this many `Own` rows that read alike share a source, which tries their guards itself

    def __init__(self, system: System) -> None:
        self.addresses: list[Address] = []
        self.start: list[Any] = []
        self.where: dict[object, Any] = {}
        self.links: dict[int, Link] = {}
        for instance in system.instances.values():
            self.where[instance.name] = self._add(("machine", instance.name), instance.initial)
        for variable in system.all(Shared):
            name, attribute = variable.among[0]
            value = getattr(starts_of(system.instances[name])[0], attribute)
            self.where[variable.name] = self._add(("shared", variable.name), value)
        for monitor in system.all(Monitor):
            self.where[monitor.name] = self._add(("monitor", monitor.name), monitor.initial)
        for budget in system.budgets:
            self.where[budget.name] = self._add(("budget", budget.name), budget.size)
        for link in system.all(Link):
            cell = self._add(("link", link.source, link.target), () if getattr(link, "ordered", False) else Bag())
            self.where[link.source, link.target] = cell
            self.links[cell] = link
        namesakes: Counter[tuple[str, str]] = Counter()
        self._callers: list[tuple[Environment, tuple[int, ...]]] = []
        self.crowds: set[int] = set()  # the cells that hold a bag of any number of waiting calls
        for environment in system.all(Environment):
            namesakes[label := (environment.target, environment.name)] += 1
            caller = ("caller", *label, namesakes[label])
            if environment.waiting is ANY:
                call_cells: tuple[int, ...] = (self._add((*caller, "any"), Bag()),)
                self.crowds.update(call_cells)
            else:
                call_cells = tuple(self._add((*caller, k), None) for k in range(environment.waiting))
            self._callers.append((environment, call_cells))
            for key in (id(environment), environment):  # equal environments are separate callers all the same
                self.where[key] = self.where.get(key, ()) + call_cells
        self.requests: list[tuple[Environment, list[Offer]]] = []
        self.sources = list(self._sources(system))

    def world(self, cells: Cells) -> World:
        return World(self.where, cells)

    def _add(self, address: Address, value: object) -> int:
        self.addresses.append(address)
        self.start.append(value)
        return len(self.start) - 1

    def _sources(self, system: System) -> Iterator[Source]:
        for name, instance in system.instances.items():
            yield from self._own_sources(name, instance.table)
        for environment, call_cells in self._callers:
            budget, when = self._cell_of(environment.budget), environment.when
            request = partial(Offer, Cause.REQUEST, environment.name, environment.target, call_cells=call_cells)
            self.requests.append((environment, offers := [request(each, budget=budget) for each in environment.events]))
            for offer in offers:
                yield partial(self._if_allowed, offer, when and partial(_about, when, offer.event))
        for cell, address in enumerate(self.addresses):
            if address[0] == "caller":
                yield partial(self._crowd_wakes if cell in self.crowds else self._wakes, cell, address[2], address[1])
        for cell, link in self.links.items():
            yield partial(self._traffic, cell, link)
            if isinstance(link, Channel) and (link.lose or link.duplicate):
                yield partial(self._mishaps, cell, link)
        for crash in system.all(Crash):
            budget = self._cell_of(crash.budget)
            offer = Offer(Cause.CRASH, "", ", ".join(crash.targets), Crashed(), budget=budget, crash=crash)
            yield partial(self._if_allowed, offer, crash.when)

    def _own_sources(self, name: str, table: Table[Any]) -> Iterator[Source]:
        alike: dict[Hashable, list[Row[Any]]] = defaultdict(list)
        rows = [(row, _likeness(row, type(table.initial))) for row in table.rows if Own in row.event]
        for row, likeness in rows:
            alike[likeness].append(row)
        for row, likeness in rows:
            if len(group := alike[likeness]) < self.many_rows:
                yield partial(self._if_allowed, Offer(Cause.OWN, name, name, Own(row.name)), None)
            elif row is group[0]:
                by_phase = defaultdict(list)
                for each in group:
                    offer = Offer(Cause.OWN, name, name, Own(each.name))
                    for phase in table.expand(each.source):
                        by_phase[phase._name_].append((each, offer))
                yield partial(_own_offers, self.where[name], by_phase)

    def _cell_of(self, budget: Budget | None) -> int | None:
        return None if budget is None or budget.size is None else self.where[budget.name]

    def _if_allowed(self, offer: Offer, when: Callable[[World], bool] | None, cells: Cells) -> Sequence[Offer]:
        if offer.budget is not None and not cells[offer.budget]:
            return ()
        return (offer,) if when is None or verdict_of(when(self.world(cells)), "a `when` of the environment") else ()

    def _wakes(self, cell: int, sender: str, target: str, cells: Cells) -> Sequence[Offer]:
        pending = cells[cell]
        return [Offer(Cause.WAKE, sender, target, e, (cell,), pending) for e in pending.waits] if pending else ()

    def _crowd_wakes(self, cell: int, sender: str, target: str, cells: Cells) -> Sequence[Offer]:
        calls = _distinct(cells[cell])
        return [Offer(Cause.WAKE, sender, target, e, (cell,), call, at) for at, call in calls for e in call.waits]

    def _traffic(self, cell: int, link: Link, cells: Cells) -> Sequence[Offer]:
        offers, blocked = [], False
        for at, pending in _distinct(cells[cell]):
            if pending.answer:
                offers.append(Offer(Cause.ANSWER, link.target, link.source, pending.answer, (cell,), pending, at))
            elif pending.waits:
                offers += [Offer(Cause.WAKE, link.source, link.target, e, (cell,), pending, at) for e in pending.waits]
            elif not blocked:
                offers.append(Offer(Cause.DELIVER, link.source, link.target, pending.event, (cell,), pending, at))
                blocked = isinstance(link, Channel) and link.ordered and not pending.straggling
        return offers

    def _mishaps(self, cell: int, link: Channel, cells: Cells) -> Sequence[Offer]:
        def affords(budget: Budget | None) -> bool:
            return budget is not None and cells[self.where[budget.name]] != 0

        may_lose, may_duplicate = affords(link.lose), affords(link.duplicate)
        lose, duplicate = self._cell_of(link.lose), self._cell_of(link.duplicate)
        offers = []
        for at, pending in _distinct(cells[cell] if may_lose or may_duplicate else ()):
            offer = partial(Offer, call_cells=(cell,), pending=pending, position=at)
            if may_lose and pending.awaited:
                timeout = Timeout(link.target, pending.event)
                offers.append(offer(Cause.TIMEOUT, link.target, link.source, timeout, budget=lose))
            elif may_lose and not pending.waits:
                offers.append(offer(Cause.LOSE, link.source, link.target, pending.event, budget=lose))
            if may_duplicate and pending.in_flight:
                offers.append(offer(Cause.DUPLICATE, link.source, link.target, pending.event, budget=duplicate))
        return offers


def _likeness(row: Row[Any], state: type) -> Hashable:
    """The fields that a row's guards name, or else its own name. This is a guess, and only speed depends on it."""
    guards = (*row.when, *row.unless, *[row.choose] * callable(row.choose))
    names = {name for guard in guards for name in getattr(getattr(guard, "__code__", None), "co_names", ())}
    fields = frozenset(names.intersection(field_names(state) or ()))
    return row.name if (guards and not fields) or "getattr" in names else fields


def _own_offers(cell: int, by_phase: dict[str, list[tuple[Row[Any], Offer]]], cells: Cells) -> Sequence[Offer]:
    state = cells[cell]
    return [offer for row, offer in by_phase.get(phase_of(state)._name_, ()) if row.allows(state, offer.event)]


def _distinct(queue: tuple[Pending, ...]) -> Iterator[tuple[int, Pending]]:
    """What is in a link, with its position. Of like messages in a bag one will do, since each leaves the same bag."""
    for at, pending in enumerate(queue):
        if not (at and type(queue) is Bag and pending == queue[at - 1] and exact(pending) == exact(queue[at - 1])):
            yield at, pending


def _about(when: Callable[[World, Any], bool], event: object, world: World) -> bool:
    return when(world, event)
