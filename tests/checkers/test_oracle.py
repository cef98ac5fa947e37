"""The search and the interpreter against an oracle that shares no code with them."""

import pytest
from attrs import evolve

from fsm import Monitor, Reply, Shared, Timeout, View
from tests.checkers.comparing import assert_met, compare_all, explored, searched
from tests.checkers.oracle_steps import Meaning
from tests.checkers.random_declarations import declared_system
from tests.checkers.random_models import FORMS, model_system, symmetric_model
from tests.checkers.random_systems import widened_system

RUNS = [form.__name__ for form in FORMS]


def both_verdicts(*names):
    return [f"{name} {word}" for name in names for word in ("found", "not found")]


@pytest.mark.parametrize("count", [6, pytest.param(30, marks=pytest.mark.slow)])
def test_they_agree(count):
    assert compare_all(widened_system, range(count), 150)["compared"] >= count // 3


@pytest.mark.parametrize("count", [4, pytest.param(60, marks=pytest.mark.slow)])
def test_they_agree_on_tables_with_a_lock_and_jobs(count):
    seen = compare_all(declared_system, range(count), 600)
    assert seen["compared"] == count
    assert_met(seen, *both_verdicts("freed"))


@pytest.mark.slow
@pytest.mark.parametrize("first", [1000, 2000])
def test_they_agree_on_many_systems_with_every_kind_of_verdict(first):
    seen = compare_all(widened_system, range(first, first + 250), 600)
    assert_met(seen, *both_verdicts("state", "step", "goal", "step goal", "sent", "moves on", "no-deadlock"))
    assert_met(seen, "step untested", "moves on untested", "total", "exclusive")


def constructs(oracle):
    """Whether each was not only declared, but had something to do."""
    edges = [edge for here in oracle.edges for edge in here]
    moves = [move for edge in edges for move in edge.moves]
    tables = {name: machine.table for name, machine in oracle.machines.items()}
    rows = [(move, tables[move.instance].row(move.row)) for move in moves if move.row != "crash"]

    def varies(read):
        return len({*map(read, oracle.worlds)}) > 1

    shared = [each for each in oracle.of[Shared] if varies(lambda w, each=each: w[each])]
    return {
        "listed choice": any(row.choose and not callable(row.choose) for _, row in rows),
        "computed choice": any(callable(row.choose) for _, row in rows),
        "goto": any(row.goto and move.after.phase is not move.before.phase for move, row in rows),
        "no phase": any(not hasattr(move.after, "phase") for move in moves),
        "identity": any(move.after.me for move in moves),
        "starts": len(oracle.first) > 1,
        "initially": oracle.system.initially
        and len(oracle.first) < len(Meaning(evolve(oracle.system, initially=None)).starts()),
        "restart": any(move.row == "crash" and len(oracle.fresh(move.instance)) > 1 for move in moves),
        "shared": shared,
        "shared under two names": any(len({field for _, field in each.among}) > 1 for each in shared),
        "constraint": len(oracle.within) < len(oracle.states),
        "start beyond": oracle.first - oracle.within,
        "call": any(type(move.event) is Reply for move in moves),
        "timeout": any(type(move.event) is Timeout for move in moves),
        "direct link": any(len(edge.moves) > 1 and not edge.mishap for edge in edges),
        "network fault": any(edge.mishap and not edge.moves for edge in edges),
        "request": any(edge.moves and not edge.actor and not edge.mishap for edge in edges),
        "view": any(varies(lambda w, view=view: w[view.target].seen) for view in oracle.of[View]),
        "monitor": any(varies(lambda w, each=each: w[each]) for each in oracle.of[Monitor]),
    }


def by_construct(oracle):
    """The words of a search, and for each construct the verdicts that came with it."""
    words = [*searched(oracle)]
    kinds = {"safety": ["state", "step", "change", "refines", "refines its like"], "liveness": RUNS}
    verdicts = [
        f"{kind} {word}"
        for kind, names in kinds.items()
        for word in ("found", "not found")
        if any(f"{name} {word}" in words for name in names)
    ]
    for name, used in constructs(oracle).items():
        words += [f"construct {name}", *(f"{name}: {verdict}" for verdict in verdicts if used)]
    return words


@pytest.mark.slow
def test_they_agree_on_models():
    seen = compare_all(model_system, range(90, 102), 60, searched, explored)
    assert_met(seen, *both_verdicts("change", "refines", "refines its like", *RUNS), "counted", "change explored")


@pytest.mark.slow
def test_they_agree_on_models_with_every_construct_and_every_kind_of_verdict():
    seen = compare_all(model_system, range(60, 120), 60, by_construct, explored)
    safety = ["state", "step", "goal", "step goal", "change", "refines", "refines its like", "no-deadlock"]
    assert_met(seen, *both_verdicts(*safety, *RUNS), *(f"{name} explored" for name in safety), "no start")
    assert_met(seen, *(f"{name} untested" for name in ["refines", *RUNS]), "refines at the start")
    names = [word.removeprefix("construct ") for word in seen if word.startswith("construct ")]
    assert_met(seen, *both_verdicts(*(f"{name}: {kind}" for name in names for kind in ("safety", "liveness"))))


def test_they_agree_on_models_with_and_without_symmetry():
    assert compare_all(symmetric_model, range(10, 14), 100)["fully reduced"]


@pytest.mark.slow
def test_they_agree_on_many_more_symmetric_models():
    seen = compare_all(symmetric_model, range(10, 30), 100, searched, explored)
    assert_met(seen, *both_verdicts("state", "goal", "change", "refines", "no-deadlock"), "fully reduced")
