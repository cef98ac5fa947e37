"""Mistakes that only a crash brings out."""

from fsm import Fault, change
from specs.checkpoint.controller import state as c
from specs.checkpoint.controller.table import CONTROLLER


def publish_once(controller: c.Controller, event: c.Publish) -> c.Controller:
    return controller if controller.published else c.publish(controller, event)


def publish_now(controller: c.Controller, event: object) -> c.Controller:
    return c.publish(c.keep_commit(controller, event), c.Publish())


FAULTS = [
    Fault(
        "publishes-before-commit",
        "The controller publishes as it sends the commits, so a crash leaves it naming missing files.",
        change(CONTROLLER, "commit", then=(*CONTROLLER.row("commit").then, publish_now)),
        breaks="published-is-on-disk",
    ),
    Fault(
        "recovers-older-checkpoint",
        "Publishing does not replace the earlier checkpoint, so a recovery loses what the later one saved.",
        change(CONTROLLER, "publish", then=publish_once),
        breaks="recovers-last-published",
    ),
]
