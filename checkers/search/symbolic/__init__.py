"""The symbolic search. It holds sets of states as decision diagrams, and learns the steps from the interpreter.

It begins by levels, as the explicit search does. Past a million states it lets each machine in turn run as far as it
can, which reaches all the states far sooner. Only a shortest trace needs more levels after that.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from time import monotonic

from checkers.core.evidence import Impure
from checkers.core.verdicts import fatal, settled
from checkers.search.engine import Progress, Search
from checkers.search.expander import TELLS_STAND_INS, Raised
from checkers.search.limits import CutShort, MemoryLimit
from checkers.search.paths import crash_after, trace_through
from checkers.search.symbolic.graph import Graph
from checkers.search.symbolic.questions import Label, Mark
from checkers.search.symbolic.space import WHOLE, Held, States
from fsm import Trace
from fsm.semantics.steps import State

PAUSES = 0.05  # seconds between looks at the limits
TURN = 32  # steps that one machine takes in a row, so that one which never stops hides nothing
BY_LEVELS = 1_000_000  # states
CONFIRMED = 64  # states on which the diagrams are held against the plain interpreter
BYTES_PER_STATE = 200  # that a check of liveness needs at the least


class SymbolicSearch:
    """It is used as the `explicit` search is, to which it leaves the properties of runs."""

    def __init__(self, explicit: Search) -> None:
        self._explicit, self._spec, self._expander = explicit, explicit.spec, explicit.expander
        self._stoppers = fatal(self._spec.system)
        self.states, self.beyond, self.complete = 1, 0, False
        self.depth: int | None = 0  # None unless the states were counted by levels
        self._levels: list[Held] = []  # those of their states that are within the constraint; the last has them all
        self._paths: dict[str, list[State]] = {}
        self._crash: list[State] = []
        self._steps = 0  # in place of the depth, to tell what keeps growing
        self._seen: set[Label] = set()  # in any state, though the levels may not have come to it

    def run(self, memory: MemoryLimit, max_states: int | None, progress: Progress | None = None) -> None:
        """Search to the end, or through the first level that shows a violation. A limit raises CutShort."""
        due, self._max_states, self._progress = 0.0, max_states, progress
        self._graph = Graph(self._expander, memory.room())
        self._space, self._seen = self._graph.space, self._graph.learner.seen

        def pause() -> None:
            nonlocal due
            if monotonic() >= due:
                self._space.tidy()
                memory.check()
                self._explicit.growth.watch(self._steps)
                if progress:
                    progress(self.states, len(self._levels) - 1)
                due = monotonic() + PAUSES

        self._pause = self._expander.pause = pause
        try:
            self._run()
        finally:
            self._expander.pause = lambda: None

    def traces(self, names: Iterable[str]) -> dict[str, Trace]:
        return {
            name: trace_through(self._spec, self._expander, self._paths[name], name)
            for name in names
            if name in self._paths
        }

    def crashed(self, raised: Raised) -> Exception:
        assert raised.__cause__ is not None
        if self.complete:
            return self._explicit.crashed(raised)
        return crash_after(
            self._spec, self._expander, self._crash or [self._expander.starts[raised.key]], raised.__cause__
        )

    def growing(self) -> list[str]:
        """What may have kept the search from ending, and what it knew of but had no trace for."""
        unlocated = sorted(name for name in self._stoppers - self._paths.keys() if name in self._seen)
        hints = [f"{name} seems to be violated, but there is no trace yet" for name in unlocated]
        return self._explicit.growth.lines(self._steps) + hints

    def liveness(self, memory: MemoryLimit) -> Iterator[tuple[str, Trace | None]]:
        if self._expander.live and self.complete and self._stoppers.isdisjoint(self._expander.found):
            del self._graph, self._space, self._levels[:]
            if BYTES_PER_STATE * self.states > memory.room():
                raise CutShort("liveness needs the explicit search, for which there are too many states")
            self._explicit.run(memory, None, progress=self._progress)
            yield from self._explicit.liveness(memory)

    def _run(self) -> None:
        expander, space = self._expander, self._space
        starts = [self._codes(state) for state in expander.starts.values()]
        expander.judge_starts()
        self._paths = {name: [expander.starts[key]] for name, key in expander.found.items()}
        self._levels = [space.hold(space.some(map(space.state, starts)))]
        self._starts = self._passed = self._levels[0]
        self._counts = 0, 0
        self._count_level()
        while self.states <= BY_LEVELS:
            if not self._level():
                return
        if reached := self._saturate():
            return self._finish(reached)
        while self._level():
            pass

    def _level(self) -> bool:
        """Judge the last level, and add the next. False if the search is over."""
        expander, graph, space, level = self._expander, self._graph, self._space, self._levels[-1]
        depth = len(self._levels) - 1
        if not graph.is_learnt:
            (self.states, self.beyond), self.depth = self._counts, depth
            if self._max_states is not None and self.states > self._max_states:
                raise CutShort(f"it passed the limit of {self._max_states:,} states")
        found = graph.findings(level, inside := graph.inside(level))
        for name, where in sorted(found.items(), key=lambda item: isinstance(item[0], str)):
            if not isinstance(name, str):
                self._crash = self._way_to(where)
                raise Raised(0) from graph.learner.error_at(name, space.pick(where))
            self._note(name, self._way_to(where))
        if not (following := graph.after(inside()) & ~self._passed()).satisfiable():
            self._confirm_purity(self._passed)
            self.depth, self.complete = depth, True
            return False
        self._passed = space.hold(self._passed() | following)
        self._levels[-1:] = inside, space.hold(following)
        self._steps = max(self._steps, depth + 1)
        self._pause()
        if graph.is_learnt:
            return True
        size = self._count_level()
        return not settled(self._stoppers, expander.found, size, self._spec)

    def _count_level(self) -> int:
        """Count the last level in. It gives the number of states before the constraint is applied to it."""
        level, (states, beyond) = self._levels[-1], self._counts
        size = self._space.count(level())
        kept = size if (inside := self._graph.inside(level)) is level else self._space.count(inside())
        self.states, self.beyond = self._counts = states + kept, beyond + size - kept
        return states + size

    def _saturate(self) -> Held | None:
        """All the states; or None as soon as there is something for the levels to find."""
        graph, space, steps = self._graph, self._space, Counter[str]()
        # From the start again, since a set that ends at some depth is far more ragged than what this builds.
        reached, judged = self._starts, space.hold(space.nothing)
        while (new := space.hold(reached() & ~judged()))().satisfiable():
            judged, inside = reached, graph.inside(new)
            graph.learn(graph.claims(), new)
            graph.learn(graph.questions.sources, inside)
            for machine in graph.machines():
                for _ in range(TURN):
                    if self._must_stop():
                        return None
                    if (more := graph.grown(machine, reached)) is None:
                        break
                    reached, steps[machine] = more, steps[machine] + 1
                    self._steps = max(self._steps, len(self._levels) + steps[machine])
                    self._pause()
            self.states, self.depth = max(self.states, space.count(graph.inside(reached)())), None
            if self._expander.deadlocks:
                graph.judge_idle(inside)
            if self._must_stop():
                return None
        self.beyond, graph.is_learnt = space.count(reached()) - self.states, True
        return reached

    def _must_stop(self) -> bool:
        too_many = self._max_states is not None and self.states > self._max_states
        return too_many or Mark.RAISED in self._seen or not self._stoppers.isdisjoint([*self._seen, *self._paths])

    def _finish(self, reached: Held) -> None:
        """Find a shortest way to each goal and known gap, from both ends."""
        graph, inside = self._graph, self._graph.inside(reached)()
        for name, where in graph.findings(reached, self._space.hold(inside)).items():
            assert isinstance(name, str)
            behind, passed = [where], where
            while name not in self._paths and not (meeting := self._levels[-1]() & behind[-1]).satisfiable():
                if behind[-1].node_count() < self._levels[-1]().node_count():
                    behind.append(graph.before(behind[-1]) & inside & ~passed)
                    passed |= behind[-1]
                    self._pause()
                elif not self._level():
                    return
            if name not in self._paths:
                way = [self._space.pick(meeting)]
                for states in reversed(behind[:-1]):
                    way.append(self._space.pick(graph.after(self._space.state(way[-1])) & states))
                self._note(name, [*self._way_to(self._space.state(way[0])), *map(self._state, way[1:])])
        self._confirm_purity(reached)
        self.complete = True

    def _way_to(self, states: States) -> list[State]:
        """A shortest path to one of these, which are in the last level."""
        way = [self._space.pick(states)]
        for level in reversed(self._levels[:-1]):
            way.append(self._space.pick(self._graph.before(self._space.state(way[-1])) & level()))
        return [*map(self._state, reversed(way))]

    def _note(self, name: str, path: list[State]) -> None:
        self._paths[name], self._expander.found[name] = path, self._expander.codec.encode(path[-1])

    def _confirm_purity(self, reached: Held) -> None:
        """Then on real states, in case a function can tell them from the stand-ins."""
        expander, graph, space = self._expander, self._graph, self._space
        graph.learner.confirm_purity()
        asked = list(dict.fromkeys(tuple(codes.items()) for _, codes, _ in graph.learner.opinions))
        known = len(expander.found)
        for codes in asked[:: len(asked) // CONFIRMED + 1]:
            picked = space.pick(reached() & space.every(space.equal(slot, WHOLE, code) for slot, code in codes))
            state = self._state(picked)
            try:
                steps = expander.visit_one(expander.codec.encode(state), state)
            except Raised as raised:
                raise Impure(TELLS_STAND_INS) from raised.__cause__
            following = [self._codes(step.after) for step in steps.values()]
            here = graph.inside(space.hold(space.state(picked)))()
            if space.some(map(space.state, following)) != graph.after(here) & ~here or len(expander.found) > known:
                raise Impure(TELLS_STAND_INS)

    def _codes(self, state: State) -> list[int]:
        codec = self._expander.codec
        return [self._space.code(n, codec.number(n, value)) for n, value in enumerate(codec.slots.split(state))]

    def _state(self, codes: list[int]) -> State:
        codec = self._expander.codec
        return codec.decode(codec.key([self._space.number(slot, code) for slot, code in enumerate(codes)]))
