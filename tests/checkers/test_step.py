import pytest

from checkers.present.stepping import Stepper
from fsm import Trace
from tests.checkers.terminal import fencepost
from tests.fsm.draw.odd import TEXTS, odd_spec

RACE = "worker1: acquire\nread\nexpire\nacquire\nread\nworker2: write\nwrite\n"


def position(out):
    return out[max(out.rfind("After step"), out.rfind("At the start")) :]


def test_it_shows_the_state_and_the_enabled_steps():
    status, out, _ = fencepost("step", "classic.lease_lock", "--set", "workers=3")
    assert status == 0 and "  worker3: idle, token=0, count=0\n" in out
    assert [line[:5] for line in out.splitlines()[-3:]] == ["  [1]", "  [2]", "  [3]"]


def test_going_back_restores_the_position():
    outs = [fencepost("step", "classic.tombstone", typed=typed)[1] for typed in ("1", "1\n2\n1\nback 2", "1\n1\nback")]
    assert len(set(map(position, outs))) == 1


def test_a_walk_is_saved_with_what_it_broke_and_can_be_taken_up_again(tmp_path):
    path = tmp_path / "a walk.json"
    out = fencepost("step", "classic.lease_lock", "--fault", "no-fencing", typed=f"{RACE}save {path}\nquit\n1")[1]
    trace = Trace.load(path)
    assert (len(trace.steps), trace.faults, trace.finding.property) == (7, ("no-fencing",), "no-lost-update")
    again = fencepost("step", path)[1]
    assert "VIOLATED: no-lost-update" in again and position(out).startswith(again)
    assert "VIOLATED" not in position(fencepost("step", path, typed="back")[1])
    assert "VIOLATED" not in fencepost("step", "classic.lease_lock", typed=RACE)[1]


def test_steps_that_change_nothing_are_listed_on_request():
    typed = "worker1: acquire\nacquire\n"
    assert "and 1 that changes nothing" in position(fencepost("step", "classic.lease_lock", typed=typed)[1])
    assert '"queue"' in position(fencepost("step", "classic.lease_lock", typed=f"{typed}all")[1])


def test_the_two_outcomes_of_a_timeout_are_told_apart():
    lines = [line[6:] for line in fencepost("step", "classic.tombstone", typed="ask")[1].splitlines()[-2:]]
    assert lines[0] != lines[1] and all('"give up"' in line for line in lines)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("0", "there is no step 0"),
        ("9" * 5000, "too large"),
        ("acquire", "several steps fire 'acquire'"),
        ("aquire", "did you mean 'acquire'"),
        ("back", "cannot go back 1"),
        ("save no/such/folder.json", "cannot save the walk"),
    ],
    ids=lambda text: text[:12],
)
def test_a_refused_command_ends_a_script_but_not_a_person(typed, cause):
    status, out, err = fencepost("step", "classic.lease_lock", typed=f"{typed}\n1")
    assert status == 2 and cause in err and "After step" not in out
    status, out, _ = fencepost("step", "classic.lease_lock", typed=f"{typed}\n1", by_hand=True)
    assert status == 0 and cause in out and "After step 1" in out


def test_a_trace_that_no_longer_fits_is_refused(tmp_path):
    path = tmp_path / "walk.json"
    fencepost("step", "classic.tombstone", typed=f"ask\nlock\nsave {path}")
    path.write_text(path.read_text().replace('"lock"', '"gone"'))
    status, _, err = fencepost("step", path)
    assert status == 2 and "no longer fits at step 2" in err


def test_gaps_and_goals_are_told_apart_and_names_stay_text():
    assert {"Known gap: x gap", "Reached: x goal"} <= set(Stepper(odd_spec("x")).do("1"))
    for text in TEXTS:
        assert all(line.isprintable() for line in Stepper(odd_spec(text)).do("1"))
