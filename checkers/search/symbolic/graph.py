"""A system's graph, a set of states at a time: what is so in them, and where they lead."""

from collections.abc import Iterable

from checkers.search.expander import Expander
from checkers.search.symbolic.learning import Learner
from checkers.search.symbolic.order import blocks
from checkers.search.symbolic.questions import Mark, Question
from checkers.search.symbolic.relations import Relation
from checkers.search.symbolic.space import Held, Space, States
from fsm.properties import DEADLOCK


class Graph:
    def __init__(self, expander: Expander, room: int) -> None:
        self._expander, order = expander, blocks(expander.interpreter, expander.slots)
        self.space = Space(expander.codec, order, room)
        self.learner = Learner(expander, self.space)
        self.questions = self.learner.questions
        self.is_learnt = False  # for every reachable state
        self._places = {name: n for n, name in enumerate(order)}
        self._done: dict[str, tuple[int, Held]] = {}
        self._relations: dict[str, tuple[tuple[int, int], Relation]] = {}

    def machines(self) -> list[str]:
        """Those that have been offered something, from the bottom up."""
        return sorted(self.questions.steps, key=lambda name: -self._places.get(name, 0))

    def learn(self, questions: Iterable[Question], states: Held) -> None:
        if not self.is_learnt:
            self.learner.learn(questions, states)

    def relation(self, machine: str) -> Relation:
        questions = self.questions.steps[machine].values()
        version = sum(question.changes for question in questions), len(self.space.used)
        known, relation = self._relations.get(machine, (None, None))
        if relation is None or known != version:
            self._relations[machine] = version, (relation := Relation(self.space, questions, relation))
        return relation

    def inside(self, states: Held) -> Held:
        """Those that are within the constraint."""
        if not self._expander.interpreter.constraints:
            return states
        self.learn([self.questions.beyond], states)
        return self.space.hold(states() & ~self.learner.where(self.questions.beyond, Mark.BEYOND))

    def after(self, states: States) -> States:
        return self.space.some(self.relation(machine).after(states) for machine in self.machines())

    def before(self, states: States) -> States:
        return self.space.some(self.relation(machine).before(states) for machine in self.machines())

    def grown(self, machine: str, reached: Held) -> Held | None:
        """These states and those that one step of a machine leads to; or None if it has stepped from them all."""
        own = self.questions.steps[machine]
        # A new question may be about any state, so it undoes what was done.
        size, done = self._done.get(machine, (0, None))
        front = self.inside(self.space.hold(reached() & ~done()) if done and size == len(own) else reached)
        if not front().satisfiable():
            return None
        self._done[machine] = len(own), reached
        self.learn({question.parent: None for question in own.values() if question.parent}, front)
        self.learn([*own.values()], front)
        return self.space.hold(reached() | self.relation(machine).after(front()))

    def judge(self, states: Held, inside: Held) -> list[tuple[list[Question], Held]]:
        """Learn all about some states. It gives the questions, with the states that each applies to."""
        questions, found = self.questions, self._expander.found
        asked = [([questions.beyond, *self.claims()], states)]
        self.learn(self.claims(), states)
        self.learn(questions.sources, inside)
        self.learn(questions.all_steps(), inside)
        asked.append(([*questions.sources, *questions.all_steps()], inside))
        if self._expander.deadlocks and DEADLOCK not in found:
            asked.append(([questions.stuck], self.judge_idle(inside)))
        return asked

    def claims(self) -> list[Question]:
        return [question for name, question in self.questions.claims.items() if name not in self._expander.found]

    def judge_idle(self, inside: Held) -> Held:
        """Learn which are deadlocks, of those states that only mishaps and monitors change. Their steps are known."""
        idle = inside()
        for machine in reversed(self.machines()):
            if idle.satisfiable():
                idle &= ~self.relation(machine).moving
        self.learn([self.questions.stuck], held := self.space.hold(idle))
        return held

    def findings(self, states: Held, inside: Held) -> dict["str | Question", States]:
        """Where among some states each property that is still sought is broken or reached, or a question raises."""
        found: dict[str | Question, States] = {}
        for questions, domain in self.judge(states, inside):
            for question, (label, _), where in ((q, *fact) for q in questions for fact in q.facts.items()):
                if label is Mark.RAISED or (isinstance(label, str) and label not in self._expander.found):
                    key = label if isinstance(label, str) else question
                    found[key] = found.get(key, self.space.nothing) | domain() & where
        return {key: where for key, where in found.items() if where.satisfiable()}
