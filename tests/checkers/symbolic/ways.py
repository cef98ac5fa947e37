"""The ways that the symbolic search can take, forced on systems too small to need them."""

from contextlib import contextmanager

import pytest

from checkers import check
from checkers.search import symbolic
from checkers.search.symbolic import learning, space
from fsm import SpecError

EAGER = [(learning, "RUN", 1), (learning, "SWEEP_GAIN", 10**9), (learning, "MANY_SETS", 0), (space, "MIN_GARBAGE", 0)]
WAYS = {
    "by levels": [],
    "saturating": [(symbolic, "BY_LEVELS", 0), *EAGER],
    "both": [
        (symbolic, "BY_LEVELS", 12),
        (symbolic, "TURN", 1),
        (space, "SPARE_MEMBERS", 2),
        *EAGER,
    ],
}


@contextmanager
def going(way):
    with pytest.MonkeyPatch.context() as patch:
        for setting in WAYS[way]:
            patch.setattr(*setting)
        yield


def gist(result):
    """All that the two searches must agree on. Past a violation, one may have seen more rows fire."""
    verdicts = {
        o.name: (o.verdict, o.trace and (o.trace.finding.loop is not None or len(o.trace.steps)))
        for o in result.properties
    }
    covered = (result.fired, result.notes) if result.exhaustive else ()
    return result.verdict, result.exhaustive, result.states, verdicts, covered, result.to_json().keys()


def outcome(subject, **options):
    try:
        return check(subject, reduce=False, **options)
    except SpecError as error:
        return error


def assert_agree(subject, way, **options):
    """The explicit result, or its error, once the symbolic search has given the same."""
    explicit = outcome(subject, **options)
    with going(way):
        ours = outcome(subject, symbolic=True, **options)
    if isinstance(explicit, SpecError) or isinstance(ours, SpecError):
        assert type(ours) is type(explicit), (ours, explicit)
        assert not hasattr(ours, "trace") or len(ours.trace.steps) == len(explicit.trace.steps)
    elif explicit.verdict != "inconclusive" or not ours.states > options.get("max_states", ours.states):
        assert gist(ours) == gist(explicit)
        assert ours.depth == explicit.depth or (ours.depth is None and way != "by levels")
    else:
        assert ours.verdict == "inconclusive"
    return explicit
