"""Running a saved trace again, through the plain interpreter."""

import json
from os import PathLike
from pathlib import Path

from checkers.core.evidence import FAILURES, SpecCrashed, witness
from checkers.core.lasso import lasso_witness
from checkers.core.loading import built, spec_of
from checkers.core.result import Result
from checkers.core.verdicts import Scope, conclude
from fsm import Cause, FencepostError, Misfit, Spec, System, Trace, Walk
from fsm.errors import unknown
from fsm.properties import DEADLOCK, Liveness
from fsm.semantics.steps import State, Step


def replay(trace: Trace | str | PathLike[str], spec: Spec | System | None = None) -> Result:
    """Violated if the trace's finding recurs, or any other property breaks. Raises Misfit if the trace no longer fits.

    Give a `spec` to replay on that one, instead of the one that the trace names. A file that `conform` saved is
    played against the implementation that it names.
    """
    if not isinstance(trace, Trace):
        path, trace = trace, Trace.load(trace)
        if json.loads(Path(path).read_bytes()).get("conformance"):
            from checkers.conformance import rerun  # It is slow to import.

            return rerun(path)
    if any(step.cause not in {cause.value for cause in Cause} for step in trace.steps):
        raise FencepostError("these steps come from real code or a log, not from a spec, so no spec can replay them")
    walk = Walk(built(spec or spec_of(trace)))
    spec, finding = walk.spec, trace.finding
    sentences = spec.system.sentences
    if finding and finding.property not in sentences:
        raise Misfit(f"the trace no longer fits: {unknown('property', finding.property, sentences)}")
    try:
        walk.follow(trace, lambda steps: steps and _lasso(spec, trace, steps[0].origin, steps))
        found = _findings(walk, trace)
    except FencepostError:
        raise
    except FAILURES as error:
        raise SpecCrashed(spec, walk.steps, error, walk.start) from error
    # One run says nothing of a goal or of liveness, unless it was recorded for that. A recorded gap counts as broken.
    system, recorded = spec.system, {finding.property} if finding else set()
    silent = {*system.goal_names, *(claim.name for claim in system.claims if isinstance(claim, Liveness))}
    decided = sentences.keys() - (silent - recorded)
    scope = Scope.of(spec, rows=(), gaps={*system.gap_names} - recorded, is_sample=True)
    return conclude(scope, found, decided, decided, notes=[f"all {len(trace.steps)} steps fit"], runs=1)


def _findings(walk: Walk, trace: Trace) -> dict[str, Trace]:
    interpreter, steps = walk.interpreter, walk.steps
    lengths = interpreter.found_along(walk.start, steps)
    if interpreter.stuck(walk.state, walk.enabled):
        lengths[DEADLOCK] = len(steps)
    found = {name: witness(walk.spec, walk.start, steps[:length], name) for name, length in lengths.items()}
    if lasso := _lasso(walk.spec, trace, walk.start, steps):
        assert lasso.finding
        found[lasso.finding.property] = lasso
    return found


def _lasso(spec: Spec, trace: Trace, start: State, steps: list[Step]) -> Trace | None:
    """The trace's endless run, if these steps are one."""
    if (finding := trace.finding) and finding.loop is not None:
        for claim in spec.system.claims:
            if isinstance(claim, Liveness) and claim.name == finding.property:
                return lasso_witness(spec, start, steps, finding.loop, claim)
    return None
