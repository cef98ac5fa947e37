"""From the interpreter's steps to a trace."""

from collections.abc import Iterable, Iterator
from typing import Any

from fsm.rows import Move
from fsm.semantics.interpreter import Interpreter
from fsm.semantics.steps import Step
from fsm.specification import Spec
from fsm.traces.trace import Finding, Trace, TraceChange, TraceMove, TraceStep
from fsm.values import describe, exact, field_names


def record(spec: Spec, steps: Iterable[Step], finding: Finding | None = None) -> Trace:
    """The trace of these steps, which lead on from the spec's initial state."""
    interpreter = Interpreter(spec.system)
    about = [spec.summary] if spec.summary else []
    about += [f"Fault {name}: {spec.fault(name).sentence}" for name in spec.chosen_faults]
    machines = {name: interpreter.initial[interpreter.where[name]] for name in interpreter.instances}
    start = {str(n): {f: describe(getattr(s, f)) for f in field_names(type(s)) or ()} for n, s in machines.items()}
    told = tuple(record_step(interpreter, step) for step in steps)
    chosen = (dict(spec.sizes), spec.chosen_faults, spec.chosen_fixes)
    return Trace(spec.reference or spec.name, told, finding, *chosen, tuple(about), start)


def record_step(interpreter: Interpreter, step: Step) -> TraceStep:
    offer = step.offer
    return TraceStep(
        offer.cause.value,
        str(offer.sender),
        str(offer.instance),
        describe(offer.event),
        tuple(map(_record_move, step.moves)),
        tuple(_changes(interpreter, step)),
        tuple(under_way(interpreter, step.after)),
    )


def under_way(interpreter: Interpreter, state: tuple[Any, ...]) -> Iterator[str]:
    """The pending calls and messages of a state, in words."""
    for (kind, *names), value in zip(interpreter.addresses, state, strict=True):
        if kind == "caller" and value:
            yield f"{names[1]} -> {names[0]}: {describe(value.event)} waits for {describe(value.waits)}"
        for pending in value if kind == "link" else ():
            stage = f"waits for {describe(pending.waits)}" if pending.waits else "is in flight"
            stage += ", and may be overtaken" * pending.straggling
            stage = f"has its answer {describe(pending.answer)} in flight" if pending.answer else stage
            yield f"{names[0]} -> {names[1]}: {describe(pending.event)} {stage}"


def _record_move(move: Move[Any]) -> TraceMove:
    reply = None if move.reply is None else describe(move.reply)
    outputs = tuple(map(describe, move.waits)), tuple(map(describe, move.sent))
    return TraceMove(
        str(move.instance), describe(move.event), move.row, describe(move.call), reply, *outputs, move.hidden
    )


def _changes(interpreter: Interpreter, step: Step) -> Iterator[TraceChange]:
    for cell, after in sorted(step.writes.items()):
        (kind, owner, *_), before = interpreter.addresses[cell], step.before[cell]
        if kind == "machine":
            pairs = [(name, getattr(before, name), getattr(after, name)) for name in field_names(type(after)) or ()]
        else:
            pairs = [("", before, after)] if kind in ("monitor", "budget") else []
        for name, old, new in pairs:
            if exact(old) != exact(new):
                yield TraceChange(str(owner), name, describe(old), describe(new))
