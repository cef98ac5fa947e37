"""Learning from Python, one answer at a time. Each covers every state that agrees on what was read."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from attrs import frozen
from oxidd.util import BooleanOperator

from checkers.core.evidence import FAILURES, Impure
from checkers.core.watch import Watched
from checkers.purity.callables import Callables
from checkers.purity.order import in_every_order
from checkers.search.expander import Expander, is_asked_at_the_end, is_asked_twice
from checkers.search.symbolic.members import Edit, GiveUp, Probe, Watch, edit_of, unnoticed
from checkers.search.symbolic.questions import Label, Mark, Question, Questions
from checkers.search.symbolic.space import NUMBER, WHOLE, Bits, Held, Space, States
from checkers.search.symbolic.sweeping import Numbers, Unknown, sweep

MANY_SETS = 16  # a slot that has held more is worth watching by member
RUN = 32  # answers in a row, between looks at the limits and at how much they cover
SWEEP_GAIN = 8  # about how many real states can be judged in the time of one watched answer

Writes = tuple[tuple[int, int, int], ...]  # slots, each with a mask and a code
_Numbered = list[tuple[Label, list[tuple[int, int]]]]  # facts, with a number for each value written


@frozen
class Answer:
    reads: dict[int, int]  # a mask for each slot
    facts: frozenset[tuple[Label, Writes]]


class Learner:
    """Python is asked only about states that the search has reached, since a function may raise on the others."""

    def __init__(self, expander: Expander, space: Space) -> None:
        self.expander, self.space, self.questions = expander, space, Questions(expander, space)
        self.seen: set[Label] = set()
        self.opinions: list[tuple[Question, dict[int, int], Answer]] = []
        self._missed: set[int] = set()  # the slots that the last answer needed, but had been cut
        self._memo: dict[Hashable, Any] = {}  # of what depends on the bits in use
        space.on_widening = self._widen

    def learn(self, questions: Iterable[Question], states: Held) -> None:
        """Have an answer to each of these for each of the states."""
        shadows: dict[frozenset[str], Held] = {}
        for question in questions:
            while True:
                try:
                    self._learn(question, states, shadows)
                    break
                except Unknown:
                    if self._missed <= question.support:  # it read a state that it had kept from another time
                        raise Impure(question.subject) from None
                    question.support |= self._missed
                    self._missed.clear()

    def where(self, question: Question, label: Label) -> States:
        return question.facts.get((label, ()), self.space.nothing)

    def error_at(self, question: Question, picked: Sequence[int]) -> BaseException | None:
        """What a question raises in a state. The stack may run out only now and then."""
        with self.expander.slots.watching(), suppress(Unknown):
            return self._answer(question, dict(enumerate(picked)))[1] or question.error
        return question.error

    def confirm_purity(self) -> None:
        """Ask some old questions again, which shows up an answer that depends on time or on what ran since."""
        with self.expander.slots.watching():
            for question, codes, answer in self.opinions:
                self._confirm(question, codes, answer)

    def _learn(self, question: Question, states: Held, shadows: dict[frozenset[str], Held]) -> None:
        """The states are first cut down to the slots that the question reads, so that each answer costs little."""
        space, open_ = self.space, ~question.answered
        if question.parent:
            open_ &= self.where(question.parent, question)
        if not open_.satisfiable():
            return
        support = frozenset(question.support)
        blocks, others = self._memoized(("slots", support), lambda: self._outside_slots(support))
        if blocks not in shadows:  # which the questions about the same machines share
            outside = self._memoized(("blocks", blocks), lambda: self._outside(lambda b: space.block_of[b] in blocks))
            shadows[blocks] = space.hold(states().exists(outside))
        unknown, size = shadows[blocks]().apply_exists(BooleanOperator.AND, open_, others), len(space.used)
        while unknown.satisfiable():
            with self.expander.slots.watching():
                before = unknown
                for _ in range(RUN):
                    unknown &= ~self._ask(question, space.pick(unknown))
                    for bit in space.used[size:]:
                        if bit[0] in question.support:
                            unknown &= space.literal(bit, False)
                    size = len(space.used)
                    if not unknown.satisfiable():
                        break
            self.expander.pause()
            # Go on like this only while an answer covers many of the states that are left.
            if question.test and unknown.satisfiable() and self._count(before & ~unknown, question) < SWEEP_GAIN * RUN:
                return self._sweep(question, unknown)

    def _sweep(self, question: Question, states: States) -> None:
        self.expander.calls += self._count(states, question)
        answers = sweep(self.expander, self.space, question, states, self._missed)
        for label, where in zip((question.label, Mark.RAISED), answers, strict=True):
            if where.satisfiable():
                self._record(question, (label, ()), where)
        question.answered |= states

    def _count(self, states: States, question: Question) -> int:
        """How many combinations of the slots that a question reads there are."""
        space = self.space
        return space.count(states) >> sum(slot not in question.support for slot, _ in space.used)

    def _ask(self, question: Question, picked: Sequence[int]) -> States:
        """Learn the answer for a state, and give all the states that it covers."""
        space, codes = self.space, {slot: picked[slot] for slot in question.support}
        answer, error = self._answer(question, codes)
        self.expander.calls += 1
        question.asked = count = question.asked + 1
        question.error = question.error or error
        if not error:
            if is_asked_twice(count):
                self._confirm(question, codes, answer)
            if is_asked_at_the_end(count):
                self.opinions.append((question, codes, answer))
            answer = self._by_member(question, codes, answer)
        covered = space.every([space.equal(slot, mask, codes.get(slot, 0)) for slot, mask in answer.reads.items()])
        for label, writes in answer.facts:
            after = space.every([space.equal(slot, mask, code, True) for slot, mask, code in writes])
            self._record(question, (label, tuple((slot, mask) for slot, mask, _ in writes)), covered & after)
        question.answered |= covered
        return covered

    def _record(self, question: Question, key: tuple[Label, tuple[Bits, ...]], where: States) -> None:
        question.facts[key] = question.facts.get(key, self.space.nothing) | where
        question.changes += 1
        self.seen.add(key[0])

    def _confirm(self, question: Question, codes: dict[int, int], answer: Answer) -> None:
        # A slot that it read while it had no bits had its first value.
        with suppress(Unknown):
            if self._answer(question, dict.fromkeys(question.support, 0) | codes)[0] == answer:
                return
        raise Impure(question.subject)

    def _answer(self, question: Question, codes: dict[int, int]) -> tuple[Answer, BaseException | None]:
        space, number_of = self.space, self.space.codec.number
        state = self._watched(codes, space.codec.values)

        def ask() -> _Numbered:
            facts = question.ask(state)
            return [
                (label, [(slot, number_of(slot, writes[slot])) for slot in sorted(writes)]) for label, writes in facts
            ]

        def gist(facts: _Numbered) -> object:
            return {(label, *((slot, n) for slot, n in writes if n != state.numbers[slot])) for label, writes in facts}

        try:
            facts, error = in_every_order(ask, gist), None
        except FAILURES as raised:
            facts, error = [(Mark.RAISED, [])], raised
        if self._missed:  # even if the function caught it
            raise Unknown
        question.support.update(state.numbers)
        coded = [(label, tuple((slot, WHOLE, space.code(slot, n)) for slot, n in writes)) for label, writes in facts]
        return Answer(dict.fromkeys(state.reads, WHOLE), self._without_echoes(coded, state.reads, codes)), error

    def _watched(self, codes: dict[int, int], values: Sequence[Any]) -> Watched:
        return Watched(self.expander.slots, values, Numbers(self.space, codes, self._missed))  # type: ignore[arg-type]

    def _without_echoes(
        self, facts: Iterable[tuple[Label, Writes]], reads: Iterable[int], codes: dict[int, int]
    ) -> frozenset[tuple[Label, Writes]]:
        """To write what was read changes nothing, and a step that writes nothing else leads nowhere."""
        echoes = {(slot, WHOLE, codes.get(slot, 0)) for slot in reads}
        kept = ((label, tuple(each for each in writes if each not in echoes)) for label, writes in facts)
        return frozenset((label, writes) for label, writes in kept if writes or label not in (Mark.STEP, Mark.MISHAP))

    def _by_member(self, question: Question, codes: dict[int, int], answer: Answer) -> Answer:
        """The same answer for more states, if it depends only on some members of the sets that it read."""
        space, values = self.space, self.space.codec.values
        watches = {
            slot: Watch(space.members[slot], codes.get(slot, 0))
            for slot in answer.reads.keys() & space.members.keys() - question.unprobed
            if len(values[slot]) > MANY_SETS and not codes.get(slot, 0) & NUMBER
        }
        if not watches or self._holds_type:
            return answer
        probes = {slot: {space.number(slot, watch.code): Probe(Edit(watch))} for slot, watch in watches.items()}
        state = self._watched(dict.fromkeys(answer.reads, 0) | codes, [probes.get(*each) for each in enumerate(values)])
        with suppress(GiveUp, Unknown, *FAILURES):
            with unnoticed([*watches.values()]):
                asked = question.ask(state)
            facts = [(label, tuple(self._edits(writes, watches))) for label, writes in asked]
            whole = [(label, tuple(_applied(each, codes) for each in writes)) for label, writes in facts]
            alike = self._without_echoes(whole, answer.reads, codes) == answer.facts
            if (
                alike
                and not self._missed
                and state.reads.keys() <= answer.reads.keys()
                and not any(w.failed for w in watches.values())
            ):
                reads = answer.reads | {slot: NUMBER | watch.read for slot, watch in watches.items()}
                return Answer(reads, self._without_echoes(facts, answer.reads.keys() - watches.keys(), codes))
        self._missed.clear()
        question.unprobed |= {slot for slot, watch in watches.items() if watch.failed} or watches.keys()
        return answer

    @cached_property
    def _holds_type(self) -> bool:
        return Callables(self.expander.interpreter.system).holds_type

    def _edits(self, writes: dict[int, Any], watches: dict[int, Watch]) -> Iterator[tuple[int, int, int]]:
        for slot in sorted(writes):
            if type(value := writes[slot]) is not Probe:
                yield slot, WHOLE, self.space.codes[slot][self.space.codec.number(slot, value)]
            elif (edit := edit_of(value)).watch is not watches.get(slot):
                edit.watch.give_up()
            elif edit.mask:
                yield slot, edit.mask, edit.code

    def _widen(self, slot: int, bit: int) -> None:
        """No answer so far was about a value with this bit, and no step so far wrote one."""
        zero, zero_after = (self.space.literal((slot, bit), False, after) for after in (False, True))
        for question in self.questions:
            if reads := slot in question.support:
                question.answered &= zero
            for key, where in question.facts.items():
                if (writes := (slot, WHOLE) in key[1]) or reads:
                    where = where & zero if reads else where
                    question.facts[key] = where & zero_after if writes else where
                    question.changes += 1
        self._memo.clear()

    def _outside_slots(self, slots: frozenset[int]) -> tuple[frozenset[str], States]:
        """The blocks in which these slots have bits, and the variables of all other slots."""
        blocks = frozenset(self.space.block_of[bit] for bit in self.space.used if bit[0] in slots)
        return blocks, self._outside(lambda bit: bit[0] in slots)

    def _outside(self, is_inside: Callable[[Bits], bool]) -> States:
        return self.space.variables(bit for bit in self.space.used if not is_inside(bit))

    def _memoized(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self._memo:
            self._memo[key] = make()
        return self._memo[key]


def _applied(write: tuple[int, int, int], codes: dict[int, int]) -> tuple[int, int, int]:
    slot, mask, code = write
    return slot, WHOLE, codes.get(slot, 0) & ~mask | code
