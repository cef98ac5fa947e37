"""Every small run: a shallow state, two actions a few ticks apart, and calls that show what they left behind."""

import itertools
from collections.abc import Callable, Hashable, Iterator

from attrs import evolve

from checkers.conformance.plan import MAX_WAITING, Model, Place, Run
from checkers.conformance.script import Action, Script
from fsm.rows import phase_of

GAPS = range(4)
MAX_DEPTH = 6
RACE_STATES = 200  # in which races are looked for
MAX_TIMERS = 3  # in a row
REPEATS = 4  # of one revealing call
REVEALING = 10  # calls in all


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
    for kind, state, first in _firsts(model):
        if len(first[1].waiters) < len(state[1].waiters):
            firsts.setdefault(kind, (state, first))
    races: dict[int | None, list[Run]] = {None: [first for _, first in firsts.values()]} | {gap: [] for gap in GAPS}
    for state, first in firsts.values():
        for run in _rivals(model, state, first):
            races[run[0][-1].ticks].append(run)
    return races


def timer_races(model: Model, rings: Callable[[Script], bool]) -> Iterator[Script]:
    """An action, the code's next few timers, and an action just as the last of them rings.

    `rings` plays a script, and says whether there was a timer for each of its steps.
    """
    kinds: dict[object, tuple[Run, Run]] = {}
    for kind, state, first in _firsts(model):
        if first[0][-1].kind in ("send", "cancel"):
            kinds.setdefault((kind, len(first[1].waiters)), (state, first))
    runs = list(kinds.values())
    for count in range(1, MAX_TIMERS + 1):
        timers = (Action("timer", ticks=0),) * count
        runs = [(state, first) for state, first in runs if rings((*first[0], *timers))]
        for gap, (state, first) in itertools.product([2, 0, 1, 3], runs):  # by 2, the sleeper is at its next await
            for (*_, last), after in _rivals(model, state, first):
                if last.ticks == gap:
                    yield *first[0], *timers, last, *_revealing(model, after)


def _firsts(model: Model) -> Iterator[tuple[object, Run, Run]]:
    """Each action from the states with few waiters, and what tells it from others of its kind."""
    filled = (run for runs in model.bursts.values() for run in runs or ())
    for state in itertools.chain(itertools.islice(_states(model), RACE_STATES), filled):
        if len(waiters := state[1].waiters) <= MAX_WAITING:
            kind = phase_of(state[1].state), *(type(waiter.call.event) for waiter in waiters)
            yield from (((kind, _gist(first[0][-1])), state, first) for first in _steps(model, state))


def _rivals(model: Model, state: Run, first: Run) -> list[Run]:
    """The first action with one call or cancellation of each kind on its heels, at each gap."""
    runs = (run for run in _seconds(model, state, first) if run[0][-1].kind in ("send", "cancel"))
    return list({_gist(run[0][-1]): run for run in runs}.values())


def _gist(action: Action) -> Hashable:
    return action.kind, action.operation, action.which, action.ticks


def _states(model: Model) -> Iterator[Run]:
    """A run to each state, shallowest first."""
    queue: list[Run] = [((), model.start)]
    seen = {_identity(model.start)}
    for path, place in queue:
        yield path, place
        for edge in model.edges(place) if len(path) < MAX_DEPTH else ():
            after = _identity(edge.after)
            if not edge.action.hold and len(edge.after.waiters) <= model.room and after not in seen:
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
        yield from (((*script, evolve(last, ticks=gap)), after) for gap in ([0] if last.seconds else GAPS))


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
