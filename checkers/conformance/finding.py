"""A finding as a trace, which holds what is needed to play it again; and as a result."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from os import PathLike
from typing import Any

from attrs import frozen

from checkers.conformance.binding import Binding
from checkers.conformance.history import SENTENCES, Violation
from checkers.conformance.script import Script
from checkers.core.result import Result
from checkers.core.verdicts import Scope, conclude
from fsm import FencepostError, Trace
from fsm.traces.trace import Finding, TraceStep


@frozen
class Setup:
    """How an implementation was run. `target` is empty unless it was named as `file.py:make` or `module:make`."""

    script: Script
    target: str = ""
    machine: str | None = None
    operations: tuple[str, ...] | None = None
    waive: tuple[str, ...] = ()
    cancel: bool = False
    patience: float | None = None


@frozen
class Observed(Trace):
    """A trace of real code. Its steps are the harness's, or the lines of a log; their moves are the replies."""

    conformance: Setup | None = None


def observed(
    binding: Binding, steps: Iterable[TraceStep], violation: Violation, setup: Setup | None, *about: str
) -> Observed:
    spec = binding.spec
    finding = Finding("violation", violation.name, _sentence(binding, violation.name), violation.lines)
    chosen = (dict(spec.sizes), spec.chosen_faults, spec.chosen_fixes)
    return Observed(spec.reference or spec.name, tuple(steps), finding, *chosen, about, conformance=setup)


def load(path: str | PathLike[str]) -> tuple[Trace, Setup]:
    trace = Observed.load(path)
    if (setup := trace.conformance) is None:
        raise FencepostError(f"{path} was not saved by `conform`, so it has no steps to play against an implementation")
    if not setup.script and [step.cause for step in trace.steps] != ["start"]:
        raise FencepostError(f"{path} has no steps")
    if any(not 0 <= (action.ticks or 0) <= 1000 or not 0 <= action.seconds <= 1e8 for action in setup.script):
        raise FencepostError(
            f"{path} is not a trace: a step waits for more than 1,000 ticks or 1e8 s, or for less than 0"
        )
    return trace, setup


def result(
    binding: Binding,
    names: Collection[str],
    traces: Sequence[Observed],
    doubts: Sequence[str] = (),
    fired: Collection[str] = (),
    notes: Iterable[str] = (),
    runs: int | None = None,
    **details: Any,
) -> Result:
    """The result on the properties `names`, with what the binding left out. Any doubt keeps it from passing."""
    only_gaps = bool(names) and {*names} <= {*binding.spec.chosen_fixes}  # then the table is not what was asked about
    rows = () if only_gaps else binding.table.rows
    titles = {row.name: f"{binding.name}: {row.name}" for row in rows}
    waived = [title for name, title in titles.items() if name in binding.waived]
    unfired = (row for row in rows if row.name not in fired)
    reasons = {titles[row.name]: why for row in unfired if (why := binding.out_of_reach(row))}
    notes = [*notes, *[f"left out: {', '.join(sorted(binding.left_out))}"] * bool(binding.left_out)]
    notes += [f"rows out of reach, {count}: {why}" for why, count in Counter(reasons.values()).items()]
    own, more = ((), {}) if only_gaps else binding.account()
    notes = dict.fromkeys([*([] if traces else doubts), *notes, *own, *(f"waived: {row}" for row in waived)])
    scope = Scope(binding.spec, {name: _sentence(binding, name) for name in names}, list(titles.values()))
    longest_first = sorted(traces, key=lambda trace: -len(trace.steps))
    found = {trace.finding.property: trace for trace in longest_first if trace.finding}
    decided, fired = () if traces or doubts else names, {f"{binding.name}: {name}" for name in fired}
    details = {"waived_rows": waived, "out_of_reach": reasons, **more, **details}
    return conclude(scope, found, names, decided, fired, notes, details, runs=runs)


def _sentence(binding: Binding, name: str) -> str:
    """A name that is not one of ours is that of a gap."""
    return SENTENCES.get(name) or binding.sentences.get(name) or binding.spec.system.sentences[name]
