"""Where the spec may be, given the calls so far.

A call takes effect in any number of moves between its start and its end, and the machine may move unseen. Every
position that fits so far is kept. Moves that change no state do not multiply positions: each position has, for
each open call, the *set* of stages that the call may have reached.
"""

from collections import deque
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from attrs import define, field

from checkers.conformance.binding import ANYTHING, Binding, Call
from checkers.conformance.timing import Times, Timing

MAX_POSITIONS = 20_000
UNTOLD: Final = object()  # a reply that cannot be told, or whose turn has passed


class Undecidable(Exception):
    """The history can be neither explained nor faulted."""


class TooManyPositions(Undecidable):
    """So much is concurrent or unseen that the history cannot be decided."""


@define(eq=False)
class Stage:
    """Where `row` has left a call: waiting for one of some events, or else with its reply. Each is made once."""

    waits: tuple[Any, ...]
    reply: Any = None
    row: str = ""
    sources: set["Stage"] = field(factory=set)  # the stages that have led here
    changed: str = ""  # a row that changed the state on the way here
    gave_up: bool = False  # by a `maybe` row with a reply, where the call would else have to wait: a timeout


class Position(NamedTuple):
    state: Any
    stages: tuple[frozenset[Stage], ...]  # for each open call
    unseen: frozenset[str] = frozenset()  # the rows that fired in the background
    times: Times = Times()


class Positions:
    """The positions, and the moves that lead on from them. A history narrows them down."""

    def __init__(self, binding: Binding) -> None:
        self.binding = binding
        self.calls: list[Call] = []
        self.positions = [Position(binding.initial, ())]
        self.timing = Timing(binding.table, ())
        self._stages: dict[Call, dict[object, Stage]] = {}

    def _closure(self, now: float, since: float | None = None) -> list[Position]:
        """Every position that moves up to `now` lead to, less those that another one includes or that time has left.

        With `since`, a position that time left only after then is kept.
        """
        found: dict[Any, tuple[list[Position], dict[object, Any]]] = {}
        todo, count = deque(self.positions), 0
        while todo:
            state, stages, unseen, times = position = todo.popleft()
            known, memo = found.setdefault(state, ([], {}))
            # Comparing is work too: without counting it, the limit would be reached only after hours.
            if (count := count + 1 + len(known) // 16) > MAX_POSITIONS * max(len(stages), 1):
                raise TooManyPositions(f"more than {MAX_POSITIONS:,} runs of the spec fit the calls so far")
            if known and any(_includes(other, position) for other in known):
                continue
            spread = [self._spread(state, call, each, now, memo) for call, each in zip(self.calls, stages, strict=True)]
            stages = tuple([each for each, _ in spread])
            position = Position(state, stages, unseen, times)
            known[:] = (
                [*(other for other in known if not _includes(position, other)), position] if known else [position]
            )
            for at, (_, onward) in enumerate(spread):
                for after, to in onward:
                    if later := self.timing.after(times, after, "", now):
                        todo.append(Position(after, (*stages[:at], to, *stages[at + 1 :]), unseen, later))
            if None not in memo:
                memo[None] = [m for m in self.binding.background(state, now) if m.after != state and not m.waits]
            for move in memo[None]:
                if later := self.timing.after(times, move.after, move.row, now):
                    todo.append(Position(move.after, stages, unseen | {move.row}, later))
        positions = [position for known, _ in found.values() for position in known]
        if not self.timing.rows:
            return positions
        then = now if since is None else since
        current = (p for p in positions if self.timing.deadline(p.times) >= then)
        return [p._replace(times=p.times._replace(now=max(p.times.now, then))) for p in current]

    def _spread(
        self, state: Any, call: Call, stages: frozenset[Stage], now: float, memo: dict[object, Any]
    ) -> tuple[frozenset[Stage], list[tuple[Any, frozenset[Stage]]]]:
        """The stages that a call can reach without changing the state, and its moves that do change it."""
        if stages not in memo:
            reached, onward = set(stages), []
            todo = [stage for stage in stages if stage.waits]
            for waiting in todo:
                for after, stage in self._next(state, call, waiting, now):
                    if after is not state and after != state:
                        onward.append((after, frozenset([stage])))
                    elif stage not in reached:
                        reached.add(stage)
                        todo += [stage] if stage.waits else []
            memo[stages] = frozenset(reached), onward
        return memo[stages]  # type: ignore[no-any-return]

    def _next(self, state: Any, call: Call, source: Stage, now: float) -> Iterator[tuple[Any, Stage]]:
        known = self._stages[call]
        for move in self.binding.moves(state, source.waits, call, now):
            # A caller that is answered takes it that its call was carried out, not that it was called off.
            called_off = move.reply is ANYTHING and self.binding.cancels and self.binding.cancellations((move.event,))
            outcomes = [(move.after, move.waits, UNTOLD if called_off else move.reply)]
            if move.row in self.binding.waived:
                outcomes += [(after, (), ANYTHING) for after in self.binding.part_way(move)]
            for after, waits, reply in outcomes:
                stage = known.setdefault((waits, self.binding.identity(reply), move.row), Stage(waits, reply, move.row))
                stage.sources.add(source)
                if self.binding.may_give_up and move.row in self.binding.planned.uncertain and reply is not ANYTHING:
                    stage.gave_up = stage.gave_up or (not waits and self._must_wait(state, source, call, now))
                if self.binding.cancels:
                    stage.changed = stage.changed or source.changed or (move.row if after != state else "")
                yield after, stage

    def _must_wait(self, state: Any, stage: Stage, call: Call, now: float) -> bool:
        move = self.binding.likely(state, stage.waits, call, now)
        return move is None or bool(move.waits)


def _includes(one: Position, other: Position) -> bool:
    wider = one.unseen <= other.unseen and all(map(frozenset.issubset, other.stages, one.stages))
    return wider and (one.times is other.times or one.times.includes(other.times))
