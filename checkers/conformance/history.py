"""Is there a run of the spec that explains these calls and replies? This knows no protocol."""

import json
from collections.abc import Callable, Collection, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any, Final

from checkers.conformance.binding import ANYTHING, Binding, Call
from checkers.conformance.positions import UNTOLD, Position, Positions, Stage, TooManyPositions, Undecidable
from checkers.conformance.timing import Timing
from fsm import Move

MAX_OPEN_CALLS = 1_000
CROWD = 24  # with more states than this, the binding is asked which are alike
OVERTAKEN: Final = Stage((), UNTOLD)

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


class History(Positions):
    """Feed it what happened, in order. It raises Violation at the first thing that no run of the spec explains."""

    def __init__(self, binding: Binding, fired: set[str] | None = None) -> None:
        super().__init__(binding)
        self.fired = set() if fired is None else fired  # the rows that every explanation needs
        self.inferred: list[str] = []  # the latest rows that must have fired unseen

    def keep_time(self, began: float, now: float) -> None:
        """Hold the rows to their `soonest` and `latest`. The machine was made between these times."""
        self.timing = Timing(self.binding.table, self.binding.timed_rows)
        self.positions = [p._replace(times=self.timing.start(p.state, began, now)) for p in self.positions]

    def known_until(self) -> float:
        """How far the timed rows have been followed."""
        return max(position.times.now for position in self.positions)

    def stall(self, seconds: float) -> None:
        self.positions = [p._replace(times=p.times.stalled(seconds)) for p in self.positions]

    def start(self, call: Call) -> None:
        if len(self.calls) >= MAX_OPEN_CALLS:
            raise TooManyPositions(f"more than {MAX_OPEN_CALLS:,} calls are open at once")
        if self.timing.rows:
            self.positions = self._closure(call.start)
        for other in self.calls:
            other.overlaps.add(type(call.event))
            call.overlaps.add(type(other.event))
        self.calls.append(call)
        self._stages[call] = {}
        fresh = frozenset([Stage((call.event,))])
        self.positions = [p._replace(stages=(*p.stages, fresh)) for p in self.positions]

    def offers(self, call: Call, now: float) -> bool:
        """Whether the table would take or put off this call, and each that is yet to be taken, in any order."""
        if {type(each.event) for each in (*self.calls, call)} <= self.binding.always_taken:
            return True
        before = self.positions
        self.start(call)
        try:
            return all(
                self.binding.takes(state, each.event)
                for state, stages, *_ in self._current(now)
                for each, reached in zip(self.calls, stages, strict=True)
                if any(not stage.row for stage in reached)
            )
        finally:
            del self.calls[-1], self._stages[call]
            self.positions = before

    def _current(self, now: float) -> list[Position]:
        """The positions in which a call may find the machine."""
        return self._closure(now)

    def end(self, call: Call, observed: object, now: float, label: object) -> str:
        """The call was answered. Gives the row that did it, if only one can have."""
        agrees, turned_away = self.binding.agrees, self.binding.never_arrived(observed)

        def fits(stage: Stage) -> bool:
            if stage.waits:
                return turned_away and not stage.row
            return stage.reply is ANYTHING or (stage.reply is not UNTOLD and agrees(stage.reply, observed))

        when = f" after {now - call.start:.3f} s" * bool(self.timing.rows)
        try:
            return self._finish(call, fits, now, lambda: f"{label} was answered {show(observed)}{when}")
        except Violation as violation:
            wrong = ([*self.binding.differences(reply, observed)] for reply in self.replies(call, now, True))
            if nearest := min(filter(None, wrong), key=lambda names: (len(names), names), default=None):
                violation.lines += (f"the nearest of these differs in {', '.join(nearest)}",)
            raise

    def replies(self, call: Call, now: float, timeouts: bool) -> list[Any]:
        """The replies that an open call may have by now."""
        at = self.calls.index(call)
        stages = (stage for p in self._closure(now) for stage in p.stages[at] if timeouts or not stage.gave_up)
        replies = (stage.reply for stage in stages if not stage.waits and stage.reply is not UNTOLD)
        return list({self.binding.identity(reply): reply for reply in replies}.values())

    def cancelled(self, call: Call, now: float, label: object, anywhere: bool = False) -> str:
        """The call ended with no reply. With `anywhere`, it may have left any wait with no effect.

        Under the general rule, a call that had to wait has had no effect, and any other all of its effect or none.
        A wait that has a row for cancellation is left by that row, however short it was.
        """
        binding, cancellations = self.binding, self.binding.table.cancellations
        void = binding.cancels and call.waited

        def fits(stage: Stage) -> bool:
            if not stage.waits:
                if not binding.cancels:
                    return True
                row = binding.table.row(stage.row)
                # A runner that has begun a row's commands, or holds the lock, may finish them.
                prompt = not row.send and not binding.table.lock
                avoidable = prompt and all(binding.cancellations(source.waits) for source in stage.sources)
                return not (void or avoidable) or any(kind in cancellations for kind in row.event)
            if binding.cancels and stage.changed and binding.droppable(stage.waits):
                raise Undecidable(
                    f'row "{stage.changed}" changes the state before its call waits, and the table has no row that '
                    "says what a cancellation undoes"
                )
            return anywhere or not stage.row or binding.droppable(stage.waits)

        why = ", so it must have no effect; but the other replies show that it had one" * binding.cancels
        return self._finish(call, fits, now, lambda: f"{label} was cancelled{' after it had waited' * void}{why}")

    def undecided(self, call: Call, now: float) -> None:
        """The call has stood still until now, so it has no reply yet, unless its effect has shown already."""
        at, kept = self.calls.index(call), []
        for state, stages, unseen, times in self._closure(now):
            if waiting := frozenset(stage for stage in stages[at] if stage.waits):
                kept.append(Position(state, (*stages[:at], waiting, *stages[at + 1 :]), unseen, times))
        self._keep(kept or self.positions)

    def not_timed_out(self, calls: Collection[Call], now: float) -> None:
        """These calls are still open, so a `maybe` row that ends their wait must fit from now on to explain a reply."""
        self.positions = self._patient(calls, now)

    def all_wait(self, now: float) -> bool:
        """Whether nothing can happen but for a `maybe` row that ends a wait. If so, each open call has had to wait."""
        positions = self._patient(self.calls, now)
        if any(move.after != p.state for p in positions for move in self.binding.background(p.state, now)):
            return False
        if not all(stage.waits for position in positions for each in position.stages for stage in each):
            return False
        self.quiet(now, now, dict.fromkeys(self.calls, ""))
        return True

    def _patient(self, calls: Collection[Call], now: float) -> list[Position]:
        """The positions in which none of these calls has given up, unless that has shown already."""
        positions = self._closure(now)
        for at in map(self.calls.index, calls):
            left = ((p, frozenset(stage for stage in p.stages[at] if not stage.gave_up)) for p in positions)
            kept = [p._replace(stages=(*p.stages[:at], each, *p.stages[at + 1 :])) for p, each in left if each]
            positions = kept or positions
        return positions

    def owed(self, calls: Collection[Call], now: float) -> bool:
        """Whether one of these calls can go on once the fair rows have fired, however the machine gets there."""
        binding, positions = self.binding, self._closure(now)
        onward = {p.state: {move.after for move in binding.background(p.state, now)} - {p.state} for p in positions}
        try:
            TopologicalSorter(onward).prepare()
        except CycleError:
            return False  # a machine that never comes to rest may pass a call by for ever

        def stays(state: object, call: Call, stages: frozenset[Stage]) -> bool:
            moves = (binding.likely(state, stage.waits, call, now) for stage in stages if stage.waits)
            return any(move is None or move.row in binding.waived for move in moves)

        return not any(
            all(stays(state, c, each) for c, each in zip(self.calls, stages, strict=True) if c in calls)
            for state, stages, *_ in positions
            if not binding.must_move(state)
        )

    def restless(self, now: float) -> bool:
        """Whether the machine may have something to do by itself."""
        return any(self.binding.due(position.state, now) for position in self.positions)

    def busy_until(self, now: float) -> float:
        """The latest time until which some open call may be waiting for a job."""
        each = (pair for position in self._closure(now) for pair in zip(self.calls, position.stages, strict=True))
        return max((self.binding.time_limit(s.waits, call) for call, stages in each for s in stages), default=0.0)

    def quiet(self, since: float, now: float, labels: dict[Call, str]) -> None:
        """There has been time for all that was due at `since`. The calls in `labels` were free to go on."""
        binding, kept = self.binding, []

        def overdue(move: Move[Any] | None) -> bool:
            return move is not None and move.row not in binding.waived

        def staying(state: object, call: Call, stages: frozenset[Stage]) -> frozenset[Stage]:
            stuck = [s for s in stages if s.waits and not overdue(binding.likely(state, s.waits, call, since))]
            return frozenset([stage for stage in stuck if stage.row] or stuck)

        positions = self._closure(now, since)
        positions = [each for each in positions if not overdue(binding.due(each.state, since))] or positions
        for state, stages, unseen, times in positions:
            left = [
                staying(state, c, each) if c in labels else each for c, each in zip(self.calls, stages, strict=True)
            ]
            kept += [Position(state, tuple(left), unseen, times)] if all(left) else []
        lines = []
        for call, label in labels.items():
            at = self.calls.index(call)
            if kept:
                self._credit(call, ends := {stage for position in kept for stage in position.stages[at]})
                call.waited = call.waited or all(stage.row for stage in ends)
            elif not any(staying(position.state, call, position.stages[at]) for position in positions):
                lines += [f"{label} has no answer{' in time' * bool(self.timing.rows)}", *self._allowed(positions, at)]
        if not kept:
            raise Violation(ANSWERS, *lines or [f"one of {', '.join(labels.values())} should have been answered"])
        self._keep(kept)

    def _finish(self, call: Call, fits: Callable[[Stage], bool], now: float, say: Callable[[], str]) -> str:
        at, positions, kept = self.calls.index(call), self._closure(now), []
        fitting = set(filter(fits, {stage for position in positions for stage in position.stages[at]}))
        if not fitting:
            raise Violation(REPLIES, say(), *self._allowed(positions, at))
        for position in positions:
            if not fitting.isdisjoint((stages := position.stages)[at]):
                others = stages[:at] + stages[at + 1 :]
                kept.append(
                    position._replace(stages=tuple(map(_overtaken, others)) if self.binding.ordered else others)
                )
        self._credit(call, fitting)
        del self.calls[at], self._stages[call]
        self._keep(kept)
        rows = {stage.row for stage in fitting}
        return rows.pop() if len(rows) == 1 else ""

    def _credit(self, call: Call, ends: Collection[Stage]) -> None:
        """Note the rows that lie on every way to these stages."""
        for row in {stage.row for stage in self._stages[call].values()} - self.fired:
            around = [stage for stage in ends if stage.row != row]
            for stage in around:
                around += [source for source in stage.sources if source.row != row and source not in around]
            if all(stage.row for stage in around):
                self.fired.add(row)

    def _keep(self, positions: list[Position]) -> None:
        if len(positions) > CROWD and len(states := list(dict.fromkeys(p.state for p in positions))) > CROWD:
            stand_ins = self.binding.alike(states)
            positions = [p._replace(state=stand_ins.get(p.state, p.state)) for p in positions]
        if positions[0].unseen and (certain := frozenset.intersection(*(p.unseen for p in positions))):
            self.fired |= certain
            self.inferred = sorted(certain)
            positions = [p._replace(unseen=p.unseen - certain) for p in positions]
        self.positions = positions

    def _allowed(self, positions: list[Position], at: int) -> Iterator[str]:
        rows: dict[str, set[str]] = {}
        for stage in {stage for position in positions for stage in position.stages[at] if not stage.waits}:
            if stage.reply is not UNTOLD:
                reply = "any answer" if stage.reply is ANYTHING else show(self.binding.expected(stage.reply))
                rows.setdefault(reply, set()).add(stage.row)
        for reply, names in sorted(rows.items())[:12]:
            yield f"the spec allows {reply}, by row {' or '.join(map(json.dumps, sorted(names)))}"
        if not rows:
            yield "the spec allows no answer here"


def _overtaken(stages: frozenset[Stage]) -> frozenset[Stage]:
    return frozenset(stage if stage.waits else OVERTAKEN for stage in stages)


def show(value: object) -> str:
    """JSON on one short line."""
    try:
        text = json.dumps(value, default=repr, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError):
        text = f"a {type(value).__name__} that is not JSON"
    return text if len(text) <= 300 else f"{text[:300]}..."
