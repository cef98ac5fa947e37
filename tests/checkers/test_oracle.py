"""The search and the interpreter against an oracle that shares no code with them."""

from collections import Counter

import pytest

from checkers import check, replay
from checkers.search import engine
from fsm import AlwaysStep, LeadsTo, SpecError
from fsm.semantics.interpreter import Interpreter
from fsm.specification import as_spec
from fsm.values import exact
from tests.checkers.oracle import Oracle, Refused, TooLarge
from tests.checkers.random_declarations import declared_system
from tests.checkers.random_systems import widened_system


def reachable(system):
    interpreter = Interpreter(system)
    states, seen = [interpreter.initial], {exact(interpreter.initial)}
    for state in states:
        for after in (step.after for step in interpreter.steps(state)):
            if (key := exact(after)) not in seen:
                seen.add(key)
                states.append(after)
    return list(map(interpreter.world, states))


def compare(system, limit):
    """Gives words for what was compared."""
    try:
        oracle = Oracle(system, limit)
    except TooLarge:
        return []
    except Refused as error:
        with pytest.raises(SpecError, match=r"is total|is exclusive"):
            check(system, only="goal")
        return [str(error)]
    worlds = reachable(system)
    ours, theirs = ({tuple(repr(w[name]) for name in oracle.names) for w in each} for each in (worlds, oracle.states))
    assert ours == theirs
    whole = check(system, only="goal")
    moves = [move for edges in oracle.edges for edge in edges for move in edge.moves if move.row != "crash"]
    assert (whole.states, set(whole.fired)) == (len(worlds), {f"{move.instance}: {move.row}" for move in moves})
    seen = ["compared"]
    for name, claim in [*((claim.name, claim) for claim in system.claims), ("no-deadlock", None)]:
        result = whole if name == "goal" else check(system, only=name)
        trace, idle = result[name].trace, sum("claims nothing" in line for line in result.warnings)
        if isinstance(claim, LeadsTo):
            assert (result[name].verdict == "holds") == oracle.leads_to(claim), name
            assert trace or idle == sum(not triggered for triggered, _ in oracle.cases(claim))
        else:
            assert (trace and len(trace.steps)) == oracle.distance(claim), name
            assert idle == (isinstance(claim, AlwaysStep) and not oracle.judged(claim))
        if trace:
            assert replay(trace, as_spec(system))[name].trace.finding.property == name
        seen.append(f"{name} {'untested' if idle else 'found' if trace else 'not found'}")
    return seen


def compare_all(seeds, limit, monkeypatch, make=widened_system):
    seen = Counter()
    for seed in seeds:
        monkeypatch.setattr(engine, "NARROW", [0, 48, 400][seed % 3])
        try:
            seen.update(compare(make(seed), limit))
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
    return seen


@pytest.mark.parametrize("count", [6, pytest.param(30, marks=pytest.mark.slow)])
def test_they_agree(count, monkeypatch):
    assert compare_all(range(count), 150, monkeypatch)["compared"] >= count // 3


@pytest.mark.parametrize("count", [4, pytest.param(60, marks=pytest.mark.slow)])
def test_they_agree_on_tables_with_a_lock_and_jobs(count, monkeypatch):
    seen = compare_all(range(count), 600, monkeypatch, declared_system)
    assert seen["compared"] == count
    assert seen["freed found"] and seen["freed not found"]


@pytest.mark.slow
@pytest.mark.parametrize("first", [1000, 2000])
def test_they_agree_on_many_systems_with_every_kind_of_verdict(first, monkeypatch):
    seen = compare_all(range(first, first + 250), 600, monkeypatch)
    names = ["state", "step", "goal", "step goal", "sent", "moves on", "no-deadlock"]
    wanted = [f"{name} {word}" for name in names for word in ("found", "not found")]
    assert [
        word for word in [*wanted, "step untested", "moves on untested", "total", "exclusive"] if not seen[word]
    ] == []
