"""Seeing one system's states as those of another, more abstract one."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cached_property
from typing import Any

from attrs import evolve

from fsm.errors import SpecError, unknown
from fsm.parts import Channel, Constraint, Environment, Link, Monitor, Pending, Shared, World, named
from fsm.properties import Refines
from fsm.semantics.steps import State, Step
from fsm.semantics.wiring import Wiring
from fsm.system import System
from fsm.values import Id, describe, exact, items_of, rename


def behaviour_of(system: System) -> System:
    """A system without what only watches it or bounds its search."""
    parts = [part for part in system.parts if not isinstance(part, Monitor | Constraint)]
    return evolve(system, parts=parts, properties=(), gaps=())


class Abstraction:
    """`steps` gives those of the `abstract` system. `moved` says whether it has yet been seen to take one."""

    def __init__(self, claim: Refines, abstract: Wiring, steps: Callable[[State], list[Step]]) -> None:
        self.claim, self.abstract, self.steps, self.moved = claim, abstract, steps, False
        self._images: dict[Hashable, tuple[State, Hashable]] = {}
        self._following: dict[Hashable, set[Hashable]] = {}
        system, where = abstract.system, abstract.where
        self._needed = {where[name]: str(name) for name in system.instances}
        self._needed |= {where[budget.name]: budget.name for budget in system.budgets if budget.size}
        self._needed |= {
            where[c.source, c.target]: f"the channel {c.source} -> {c.target}" for c in system.all(Channel)
        }

    def may_start(self, world: World) -> bool:
        return self._seen(world)[1] in self._starts

    def may_step(self, before: World, after: World) -> bool:
        (state, key), (_, target) = self._seen(before), self._seen(after)
        if key == target:
            return True
        self.moved = True
        if key not in self._following:
            self._following[key] = {_key(step.after) for step in self.steps(state)}
        return target in self._following[key]

    def image(self, world: World) -> State:
        """The abstract state that a state stands for."""
        return self._seen(world)[0]

    def _seen(self, world: World) -> tuple[State, Hashable]:
        """The image and its key. Many states have one image, so it is built once."""
        given = self.claim.mapping(world)
        pairs = given.items() if isinstance(given, Mapping) else [(next(iter(self.abstract.instances)), given)]
        parts = {_address(part): _frozen(part, value) for part, value in pairs if not isinstance(part, Monitor)}
        if (raw := (*parts, exact((*parts.values(),)))) not in self._images:
            self._images[raw] = (state := self._built(parts)), _key(state)
        return self._images[raw]

    def _built(self, parts: dict[Any, Any]) -> State:
        abstract = self.abstract
        values = dict(pair for part, value in parts.items() for pair in self._cells(part, _plain(value)))
        if missing := [name for cell, name in self._needed.items() if cell not in values]:
            raise self._mistake(f"gives no value for {missing[0]}; return a dict from the abstract parts to values")
        for variable in abstract.system.all(Shared):
            values |= self._shared(variable, values)
        return tuple(values.get(cell, start) for cell, start in enumerate(abstract.start))

    def _shared(self, variable: Shared, values: dict[int, Any]) -> dict[int, Any]:
        """The cells of a variable. If the mapping gives it a value, the machines' fields may be left at their start."""
        where, own, cells = self.abstract.where, self.abstract.where[variable.name], dict[int, Any]()
        given = [values[own]] if own in values else []
        for name, attribute in variable.among:
            copy = getattr(values[where[name]], attribute)
            if own not in values or copy != getattr(self.abstract.instances[name].table.initial, attribute):
                given.append(copy)
            cells[where[name]] = evolve(cells.get(where[name], values[where[name]]), **{attribute: given[0]})
        if len(set(map(_key, given))) > 1:
            raise self._mistake(f"gives the shared variable {variable.name} the values {describe(tuple(given))}")
        return cells | {own: given[0]}

    @cached_property
    def _starts(self) -> set[Hashable]:
        return set(map(_key, self.abstract.starts))

    def _cells(self, part: Any, value: Any) -> Iterator[tuple[int, Any]]:
        abstract = self.abstract
        if (cell := abstract.where.get(part)) is None:
            raise self._mistake("names an " + unknown("abstract part", str(part), self._needed.values()))
        if isinstance(part, Environment):
            yield from zip(cell, value, strict=True)
        elif cell in abstract.links:
            queue = [each if type(each) is Pending else Pending(each) for each in value]
            kept = getattr(abstract.links[cell], "keep", False)
            yield cell, type(abstract.start[cell])({_key(each): each for each in queue}.values() if kept else queue)
        elif instance := abstract.instances.get(part):
            if type(value) is not type(instance.initial):
                raise self._mistake(f"gives {part} {value!r}, which is not a {type(instance.initial).__name__}")
            identity, blank = instance.table.identity, instance.table.initial
            nameless = identity and getattr(value, identity) == getattr(blank, identity)
            yield cell, named(instance, value) if nameless else value
        else:
            yield cell, value

    def _mistake(self, what: str) -> SpecError:
        return SpecError(f"the mapping of {self.claim.name!r} {what}")


def _address(part: Any) -> Hashable:
    if isinstance(part, Link):
        return part.source, part.target
    return part if isinstance(part, Environment) else getattr(part, "name", part)


def _frozen(part: object, value: Any) -> object:
    """The calls of a link or an environment may come in any collection."""
    if not isinstance(part, Link | Environment):
        return value
    return tuple(value) if isinstance(value, tuple) else items_of(value)


def _key(value: object) -> Hashable:
    """As `exact`, but an Id equals its text: two systems need not agree on which names a search may exchange."""

    def loose(key: Any) -> Any:
        if type(key) is tuple and key[0] is Id:
            return str(key[1])
        return type(key)(map(loose, key)) if type(key) in (tuple, frozenset) else key

    return loose(exact(value))  # type: ignore[no-any-return]


def _plain(value: Any) -> Any:
    """Rebuilt, so that a search that watches what is read sees all of it read here, and none of it later."""
    return rename(value, {})
