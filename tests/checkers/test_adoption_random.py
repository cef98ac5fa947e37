"""Adopted machines against `transitions` itself, on random machines."""

import asyncio
import inspect
from enum import Enum
from itertools import product
from random import Random

import pytest
from transitions import Machine, MachineError
from transitions.extensions import AsyncMachine, HierarchicalAsyncMachine, HierarchicalMachine

from checkers.adoption import adopt
from fsm.semantics.interpreter import Interpreter

TRIGGERS, CONDITIONS = "xyz", "pq"
STATES = Enum("States", "A B C D")
KINDS = [Machine, HierarchicalMachine, AsyncMachine, HierarchicalAsyncMachine]


class Model:
    p = q = False
    count = 0

    def bump(self):
        self.count = (self.count + 1) % 3
        self.p, self.q = self.count == 1, self.count > 0


def random_transitions(random, names, most):
    return [
        {
            "trigger": random.choice(TRIGGERS),
            "source": random.choice([*names, *names, "*", random.sample(names, 2)]),
            "dest": random.choice([*names, *names, "=", None]),
            "conditions": random.sample(CONDITIONS, random.choice([0, 0, 1, 2])),
            "unless": random.sample(CONDITIONS, random.choice([0, 0, 1])),
            "after": ["bump"] * random.randint(0, 1),
        }
        for _ in range(random.randint(1, most))
    ]


def random_tree(random, depth):
    """States, and their full names. Each level has its own letters."""
    states, names = [], []
    for name in ["abc", "def", "ghi"][depth][: random.randint(2, 3)]:
        states.append({"name": name})
        names.append(name)
        if depth < 2 and random.random() < 0.4:
            children, below = random_tree(random, depth + 1)
            states[-1] |= {"children": children, "initial": random.choice([None, *(c["name"] for c in children)])}
            if random.random() < 0.5:
                states[-1]["transitions"] = [t for t in random_transitions(random, below, 3) if t["source"] != "*"]
            names += [f"{name}_{each}" for each in below]
    return states, names


def random_machine(seed):
    random, kind = Random(seed), KINDS[seed % len(KINDS)]
    if issubclass(kind, HierarchicalMachine):
        states, names = random_tree(random, 0)
    else:
        states = names = list(random.choice(["abcd", STATES]))
    options = {"auto_transitions": random.random() < 0.5, "ignore_invalid_triggers": random.random() < 0.5}
    transitions = random_transitions(random, names, 9)
    return kind(Model(), states=states, initial=names[0], transitions=transitions, **options)


def fire(model, trigger):
    async def wait(answer):
        return await answer

    try:
        answer = getattr(model, trigger, bool)()
        return asyncio.run(wait(answer)) if inspect.isawaitable(answer) else answer
    except MachineError:
        return False


def real_graph(machine, data, variations):
    """Every transition that fires, found by firing them all."""
    model = machine.model
    start = (model.state, *(getattr(model, name) for name in data))
    edges, seen, todo = set(), {start}, [start]
    while todo:
        state = todo.pop()
        for trigger, variation in product(TRIGGERS, variations):
            vars(model).update(zip(["state", *data], state, strict=True), **variation)
            if fire(model, trigger):
                after = (model.state, *(getattr(model, name) for name in data))
                edges.add((state, trigger, after))
                todo += {after} - seen
                seen.add(after)
    return edges


def adopted_graph(spec, read):
    interpreter = Interpreter(spec.system)
    edges, seen, todo = set(), {interpreter.initial}, [interpreter.initial]
    while todo:
        for step in interpreter.steps(todo.pop()):
            edges.add((read(step.before[0]), type(step.offer.event).__name__[0], read(step.after[0])))
            todo += {step.after} - seen
            seen.add(step.after)
    return edges


SEEDS = [range(24), pytest.param(range(24, 600), marks=pytest.mark.slow)]


@pytest.mark.parametrize("seeds", SEEDS)
def test_reading_a_machine_gives_the_transitions_that_some_answers_fire(seeds):
    answers = [{"p": p, "q": q} for p, q in product([False, True], repeat=2)]
    total = 0
    for seed in seeds:
        ours = adopted_graph(adopt(random_machine(seed)), lambda state: state.phase.value)
        theirs = real_graph(random_machine(seed), [], answers)
        assert ours == {(getattr(a, "name", a), t, getattr(b, "name", b)) for (a,), t, (b,) in theirs}, seed
        total += len(ours)
    assert total > 2 * len(seeds)


@pytest.mark.parametrize("seeds", SEEDS)
def test_running_a_machine_gives_the_states_that_it_has_by_itself(seeds):
    data, total = ["count", "p", "q"], 0
    for seed in seeds:
        spec = adopt(random_machine(seed), attributes=data)
        ours = adopted_graph(spec, lambda state: (state.state, state.count, state.p, state.q))
        assert ours == real_graph(random_machine(seed), data, [{}]), seed
        total += len(ours)
    assert total > 2 * len(seeds)
