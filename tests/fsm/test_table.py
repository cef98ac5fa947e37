from enum import Enum, auto

import pytest
import transitions
from attrs import define, evolve, frozen

from fsm import ANY, Fault, Machine, NoRow, Own, Row, SpecError, State, Table, change, drop, insert


class Door(Enum):
    OPEN = auto()
    SHUT = auto()


class Other(Enum):
    AJAR = auto()


@frozen
class Data:
    phase: Door = Door.SHUT
    visits: int = 0


@frozen
class Knock:
    polite: bool = True


@frozen
class Wake: ...


DOOR = Table("door", Data(), [
    Row("jam",     Knock, Door.SHUT,            reply="jammed", maybe=True),
    Row("refuse",  Knock, ANY,                  unless=lambda s, e: e.polite, reply="no"),
    Row("queue",   Knock, Door.OPEN,            wait=Wake()),
    Row("admit",   (Knock, Wake), Door.SHUT, Door.OPEN,
        then=lambda s, e: evolve(s, visits=s.visits + 1), reply=lambda s, e: s.visits),
    Row("close",   Own,   Door.OPEN, Door.SHUT),
])  # fmt: skip


def test_a_bad_table_lists_all_its_mistakes_at_once():
    @define
    class Loose:
        phase: Door
        names: list

    rows = [
        Row("a", Knock),
        Row("a", Wake, Other.AJAR),
        Row("b", Knock, Door.OPEN, "shut"),
        Row("c", Wake(), send=Knock),
    ]
    with pytest.raises(SpecError) as caught:
        Table("bad", Loose(Door.OPEN, []), rows, durable="name")
    for mistake in (
        "Loose is mutable",
        "field 'names': a list is mutable",
        "duplicate row name 'a'",
        "unknown phase <Other.AJAR",
        "unknown phase 'shut'",
        "row 'b' is hidden by the earlier, unguarded row 'a'",
        "must be a frozen attrs class",
        "write Knock(...)",
        "did you mean 'names'",
    ):
        assert mistake in str(caught.value)


def test_rows_that_together_cover_a_later_one_hide_it():
    with pytest.raises(SpecError, match="'late' is hidden"):
        Table("t", State(Door.OPEN), [Row("a", Knock, Door.OPEN), Row("b", Knock, Door.SHUT), Row("late", Knock)])


def test_the_first_certain_row_wins_and_maybe_rows_are_further_outcomes():
    assert [move.row for move in DOOR.moves(Data(), Knock())] == ["jam", "admit"]
    assert DOOR.step(Data(), Knock(polite=False)).reply == "no"
    assert DOOR.step(Data(), Knock()).after == Data(Door.OPEN, 1)
    assert DOOR.step(Data(), Knock(), "jam").reply == "jammed"
    with pytest.raises(NoRow, match="row 'admit' of 'door' does not take"):
        DOOR.step(Data(), Knock(polite=False), "admit")


@pytest.mark.parametrize(
    ("effect", "message"),
    [
        (lambda s, e: None, "must return the new state"),
        (lambda s, e: type("Sub", (Data,), {})(), "class Data and no other"),
        (lambda s, e: evolve(s, phase=Door.OPEN), "changed the phase"),
    ],
)
def test_an_effect_returns_a_state_in_the_same_phase(effect, message):
    with pytest.raises(SpecError, match=message):
        Table("t", Data(), [Row("r", Knock, then=effect)]).step(Data(), Knock())


def test_a_table_runs_on_transitions():
    door = Machine(DOOR)
    assert isinstance(door.engine, transitions.Machine)
    assert door.send(Knock(), "jam").reply == "jammed"
    assert (door.call(Knock()).reply, door.phase) == (1, Door.OPEN)
    waiting = door.call(Knock())
    assert waiting.waits == (Wake(),)
    door.send(Own("close"))
    assert (door.wake(waiting).reply, door.state) == (2, Data(Door.OPEN, 2))
    with pytest.raises(NoRow, match="no row of 'door' takes Wake in phase open"):
        door.send(Wake())


def test_a_fault_edits_a_copy_of_the_table():
    edits = [drop(DOOR, "jam"), change(DOOR, "refuse", unless=()), insert(DOOR, Row("nap", Own), before="close")]
    faulty = Fault("rude", "Refuses everyone.", edits, breaks="anything").apply(DOOR)
    assert [row.name for row in faulty.rows] == ["refuse", "queue", "admit", "nap", "close"]
    assert (faulty.step(Data(), Knock()).reply, DOOR.step(Data(), Knock()).reply) == ("no", 1)
    with pytest.raises(SpecError, match="did you mean 'refuse'"):
        drop(DOOR, "refus")
