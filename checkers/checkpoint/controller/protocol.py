"""The controller, as conformance meets it."""

from collections.abc import Callable
from typing import Any

from checkers.checkpoint.controller.binding import GAP, Controlling
from checkers.checkpoint.controller.play import ControllerPlayer
from checkers.conformance.protocol import Protocol, parameters
from checkers.core.loading import built_in_specs
from checkers.core.result import Result
from fsm import FencepostError

with built_in_specs():
    from specs.checkpoint.controller.state import Controller

NEEDS_SEND = "a controller is judged by its calls, so it needs make(participants, send): see docs/outputs.md"


class ControllerProtocol(Protocol):
    usual_spec = "checkpoint.controller"
    gaps = (GAP,)

    def fits(self) -> bool:
        return bool(self.machines_of(Controller))

    def run(self, make: Callable[..., Any], work: Callable[[Any], None]) -> Result:
        from checkers.checkpoint.controller.harness import ControllerHarness  # It brings Hypothesis.

        if "send" not in parameters(make):
            raise FencepostError(NEEDS_SEND)
        # Without the fix the table goes on after a mixed restore, and code that does better must not be accused.
        self.limited(binding := Controlling(self.spec, mixed_sources=GAP in self.spec.chosen_fixes))
        return ControllerHarness.run(ControllerPlayer, make, binding, self.setup, work)

    def run_live(self, target: object, work: Callable[[Any], None]) -> Result:
        raise FencepostError(NEEDS_SEND)
