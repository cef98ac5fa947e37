from functools import partial

from attrs import evolve

from fsm import Cause, Walk
from fsm.draw import graph, grids, lanes, text, words
from fsm.draw.lanes import Arrow, Note
from fsm.traces.trace import Finding
from specs.classic import coordinator_crash, lease_lock, tombstone
from tests.fsm.draw.odd import odd_trace


def at_least(limit, *others):
    return lambda state, event: state.count >= max(limit, *others)


def documented(state, event):
    """Says what it means.

    And more.
    """


def is_spent(state, event):
    return not state.count


def test_functions_are_shown_in_their_authors_words():
    first, second = (lambda s, e: s.a > 1), (lambda s, e: s.b or e.c)
    assert [words.label(f) for f in (first, second)] == ["s.a > 1", "s.b or e.c"]
    assert words.label(at_least(3, 4, 5)) == "at_least(3, 4, 5)"
    assert words.label(partial(is_spent, event=2)) == "is_spent(event=2)"
    assert words.label(eval("lambda s, e: True")) == "<lambda>"
    assert [words.meaning(f) for f in (documented, is_spent, first)] == ["Says what it means.", "not state.count", ""]
    row = evolve(lease_lock.STORE.row("fence"), when=[is_spent], unless=[second])
    assert words.condition(row) == "is_spent and not (s.b or e.c)"


def test_a_row_that_is_never_tried_in_a_phase_has_no_edge_from_it():
    table = evolve(
        tombstone.STORE,
        rows=[*tombstone.STORE.rows[:-1], evolve(tombstone.STORE.rows[-1], to=tombstone.Data.COMMITTED)],
    )
    assert [row.name for row in graph.tried(table, tombstone.Rollback, tombstone.Data.LOCKED)] == ["roll back"]
    assert graph.edges(table)[1, 2] == ["commit"]
    assert graph.edges(table)[0, 2] == ["repeat"]


def test_a_state_diagram():
    assert graph.mermaid([lease_lock.LOCK]).splitlines() == [
        "stateDiagram-v2",
        '  state "free" as p0',
        '  state "held" as p1',
        "  [*] --> p0",
        "  p0 --> p1: grant",
        "  p1 --> p0: expire",
        "  p0 --> [*]",
    ]


def test_a_narrow_terminal_wraps_cells_and_loses_nothing():
    grid = grids.rows(lease_lock.WORKER.rows)
    wide, narrow = (text.table(grid, width).splitlines() for width in (None, 90))
    assert len(wide) == len(grid.lines) + 2
    assert max(map(len, narrow)) <= 90
    assert sorted("".join("".join(narrow).replace("─", "").split())) == sorted(
        "".join("".join(wide).replace("─", "").split())
    )


def test_a_call_over_a_direct_link_is_drawn_there_and_back():
    walk = Walk(lease_lock.spec)
    walk.take("acquire", by="worker2")
    trace = walk.trace()
    assert lanes.marks(trace, trace.steps[0]) == [
        Note("worker2", "acquire"),
        Arrow("worker2", "lock", "Acquire"),
        Note("lock", "grant", ("phase free → held", "token 0 → 1")),
        Arrow("lock", "worker2", "1", "reply"),
        Note("worker2", "got token", ("phase idle → holding", "token 0 → 1")),
    ]


def test_a_request_is_answered_on_its_callers_lane():
    trace = odd_trace("x")
    request, _, reply = lanes.marks(trace, trace.steps[0])
    assert (request, reply) == (Arrow("x caller", "x box", "Say(text='x')"), Arrow("x box", "x caller", "'x'", "reply"))


def test_a_crash_and_a_loop_are_drawn():
    walk = Walk(coordinator_crash.spec)
    walk.take("begin")
    walk.take(cause=Cause.CRASH)
    trace = evolve(walk.trace(), finding=Finding("violation", "live", "It ends.", loop=1))
    assert lanes.mermaid(trace).splitlines()[-5:-1] == [
        "  loop for ever",
        "  Note over m1: (2) crash<br>phase voting → idle",
        "  Note over m0,m1: crashes<br>1 → 0",
        "  end",
    ]


def test_a_trace_of_no_steps_still_has_lanes():
    assert "participant m1 as store" in lanes.mermaid(Walk(tombstone.spec).trace())
