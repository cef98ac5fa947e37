"""The agent, the model and the verifier, wired together in one process with their control planes."""

import asyncio
import math
from collections.abc import Iterable, Mapping
from typing import Self

from attrs import frozen

from fsm import Fault, FencepostError
from fsm.edits import apply
from specs.checkpoint.reference.agent import Agent
from specs.checkpoint.reference.interface import Participant
from specs.checkpoint.reference.model import Backend, Model
from specs.checkpoint.reference.plane import ControlPlane
from specs.checkpoint.reference.scoring import Comparison
from specs.checkpoint.reference.scripted import scripted_reply
from specs.checkpoint.reference.verifier import Verifier
from specs.checkpoint.session.model import MODEL
from specs.checkpoint.session.resources import RESOURCES
from specs.checkpoint.session.table import SESSION

__all__ = ["Deployment", "deploy"]


@frozen
class Deployment:
    """`planes` has the control planes of `agent`, `model` and `verifier` by those names; or none, if they are off."""

    agent: Agent
    model: Model
    verifier: Verifier
    planes: Mapping[str, ControlPlane]

    async def aclose(self) -> None:
        for plane in self.planes.values():
            await plane.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()


def deploy(
    *,
    backend: Backend = scripted_reply,
    comparison: Comparison | None = None,
    skip_verification: bool = False,
    verifier_mode: str = "stateless",
    replay_verify: bool = True,
    checkpointing: bool = True,
    lease_grace_seconds: float = 600,
    wake_delay_seconds: float = 0,
    faults: Iterable[Fault] = (),
) -> Deployment:
    """Three servers that need no web framework. Each fault is put in every table that it touches.

    A prepare whose checkpoint has ended answers `wake_delay_seconds` later, as a busy server's might. That is the
    window of the prepare race, which requests over a network would otherwise hardly ever hit.
    """
    if not 0 <= wake_delay_seconds < math.inf:
        raise FencepostError(f"the wake delay must be a finite number of seconds, 0 or more, not {wake_delay_seconds}")
    faults = tuple(faults)
    edits = [edit for fault in faults for edit in fault.edits]
    model = Model(backend, table=apply(edits, MODEL))
    verifier = Verifier(
        comparison,
        mode=verifier_mode,
        replay_verify=replay_verify,
        checkpointing=checkpointing,
        table=apply(edits, RESOURCES),
    )
    verify = None if skip_verification else verifier
    agent = Agent(model, verify, checkpointing=checkpointing, table=apply(edits, SESSION))

    def plane_of(server: Participant) -> ControlPlane:
        async def pause() -> None:
            if wake_delay_seconds and plane.state.checkpoint_id is None:
                await asyncio.sleep(wake_delay_seconds)

        plane = ControlPlane(server, lease_grace_seconds=lease_grace_seconds, faults=faults, pause=pause)
        return plane

    planes = {server.instance: plane_of(server) for server in (agent, model, verifier) if checkpointing}
    return Deployment(agent, model, verifier, planes)
