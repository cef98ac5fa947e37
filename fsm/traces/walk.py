"""Walking a spec one chosen step at a time: for scenario tests, and for people."""

from collections.abc import Callable
from typing import Any

from fsm.errors import FencepostError
from fsm.parts import Instance, World, name_of
from fsm.rows import ANY
from fsm.semantics.interpreter import Interpreter
from fsm.semantics.steps import Cause, State, Step
from fsm.specification import Spec, as_spec
from fsm.system import System
from fsm.traces.fitting import Fit, fits, shows, starts_like
from fsm.traces.recording import record, record_step
from fsm.traces.trace import Trace, chosen, headline
from fsm.values import exact


class Misfit(FencepostError):
    """The step that was asked for is not possible here, or several are."""


class Walk:
    """A position in a spec, and the steps that led there. It begins in the first initial state that suits `start`."""

    def __init__(self, spec: Spec | System, start: Callable[[World], bool] | None = None) -> None:
        self.spec = as_spec(spec)
        self.interpreter = Interpreter(self.spec.system)
        self.steps: list[Step] = []
        suitable = (each for each in self.interpreter.starts if start is None or start(self.interpreter.world(each)))
        if (first := next(suitable, None)) is None:
            raise Misfit("no initial state suits `start`")
        self.start = first

    @property
    def state(self) -> State:
        return self.steps[-1].after if self.steps else self.start

    @property
    def world(self) -> World:
        return self.interpreter.world(self.state)

    @property
    def enabled(self) -> list[Step]:
        return self.interpreter.steps(self.state)

    @property
    def violated(self) -> list[str]:
        """The always-properties, known gaps among them, that the walk has broken so far."""
        found = self.interpreter.found_along(self.start, self.steps)
        return [name for name in found if name not in self.spec.system.goal_names]

    def take(
        self,
        row: str | None = None,
        *,
        event: object = None,
        call: object = None,
        by: Instance[Any] | str | None = None,
        cause: Cause | None = None,
        choice: object = ANY,
    ) -> Step:
        """Take the one enabled step that fits all that is given. `event` and `call` may be values or classes."""

        def suits(wanted: object, value: object) -> bool:
            return wanted is None or wanted == value or wanted is type(value)

        enabled = self.enabled
        matches = {
            (exact(step.after), step.rows, exact(step.reply)): step
            for step in reversed(enabled)
            if (row is None or row in step.rows)
            and suits(event, step.offer.event)
            and suits(call, step.offer.pending.event if step.offer.pending else step.offer.event)
            and (by is None or name_of(by) == step.offer.instance)
            and cause in (None, step.offer.cause, step.offer.cause.offered)
            and (choice is ANY or exact(choice) in (exact(move.choice) for move in step.moves))
        }
        if len(matches) != 1:
            shown = [record_step(self.interpreter, step) for step in matches.values() or enabled]
            options = "".join(f"\n  {headline(s)}  {[move.row + chosen(move) for move in s.moves]}" for s in shown)
            problem = "several steps fit" if matches else "no step fits; these are enabled"
            raise Misfit(f"step {len(self.steps) + 1}: {problem}:{options}")
        self.steps += matches.values()
        return self.steps[-1]

    def follow(self, trace: Trace, prefer: Callable[[list[Step]], object] | None = None) -> None:
        """Take the steps of a trace. Each must have the same cause and event, and fire the same rows.

        If several runs fit, it takes the closest that shows the trace's finding, or that `prefer` accepts.
        A walk that has taken no step begins where the trace does.
        """
        interpreter, count = self.interpreter, 0
        runs = first = [*map(Fit, [self.state] if self.steps else starts_like(interpreter, trace))]
        if not runs:
            raise Misfit("the trace no longer fits: the spec cannot start as it does")
        try:
            for runs in fits(interpreter, first, trace):  # noqa: B007
                count += 1
            if len(runs) > 1 and count == len(trace.steps):
                runs.sort(key=lambda run: not (shows(interpreter, run, trace) or (prefer and prefer(run.steps))))
        finally:
            self.steps += runs[0].steps
            self.start = self.steps[0].origin if self.steps else runs[0].state
        for told in trace.steps[count:]:
            rows = ", ".join(repr(move.row) + chosen(move) for move in told.moves)
            raise Misfit(f"the trace no longer fits at step {len(self.steps) + 1}: {headline(told)} (row {rows})")

    def back(self) -> None:
        del self.steps[-1:]

    def trace(self) -> Trace:
        return record(self.spec, self.start, self.steps)
