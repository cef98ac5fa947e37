"""A spec as a Hypothesis state machine."""

import re
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from random import Random
from typing import ClassVar
from unittest import mock

import hypothesis
from attrs import evolve
from hypothesis import HealthCheck, Phase, Verbosity, strategies
from hypothesis.errors import StopTest
from hypothesis.internal.conjecture.providers import HypothesisProvider
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from checkers.core.loading import built
from checkers.core.resources import cores
from checkers.core.result import Result
from checkers.core.workers import started
from checkers.exploration.explorer import Explorer, Violation
from checkers.exploration.seeds import merged
from fsm import FencepostError, Spec, System

EXAMPLES, HYPOTHESIS_EXAMPLES = 200, 100  # our default, and its own
STRIDE, STRIDES = 20, 5  # a run has at most STRIDES rule calls of STRIDE steps each


class Harness(RuleBasedStateMachine):
    """One rule takes the enabled steps. With a rule for each row, Hypothesis would switch most of them off."""

    explorer: ClassVar[Explorer]
    examples: ClassVar[int] = EXAMPLES
    # Hypothesis cuts some examples short, and does not count them. The next one then stands for that run.
    _ahead: ClassVar[bool] = False
    _began = False

    def __init_subclass__(cls) -> None:
        cls.TestCase.settings = hypothesis.settings(
            max_examples=cls.examples,
            stateful_step_count=STRIDES,
            phases=[Phase.generate],  # the explorer shrinks, by steps rather than by seeds
            database=None,
            deadline=None,
            print_blob=False,
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
            verbosity=Verbosity.quiet,
        )

    @classmethod
    def result(cls) -> Result:
        """What the runs so far have found, with the rows that fired and the goals that were reached."""
        return cls.explorer.result()

    @initialize(random=strategies.randoms(use_true_random=True))
    def begin(self, random: Random) -> None:
        self.random, self._began = random, not self._ahead
        if self._began:
            self.explorer.begin(random)
        self.walk()

    @rule()
    def walk(self) -> None:
        for _ in range(STRIDE if self._began else 0):
            self.explorer.advance(self.random)

    def teardown(self) -> None:
        type(self)._ahead = isinstance(sys.exception(), StopTest) and (self._began or self._ahead)
        # Steering remembers earlier runs, so one seed may fail at different steps. Hypothesis would call that flaky.
        if self.explorer.failure:
            raise self.explorer.failure.with_traceback(None)


def state_machine(subject: Spec | System, *, seed: int | None = None, examples: int | None = None) -> type[Harness]:
    """A RuleBasedStateMachine for any spec. Its `TestCase` fails with the shrunk trace of a broken property.

    `examples` is only the default of Hypothesis's `max_examples`. Without it, a profile may set that.
    """
    if examples is None:
        profile = hypothesis.settings().max_examples
        examples = EXAMPLES if profile == HYPOTHESIS_EXAMPLES else profile
    if examples < 1:
        raise FencepostError(f"`examples` must be at least 1, not {examples}")
    spec = built(subject)
    name = re.sub(r"\W", "_", "_".join(["Explore", spec.name, *spec.chosen_faults]))
    machine: type[Harness] = type(name, (Harness,), {"explorer": Explorer(spec), "examples": examples})
    return machine if seed is None else hypothesis.seed(seed)(machine)


def explore(
    subject: Spec | System, *, seed: int = 0, examples: int = EXAMPLES, seeds: int = 1, ray: str | None = None
) -> Result:
    """Run the harness. This is a sample: it can find a violation, and never proves that there is none.

    It runs so many `seeds`, from `seed` up to the first that finds a violation, each with so many `examples`.
    They share the cores, or the Ray cluster at the address `ray`, which may be "local".
    """
    [result] = explore_each([built(subject)], seed, examples, seeds, ray)
    return result


def explore_each(specs: Sequence[Spec], seed: int, examples: int, seeds: int, ray: str | None) -> Iterator[Result]:
    """The result of each spec, up to the first that is inconclusive."""
    for name, count in ("seeds", seeds), ("examples", examples):
        if count < 1:
            raise FencepostError(f"`{name}` must be at least 1, not {count}")
    job, workers = partial(_job, specs, range(seed, seed + seeds), examples), min(cores(), seeds)
    with started(job, range(len(specs) * seeds), workers if workers > 1 else 0, ray) as jobs:
        for at, spec in enumerate(specs):
            numbers, results = range(at * seeds, (at + 1) * seeds), {}
            for n, number in enumerate(numbers, seed):
                try:
                    results[n] = jobs.result(number)
                except KeyboardInterrupt:
                    results[n] = Explorer(spec).result(finished=False)
                if not results[n].holds:
                    break
            result = merged(spec, results) if seeds > 1 else results[seed]
            notes, details = jobs.report(numbers)
            yield evolve(result, notes=(*result.notes, *notes), details={**result.details, **details})
            if result.verdict == "inconclusive":
                return


def _job(specs: Sequence[Spec], seeds: range, examples: int, number: int) -> Result:
    at, n = divmod(number, len(seeds))
    machine = state_machine(specs[at], seed=seeds[n], examples=examples)
    try:
        # Hypothesis also draws constants out of whatever modules are loaded, so a seed would differ between processes.
        with mock.patch.object(HypothesisProvider, "_maybe_draw_constant", lambda *_, **__: None, create=True):
            run_state_machine_as_test(machine, settings=machine.TestCase.settings)
    except Violation:
        pass
    except KeyboardInterrupt:
        return machine.explorer.result(finished=False)
    return machine.result()
