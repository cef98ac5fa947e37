"""Searching a system in which any number of calls may wait, by counting like calls only up to a cap.

A count at the cap means that many or more. Every real run is then also a run of the search, so what it proves is so.
But it may wake more calls than ever came, so what it finds counts only if real callers can take the same steps.
"""

from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise

from attrs import evolve

from checkers.core.evidence import FAILURES, Impure, SpecCrashed
from checkers.core.result import Result
from checkers.core.verdicts import Scope, conclude
from checkers.core.watch import WatchingInterpreter
from fsm import Cause, Environment, Spec, System
from fsm.parts import Pending
from fsm.properties import Liveness
from fsm.semantics.interpreter import Interpreter
from fsm.semantics.steps import State, Step
from fsm.values import Bag, exact

MAX_CAP = 4  # with k kinds of waiting call, a search may meet (cap + 1) ** k crowds


class Unreal(Exception):
    """Real callers cannot follow a path to the named property; with no name, to an error in the spec's code."""

    def __init__(self, name: str | None, what: str) -> None:
        super().__init__(what)
        self.name = name


class CappedInterpreter(WatchingInterpreter):
    def __init__(self, system: System, strict: bool, cap: int) -> None:
        super().__init__(system, strict)
        self.cap = cap

    def joined(self, crowd: Bag, call: Pending) -> Bag:
        return crowd if self._is_full(crowd, call) else super().joined(crowd, call)

    def left(self, crowd: Bag, position: int) -> list[tuple[Pending, ...]]:
        return super().left(crowd, position) + [crowd] * self._is_full(crowd, crowd[position])

    def changes_state(self, step: Step) -> bool:
        """One more call is a change, even where it is not counted."""
        return step.offer.cause is Cause.JOIN or super().changes_state(step)

    def _is_full(self, crowd: Bag, call: Pending) -> bool:
        return sum(each == call and exact(each) == exact(call) for each in crowd) >= self.cap


def real_runs(spec: Spec, capped: Interpreter, states: Sequence[State]) -> list[list[Step]]:
    """The runs with real callers that take the same steps as a path of the search, one for each end."""
    plain = Interpreter(spec.system)

    def steps_after(run: list[Step]) -> list[Step]:
        try:
            return plain.steps(run[-1].after if run else states[0])
        except FAILURES as error:  # for a call that the path has let go, but that really still waits
            raise SpecCrashed(spec, run, error, states[0]) from error

    def gist(step: Step) -> Hashable:
        rest = tuple(value for cell, value in enumerate(step.after) if cell not in plain.crowds)
        return exact((step.offer.call_cells, *((move.row, move.call, move.waits) for move in step.moves), rest))

    runs: list[list[Step]] = [[]]
    for before, after in pairwise(states):
        if not (wanted := {gist(step) for step in capped.steps(before) if exact(step.after) == exact(after)}):
            raise Impure("a row")
        options = [(run, step) for run in runs for step in steps_after(run)]
        runs = [*{exact(step.after): [*run, step] for run, step in options if gist(step) in wanted}.values()]
    return runs


def for_any_number(spec: Spec, asked: list[str], search: Callable[[list[str], int], Result]) -> Result:
    """The result of `search(names, cap)` at the lowest cap at which all that it finds is real."""
    if not spec.system.crowds:
        return search(asked, 1)
    live = [claim.name for claim in spec.system.claims if isinstance(claim, Liveness) and claim.name in asked]
    undecided = {name: f"{name} is about runs, so it needs a number for `waiting`" for name in live}
    cap, result = 1, conclude(Scope.of(spec), {}, asked, ())
    while names := [name for name in asked if name not in undecided]:
        try:
            result = _labelled(search(names, cap), spec.system, cap)
            break
        except Unreal as unreal:
            if isinstance(unreal.__context__, KeyboardInterrupt):
                return evolve(result, notes=("cut short: it was interrupted",), details={"interrupted": True})
            if cap < MAX_CAP:
                cap += 1
                continue
            why = (
                f"with like calls counted up to {cap}, the search finds {unreal}, but by steps that real callers "
                "cannot take; give `waiting` a number to decide it"
            )
            undecided |= dict.fromkeys([unreal.name] if unreal.name else names, why)
    if not undecided:
        return result
    return evolve(
        result,
        verdict="inconclusive" if result.holds else result.verdict,
        exhaustive=False,
        properties=tuple(evolve(o, verdict="inconclusive") if o.name in undecided else o for o in result.properties),
        notes=(*dict.fromkeys(undecided.values()), *result.notes),
    )


def _labelled(result: Result, system: System, cap: int) -> Result:
    def calls(environments: list[Environment]) -> list[str]:
        kinds = (f"{type(event).__name__} from {each.name}" for each in environments for event in each.events)
        return list(dict.fromkeys(kinds))

    limited = calls([each for each in system.all(Environment) if each not in system.crowds])
    notes = [f"`waiting` still limits {', '.join(limited)}"] * bool(limited)
    notes.append(
        f"{cap} or more like waiting calls count as one state, "
        "so a row may count as fired, or a claim as tested, where real callers never get"
    )
    details = {**result.details, "any_waiting": calls(system.crowds), "limited_waiting": limited}
    return evolve(result, notes=(*notes * (result.verdict != "violated"), *result.notes), details=details)
