"""The trainer: the environment that tells a controller what to do next."""

from collections.abc import Callable, Iterable
from typing import Any

from attrs import frozen

from fsm import Budget, Environment, Id, Instance, Monitor, Move, World
from specs.checkpoint.controller.state import Controller, Phase
from specs.checkpoint.controller.table import FREE
from specs.checkpoint.participant.events import Request, Resume


def takes_new_id(move: Move[Controller]) -> bool:
    return isinstance(move.event, Request) and type(move.event) is not Resume and move.before.phase in FREE


@frozen
class Trainer:
    """It never speaks out of turn, and uses each of `ids` once, in order. `used` counts them, even across a crash."""

    controller: Instance[Controller]
    ids: list[Id]

    @property
    def used(self) -> Monitor[int]:
        return Monitor("ids used", 0, lambda used, _: used + 1, of=self.controller, when=takes_new_id)

    def begins(self, *requests: Callable[[Id], Any], once: Monitor[Any] | None = None) -> Environment:
        """Make any of these requests under the next id, `once` that monitor has seen something."""

        def is_next(world: World, request: Request) -> bool:
            free = world[self.controller].phase in FREE and (once is None or bool(world[once]))
            return free and world["ids used"] == self.ids.index(Id(request.checkpoint_id))

        events = [request(each) for each in self.ids for request in requests]
        return Environment(self.controller, events, name="trainer", when=is_next)

    def asks(self, request: Callable[[Id], Any], phases: Iterable[Phase], budget: Budget | None = None) -> Environment:
        """In these phases, make the request under the id that was used last."""
        phases = tuple(phases)

        def is_due(world: World, event: Request) -> bool:
            due = world[self.controller].phase in phases
            return due and world["ids used"] == self.ids.index(Id(event.checkpoint_id)) + 1

        return Environment(self.controller, map(request, self.ids), name="trainer", when=is_due, budget=budget)

    def tells(self, event: object, phases: Iterable[Phase], budget: Budget | None = None) -> Environment:
        """In these phases, send an event that names no id."""
        phases = tuple(phases)

        def is_due(world: World, _: object) -> bool:
            return world[self.controller].phase in phases

        return Environment(self.controller, event, name="trainer", when=is_due, budget=budget)
