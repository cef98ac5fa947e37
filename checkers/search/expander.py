"""The interpreter, for batches of keys: their successors, and the properties that they break.

Python runs once for each distinct combination of the slots that it reads. That is always on a state of the level
in hand, so the first time that Python sees a property broken is also a shortest way to break it.
"""

from collections.abc import Callable, Collection, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
from attrs import define

from checkers.evidence import Impure
from checkers.search import keys as K
from checkers.search.arrays import Growing
from checkers.search.codec import Codec
from checkers.search.forest import Answer, Descent, Forest, Map
from checkers.search.keys import Ints, Keys
from checkers.watch import Slots, Watched, WatchingInterpreter
from fsm import LeadsTo, System
from fsm.layout import Source
from fsm.properties import DEADLOCK, StateProperty
from fsm.steps import Offer, Step
from fsm.values import describe

MAX_NODES = 8_000_000  # past this the trees are mostly answers that never recur, so they are dropped
_SECOND_OPINIONS = 64  # each question is asked twice this often, then one time in this many


class Raised(Exception):
    """The spec's own code raised in the state with this key."""

    def __init__(self, key: int) -> None:
        self.key = key


@define
class Edges:
    """The steps of a batch that change the state: the position that each leaves, its label and where it leads."""

    sources: Ints
    labels: Ints
    targets: Keys


@define(frozen=True)
class Label:
    mishap: bool
    duties: frozenset[tuple[str, Hashable]] = frozenset()  # the fairness that the step satisfies, by property


class Expander:
    def __init__(self, system: System, asked: Collection[str]) -> None:
        self.interpreter = interpreter = WatchingInterpreter(system)
        interpreter.state_claims = [claim for claim in interpreter.state_claims if claim.name in asked]
        interpreter.step_claims = [claim for claim in interpreter.step_claims if claim.name in asked]
        self.live = [claim for claim in system.claims if isinstance(claim, LeadsTo) and claim.name in asked]
        self.slots = Slots(interpreter)
        self.codec = Codec(self.slots, interpreter.initial)
        self.found: dict[str, int] = {}  # for each property broken or reached, the first key that showed it
        self.fired: set[tuple[str, str]] = set()
        self.labels: dict[Label, int] = {}
        self.calls = 0
        self.taught: list[list[int]] | None = None  # if a list, it collects the states on which Python ran
        self._deadlocks = DEADLOCK in asked
        self._questions: list[Callable[[int, list[int]], Answer]] = []
        self._subjects: list[str] = []
        self._asked: list[int] = []
        self._sources = [self._add(partial(self._offers, source), "a row") for source in interpreter.sources]
        self._claims = {
            c.name: self._add(partial(self._judge, c), f"property {c.name!r}") for c in interpreter.state_claims
        }
        self._finished = self._add(self._finish, "`finished`")
        self._forest = Forest(self.codec, self._oracle, lambda question: Impure(self._subjects[question]))
        self._opinions: list[tuple[int, int, list[int], Answer]] = []
        # An outcome sets some slots, whose set has a number, to some bits.
        self._outcomes: dict[tuple[int, int, int], int] = {}
        self._slot_sets: dict[tuple[int, ...], int] = {}
        self._slot_set_of, self._label_of, self._bits_of = Growing(np.int32), Growing(np.int32), list[int]()
        self._keep = self._bits = K.from_ints([])
        self._tabled = (0, 0)

    def visit(self, batches: Sequence[Keys], then: Callable[[Edges], Any], each: Map = map) -> list[Any]:
        """Judge the states of these batches, and give `then` of the edges of each."""
        if len(self._forest) > MAX_NODES:
            self.forget()
        questions = [*self._sources, *(q for name, q in self._claims.items() if name not in self.found)]
        descents = [Descent(columns, questions) for columns in each(self.codec.columns, batches)]
        self._forest.ask(descents, each)
        self._tabulate()
        mishaps = np.array([label.mishap for label in self.labels], bool)

        def finish(pair: tuple[Keys, Descent]) -> tuple[Any, Ints]:
            edges = self._edges(*pair)
            idle = np.ones(pair[0].shape[1], bool)
            idle[edges.sources[~mishaps.take(edges.labels)] if mishaps.any() else edges.sources] = False
            return then(edges), pair[1].columns.take(np.flatnonzero(idle), axis=1)

        done = list(each(finish, list(zip(batches, descents, strict=True))))
        if self._deadlocks and DEADLOCK not in self.found:
            self._forest.ask([Descent(idle, [self._finished]) for _, idle in done])
        return [result for result, _ in done]

    def edges(self, keys: Keys) -> Edges:
        edges: Edges = self.visit([keys], lambda edges: edges)[0]
        return edges

    def tester(self, test: StateProperty) -> Callable[[Keys], Ints]:
        """A function that says in which states of a batch `test` holds."""
        question = self._add(partial(self._test, test), f"property {test.name!r}")

        def holds(keys: Keys) -> Ints:
            self._forest.ask([descent := Descent(self.codec.columns(keys), [question])])
            mask = np.zeros(keys.shape[1], bool)
            for states, _ in descent.reached:
                mask[states] = True
            return mask

        return holds

    def visit_one(self, key: int, state: tuple[Any, ...]) -> dict[int, Step]:
        """The same for one state, with no cache: on a narrow level that is faster."""
        interpreter, following, moving = self.interpreter, {}, False
        try:
            for claim in interpreter.found_in_state(state) if interpreter.state_claims else ():
                self.found.setdefault(claim.name, key)
            steps = interpreter.steps(state)
            for step in steps:
                for name in self._account(step):
                    self.found.setdefault(name, key)
                if (target := self.codec.rewrite(key, self.slots.written(step.writes))) != key:
                    following[target] = step
                    moving = moving or not step.offer.cause.is_mishap
            if self._deadlocks and not moving and not interpreter.finished(state):
                self.found.setdefault(DEADLOCK, key)
        except Exception as error:
            raise Raised(key) from error
        return following

    def confirm_purity(self) -> None:
        """Ask some old questions again, which shows up an answer that depends on time or on what ran since."""
        for question, part, numbers, answer in self._opinions:
            if self._questions[question](part, numbers) != answer:
                raise Impure(self._subject(question, part, numbers))

    def forget(self) -> None:
        self._forest.clear()

    def _add(self, question: Callable[[int, list[int]], Answer], subject: str) -> int:
        self._questions.append(question)
        self._subjects.append(subject)
        self._asked.append(0)
        return len(self._questions) - 1

    def _oracle(self, question: int, part: int, numbers: list[int]) -> Answer:
        self.calls += 1
        self._asked[question] = count = self._asked[question] + 1
        if self.taught is not None and question < len(self._sources):
            self.taught.append(numbers)
        try:
            answer = self._questions[question](part, numbers)
            twice = count <= _SECOND_OPINIONS or count % _SECOND_OPINIONS == 0
            again = self._questions[question](part, numbers) if twice else answer
        except Exception as error:
            raise Raised(self._key(numbers)) from error
        if again is not answer and again != answer:
            raise Impure(self._subject(question, part, numbers))
        if count <= 8 or count.bit_count() <= 2:
            self._opinions.append((question, part, numbers, answer))
        return answer

    def _subject(self, question: int, part: int, numbers: list[int]) -> str:
        if question >= len(self._sources):
            return self._subjects[question]
        offers = self.interpreter.sources[question](self._watch(numbers))
        return " or ".join(f"a row of {o.instance} for {describe(o.event)}" for o in offers) or "a `when`"

    def _watch(self, numbers: list[int]) -> Watched:
        return Watched(self.slots, _Values(self.codec.values, numbers))

    def _key(self, numbers: list[int]) -> int:
        return sum(codes[number] for codes, number in zip(self.codec.codes, numbers, strict=True))

    def _note(self, name: str, numbers: list[int]) -> None:
        if name not in self.found:
            self.found[name] = self._key(numbers)

    def _offers(self, source: Source, part: int, numbers: list[int]) -> Answer:
        state = self._watch(numbers)
        offers = source(state)
        reads = state.reads
        if part >= len(offers):
            return Answer([])
        if part >= 0:
            return self._take(offers[part], state, reads, numbers)
        return Answer([*reads], parts=[self._take(offer, state, reads, numbers) for offer in offers])

    def _take(self, offer: Offer, state: Watched, reads: dict[int, None], numbers: list[int]) -> Answer:
        state.reads = dict(reads)
        codec, steps = self.codec, []
        for step in self.interpreter.take(offer, state):
            for name in self._account(step):
                self._note(name, numbers)
            steps.append((step, [(slot, codec.number(slot, value)) for slot, value in self.slots.written(step.writes)]))
        leaves = []
        for step, writes in steps:
            writes = [(slot, number) for slot, number in writes if slot not in state.reads or number != numbers[slot]]
            if writes:
                leaves.append(self._outcome(step, writes))
        return Answer([*state.reads], leaves)

    def _account(self, step: Step) -> list[str]:
        for move in step.moves:
            self.fired.add((move.instance, move.row))
        return [claim.name for claim in self.interpreter.found_in_step(step)]

    def _outcome(self, step: Step, writes: list[tuple[int, int]]) -> int:
        duties = frozenset((claim.name, duty) for claim in self.live for duty in self.interpreter.duties(claim, step))
        label = self.labels.setdefault(Label(step.offer.cause.is_mishap, duties), len(self.labels))
        slot_set = self._slot_sets.setdefault(tuple(sorted(slot for slot, _ in writes)), len(self._slot_sets))
        bits = sum(self.codec.codes[slot][number] for slot, number in writes)
        if (slot_set, bits, label) not in self._outcomes:
            self._outcomes[slot_set, bits, label] = self._slot_set_of.append(slot_set)
            self._label_of.append(label)
            self._bits_of.append(bits)
        return self._outcomes[slot_set, bits, label]

    def _judge(self, claim: StateProperty, part: int, numbers: list[int]) -> Answer:
        answer = self._test(claim, part, numbers)
        if answer.leaves:
            self._note(claim.name, numbers)
        return Answer(answer.reads, parts=[Answer(answer.reads)] * len(answer.leaves))

    def _test(self, claim: StateProperty, part: int, numbers: list[int]) -> Answer:
        state = self._watch(numbers)
        found = claim.found_in(self.interpreter.world(state))
        return Answer([*state.reads], [0] if found else [])

    def _finish(self, part: int, numbers: list[int]) -> Answer:
        state = self._watch(numbers)
        if not self.interpreter.finished(state):
            self._note(DEADLOCK, numbers)
        return Answer([*state.reads])

    def _tabulate(self) -> None:
        """Bring the arrays of outcomes up to date with what Python has answered."""
        codec = self.codec
        if self._tabled == (codec.width, len(self._bits_of)):
            return
        self._slot_set_of.flush()
        self._label_of.flush()
        self._bits = K.join([self._bits, K.from_ints(self._bits_of[self._bits.shape[1] :], codec.words)])
        known = self._keep if self._tabled[0] == codec.width else K.from_ints([])
        fresh = list(self._slot_sets)[known.shape[1] :]
        self._keep = K.join(
            [known, ~K.from_ints([sum(codec.masks[slot] for slot in slots) for slots in fresh], codec.words)]
        )
        self._tabled = (codec.width, len(self._bits_of))

    def _edges(self, keys: Keys, descent: Descent) -> Edges:
        nothing = np.empty(0, np.int64)
        sources, outcomes = map(np.concatenate, zip((nothing, nothing), *descent.reached, strict=True))
        before = K.widen(keys, len(self._bits)).take(sources, axis=1)
        targets = self._keep.take(self._slot_set_of.array.take(outcomes), axis=1)
        targets &= before
        targets |= self._bits.take(outcomes, axis=1)
        changed = (targets != before).any(axis=0)
        if not changed.all():
            moved = np.flatnonzero(changed)
            sources, outcomes, targets = sources.take(moved), outcomes.take(moved), K.pick(targets, moved)
        return Edges(sources, self._label_of.array.take(outcomes), targets)


class _Values:
    """The values of a state's slots, looked up only when they are read."""

    __slots__ = ("_numbers", "_values")

    def __init__(self, values: list[list[Any]], numbers: list[int]) -> None:
        self._values, self._numbers = values, numbers

    def __getitem__(self, slot: int) -> Any:
        return self._values[slot][self._numbers[slot]]
