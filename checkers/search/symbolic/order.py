"""The order of the variables. A diagram is small if what belongs together lies together."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

from checkers.core.watch import Slots
from fsm import Budget, Channel, Crash, Environment, Monitor, Shared, View
from fsm.semantics.interpreter import Interpreter

_KINDS = ["budget", "shared", "monitor", "link", "caller", "machine"]  # within a block, from the top


def blocks(interpreter: Interpreter, slots: Slots) -> dict[str, list[int]]:
    """Each machine from the top down, with the slots that lie with it.

    What machines draw on lies with the first of them. What they pass to each other lies with the last.
    """
    users = _users(interpreter)
    found: dict[str, list[int]] = {name: [] for name in _machines(interpreter, [*users.values()])}
    place = {name: n for n, name in enumerate(found)}
    kinds = [_KINDS.index(interpreter.addresses[cell][0]) for cell, _ in slots.places]
    for slot in sorted(range(len(kinds)), key=kinds.__getitem__):
        kind, name, *_ = interpreter.addresses[cell := slots.places[slot][0]]
        names = [name] if kind in ("machine", "caller") else users.get(cell) or [next(iter(found))]
        found[(min if kind in ("budget", "shared") else max)(names, key=place.__getitem__)].append(slot)
    return found


def _users(interpreter: Interpreter) -> dict[int, list[str]]:
    """For each cell that is not a machine's own, the machines that have to do with it."""
    users: dict[int, list[str]] = defaultdict(list)
    for cell, link in interpreter.links.items():
        users[cell] += link.source, link.target
    for part in interpreter.system.parts:
        drawn: Sequence[Budget | None] = ()
        names: Sequence[str] = ()
        match part:
            case Monitor():
                users[interpreter.where[part.name]] += part.of
            case Shared():
                users[interpreter.where[part.name]] += [name for name, _ in part.among]
            case Channel():
                drawn, names = (part.lose, part.duplicate), (part.source, part.target)
            case Environment():
                drawn, names = (part.budget,), (part.target,)
            case Crash():
                drawn, names = (part.budget,), part.targets
        for budget in filter(None, drawn):
            users[interpreter.where[budget.name]] += names
    return users


def _machines(interpreter: Interpreter, groups: list[list[str]]) -> Iterator[str]:
    """Depth first from the machine with the most neighbours. A group of over two is no sign of who is next to whom."""
    pairs = [tuple(names) for group in groups if len(names := dict.fromkeys(group)) == 2]
    pairs += [pair for view in interpreter.system.all(View) for pair in product([view.target], view.of)]
    neighbours: dict[str, set[str]] = {name: set() for name in interpreter.instances}
    for one, other in pairs:
        neighbours[one].add(other)
        neighbours[other].add(one)
    declared = {name: n for n, name in enumerate(neighbours)}
    todo = sorted(neighbours, key=lambda name: (len(neighbours[name]), -declared[name]))
    while todo:
        if (name := todo.pop()) in neighbours:
            yield name
            todo += sorted(neighbours.pop(name), key=declared.__getitem__, reverse=True)
