"""Walking a spec by hand: one line of input in, the new position out."""

from collections.abc import Iterator
from pathlib import Path

from checkers.core.evidence import FAILURES, SpecCrashed, witness
from checkers.core.loading import require_writable
from fsm import FencepostError, Misfit, Spec, Trace, Walk
from fsm.errors import unknown
from fsm.properties import DEADLOCK
from fsm.rows import RUNNING, phase_of
from fsm.semantics.steps import Step
from fsm.traces.recording import opening, record_step, under_way
from fsm.traces.trace import chosen, headline, step_lines
from fsm.values import describe, field_names, printable

HELP = """\
NUMBER      take that step
ROW         take the one step that fires this row; "MACHINE: ROW" if several machines could
back [N]    undo one step, or N
start [N]   list the initial states, or begin again in one of them
all         also list the steps that change nothing
story       print the walk so far
save FILE   save the walk as a trace
quit        leave"""


class Stepper:
    """A walk, and the commands that move it. A command that is refused changes nothing."""

    def __init__(self, spec: Spec, start: Trace | None = None) -> None:
        self.walk = Walk(spec)
        if start:
            self.walk.follow(start)

    def do(self, line: str) -> list[str]:
        """Carry out a command, and give the lines to print."""
        return [printable(each) for each in self._do(line)]

    def _do(self, line: str) -> list[str]:
        command, _, rest = line.strip().partition(" ")
        rest = rest.strip()
        match command, rest:
            case "", _:
                return []
            case "help" | "?", "":
                return HELP.split("\n")
            case "all", "":
                return list(self.position(everything=True))
            case "story", "":
                return str(self.trace()).split("\n")
            case "back", _ if not rest or rest.isdecimal():
                return self._back(_number(rest or "1"))
            case "start", _ if (not rest or rest.isdecimal()) and line.strip() not in self._enabled_rows():
                return self._start(rest)
            case "save", _ if rest and line.strip() not in self._rows():
                return self._save(rest)
        step = self._chosen(line.strip())
        self.walk.steps.append(step)
        told = record_step(self.walk.interpreter, step)
        return [*step_lines(told, f"{len(self.walk.steps)}. "), "", *self.position()]

    def position(self, everything: bool = False) -> Iterator[str]:
        """The state, what it breaks or reaches, and the steps that are enabled."""
        interpreter, state, taken = self.walk.interpreter, self.walk.state, len(self.walk.steps)
        starts = interpreter.starts
        number = next(n for n, start in enumerate(starts, 1) if start is self.walk.start)
        which = f" ({number} of {len(starts)}; `start` lists them)" * (len(starts) > 1)
        yield f"After step {taken}:" if taken else f"At the start{which}:"
        for (kind, name, *_), value in zip(interpreter.addresses, state, strict=True):
            if kind == "machine":
                own = [
                    f for f in field_names(type(value)) or () if f not in ("phase", *interpreter.shared.get(name, ()))
                ]
                phase = [describe(phase_of(value))] * (phase_of(value) is not RUNNING)
                yield f"  {name}: {', '.join([*phase, *(f'{f}={describe(getattr(value, f))}' for f in own)])}".rstrip()
            elif kind in ("shared", "monitor") or (kind == "budget" and value is not None):
                yield f"  {name}: {describe(value)}{' left' * (kind == 'budget')}"
        yield from (f"  {pending}" for pending in under_way(interpreter, state))
        yield from (f"{word}: {name}" for name, word in self._found().items())
        moving, idle = self._enabled()
        ending = (
            "No step is enabled." if interpreter.within(state) else "This is beyond the constraint, so runs end here."
        )
        yield "Enabled:" if moving or idle else ending
        for number, step in enumerate(moving + idle if everything else moving, 1):
            yield f"  [{number}] {self._label(step)}"
        if idle and not everything:
            yield f"  and {len(idle)} that change{'s' * (len(idle) == 1)} nothing; `all` lists them"

    def trace(self) -> Trace:
        """The walk, with what its last step broke or reached."""
        found = self._found()
        first = min(found, key=lambda name: found[name] != "VIOLATED", default=None)
        return witness(self.walk.spec, self.walk.start, self.walk.steps, first) if first else self.walk.trace()

    def _found(self) -> dict[str, str]:
        interpreter, state = self.walk.interpreter, self.walk.state
        goals, gaps, steps = interpreter.system.goal_names, interpreter.system.gap_names, self.walk.steps
        try:
            names = [claim.name for claim in interpreter.found_in_state(state)]
            names += [claim.name for step in steps[-1:] for claim in interpreter.found_in_step(step)]
            names += [] if steps else [claim.name for claim in interpreter.found_at_start(state)]
            names += [DEADLOCK] * interpreter.stuck(state, self.walk.enabled)
        except FAILURES as error:
            raise SpecCrashed(self.walk.spec, steps, error, self.walk.start) from error
        return {name: "Reached" if name in goals else "Known gap" if name in gaps else "VIOLATED" for name in names}

    def _enabled(self) -> tuple[list[Step], list[Step]]:
        """The steps that change the state, and those that do not."""
        steps, changes = self.walk.enabled, self.walk.interpreter.changes_state
        return [step for step in steps if changes(step)], [step for step in steps if not changes(step)]

    def _label(self, step: Step) -> str:
        told = record_step(self.walk.interpreter, step)
        rows = ", ".join(f'"{move.row}"{chosen(move)}' for move in told.moves if told.cause != "crash")
        late = " (the call is only slow)" * (told.cause == "timeout" and self._keeps_call(step))
        rows = rows or "; ".join(opening(self.walk.interpreter, step.after)) * (told.cause == "crash")
        return headline(told) + late + (f": {rows}" if rows else "")

    def _keeps_call(self, step: Step) -> bool:
        """A timeout has two outcomes, which differ only in whether the call is still under way."""
        (link,), call = step.offer.call_cells, step.offer.event.call
        before, after = (sum(p.event == call and not p.awaited for p in q) for q in (step.before[link], step[link]))
        return bool(after > before)

    def _rows(self) -> list[str]:
        return [row.name for table in self.walk.spec.system.tables for row in table.rows]

    def _enabled_rows(self) -> list[str]:
        return [row for step in self.walk.enabled for row in step.rows]

    def _start(self, number: str) -> list[str]:
        interpreter, starts = self.walk.interpreter, self.walk.interpreter.starts
        if not number:
            told = ["; ".join(opening(interpreter, start)) or "the only one" for start in starts]
            return [f"  [start {n}] {line}" for n, line in enumerate(told, 1)]
        if not 1 <= _number(number) <= len(starts):
            raise Misfit(f"there is no initial state {number}; the spec has {len(starts)}")
        self.walk.start, self.walk.steps = starts[_number(number) - 1], []
        return list(self.position())

    def _chosen(self, text: str) -> Step:
        moving, idle = self._enabled()
        steps = moving + idle
        if text.isdecimal():
            if not 1 <= _number(text) <= len(steps):
                raise Misfit(f"there is no step {text}; {len(steps)} are enabled")
            return steps[_number(text) - 1]
        names = [[name for m in step.moves for name in (m.row, f"{m.instance}: {m.row}")] for step in steps]
        fits = [number for number, each in enumerate(names) if text in each]
        if not fits:
            known = [name for each in names for name in each]
            raise Misfit(unknown("command or enabled row", text, [*known, "back", "all", "story", "save FILE", "help"]))
        if len(fits) > 1:
            options = "".join(f"\n  [{number + 1}] {self._label(steps[number])}" for number in fits)
            raise Misfit(f"several steps fire {text!r}; give a number:{options}")
        return steps[fits[0]]

    def _back(self, count: int) -> list[str]:
        if count > len(self.walk.steps):
            raise Misfit(f"cannot go back {count}: the walk has taken {len(self.walk.steps)}")
        for _ in range(count):
            self.walk.back()
        return list(self.position())

    def _save(self, path: str) -> list[str]:
        try:
            require_writable(Path(path))
            self.trace().save(path)
        except (FencepostError, OSError, ValueError) as error:
            raise FencepostError(f"cannot save the walk: {error}") from None
        return [f"Saved the trace to {path}"]


def _number(digits: str) -> int:
    if len(digits) > 9:
        raise Misfit("that number is too large")
    return int(digits)
