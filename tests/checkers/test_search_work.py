"""How much work the search does on specs that are small in states and large in something else."""

from enum import Enum
from itertools import count

import pytest
from attrs import evolve, frozen

from checkers import check, mutate
from checkers.core.evidence import Impure, SpecCrashed
from checkers.core.watch import Watched
from checkers.search.expander import Expander
from checkers.search.symmetry import NotSymmetric, Symmetry
from fsm import ANY, Always, Instance, Own, Row, SpecError, State, System, Table
from fsm.semantics.interpreter import Interpreter

Light = Enum("Light", "OFF ON")


@frozen
class Count:
    n: int = 0


@pytest.fixture
def calls_of(monkeypatch):
    def counted(owner, name):
        calls, function = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: calls.append(name) or function(*arguments))
        return calls

    return counted


def up(state, event):
    return evolve(state, n=state.n + 1)


def ladder(rungs):
    rows = [Row(f"from {k}", Own, when=lambda s, e, k=k: s.n == k, then=up) for k in range(rungs)]
    return Instance("ladder", Table("ladder", Count(), rows, final=ANY))


def counters(machines, limit):
    table = Table("counter", Count(), [Row("up", Own, when=lambda s, e: s.n < limit, then=up)], final=ANY)
    return [Instance(f"counter{n}", table) for n in range(machines)]


def lights(machines):
    table = Table("light", State(Light.OFF), [Row("on", Own, Light.OFF, Light.ON)], final=ANY)
    return [Instance(f"light{n}", table) for n in range(machines)]


@pytest.mark.parametrize("others", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_of_many_own_rows_only_those_that_may_fire_are_taken(others, calls_of):
    taken = calls_of(Interpreter, "take")
    result = check(System([ladder(40), *counters(others, 4)]))
    assert (result.states, result.unfired) == (41 * 5**others, ())
    assert len(taken) < 40 * (5 + 10 * others)


def test_of_many_own_rows_only_those_of_the_phase_are_taken(calls_of):
    phases, taken = list(Enum("Stage", [f"S{n}" for n in range(41)])), calls_of(Interpreter, "take")
    rows = [Row(f"from {k}", Own, phases[k], phases[k + 1]) for k in range(40)]
    assert check(System([Instance("m", Table("t", State(phases[0]), rows, final=ANY))])).states == 41
    assert len(taken) < 40 * 5


@pytest.mark.slow
def test_rows_that_share_a_source_are_mutated_as_any_others(monkeypatch):
    machine = ladder(2)
    system = System([machine], [Always("low", "", lambda w: w[machine].n <= 2)])
    apart = mutate(system).to_json()
    monkeypatch.setattr("fsm.semantics.layout.Layout.many_rows", 1)
    together = mutate(system).to_json()
    assert (together["caught"], together["survivors"]) == (apart["caught"], apart["survivors"])


def test_small_levels_need_no_trees_however_many_sources_there_are(calls_of):
    batches = calls_of(Expander, "visit")
    idle = counters(50, 0)
    assert check(System([ladder(10), *idle])).states == 11
    assert len(batches) == 1  # to confirm purity


def test_the_audit_of_a_symmetry_takes_few_batches_and_renamings_on_each_level(calls_of, monkeypatch):
    monkeypatch.setattr("checkers.search.symmetry.PROVED_UP_TO", 0)
    batches, renamings = calls_of(Expander, "edges"), calls_of(Symmetry, "_renamed")
    group = lights(16)
    assert check(System(group, symmetric=[group])).states == 17
    assert len(batches) <= 17 * 4 + 1 and len(renamings) <= 17 * 5


@pytest.mark.slow
@pytest.mark.parametrize("odd", range(5))
def test_a_sampled_audit_moves_each_id_into_the_place_of_each_other(odd, monkeypatch):
    monkeypatch.setattr("checkers.search.symmetry.PROVED_UP_TO", 0)
    group = lights(5)
    not_alone = Always("p", "", lambda w: [m for m in group if w[m].phase is Light.ON] != [group[odd]])
    try:
        assert check(System(group, [not_alone], symmetric=[group])).verdict == "violated"
    except NotSymmetric as error:
        assert "tells them apart" in str(error)


@pytest.mark.slow
class TestAPropertyThatReadsEverything:
    @pytest.fixture(autouse=True)
    def early(self, monkeypatch):
        monkeypatch.setattr("checkers.search.expander.PROBED", 32)

    def checked(self, test):
        group = counters(8, 1)
        return check(System(group, [Always("p", "", lambda w: test(tuple([w[m].n for m in group])))]))

    # Halfway through the search, and among the last of its level.
    LATE = (0, 0, 0, 0, 1, 1, 1, 1)

    def test_judges_every_state_and_watches_few(self, calls_of):
        judged, watched = set(), calls_of(Watched, "__init__")
        result = self.checked(lambda ns: judged.add(ns) is None)
        assert result.states == len(judged) == 256
        assert len(watched) < 256 + 64 + 64  # with the second opinions, now and at the end

    def test_is_broken_by_a_shortest_trace(self):
        assert len(self.checked(lambda ns: ns != self.LATE).trace.steps) == 4

    def test_may_not_raise(self):
        with pytest.raises(SpecCrashed, match="after these 4 steps"):
            self.checked(lambda ns: 1 / (ns != self.LATE) > 0)

    def test_may_not_depend_on_the_order_of_a_set(self):
        late = self.LATE
        with pytest.raises(SpecError, match="order of a set"):
            self.checked(lambda ns: ns != late or next(iter({1, 2})) == 1)

    def test_is_asked_twice(self, monkeypatch):
        monkeypatch.setattr(Expander, "_worth_a_tree", lambda *_: False)
        turns = count()
        with pytest.raises(Impure):
            self.checked(lambda ns: sum(ns) != 4 or next(turns) != 1)
