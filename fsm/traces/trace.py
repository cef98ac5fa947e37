"""A trace: a run as plain data, and its story. It is printed and drawn without its spec, and replayed with it."""

import json
from collections.abc import Iterator
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import attrs
from attrs import field, frozen

from fsm.errors import FencepostError
from fsm.specification import Size
from fsm.values import printable

FORMAT = 1
MAX_BYTES = 256 * 2**20
HARNESS, LOG = "harness", "log"  # in a trace of real code: the sender of a step, or the cause of a logged one
_HEADLINES = {
    "own": "{instance} takes a step",
    "request": "{sender} -> {instance}: {event}",
    "wake": "{instance} goes on with the waiting {call}",
    "deliver": "{sender} -> {instance}: {event} arrives",
    "answer": "{instance} gets {event}",
    "timeout": "{instance} gives up: {event}",
    "lose": "the network loses {event}, between {sender} and {instance}",
    "duplicate": "the network duplicates {event}, from {sender} to {instance}",
    "crash": "crash and restart of {instance}",
}
_VERDICTS = {"violation": "Violated", "goal": "Reached", "gap": "Known gap", "error": "Error"}


@frozen
class TraceMove:
    instance: str
    event: str
    row: str
    call: str
    reply: str | None = None
    waits: tuple[str, ...] = ()
    sent: tuple[str, ...] = ()
    hidden: bool = False
    choice: str | None = None


@frozen
class TraceChange:
    """A field of a machine that changed. A shared variable, a budget or a monitor has no `field`."""

    owner: str
    field: str
    before: str
    after: str


@frozen
class TraceStep:
    cause: str  # the value of a Cause
    sender: str
    instance: str
    event: str
    moves: tuple[TraceMove, ...] = ()
    changes: tuple[TraceChange, ...] = ()
    under_way: tuple[str, ...] = ()  # the calls and messages that are pending after the step


@frozen
class Finding:
    """What a trace shows. From step `loop` on (counted from 0) the steps repeat for ever; at the end, the run stops."""

    kind: Literal["violation", "goal", "gap", "error"]
    property: str
    sentence: str
    values: tuple[str, ...] = ()
    loop: int | None = None
    starved: tuple[str, ...] = ()
    fairness: tuple[str, ...] = ()


@frozen
class Trace:
    spec: str
    steps: tuple[TraceStep, ...]
    finding: Finding | None = None
    sizes: dict[str, Size] = field(factory=dict)
    faults: tuple[str, ...] = ()
    fixes: tuple[str, ...] = ()
    about: tuple[str, ...] = ()  # the sentences of the spec and of its faults
    start: dict[str, dict[str, str]] = field(factory=dict)  # each machine's fields before the first step
    opening: tuple[str, ...] = ()  # those of them that could have been otherwise, in words

    def __str__(self) -> str:
        """Who did what, the row that fired, the fields that changed, and what broke."""
        lines, loop = [*self.about, ""] if self.about else [], self.finding and self.finding.loop
        lines += ["It starts with:", *(f"     {line}" for line in self.opening)] * bool(self.opening)
        for number, step in enumerate(self.steps):
            lines += ["From here the steps repeat for ever:"] * (number == loop)
            lines += step_lines(step, f"{number + 1:3}. ", is_real=step.sender == HARNESS and not self.start)
        lines += ["In the initial state:"] * bool(self.start and not self.steps)
        lines += ["Here the run may stop for ever."] * (loop == len(self.steps))
        lines += ["", *_finding_lines(self.finding)] if self.finding else []
        return "\n".join(map(printable, lines))

    def to_json(self) -> dict[str, Any]:
        optional = "opening", "choice"  # left out if unused
        fields = attrs.asdict(self, filter=lambda key, value: key.name not in optional or value != key.default)
        return {"format": FORMAT, **fields}

    def save(self, path: str | PathLike[str]) -> None:
        Path(path).write_text(json.dumps(self.to_json(), indent=1) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        import cattrs  # It is slow to import.
        from cattrs.preconf.json import make_converter

        try:
            if Path(path).stat().st_size > MAX_BYTES:
                raise FencepostError(f"{path} is larger than a trace may be ({MAX_BYTES >> 20} MiB)")
            data = json.loads(Path(path).read_bytes())
        except OSError as error:
            raise FencepostError(f"cannot read {path}: {error.strerror}") from None
        except (ValueError, RecursionError) as error:
            raise FencepostError(f"{path} is not a trace: it is not JSON ({error})") from None
        if not isinstance(data, dict) or "format" not in data:
            raise FencepostError(f"{path} is not a trace: it has no format version")
        if data["format"] != FORMAT:
            raise FencepostError(f"{path} has trace format {data['format']!r}; this version reads format {FORMAT}")
        try:
            return make_converter().structure(data, cls)
        except cattrs.BaseValidationError as error:
            raise FencepostError(f"{path} is not a trace: {cattrs.transform_error(error)[0]}") from None


def headline(step: TraceStep) -> str:
    """One line on who did what."""
    call = step.moves[0].call if step.moves else step.event
    template = _HEADLINES.get(step.cause, _HEADLINES["request"])
    return template.format(sender=step.sender, instance=step.instance, event=step.event, call=call)


def step_lines(step: TraceStep, number: str, is_real: bool = False) -> list[str]:
    """Of real code, only what was done to it and what it answered are known. A log's line has its own number."""
    first = step.event if step.cause == LOG else number + (step.event if is_real else headline(step))
    details = map(_reply_line, step.moves) if is_real else _effect_lines(step)
    return [first, *(" " * (len(number) + 2) + line for line in details)]


def _reply_line(move: TraceMove) -> str:
    deed = "unseen:" if move.hidden else move.call + f" -> {move.reply} " * (move.reply is not None)
    return f'{deed} row "{move.row}"' if move.row else deed.rstrip()


def _effect_lines(step: TraceStep) -> Iterator[str]:
    for number, move in enumerate(step.moves if step.cause != "crash" else ()):
        yield (f"{move.instance} gets {move.event}, " if number else "") + _move_line(move)
    for owner, changes in groupby(step.changes, lambda change: change.owner):
        yield f"{owner}: " + ", ".join(f"{c.field} {c.before} -> {c.after}".lstrip() for c in changes)


def _move_line(move: TraceMove) -> str:
    deeds = [f"answers {move.reply}"] if move.reply is not None else []
    deeds += ["the call waits"] if move.waits else []
    deeds += [f"sends {', '.join(move.sent)}"] if move.sent else []
    return f'row "{move.row}"{chosen(move)}' + (f": {'; '.join(deeds)}" if deeds else "")


def chosen(move: TraceMove) -> str:
    return "" if move.choice is None else f" with {move.choice}"


def verdict(finding: Finding) -> str:
    return f"{_VERDICTS[finding.kind]}: {finding.property}"


def _finding_lines(finding: Finding) -> Iterator[str]:
    yield f"{verdict(finding)}. {finding.sentence}"
    yield from (f"  {value}" for value in finding.values)
    yield from (f"  {line}" for line in fairness_lines(finding))


def fairness_lines(finding: Finding) -> Iterator[str]:
    """Of a run that goes on for ever: who was starved, and what was assumed."""
    if finding.loop is not None:
        yield from (f"starved: {who}" for who in finding.starved or ["nobody; no other step is possible"])
        yield from (f"assumed: {fair}" for fair in finding.fairness or ["no fairness"])
