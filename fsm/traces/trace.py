"""A trace: a run as plain data. It can be printed and drawn without its spec, and replayed with it."""

import json
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import attrs
from attrs import field, frozen

from fsm.errors import FencepostError
from fsm.rows import Move
from fsm.semantics.interpreter import Interpreter
from fsm.semantics.steps import Step
from fsm.specification import Size, Spec
from fsm.values import describe, exact, field_names

FORMAT = 1
MAX_BYTES = 256 * 2**20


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


@frozen
class TraceChange:
    """A field of a machine that changed. A budget or a monitor has no `field`."""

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

    def __str__(self) -> str:
        from fsm.traces.story import story

        return story(self)

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, **attrs.asdict(self)}

    def save(self, path: str | PathLike[str]) -> None:
        Path(path).write_text(json.dumps(self.to_json(), indent=1) + "\n", encoding="utf-8")

    @staticmethod
    def load(path: str | PathLike[str]) -> "Trace":
        import cattrs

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
        from cattrs.preconf.json import make_converter

        try:
            return make_converter().structure(data, Trace)
        except cattrs.BaseValidationError as error:
            raise FencepostError(f"{path} is not a trace: {cattrs.transform_error(error)[0]}") from None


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
