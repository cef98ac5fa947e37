"""What a restore does not promise."""

from fsm import Always, Gap, Instance, Reply, Row, World, insert
from specs.checkpoint.controller.state import Controller, fail, tick_off
from specs.checkpoint.controller.table import CONTROLLER, RESTORED, RESTORING
from specs.checkpoint.deployment.properties.crash import Peers, sources


def names_another_source(controller: Controller, reply: Reply) -> bool:
    return bool(controller.sources - {reply.value.source})


def unchecked_source(controller: Instance[Controller], peers: Peers) -> Gap:
    def test(world: World) -> bool:
        return world[controller].phase is not RESTORED or len(sources(world, peers)) == 1

    refusal = Row("hear another source", Reply, RESTORING, when=names_another_source, then=(tick_off, fail))
    return Gap(
        Always("restores-one-checkpoint", "When a restore succeeds, all have read the same checkpoint.", test),
        because="Nobody compares source_checkpoint_id, so a directory used by two aborted checkpoints restores "
        "as a mix of both.",
        remedy="The controller fails a restore whose replies name different source checkpoints.",
        fix=insert(CONTROLLER, refusal, before="hear restored"),
    )
