"""`mutate`, against checking each mutant from scratch."""

import json
from collections import Counter

import pytest
from attrs import evolve

import fsm
from checkers import check, load, mutate, mutation
from checkers.mutation import bench
from checkers.mutation.bench import Bench, Fate
from checkers.mutation.mutants import mutants_of
from checkers.search import engine
from fsm import (
    Always,
    AlwaysStep,
    Environment,
    FencepostError,
    Instance,
    Own,
    Row,
    Sometimes,
    SpecError,
    Survivor,
    System,
)
from fsm.semantics.interpreter import Interpreter
from fsm.specification import as_spec
from fsm.values import exact
from tests.checkers.random_systems import widened_system
from tests.checkers.small import A, Add, B, Go, Stop, add, machine
from tests.checkers.terminal import fencepost


def has_room(state, event):
    return state.n < 2


def is_natural(state, event):
    return state.n >= 0


TILL = machine(
    "till",
    Row("add", Add, A, when=(has_room, is_natural), then=add, reply="ok", send=Go()),
    Row("refuse", Add, reply="no"),
    Row("close", Stop, A, B),
    commands=Go,
)
BOUNDED = Always("bounded", "", lambda w: w[TILL].n <= 2)
FILLS = Sometimes("fills", "", lambda w: w[TILL].n == 2)
HONEST = AlwaysStep("honest", "", lambda m, w: (m.reply == "ok") == (m.after.n > m.before.n), on=Add)
SURVIVORS = [
    ("add", "drop output Go"),
    ("refuse", "drop the row"),
    ("close", "drop the row"),
    ("close", "stay in the phase"),
    ("close", "go to c"),
]


def till(*properties, events=(Add(), Stop()), **options):  # noqa: B008
    return System([TILL, Environment(TILL, events)], properties, **options)


@fsm.spec()
def bare():
    return till(BOUNDED, FILLS, HONEST)


excused = evolve(bare, survivors=tuple(Survivor(TILL.table, *each, "Nobody minds.") for each in SURVIVORS))


@fsm.spec()
def adding():
    return till(BOUNDED, FILLS, HONEST, events=Add(), shares_tables=True)


@fsm.spec()
def closing():
    return till(Sometimes("closes", "", lambda w: w[TILL].phase is B), events=Stop(), shares_tables=True)


def pairs(mutants):
    return [(each.row, each.change) for each in mutants]


def test_each_kind_of_mutant_is_made():
    assert pairs(mutants_of([TILL.table]))[:12] == [
        *(("add", change) for change in ["drop the row", "drop guard has_room", "negate guard has_room"]),
        *(("add", change) for change in ["drop guard is_natural", "negate guard is_natural", "drop effect add"]),
        *(("add", change) for change in ["drop output Go", "reply 'no'", "swap with the next row"]),
        *(("refuse", change) for change in ["drop the row", "reply 'ok'"]),
        ("close", "drop the row"),
    ]


@pytest.mark.parametrize("cores", [1, 2])
def test_survivors_are_listed_and_what_changes_no_step_is_left_out(cores, monkeypatch):
    monkeypatch.setattr(mutation, "cores", lambda: cores)
    seen = []
    score = mutate(bare, progress=lambda *counts: seen.append(counts))
    assert (pairs(score.survivors), pairs(score.unchanged)) == (SURVIVORS, [("add", "drop guard is_natural")])
    assert (score.mutants, score.caught, seen[-1]) == (13, 8, (14, 14))


def test_the_command_fails_on_a_survivor_with_no_reason():
    status, out, _ = fencepost("mutate", f"{__file__}:bare", "--json", "--row", "refuse")
    document = json.loads(out)
    assert (status, document["mutants"], document["caught"]) == (1, 2, 1)
    assert document["survivors"][0].items() >= {"table": "till", "row": "refuse", "reason": None}.items()
    status, out, _ = fencepost("mutate", f"{__file__}:excused", "--deletions")
    assert status == 0 and "Nobody minds." in out and "1 of 3 deletions" in out


@pytest.mark.parametrize(
    ("survivor", "message"),
    [
        (("till", "add", "drop effect add"), "is caught, so remove its reason"),
        (("till", "add", "drop effect ad"), "did you mean 'drop effect add'"),
        (("till", "ad", "drop the row"), "unknown row 'ad'"),
        (("til", "add", "drop the row"), "unknown table 'til'"),
    ],
)
def test_a_reason_that_fits_no_survivor_is_an_error(survivor, message):
    with pytest.raises(SpecError, match=message):
        mutate(evolve(bare, survivors=(Survivor(*survivor, "Stale."),)))


def test_a_spec_that_shares_its_table_is_helped_by_the_others():
    score = mutate(adding)
    assert (score.specs, pairs(score.survivors)) == (("adding", "closing"), SURVIVORS[:2])


def test_a_spec_that_does_not_hold_is_refused():
    with pytest.raises(FencepostError, match=r"(?s)must hold before it is mutated.*VIOLATED"):
        mutate(till(Always("empty", "", lambda w: w[TILL].n == 0)))


def test_a_row_that_never_fires_survives_and_a_mutant_that_never_ends_is_not_caught():
    counter = machine("m", Row("count", Own, when=has_room, then=add), Row("dead", Own, B, A))
    survivors = {(each.row, each.change): each for each in mutate(System([counter])).survivors}
    assert survivors["count", "drop guard has_room"].cut_short and not survivors["dead", "drop the row"].cut_short


def test_nor_is_one_whose_effect_never_returns(monkeypatch):
    def spin(state, event):
        while state.n > 0:
            pass
        return add(state, event)

    monkeypatch.setattr(bench, "MORE_SECONDS", 0.1)
    monkeypatch.setattr(bench, "SLACK", 1)
    counter = machine("m", Row("count", Own, when=lambda s, e: s.n == 0, then=spin))
    assert [each.change for each in mutate(System([counter])).survivors if each.cut_short] == ["drop guard 1"]


def test_a_reason_does_not_reach_another_table_of_the_same_name():
    other = machine("till", Row("refuse", Add, reply="never"))
    score = mutate([excused, fsm.Spec("other", lambda: System([other]))], rows="refuse", deletions=True)
    assert [each.reason for each in score.survivors] == ["Nobody minds.", None]


def test_ctrl_c_is_no_pass():
    def interrupt(done, total):
        if done == 2:
            raise KeyboardInterrupt

    score = mutate(excused, progress=interrupt)
    assert (score.verdict, score.untried) == ("inconclusive", 12)


def behaviour(system):
    interpreter = Interpreter(system)
    states, graph = [interpreter.initial], {}
    for state in states:
        if exact(state) not in graph:
            steps = interpreter.steps(state)
            graph[exact(state)] = {(exact(s.after), *((m.reply, m.sent, m.waits) for m in s.moves)) for s in steps}
            states += [step.after for step in steps]
    return graph


def compare(seed):
    """The fates of a random system's mutants, which must be what a new search of each gives."""
    system = widened_system(seed)
    try:
        if check(system, only="goal", max_states=80).states > 80:
            return []
        system = evolve(system, properties=[each for each in system.properties if check(system, only=each.name).holds])
        bench = Bench(as_spec(system))
    except FencepostError:
        return []
    fates, original = [], behaviour(system)
    for mutant in mutants_of(system.tables):
        parts = [evolve(p, table=mutant.apply(p.table)) if isinstance(p, Instance) else p for p in system.parts]
        if (fate := bench.fate(mutant)) is Fate.UNCHANGED:
            assert behaviour(evolve(system, parts=parts)) == original, (seed, mutant.row, mutant.change)
        elif fate is not Fate.CUT_SHORT:
            try:
                holds = check(evolve(system, parts=parts)).holds
            except SpecError:
                holds = False
            assert holds == (fate is Fate.SURVIVED), (seed, mutant.row, mutant.change)
        fates.append(fate)
    return fates


@pytest.mark.slow
def test_reusing_answers_changes_no_fate(monkeypatch):
    monkeypatch.setattr(mutation.bench, "MORE_STATES", 300)
    monkeypatch.setattr(mutation.bench, "MORE_DEPTH", 0)
    fates = Counter()
    for seed in range(40):
        monkeypatch.setattr(engine, "NARROW", [0, 48][seed % 2])
        fates.update(compare(seed))
    assert min(fates[fate] for fate in (Fate.UNCHANGED, Fate.SURVIVED, Fate.CAUGHT)) > 30, fates


def test_deleting_the_only_row_for_a_message_leaves_its_sender_with_nowhere_to_send():
    score = mutate(load("classic.alternating_bit"), deletions=True)
    assert (score.caught, score.mutants) == (3, 5), str(score)  # the two that take a message, and "resend"
