"""Judging a log of calls and replies, a line at a time."""

import json
import math
from collections import deque
from collections.abc import Callable, Iterator
from os import PathLike
from typing import Any, NamedTuple

from attrs import define, field

from checkers.conformance.binding import Binding, Call, NotUnderstood
from checkers.conformance.finding import conclude, observed
from checkers.conformance.history import MAX_OPEN_CALLS, REPLIES, History, TooManyPositions, Violation, show
from checkers.conformance.play import label
from checkers.conformance.script import Json
from checkers.result import Result
from fsm import FencepostError
from fsm.trace import TraceStep

FORMAT = 1
MAX_LINE = 32 * 2**20  # characters
MAX_PARTICIPANTS = 10_000
MEMORY = 200  # lines for which even a call that is long overdue is still waited for
CONTEXT = 12  # lines of the same participant that a finding shows


class Started(NamedTuple):
    line: int
    operation: str
    body: Json
    call: Call | NotUnderstood

    def __str__(self) -> str:
        return f"{label(self.operation, self.body)} of line {self.line}"


@define
class Participant:
    history: History
    open: dict[object, Started] = field(factory=dict)
    recent: deque[tuple[int, Started, str, object]] = field(factory=lambda: deque(maxlen=CONTEXT))
    now: float = -math.inf


class Reader:
    """`bind` gives the binding for a first line; a log that has none gets that of an empty one."""

    def __init__(self, bind: Callable[[Json], Binding]) -> None:
        self.bind, self.binding = bind, bind({})
        self.participants: dict[str, Participant] = {}
        self.name = ""
        self.fired: set[str] = set()
        self.counts = dict.fromkeys(["lines", "calls", "unanswered", "turned_away", "skipped"], 0)
        self.doubts: list[str] = []
        self.notes: list[str] = []

    def read(self, path: str | PathLike[str]) -> Result:
        trace, line = None, 0
        try:
            for line, entry in self._entries(path):
                try:
                    self._take(line, entry)
                except FencepostError as error:
                    raise FencepostError(f"{path}, line {line}: {error}") from None
        except Violation as violation:
            first, *rest = violation.lines
            steps = [TraceStep("log", "", self.name, _told(*each)) for each in self.participants[self.name].recent]
            about = f"The last lines about {self.name or 'the participant'}:"
            trace = observed(
                self.binding, steps, Violation(violation.name, f"line {line}: {first}", *rest), None, about
            )
        except TooManyPositions as error:
            self.doubts.append(f"stopped at line {line}: {error}")
        except KeyboardInterrupt:
            self.doubts.append(f"interrupted at line {line}")
        self._restart()
        counts = self.counts
        if not (counts["calls"] or trace or self.doubts):
            lack = "only calls that were turned away unread" if counts["turned_away"] else "no call with its reply"
            raise FencepostError(f"{path} has {lack}, so there is nothing to judge")
        notes = [f"{counts['calls']:,} calls explained in {counts['lines']:,} lines", *self.notes]
        notes += [f"{counts['unanswered']:,} calls have no reply"] if counts["unanswered"] and not trace else []
        notes += [f"{counts['turned_away']:,} calls were turned away unread"] if counts["turned_away"] else []
        notes += [f"{counts['skipped']:,} lines were skipped: not calls, or malformed and refused"] * (
            counts["skipped"] > 0
        )
        where = {"line": line} if trace else {}
        return conclude(self.binding, [REPLIES], trace, self.doubts, self.fired, notes, None, **counts, **where)

    def _entries(self, path: str | PathLike[str]) -> Iterator[tuple[int, Json]]:
        try:
            # Bytes that are not UTF-8 are kept, so that the error can name their line.
            with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
                for line, text in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
                    self.counts["lines"] = line
                    if len(text) > MAX_LINE:
                        raise FencepostError(f"{path}, line {line}: it is longer than {MAX_LINE:,} characters")
                    if not text.isspace() and (entry := self._parse(text, f"{path}, line {line}")) is not None:
                        yield line, entry
        except OSError as error:
            raise FencepostError(f"cannot read {path}: {error.strerror}") from None

    def _parse(self, text: str, place: str) -> Json | None:
        try:
            text.encode()
            entry = json.loads(text.removeprefix("\ufeff"))  # Logs that were joined have a mark in the middle.
        except RecursionError:
            raise FencepostError(f"{place}: it is nested too deeply") from None
        except ValueError as error:
            if text.lstrip().startswith("{") and not text.endswith("\n"):
                self.notes.append("the last line is cut off, and was left out")
                return None
            cause = (
                "it is not UTF-8"
                if isinstance(error, UnicodeError)
                else f"it is not JSON ({getattr(error, 'msg', error)})"
            )
            raise FencepostError(f"{place}: {cause}") from None
        if not isinstance(entry, dict):
            raise FencepostError(f"{place}: expected a JSON object, not {show(entry)[:40]}")
        return entry

    def _take(self, line: int, entry: Json) -> None:
        starts, ends = "operation" in entry, "reply" in entry or entry.get("cancelled") is True
        if not starts and not ends:
            if "call" in entry:
                raise FencepostError("a call's line needs `operation`, `reply` or `cancelled`")
            if "format" not in entry:
                self.counts["skipped"] += 1
            elif entry["format"] != FORMAT:
                raise FencepostError(f"the log has format {show(entry['format'])}; this version reads format {FORMAT}")
            else:
                self._restart()
                self.binding = self.bind(entry)
            return
        number, time, self.name = entry.get("call"), entry.get("time"), entry.get("participant", "")
        if number is None and starts and ends:
            number = f"line {line}"
        if type(number) not in (int, str):
            raise FencepostError("`call` must be a number or a string that pairs a call with its reply")
        if time is None and not self.binding.timed:
            time = 0
        if not isinstance(time, int | float) or isinstance(time, bool) or not abs(time) < 1e12:
            raise FencepostError("`time` must be a number of Unix seconds")
        if not isinstance(self.name, str):
            raise FencepostError("`participant` must be a string")
        if self.name not in self.participants:
            if len(self.participants) >= MAX_PARTICIPANTS:
                raise FencepostError(f"a log may have at most {MAX_PARTICIPANTS:,} participants")
            self.participants[self.name] = Participant(History(self.binding, self.fired))
        participant = self.participants[self.name]
        participant.now = max(participant.now, time)
        if starts and (not ends or number not in participant.open):
            self._start(participant, line, number, entry, time)
        if ends:
            self._end(participant, line, number, entry)

    def _start(self, participant: Participant, line: int, number: object, entry: Json, time: float) -> None:
        binding, history, now = self.binding, participant.history, participant.now
        operation, body = entry["operation"], {} if entry.get("body") is None else entry["body"]
        if number in participant.open:
            raise FencepostError(f"call {show(number)} was started on line {participant.open[number].line} already")
        call: Call | NotUnderstood
        try:
            if not isinstance(operation, str) or not isinstance(body, dict):
                raise NotUnderstood("`operation` must be a string, and `body` an object")
            # The line that says so comes only at the end, so any call may be one whose caller has gone.
            call = Call(binding.event(operation, body), time, cancelling=True)
        except NotUnderstood as error:
            operation, body, call = "", {}, NotUnderstood(f"line {line} was not understood ({error})")
        busy = False
        for key, old in list(participant.open.items()):
            if not (isinstance(old.call, Call) and binding.abandoned(old.call, now)):
                busy = True
            elif line - old.line > MEMORY:
                self.counts["unanswered"] += 1
                history.cancelled(old.call, now, participant.open.pop(key))
        if not busy and history.restless(now - binding.patience):
            history.quiet(now - binding.patience, now, {})
        participant.open[number] = started = Started(line, operation, body, call)
        if isinstance(call, Call):
            participant.recent.append((line, started, "starts", None))
            history.start(call)
        elif len(participant.open) > MAX_OPEN_CALLS:
            raise call

    def _end(self, participant: Participant, line: int, number: object, entry: Json) -> None:
        binding, history, now = self.binding, participant.history, participant.now
        if number not in participant.open:
            raise FencepostError(f"call {show(number)} ends, but it is not open: it has no start, or was long overdue")
        seen = binding.observed(entry.get("reply"))
        if binding.lost(seen):
            participant.open["lost", line] = participant.open.pop(number)
            return
        started = participant.open.pop(number)
        if isinstance(started.call, NotUnderstood):
            if not binding.is_refusal(seen):
                raise FencepostError(f"this ends a call that was not refused, yet {started.call}")
            self.counts["skipped"] += 2
        elif "reply" in entry:
            participant.recent.append((line, started, "is answered", seen))
            history.end(started.call, seen, now, started)
            self.counts["turned_away" if binding.never_arrived(seen) else "calls"] += 1
        else:
            participant.recent.append((line, started, "is cancelled", None))
            history.cancelled(started.call, now, started)

    def _restart(self) -> None:
        """The server has started again, or the log is over."""
        for participant in self.participants.values():
            self.counts["unanswered"] += len(participant.open)
            unread = [each.call for each in participant.open.values() if isinstance(each.call, NotUnderstood)]
            self.doubts += [f"{error}, and has no reply" for error in unread[: not self.doubts]]
        self.participants = {}


def _told(line: int, started: Started, verb: str, reply: Any) -> str:
    subject = (
        label(started.operation, started.body) if verb == "starts" else f"{started.operation} of line {started.line}"
    )
    return f"line {line}: {subject} {verb}" + (f" {show(reply)}" if verb == "is answered" else "")
