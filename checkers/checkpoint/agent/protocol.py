"""The agent session, as conformance meets it."""

import importlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from attrs import evolve

from checkers.checkpoint.agent.binding import GAPS, AgentBinding
from checkers.conformance.protocol import Protocol
from checkers.core.result import Result
from fsm import FencepostError, Instance
from specs.checkpoint.session.state import Session


class AgentProtocol(Protocol):
    """It fits each spec with a session. The harness stands in for the rest of that spec."""

    usual_spec = "checkpoint.session"
    gaps = GAPS

    def sessions(self) -> list[Instance[Any]]:
        # By module, since a user's own `specs` package can make the loader import ours a second time.
        machines = [each for name, each in self.spec.system.instances.items() if self.setup.machine in (None, name)]
        return [each for each in machines if type(each.initial).__module__ == Session.__module__]

    def fits(self) -> bool:
        return bool(self.sessions())

    def run(self, make: Callable[..., Any], work: Callable[[Any], None]) -> Result:
        # These bring Hypothesis, which a log does not need.
        from checkers.checkpoint.agent.harness import AgentHarness
        from checkers.checkpoint.agent.player import AgentPlayer
        from checkers.conformance import harness

        if not isinstance((session := self.sessions()[0]).initial, Session):
            # The rows know events by their classes, so the spec has to come from the same import as ours.
            twin = importlib.import_module(self.spec.build.__module__).spec
            return evolve(self, spec=evolve(self.spec, build=twin.build, faults=twin.faults)).run(make, work)
        if self.setup.operations is not None:
            raise FencepostError("an agent is sent all of its operations, so it takes no --operations")
        can_skip = False
        with suppress(ValueError):  # a built-in function may have no signature
            can_skip = "skip_verification" in inspect.signature(make).parameters
        binding = self.limited(AgentBinding(self.spec, session, self.setup.waive, can_skip))
        return harness.run(AgentPlayer, make, binding, self.setup, work, AgentHarness)

    def run_live(self, target: object, work: Callable[[Any], None]) -> Result:
        raise FencepostError(
            "the harness has to be an agent's model and verifier, and to crash it, which a running server does not "
            "allow; give a function `make(send)`"
        )
