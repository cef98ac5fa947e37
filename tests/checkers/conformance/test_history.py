"""The history against a search that tries every order, on random tables with waits, choices and unseen moves."""

import random
from enum import Enum

from attrs import frozen

from checkers.conformance.binding import Binding, Call
from checkers.conformance.history import History, Violation
from fsm import Instance, Own, Row, State, System, Table
from fsm.specification import as_spec

Phase = Enum("Phase", "P Q R")
EVENTS = [frozen(type(name, (), {}))() for name in ("Left", "Right", "Again")]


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
    """The most entries that any run gets through."""
    todo, seen = [(0, table.initial, frozenset())], set()
    while todo:
        if (node := todo.pop()) in seen:
            continue
        seen.add(node)
        at, state, calls = node
        if at < len(entries) and not isinstance(entries[at][1], str):
            todo.append((at + 1, state, calls | {entries[at]}))
        elif at < len(entries) and entries[at] in calls:
            todo.append((at + 1, state, calls - {entries[at]}))
        todo += [(at, move.after, calls) for move in table.moves(state, Own("drift"))]
        for number, event in calls:
            for move in table.moves(state, event):
                todo.append((at, move.after, calls - {(number, event)} | {(number, move.reply or move.waits[0])}))
    return max(at for at, _, _ in seen)


def explained_by_history(table, entries):
    history, calls = History(Binding(as_spec(System([Instance("it", table)])), table, table.initial)), {}
    for at, (number, what) in enumerate(entries):
        try:
            if isinstance(what, str):
                history.end(calls[number], what, 0, "a call")
            else:
                history.start(calls.setdefault(number, Call(what, 0)))
        except Violation:
            return at
    return len(entries)


def test_both_stop_at_the_same_reply():
    lengths = set()
    for seed in range(500):
        chance = random.Random(seed)
        table, entries = random_table(chance), random_entries(chance)
        lengths.add(length := explained_by_search(table, entries))
        assert explained_by_history(table, entries) == length, seed
    assert lengths >= {1, 5, 9, 10}
