"""Judging a log of calls and replies, a line at a time."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from os import PathLike
from typing import Any, NamedTuple

from attrs import define, field

from checkers.conformance.binding import Call, NotUnderstood
from checkers.conformance.finding import observed, result
from checkers.conformance.history import MAX_OPEN_CALLS, REPLIES, History, Violation, show
from checkers.conformance.lines import Lines
from checkers.conformance.play import label
from checkers.conformance.positions import TooManyPositions
from checkers.conformance.protocol import Protocol
from checkers.conformance.script import Json
from checkers.core.result import Result
from fsm import FencepostError
from fsm.traces.trace import LOG, TraceStep

FORMAT = 1
HEADER_KEYS = frozenset(["format", "clock_skew_seconds", "ordered"])
CALL_KEYS = frozenset(["time", "participant", "call", "operation", "body", "reply", "cancelled"])
MAX_PARTICIPANTS = 10_000
MEMORY = 200  # lines for which even a call that is long overdue is still waited for
CONTEXT = 12  # lines of the same participant that a finding shows


class Started(NamedTuple):
    line: int
    operation: str
    body: Json
    call: Call | NotUnderstood
    extras: frozenset[str]  # the keys of its line that mean nothing here

    def __str__(self) -> str:
        return f"{label(self.operation, self.body)} of line {self.line}"


@define
class Participant:
    history: History
    open: dict[object, Started] = field(factory=dict)
    recent: deque[tuple[int, Started, str, object]] = field(factory=lambda: deque(maxlen=CONTEXT))
    now: float = -math.inf


class Reader:
    """The protocol gives the binding for a first line; a log that has none gets that of an empty one."""

    def __init__(self, protocol: Protocol) -> None:
        self.protocol, self.binding = protocol, protocol.logged({})
        self.participants: dict[str, Participant] = {}
        self.name = ""
        self.fired: set[str] = set()
        self.counts = dict.fromkeys(["calls", "unanswered", "cancelled", "turned_away", "skipped", "restarts"], 0)
        self.doubts: list[str] = []
        self.notes: list[str] = []
        self.judged: dict[str, bool] = {}  # for each participant, whether any of its replies was
        # A key that comes with calls that end is a remark. One that never does may hold a call or its reply.
        self.remarks: set[str] = set()
        self.suspects: dict[str, int] = {}  # each with its first line

    def read(self, path: str | PathLike[str]) -> Result:
        trace, lines = None, Lines(path)
        try:
            for entry in lines:
                try:
                    self._take(lines.number, entry)
                except FencepostError as error:
                    raise lines.error(error) from None
        except Violation as violation:
            first, *rest = violation.lines
            steps = [TraceStep(LOG, "", self.name, _told(*each)) for each in self.participants[self.name].recent]
            about = f"The last lines about {self.name or 'the participant'}:"
            placed = Violation(violation.name, f"line {lines.number}: {first}", *rest)
            trace = observed(self.binding, steps, placed, None, about)
        except TooManyPositions as error:
            self.doubts.append(f"stopped at line {lines.number}: {error}")
        except KeyboardInterrupt:
            self.doubts.append(f"interrupted at line {lines.number}")
        self._restart()
        unread = [
            f"line {line} was not understood: its key {show(key)} may hold a call or a reply"
            for key, line in self.suspects.items()
            if key not in self.remarks
        ][:1]
        if not (self.counts["calls"] or trace or self.doubts):
            lack = "only calls that were turned away unread" if self.counts["turned_away"] else "no call with its reply"
            why = [f"{path} has {lack}, so there is nothing to judge", *unread]
            raise FencepostError("; ".join(why + ["its last line is cut off"] * bool(lines.cut_off)))
        details = {"lines": lines.number, **self.counts, "cut_off": lines.cut_off}
        details |= {"line": lines.number} if trace else {}
        notes = [*self._account(lines), *self.notes]
        traces = [trace] if trace else []
        notes += ["`soonest` and `latest` were left out"] * bool(self.binding.timed_rows)
        return result(self.binding, [REPLIES], traces, self.doubts + unread, self.fired, notes, None, **details)

    def _account(self, lines: Lines) -> Iterator[str]:
        """What became of every line."""
        counts, open_calls = self.counts, self.counts["unanswered"]
        yield f"{_some(counts['calls'], 'call')} explained in {_some(lines.number, 'line')}"
        if lines.cut_off is None:
            yield f"the log was read no further; {_some(open_calls, 'call')} had no end by then"
            return
        yield "warning: " * bool(open_calls) + f"{_some(open_calls, 'call')} had no end"
        cut = f"warning: the log is cut off, so line {lines.number} was left out"
        yield cut if lines.cut_off else "the log is not cut off"
        for name, noun, fate in [
            ("cancelled", "call", "cancelled"),
            ("turned_away", "call", "turned away unread"),
            ("skipped", "line", "of malformed calls that were turned away"),
            ("restarts", "restart", "of the servers, each marked by a line with `format`"),
        ]:
            yield from [f"{_some(counts[name], noun)} {fate}"] * bool(counts[name])
        if idle := [name for name, judged in self.judged.items() if not judged]:
            yield f"warning: no reply was judged at {_some(len(idle), 'participant')}: {_first(idle)}"
        if self.remarks:
            yield f"ignored keys: {_first(sorted(self.remarks))}"

    def _take(self, line: int, entry: Json) -> None:
        starts, ends = "operation" in entry, "reply" in entry or entry.get("cancelled") is True
        if not starts and not ends:
            return self._header(line, entry)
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
            self.judged.setdefault(self.name, False)
        participant = self.participants[self.name]
        participant.now = max(participant.now, time)
        if starts and not (ends and _repeats(participant.open.get(number), entry)):
            self._start(participant, line, number, entry, time)
        if ends:
            self._end(participant, line, number, entry)

    def _header(self, line: int, entry: Json) -> None:
        if "format" not in entry or "call" in entry or "body" in entry:
            found = f"the keys {_first(entry)}" if entry else "no key"
            raise FencepostError(f"it has {found}, but a call's line needs `operation`, `reply` or `cancelled`")
        if entry["format"] != FORMAT:
            raise FencepostError(f"the log has format {show(entry['format'])}; this version reads format {FORMAT}")
        extras = entry.keys() - HEADER_KEYS - self.protocol.header_keys
        if self.participants:
            self.counts["restarts"] += 1
            self._suspect(line, extras)
        else:
            self.remarks |= extras
        self._restart()
        self.binding = self.protocol.logged(entry)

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
            call = Call(binding.event(operation, body), time, cancelling=True, callee=self.name)
            self.remarks.update(f"body.{name}" for name in binding.ignored(call.event, body))
        except NotUnderstood as error:
            call = NotUnderstood(f"line {line} was not understood ({error})")
        busy = False
        for key, old in list(participant.open.items()):
            if not (isinstance(old.call, Call) and binding.abandoned(old.call, now)):
                busy = True
            elif line - old.line > MEMORY:
                self._give_up(old)
                history.cancelled(old.call, now, participant.open.pop(key))
        if not busy and history.restless(now - binding.patience):
            history.quiet(now - binding.patience, now, {})
        participant.open[number] = started = Started(line, operation, body, call, frozenset(entry.keys() - CALL_KEYS))
        if isinstance(call, Call):
            participant.recent.append((line, started, "starts", None))
            history.start(call)
        elif len(participant.open) > MAX_OPEN_CALLS:
            raise call

    def _end(self, participant: Participant, line: int, number: object, entry: Json) -> None:
        binding, history, now = self.binding, participant.history, participant.now
        if number not in participant.open:
            why = "it has no start, has ended, or was long overdue"
            where = f" at participant {show(self.name)}" * bool(self.name)
            raise FencepostError(f"call {show(number)} ends, but it is not open{where}: {why}")
        seen = binding.observed(entry.get("reply"))
        self.remarks.update(participant.open[number].extras, entry.keys() - CALL_KEYS)
        if binding.lost(seen):
            participant.open["lost", line] = participant.open.pop(number)
            return
        started = participant.open.pop(number)
        if isinstance(started.call, NotUnderstood):
            # After any other reply, the server has understood what we have not.
            if not binding.never_arrived(seen):
                raise FencepostError(f"this ends a call that was not turned away, yet {started.call}")
            self.counts["skipped"] += len({started.line, line})
        elif entry.get("reply") is not None or entry.get("cancelled") is not True:
            participant.recent.append((line, started, "is answered", seen))
            history.end(started.call, seen, now, started)
            binding.heard(started.call, seen)
            turned_away = binding.never_arrived(seen)
            self.counts["turned_away" if turned_away else "calls"] += 1
            self.judged[self.name] |= not turned_away
        else:
            participant.recent.append((line, started, "is cancelled", None))
            history.cancelled(started.call, now, started)
            self.counts["cancelled"] += 1

    def _restart(self) -> None:
        """The server has started again, or the log is over."""
        for participant in self.participants.values():
            for started in participant.open.values():
                self._give_up(started)
        if self.participants:
            self.notes += [note for note in self.binding.notes if note not in self.notes]
        self.participants = {}

    def _give_up(self, started: Started) -> None:
        self.counts["unanswered"] += 1
        self._suspect(started.line, started.extras)
        if isinstance(started.call, NotUnderstood) and not self.doubts:
            self.doubts.append(f"{started.call}, and has no reply")

    def _suspect(self, line: int, keys: Iterable[str]) -> None:
        for key in sorted(keys):
            self.suspects.setdefault(key, line)


def _repeats(started: Started | None, entry: Json) -> bool:
    """Whether a line that ends a call only says again what the call was. If not, it is a call of its own."""
    return started is not None and entry["operation"] == started.operation and entry.get("body") in (None, started.body)


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _first(names: Iterable[str]) -> str:
    shown = [show(name[:40]) for name in names]
    return ", ".join(shown[:8] + ["..."] * (len(shown) > 8))


def _told(line: int, started: Started, verb: str, reply: Any) -> str:
    subject = (
        label(started.operation, started.body) if verb == "starts" else f"{started.operation} of line {started.line}"
    )
    return f"line {line}: {subject} {verb}" + (f" {show(reply)}" if verb == "is answered" else "")
