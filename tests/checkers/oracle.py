"""The whole graph of a small system, and what is true of its states and steps. It runs none of `fsm`'s code."""

from functools import cache
from types import SimpleNamespace

from fsm import AlwaysChange, Constraint, Monitor, Refines, Shared
from tests.checkers.oracle_steps import EARLY, Meaning, Refused, World, is_in, place


class TooLarge(Exception): ...


class Oracle(Meaning):
    """States are numbered, the `first` ones first. Those that are not `within` the constraint have no edges."""

    def __init__(self, system, limit):
        super().__init__(system)
        self.states, self.depths, self.edges, self.within, self.busy = [], [], [], set(), set()
        numbers = {}

        def number_of(state, depth):
            if (number := numbers.setdefault(self.key(state), len(numbers))) == len(self.states):
                self.states.append(state)
                self.depths.append(depth)
            return number

        self.first = {number_of(state, 0) for state in self.starts()}
        for n, state in enumerate(self.states):
            self.edges.append([])
            if all(each.test(World(state)) for each in self.of[Constraint]):
                self.within.add(n)
                self.edges[n] = [e._replace(target=number_of(e.target, self.depths[n] + 1)) for e in self.steps(state)]
                self.busy |= {n} if self.put_off else set()
            if len(self.states) > limit:
                raise TooLarge
        if not self.within:
            raise Refused("no start")
        self.worlds = list(map(World, self.states))

    def items(self, number):
        return [item for name, value in self.states[number].items() if name not in self.names for item in value]

    def is_settled(self, number):
        """A run cannot end with a copy that is still to follow a later message."""
        return number in self.within and all(item.stage != EARLY for item in self.items(number))

    def is_stuck(self, number):
        state, world = self.states[number], World(self.states[number])
        finished = self.system.finished and self.system.finished(world)
        # No `when` of a random system reads a monitor.
        unheeded = {each.name: None for each in self.of[Monitor] if each.name not in world.read}
        following = {self.key(self.states[e.target] | unheeded) for e in self.edges[number] if not e.mishap}
        if not self.is_settled(number) or following - {self.key(state | unheeded)}:
            return False
        if self.system.finished:
            return not finished
        resting = all(is_in(state[name], machine.table.final) for name, machine in self.machines.items())
        waiting = any(state[home] for home in self.callers) or number in self.busy
        return not resting or waiting or any(item.caller == "awaits" for item in self.items(number))

    def showing(self, claim):
        """The states, and the pairs of a state and an edge, that break a promise or reach a goal. None is deadlock."""
        worlds, numbers = self.worlds, range(len(self.states))
        steps = [(n, edge) for n in numbers for edge in self.edges[n]]
        if claim is None:
            return [*filter(self.is_stuck, numbers)], []
        if isinstance(claim, Refines):
            return self.unrefined(claim, steps)
        if isinstance(claim, AlwaysChange):
            return [], [(n, e) for n, e in steps if e.target != n and not claim.test(worlds[n], worlds[e.target])]
        if hasattr(claim, "on"):
            return [], [
                (n, e) for n, e in steps if any(claim.test(m, worlds[n]) == claim.sought for m in judged(claim, e))
            ]
        return [n for n in numbers if claim.test(worlds[n]) == claim.sought], []

    def distance(self, claim):
        """The fewest steps that show it."""
        states, steps = self.showing(claim)
        return min([self.depths[n] for n in states] + [self.depths[n] + 1 for n, _ in steps], default=None)

    def is_idle(self, claim):
        """Whether a promise about steps was never put to the test."""
        steps = [(n, edge) for n, edges in enumerate(self.edges) for edge in edges]
        if isinstance(claim, Refines):
            abstract, images = self.images(claim)
            return all(abstract.key(images[n]) == abstract.key(images[edge.target]) for n, edge in steps)
        if isinstance(claim, AlwaysChange):
            return all(edge.target == n for n, edge in steps)
        return hasattr(claim, "on") and not claim.sought and not any(judged(claim, edge) for _, edge in steps)

    def unrefined(self, claim, steps):
        """What does not satisfy `Init /\\ [][Next]_vars` of the abstract system."""
        abstract, images = self.images(claim)
        keys, starts = [*map(abstract.key, images)], {*map(abstract.key, abstract.starts())}

        @cache
        def following(n):
            return {abstract.key(edge.target) for edge in abstract.steps(images[n])}

        moving = [(n, edge) for n, edge in steps if keys[edge.target] != keys[n]]
        return [n for n in self.first if keys[n] not in starts], [
            (n, edge) for n, edge in moving if keys[edge.target] not in following(n)
        ]

    def images(self, claim):
        parts = [part for part in claim.abstract.parts if not isinstance(part, Monitor)]
        abstract = Meaning(SimpleNamespace(parts=parts, initially=claim.abstract.initially))

        def image(world):
            given = claim.mapping(world)
            given = given if isinstance(given, dict) else dict.fromkeys(abstract.machines, given)
            values = {place(part): value for part, value in given.items()}
            for variable in abstract.of[Shared]:
                name, field = variable.among[0]
                values.setdefault(variable.name, getattr(values[name], field))
            return abstract.wired(abstract.blank | values)

        return abstract, [*map(image, self.worlds)]


def judged(claim, edge):
    """The moves of a step that a step property is about."""
    return [
        move
        for move in edge.moves
        if (not claim.of or move.instance in claim.of) and (not claim.on or type(move.event) in claim.on)
    ]
