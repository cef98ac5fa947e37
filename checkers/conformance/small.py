"""Every small run: a shallow state, two actions a few ticks apart, and calls that show what they left behind."""

import itertools
from collections.abc import Hashable, Iterator

from attrs import evolve

from checkers.conformance.plan import MAX_WAITING, Model, Place
from checkers.conformance.script import Action, Script
from fsm import Environment

GAPS = range(4)
MAX_DEPTH = 6
RACE_STATES = 200  # in which races are looked for
REPEATS = 4  # of one revealing call
REVEALING = 10  # calls in all

Run = tuple[Script, Place]  # and where it is likely to lead


def small_runs(model: Model) -> Iterator[tuple[int, Script | None]]:
    """The runs from the states that are so many steps deep, shallowest first. None marks the end of a depth.

    Most bugs are races at the end of a wait, which may lie deep. So one of each kind is played ahead of its turn.
    """
    races, played = _races(model), set()
    ahead = {1: [None, *GAPS[:2]], 2: [*GAPS[2:]]}
    for depth, states in itertools.groupby(_states(model), key=lambda run: len(run[0])):
        early = (run for gap in ahead.get(depth, ()) for run in races[gap])
        due = (run for state in states for first in _steps(model, state) for run in _seconds(model, state, first))
        for script, place in itertools.chain(early, due):
            if (name := repr(script)) not in played:
                played.add(name)
                yield depth, (*script, *_revealing(model, place))
        yield depth, None
    yield MAX_DEPTH, None


def _races(model: Model) -> dict[int | None, list[Run]]:
    """By gap: an action that ends a wait, alone and with another on its heels."""
    firsts: dict[object, tuple[Run, Run]] = {}
    for state in itertools.islice(_states(model), RACE_STATES):
        waiters = state[1].waiters
        kind = state[1].state.phase, *(type(waiter.call.event) for waiter in waiters)
        for script, after in _steps(model, state) if len(waiters) <= MAX_WAITING else ():
            if len(after.waiters) < len(waiters):
                firsts.setdefault((kind, _gist(script[-1])), (state, (script, after)))
    races: dict[int | None, list[Run]] = {None: [first for _, first in firsts.values()]} | {gap: [] for gap in GAPS}
    for state, first in firsts.values():
        seconds = {_gist(run[0][-1]): run for run in _seconds(model, state, first) if run[0][-1].kind != "jump"}
        for run in seconds.values():
            races[run[0][-1].ticks].append(run)
    return races


def _gist(action: Action) -> Hashable:
    return action.kind, action.operation, action.which, action.ticks


def _states(model: Model) -> Iterator[Run]:
    """A run to each state, shallowest first."""
    environments = model.binding.spec.system.all(Environment)
    room = max([MAX_WAITING, *(each.waiting for each in environments if each.target == model.binding.name)])
    queue: list[Run] = [((), model.start)]
    seen = {_identity(model.start)}
    for path, place in queue:
        yield path, place
        for edge in model.edges(place) if len(path) < MAX_DEPTH else ():
            after = _identity(edge.after)
            if not edge.action.hold and len(edge.after.waiters) <= room and after not in seen:
                seen.add(after)
                queue.append(((*path, edge.action), edge.after))


def _identity(place: Place) -> Hashable:
    return place.state, tuple(waiter.waits for waiter in place.waiters)


def _steps(model: Model, run: Run, open_calls: int = 0) -> Iterator[Run]:
    """The run with each action after it."""
    script, place = run
    edges = {repr(edge.action): edge for edge in model.edges(place) if not edge.action.hold}
    yield from (((*script, edge.action), edge.after) for edge in edges.values())
    for which in range(len(place.waiters), open_calls) if model.binding.cancels else ():
        yield (*script, Action("cancel", which=which)), place


def _seconds(model: Model, state: Run, first: Run) -> Iterator[Run]:
    # The calls that the first action starts or wakes are open for some ticks yet, and can be cancelled in them.
    open_calls = len(state[1].waiters) + {"send": 1, "cancel": -1}.get(first[0][-1].kind, 0)
    for (*script, last), after in _steps(model, first, open_calls):
        yield from (((*script, evolve(last, ticks=gap)), after) for gap in ([0] if last.kind == "jump" else GAPS))


def _revealing(model: Model, place: Place) -> Script:
    """Each request until it changes nothing more, twice over: what was lost or made up shows at the limits."""
    script: list[Action] = []
    for index in [*range(len(model.binding.requests))] * 2:
        for _ in range(REPEATS):
            if len(script) == REVEALING or not (edge := model.request(place, index)):
                break
            script.append(edge.action)
            before, place = place, edge.after
            more = len(place.waiters) - len(before.waiters)
            if more > 0 or (more == 0 and place.state == before.state):
                break
    return tuple(script)
