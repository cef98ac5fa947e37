"""Adopted machines against `transitions` itself, on random machines."""

import asyncio
import inspect
from enum import Enum
from itertools import product
from random import Random

import pytest
from transitions import Machine, MachineError
from transitions.extensions import AsyncMachine, HierarchicalAsyncMachine, HierarchicalMachine
from transitions.extensions import states as features

from checkers import check
from checkers.adoption import adopt
from fsm import SpecError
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


def random_tree(random, depth, parallel=0.0):
    """States, and their full names. Without `parallel` regions, each level has its own letters."""
    states, names = [], []
    for name in ["abc", "def", "abd" if parallel else "ghi"][depth][: random.randint(2, 3)]:
        states.append({"name": name})
        names.append(name)
        if depth < 2 and random.random() < 0.4 + parallel / 3:
            children, below = random_tree(random, depth + 1, parallel and parallel / 3)
            inner = [child["name"] for child in children]
            initial = inner if parallel and random.random() < parallel else random.choice([None, *inner])
            states[-1] |= {"children": children, "initial": initial}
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


def flat(value):
    """A state as a tuple of the innermost states, if it has several."""
    return (
        sum((each if type(each) is tuple else (each,) for each in map(flat, value)), ())
        if isinstance(value, list | tuple)
        else value
    )


def lists(value):
    return list(value) if type(value) is tuple else value


def real_graph(machine, data, variations):
    """Every transition that fires, found by firing them all."""
    model, fired = machine.model, []
    machine.before_state_change = lambda: fired.append(True)
    start = (flat(model.state), *(getattr(model, name) for name in data))
    edges, seen, todo = set(), {start}, [start]
    while todo:
        state = todo.pop()
        for trigger, variation in product(TRIGGERS, variations):
            vars(model).update(zip(data, state[1:], strict=True), state=lists(state[0]), **variation)
            fired.clear()
            fire(model, trigger)
            if fired:
                after = (flat(model.state), *(getattr(model, name) for name in data))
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


def parallel_machine(seed):
    """It has no callbacks, so that each condition keeps its answer throughout a trigger."""
    random, kind = Random(seed), [HierarchicalMachine, HierarchicalAsyncMachine][seed % 2]
    states, names = random_tree(random, 0, parallel=0.8)
    transitions = random_transitions(random, names, 9)
    todo = list(states)
    for state in todo:
        todo += state.get("children", [])
        state["final"] = seed % 3 == 0 and random.random() < 0.4
        for each in state.get("transitions", []):
            del each["after"]
    transitions = [each | {"after": []} for each in transitions]
    return kind(Model(), states=states, initial=names[0], transitions=transitions, auto_transitions=False)


@pytest.mark.parametrize("seeds", [range(8), pytest.param(range(8, 200), marks=pytest.mark.slow)])
def test_parallel_states_go_where_transitions_takes_them(seeds):
    answers, parallel = [{"p": p, "q": q} for p, q in product([False, True], repeat=2)], 0
    for seed in seeds:
        try:
            theirs = real_graph(parallel_machine(seed), [], answers)
        except (AttributeError, KeyError, TypeError, ValueError):
            with pytest.raises(SpecError, match="`transitions` itself raises"):
                adopt(parallel_machine(seed))
            continue
        named = {(" + ".join(flat([a])), t, " + ".join(flat([b]))) for (a,), t, (b,) in theirs}
        assert adopted_graph(adopt(parallel_machine(seed)), lambda state: state.phase.value) == named, seed
        ran = adopted_graph(adopt(parallel_machine(seed), attributes=[]), lambda state: (flat(state.state),))
        assert ran == real_graph(parallel_machine(seed), [], [{}]), seed
        parallel += any(a != b and " + " in a and " + " in b for a, _, b in named)
    assert parallel >= len(seeds) // 8


class Clock:
    """Stands in for `threading.Timer`."""

    daemon = alive = False

    def __init__(self, _, function, args):
        self.function, self.args = function, args

    def start(self):
        self.alive = True

    def is_alive(self):
        return self.alive

    def cancel(self):
        self.alive = False


@features.add_state_features(features.Timeout)
class Timed(Machine):
    pass


def timed_machine(seed):
    """Some states are final, some have a timer, and some leave by themselves."""
    random, names = Random(seed), "abcde"
    states = [{"name": name, "final": random.random() < 0.2} for name in names]
    for state in states:
        if random.random() < 0.4:
            state |= {"timeout": 60, "on_timeout": random.choice([f"to_{name}" for name in names] + ["bump"])}
    ends = [random.choices(names, k=2) for _ in range(random.randint(2, 6))]
    transitions = [[trigger, *pair] for pair, trigger in zip(ends, random.sample(TRIGGERS * 2, len(ends)), strict=True)]
    return Timed(Model(), states=states, initial="a", transitions=[["x", "a", random.choice(names)], *transitions])


def timed_graph(seed):
    """Where each state, with or without its timer running, leads. Each run starts from a new machine."""

    def after(path):
        machine = timed_machine(seed)
        model = machine.model

        def timer():
            return machine.get_state(model.state).runner.get(id(model), Clock(0, None, ()))

        for action in path:
            if action in TRIGGERS:
                fire(model, action)
            elif (clock := timer()).alive:
                clock.cancel()
                clock.function(*clock.args)
        return model.state, timer().alive

    graph, paths = {}, {after([]): []}
    todo = list(paths)
    for node in todo:
        ends = {after([*paths[node], action]): [*paths[node], action] for action in [*TRIGGERS, "timer"]}
        graph[node] = set(ends)
        todo += [each for each in ends if each not in paths]
        paths = ends | paths
    return graph


def ahead(graph, node):
    seen = {node}
    while more := {each for known in seen for each in graph[known]} - seen:
        seen |= more
    return seen


@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(3, 120), marks=pytest.mark.slow)])
def test_timers_dead_ends_and_traps_are_those_of_the_real_machine(seeds, monkeypatch):
    monkeypatch.setattr(features, "Timer", Clock)
    kinds = set()
    for seed in seeds:
        graph, machine = timed_graph(seed), timed_machine(seed)
        final = {name for name, state in machine.states.items() if state.final}
        reached = {name for name, _ in graph}
        last = [node for node in graph if all(node in ahead(graph, each) for each in ahead(graph, node))]
        cycles = {frozenset(name for name, _ in ahead(graph, node)) for node in last}
        flaws = {("state", frozenset(name)) for name in machine.states if name not in reached}
        flaws |= {("no dead end in", each) for each in cycles if len(each) == 1 and not each & final}
        flaws |= {("no trap in", each) for each in cycles if len(each) > 1 and final and not each & final}
        broken = [each.name for each in check(adopt(machine)).properties if each.verdict == "violated"]
        found = {
            (kind, frozenset(name.removeprefix(f"{kind} ").split(", ")))
            for kind in ("state", "no dead end in", "no trap in")
            for name in broken
            if name.startswith(kind)
        }
        assert found == flaws, seed
        kinds |= {kind for kind, _ in flaws}

        ran = check(adopt(machine, attributes=[], ignore=["count", "p", "q"]))
        trapped = any(len(ahead(graph, n)) > 1 and not {name for name, _ in ahead(graph, n)} & final for n in last)
        assert ran.states == len(graph) and (not final or (ran["no trap"].verdict == "violated") == trapped), seed
    assert len(kinds) == 3 or len(seeds) < 50
