"""What survives a crash."""

from collections.abc import Sequence
from typing import Any

from fsm import Crashed, Instance, Monitor, Move, Own, World
from fsm.properties import Property
from specs.checkpoint.controller.peers import Peer, manifest
from specs.checkpoint.controller.properties.history import Step
from specs.checkpoint.controller.state import Controller, Phase, Publish, Recover, RestoredFrom
from specs.checkpoint.controller.table import FREE
from specs.checkpoint.participant.properties.claims import Claims

Peers = Sequence[Instance[Peer]]

LAST_PUBLISHED: Monitor[str | None] = Monitor(
    "last published", None, lambda _, move: move.before.checkpoint_id,
    of="controller", when=lambda move: isinstance(move.event, Publish),
)  # fmt: skip
# Whether the restore under way is a recovery, and not of a directory that the trainer chose.
RECOVERING = Monitor(
    "recovering", False, lambda _, move: isinstance(move.event, Recover),
    of="controller", when=lambda move: isinstance(move.event, Recover | Crashed) or move.after.phase in FREE,
)  # fmt: skip


def has_read(controller: Instance[Controller], peer: Instance[Peer]) -> Monitor[str | None]:
    """The id in the manifest that a participant has read since the controller was last free."""

    def matters(move: Move[Any]) -> bool:
        return isinstance(move.reply, RestoredFrom) if move.instance == peer.name else move.after.phase in FREE

    def update(_: str | None, move: Move[Any]) -> str | None:
        return move.reply.source if move.instance == peer.name else None

    return Monitor(f"{peer.name} read", None, update, of=(controller, peer), when=matters)


def sources(world: World, peers: Peers) -> set[str | None]:
    return {world[f"{peer.name} read"] for peer in peers}


def promises(controller: Instance[Controller], peers: Peers, crashes: int) -> list[Property]:
    claims = Claims(controller)

    @claims.always
    def published_is_on_disk(world: World) -> bool:
        """Every participant has the manifest of the published checkpoint in that checkpoint's directory."""
        saved = world[controller].published
        return saved is None or all(manifest(world[peer], saved.directory) == saved.checkpoint_id for peer in peers)

    @claims.always_step(on=Own)
    def recovers_last_published(move: Step, world: World) -> bool:
        """When a recovery succeeds, every participant has read the checkpoint that was published last."""
        if move.before.phase is not Phase.RESTORING or not world[RECOVERING]:
            return True
        return move.after.phase is not Phase.RESTORED or sources(world, peers) == {world[LAST_PUBLISHED]}

    @claims.sometimes_step(on=Own)
    def can_recover(move: Step, world: World) -> bool:
        """A recovery succeeds after a crash."""
        return move.after.phase is Phase.RESTORED and world[RECOVERING] and world["crashes"] < crashes

    return claims.properties
