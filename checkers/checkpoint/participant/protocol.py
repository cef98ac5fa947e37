"""The checkpoint protocol, as conformance meets it: a binding for each place where a participant may run."""

from collections.abc import Callable
from typing import Any

from attrs import field, frozen

from checkers.checkpoint.participant.binding import Checkpoint, Participant
from checkers.checkpoint.participant.fields import Memory
from checkers.checkpoint.participant.hooked import Hooked
from checkers.checkpoint.participant.in_process import InProcess
from checkers.checkpoint.participant.offers import leave_out_missing
from checkers.checkpoint.participant.outside import Live, Logged
from checkers.checkpoint.participant.trials import TRIALS
from checkers.checkpoint.participant.watched import Watched
from checkers.checkpoint.participant.watching import Watching
from checkers.conformance.making import build
from checkers.conformance.play import Pause
from checkers.conformance.protocol import Protocol, parameters
from checkers.conformance.script import Json
from checkers.conformance.virtual import VirtualPlayer
from checkers.core.result import Result
from fsm import FencepostError


@frozen
class CheckpointProtocol(Protocol):
    """`remote` is imported late, since it needs the `http` extra, and the harness since it brings Hypothesis."""

    usual_spec = "checkpoint.participant"
    header_keys = frozenset(["lease_grace_seconds"])
    gaps = TRIALS
    _memory: Memory = field(factory=Memory, init=False)

    def fits(self) -> bool:
        return bool(self.machines_of(Participant))

    def run(self, make: Callable[..., Any], work: Callable[[Any], None]) -> Result:
        from checkers.checkpoint.participant.steering import Steering
        from checkers.conformance import harness

        hooked = "participant" in (names := parameters(make))
        if "send" in names:
            raise FencepostError("`make` takes `send`, so name its spec, as in --spec checkpoint.controller")
        binding = (Hooked if hooked else InProcess)(self.spec, self.setup.waive)

        def made(participant: Watched, pause: Pause) -> Any:
            def given(*arguments: object) -> Any:
                at = names.index("participant")
                if at < len(arguments):
                    return make(*arguments[:at], participant, *arguments[at:])
                return make(*arguments, participant=participant)

            return build(given if hooked else make, binding, self.connect, pause)

        def unwatched(pause: Pause) -> Any:
            return made(Watched(lambda _: None, set()), pause)

        self.limited(binding)
        if self.setup.operations is None:
            leave_out_missing(binding, unwatched)
        player, target = (Watching, made) if hooked else (VirtualPlayer, unwatched)
        return harness.run(player, target, binding, self.setup, work, Steering)

    def logged(self, header: Json) -> Checkpoint:
        binding = Logged(self.spec, self.setup.waive, header)
        binding.memory = self._memory  # What was saved is restored after a restart.
        return binding

    async def connect(self, app: Any) -> object:
        from checkers.checkpoint.participant import remote

        return await remote.connect(app)

    def run_live(self, target: object, work: Callable[[Any], None]) -> Result:
        from checkers.checkpoint.participant import remote

        spec, setup = self.spec, self.setup
        return remote.run(target, lambda grace: self.limited(Live(spec, setup.waive, grace)), setup, work)
