"""Holding real code against a spec: in process, over HTTP, and from logs."""

from collections.abc import Iterable
from os import PathLike
from typing import Any

from checkers.conformance import finding
from checkers.conformance.finding import Setup
from checkers.conformance.log import Reader
from checkers.conformance.protocol import home_of, protocol_of
from checkers.conformance.target import is_url, run_on
from checkers.core.loading import built, load, spec_of
from checkers.core.result import Result
from fsm import FencepostError, Spec, System
from fsm.specification import as_spec


def conform(
    target: object,
    *,
    spec: Spec | System | str | None = None,
    machine: str | None = None,
    seed: int = 0,
    operations: Iterable[str] | None = None,
    waive: Iterable[str] = (),
    examples: int = 200,
    seconds: float = 12.0,
    cancel: bool = False,
    patience: float | None = None,
    keep_going: bool = False,
    fix: Iterable[str] = (),
) -> Result:
    """Drive an implementation through runs made from a spec, by default that of the built-in protocol.

    `target` is a `make` function, an ASGI app, `file.py:name` of either, or a URL. After a tour of the spec come
    `examples` random runs, as far as `seconds` allow. With `cancel`, calls are cancelled at every await. A call that
    can go on has `patience` virtual seconds to do so. With `keep_going`, each distinct finding is in `findings`.
    The code is steered into each gap in `fix`, and unless a `spec` is given that is all that is done.
    Do not aim it at a server that is in use.
    """
    if examples < 0 or not seconds > 0:
        raise FencepostError("`examples` must not be negative, and `seconds` must be positive")
    chosen = None if operations is None else _names(operations, ",")
    named = target if isinstance(target, str) and not is_url(target) else ""
    setup = Setup((), named, machine, chosen, _names(waive), cancel, patience)
    searches = not (gaps := _names(fix)) or spec is not None
    if gaps:
        home = load(home_of(gaps, spec)) if spec is None or isinstance(spec, str) else as_spec(spec)
        spec = built(home.with_fix(*gaps))
    protocol = protocol_of(spec, setup)

    def work(harness: Any) -> None:
        for gap in protocol.spec.chosen_fixes:
            if gap not in protocol.gaps:
                harness.notes.append(f"no steps are known that lead into {gap}; the table had its fix")
            elif not (harness.failure or harness.findings):
                harness.steer(gap)
        if searches and not (harness.failure or harness.findings):
            harness.search(seed, examples, seconds, keep_going)

    return run_on(target, protocol, work)


def rerun(trace: str | PathLike[str], target: object = None) -> Result:
    """Play a finding that was saved with `result.trace.save(path)` again; by default, against the same target."""
    saved, setup = finding.load(trace)
    if not (target := target or setup.target) or (target is setup.target and is_url(setup.target)):
        raise FencepostError(f"{trace} does not name its target; give it: fencepost conform TARGET --replay {trace}")
    protocol = protocol_of(spec_of(saved), setup)
    if saved.finding and (gap := saved.finding.property) in saved.fixes and gap in protocol.gaps:
        return run_on(target, protocol, lambda harness: harness.steer(gap))
    return run_on(target, protocol, lambda harness: harness.repeat(setup.script))


def validate(
    spec: Spec | System | str, log: str | PathLike[str], *, machine: str | None = None, waive: Iterable[str] = ()
) -> Result:
    """Judge a log: JSON Lines of calls and replies, as `fencepost serve --log` writes them."""
    return Reader(protocol_of(spec, Setup((), machine=machine, waive=_names(waive)))).read(log)


def _names(names: Iterable[str], separator: str = "\n") -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, names.split(separator) if isinstance(names, str) else names)))
