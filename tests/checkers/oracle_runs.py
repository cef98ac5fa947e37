"""What is true of the endless runs of an oracle's graph: each claim is a temporal formula, decided by a tableau.

A formula is a function of a world, or ("not", f), ("and", f, ...) or ("eventually", f). A run stays within the
constraint, and may stutter at any time.
"""

from collections import defaultdict
from functools import cache

from fsm import ANY, Always, AlwaysEventually, Eventually, EventuallyAlways, LeadsTo, Strong


def always(formula):
    return "not", ("eventually", ("not", formula))


def cases(claim):
    """For each case of a claim, its formula, and one that says of a run that it puts the claim to the test."""

    def case(*item):
        def bound(role):
            return lambda world: getattr(claim, role)(world, *item)

        if isinstance(claim, LeadsTo):
            unanswered = "and", bound("trigger"), ("not", ("eventually", bound("goal")))
            return always(("not", unanswered)), ("eventually", bound("trigger"))
        test = bound("test")
        formulas = {
            Always: always(test),
            Eventually: ("eventually", test),
            AlwaysEventually: always(("eventually", test)),
            EventuallyAlways: ("eventually", always(test)),
        }
        return formulas[type(claim)], ("and",)

    return [case(item) for item in claim.each] if getattr(claim, "each", None) else [case()]


def eventualities(formula):
    """Its parts of the form ("eventually", f), the inner ones first."""
    if callable(formula):
        return []
    return [each for part in formula[1:] for each in eventualities(part)] + [formula] * (formula[0] == "eventually")


def value(formula, world, promised):
    """Its truth at one moment, at which just the `promised` eventualities are true."""
    if callable(formula):
        return formula(world)
    if formula[0] == "eventually":
        return formula in promised
    values = [value(part, world, promised) for part in formula[1:]]
    return all(values) if formula[0] == "and" else not values[0]


def guesses_at(world, questions):
    """Each way to answer these eventualities here: those that are promised, and those of them that are met at once."""
    guesses = [(frozenset(), frozenset())]
    for each in questions:
        earlier, guesses = guesses, []
        for promised, met in earlier:
            if value(each[1], world, promised):
                guesses.append((promised | {each}, met | {each}))
            else:
                guesses += [(promised, met), (promised | {each}, met)]
    return guesses


def on_lasso(formula, worlds, loop):
    """Its truth on the run that goes through these worlds, and then again and again through those from `loop` on."""
    promised = [set() for _ in worlds]
    for each in eventualities(formula):
        met = [value(each[1], *moment) for moment in zip(worlds, promised, strict=True)]
        for at, here in enumerate(promised):
            here.update([each] * any(met[min(at, loop) :]))
    return value(formula, worlds[0], promised[0])


def duties(claim, edge):
    """The actions of which a step is one. Each is under an assumption of fairness of its own."""
    found = set()
    for n, fair in enumerate(claim.fair if not edge.mishap else ()):
        named = [move for move in edge.moves if {move.row, f"{move.instance}: {move.row}"} & {*fair.rows}]
        for move in named if fair.rows else edge.moves[:1] * bool(edge.actor):
            if move.instance in fair.instances:
                found.add((n, None if fair.together else edge.call, repr(move.choice if fair.each_choice else ANY)))
    return frozenset(found)


class Runs:
    """The runs that a claim is about."""

    def __init__(self, oracle, claim):
        self.oracle, self.claim = oracle, claim
        self.assumed = [formula for each in claim.assuming for formula, _ in cases(each)]
        changes = [{(e.target, duties(claim, e)) for e in es if e.target != n} for n, es in enumerate(oracle.edges)]
        self.enabled = [set().union(*(done for _, done in here)) for here in changes]
        self.steps = [here | {(n, frozenset())} for n, here in enumerate(changes)]

    def holds(self):
        return not any(self.some_run(("not", formula)) for formula, _ in cases(self.claim))

    def idle_cases(self):
        return sum(not self.some_run(tested) for _, tested in cases(self.claim))

    def is_counterexample(self, path, loop):
        """`path` has a pair of a state and an edge for each step, and last the state that it ends in."""
        states = [n for n, _ in path]
        if states[loop] != states[-1] or not self.oracle.within.issuperset(states):
            return False
        done = set().union(*(duties(self.claim, edge) for n, edge in path[loop:-1] if edge.target != n))
        enabled = [self.enabled[n] for n in states[loop:]]
        if any(self.is_strong(duty) or all(duty in here for here in enabled) for duty in set().union(*enabled) - done):
            return False
        claimed = "and", *(formula for formula, _ in cases(self.claim))
        return on_lasso(("and", *self.assumed, ("not", claimed)), [self.oracle.worlds[n] for n in states], loop)

    def is_strong(self, duty):
        return isinstance(self.claim.fair[duty[0]], Strong)

    def some_run(self, wanted):
        """A node is a state with a guess at the eventualities. Along a run that keeps its promises, each is right."""
        formula, oracle = ("and", wanted, *self.assumed), self.oracle
        open_questions = eventualities(formula)
        guesses = cache(lambda n: guesses_at(oracle.worlds[n], open_questions) if n in oracle.within else [])
        nodes = [(n, *guess) for n in oracle.first for guess in guesses(n)]
        nodes = [(n, promised, met) for n, promised, met in nodes if value(formula, oracle.worlds[n], promised)]
        numbers, arrows = {node: at for at, node in enumerate(nodes)}, []
        for at, (n, promised, met) in enumerate(nodes):
            for target, done in self.steps[n]:
                for guess in guesses(target):
                    if promised == met | guess[0]:
                        if numbers.setdefault(node := (target, *guess), len(nodes)) == len(nodes):
                            nodes.append(node)
                        arrows.append((at, numbers[node], done))

        def where(test):
            return {at for at, node in enumerate(nodes) if test(*node)}

        everywhere = set(range(len(nodes)))
        rules = [(everywhere, where(lambda n, *_: oracle.is_settled(n)), None)]
        for each in open_questions:
            rules.append((everywhere, where(lambda _, promised, met, each=each: each not in promised - met), None))
        for duty in set().union(*self.enabled):
            enabled = where(lambda n, *_, duty=duty: duty in self.enabled[n])
            rules.append((enabled, set(), duty) if self.is_strong(duty) else (everywhere, everywhere - enabled, duty))
        return goes_on_for_ever(arrows, rules)


def goes_on_for_ever(arrows, rules):
    """Whether some endless path obeys each rule: if it is `asking` again and again, it as often leaves a node that is
    `granting`, or does the `duty`.

    Drop each node that asks, and from which no grant can be reached. If any arrow is left in the end, go where there is
    no way out, and take every arrow there in turn.
    """
    while True:
        count = len(arrows)
        for asking, granting, duty in rules:
            back = defaultdict(list)
            for source, target, _ in arrows:
                back[target].append(source)
            hopeful = {source for source, _, done in arrows if source in granting or duty in done}
            for node in (queue := list(hopeful)):
                queue += (new := set(back[node]) - hopeful)
                hopeful |= new
            hopeless = asking - hopeful
            arrows = [arrow for arrow in arrows if arrow[0] not in hopeless and arrow[1] not in hopeless]
        if len(arrows) == count:
            return bool(arrows)
