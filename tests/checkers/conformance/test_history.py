"""The history against a search that tries every order, on random tables with waits, choices and unseen moves."""

import random
from enum import Enum

import pytest
from attrs import evolve, frozen

from checkers.conformance.binding import Binding, Call
from checkers.conformance.history import History, Violation
from fsm import Instance, Own, Row, State, System, Table
from fsm.specification import as_spec

Phase = Enum("Phase", "P Q R")
EVENTS = [frozen(type(name, (), {}))() for name in ("Left", "Right", "Again")]
AGAIN, OFF = EVENTS[-1], frozen(type("Off", (), {}))()
CANCEL, CANCELLED = object(), object()


def random_table(chance):
    rows = [Row("drift", Own, *chance.sample(list(Phase), 2))] * chance.randrange(2)
    for event in EVENTS:
        for phase in Phase:
            for maybe in [True] * (chance.random() < 0.2) + [False] * (chance.random() < 0.9):
                end = {"wait": chance.choice(EVENTS)} if chance.random() < 0.3 else {"reply": chance.choice("xy")}
                rows.append(
                    Row(f"row {len(rows)}", type(event), phase, chance.choice([None, *Phase]), maybe=maybe, **end)
                )
    return Table("random", State(Phase.P), rows)


def with_cancellations(table, chance):
    """A row that waits changes nothing. Only the wait for `Again` has a row for cancellation."""
    rows = [
        evolve(row, to=None, wait=[*row.wait, *[OFF] * (AGAIN in row.wait)]) if row.wait else row for row in table.rows
    ]
    return evolve(table, rows=[*rows, Row("off", type(OFF), to=chance.choice(list(Phase)))], cancellations=type(OFF))


def with_cancels(entries, chance):
    for number, what in entries:
        if isinstance(what, str) and chance.random() < 0.5:
            yield from [(number, CANCEL), (number, chance.choice([what, CANCELLED, CANCELLED]))]
        else:
            yield number, EVENTS[0] if what == AGAIN else what


def random_entries(chance):
    entries, open_calls = [], []
    for number in range(10):
        if open_calls and (len(open_calls) > 2 or chance.random() < 0.5):
            entries.append((open_calls.pop(chance.randrange(len(open_calls))), chance.choice("xy")))
        else:
            open_calls.append(number)
            entries.append((number, chance.choice(EVENTS)))
    return entries


def explained_by_search(table, entries):
    """The most entries that any run gets through. A call is its number, its event or reply, and the event before."""
    todo, seen = [(0, table.initial, frozenset())], set()
    while todo:
        if (node := todo.pop()) in seen:
            continue
        seen.add(node)
        at, state, calls = node
        next_number, what = entries[at] if at < len(entries) else (None, None)
        if what is CANCEL or what in EVENTS:
            todo.append((at + 1, state, calls if what is CANCEL else calls | {(next_number, what, None)}))
        todo += [(at, move.after, calls) for move in table.moves(state, Own("drift"))]
        for call in calls:
            number, event, before = call
            unfinished = event == AGAIN or (before == AGAIN and isinstance(event, str))
            if number == next_number and (not unfinished if what is CANCELLED else event == what):
                todo.append((at + 1, state, calls - {call}))
            for each in [event, *[OFF] * (event == AGAIN and (number, CANCEL) in entries[:at])]:
                for move in table.moves(state, each):
                    after = number, move.waits[0] if move.waits else move.reply, each
                    todo.append((at, move.after, calls - {call} | {after}))
    return max(at for at, _, _ in seen)


def explained_by_history(table, entries):
    binding, calls = Binding(as_spec(System([Instance("it", table)])), table, table.initial), {}
    binding.cancels, history = bool(table.cancellations), History(binding)
    for at, (number, what) in enumerate(entries):
        try:
            if isinstance(what, str):
                history.end(calls[number], what, 0, "a call")
            elif what is CANCELLED:
                history.cancelled(calls[number], 0, "a call")
            elif what is CANCEL:
                calls[number].cancelling = True
            else:
                history.start(calls.setdefault(number, Call(what, 0)))
        except Violation:
            return at
    return len(entries)


@pytest.mark.parametrize("cancels", [False, True])
@pytest.mark.parametrize("count", [100, pytest.param(500, marks=pytest.mark.slow)])
def test_both_stop_at_the_same_reply(count, cancels):
    lengths = set()
    for seed in range(count):
        chance = random.Random(seed)
        table, entries = random_table(chance), random_entries(chance)
        if cancels:
            table, entries = with_cancellations(table, chance), list(with_cancels(entries, chance))
        lengths.add(length := explained_by_search(table, entries))
        assert explained_by_history(table, entries) == length, seed
    assert lengths >= {1, 5, 9, 10}
