"""From the interpreter's steps to a trace."""

from collections.abc import Iterable, Iterator
from typing import Any

from fsm.parts import Shared, starts_of
from fsm.rows import ANY, Move
from fsm.semantics.interpreter import Interpreter
from fsm.semantics.steps import State, Step
from fsm.semantics.wiring import Wiring
from fsm.specification import Spec
from fsm.traces.trace import Finding, Trace, TraceChange, TraceMove, TraceStep
from fsm.values import Bag, describe, exact, field_names


def record(spec: Spec, start: State, steps: Iterable[Step], finding: Finding | None = None) -> Trace:
    """The trace of these steps, which lead on from that initial state."""
    interpreter = Interpreter(spec.system)
    about = [spec.summary] if spec.summary else []
    about += [f"Fault {name}: {spec.fault(name).sentence}" for name in spec.chosen_faults]
    told = tuple(record_step(interpreter, step) for step in steps)
    first = fields_of(interpreter, start), opening(interpreter, start)
    chosen = (dict(spec.sizes), spec.chosen_faults, spec.chosen_fixes)
    return Trace(spec.reference or spec.name, told, finding, *chosen, tuple(about), *first)


def fields_of(wiring: Wiring, state: State) -> dict[str, dict[str, str]]:
    """The machines and shared variables of a state, in words."""
    return {
        str(owner): {name: describe(value) for name, value in _fields(wiring, cell, state[cell]).items()}
        for cell, (kind, owner, *_) in enumerate(wiring.addresses)
        if kind in ("machine", "shared")
    }


def opening(wiring: Wiring, start: State) -> tuple[str, ...]:
    """What tells an initial state from the others."""
    options: dict[str, Any] = {name: starts_of(instance) for name, instance in wiring.instances.items()}
    options |= {variable.name: variable.starts or () for variable in wiring.system.all(Shared)}
    lines = []
    for owner, fields in fields_of(wiring, start).items():
        values = [_fields(wiring, wiring.where[owner], option) for option in options[owner]]
        varying = [name for name in fields if len({exact(each[name]) for each in values}) > 1]
        lines += [f"{owner}: {', '.join(f'{name} {fields[name]}'.lstrip() for name in varying)}"] * bool(varying)
    return tuple(lines)


def _fields(wiring: Wiring, cell: int, value: object) -> dict[str, Any]:
    """A machine's own fields, which leaves out its copies of shared variables. Anything else is one nameless field."""
    kind, owner, *_ = wiring.addresses[cell]
    if kind != "machine":
        return {"": value} if kind in ("shared", "monitor", "budget") else {}
    names = field_names(type(value)) or ()
    return {name: getattr(value, name) for name in names if name not in wiring.shared.get(owner, ())}


def record_step(interpreter: Interpreter, step: Step) -> TraceStep:
    offer = step.offer
    return TraceStep(
        offer.cause.offered.value,
        str(offer.sender),
        str(offer.instance),
        describe(offer.event),
        tuple(map(_record_move, step.moves)),
        tuple(_changes(interpreter, step)),
        tuple(under_way(interpreter, step.after)),
    )


def under_way(interpreter: Wiring, state: State) -> Iterator[str]:
    """The pending calls and messages of a state, in words."""
    for (kind, *names), value in zip(interpreter.addresses, state, strict=True):
        if kind == "caller" and value:
            for call in value if type(value) is Bag else [value]:
                yield f"{names[1]} -> {names[0]}: {describe(call.event)} waits for {describe(call.waits)}"
        for pending in value if kind == "link" else ():
            stage = f"waits for {describe(pending.waits)}" if pending.waits else "is in flight"
            stage += ", and may be overtaken" * pending.straggling
            stage = f"has its answer {describe(pending.answer)} in flight" if pending.answer else stage
            yield f"{names[0]} -> {names[1]}: {describe(pending.event)} {stage}"


def _record_move(move: Move[Any]) -> TraceMove:
    reply = None if move.reply is None else describe(move.reply)
    outputs = tuple(map(describe, move.waits)), tuple(map(describe, move.sent))
    marks = move.hidden, None if move.choice is ANY else describe(move.choice)
    return TraceMove(str(move.instance), describe(move.event), move.row, describe(move.call), reply, *outputs, *marks)


def _changes(interpreter: Interpreter, step: Step) -> Iterator[TraceChange]:
    for cell, after in sorted(step.writes.items()):
        old = _fields(interpreter, cell, step.before[cell])
        for name, new in _fields(interpreter, cell, after).items():
            if exact(old[name]) != exact(new):
                yield TraceChange(str(interpreter.addresses[cell][1]), name, describe(old[name]), describe(new))
