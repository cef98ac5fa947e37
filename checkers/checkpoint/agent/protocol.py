"""The agent session, as conformance meets it."""

import importlib
from collections.abc import Callable
from typing import Any

from attrs import evolve

from checkers.checkpoint.agent.binding import GAPS, AgentBinding
from checkers.conformance.protocol import Protocol, parameters
from checkers.core.loading import built_in_specs
from checkers.core.result import Result
from fsm import FencepostError

with built_in_specs():
    from specs.checkpoint.session.state import Session


class AgentProtocol(Protocol):
    """It fits each spec with a session. The harness stands in for the rest of that spec."""

    usual_spec = "checkpoint.session"
    gaps = GAPS

    def fits(self) -> bool:
        return bool(self.machines_of(Session))

    def run(self, make: Callable[..., Any], work: Callable[[Any], None]) -> Result:
        # These bring Hypothesis, which a log does not need.
        from checkers.checkpoint.agent.harness import AgentHarness
        from checkers.checkpoint.agent.player import AgentPlayer
        from checkers.conformance import harness

        if not isinstance((session := self.machines_of(Session)[0]).initial, Session):
            # The rows know events by their classes, so the spec has to come from the same import as ours.
            twin = importlib.import_module(self.spec.build.__module__).spec
            return evolve(self, spec=evolve(self.spec, build=twin.build, faults=twin.faults)).run(make, work)
        if self.setup.operations is not None:
            raise FencepostError("an agent is sent all of its operations, so it takes no --operations")
        can_skip = "skip_verification" in parameters(make)
        binding = self.limited(AgentBinding(self.spec, session, self.setup.waive, can_skip))
        return harness.run(AgentPlayer, make, binding, self.setup, work, AgentHarness)

    def run_live(self, target: object, work: Callable[[Any], None]) -> Result:
        raise FencepostError(
            "the harness has to be an agent's model and verifier, and to crash it, which a running server does not "
            "allow; give a function `make(send)`"
        )
