"""A property written as one function, which gives it its name, its sentence and its test."""

from collections.abc import Callable
from typing import Any, TypeVar

from fsm import Always, AlwaysStep, Instance, Move, SometimesStep, World
from fsm.properties import Property
from fsm.rows import Several

P = TypeVar("P", bound=Property)
StepTest = Callable[[Move[Any], World], bool]


class Claims:
    """Decorators for the properties of the machines `of`. `properties` has those that they have made, in order."""

    def __init__(self, *of: Instance[Any] | str) -> None:
        self.of = of
        self.properties: list[Property] = []

    def always(self, test: Callable[[World], bool]) -> Always:
        return self._add(Always, test)

    def always_step(self, on: Several[type] = ()) -> Callable[[StepTest], AlwaysStep]:
        return lambda test: self._add(AlwaysStep, test, of=self.of, on=on)

    def sometimes_step(self, on: Several[type] = ()) -> Callable[[StepTest], SometimesStep]:
        return lambda test: self._add(SometimesStep, test, of=self.of, on=on)

    def _add(self, kind: Callable[..., P], test: Callable[..., bool], **where: object) -> P:
        claim = kind(test.__name__.replace("_", "-"), " ".join((test.__doc__ or "").split()), test, **where)
        self.properties.append(claim)
        return claim
