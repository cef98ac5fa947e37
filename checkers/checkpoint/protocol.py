"""The checkpoint protocol, as conformance meets it: a binding for each place where a participant may run."""

from collections.abc import Callable
from typing import Any

from checkers.checkpoint.binding import Participant
from checkers.checkpoint.in_process import InProcess
from checkers.checkpoint.outside import Live, Logged
from checkers.conformance.binding import Binding
from checkers.conformance.protocol import Protocol
from checkers.conformance.script import Json
from checkers.core.result import Result


class CheckpointProtocol(Protocol):
    """`remote` is imported late, since it needs the `http` extra."""

    usual_spec = "checkpoint.participant"
    header_keys = frozenset(["lease_grace_seconds"])

    def fits(self) -> bool:
        # By module, since a user's own `specs` package can make the loader import ours a second time.
        machines = [each for name, each in self.spec.system.instances.items() if self.setup.machine in (None, name)]
        return any(type(each.initial).__module__ == Participant.__module__ for each in machines)

    def in_process(self) -> Binding:
        return self.limited(InProcess(self.spec, self.setup.waive))

    def logged(self, header: Json) -> Binding:
        return Logged(self.spec, self.setup.waive, header)

    async def connect(self, app: Any) -> object:
        from checkers.checkpoint import remote

        return await remote.connect(app)

    def run_live(self, target: object, work: Callable[[Any], None]) -> Result:
        from checkers.checkpoint import remote

        spec, setup = self.spec, self.setup
        return remote.run(target, lambda grace: self.limited(Live(spec, setup.waive, grace)), setup, work)
