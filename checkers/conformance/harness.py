"""Running a target until something is found, and making the finding short."""

import itertools
import re
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from attrs import evolve

from checkers.conformance.aliases import real_clock_reads
from checkers.conformance.binding import Binding, Scene, Unusable
from checkers.conformance.finding import Setup, observed, result
from checkers.conformance.history import ANSWERS, REPLIES, SENTENCES, Violation
from checkers.conformance.plan import MAX_BURST, Model, tour, walks
from checkers.conformance.play import Player
from checkers.conformance.positions import Undecidable
from checkers.conformance.script import Action, Script, simpler, weight
from checkers.conformance.small import GAPS, MAX_TIMERS, small_runs, timer_races
from checkers.conformance.timing import lateness
from checkers.core.result import Result
from checkers.core.shrinking import shrink
from fsm import FencepostError

BATCH = 50  # random runs that are generated at a time
ROWS_SHARE = 0.2  # of the time: the most that the first stage counts for, so that it cannot crowd out the others
PAIRS_SHARE = 0.6  # of the time; the rest is kept for the random runs
TIMERS_SHARE = 0.3  # at most, and only if the code has timers
SMALL_SHARE = 0.7  # the small runs come after the pairs, and end by then
MAX_SMALL_RUNS = 4000
SHRINK_SECONDS = 6.0
REAL_TRIES = 20
THREADED = "the code starts threads of its own, whose timing is not controlled, so a run may not repeat"
OWNED = "each call has a task of its own; for a lock with an owner, give SimpleNamespace(acquire=lambda: lock)"

Gist = tuple[str, str, frozenset[str]]


class Harness:
    properties: Collection[str] = SENTENCES  # those that the result speaks of

    def __init__(self, kind: type[Player], target: object, binding: Binding, setup: Setup, directory: Path) -> None:
        self.kind, self.target, self.binding, self.setup, self.directory = kind, target, binding, setup, directory
        self.fired: set[str] = set()
        self.succeeded: set[str] = set()
        self.waited: set[str] = set()
        self.has_timers = False
        self.doubts: list[str] = []
        self.notes: list[str] = []
        self.runs = 0
        self.failure: Player | None = None  # the run that has a violation
        self.keep_going = False
        self.findings: dict[Gist, Player] = {}  # the earlier failures, shrunk
        self._shrunk: set[Gist] = set()
        self._numbers = itertools.count()
        # A loaded machine must not test less than an idle one, so in process it is processor time that counts.
        self._clock = time.process_time if kind.control else time.perf_counter
        self._began = self._clock()

    def search(self, seed: int, examples: int, seconds: float, keep_going: bool) -> None:
        binding, self.keep_going = self.binding, keep_going
        if not binding.requests:
            why = f"{binding.spec.name} has none, or all are left out"
            if binding.probe:
                why = f"{binding.probe.operation} only looks on, so name another operation with it"
            raise FencepostError(f"there is no call to make: {why}")
        if binding.general:
            self.notes += [] if binding.cancels else ["cancellation was not tried; add --cancel"]
            self.notes.append(f"a call could be {binding.patience:g} s slow; set that with --patience")
        if binding.timed_rows:
            self.notes.append(f"each time, a timed row could be {lateness(binding.timed_rows):g} s late")
        if not self.first_run():
            return self.shrink()
        model = Model(binding, self.kind.control)
        plan = tour(model)
        if not plan.complete:
            self.notes.append("the tour stopped short of the end of the spec's graph")
        batches = (walks(model, seed * 1_000_003 + at, min(BATCH, examples - at)) for at in range(0, examples, BATCH))
        bursts = [runs[-1][0] for runs in model.bursts.values() if runs]
        stages = [
            ("the tour of rows", [*plan.rows, *bursts, *binding.long_runs], seconds * 4),
            ("the tour of pairs", plan.pairs, seconds * PAIRS_SHARE),
            ("the races with timers", self._timer_races(model, seconds * TIMERS_SHARE), seconds * 4),
            ("the small runs", self._small_runs(model, seconds * SMALL_SHARE), seconds * 4),
            ("the random runs", itertools.chain.from_iterable(batches), seconds),
        ]
        for name, scripts, limit in stages:
            for script in self.in_time(name, scripts, self._began + limit, name == stages[0][0]):
                if self.attempt((*script, *binding.epilogue)).violation and not self.goes_on():
                    return
            if name == stages[0][0]:
                self._began = max(self._began, self._clock() - seconds * ROWS_SHARE)
        unfilled = {binding.requests[at].operation for at, runs in model.bursts.items() if runs is None}
        for operation in sorted(unfilled - self.waited):
            self.doubts.append(f"{MAX_BURST} calls of {operation} do not make one wait, so try a smaller size")
        for operation in sorted(plan.succeeding - self.succeeded):
            self.doubts.append(f"{operation} was refused every time, so what follows it is untested")
        if binding.left_out:
            for operation in sorted({each.operation for each in binding.requests} - plan.succeeding - self.succeeded):
                self.doubts.append(f"{operation} cannot succeed without an operation that is left out")

    def in_time(self, stage: str, scripts: Iterable[Script], stop: float, is_vital: bool) -> Iterator[Script]:
        """The scripts, until the clock passes `stop`. It is a doubt if that cuts a vital stage, or all of any."""
        for count, script in enumerate(scripts):
            if self._clock() > stop:
                cut = f"time ran out after {count} of {stage}; raise --seconds for more"
                return (self.doubts if is_vital or not count else self.notes).append(cut)
            yield script

    def _timer_races(self, model: Model, seconds: float) -> Iterator[Script]:
        if not self.has_timers:
            return
        stop = self._clock() + seconds

        def rings(script: Script) -> bool:
            return self._clock() > stop or all(a.seconds for a in self._play(script).done if a.kind == "timer")

        for count, script in enumerate(timer_races(model, rings)):
            if self._clock() > stop:
                return self.notes.append(f"time ran out after {count} races with the code's timers; raise --seconds")
            yield script
        self.notes.append(f"the first {MAX_TIMERS} timers after each kind of action were raced")

    def _small_runs(self, model: Model, limit: float) -> Iterator[Script]:
        """As many depths as there is time for. It notes the last that was played in full."""
        if not self.binding.general:
            return
        bound = None
        for count, (depth, script) in enumerate(small_runs(model)):
            if script is None:
                bound = depth
            elif count > MAX_SMALL_RUNS or self._clock() - self._began > limit:
                break
            else:
                yield script
        pairs = f"every pair of actions, 0 to {GAPS[-1]} ticks apart,"
        self.notes.append(
            f"not {pairs} was played, even from the start"
            if bound is None
            else f"{pairs} was played from each state to depth {bound}"
        )

    def repeat(self, script: Script) -> None:
        """Play a saved script. In real time a race may take many tries."""
        if not self.first_run():
            return
        sent = [*self.binding.requests, self.binding.probe, *itertools.chain(*self.binding.long_runs)]
        known = {"", *(action.operation for action in sent if action)}
        try:
            for action in script:
                if action.operation not in known:
                    raise FencepostError(f"it needs {action.operation}, which this target is not sent")
                if action.kind == "send":
                    self.binding.event(action.operation, self.binding.body(action, 0, Scene("", self.directory)))
        except (FencepostError, LookupError, TypeError, AttributeError) as error:
            raise FencepostError(f"the trace does not fit: {error}") from None
        for _ in range(REAL_TRIES):
            if (player := self.attempt(script)).violation:
                return
            self.doubts += [f"the trace could not be played: {why}" for why in player.unplayed]
            if self.kind.control and not player.threaded:
                return

    def first_run(self) -> bool:
        """Whether it passes. It shows what the implementation offers."""
        player = self._play(self.binding.prelude)
        self.failure = player if player.violation else None
        self.binding.learn(player.implementation)
        return self.failure is None

    def attempt(self, script: Script) -> Player:
        player = self._play(script)
        self.failure = player if player.violation else None
        self.runs += 1
        return player

    def shrink(self) -> None:
        """Delete and simplify steps for as long as the same property breaks."""
        assert self.failure
        stop, requests = self._clock() + SHRINK_SECONDS, self.binding.requests
        best, weigh = self.failure, partial(weight, requests=requests)
        alike = 2 if self.keep_going else 1  # when each finding counts, one must not shrink into another
        sought = _gist(best)[:alike]

        def replay(script: Sequence[Action]) -> list[Action] | None:
            nonlocal best
            player = self._play(tuple(script))
            if player.violation and _gist(player)[:alike] == sought and weigh(player.done) < weigh(best.done):
                self.failure = best = player
            return best.done

        variants = partial(simpler, requests=requests)
        shrink(best.done, replay, variants, lambda: best.blocked or self._clock() > stop, weigh)

    def goes_on(self) -> bool:
        """Deal with the run that has failed. Says whether to look for more."""
        assert self.failure
        if (gist := _gist(self.failure)) not in self._shrunk:
            self._shrunk.add(gist)
            first = self.failure
            self.shrink()
            if not (sure := next(filter(self._recurs, [self.failure, first]), None)):
                assert first.violation
                self.doubts.append(f"one run failed, and {REAL_TRIES} replays did not: {first.violation.lines[0]}")
                self._shrunk.remove(gist)
                self.failure = None
                return True
            if self.binding.timed_rows and (reads := real_clock_reads(partial(self._play, tuple(sure.done)))):
                raise Unusable(f"{reads[0]} reads a real clock that it kept; give it `time.monotonic` in `make`")
            self.findings.setdefault(_gist(sure), sure)
        blocked, self.failure = self.failure.blocked, None
        if blocked and self.keep_going:
            self.notes.append("the search ended at code that blocks the loop")
        return self.keep_going and not blocked

    def _recurs(self, failed: Player) -> bool:
        """Whether the same property breaks again. A server's races seldom recur, and a blocked loop takes too long."""
        if not self.kind.control or (failed.blocked and not failed.threaded):
            return True
        replays = (self._play(tuple(failed.done)) for _ in range(REAL_TRIES))
        return any(each.violation and _gist(each)[0] == _gist(failed)[0] for each in replays)

    def result(self) -> Result:
        traces = []
        for player in [*self.findings.values(), *filter(None, [self.failure])]:
            assert player.violation
            setup = evolve(self.setup, script=tuple(player.done))
            about = self.binding.explain(setup.script)
            traces.append(observed(self.binding, player.steps, player.violation, setup, *about))
            if player.violation.name in (REPLIES, ANSWERS):
                self.notes.append("if the implementation differs from a row on purpose, say so with --waive ROW")
            elif re.match(r"release\w*\(.*?\) raised RuntimeError", player.violation.lines[0]):
                self.notes.append(OWNED)
        doubts = list(dict.fromkeys(self.doubts))
        found = result(self.binding, self.properties, traces, doubts, self.fired, self.notes, self.runs)
        return evolve(found, findings=tuple(traces)) if self.keep_going else found

    def player(self) -> Player:
        directory = self.directory / f"run{next(self._numbers)}"
        return self.kind(self.target, self.binding, directory, self.fired, self.succeeded)

    def _play(self, script: Script) -> Player:
        player = self.player()
        try:
            player.run(script)
        except Violation as violation:
            player.violation = violation
        except Undecidable as error:
            self.doubts.append(f"a run could not be judged: {error}")
        self.waited |= player.waited
        self.has_timers |= player.has_timers
        if player.threaded and THREADED not in self.notes:
            self.notes.append(THREADED)
        return player


def _gist(player: Player) -> Gist:
    """What tells findings apart: the property, the symptom less its arguments and numbers, and the kinds of step."""
    assert player.violation
    symptom = re.sub(r"\(.*?\)|0x\w+|\d+", "", player.violation.lines[0])
    return player.violation.name, symptom, frozenset(action.operation or action.kind for action in player.done)


def run(
    kind: type[Player],
    target: object,
    binding: Binding,
    setup: Setup,
    work: Callable[[Harness], None],
    harness_kind: type[Harness] = Harness,
) -> Result:
    """An interrupt ends the work, and leaves the result inconclusive unless something has been found."""
    with tempfile.TemporaryDirectory(prefix="fencepost-", ignore_cleanup_errors=True) as directory:
        harness = harness_kind(kind, target, binding, setup, Path(directory))
        try:
            work(harness)
        except KeyboardInterrupt:
            harness.doubts.append("interrupted")
        return harness.result()
