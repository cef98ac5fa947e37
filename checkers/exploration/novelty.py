"""Where to go next: towards whatever has been seen least."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from random import Random
from typing import Any

from attrs import define

from checkers.exploration.lookahead import Key, Option
from fsm.semantics.steps import Step

TOURNAMENT = 30  # the rarest of this many features is chosen


@define(eq=False)
class Place:
    """A state, and how a run came to it."""

    state: tuple[Any, ...]
    key: Key
    parent: "Place | None" = None
    step: Step | None = None
    rows: Hashable = None
    depth: int = 0

    @property
    def path(self) -> list[Step]:
        steps, place = [], self
        while place.parent and place.step:
            steps.append(place.step)
            place = place.parent
        return steps[::-1]

    @property
    def start(self) -> tuple[Any, ...]:
        return self.path[0].origin if self.parent else self.state


class Landmarks:
    """Features of one kind that states have: how often each was seen, and a state that has it."""

    def __init__(self) -> None:
        self._seen: Counter[Hashable] = Counter()
        self._places: dict[Hashable, Place] = {}
        self._features: list[Hashable] = []

    def note(self, place: Place, features: Sequence[Hashable]) -> bool:
        """Count a state's features, and say whether one is new."""
        known = len(self._features)
        self._seen.update(features)
        for feature in features:
            if (best := self._places.get(feature)) is None:
                self._features.append(feature)
            if best is None or place.depth < best.depth:
                self._places[feature] = place
        return len(self._features) > known

    def rare(self, random: Random) -> Place | None:
        if not self._features:
            return None
        feature = min(random.choices(self._features, k=TOURNAMENT), key=self._seen.__getitem__)
        return self._places[feature]


class Novelty:
    def __init__(self) -> None:
        self._landmarks: dict[str, Landmarks] = defaultdict(Landmarks)
        self._visits: Counter[Key] = Counter()
        self._taken: Counter[Hashable] = Counter()

    def __len__(self) -> int:
        return len(self._visits)

    def note(self, place: Place, **kinds: Sequence[Hashable]) -> bool:
        """Count a visit to a state with these features, and say whether one is new."""
        self._visits[place.key] += 1
        return any([self._landmarks[kind].note(place, features) for kind, features in kinds.items()])  # noqa: C419

    def restart(self, random: Random) -> Place | None:
        """A state with a rare feature."""
        kinds = sorted(self._landmarks)
        return self._landmarks[random.choice(kinds)].rare(random) if kinds else None

    def choose(self, random: Random, place: Place, moves: Iterable[tuple[Option, Key]]) -> tuple[Option, Key]:
        """Prefer rare rows, rare pairs of rows, and new states. Many events that fire one row count as one."""
        groups: dict[Hashable, list[tuple[Option, Key]]] = {}
        for move in moves:
            groups.setdefault(move[0].rows, []).append(move)
        taken, visits = self._taken, self._visits
        choices, weights = [], []
        for rows, group in groups.items():
            share = 1 / (len(group) * ((1 + taken[rows]) * (1 + taken[place.rows, rows])) ** 0.5)
            choices += group
            weights += [share / ((1 + option.taken) ** 0.5 * (1 + visits[key]) ** 2) for option, key in group]
        option, key = random.choices(choices, weights)[0]
        option.taken += 1
        taken.update([option.rows, (place.rows, option.rows)])
        return option, key
