"""A trace, told as text."""

from collections.abc import Iterator
from itertools import groupby

from fsm.traces.trace import Finding, Trace, TraceMove, TraceStep
from fsm.values import printable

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


def story(trace: Trace) -> str:
    """Who did what, the row that fired, the fields that changed, and what broke."""
    lines = [*trace.about, ""] if trace.about else []
    for number, step in enumerate(trace.steps):
        if trace.finding and trace.finding.loop == number:
            lines.append("From here the steps repeat for ever:")
        first, *rest = step_lines(step)
        lines += [f"{number + 1:3}. {first}", *(f"       {line}" for line in rest)]
    if not trace.steps:
        lines.append("In the initial state:")
    if trace.finding:
        if trace.finding.loop == len(trace.steps):
            lines.append("Here the run may stop for ever.")
        lines += ["", *finding_lines(trace.finding)]
    return "\n".join(map(printable, lines))


def headline(step: TraceStep) -> str:
    """One line on who did what."""
    call = step.moves[0].call if step.moves else step.event
    template = _HEADLINES.get(step.cause, _HEADLINES["request"])
    return template.format(sender=step.sender, instance=step.instance, event=step.event, call=call)


def step_lines(step: TraceStep) -> Iterator[str]:
    yield headline(step)
    for number, move in enumerate(step.moves if step.cause != "crash" else ()):
        yield (f"{move.instance} gets {move.event}, " if number else "") + _move_line(move)
    for owner, changes in groupby(step.changes, lambda change: change.owner):
        yield f"{owner}: " + ", ".join(f"{c.field} {c.before} -> {c.after}".lstrip() for c in changes)


def _move_line(move: TraceMove) -> str:
    deeds = [f"answers {move.reply}"] if move.reply is not None else []
    deeds += ["the call waits"] if move.waits else []
    deeds += [f"sends {', '.join(move.sent)}"] if move.sent else []
    return f'row "{move.row}"' + (f": {'; '.join(deeds)}" if deeds else "")


def verdict(finding: Finding) -> str:
    return f"{_VERDICTS[finding.kind]}: {finding.property}"


def finding_lines(finding: Finding) -> Iterator[str]:
    yield f"{verdict(finding)}. {finding.sentence}"
    yield from (f"  {value}" for value in finding.values)
    if finding.loop is not None:
        yield from (f"  starved: {who}" for who in finding.starved or ["nobody; no other step is possible"])
        yield from (f"  assumed: {fair}" for fair in finding.fairness or ["no fairness"])
