"""Each declaration, by the rows that it expands to."""

import pytest
from attrs import evolve

from fsm import ANY, Failure, Fault, Job, Lock, Machine, Progress, Row, SpecError, Table, Timer, change, insert, steps
from tests.checkers.random_declarations import (
    Clear,
    Desk,
    Flip,
    Note,
    Peek,
    Save,
    Sweep,
    Swept,
    TimedOut,
    Work,
    Worked,
)
from tests.checkers.random_systems import Phase

A, B, C = Phase
FAILS = Failure(reply="failed")
LOCK = Lock("holder", exempt=Peek)


def saving(job):
    return steps(Save, [Row("start", Save, wait=job), Row("succeed", Worked, ANY, B, reply="saved")])


def table(rows, **options):
    rest = [Row("peek", Peek, reply="here"), *steps(ANY, [Row("time out", TimedOut, reply="late")])]
    return Table("desk", Desk(), [*rows, *rest], **{"lock": LOCK, "timeouts": TimedOut, **options})


def rows_for(table, state, event):
    return [move.row for move in table.moves(state, event)]


def test_a_call_holds_the_lock_from_its_wait_to_its_reply():
    machine = Machine(table([*saving(Job(Work, Worked, fails=FAILS)), Row("flip", Flip, reply="flipped")]))
    start = machine.send(Save(7))
    assert (start.after, start.sent, start.waits) == (Desk(holder=Save(7)), (Work(7),), (Worked(), TimedOut()))
    assert [machine.may(event) for event in (Flip(), Save(1), Peek(), Worked())] == [False, False, True, True]
    assert machine.state == start.after
    assert machine.send(Worked()).after == Desk(B)
    assert [machine.may(event) for event in (Flip(), Worked(), TimedOut())] == [True, False, False]


def test_a_failure_is_a_twin_that_keeps_the_phase():
    flipping = table([Row("flip", Flip, A, B, send=Note(), reply="flipped", fails=FAILS)])
    outcomes = [(move.row, move.after.phase, move.reply, move.sent) for move in flipping.moves(Desk(), Flip())]
    assert outcomes == [("flip fails", A, "failed", ()), ("flip", B, "flipped", (Note(),))]
    assert Machine(flipping).may(Flip(), "flip fails")


def test_a_failure_shows_the_commands_that_were_done_before_it():
    fails = Failure(reply="failed", send=Sweep())
    flipping = table([Row("flip", Flip, send=(Work(1), Note()), fails=fails)])
    assert flipping.step(Desk(), Flip(), "flip fails").sent == (Work(1), Sweep())
    hiding = table([Row("flip", Flip, send=lambda s, _: [Work(1), Note()], fails=fails)])
    with pytest.raises(SpecError, match="must give one command"):
        hiding.moves(Desk(), Flip())


def test_a_needless_guard_on_the_lock_changes_nothing():
    start, end = Row("start", Save, when=LOCK.is_free(), wait=Flip()), Row("end", Flip, when=LOCK.held_by(Save))
    machine = Machine(table(steps(Save, [start, end])))
    assert [machine.send(event).after.holder for event in (Save(1), Flip())] == [Save(1), None]


def test_a_job_that_failed_is_never_reused_as_a_success():
    work = Job(Work, Worked, "work", fails=FAILS, reused="reuse", fails_for_good=True)
    clearing = [Row("clear", Clear, wait=work.before(Flip(), "see")), Row("cleared", Flip, reply="ok")]
    desk = table([*saving(work), *steps(Clear, clearing)])
    assert rows_for(desk, Desk(holder=Save(1), work=Progress.FAILED), Worked()) == ["work fails"]
    assert desk.step(Desk(holder=Clear(), work=Progress.RUNNING), Worked()).after.work is Progress.NONE


def test_each_option_of_a_job_adds_its_row():
    late = Failure("leave", reply="late")
    job = Job(Work, Worked, "work", fails=FAILS, times_out=late, ends_late="end", fails_late="fail")
    desk = table(saving(job))
    running, orphaned = Desk(holder=Save(1), work=Progress.RUNNING), Desk(work=Progress.ORPHANED)
    assert desk.step(Desk(), Save(1)).after == running
    assert rows_for(desk, running, Worked()) == ["work fails", "succeed"]
    assert desk.step(running, TimedOut()).after == orphaned
    assert rows_for(desk, orphaned, Worked()) == ["fail", "end"]
    reuse = table(saving(Job(Work, Worked, "work", fails=FAILS, reused="reuse"))).step(
        Desk(work=Progress.DONE), Save(1)
    )
    assert (reuse.row, reuse.sent) == ("reuse", ())


@pytest.mark.parametrize(("for_good", "stage"), [(False, Progress.NONE), (True, Progress.FAILED)])
def test_what_a_failed_job_leaves(for_good, stage):
    desk = table(saving(Job(Work, Worked, "work", fails=FAILS, fails_for_good=for_good)))
    assert desk.step(desk.step(Desk(), Save(1)).after, Worked(), "work fails").after == Desk(work=stage)


def test_a_call_waits_out_a_job_that_was_left_running():
    work, sweep = Job(Work, Worked, "work", fails=FAILS), Job(Sweep, Swept, fails=FAILS)
    clearing = [Row("clear", Clear, wait=work.before(sweep, "see", "await")), Row("cleared", Swept, reply="ok")]
    desk = table([*saving(work), *steps(Clear, clearing)])
    assert desk.step(Desk(), Clear()).sent == (Sweep(),)
    waiting = desk.step(Desk(work=Progress.RUNNING), Clear())
    assert (waiting.row, waiting.sent) == ("await", ())
    assert [(move.row, move.sent) for move in desk.moves(waiting.after, Worked())] == [("see", (Sweep(),))]


def test_calls_share_a_list_of_rows():
    shared = [Row("refuse {it}", ANY)]
    desk = table([*steps(Save, shared, A, it="save", reply="no"), *steps(Clear, shared, B, it="clear", reply="never")])
    written = [(row.name, row.event, row.source, row.reply) for row in desk.rows[:2]]
    assert written == [("refuse save", (Save,), (A,), "no"), ("refuse clear", (Clear,), (B,), "never")]


def test_an_edit_works_on_the_expanded_rows():
    desk = table([*saving(Job(Work, Worked, fails=FAILS)), Row("flip", Flip, reply="flipped")])
    held = desk.step(Desk(), Save(1)).after

    def edited(edit):
        return Fault("edit", "", edit, breaks="anything").apply(desk)

    assert evolve(desk, final=ANY).rows == desk.rows
    assert rows_for(edited(change(desk, "flip", when=())), held, Flip()) == ["flip"]
    assert edited(change(desk, "Work fails", reply="no")).step(held, Worked(), "Work fails").reply == "no"
    clear = Row("clear", Clear, reply="ok")
    assert rows_for(edited(insert(desk, clear, before="flip")), held, Clear()) == ["clear"]
    assert rows_for(edited(insert(desk, *steps(Clear, [clear]), before="flip")), held, Clear()) == []


PLAIN = Job(Work, Worked, fails=FAILS)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: table([], lock=Lock("holdr")), "unknown field 'holdr'"),
        (lambda: table([], lock=Lock("flag")), "must be None at first"),
        (lambda: table([], lock="holder"), "is not a Lock"),
        (lambda: table([], timer=Timer("due", Flip)), "unknown field 'due'"),
        (lambda: table(saving(PLAIN), lock=None), "takes a `lock` and the `steps` of a call"),
        (lambda: table(saving(PLAIN)[:1]), "no row in the steps of its call takes Worked"),
        (lambda: table([*saving(PLAIN)[:1], Row("end", Worked)]), "put it in the `steps` of a call"),
        (lambda: table(saving((PLAIN, Flip()))), "cannot wait for anything else"),
        (lambda: table(saving(evolve(PLAIN, reused="again"))), "needs an attribute"),
        (lambda: table(saving(evolve(PLAIN, attribute="flag"))), "must hold a Progress"),
        (lambda: table(saving(evolve(PLAIN, fails="no"))), "take a Failure"),
        (lambda: table(saving(evolve(PLAIN, attribute="work", times_out="no"))), "take a Failure"),
        (lambda: table(saving(evolve(PLAIN, end=Save))), "must have no fields"),
        (lambda: table(steps(Clear, [Row("a", Clear, wait=PLAIN), Row("b", Worked)])), "takes its fields from Clear"),
        (lambda: table([], timer=Timer("flag", Flip)), "needs one field"),
        (lambda: table([], timeouts=TimedOut()), "are classes of event"),
        (lambda: Table("desk", Desk(), saving(PLAIN), lock=LOCK, timeouts=TimedOut), "no row in its steps takes Timed"),
        (lambda: table(saving(evolve(PLAIN, attribute="work", reused="a", times_out=FAILS))), "cannot be `reused`"),
        (lambda: table(saving(evolve(PLAIN, attribute="work", reused="a", ends_late="b"))), "needs `fails_late`"),
        (lambda: table([Row("flip", Flip, fails=FAILS)]), "sends no command"),
        (lambda: table([Row("flip", Flip, send=(lambda s, e: Note(), Note()), fails=FAILS)]), "only its last"),
        (lambda: table([Row("both", (Peek, Flip))]), "split the row"),
        (lambda: table(steps(Save, [Row("a", Peek)])), "exempt from the lock"),
        (lambda: steps(Save, [Row("{who}", Save)], it="save"), "fill in only it"),
        (lambda: steps(Save, ["start"]), "are rows, not 'start'"),
        (lambda: PLAIN.is_(Progress.DONE), "give it an attribute"),
    ],
)
def test_a_bad_declaration_is_refused_with_its_cause(build, message):
    with pytest.raises(SpecError, match=message):
        build()
