"""Holding the checkers against the oracle on one system. Each comparison gives words for what it met."""

import re
from collections import Counter
from itertools import permutations
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from attrs import evolve

from checkers import check, explore, replay
from checkers.search import engine
from checkers.search.expander import Expander
from fsm import Constraint, SpecError
from fsm.properties import DEADLOCK, Liveness
from fsm.semantics.interpreter import Interpreter
from fsm.specification import as_spec
from fsm.values import exact
from tests.checkers.oracle import Oracle, TooLarge
from tests.checkers.oracle_runs import Runs
from tests.checkers.oracle_steps import Refused
from tests.checkers.oracle_traces import is_counterexample, shows

REFUSALS = "is total|is exclusive|no state can start|no initial state is within"


def compare_all(make, seeds, limit, *comparisons):
    """Counts the words. Systems with more states than the `limit` are left out."""
    seen = Counter()
    for seed in seeds:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(engine, "NARROW", [0, 48, 400][seed % 3])
            if seed % 4 == 1:  # so that even a small system takes many batches, and threads
                patch.setattr(engine, "BATCH", 8)
                patch.setattr("checkers.search.liveness._BATCH", 8)
            if seed % 5 < 2:  # the ways that only large systems take
                patch.setattr(Interpreter, "many_rows", 1)
                patch.setattr(Expander, "_worth_a_tree", lambda *_: False)
            try:
                seen.update(_compare(make(seed), limit, comparisons or [searched]))
            except Exception as error:
                error.add_note(f"{make.__name__}({seed})")
                raise
    return seen


def assert_met(seen, *words):
    missed = [word for word in words if not seen[word]]
    assert not missed, f"no system gave {missed}"


def _compare(system, limit, comparisons):
    try:
        oracle = Oracle(system, limit)
    except TooLarge:
        return []
    except Refused as error:
        with pytest.raises(SpecError, match=REFUSALS):
            check(system, only="goal")
        return [str(error)]
    return {"compared", *(word for comparison in comparisons for word in comparison(oracle))}


def reachable(system):
    interpreter = Interpreter(system)
    states, seen = list(interpreter.starts), set(map(exact, interpreter.starts))
    for state in states:
        for after in (step.after for step in interpreter.steps(state)):
            if (key := exact(after)) not in seen:
                seen.add(key)
                states.append(after)
    return list(map(interpreter.world, states))


def searched(oracle):
    yield from counted(oracle)
    yield from safety(oracle)
    yield from liveness(oracle)


def counted(oracle):
    system, worlds = oracle.system, reachable(oracle.system)
    ours, theirs = ({tuple(repr(w[name]) for name in oracle.names) for w in each} for each in (worlds, oracle.worlds))
    assert ours == theirs
    whole = check(system, only="goal", reduce=False)
    moves = [move for edges in oracle.edges for edge in edges for move in edge.moves if move.row != "crash"]
    assert set(whole.fired) == {f"{oracle.machines[move.instance].table.name}: {move.row}" for move in moves}
    assert whole.states == sum(all(each.test(w) for each in system.all(Constraint)) for w in worlds)
    # The two keep waiting calls and copies in different ways, if their order can matter.
    ordered = any(getattr(link, "ordered", False) for link in oracle.links.values())
    if not ordered and sum(each.waiting for each in oracle.callers.values()) < 2:
        assert (whole.states, len(worlds), whole.depth) == (len(oracle.within), len(oracle.states), oracle.depths[-1])
        yield "counted"
    if system.symmetric:
        reduced = check(system, only="goal")
        assert classes(oracle) <= reduced.states <= whole.states
        assert reduced.fired == whole.fired
        yield from ["fully reduced"] * (classes(oracle) == reduced.states < whole.states)


def classes(oracle):
    """How many states are left, if those that differ only in the symmetric names are one."""
    (group,) = oracle.system.symmetric

    def renamed(state, order):
        texts = map(repr, zip(state, oracle.key(state), strict=True))
        return tuple(sorted(re.sub("|".join(group), lambda name: order[group.index(name[0])], text) for text in texts))

    return len({min(renamed(oracle.states[n], order) for order in permutations(group)) for n in oracle.within})


def _safety_claims(system):
    return {claim.name: claim for claim in system.claims if not isinstance(claim, Liveness)} | {DEADLOCK: None}


def _idle(result, name):
    return sum("claims nothing" in line and f" {name} " in line for line in result.warnings)


def safety(oracle):
    """Each claim is checked alone, since one violation ends a search."""
    system = oracle.system
    for name, claim in _safety_claims(system).items():
        distance = oracle.distance(claim)
        for reduce in [False, True][: 1 + bool(system.symmetric)]:
            result = check(system, only=name, reduce=reduce)
            trace = result[name].trace
            assert (trace and len(trace.steps)) == distance, name
            assert result.verdict == ("holds" if bool(trace) == (name in system.goal_names) else "violated"), name
            if trace:
                assert shows(oracle, trace, claim), name
                assert_replays(system, result[name])
            else:
                assert _idle(result, name) == oracle.is_idle(claim), name
        yield from [f"{name} at the start"] * (distance == 0)
        yield f"{name} {'found' if trace else 'untested' if _idle(result, name) else 'not found'}"


def liveness(oracle):
    system = oracle.system
    claims = [claim for claim in system.claims if isinstance(claim, Liveness)]
    result = check(system, only=[claim.name for claim in claims]) if claims else None
    for claim in claims:
        runs, outcome, idle = Runs(oracle, claim), result[claim.name], _idle(result, claim.name)
        assert outcome.verdict == ("holds" if runs.holds() else "violated"), claim.name
        if outcome.trace:
            assert is_counterexample(runs, outcome.trace), claim.name
            assert_replays(system, outcome)
        else:
            assert idle == runs.idle_cases(), claim.name
        yield f"{claim.name} {'found' if outcome.trace else 'untested' if idle else 'not found'}"


def explored(oracle):
    """One violation ends the runs, so the second round has only the claims that hold, and the last that does not."""
    system, claims = oracle.system, _safety_claims(oracle.system)
    broken = [c for c in claims.values() if c and c.name not in system.goal_names and oracle.distance(c) is not None]
    rest = [claim for claim in system.claims if claim not in broken] + sorted(broken, key=oracle.distance)[-1:]
    for each in system, evolve(system, properties=rest, finished=lambda w: True):
        for outcome in explore(each, examples=2).properties:
            assert outcome.trace or outcome.verdict != "violated", outcome.name
            if outcome.trace:
                assert shows(oracle, outcome.trace, claims[outcome.name]), outcome.name
                assert_replays(each, outcome)
                yield f"{outcome.name} explored"


def assert_replays(system, outcome):
    with TemporaryDirectory() as folder:
        outcome.trace.save(path := Path(folder, "trace.json"))
        again = replay(path, as_spec(system))[outcome.name]
    assert again.verdict == outcome.verdict, outcome.name
    assert again.trace.finding.loop == outcome.trace.finding.loop, outcome.name
    assert len(again.trace.steps) == len(outcome.trace.steps), outcome.name
