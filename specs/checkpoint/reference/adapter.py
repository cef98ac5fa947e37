"""The reference control plane as `fencepost conform` wants it, and a pattern for your own adapter."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from fsm import Fault
from specs.checkpoint.reference.memory import MemoryParticipant
from specs.checkpoint.reference.plane import ControlPlane

__all__ = ["make"]


class Adapter:
    def __init__(self, participant: MemoryParticipant, plane: ControlPlane) -> None:
        self.participant, self.call, self.aclose = participant, plane.call, plane.aclose

    async def set_ready(self, ready: bool) -> None:
        self.participant.set_ready(ready)


def make(
    lease_grace_seconds: float,
    pause: Callable[[], Awaitable[object]] | None,
    faults: Iterable[Fault] = (),
    participant: Any = None,
) -> Adapter:
    """A fresh control plane, idle and ready, that drives the harness's `participant` or else one in memory."""
    participant = participant or MemoryParticipant()
    plane = ControlPlane(participant, lease_grace_seconds=lease_grace_seconds, faults=faults, pause=pause)
    return Adapter(participant, plane)
