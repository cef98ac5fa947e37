"""Holding real code against a spec: in process, over HTTP, and from logs."""

from collections.abc import Callable, Iterable
from os import PathLike
from typing import Any

from checkers.conformance import finding
from checkers.conformance.binding import Binding, bind
from checkers.conformance.finding import Setup
from checkers.conformance.history import SENTENCES, Violation
from checkers.conformance.log import Reader
from checkers.conformance.play import is_asgi
from checkers.core.loading import load, load_object, spec_of
from checkers.core.result import Result
from fsm import FencepostError, Spec, System
from fsm.specification import as_spec

PARTICIPANT = "checkpoint.participant"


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
) -> Result:
    """Drive an implementation through runs made from a spec, by default the checkpoint participant's.

    `target` is a `make` function, an ASGI app, `file.py:name` of either, or a URL. After a tour of the spec come
    `examples` random runs, as far as `seconds` allow. On a running server, this closes admission again and again.
    """
    if examples < 0 or not seconds > 0:
        raise FencepostError("`examples` must not be negative, and `seconds` must be positive")
    chosen = None if operations is None else _names(operations, ",")
    setup = Setup((), target if isinstance(target, str) and not _is_url(target) else "", machine, chosen, _names(waive))
    return _run(target, _spec(spec), setup, lambda harness: harness.search(seed, examples, seconds))


def rerun(trace: str | PathLike[str], target: object = None) -> Result:
    """Play a finding that was saved with `result.trace.save(path)` again; by default, against the same target."""
    saved, setup = finding.load(trace)
    if not (target := target or setup.target) or (target is setup.target and _is_url(setup.target)):
        raise FencepostError(f"{trace} does not name its target; give it: fencepost conform TARGET --replay {trace}")
    return _run(target, spec_of(saved), setup, lambda harness: harness.repeat(setup.script))


def validate(
    spec: Spec | System | str, log: str | PathLike[str], *, machine: str | None = None, waive: Iterable[str] = ()
) -> Result:
    """Judge a log: JSON Lines of calls and replies, as `fencepost serve --log` writes them."""
    chosen, waived = _spec(spec), _names(waive)
    if not _is_participant(chosen, machine):
        binding = bind(chosen, machine, waived)
        return Reader(lambda _: binding).read(log)
    from checkers.checkpoint.outside import Logged

    return Reader(lambda header: Logged(chosen, waived, header)).read(log)


def _run(target: object, spec: Spec, setup: Setup, work: Callable[[Any], None]) -> Result:
    from checkers.conformance.harness import Factory, run

    def limited(binding: Any) -> Any:
        if setup.operations is not None:
            binding.limit_to(setup.operations)
        return binding

    if isinstance(target, str) and not _is_url(target):
        module, name = load_object(target)
        if name is None and not hasattr(module, "make"):
            raise FencepostError(f"{target} has no function `make`; name one, as in {target}:make")
        target = getattr(module, name or "make")
        if not callable(target):
            raise FencepostError(f"{name or 'make'} is a {type(target).__name__}, not a function or an ASGI app")
    if isinstance(target, str) or is_asgi(target):
        if not _is_participant(spec, setup.machine):
            raise FencepostError(f"{spec.name} has no HTTP routes; give a `make` function whose object has `call`")
        from checkers.checkpoint.outside import Live
        from checkers.checkpoint.remote import server

        # The options are checked before the server is touched.
        with server(target, limited(Live(spec, setup.waive))) as live:
            try:
                live.binding = limited(Live(spec, setup.waive, live.measure_grace()))
            except Violation as violation:
                trace = finding.observed(live.binding, (), violation, None)
                return finding.conclude(live.binding, SENTENCES, trace, [], set(), (), 1)
            except KeyboardInterrupt:
                return finding.conclude(live.binding, SENTENCES, None, ["interrupted"], set(), (), 0)
            return run(live, setup, work)
    if not callable(target):
        raise FencepostError(f"the target is a {type(target).__name__}, not a `make` function, an ASGI app or a URL")
    return run(Factory(target, limited(_in_process(spec, setup))), setup, work)


def _in_process(spec: Spec, setup: Setup) -> Binding:
    if not _is_participant(spec, setup.machine):
        return bind(spec, setup.machine, setup.waive)
    from checkers.checkpoint.in_process import InProcess

    return InProcess(spec, setup.waive)


def _spec(spec: Spec | System | str | None) -> Spec:
    if spec is None or spec == "checkpoint":
        return load(PARTICIPANT)
    return load(spec) if isinstance(spec, str) else as_spec(spec)


def _is_participant(spec: Spec, machine: str | None) -> bool:
    """Whether the machine is the built-in participant, which has a wire format and a clock of its own."""
    if spec.name == PARTICIPANT and machine is None:
        return True
    states = [each.initial for name, each in spec.system.instances.items() if machine in (None, name)]
    return any(type(state).__module__ == "specs.checkpoint.participant.state" for state in states)


def _is_url(target: str) -> bool:
    return target.lower().startswith(("http://", "https://"))


def _names(names: Iterable[str], separator: str = "\n") -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, names.split(separator) if isinstance(names, str) else names)))
