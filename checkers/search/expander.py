"""The interpreter, for batches of keys: their successors, and the properties that they break.

Python runs once for each distinct combination of the slots that it reads. That is always on a state of the level
in hand, so the first time that Python sees a property broken is also a shortest way to break it.
"""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Executor, Future
from functools import partial
from math import isqrt
from typing import TypeVar

import numpy as np

from checkers.core.evidence import FAILURES, Impure
from checkers.core.verdicts import Firing
from checkers.core.watch import Slots, Watched, WatchingInterpreter
from checkers.purity.order import in_every_order
from checkers.search import keys as K
from checkers.search.codec import Codec
from checkers.search.forest import Answer, Descent, Forest
from checkers.search.keys import Ints, Keys
from checkers.search.outcomes import Edges, Label, Outcomes, OutcomeTable
from fsm.parts import Cells
from fsm.properties import DEADLOCK, Liveness, StateProperty
from fsm.semantics.layout import Source
from fsm.semantics.steps import Cause, Offer, State, Step
from fsm.values import describe

MAX_NODES = 8_000_000  # past this the trees are mostly answers that never recur, so they are dropped
MAX_BEHIND = 3  # batches that wait for the pool
SECOND_OPINIONS = 64  # each question is asked twice this often, then one time in this many
TELLS_STAND_INS = "a function (perhaps one that tests a state with `is`)"
PROBED = 256  # a batch of this many states shows whether a property's answers recur

T = TypeVar("T")


def is_asked_twice(count: int) -> bool:
    """Whether a question's answer with this number is had again at once, to test its purity."""
    return count <= SECOND_OPINIONS or count % SECOND_OPINIONS == 0


def is_asked_at_the_end(count: int) -> bool:
    return count <= 8 or count.bit_count() <= 2


class Raised(Exception):
    """The spec's own code raised in the state with this key."""

    def __init__(self, key: int) -> None:
        self.key = key


class Expander:
    def __init__(self, interpreter: WatchingInterpreter, asked: Collection[str]) -> None:
        self.interpreter, system = interpreter, interpreter.system
        interpreter.state_claims = [claim for claim in interpreter.state_claims if claim.name in asked]
        interpreter.step_claims = [claim for claim in interpreter.step_claims if claim.name in asked]
        interpreter.change_claims = [claim for claim in interpreter.change_claims if claim.name in asked]
        self.live = [claim for claim in system.claims if isinstance(claim, Liveness) and claim.name in asked]
        self.slots = Slots(interpreter)
        self.codec = Codec(self.slots, interpreter.initial)
        self.starts = {self.codec.encode(s): s for s in interpreter.starts}
        self.found: dict[str, int] = {}  # for each property broken or reached, the first key that showed it
        self.fired: set[Firing] = set()
        self.heard: set[int] = set()  # the `id` of each request of an environment that was taken
        self.outcomes = Outcomes(self.codec)
        self.vacuous: list[str] = []  # a warning for each claim about runs that holds only because none owes anything
        self.calls = 0
        self.taught: list[list[int]] | None = None  # if a list, it collects the states on which Python ran
        self.deadlocks = DEADLOCK in asked
        self._questions: list[Callable[[int, list[int]], Answer]] = []
        self._subjects: list[str] = []
        self._asked: Counter[int] = Counter()
        self._sources = [self._add(partial(self._offers, source), "a row") for source in interpreter.sources]
        self._claims = {self._add(partial(self._judge, c), f"property {c.name!r}"): c for c in interpreter.state_claims}
        self._recurring: set[int] = set()  # those claims of which an answer is known to have served twice
        self._finished = self._add(self._finish, "`finished`")
        self._within = self._add(partial(self._holds, interpreter.within), "a constraint")
        self.forest = Forest(self.codec, self._oracle, lambda question: Impure(self._subjects[question]))
        self.pause: Callable[[], None] = lambda: None  # called now and then while Python runs
        self._opinions: list[tuple[int, int, list[int], Answer]] = []

    def visit(self, batches: Iterable[Keys], then: Callable[[Edges], T], pool: Executor | None = None) -> Iterator[T]:
        """Judge the states of these batches, and give `then` of the edges of each.

        This thread takes a batch down the trees, which needs Python, while the pool works on the earlier ones.
        """

        def finish(keys: Keys, descent: Descent, table: OutcomeTable) -> tuple[T, Ints]:
            edges = table.edges(keys, descent.reached)
            idle = table.idle(keys, edges)
            return then(edges), descent.columns.take(idle, axis=1)

        def settle(result: T, idle: Ints) -> T:
            if self.deadlocks and DEADLOCK not in self.found:
                self._ask(Descent(idle, [self._finished]))
            return result

        behind: deque[Future[tuple[T, Ints]]] = deque()
        for keys in batches:
            if len(self.forest) > MAX_NODES:
                self.forget()
            descent = self._descent(keys)
            if pool is None:
                yield settle(*finish(keys, descent, self.outcomes.table()))
                continue
            behind.append(pool.submit(finish, keys, descent, self.outcomes.table()))
            while behind and (behind[0].done() or len(behind) > MAX_BEHIND):
                yield settle(*behind.popleft().result())
        yield from (settle(*future.result()) for future in behind)

    def edges(self, keys: Keys) -> Edges:
        return next(self.visit([keys], lambda edges: edges))

    def tester(self, test: StateProperty) -> Callable[[Keys], Ints]:
        """A function that says in which states of a batch `test` holds."""
        return partial(self._mask, self._add(partial(self._test, test), f"property {test.name!r}"))

    def within(self, keys: Keys) -> Ints:
        """Which states of a batch are within the constraint."""
        return self._mask(self._within, keys) if self.interpreter.constraints else np.ones(keys.shape[1], bool)

    def judge_starts(self) -> None:
        for key, state in self.starts.items():
            try:
                claims = in_every_order(partial(self.interpreter.found_at_start, state))
            except FAILURES as error:
                raise Raised(key) from error
            for claim in claims:
                self.found.setdefault(claim.name, key)

    def visit_one(self, key: int, state: State) -> dict[int, Step]:
        """The same for one state, with no cache: on a narrow level that is faster."""
        try:
            following, names = in_every_order(partial(self._look, key, state), _as_sets)
        except FAILURES as error:
            raise Raised(key) from error
        for name in names:
            self.found.setdefault(name, key)
        return following

    def _look(self, key: int, state: State) -> tuple[dict[int, Step], list[str]]:
        interpreter, following, moving = self.interpreter, {}, False
        names = [claim.name for claim in interpreter.found_in_state(state)] if interpreter.state_claims else []
        for step in (steps := interpreter.steps(state)):
            names += self.account(step)
            if (target := self.codec.rewrite(key, self.slots.changed(step))) != key:
                following[target] = step
                moving = moving or not step.offer.cause.is_mishap
        if self.deadlocks and (interpreter.history or not moving) and interpreter.stuck(state, steps):
            names.append(DEADLOCK)
        return following, names

    def confirm_purity(self) -> None:
        """Ask some old questions again, which shows up an answer that depends on time or on what ran since."""
        with self.slots.watching():
            for question, part, numbers, answer in self._opinions:
                if self.answer(question, part, numbers) != answer:
                    raise Impure(self._subject(question, numbers))
        # Then on real states, in case a function can tell them from the stand-ins.
        keys = list(dict.fromkeys(self.codec.key(numbers) for _, _, numbers, _ in self._opinions))
        keys, known = keys[:: len(keys) // SECOND_OPINIONS + 1], len(self.found)
        plain = {(n, target) for n, key in enumerate(keys) for target in self.visit_one(key, self.codec.decode(key))}
        edges = self.edges(K.from_ints(keys))
        if plain != {*zip(edges.sources.tolist(), K.to_ints(edges.targets), strict=True)} or len(self.found) > known:
            raise Impure(TELLS_STAND_INS)

    def forget(self) -> None:
        self.forest.clear()

    def _add(self, question: Callable[[int, list[int]], Answer], subject: str) -> int:
        self._questions.append(question)
        self._subjects.append(subject)
        return len(self._questions) - 1

    def _descent(self, keys: Keys) -> Descent:
        """Every state is judged, but only those within the constraint are asked for their steps."""
        columns = self.codec.columns(keys)
        claims = [question for question, claim in self._claims.items() if claim.name not in self.found]
        for question in [each for each in claims if not self._worth_a_tree(each, columns)]:
            self._judge_plainly(self._claims[question], columns)
            claims.remove(question)
        if not self.interpreter.constraints:
            self._ask(descent := Descent(columns, [*self._sources, *claims]))
            return descent
        inside = np.flatnonzero(self.within(keys))
        self._ask(Descent(columns, claims))
        self._ask(descent := Descent(columns.take(inside, axis=1), self._sources))
        return Descent(columns, self._sources, [(inside[states], leaves) for states, leaves in descent.reached])

    def _worth_a_tree(self, question: int, columns: Ints) -> bool:
        """Watching is slow, and in vain if no answer recurs. If many would, two of these few states will share one."""
        if question not in self._recurring and columns.shape[1] >= PROBED:
            few, asked = 4 * isqrt(columns.shape[1]), self._asked[question]
            self._ask(Descent(columns[:, :few], [question]))
            if self._asked[question] == asked + few:
                return False
            self._recurring.add(question)
        return True

    def _judge_plainly(self, claim: StateProperty, columns: Ints) -> None:
        for n, world in enumerate(map(self.interpreter.world, self.codec.states(columns))):
            if twice := n % SECOND_OPINIONS == 0:
                self.pause()
            self.calls += 1
            try:
                found = in_every_order(partial(claim.found_in, world))
                pure = not twice or found == in_every_order(partial(claim.found_in, world))
            except FAILURES as error:
                raise Raised(self.codec.key(columns[:, n].tolist())) from error
            if not pure:
                raise Impure(f"property {claim.name!r}")
            if found:
                return self._note(claim.name, columns[:, n].tolist())

    def _mask(self, question: int, keys: Keys) -> Ints:
        self._ask(descent := Descent(self.codec.columns(keys), [question]))
        mask = np.zeros(keys.shape[1], bool)
        for states, _ in descent.reached:
            mask[states] = True
        return mask

    def _ask(self, descent: Descent) -> None:
        if descent.columns.shape[1]:
            with self.slots.watching():
                self.forest.ask(descent)

    def answer(self, question: int, part: int, numbers: list[int]) -> Answer:
        try:
            return self._questions[question](part, numbers)
        except FAILURES as error:
            raise Raised(self.codec.key(numbers)) from error

    def _oracle(self, branch: int, question: int, part: int, numbers: list[int]) -> Answer:
        self.calls += 1
        self._asked[question] = count = self._asked[question] + 1
        if self.taught is not None and question < len(self._sources):
            self.taught.append(numbers)
        if self.calls % 64 == 0:
            self.pause()
        answer = self.answer(question, part, numbers)
        if is_asked_twice(count) and self.answer(question, part, numbers) != answer:
            raise Impure(self._subject(question, numbers))
        if is_asked_at_the_end(count):
            self._opinions.append((question, part, numbers, answer))
        return answer

    def _subject(self, question: int, numbers: list[int]) -> str:
        if question >= len(self._sources):
            return self._subjects[question]
        offers = self.interpreter.sources[question](self._watch(numbers))
        return " or ".join(f"a row of {o.instance} for {describe(o.event)}" for o in offers) or "a `when`"

    def _watch(self, numbers: list[int]) -> Watched:
        return Watched(self.slots, self.codec.values, numbers)

    def _note(self, name: str, numbers: list[int]) -> None:
        if name not in self.found:
            self.found[name] = self.codec.key(numbers)

    def _offers(self, source: Source, part: int, numbers: list[int]) -> Answer:
        state = self._watch(numbers)
        offers = in_every_order(partial(source, state))
        reads = dict(state.reads)
        if part >= len(offers):
            return Answer([])
        if part >= 0:
            return self._take(offers[part], state, reads, numbers)
        return Answer([*reads], parts=[self._take(offer, state, reads, numbers) for offer in offers])

    def _take(self, offer: Offer, state: Watched, reads: dict[int, None], numbers: list[int]) -> Answer:
        state.reads.clear()
        state.reads.update(reads)
        number_of, written = self.codec.number, self.slots.written

        def take() -> list[tuple[Step, list[str], list[tuple[int, int]]]]:
            return [
                (step, self.account(step), [(n, number_of(n, value)) for n, value in written(step.writes, state)])
                for step in self.interpreter.take(offer, state)
            ]

        def gist(steps: list[tuple[Step, list[str], list[tuple[int, int]]]]) -> object:
            return {frozenset([*names, *((n, k) for n, k in writes if k != numbers[n])]) for _, names, writes in steps}

        leaves = []
        for step, names, writes in in_every_order(take, gist):
            for name in names:
                self._note(name, numbers)
            writes = [(slot, number) for slot, number in writes if slot not in state.reads or number != numbers[slot]]
            if writes:
                leaves.append(self._outcome(step, writes))
        return Answer([*state.reads], leaves)

    def account(self, step: Step) -> list[str]:
        """Note that a step was taken, and name the properties that it breaks or reaches."""
        if step.offer.cause is Cause.REQUEST:
            self.heard.add(id(step.offer))
        for move in step.moves:
            self.fired.add((move.instance, move.row, type(move.event)))
        return [claim.name for claim in self.interpreter.found_in_step(step)]

    def _outcome(self, step: Step, writes: list[tuple[int, int]]) -> int:
        met = frozenset((c.name, each) for c in self.live for each in self.interpreter.assumptions_met(c, step))
        return self.outcomes.number(writes, Label(step.offer.cause.is_mishap, met))

    def _judge(self, claim: StateProperty, part: int, numbers: list[int]) -> Answer:
        answer = self._test(claim, part, numbers)
        if answer.leaves:
            self._note(claim.name, numbers)
        return Answer(answer.reads, parts=[Answer(answer.reads)] * len(answer.leaves))

    def _test(self, claim: StateProperty, part: int, numbers: list[int]) -> Answer:
        return self._holds(lambda state: claim.found_in(self.interpreter.world(state)), part, numbers)

    def _holds(self, test: Callable[[Watched], bool], part: int, numbers: list[int]) -> Answer:
        found = in_every_order(partial(test, state := self._watch(numbers)))
        return Answer([*state.reads], [0] if found else [])

    def is_deadlock(self, idle: Cells) -> bool:
        """Of a state that only mishaps and monitors change."""
        interpreter = self.interpreter
        return not interpreter.finished(idle) and (
            not interpreter.history or interpreter.stuck(idle, interpreter.steps(idle))
        )

    def _finish(self, part: int, numbers: list[int]) -> Answer:
        if in_every_order(partial(self.is_deadlock, state := self._watch(numbers))):
            self._note(DEADLOCK, numbers)
        return Answer([*state.reads])


def _as_sets(collections: Iterable[Iterable[object]]) -> list[set[object]]:
    return [set(each) for each in collections]
