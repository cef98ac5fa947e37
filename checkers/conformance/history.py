"""Is there a run of the spec that explains these calls and replies? This knows no protocol.

A call takes effect in any number of moves between its start and its end, and the machine may move unseen. The history
keeps every position that fits so far. Moves that change no state do not multiply positions: each position has, for
each open call, the *set* of stages that the call may have reached.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Final, NamedTuple

from checkers.conformance.binding import Binding, Call
from fsm import Move

MAX_POSITIONS = 20_000
MAX_OPEN_CALLS = 1_000
CROWD = 24  # with more states than this, the binding is asked which are alike
ANYTHING: Final = object()  # the reply of a waived row

REPLIES, ANSWERS, ERRORS = "replies-fit-the-spec", "calls-are-answered", "no-stray-errors"
SENTENCES = {
    REPLIES: "Some run of the spec gives these replies, each within the start and end of its call.",
    ANSWERS: "A call is answered once the spec no longer lets it wait.",
    ERRORS: "The implementation raises nothing, in a call or in the background.",
}


class Violation(Exception):
    """The history breaks the named property."""

    def __init__(self, name: str, *lines: str) -> None:
        super().__init__(name, *lines)
        self.name, self.lines = name, lines


class TooManyPositions(Exception):
    """So much is concurrent or unseen that the history cannot be decided."""


class Stage(NamedTuple):
    """How far a call has got by way of `rows`: it waits for one of some events, or else it has its reply."""

    waits: tuple[Any, ...]
    reply: Any = None
    rows: tuple[str, ...] = ()


class Position(NamedTuple):
    state: Any
    stages: tuple[frozenset[Stage], ...]  # for each open call
    unseen: frozenset[str] = frozenset()  # the rows that fired in the background


class History:
    """Feed it what happened, in order. It raises Violation at the first thing that no run of the spec explains."""

    def __init__(self, binding: Binding, fired: set[str] | None = None) -> None:
        self.binding = binding
        self.calls: list[Call] = []
        self.positions = [Position(binding.initial, ())]
        self.fired = set() if fired is None else fired  # the rows that every explanation needs

    def start(self, call: Call) -> None:
        if len(self.calls) >= MAX_OPEN_CALLS:
            raise TooManyPositions(f"more than {MAX_OPEN_CALLS:,} calls are open at once")
        self.calls.append(call)
        fresh = frozenset([Stage((call.event,))])
        self.positions = [Position(state, (*stages, fresh), unseen) for state, stages, unseen in self.positions]

    def end(self, call: Call, observed: object, now: float, label: object) -> tuple[str, ...]:
        """The call was answered. Gives the rows that it must have fired."""
        agrees, turned_away = self.binding.agrees, self.binding.never_arrived(observed)

        def fits(stage: Stage) -> bool:
            if stage.waits:
                return turned_away and not stage.rows
            return stage.reply is ANYTHING or agrees(stage.reply, observed)

        return self._finish(call, fits, now, lambda: f"{label} was answered {show(observed)}")

    def cancelled(self, call: Call, now: float, label: object, anywhere: bool = False) -> tuple[str, ...]:
        """The call ended because its caller went away. With `anywhere`, it may have left any wait with no effect."""

        def fits(stage: Stage) -> bool:
            return anywhere or not stage.waits or not stage.rows or self.binding.droppable(stage.waits)

        return self._finish(call, fits, now, lambda: f"{label} was cancelled")

    def forget(self, call: Call, now: float) -> None:
        """The call will never be answered. It may have got anywhere, except that it holds up nothing any more."""
        self.cancelled(call, now, "a call without a reply")

    def restless(self, now: float) -> bool:
        """Whether the machine may have something to do by itself."""
        return any(self.binding.due(position.state, now) for position in self.positions)

    def quiet(self, since: float, now: float, labels: dict[Call, str]) -> None:
        """There has been time for all that was due at `since`. The calls in `labels` were free to go on."""
        binding, kept = self.binding, []

        def overdue(move: Move[Any] | None) -> bool:
            return move is not None and move.row not in binding.waived

        def stays(state: object, call: Call, stage: Stage) -> bool:
            return bool(stage.waits) and not overdue(binding.likely(state, stage.waits, call, since))

        positions = self._closure(now)
        positions = [position for position in positions if not overdue(binding.due(position.state, since))] or positions
        for state, stages, unseen in positions:
            left = tuple(
                frozenset(stage for stage in each if stays(state, call, stage)) if call in labels else each
                for call, each in zip(self.calls, stages, strict=True)
            )
            if all(left):
                kept.append(Position(state, left, unseen))
        if not kept:
            lines = []
            for call, label in labels.items():
                at = self.calls.index(call)
                stuck = not any(stays(p.state, call, stage) for p in positions for stage in p.stages[at])
                lines += [f"{label} has no answer", *self._allowed(positions, at)] if stuck else []
            raise Violation(ANSWERS, *lines or [f"one of {', '.join(labels.values())} should have been answered"])
        self._keep(kept)

    def _finish(self, call: Call, fits: Callable[[Stage], bool], now: float, say: Callable[[], str]) -> tuple[str, ...]:
        at, positions = self.calls.index(call), self._closure(now)
        kept, paths = [], []
        for state, stages, unseen in positions:
            if fitting := [stage.rows for stage in stages[at] if fits(stage)]:
                paths += fitting
                kept.append(Position(state, stages[:at] + stages[at + 1 :], unseen))
        if not kept:
            raise Violation(REPLIES, say(), *self._allowed(positions, at))
        del self.calls[at]
        self._keep(kept)
        rows = paths[0] if len(paths) == 1 else tuple(r for r in min(paths) if all(r in path for path in paths))
        self.fired.update(rows)
        return rows

    def _keep(self, positions: list[Position]) -> None:
        if len(positions) > CROWD and len(states := list(dict.fromkeys(p.state for p in positions))) > CROWD:
            twins = self.binding.alike(states)
            positions = [p._replace(state=twins.get(p.state, p.state)) for p in positions]
        if positions[0].unseen and (certain := frozenset.intersection(*(p.unseen for p in positions))):
            self.fired |= certain
            positions = [p._replace(unseen=p.unseen - certain) for p in positions]
        self.positions = positions

    def _allowed(self, positions: list[Position], at: int) -> Iterator[str]:
        answers = {stage for position in positions for stage in position.stages[at] if not stage.waits}
        rows: dict[str, set[str]] = {}
        for stage in answers:
            if stage.reply is not ANYTHING:
                rows.setdefault(show(self.binding.expected(stage.reply)), set()).add(stage.rows[-1])
        for reply, names in sorted(rows.items())[:12]:
            yield f"the spec allows {reply}, by row {' or '.join(map(json.dumps, sorted(names)))}"
        if not answers:
            yield "the spec allows no answer yet"

    def _closure(self, now: float) -> list[Position]:
        """Every position that moves up to `now` lead to, less those that another one includes."""
        found: dict[Any, tuple[list[Position], dict[object, Any]]] = {}
        todo, count = self.positions[::-1], 0
        while todo:
            state, stages, unseen = todo.pop()
            known, memo = found.setdefault(state, ([], {}))
            if known and _included(stages, unseen, known):
                continue
            if (count := count + 1) > MAX_POSITIONS:
                raise TooManyPositions(f"more than {MAX_POSITIONS:,} runs of the spec fit the calls so far")
            spread = [self._spread(state, call, each, now, memo) for call, each in zip(self.calls, stages, strict=True)]
            stages = tuple(each for each, _ in spread)
            known[:] = [p for p in known if not _included(p.stages, p.unseen, [Position(state, stages, unseen)])]
            known.append(Position(state, stages, unseen))
            for at, (_, onward) in enumerate(spread):
                for after, stage in onward:
                    todo.append(Position(after, (*stages[:at], frozenset([stage]), *stages[at + 1 :]), unseen))
            if None not in memo:
                memo[None] = [m for m in self.binding.background(state, now) if m.after != state and not m.waits]
            todo += [Position(move.after, stages, unseen | {move.row}) for move in memo[None]]
        return [position for known, _ in found.values() for position in known]

    def _spread(
        self, state: Any, call: Call, stages: frozenset[Stage], now: float, memo: dict[object, Any]
    ) -> tuple[frozenset[Stage], list[tuple[Any, Stage]]]:
        """The stages that a call can reach without changing the state, and its moves that do change it."""
        if (call, stages) not in memo:
            reached, onward = set(stages), []
            todo = [stage for stage in stages if stage.waits]
            while todo:
                for after, stage in self._next(state, call, todo.pop(), now):
                    if after is not state and after != state:
                        onward.append((after, stage))
                    elif stage not in reached:
                        reached.add(stage)
                        todo += [stage] if stage.waits else []
            memo[call, stages] = frozenset(reached), onward
        return memo[call, stages]  # type: ignore[no-any-return]

    def _next(self, state: Any, call: Call, stage: Stage, now: float) -> Iterator[tuple[Any, Stage]]:
        for move in self.binding.moves(state, stage.waits, call, now):
            rows = stage.rows if move.row in stage.rows else (*stage.rows, move.row)
            yield move.after, Stage(move.waits, move.reply, rows)
            if move.row in self.binding.waived:
                # A row that begins a wait may have taken a lock, so only the call's end is left open then.
                for after in (state,) if move.waits else (state, move.after):
                    yield after, Stage((), ANYTHING, rows)


def _included(stages: tuple[frozenset[Stage], ...], unseen: frozenset[str], others: Iterable[Position]) -> bool:
    return any(other.unseen <= unseen and all(map(frozenset.issubset, stages, other.stages)) for other in others)


def show(value: object) -> str:
    """JSON on one short line."""
    try:
        text = json.dumps(value, default=repr, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError):
        text = f"a {type(value).__name__} that is not JSON"
    return text if len(text) <= 300 else f"{text[:300]}..."
