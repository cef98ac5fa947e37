"""Behaviour that a model must have, and declarations that would quietly drop some."""

from functools import partial

import pytest
from attrs import evolve

import fsm
from checkers import check, explore, replay
from fsm import (
    Always,
    AlwaysStep,
    Budget,
    Call,
    Channel,
    Crash,
    Environment,
    Fault,
    LeadsTo,
    Link,
    Machine,
    Monitor,
    Own,
    Reply,
    Row,
    SpecError,
    System,
    Table,
    View,
    Walk,
    Weak,
)  # fmt: skip
from fsm.specification import as_spec
from tests.checkers.small import A, Add, B, C, Data, Go, Stop, add, below, machine


def length(system):
    trace = check(system).trace
    return trace and len(trace.steps)


@pytest.mark.parametrize("twin", [evolve, lambda same: same])
def test_equal_environments_are_separate_callers(twin):
    lock = machine("lock", Row("look", Add, when=below(1), wait=Go()), Row("take", Go, then=add))
    caller = Environment(lock, Add())
    assert length(System([lock, caller, twin(caller)], [Always("alone", "", lambda w: w[lock].n < 2)])) == 4


def test_each_of_two_equal_environments_has_its_own_calls():
    lock = machine("lock", Row("look", Add, wait=Go()), Row("take", Go))
    first, second = Environment(lock, Add()), Environment(lock, Add())
    walk = Walk(System([lock, first, second]))
    walk.steps.append(walk.enabled[1])
    assert [[call is not None for call in walk.world[each]] for each in (first, second)] == [[False], [True]]


def ordered(sends, rows, *properties):
    sender = machine("a", *(Row(f"send {n}", Own, *ends, send=send) for n, (*ends, send) in enumerate(sends)))
    receiver = machine("b", *rows, final=[A, C])
    return System([sender, receiver, Channel("a", "b", ordered=True, duplicate=Budget("copies", 1))], properties)


def arrivals(sends):
    """The orders in which three messages can arrive."""
    rows = [Row("note", Add, then=lambda s, e: evolve(s, n=10 * s.n + e.n))]
    system = ordered(sends, rows)
    orders = [112, 121, 122, 211, 212, 221]
    return [n for n in orders if length(evolve(system, properties=Always("not", "", lambda w, n=n: w["b"].n != n)))]


def test_a_copy_arrives_anywhere_after_its_original_and_never_before():
    assert arrivals([(A, B, (Add(1), Add(2)))]) == [112, 121, 122]


def test_a_copy_may_arrive_after_what_was_sent_once_its_original_had_arrived():
    sends = [(A, B, Add(1)), (B, C, Add(2))]
    system = ordered(sends, [Row("note", Add, then=lambda s, e: evolve(s, n=10 * s.n + e.n))])
    walk = Walk(system)
    walk.take("send 0")
    walk.take(cause=fsm.Cause.DUPLICATE)
    walk.steps.append(next(step for step in walk.enabled if step.rows == ("note",)))
    walk.take("send 1")
    walk.steps.append(next(step for step in walk.enabled if step.offer.event == Add(2) and step.rows))
    assert walk.take("note").moves[0].after.n == 121


def test_a_copy_that_no_row_takes_holds_up_an_ordered_channel():
    system = ordered([(A, B, (Go(), Stop()))], [Row("go", Go, A, B), Row("stop", Stop, B, C)])
    assert check(system)["no-deadlock"].verdict == "violated"


@pytest.mark.parametrize(("rows", "holds"), [((), False), (("serve",), True)])
def test_fairness_reaches_back_over_a_link_only_for_rows_that_it_names(rows, holds):
    client, server = machine("client", Row("ask", Own, A, B, send=Go())), machine("server", Row("serve", Go))
    asks = LeadsTo("asks", "", lambda w: True, lambda w: w[client].phase is B, fair=Weak(server, *rows))
    assert check(System([client, server, Link(client, server)], [asks])).holds == holds


def test_a_starved_request_is_named():
    cell = machine("cell", Row("put", Add, then=lambda s, e: evolve(s, n=e.n)))
    claim = LeadsTo("three", "", lambda w: True, lambda w: w[cell].n == 3, fair=Weak(cell, "put"))
    finding = check(System([cell, Environment(cell, map(Add, (0, 1, 3)))], [claim])).trace.finding
    assert finding.starved == ('cell, row "put" in the case of Add(n=3)',)


def payment(claim):
    client = machine("client", Row("call", Own, A, B, send=Call("server", Add())), Row("done", Reply, B, C))
    server = machine("server", Row("begin", Add, wait=Go()), Row("finish", Go, reply="ok"))
    return as_spec(System([client, server, Channel(client, server, duplicate=Budget("copies", 1))], [claim]))


@pytest.mark.parametrize(
    "claim",
    [
        AlwaysStep("claim", "", lambda m, w: w["client"].phase is not C, on=Add),
        Always("claim", "", lambda w: {bool(p.answer) for p in w[Link("client", "server")] if not p.waits} != {0, 1}),
        LeadsTo("claim", "", lambda w: any(p.answer for p in w[Link("client", "server")]), lambda w: False),
    ],
)
def test_a_trace_replays_as_itself_although_a_call_and_its_copy_look_alike(claim):
    spec = payment(claim)
    trace = check(spec).trace
    for told in (trace, evolve(trace, steps=tuple(evolve(step, under_way=()) for step in trace.steps))):
        assert replay(told, spec)["claim"].verdict == "violated"
        walk = Walk(spec)
        walk.follow(told)
        assert walk.violated == ["claim"] * (not isinstance(claim, LeadsTo))


def requests(*rows, **options):
    server = machine("server", *rows, **options)
    return System([server, Environment(server, [Add(), Stop()])])


LOCKED = [Row("lock", Add, A, B, wait=Go()), Row("unlock", Go, B, A), Row("stop", Stop, A)]


@pytest.mark.parametrize("checker", [check, partial(explore, examples=3)])
def test_a_total_table_takes_every_request_unless_it_is_busy(checker):
    assert checker(requests(*LOCKED)).holds
    assert checker(requests(*LOCKED, total=True, busy=lambda s, e: s.phase is B)).holds
    with pytest.raises(SpecError, match=r"is total, but no row takes Stop in Data\(phase=b\)"):
        checker(requests(*LOCKED, total=Stop))


def test_a_table_that_stays_busy_for_ever_is_a_deadlock():
    server = machine("server", Row("lock", Add, A, B), Row("stop", Stop, A), total=True, busy=lambda s, e: s.phase is B)
    assert check(System([server, Environment(server, [Add(), Stop()])]))["no-deadlock"].verdict == "violated"
    assert check(System([server, Environment(server, Add(), budget=Budget("adds", 1))])).holds


def test_a_maybe_row_does_not_make_a_table_total():
    with pytest.raises(SpecError, match="no row is certain to take Add"):
        check(requests(Row("fails", Add, maybe=True), Row("stop", Stop), total=True))


def test_a_message_may_not_wait_for_a_total_table():
    a, b = machine("a", Row("send", Own, A, B, send=Go())), machine("b", Row("take", Go, B), total=True)
    with pytest.raises(SpecError, match="is total"):
        check(System([a, b, Channel(a, b)]))


def test_a_fault_that_leaves_a_request_without_a_row_shows_what_it_breaks_or_else_is_an_error():
    system = requests(Row("add", Add, when=below(1), then=add), Row("full", Add), Row("stop", Stop), total=True)
    system = evolve(system, properties=fsm.Sometimes("adds", "", lambda w: w["server"].n == 1))
    table = system.tables[0]
    faults = [Fault(row, "", fsm.drop(table, row), breaks="adds") for row in ("stop", "full")]
    faults.append(Fault("both", "", [fsm.drop(table, "add"), fsm.drop(table, "full")], breaks="adds"))
    spec = fsm.spec(faults=faults)(lambda: system)
    assert check(spec.with_fault("both"))["adds"].verdict == "violated"
    for name in ("stop", "full"):
        with pytest.raises(SpecError, match="is total"):
            check(spec.with_fault(name))


def test_two_rows_of_an_exclusive_table_may_not_both_match():
    rows = [Row("fails", Add, maybe=True), Row("first", Add, when=below(2), then=add), Row("stop", Stop)]
    assert check(requests(*rows, Row("rest", Add, unless=below(2)), exclusive=True)).holds
    overlapping = [*rows, Row("rest", Add, unless=below(1))]
    assert check(requests(*overlapping)).holds
    system = requests(*overlapping, exclusive=True)
    table, state = system.tables[0], Data(n=1)
    for run in (lambda: check(system), lambda: table.step(state, Add()), lambda: Machine(table, state).send(Add())):
        with pytest.raises(SpecError, match="rows 'first' and 'rest' both take Add"):
            run()


def test_a_call_keeps_the_outputs_of_its_earlier_moves():
    rows = [Row("a", Add, send=1, wait=Go()), Row("b", Go, send=2, wait=Stop()), Row("c", Stop, A, send=3, reply="ok")]
    table = machine("m", *rows).table
    move = Machine(table).call(Add())
    assert (move.reply, move.sent) == ("ok", (1, 2, 3))
    assert Machine(table, Data(B)).call(Add()).sent == (1, 2)
    running = Machine(table)
    assert running.wake(running.send(Add())).sent == (2, 3)  # the caller has had the first


M = machine("m", Row("add", Add))


@pytest.mark.parametrize("make", [lambda values: (each for each in values), iter, lambda values: filter(None, values)])
@pytest.mark.parametrize(
    ("declare", "value"),
    [
        (lambda spent: Environment(M, spent), Add()),
        (lambda spent: Row("row", Add, when=spent), below(1)),
        (lambda spent: Table("table", Data(), spent), Row("row", Add)),
        (lambda spent: System([M], spent), Always("claim", "", lambda w: True)),
        (lambda spent: LeadsTo("claim", "", bool, bool, fair=spent), Weak(M)),
        (lambda spent: Crash(spent), M),
    ],
)
def test_an_iterator_that_was_used_up_is_refused(declare, value, make):
    declare(values := make([value]))
    with pytest.raises(SpecError, match="has been used up"):
        declare(values)
    declare(make([]))


@pytest.mark.parametrize(
    ("declare", "advice"),
    [
        (lambda: machine("m", Row("r", Add, when=lambda s: True)), r"guard takes \(s\).*lambda state, event:"),
        (lambda: machine("m", Row("r", Add, then=lambda s, e, x: s)), "effect takes .*lambda state, event:"),
        (lambda: machine("m", Row("r", Add, reply=lambda: 1)), "output takes .*lambda state, event:"),
        (lambda: machine("m", Row("r", Add, then={add, below(1)})), "as a tuple, not a set"),
        (lambda: machine("m", Row("r", Add), busy=below(1)), "add total=True"),
        (lambda: System([M, Channel(M, M, lose=True)]), r'write lose=Budget\("lose", 1\)'),
        (lambda: System([M, Environment(M, Add(), budget=3)]), r'write budget=Budget\("budget", 3\)'),
        (lambda: System([M, Crash(M, budget=Budget("b", 1.5))]), "a whole number"),
        (lambda: System([M, Environment(M, Add(), when=lambda w: True)]), "lambda world, event:"),
        (lambda: System([M, Crash(M, when=lambda w, e: True)]), "lambda world:"),
        (lambda: System([M, View(M, "n", [M, M], lambda states: 0)]), r"lambda \*states:"),
        (lambda: System([M, Monitor("seen", 0, lambda move: 0)]), "lambda value, move:"),
        (lambda: System([M], [AlwaysStep("claim", "", lambda m: True)]), "lambda move, world:"),
        (lambda: System([M], [LeadsTo("claim", "", lambda w: True, lambda w: True, each=[1])]), "lambda world, case:"),
        (lambda: System([M], finished=True), r"not a function of \(world\)"),
    ],
)
def test_a_slip_in_a_declaration_is_told_what_to_write(declare, advice):
    with pytest.raises(SpecError, match=advice):
        declare()


def test_copies_of_a_kept_message_that_wait_as_one_draw_a_warning():
    def waiting(to):
        sender = machine("sender", Row("ask", Own, A, B, send=Add()))
        taker = machine("taker", Row("wait", Add, A, to, wait=Go()), Row("go", Go))
        return System([sender, taker, Channel(sender, taker, keep=True)])

    assert check(waiting(B)).warnings == ()
    for result in (check(waiting(A)), explore(waiting(A), examples=3)):
        assert ["what takes two was not checked" in line for line in result.warnings] == [True]
