"""Specs, their faults and gaps, and conformance runs as pytest tests.

Each function gives an ordinary test function, which runs even where plugins are not loaded: a test never vanishes in
silence.
"""

import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import pytest

from _fencepost import pytest_addoption as pytest_addoption  # for `-p checkers.plugin`

if TYPE_CHECKING:
    from checkers.core.result import Result
    from fsm import Spec, System, Trace

__all__ = ["conformance_tests", "exploration_tests", "regression_tests", "spec_tests"]

Test = Callable[..., None]
Case = Callable[[pytest.FixtureRequest], None]


def spec_tests(subject: "Spec | System | str", *, strict: bool = False, **limits: Any) -> Test:
    """A test of each property, fault, known gap and fix. `limits` are passed on to `check`.

    A warning goes with the test of the property that it names, or else with that of `no-deadlock`. If `strict`, it
    fails that test.
    """
    if "only" in limits:
        raise TypeError("spec_tests has a test for every property; choose among them with pytest's -k")
    specs, cases = _specs(subject), dict[str, Case]()
    group = [_Searches(spec, limits, strict) for spec in specs]
    for spec, searches in zip(specs, group, strict=True):
        searches.group = group
        prefix = f"{spec.name}:" if len(specs) > 1 else ""
        cases |= {prefix + name: case for name, case in searches.cases()}
    return _test(cases)


def exploration_tests(subject: "Spec | System | str", *, seed: int = 0, reach: Iterable[str] = (), **size: Any) -> Test:
    """A run of the Hypothesis harness, which must also `reach` these goals and rows. It takes `examples` too."""
    wanted = [reach] if isinstance(reach, str) else list(reach)

    def case(spec: "Spec", request: pytest.FixtureRequest) -> None:
        from checkers.exploration import explore

        result = explore(spec, seed=_seed(request, seed), **size)
        _require(request, result)
        goals = [outcome.name for outcome in result.properties if outcome.trace]
        rows = [*result.fired, *(row.partition(": ")[2] for row in result.fired)]
        if missed := [name for name in wanted if name not in goals and name not in rows]:
            _fail(request, f"no run reached {', '.join(map(repr, missed))}\n\n{result}")

    return _test({spec.name: partial(case, spec) for spec in _specs(subject)})


def conformance_tests(target: object, *, seed: int = 0, **options: Any) -> Test:
    """A conformance run against an implementation. `options` are passed on to `conform`."""

    def case(request: pytest.FixtureRequest) -> None:
        from checkers.conformance import conform

        _require(request, conform(target, seed=_seed(request, seed), **options))

    return _test({"conforms": case})


def regression_tests(folder: str | PathLike[str], target: object) -> Test:
    """A test of each conformance finding that is saved in the folder: the implementation must now get it right."""

    def case(path: Path, request: pytest.FixtureRequest) -> None:
        from checkers.conformance import rerun

        _require(request, rerun(path, target))

    cases: dict[str, Case] = {path.stem: partial(case, path.resolve()) for path in sorted(Path(folder).glob("*.json"))}
    return _test(cases or {"traces": partial(_fail, message=f"there is no saved trace (*.json) in {folder}")})


class _Searches:
    """The tests of one spec. Its properties share a search."""

    def __init__(self, spec: "Spec", limits: Mapping[str, Any], strict: bool) -> None:
        self._spec, self._limits, self._strict = spec, limits, strict
        self.group, self._names = [self], list(spec.system.sentences)
        self._results: dict[str, Result] = {}
        self._error: Exception | None = None

    def cases(self) -> Iterator[tuple[str, Case]]:
        gaps = self._spec.system.gap_names
        yield from ((f"property:{name}", partial(self._property, name)) for name in self._names if name not in gaps)
        yield from ((f"fault:{fault.name}", partial(self._fault, fault.name)) for fault in self._spec.faults)
        yield from ((f"gap:{name}", partial(self._gap, name)) for name in gaps)
        yield from ((f"fix:{name}", partial(self._fix, name)) for name in gaps)

    def _property(self, name: str, request: pytest.FixtureRequest) -> None:
        result = self._result_for(name)
        outcome = result[name]
        if outcome.verdict == "violated":
            _fail(request, str(outcome.trace or f"{name} is never reached. {outcome.sentence}"), outcome.trace)
        if outcome.verdict != "holds":
            _fail(request, f"{name} is inconclusive, which is not a pass\n\n{result}")
        _warn(request, result, self._warnings(name), self._strict)

    def _warnings(self, name: str) -> list[str]:
        from checkers.core.result import as_group
        from fsm.properties import DEADLOCK

        def subjects(line: str) -> list[str]:
            named = [each for each in self._names if re.search(rf"(of|property) {re.escape(each)} (never|saw)", line)]
            return named or [DEADLOCK]

        lines = [line for line in self._result_for(name).warnings if name in subjects(line)]
        if name == DEADLOCK and self is self.group[-1] and len(self.group) > 1:  # then all have been searched
            results = [each._result_for(name) for each in self.group]
            for alone, together in zip(results, as_group(results), strict=True):
                lines += [line for line in together.warnings if line not in (*alone.warnings, *lines)]
        return lines

    def _gap(self, name: str, request: pytest.FixtureRequest) -> None:
        result = self._result_for(name)
        if result[name].verdict == "holds":
            _fail(request, f"the known gap {name} no longer reproduces; if it is closed, make it a property")
        if result[name].verdict != "known-gap":
            _fail(request, f"the known gap {name} is inconclusive, which is not a pass\n\n{result}")

    def _fix(self, name: str, request: pytest.FixtureRequest) -> None:
        if not (result := self._check(self._spec.with_fix(name))).holds:
            _fail(request, str(result), result.trace)

    def _fault(self, name: str, request: pytest.FixtureRequest) -> None:
        breaks = self._spec.fault(name).breaks
        result = self._check(self._spec.with_fault(name), only=[breaks])
        if result[breaks].verdict != "violated":
            _fail(request, f"the fault {name} was not caught by {breaks}\n\n{result}")

    def _result_for(self, name: str) -> "Result":
        # A search stops at a violation. The properties that it left open then share the next one.
        while name not in self._results:
            if self._error:
                raise self._error
            left = [each for each in self._names if each not in self._results]
            try:
                result = self._check(self._spec, only=left)
            except Exception as error:
                self._error = error
                raise
            judged = [each for each in left if result[each].verdict != "not-checked"]
            self._results |= dict.fromkeys(judged or left, result)
        return self._results[name]

    def _check(self, spec: "Spec", only: list[str] | None = None) -> "Result":
        from checkers.search import check

        return check(spec, only=only, **self._limits)


def _specs(subject: "Spec | System | str") -> "list[Spec]":
    from checkers.core.loading import built, load_all

    return [built(spec) for spec in (load_all(subject) if isinstance(subject, str) else [subject])]


def _test(cases: Mapping[str, Case]) -> Test:
    @pytest.mark.parametrize("case", cases.values(), ids=list(cases))
    def test(case: Case, request: pytest.FixtureRequest) -> None:
        from fsm import FencepostError

        try:
            return case(request)
        except FencepostError as error:
            message = str(error)
        _fail(request, message)

    # pytest can be told to collect only the tests that a module defines itself.
    test.__module__ = sys._getframe(2).f_globals.get("__name__", __name__)
    return test


def _seed(request: pytest.FixtureRequest, default: int) -> int:
    seed: int | None = request.config.getoption("fencepost_seed", None)
    return default if seed is None else seed


def _require(request: pytest.FixtureRequest, result: "Result") -> None:
    if not result.holds:
        _fail(request, str(result), result.trace)
    _warn(request, result, result.warnings)


def _warn(request: pytest.FixtureRequest, result: "Result", lines: Sequence[str], strict: bool = False) -> None:
    serious = {*lines} - {*result.details.get("excused", ())}
    lines = [f"{result.spec}: {line}" for line in lines]
    if serious and (strict or request.config.getoption("fencepost_strict", False)):
        _fail(request, "\n".join(["a warning is an error in strict mode:", *lines]))
    for line in lines:
        warnings.warn(line, stacklevel=1)


def _fail(request: pytest.FixtureRequest, message: str, trace: "Trace | None" = None) -> NoReturn:
    if trace and (folder := request.config.getoption("fencepost_traces", None)):
        from hashlib import sha256

        test = request.node.nodeid
        name = re.sub(r"[^\w.]+", "-", request.node.name, flags=re.ASCII)[:100].strip("-")
        path = request.config.invocation_params.dir / folder / f"{name}-{sha256(test.encode()).hexdigest()[:8]}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        trace.save(path)
        message += f"\n\nSaved the trace to {path}"
    pytest.fail(message, pytrace=False)
