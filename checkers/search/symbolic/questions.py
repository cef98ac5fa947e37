"""What the symbolic search asks of the interpreter, and what it knows of the answers."""

from collections import Counter
from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import partial
from typing import Any, TypeAlias

from attrs import Factory, define

from checkers.core.watch import Watched
from checkers.search.expander import Expander
from checkers.search.symbolic.space import Bits, Space, States
from fsm.parts import Cells
from fsm.properties import DEADLOCK, StateProperty
from fsm.semantics.layout import Source


class Mark(Enum):
    STEP = auto()
    MISHAP = auto()  # a step that need never happen
    BEYOND = auto()  # the constraint
    RAISED = auto()


# What is so in a state: a mark, the name of a property that is broken or reached, or a further question to be asked.
Label: TypeAlias = "Mark | str | Question"
Fact: TypeAlias = "tuple[Label, dict[int, Any]]"  # with the values that a step gives to slots
Test = Callable[[Cells], bool]


@define(eq=False)
class Question:
    """It has been `answered` for some states. `facts` says where each label holds, by the bits that it writes."""

    subject: str
    ask: Callable[[Watched], list[Fact]]
    answered: States
    parent: "Question | None" = None  # it is asked only where that one gives it as a label
    test: Test | None = None  # if it only asks whether `label` holds
    label: Label = ""
    support: set[int] = Factory(set)  # the slots that it has read
    facts: dict[tuple[Label, tuple[Bits, ...]], States] = Factory(dict)
    changes: int = 0  # to the facts
    asked: int = 0
    error: BaseException | None = None  # the first that it raised
    unprobed: set[int] = Factory(set)  # the sets that it does too much with


class Questions:
    """There is one for each source of offers, and one for each source's nth offer to each machine."""

    def __init__(self, expander: Expander, space: Space) -> None:
        self._expander, self._nothing, interpreter = expander, space.nothing, expander.interpreter
        self.sources = [
            Question("a `when`", partial(self._offers, n), space.nothing) for n in range(len(interpreter.sources))
        ]
        self.steps: dict[str, dict[tuple[int, int], Question]] = {}  # by machine, source and n
        self.claims = {
            c.name: self._test(f"property {c.name!r}", c.name, partial(self._judge, c))
            for c in interpreter.state_claims
        }
        self.beyond = self._test("a constraint", Mark.BEYOND, lambda state: not interpreter.within(state))
        self.stuck = self._test("`finished`", DEADLOCK, expander.is_deadlock)

    def __iter__(self) -> Iterator[Question]:
        return iter([*self.sources, *self.all_steps(), *self.claims.values(), self.beyond, self.stuck])

    def all_steps(self) -> list[Question]:
        return [question for own in self.steps.values() for question in own.values()]

    def _test(self, subject: str, label: Label, test: Test) -> Question:
        return Question(subject, lambda state: [(label, {})] * test(state), self._nothing, test=test, label=label)

    def _judge(self, claim: StateProperty, state: Cells) -> bool:
        return claim.found_in(self._expander.interpreter.world(state))

    def _offers(self, number: int, state: Watched) -> list[Fact]:
        facts: list[Fact] = []
        source, counts = self._expander.interpreter.sources[number], Counter[str]()
        for offer in source(state):
            name, n = offer.instance, counts[offer.instance]
            counts[name] += 1
            if (number, n) not in (own := self.steps.setdefault(name, {})):
                take = partial(self._take, source, name, n)
                own[number, n] = Question(f"a row of {name}", take, self._nothing, self.sources[number])
            facts.append((own[number, n], {}))
        return facts

    def _take(self, source: Source, name: str, n: int, state: Watched) -> list[Fact]:
        facts: list[Fact] = []
        expander = self._expander
        for offer in [offer for offer in source(state) if offer.instance == name][n : n + 1]:
            for step in expander.interpreter.take(offer, state):
                facts += [(name, {}) for name in expander.account(step)]
                mark = Mark.MISHAP if step.offer.cause.is_mishap else Mark.STEP
                facts.append((mark, dict(expander.slots.written(step.writes, state))))
        return facts
