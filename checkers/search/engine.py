"""Breadth-first search, a level at a time."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from time import monotonic

import numpy as np

from checkers.core.evidence import Impure
from checkers.core.verdicts import fatal, settled
from checkers.search import keys as K
from checkers.search.expander import SECOND_OPINIONS, Expander, Raised, is_asked_twice
from checkers.search.growth import Growth
from checkers.search.keys import Keys
from checkers.search.limits import CutShort, MemoryLimit
from checkers.search.paths import crash_after, trace_through, ways_back
from checkers.search.seen import Store
from checkers.search.symmetry import AUDITED, PROVED_UP_TO, NotSymmetric, Symmetry
from fsm import Spec, Trace
from fsm.semantics.steps import State, Step

BATCH = 1 << 16  # states expanded at a time
PAUSES = 0.005  # seconds between looks at the limits
NARROW = 48  # below this many pairs of a state and a source, NumPy costs more than it saves
FEW_SOURCES = 8  # more count as this many, since NumPy too must be called for each

Progress = Callable[[int, int], None]  # of the states seen and the depth


class Search:
    def __init__(
        self, spec: Spec, expander: Expander, symmetry: Symmetry | None, store: Store, pool: Executor | None
    ) -> None:
        self.spec, self.expander, self.symmetry, self.store = spec, expander, symmetry, store
        self._pool = pool
        self.states, self.depth, self.complete = 1, 0, False
        self.beyond = 0  # the states that were met outside the constraint, which `states` does not count
        self.found_at: dict[str, int] = {}
        self.growth = Growth(expander.codec)
        self._narrow_visits = 0
        self._early_visits: list[tuple[int, State, dict[int, Step]]] = []

    def run(
        self,
        memory: MemoryLimit,
        max_states: int | None,
        max_depth: int | None = None,
        progress: Progress | None = None,
    ) -> None:
        """Search to the end, or through the first level that shows a violation. A limit raises CutShort."""
        due = 0.0

        def pause() -> None:
            nonlocal due
            if monotonic() >= due:
                memory.check()
                if max_depth is None:
                    self.growth.watch(self.depth)
                if progress:
                    progress(self.states, self.depth)
                due = monotonic() + PAUSES

        self.expander.pause = pause
        try:
            self._run(max_states, max_depth, pause)
        finally:
            self.expander.pause = lambda: None

    def _run(self, max_states: int | None, max_depth: int | None, pause: Callable[[], None]) -> None:
        expander, stoppers = self.expander, fatal(self.spec.system)
        widest = 0 if self.symmetry else NARROW // min(FEW_SOURCES, len(expander.interpreter.sources) or 1)
        # Freeing one large block tells the C allocator to keep such blocks, instead of faulting each array in anew.
        np.empty(6 << 20, np.uint8)
        starts = K.to_ints(self.symmetry.reduce(K.from_ints(expander.starts))) if self.symmetry else expander.starts
        narrow = {key: expander.starts[key] for key in self.store.close_narrow_level(dict.fromkeys(starts))}
        self.states = size = len(narrow)
        expander.judge_starts()
        self._leave_out(0)

        while True:
            if max_states is not None and self.states > max_states:
                raise CutShort(f"it passed the limit of {max_states:,} states")
            if max_depth is not None and self.depth > max_depth:
                raise CutShort(f"it passed the limit of {max_depth:,} levels")
            if size <= widest:
                pause()
                narrow = self._narrow_level(narrow or self._decode_level())
                size = len(narrow)
            else:
                size, narrow = self._wide_level(size, pause), {}
            self.states += size
            if len(expander.found) > len(self.found_at):
                self.found_at = dict.fromkeys(expander.found, self.depth) | self.found_at
            if size and expander.found and settled(stoppers, expander.found, self.states, self.spec):
                try:
                    self._leave_out(self.depth + 1)
                except Raised:  # in a state that comes after the violation, which it must not hide
                    expander.forget()
                return
            if not size:
                expander.confirm_purity()
                for visit in self._early_visits:
                    self._visit_again(*visit)
                self.complete = True
                return
            self.depth += 1
            self._leave_out(self.depth)

    def _leave_out(self, depth: int) -> None:
        for batch in self.store.level(depth, BATCH) if self.expander.interpreter.constraints else ():
            outside = int((~self.expander.within(batch)).sum())
            self.states, self.beyond = self.states - outside, self.beyond + outside

    def liveness(self, memory: MemoryLimit) -> Iterator[tuple[str, Trace | None]]:
        """Each property of runs with its counterexample, if the search came to its end with nothing broken."""
        if self.expander.live and self.complete and fatal(self.spec.system).isdisjoint(self.expander.found):
            from checkers.search.liveness import check_liveness

            states = K.as_set(K.join([*self.batches(1 << 20)]))
            yield from check_liveness(self.spec, self.expander, states, memory)

    def growing(self) -> list[str]:
        """What may have kept the search from ending."""
        return self.growth.lines(self.depth)

    def batches(self, size: int) -> Iterator[Keys]:
        """All the states so far."""
        return (batch for depth in range(self.depth + 1) for batch in self.store.level(depth, size))

    def traces(self, names: Iterable[str]) -> dict[str, Trace]:
        """A shortest trace for each of these, which were broken or reached, replayed by the plain interpreter."""
        ends = {name: (self.found_at.get(name, self.depth), self.expander.found[name]) for name in names}
        try:
            return {name: trace_through(self.spec, self.expander, states, name) for name, states in self._paths(ends)}
        except Impure:
            if self.symmetry:
                why = "a trace does not hold under other names (or a function is not pure)"
                raise NotSymmetric(self.symmetry.ids, why) from None
            raise

    def crashed(self, raised: Raised) -> Exception:
        """The error to report for an exception in the spec's own code."""
        self.expander.forget()
        error = raised.__cause__
        assert error is not None
        key = K.from_ints([raised.key])
        for depth in reversed(range(self.depth + 1)):
            if any(K.locate(K.as_set(batch.copy()), K.seal(key))[0] >= 0 for batch in self.store.level(depth, 1 << 20)):
                ((_, states),) = self._paths({"": (depth, raised.key)})
                return crash_after(self.spec, self.expander, states, error)
        assert self.symmetry  # whose audit is the only visitor of states outside the levels
        return NotSymmetric(self.symmetry.ids, f"only some of them raise {error!r}")

    def _paths(self, ends: dict[str, tuple[int, int]]) -> Iterator[tuple[str, list[State]]]:
        symmetry = self.symmetry
        reduce = symmetry.reduce if symmetry else lambda keys: keys
        for name, keys in ways_back(self.expander, self.store, ends, reduce).items():
            yield name, symmetry.real_states(keys) if symmetry else [self.expander.codec.decode(key) for key in keys]

    def _decode_level(self) -> dict[int, State]:
        keys = [key for batch in self.store.level(self.depth, BATCH) for key in K.to_ints(batch)]
        return {key: self.expander.codec.decode(key) for key in keys}

    def _narrow_level(self, level: dict[int, State]) -> dict[int, State]:
        following: dict[int, Step] = {}
        for key, state in level.items():
            steps = self.expander.visit_one(key, state)
            self._narrow_visits += 1
            if self._narrow_visits <= SECOND_OPINIONS:
                self._early_visits.append((key, state, steps))
            if is_asked_twice(self._narrow_visits):
                self._visit_again(key, state, steps)
            following |= steps
        return {key: following[key].after for key in self.store.close_narrow_level(following)}

    def _visit_again(self, key: int, state: State, steps: dict[int, Step]) -> None:
        found, again = len(self.expander.found), self.expander.visit_one(key, state)
        if odd := [step for target, step in (steps | again).items() if (target in steps) != (target in again)]:
            raise Impure(f"row {odd[0].rows[0]!r} of {odd[0].offer.instance}" if odd[0].rows else "a `when`")
        if len(self.expander.found) > found:
            raise Impure(f"property {[*self.expander.found][-1]!r}")

    def _wide_level(self, size: int, pause: Callable[[], None]) -> int:
        expander, symmetry = self.expander, self.symmetry
        expander.taught = [] if symmetry else None
        stride = 1 if symmetry and symmetry.proved and size <= PROVED_UP_TO else -(-size // AUDITED)
        sample = []

        def batches() -> Iterator[Keys]:
            for batch in self.store.level(self.depth, BATCH):
                pause()
                if symmetry:
                    sample.append(batch[:, ::stride])
                yield batch

        pool = self._pool if size > BATCH else None
        for keys in expander.visit(batches(), lambda edges: K.as_set(edges.targets), pool):
            self.store.offer(K.as_set(symmetry.reduce(K.unseal(keys))) if symmetry else keys)
        if symmetry:
            taught = np.array(expander.taught or [], np.int32).reshape(-1, len(expander.slots.places))
            expander.taught = None
            audited = K.unseal(K.as_set(K.join([*sample, expander.codec.keys(taught.T)])))
            for at in range(0, audited.shape[1], BATCH):
                symmetry.audit(audited[:, at : at + BATCH], whole_level=stride == 1)
        return self.store.close_level()
