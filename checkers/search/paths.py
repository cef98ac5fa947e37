"""Finding the way back from a state. Levels are kept, so a state needs no pointer to its parent."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from checkers.core.evidence import FAILURES, Impure, SpecCrashed, blame, witness
from checkers.search import keys as K
from checkers.search.crowds import Unreal, real_runs
from checkers.search.expander import Expander
from checkers.search.keys import Keys
from checkers.search.seen import Store
from fsm import Spec, Trace
from fsm.semantics.interpreter import Interpreter, StepClaim
from fsm.semantics.steps import State, Step
from fsm.values import exact

_BATCH = 1 << 18


def ways_back(
    expander: Expander, store: Store, ends: Mapping[str, tuple[int, int]], reduce: Callable[[Keys], Keys]
) -> dict[str, list[int]]:
    """For each end, a depth and a key: the keys of a shortest path to it."""
    paths = {name: [key] for name, (_, key) in ends.items()}
    for depth in reversed(range(max((depth for depth, _ in ends.values()), default=0))):
        active = [path for name, path in paths.items() if ends[name][0] > depth]
        only = store.only_state(depth)
        wanted = {path[-1] for path in active}
        parents = _parents(expander, store, depth, wanted, reduce) if only is None else dict.fromkeys(wanted, only)
        for path in active:
            path.append(parents[path[-1]])
    return {name: path[::-1] for name, path in paths.items()}


def _parents(
    expander: Expander, store: Store, depth: int, wanted: set[int], reduce: Callable[[Keys], Keys]
) -> dict[int, int]:
    """A step changes few bits, so try the states of the level that are nearest first."""
    parents: dict[int, int] = {}
    for nearest, farthest in ((0, 3), (3, 6), (6, 12), (12, None)):
        for batch in store.level(depth, _BATCH):
            targets = K.from_ints(left := sorted(wanted - parents.keys()), expander.codec.words)
            batch = K.widen(batch, len(targets))
            distance = np.min(
                [np.bitwise_count(batch ^ key[:, None]).sum(axis=0, dtype=np.uint16) for key in targets.T], axis=0
            )
            near = K.pick(batch, (distance > nearest) & (distance <= farthest) if farthest else distance >= 0)
            for at in range(0, near.shape[1], 1 << 13):
                edges = expander.edges(near[:, at : at + (1 << 13)])
                reached = K.widen(reduce(edges.targets), len(targets))
                for key, column in zip(left, K.widen(targets, len(reached)).T, strict=True):
                    if (hits := np.flatnonzero((reached == column[:, None]).all(axis=0))).size:
                        parents.setdefault(key, K.to_ints(near[:, [at + edges.sources[hits[0]]]])[0])
                if len(parents) == len(wanted):
                    return parents
    raise Impure("a row")


def trace_through(spec: Spec, expander: Expander, states: Sequence[State], name: str) -> Trace:
    """The trace of a path that a search has found to the named property, replayed by the plain interpreter."""
    interpreter = Interpreter(spec.system)

    def told(steps: list[Step]) -> Trace:
        return witness(spec, states[0], _ending(interpreter, states[0], steps, name), name)

    if not interpreter.crowds:
        return told(steps_through(interpreter, states))
    for run in real_runs(spec, expander.interpreter, states):
        with suppress(*FAILURES):  # it may take a call that is not really there, or the absence of one that is
            return told(run)
    raise Unreal(name, name)


def crash_after(spec: Spec, expander: Expander, states: Sequence[State], error: BaseException) -> Exception:
    """The error to report if the spec's own code raised at the end of a path."""
    if not (crowds := expander.interpreter.crowds):
        return SpecCrashed(spec, steps_through(Interpreter(spec.system), states), error, states[0])
    for run in real_runs(spec, expander.interpreter, states):
        # With the same kinds of call waiting, the same code runs.
        if not run or all({*map(exact, run[-1][cell])} == {*map(exact, states[-1][cell])} for cell in crowds):
            return SpecCrashed(spec, run, error, states[0])
    return Unreal(None, f"an error ({blame(error).splitlines()[0]})")


def steps_through(
    interpreter: Interpreter, states: Sequence[tuple[Any, ...]], accept: Callable[[int, Step], bool] | None = None
) -> list[Step]:
    """The interpreter's own steps from each of these states to the next."""
    steps: list[Step] = []
    for n, state in enumerate(states[1:]):
        wanted = exact(state)
        options: Iterable[Step] = interpreter.steps(steps[-1].after if steps else states[0])
        options = [step for step in options if exact(step.after) == wanted and (accept is None or accept(n, step))]
        if not options:
            raise Impure("a row")
        steps.append(min(options, key=lambda step: step.offer.cause.is_mishap))
    return steps


def _ending(interpreter: Interpreter, start: State, steps: list[Step], name: str) -> list[Step]:
    """The steps, and for a property of steps one more, which shows it."""
    claims: list[StepClaim] = [*interpreter.step_claims, *interpreter.change_claims]
    claim = next(
        (claim for claim in claims if claim.name == name and claim not in interpreter.found_at_start(start)), None
    )
    options = interpreter.steps(steps[-1].after if steps else start) if claim else []
    return steps + [step for step in options if claim in interpreter.found_in_step(step)][:1]
