"""Rows that choose a value or a phase, and states with no phases."""

import itertools

import pytest
from attrs import evolve, frozen

import fsm
from checkers import check, replay, show
from fsm import ANY, Always, Instance, Machine, NoRow, Own, Row, SpecError, System, Table, Walk
from tests.checkers.small import A, Add, B, C, Data, machine


def put(state, n):
    return evolve(state, n=n)


PICK = Row("pick", Add, A, (B, C), choose=lambda _, add: range(add.n), when=lambda _, n: n != 1, then=put,
           goto=lambda s, _: C if s.n else B, reply=lambda _, n: n)  # fmt: skip
TABLE = Table("t", Data(), [PICK, Row("none", Add, reply="nothing")])


def test_a_row_has_a_move_for_each_value_that_its_guards_allow():
    moves = TABLE.moves(Data(), Add(4))
    assert [(m.choice, m.after, m.reply) for m in moves] == [(0, Data(B), 0), (2, Data(C, 2), 2), (3, Data(C, 3), 3)]


def test_with_nothing_to_choose_the_next_row_is_tried():
    assert [(move.row, move.choice) for move in TABLE.moves(Data(), Add(0))] == [("none", ANY)]


def test_a_running_machine_makes_the_first_choice_or_the_one_that_it_is_given():
    first, told, entered = Machine(TABLE), Machine(TABLE), []
    told.engine.on_enter_C(lambda *_: entered.append(C))
    with pytest.raises(NoRow, match="cannot choose 1"):
        told.send(Add(4), choice=1)
    assert (first.send(Add(4)).after, told.send(Add(4), choice=3).after) == (Data(B), Data(C, 3))
    assert (first.phase, told.phase, entered) == (B, C, [C])
    assert TABLE.step(Data(), Add(4), choice=2).after == Data(C, 2)


def test_a_diagram_has_an_arrow_to_each_phase_that_may_be_picked():
    arrows = show(fsm.spec()(lambda: System([Instance("m", TABLE)])), "dot").splitlines()
    assert sum("->" in line and "pick" in line for line in arrows) == 2


def test_a_trace_shows_the_value_and_replays_only_with_it():
    def choosing(*values):
        m = machine("m", Row("pick", Own, A, B, choose=values, then=put))
        return System([m], [Always("low", "", lambda world: world[m].n < 5)])

    trace = check(choosing(1, 7, 9)).trace
    assert 'row "pick" with 7' in str(trace)
    assert replay(trace, choosing(9, 7)).verdict == "violated"
    with pytest.raises(fsm.FencepostError, match="no longer fits"):
        replay(trace, choosing(1, 9))
    assert Walk(choosing(1, 7)).take("pick", choice=7).moves[0].after.n == 7


def test_values_that_only_python_calls_equal_are_different_choices():
    assert check(System([machine("m", Row("pick", Own, A, B, choose=[1, True, 1.0, 1], then=put))])).states == 4


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"choose": ()}, "no values to `choose`"),
        ({"choose": "ab"}, "from a collection of values"),
        ({"choose": 3}, "from a collection of values"),
        ({"choose": itertools.count()}, "more than 100,000"),
        ({"choose": [[1]]}, "mutable"),
        ({"choose": lambda state: [1]}, "`choose`"),
        ({"choose": lambda *_: None}, "from a collection of values"),
        ({"to": (B, C)}, "`goto` is the function"),
        ({"to": B, "goto": lambda *_: B}, "`goto` is the function"),
        ({"to": (B, C), "goto": lambda *_: A}, "not among"),
    ],
)
def test_a_bad_choice_is_refused(columns, message):
    with pytest.raises(SpecError, match=message):
        check(System([machine("m", Row("pick", Own, **columns))]))


@frozen
class Flat:
    n: int = 0


COUNT = Row("count", Own, when=lambda s, _: s.n < 2, then=lambda s, _: Flat(s.n + 1))


def test_a_machine_with_no_phases_runs_and_rests_only_if_it_says_so():
    assert Machine(Table("t", Flat(), [COUNT])).send(Own("count")).after == Flat(1)
    assert check(System([Instance("m", Table("t", Flat(), [COUNT], final=ANY))])).holds
    assert "final=ANY" in str(check(System([Instance("m", Table("t", Flat(), [COUNT]))]))["no-deadlock"].trace)
    with pytest.raises(SpecError, match="no enum field `phase`"):
        Table("t", Flat(), [Row("go", Own, A)])
