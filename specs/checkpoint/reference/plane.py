"""The participant table on a Runner, with JSON in and out."""

import logging
import math
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from attrs import evolve

from fsm import Fault, FencepostError, Move, Progress, Runner, change
from fsm.edits import apply
from specs.checkpoint.participant import state as spec
from specs.checkpoint.participant.events import Commit, Exported, Forget
from specs.checkpoint.participant.table import PARTICIPANT
from specs.checkpoint.reference.bodies import parse
from specs.checkpoint.reference.interface import Participant
from specs.checkpoint.reference.jobs import Jobs
from specs.checkpoint.reference.replies import Replies
from specs.checkpoint.reference.wire import Json, Refusal

__all__ = ["ControlPlane"]

# A model has to guess whether a rollout is still retiring. A server knows.
_SERVED = apply([change(PARTICIPANT, "forget comes too soon", maybe=False)], PARTICIPANT)

logger = logging.getLogger(__name__)


class ControlPlane:
    """Answers control calls for one participant, on one event loop. `machine` is the running `fsm.Machine`.

    `pause` is awaited, with no lock held, each time a prepare stops waiting: a test can hold it there.
    """

    def __init__(
        self,
        participant: Participant,
        *,
        lease_grace_seconds: float = 600,
        faults: Iterable[Fault] = (),
        pause: Callable[[], Awaitable[object]] | None = None,
    ) -> None:
        if not 0 < lease_grace_seconds < math.inf:
            raise FencepostError(f"lease_grace_seconds must be a finite number above 0, not {lease_grace_seconds!r}")
        self.participant, self.table = participant, _SERVED
        for fault in faults:
            self.table, participant.marks.table = fault.apply(self.table), fault.apply(participant.marks.table)
        state = evolve(self.table.initial, grace=float(lease_grace_seconds))
        self._runner: Runner[spec.Participant] = Runner(
            self.table, self._perform, state=state, observe=self._observe, moved=self._moved, pause=pause
        )
        self._jobs = Jobs(participant, self._runner.jobs)
        self._replies = Replies(participant, self._jobs)
        self.machine, participant.on_change = self._runner.machine, self._runner.changed

    @property
    def state(self) -> spec.Participant:
        return self.machine.state

    @state.setter
    def state(self, state: spec.Participant) -> None:
        self.machine.state = state

    async def call(self, operation: str, body: Json | None = None) -> Json:
        """The reply's JSON, or `{"error": {"code", "detail"}}`. It raises only if it is cancelled.

        Nothing may be awaited after the row that answers has taken effect: an ordered `Log` promises that.
        """
        try:
            return self._replies.body(await self._runner.call(parse(operation, body)))
        except Refusal as refusal:
            return refusal.body()
        except Exception as error:
            logger.exception("%s failed at %s", operation, self.participant.instance)
            return Refusal("internal_error", repr(error)).body()

    async def aclose(self) -> None:
        """Stop the lease timer and the background jobs, as the end of the process would."""
        await self._jobs.stop_commit()
        await self._runner.aclose()

    def _perform(self, command: object) -> Awaitable[object] | None:
        return self._jobs.perform(command)

    def _observe(self, state: spec.Participant, event: object) -> spec.Participant:
        """The state, with what the data plane reports at this moment."""
        restarts = self.participant.report().restarts if isinstance(event, Commit) else ()
        retiring = filter(self.participant.retiring, event.rollout_ids if isinstance(event, Forget) else ())
        return evolve(state, ready=self.participant.ready(), restarts=frozenset(restarts), retiring=frozenset(retiring))

    def _moved(self, move: Move[Any]) -> None:
        if move.after.noted is not move.before.noted:
            self.participant.note_restarts(move.after.noted)
        if move.after.export is Progress.NONE:
            self._runner.jobs.pop(Exported, None)  # The records can be large.
