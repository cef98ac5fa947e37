"""Breadth-first search straight over the interpreter. It is slow and obvious: the fast search is held against it."""

from collections.abc import Hashable, Iterable
from typing import Any

from checkers.core.evidence import FAILURES, SpecCrashed, witness
from checkers.core.result import Result
from checkers.core.verdicts import Scope, conclude, fatal, settled, wanted
from fsm import Spec, System, Trace
from fsm.properties import DEADLOCK, Liveness
from fsm.semantics.interpreter import Interpreter
from fsm.semantics.steps import Step
from fsm.specification import as_spec
from fsm.values import exact

State = tuple[Any, ...]


def plain_check(subject: Spec | System, *, only: Iterable[str] | None = None, max_states: int | None = None) -> Result:
    """Check all but liveness, with no reduction. The search ends with the first level that shows a violation."""
    spec = as_spec(subject)
    interpreter = Interpreter(spec.system, strict=True)
    asked, stoppers = wanted(spec, only), fatal(spec.system)
    starts = {tuple(map(exact, start)): start for start in interpreter.starts}
    parents: dict[Hashable, tuple[Hashable, int] | None] = dict.fromkeys(starts)
    found: dict[str, Trace] = {}
    fired: set[tuple[str, str]] = set()

    def path(key: Hashable) -> tuple[State, list[Step]]:
        choices = []
        while parent := parents[key]:
            key, choice = parent
            choices.append(choice)
        steps: list[Step] = []
        for choice in reversed(choices):
            steps.append(interpreter.steps(steps[-1].after if steps else starts[key])[choice])
        return starts[key], steps

    def note(name: str, key: Hashable, *last: Step) -> None:
        if name in asked and name not in found:
            start, steps = path(key)
            found[name] = witness(spec, start, [*steps, *last], name)

    for key, start in starts.items():  # before any step, which would make a longer trace
        for refinement in interpreter.found_at_start(start):
            note(refinement.name, key)
    level, depth, count = list(starts.items()), -1, sum(map(interpreter.within, starts.values()))
    while level and (depth < 0 or not settled(stoppers, found, count)) and (max_states is None or count <= max_states):
        depth += 1
        following = []
        for key, state in level:
            try:
                in_state = interpreter.found_in_state(state)
                steps = interpreter.steps(state)
                in_steps = [interpreter.found_in_step(step) for step in steps]
                keys = [_key_after(key, step) for step in steps]
                stuck = interpreter.stuck(state, steps)
            except FAILURES as error:
                raise SpecCrashed(spec, path(key)[1], error, path(key)[0]) from error
            for name in [claim.name for claim in in_state] + [DEADLOCK] * stuck:
                note(name, key)
            for choice, step in enumerate(steps):
                fired.update((move.instance, move.row) for move in step.moves)
                for claim in in_steps[choice]:
                    note(claim.name, key, step)
                if keys[choice] not in parents:
                    parents[keys[choice]] = key, choice
                    following.append((keys[choice], step.after))
        level = following
        count += sum(interpreter.within(state) for _, state in level) if interpreter.constraints else len(level)
    live = {claim.name for claim in spec.system.claims if isinstance(claim, Liveness)}
    decided = [] if level else [name for name in asked if name not in live]
    rows = {f"{interpreter.instances[instance].table.name}: {row}" for instance, row in fired}
    return conclude(Scope.of(spec), found, asked, decided, rows, states=count, depth=depth)


def _key_after(key: tuple[Hashable, ...], step: Step) -> tuple[Hashable, ...]:
    cells = list(key)
    for cell, value in step.writes.items():
        cells[cell] = exact(value)
    return tuple(cells)
