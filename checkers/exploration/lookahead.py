"""What is possible in a state, worked out once for each combination of the fields that decide it."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Generic, TypeVar

from attrs import define

from checkers.core.watch import Slots, Watched, WatchingInterpreter
from checkers.purity.order import in_every_order
from fsm import System
from fsm.semantics.steps import Offer
from fsm.values import exact

T = TypeVar("T")
Key = tuple[int, ...]  # a state, as a number for the value of each slot


class _Fork(dict[int, Any]):
    __slots__ = ("slot",)
    slot: int


class Memo(Generic[T]):
    """The answers to one question, in a tree that forks on each slot that was read on the way to them."""

    __slots__ = ("_root",)

    def __init__(self) -> None:
        self._root: dict[int, Any] = {}

    def get(self, key: Key) -> T | None:
        node = self._root.get(0)
        while type(node) is _Fork:
            node = node.get(key[node.slot])
        return node

    def put(self, key: Key, state: Watched, answer: T) -> T:
        node, branch = self._root, 0
        for slot in state.reads:
            if (fork := node.get(branch)) is None:
                fork = node[branch] = _Fork()
                fork.slot = slot
            if type(fork) is not _Fork or fork.slot != slot:
                return answer  # it read other fields last time, so nothing about it can be remembered
            node, branch = fork, key[slot]
        node[branch] = answer
        return answer


@define(eq=False)
class Option:
    """One outcome of an offer, in all the states that agree on what it and the step properties read."""

    offer: Offer
    outcome: int
    rows: Hashable
    writes: tuple[tuple[int, int], ...]
    tried: bool = False
    taken: int = 0

    def after(self, key: Key) -> Key | None:
        """The state that it leads to, unless it changes nothing."""
        for slot, value in self.writes:
            if key[slot] != value:
                break
        else:
            return None
        slots = list(key)
        for slot, value in self.writes:
            slots[slot] = value
        return tuple(slots)


_Question = tuple[Offer, Memo[list[Option]]]


class Lookahead:
    """It only steers, and spares repeated work: all that is reported comes from the plain interpreter."""

    def __init__(self, system: System) -> None:
        self.size = 0
        self._interpreter = WatchingInterpreter(system)
        self._slots = Slots(self._interpreter)
        self._numbers: dict[Hashable, int] = {}
        self._sources = [(source, Memo[list[_Question]]()) for source in self._interpreter.sources]
        self._questions: dict[Hashable, _Question] = {}
        self._claims = [(claim.found_in, Memo[object]()) for claim in self._interpreter.state_claims]

    def moves_on(self, option: Option, key: Key) -> bool:
        """Whether it surely shows that a state is no deadlock."""
        changed = (slot for slot, value in option.writes if key[slot] != value)
        return not option.offer.cause.is_mishap and not self._slots.history.issuperset(changed)

    def key(self, state: tuple[Any, ...]) -> Key:
        return tuple(map(self._number, self._slots.split(state)))

    def options(self, state: tuple[Any, ...], key: Key) -> list[Option]:
        found = []
        for source, memo in self._sources:
            if (questions := memo.get(key)) is None:
                with self._watching(state) as watched:
                    questions = memo.put(key, watched, [*map(self._question, in_every_order(partial(source, watched)))])
            for offer, answers in questions:
                if (options := answers.get(key)) is None:
                    with self._watching(state) as watched:
                        options = answers.put(key, watched, self._learn(offer, watched))
                found += options
        return found

    def readings(self, state: tuple[Any, ...], key: Key) -> list[object]:
        """For each state property, a token that stands for the values that it reads here."""
        return [memo.get(key) or self._read(test, memo, state, key) for test, memo in self._claims]

    def _read(self, test: Callable[[Any], bool], memo: Memo[object], state: tuple[Any, ...], key: Key) -> object:
        with self._watching(state) as watched:
            test(self._interpreter.world(watched))
        return memo.put(key, watched, object())

    @contextmanager
    def _watching(self, state: tuple[Any, ...]) -> Iterator[Watched]:
        watched = Watched.of(self._slots, state)
        with self._slots.watching():
            yield watched

    def _question(self, offer: Offer) -> _Question:
        place = (offer.cause, offer.sender, offer.instance, offer.call_cells, offer.position, offer.budget)
        key = place, id(offer.crash), exact(offer.event), exact(offer.pending)
        return self._questions.setdefault(key, (offer, Memo()))

    def _learn(self, offer: Offer, state: Watched) -> list[Option]:
        self.size += 1
        options = []
        for outcome, step in enumerate(self._interpreter.take(offer, state)):
            self._interpreter.found_in_step(step)  # for what it reads
            writes = tuple((slot, self._number(value)) for slot, value in self._slots.written(step.writes, state))
            rows = (offer.cause.value, *((move.instance, move.row) for move in step.moves))
            options.append(Option(offer, outcome, self._numbers.setdefault(rows, len(self._numbers)), writes))
        return options

    def _number(self, value: object) -> int:
        return self._numbers.setdefault(exact(value), len(self._numbers))
