"""Properties of runs, on systems that are just a graph with a named row for each edge."""

from copy import copy
from enum import Enum
from itertools import combinations

import pytest
from attrs import evolve
from hypothesis import given, settings
from hypothesis import strategies as st

from checkers import check, replay
from fsm import (
    ANY,
    Always,
    Channel,
    Constraint,
    Eventually,
    Gap,
    Instance,
    LeadsTo,
    Own,
    Row,
    State,
    Strong,
    System,
    Table,
    Weak,
    change,
)
from fsm.properties import Liveness
from fsm.specification import as_spec
from tests.checkers.comparing import assert_met, compare_all, liveness
from tests.checkers.oracle import Oracle
from tests.checkers.oracle_runs import Runs
from tests.checkers.random_models import FORMS, Count, graph_system
from tests.checkers.random_systems import Poke

Node = Enum("Node", {f"N{n}": n for n in range(5)})


def graph(edges, trigger, goal, fair=()):
    rows = [Row(f"e{n}", Own, Node(a), Node(b)) for n, (a, b) in enumerate(edges)]
    machine = Instance("m", Table("m", State(Node(0)), rows, final=ANY))
    fairness = [kind(machine, *(f"e{n}" for n in group)) for kind, group in fair]
    tests = [lambda world, nodes=nodes: world[machine].phase.value in nodes for nodes in (trigger, goal)]
    return System([machine], [LeadsTo("live", "It gets there.", *tests, fair=fairness)])


def reach(starts, edges):
    seen = set(starts)
    while more := {b for a, b in edges if a in seen} - seen:
        seen |= more
    return seen


def is_fair(edges, fair, nodes, taken):
    for kind, group in fair:
        real = {n for n in group if edges[n][0] != edges[n][1]}
        enabled = [any(edges[n][0] == node for n in real) for node in nodes]
        if not real & taken and (any(enabled) if kind is Strong else all(enabled)):
            return False
    return True


def oracle(edges, trigger, goal, fair):
    """Try every set of nodes as the one that a run stays in for ever."""
    avoiding = [(a, b) for a, b in edges if a not in goal and b not in goal]
    owing = reach(reach({0}, edges) & trigger - goal, avoiding)
    for nodes in (set(each) for size in range(1, 6) for each in combinations(owing, size)):
        inside = {n for n, (a, b) in enumerate(edges) if a in nodes and b in nodes}
        connected = all(reach({node}, [edges[n] for n in inside]) == nodes for node in nodes)
        if connected and is_fair(edges, fair, nodes, inside):
            return "violated"
    return "holds"


@st.composite
def problems(draw):
    node = st.integers(0, 4)
    edges = [(0, 1), *draw(st.lists(st.tuples(node, node), min_size=3, max_size=9))]
    groups = st.sets(st.integers(0, len(edges) - 1), min_size=1, max_size=3)
    fair = draw(st.lists(st.tuples(st.sampled_from([Weak, Strong]), groups), max_size=4))
    fair += [(Weak, set(range(len(edges))))] * draw(st.integers(0, 3).map(bool))
    return edges, draw(st.sets(node, min_size=1)), draw(st.sets(st.integers(1, 4), max_size=2)), fair


@pytest.mark.slow
@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(problems())
def test_verdicts_match_brute_force_and_each_loop_is_a_real_fair_cycle(problem):
    edges, trigger, goal, fair = problem
    system = graph(*problem)
    result = check(system)
    assert result.verdict == oracle(*problem)
    if result.trace:
        taken, loop = [int(step.moves[0].row[1:]) for step in result.trace.steps], result.trace.finding.loop
        nodes = [0, *(edges[n][1] for n in taken)]
        assert [edges[n][0] for n in taken] == nodes[:-1]
        assert nodes[loop] == nodes[-1]
        assert is_fair(edges, fair, set(nodes[loop:]), set(taken[loop:]))
        assert any(nodes[at] in trigger and goal.isdisjoint(nodes[at:]) for at in range(loop + 1))
        assert replay(result.trace, as_spec(system)).verdict == "violated"


@pytest.mark.slow
@settings(max_examples=250, derandomize=True, deadline=None, database=None)
@given(problems())
def test_they_match_on_many_more_graphs(problem):
    test_verdicts_match_brute_force_and_each_loop_is_a_real_fair_cycle.hypothesis.inner_test(problem)


def like(fair, kind=None, who=None, rows=None, each_choice=True):
    who = who or (fair.instances if fair.together else fair.instance)
    return (kind or type(fair))(who, *(rows or fair.rows), each_choice=each_choice and fair.each_choice)


def deciding(oracle):
    """The options without which a claim would have another verdict. Only there do they put a search to the test."""
    parts = [part for part in oracle.system.parts if not isinstance(part, Constraint)]
    unbounded, one_start = Oracle(evolve(oracle.system, parts=parts), 40), copy(oracle)
    one_start.first = {0}
    for claim in (each for each in oracle.system.claims if isinstance(each, Liveness)):

        def with_fairness(change, claim=claim):
            return oracle, evolve(claim, fair=[new for each in claim.fair for new in change(each)])

        others = {
            "fairness": with_fairness(lambda f: []),
            "strength": with_fairness(lambda f: [like(f, kind=Weak)]),
            "group": with_fairness(lambda f: [like(f, who=who) for who in f.instances]),
            "each choice": with_fairness(lambda f: [like(f, each_choice=False)]),
            "machine's row": with_fairness(lambda f: [like(f, rows=[row.split(": ")[-1] for row in f.rows])]),
            "each": (oracle, evolve(claim, each=None)),
            "constraint": (unbounded, claim),
            "starts": (one_start, claim),
        }
        for assumed in claim.assuming:
            rest = [each for each in claim.assuming if each is not assumed]
            others[f"assuming {type(assumed).__name__}"] = oracle, evolve(claim, assuming=rest)
        holds = Runs(oracle, claim).holds()
        yield from (f"{option} decides" for option, other in others.items() if Runs(*other).holds() != holds)


@pytest.mark.slow
def test_every_form_of_claim_matches_the_oracle():
    seen = compare_all(graph_system, range(40), 40, liveness)
    assert_met(seen, *(f"{form.__name__} {word}" for form in FORMS for word in ("found", "not found", "untested")))


@pytest.mark.slow
def test_so_does_every_option_where_it_decides_the_verdict():
    seen = compare_all(graph_system, range(450, 600), 40, liveness, deciding)
    options = ["fairness", "strength", "group", "each choice", "machine's row", "each"]
    options += ["constraint", "starts", *(f"assuming {form.__name__}" for form in [Always, *FORMS])]
    assert_met(seen, *(f"{option} decides" for option in options))


@pytest.mark.parametrize(("who", "verdict"), [("q", "holds"), (["q"], "violated")])
def test_one_message_satisfies_a_group_while_another_starves(who, verdict):
    p = Table("p", Count(), [Row("send", Own, send=[Poke(0), Poke(1)])])
    q = Table("q", Count(), [Row("take", Poke, then=lambda s, e: Count(2 if e.n else 1 - s.n % 2))])
    taken = Eventually("taken", "", lambda w: w["q"].n == 2, fair=[Weak("p"), Weak(who)])
    system = System([Instance("p", p), Instance("q", q), Channel("p", "q", keep=True)], [taken])
    assert check(system)["taken"].verdict == verdict
    assert Runs(Oracle(system, 10), taken).holds() == (verdict == "holds")


FLICKER = [(0, 1), (1, 0), (1, 2)]


def test_a_step_that_is_only_sometimes_possible_needs_strong_fairness():
    assert check(graph(FLICKER, {0}, {2}, [(Weak, {0, 1}), (Strong, {2})])).holds
    story = str(check(graph(FLICKER, {0}, {2}, [(Weak, {0, 1}), (Weak, {2})])).trace)
    assert "repeat for ever" in story
    assert 'starved: m, row "e2"' in story
    assert "assumed: weak fairness for m: e2" in story


def test_a_cycle_off_the_main_path_is_found():
    trace = check(graph([(0, 1), (0, 2), (2, 3), (3, 4), (4, 3)], {0}, {1}, [(Weak, range(5))])).trace
    assert [step.moves[0].row for step in trace.steps[trace.finding.loop :]] == ["e3", "e4"]


def test_a_step_that_changes_nothing_satisfies_no_fairness():
    assert check(graph([(0, 0), (0, 1)], {0}, {1}, [(Weak, {0, 1})])).holds


def test_without_fairness_a_run_may_simply_stop():
    assert "may stop for ever" in str(check(graph([(0, 1)], {0}, {1})).trace)


def test_a_trigger_that_never_holds_is_a_warning():
    assert "never holds" in str(check(graph([(0, 1)], {3}, {1})))
    assert "never holds" not in str(check(graph([(0, 1)], {0}, {1}, [(Weak, {0})])))


def interrupt(states, depth):
    raise KeyboardInterrupt


@pytest.mark.parametrize("limit", [{"max_states": 2}, {"max_memory": 1}, {"progress": interrupt}])
def test_a_search_cut_short_leaves_liveness_inconclusive(limit):
    result = check(graph(FLICKER, {0}, {2}, [(Weak, {0, 1}), (Strong, {2})]), **limit)
    assert (result.verdict, result["live"].verdict, result.exhaustive) == ("inconclusive", "inconclusive", False)


def test_an_interrupt_during_the_search_for_cycles_is_inconclusive(monkeypatch):
    monkeypatch.setattr("checkers.search.liveness.find_lasso", lambda *arguments: interrupt(0, 0))
    result = check(graph(FLICKER, {0}, {2}, [(Weak, {0, 1}), (Strong, {2})]))
    assert (result.verdict, result["live"].verdict, result["no-deadlock"].verdict) == (
        "inconclusive",
        "inconclusive",
        "holds",
    )


def test_a_liveness_gap_is_listed_and_its_fix_is_checked():
    broken = graph([(0, 1), (1, 0)], {0}, {2}, [(Weak, {0, 1})])
    gap = Gap(broken.properties[0], "It circles.", "Leave.", change(broken.tables[0], "e1", to=Node(2)))
    spec = as_spec(System(broken.parts, gaps=[gap]))
    assert (check(spec).verdict, check(spec)["live"].verdict) == ("holds", "known-gap")
    assert check(spec.with_fix("live"))["live"].verdict == "holds"
