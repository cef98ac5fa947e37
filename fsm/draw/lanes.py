"""A trace as arrows and notes on one lane for each machine, and those lanes as a Mermaid sequence diagram."""

from collections.abc import Iterator, Sequence
from typing import Literal

from attrs import frozen

from fsm.draw import escape
from fsm.traces.trace import Finding, Trace, TraceChange, TraceMove, TraceStep, chosen, fairness_lines, verdict


@frozen
class Arrow:
    source: str
    target: str
    text: str
    kind: Literal["send", "reply", "lost"] = "send"


@frozen
class Note:
    """What happened on one lane: usually a row that fired. Budgets and monitors have no lane."""

    lane: str | None
    title: str
    lines: tuple[str, ...] = ()


def marks(trace: Trace, step: TraceStep) -> list[Arrow | Note]:
    """What to draw for a step, from top to bottom."""
    drawn: list[Arrow | Note] = list(_opening(step))
    last = {move.instance: number for number, move in enumerate(step.moves)}
    arrivals = [_arrival(step.moves, number) for number in range(len(step.moves))]
    for number, move in enumerate(step.moves):
        if arrival := arrivals[number]:
            drawn.append(arrival)
        changes = [c for c in step.changes if c.owner == move.instance and last[move.instance] == number]
        later = [arrow for arrow in arrivals[number + 1 :] if arrow and arrow.source == move.instance]
        to_outside = number == 0 and step.cause in ("request", "wake") and step.sender not in trace.start
        lines = [f"goes on with {move.call}"] * (number == 0 and step.cause == "wake")
        lines += map(_change, changes)
        lines += ["the call waits"] * bool(move.waits)
        lines += [f"sends {sent}" for sent in move.sent if not any(_carries(sent, a.target, a.text) for a in later)]
        if move.reply is not None and not to_outside and not any(arrow.kind == "reply" for arrow in later):
            lines.append(f"answers {move.reply}")
        drawn.append(Note(move.instance, move.row + chosen(move), tuple(lines)))
        if move.reply is not None and to_outside:
            text = f"{move.call} gets {move.reply}" if step.cause == "wake" else move.reply
            drawn.append(Arrow(move.instance, step.sender, text, "reply"))
    for owner in dict.fromkeys(change.owner for change in step.changes if change.owner not in last):
        lines = [_change(change) for change in step.changes if change.owner == owner]
        title = "is set" if "" in trace.start.get(owner, ()) else "sees"
        drawn.append(Note(owner, title, tuple(lines)) if owner in trace.start else Note(None, owner, tuple(lines)))
    return drawn


def _opening(step: TraceStep) -> Iterator[Arrow]:
    """What set the step off. A machine's own step, a wake and a crash come from no other lane."""
    ends = step.sender, step.instance
    if step.cause in ("timeout", "lose"):
        yield Arrow(*ends, step.event + " is lost" * (step.cause == "lose"), "lost")
    elif step.cause not in ("own", "wake", "crash"):
        text = step.event + " is duplicated" * (step.cause == "duplicate")
        yield Arrow(*ends, text, "reply" if step.cause == "answer" else "send")


def _arrival(moves: Sequence[TraceMove], number: int) -> Arrow | None:
    """How the event of a later move reached it over a direct link."""
    move = moves[number]
    for earlier in reversed(moves[:number]):
        if any(_carries(sent, move.instance, move.event) for sent in earlier.sent):
            return Arrow(earlier.instance, move.instance, move.event)
        if move.event.startswith(f"Reply(sender={earlier.instance}, call={earlier.call}"):
            return Arrow(earlier.instance, move.instance, earlier.reply or "done", "reply")
    return None


def _carries(sent: str, target: str, event: str) -> bool:
    return sent in (event, f"To(target={target}, event={event})", f"Call(target={target}, event={event})")


def _change(change: TraceChange) -> str:
    return f"{change.field} {change.before} → {change.after}".lstrip()


def lanes(trace: Trace, steps: Sequence[Sequence[Arrow | Note]]) -> list[str]:
    """Those that take part: the callers from outside first, then the machines in the system's order."""
    ends = [(m.source, m.target) if isinstance(m, Arrow) else (m.lane,) for step in steps for m in step]
    names = dict.fromkeys(name for pair in ends for name in pair if name is not None)
    ordered = [name for name in names if name not in trace.start] + [name for name in trace.start if name in names]
    return ordered or list(trace.start) or ["system"]


def evidence(trace: Trace, finding: Finding) -> list[str]:
    """The lines that follow a verdict."""
    lines = [finding.sentence, *finding.values]
    if finding.loop is not None:
        stops = finding.loop >= len(trace.steps)
        lines.append("Here the run may stop for ever." if stops else f"Steps from {finding.loop + 1} repeat for ever.")
    return [*lines, *fairness_lines(finding)]


def mermaid(trace: Trace) -> str:
    steps = [marks(trace, step) for step in trace.steps]
    ids = {name: f"m{number}" for number, name in enumerate(lanes(trace, steps))}
    everyone = ",".join(dict.fromkeys(["m0", f"m{len(ids) - 1}"]))
    loop = trace.finding.loop if trace.finding else None

    def note(over: str, *lines: str) -> str:
        return f"Note over {over}: {'<br>'.join(map(escape.mermaid, lines))}"

    lines = [f"participant {lane} as {escape.mermaid(name)}" for name, lane in ids.items()]
    lines += [note(everyone, "It starts with", *trace.opening)] * bool(trace.opening)
    for number, step in enumerate(steps):
        lines += ["loop for ever"] * (number == loop)
        for place, mark in enumerate(step):
            count = f"({number + 1}) " if place == 0 else ""
            if isinstance(mark, Arrow):
                shaft = {"send": "->>", "reply": "-->>", "lost": "--x"}[mark.kind]
                lines.append(f"{ids[mark.source]}{shaft}{ids[mark.target]}: {count}{escape.mermaid(mark.text)}")
            else:
                over = everyone if mark.lane is None else ids[mark.lane]
                lines.append(note(over, mark.title, *mark.lines).replace(": ", f": {count}", 1))
    lines += ["end"] * (loop is not None and 0 <= loop < len(steps))
    if trace.finding:
        lines.append(note(everyone, verdict(trace.finding), *evidence(trace, trace.finding)))
    return "sequenceDiagram\n" + "".join(f"  {line}\n" for line in lines)
