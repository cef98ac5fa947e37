"""A spec as a Hypothesis state machine."""

import re
import sys
from random import Random
from typing import ClassVar

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity, strategies
from hypothesis.errors import StopTest
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from checkers.core.loading import built
from checkers.core.result import Result
from checkers.exploration.explorer import Explorer, Violation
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


def explore(subject: Spec | System, *, seed: int = 0, examples: int = EXAMPLES) -> Result:
    """Run the harness. This is a sample: it can find a violation, and never proves that there is none."""
    machine = state_machine(subject, seed=seed, examples=examples)
    try:
        run_state_machine_as_test(machine, settings=machine.TestCase.settings)
    except Violation:
        pass
    except KeyboardInterrupt:
        return machine.explorer.result(finished=False)
    return machine.result()
