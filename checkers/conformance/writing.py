"""A finding as a pytest file that needs only the user's code and the standard library."""

import inspect
import itertools
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType

from checkers.conformance import blocks, scaffold
from checkers.conformance.endings import Stretch, endings
from checkers.conformance.finding import Observed
from checkers.conformance.harness import Harness
from checkers.conformance.play import Done, Player
from checkers.conformance.positions import Undecidable
from checkers.conformance.protocol import Protocol, protocol_of
from checkers.conformance.target import run_on
from checkers.conformance.timing import lateness
from checkers.conformance.virtual import INSTANT
from checkers.core.loading import load_object, spec_of
from fsm import Trace

TRIAL_SECONDS = 60
FAILED = 7  # the exit status of a trial whose assertion failed
TRIAL = f"""
import runpy, sys
try:
    runpy.run_path(sys.argv[1])["test_finding"]()
except AssertionError:
    sys.exit({FAILED})
"""


def write_test(trace: Trace, target: str, path: Path) -> None:
    """Write a test of a finding, once it has been seen to fail too. Raises Undecidable if there is none."""
    assert isinstance(trace, Observed) and trace.conformance
    script, protocol = trace.conformance.script, protocol_of(spec_of(trace), trace.conformance)
    if type(protocol) is not Protocol:
        raise Undecidable(f"{trace.spec} has a wire format and a clock of its own")

    def work(harness: Harness) -> None:
        harness.repeat(script)
        if not harness.failure:
            raise Undecidable("the finding did not recur")
        _write(harness.failure, target, path)

    run_on(target, protocol, work)


def _write(player: Player, target: str, path: Path) -> None:
    if player.blocked:
        raise Undecidable("the code blocks the loop, so the test would never end")
    binding, stretches = player.binding, list[list[Done]]()
    for done in player.record:
        if done.action.ticks is None or not stretches:
            stretches.append([])
        stretches[-1].append(done)
    earlier = [Stretch(each, after[0].time, after[0].open) for each, after in itertools.pairwise(stretches)]
    last = stretches[-1] if stretches else []
    acted = last[-1].time + last[-1].action.seconds if last else player.began
    # A call that is answered too late shows only just before that. With no times in the spec, a longer wait shows more.
    earlier_ends = [player.ended - lateness(binding.timed_rows) * share for share in (0, 0.03, 0.1, 0.3, 1, 2, 3)]
    for end in earlier_ends if binding.timed_rows else [max(player.ended, acted + binding.patience)]:
        whole = [*earlier, Stretch(last, max(end, acted) + INSTANT)]
        text = _text(player, target, path, whole)
        if _fails(text, path):
            path.write_text(text, encoding="utf-8")
            return
    raise Undecidable("on a plain loop the calls end in a way that the spec allows")


def _fails(text: str, path: Path) -> bool:
    # Beside the real file, since it finds the user's code from where it is.
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as trial:
        trial.write(text)
    try:
        command = [sys.executable, "-BP", "-c", TRIAL, trial.name]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=TRIAL_SECONDS)
    except subprocess.TimeoutExpired:
        raise Undecidable(f"it ran for {TRIAL_SECONDS} s") from None
    finally:
        os.unlink(trial.name)
    if done.returncode not in (0, FAILED):
        raise Undecidable(f"it cannot run: {''.join(done.stderr.splitlines()[-1:])}")
    return done.returncode == FAILED


def _text(player: Player, target: str, path: Path, stretches: Sequence[Stretch]) -> str:
    assert player.violation
    binding, in_blocks = player.binding, isinstance(player.implementation, blocks.WithBlocks)
    parts = [inspect.getsource(each).split("\n\n\n", 1) for each in [scaffold, *[blocks] * in_blocks]]
    imports = {line for head, _ in parts for line in head.splitlines() if line.startswith(("import ", "from "))}
    module, name = load_object(target)
    folder, dotted = _place(module)
    folders = [_way(path.resolve().parent, each) for each in dict.fromkeys([folder, Path.cwd()])]
    subject = f"with_blocks(await run.make(make), {[*binding.kinds]!r})" if in_blocks else "await run.make(make)"
    lines = [
        f"# A finding of Fencepost, against {binding.spec.name!r}: {player.violation.lines[0]!r}",
        "",
        *sorted(imports, key=lambda line: (line.startswith("from"), line)),
        "\n\nasync def steps(run, make):",
        f"    run.subject = {subject}",
        *(f"    {line}" for stretch in stretches for line in _steps(stretch)),
        "\n\ndef test_finding():",
        "    allowed = [  # how the spec lets the calls end, in the order of their starts",
        *(f"        {_literal(each)}," for each in endings(binding, player.began, stretches)),
        "    ]",
        f"    with loaded({dotted!r}, {folders!r}) as adapter:",
        f"        Run().check(steps, adapter[{name or 'make'!r}], allowed)",
        *(f"\n\n{body.rstrip()}" for _, body in parts),
    ]
    return "\n".join(lines) + "\n"


def _place(module: ModuleType) -> tuple[Path, str]:
    """The folder from which a module is imported, and its name or its file there."""
    file = Path(module.__file__ or "").resolve()
    if module.__name__.startswith("_fencepost_"):
        return file.parent, f"./{file.name}"
    return file.parents[module.__name__.count(".") + (file.stem == "__init__")], module.__name__


def _way(start: Path, folder: Path) -> str:
    """On Windows no relative path leads to another drive."""
    return Path(os.path.relpath(folder, start) if folder.drive == start.drive else folder).as_posix()


def _steps(stretch: Stretch) -> Iterator[str]:
    now = stretch.end
    for action, now, number, _ in stretch.actions:
        yield from [f"await run.ticks({action.ticks})"] if action.ticks else []
        if action.kind == "send":
            gate = f", gate{number + 1} := asyncio.Event()" * action.hold
            yield f"call{number + 1} = run.start({action.operation!r}, {_literal(action.body)}{gate})"
        elif action.kind in ("cancel", "release"):
            yield f"call{number + 1}.cancel()" if action.kind == "cancel" else f"gate{number + 1}.set()"
        elif action.kind == "timer":
            yield f"await run.next_timer(within={round(action.seconds + 0.01, 4)})"
        else:
            yield f"{'run.clock.skip' if action.kind == 'jump' else 'await asyncio.sleep'}({action.seconds!r})"
        now += action.seconds
    yield f"await asyncio.sleep({round(max(stretch.end - now, INSTANT), 4)})"


def _literal(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_literal(name)}: {_literal(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    return "..." if value is ... else repr(value)
