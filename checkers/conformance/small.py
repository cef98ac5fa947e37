"""Every small run: a shallow state, two actions a few ticks apart, and calls that show what they left behind."""

from collections.abc import Hashable, Iterator

from attrs import evolve

from checkers.conformance.plan import MAX_WAITING, Model, Place
from checkers.conformance.script import Action, Script
from fsm import Environment

GAPS = range(4)
MAX_DEPTH = 6
REPEATS = 4  # of one revealing call
REVEALING = 10  # calls in all


def small_runs(model: Model) -> Iterator[tuple[int, Script | None]]:
    """The runs from the states that are so many steps deep, shallowest first. None marks the end of a depth."""
    environments = model.binding.spec.system.all(Environment)
    room = max([MAX_WAITING, *(each.waiting for each in environments if each.target == model.binding.name)])
    level: list[tuple[Place, Script]] = [(model.start, ())]
    seen = {_identity(model.start)}
    for depth in range(MAX_DEPTH + 1):
        deeper = []
        for place, path in level:
            yield from ((depth, (*path, *rest)) for rest in _pairs(model, place))
            for edge in model.edges(place):
                after = _identity(edge.after)
                if not edge.action.hold and len(edge.after.waiters) <= room and after not in seen:
                    seen.add(after)
                    deeper.append((edge.after, (*path, edge.action)))
        yield depth, None
        level = deeper


def _identity(place: Place) -> Hashable:
    return place.state, tuple(waiter.waits for waiter in place.waiters)


def _pairs(model: Model, place: Place) -> Iterator[Script]:
    for first, between in _steps(model, place, len(place.waiters)):
        # The calls that the first action starts or wakes are open for some ticks yet, and can be cancelled in them.
        open_calls = len(place.waiters) + {"send": 1, "cancel": -1}.get(first.kind, 0)
        for second, after in _steps(model, between, open_calls):
            revealing = _revealing(model, after)
            yield from (
                (first, evolve(second, ticks=gap), *revealing) for gap in ([0] if second.kind == "jump" else GAPS)
            )


def _steps(model: Model, place: Place, open_calls: int) -> Iterator[tuple[Action, Place]]:
    """Each action, and where it is likely to lead."""
    edges = [edge for edge in model.edges(place) if not edge.action.hold]
    yield from {repr(edge.action): (edge.action, edge.after) for edge in edges}.values()
    if model.binding.cancels:
        yield from ((Action("cancel", which=which), place) for which in range(len(place.waiters), open_calls))


def _revealing(model: Model, place: Place) -> Script:
    """Each request until it changes nothing more, twice over: what was lost or made up shows at the limits."""
    script: list[Action] = []
    for index in [*range(len(model.binding.requests))] * 2:
        for _ in range(REPEATS):
            if len(script) == REVEALING or not (edge := model.request(place, index)):
                break
            script.append(edge.action)
            before, place = place, edge.after
            if place.state == before.state and len(place.waiters) >= len(before.waiters):
                break
    return tuple(script)
