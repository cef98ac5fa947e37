"""One rollout of the tool-simulation agent, through checkpoints, crashes and restores."""

from typing import Any

from attrs import evolve

import fsm
from fsm import Budget, Channel, Crash, Environment, Instance, Link, System, View, World, drop
from specs.checkpoint.deployment import driver as drivers
from specs.checkpoint.deployment.agent_server import LOOPBACK, MODEL_LINE, STEP_RUNNER
from specs.checkpoint.deployment.driver import DRIVER, SETUP, Rollout, Setup
from specs.checkpoint.deployment.properties import recovery as promises
from specs.checkpoint.session import events as ev
from specs.checkpoint.session import model as models
from specs.checkpoint.session import resources as servers
from specs.checkpoint.session.environment import REPLY, Caller
from specs.checkpoint.session.faults import OF_RECOVERY
from specs.checkpoint.session.gaps import HIDDEN_OWNER, LATE_DUPLICATE, OTHER_TASK
from specs.checkpoint.session.properties.promises import frozen, single_owner
from specs.checkpoint.session.resources import Mode
from specs.checkpoint.session.state import blocks
from specs.checkpoint.session.table import RESTORED, SESSION

setup = Instance("setup", SETUP)
driver = Instance("driver", DRIVER)
session = Instance("session", SESSION)
model = Instance("model", models.MODEL)
resources = Instance("resources", servers.RESOURCES)
runner = Instance("shell", STEP_RUNNER)
loopback = Instance("loopback", LOOPBACK)
line = Instance("line", MODEL_LINE)

VIEWS = [
    *drivers.governs(driver, model, session, resources),
    View(session, "skip_verification", setup, lambda s: s.phase is Setup.SKIP_VERIFY),
    View(resources, "replay_verify", setup, lambda s: s.phase is not Setup.WAIT_VERIFY),
    View(resources, "mode", setup, lambda s: Mode.RESTART_ONLY if s.phase is Setup.RESTART_ONLY else Mode.EXPORTED),
]


def is_due(world: World, event: object) -> bool:
    """Whether what the driver waits for has come about."""
    match event, world[driver].phase:
        case drivers.Boot(), drivers.DOWN:
            return world[setup].phase is not Setup.UNDECIDED
        case drivers.Ready(), drivers.PREPARING_MODEL:
            return not models.blocks(world[model])
        case (drivers.Ready(), drivers.PREPARING_AGENT) | (drivers.CommitAgent(), drivers.COMMITTING):
            return not blocks(world[session])
        case (drivers.Ready(), drivers.PREPARING_RESOURCES) | (drivers.CommitResources(), drivers.COMMITTING):
            return not servers.blocks(world[resources])
    return False


def may_stray(world: World, event: ev.Invoke | ev.Run) -> bool:
    if isinstance(event, ev.Run):
        return world[session].phase is RESTORED and world[session].attempt == event.attempt
    return event.attempt <= world[runner].dispatched and world[driver].phase is not drivers.DOWN


def may_crash(world: World) -> bool:
    return world[driver].rollout is not Rollout.ENDED and world[driver].phase is not drivers.DOWN


@fsm.spec("checkpoint.recovery", faults=OF_RECOVERY)
def spec(crashes: int = 1, mishaps: int = 1, widened: bool = False, short_lease: bool = False) -> System:
    """A rollout runs through any number of checkpoints, and continues from the last published one after a crash.

    A mishap is a resources call that times out, a model call that fails, a duplicate self-dispatch of this attempt or
    an earlier one, or a replacement that is sent with another body. A resources handler may fail at any time.
    A `widened` driver also lets servers close and open out of turn, as timeouts and leases make them. With a
    `short_lease`, it even lets the resources server open between its own export and the agent's, which tears the cut.
    """
    mishap = Budget("mishaps", mishaps)
    attempts = range(crashes + 1)
    duplicates = [ev.Invoke(n, Caller(f"duplicate {k + 1}", n)) for k in range(mishaps) for n in attempts]
    strays = [*duplicates, *(ev.Run(n, "another task") for n in attempts[1:])]
    drives = evolve(driver, table=drivers.WIDENED) if widened else driver
    machines: list[Instance[Any]] = [drives, session, model, resources, runner, loopback, line]
    awaited = [drivers.Boot(), drivers.Ready(), drivers.CommitAgent(), drivers.CommitResources()]
    finishes = evolve(promises.ROLLOUT_FINISHES, fair=promises.FAIR + promises.LEASES_END * widened)
    return System(
        [
            setup,
            *machines,
            *VIEWS,
            *(promises.GENERATED, promises.MOVED_ON),
            *(Link(driver, session), Link(session, driver), Link(driver, resources)),
            *(Link(session, runner), Link(runner, session), Channel(runner, resources, lose=mishap)),
            *(Channel(session, loopback), Link(loopback, session)),
            *(Channel(session, line), Link(line, model), Link(model, line), Channel(line, session)),
            Environment(driver, [drivers.Checkpoint(), drivers.Abort()], name="trainer"),
            Environment(driver, awaited, name="control plane", when=is_due),
            Environment(session, [ev.WakeRun(), ev.WakeActivation()], name="control plane"),
            Environment(model, models.Reopened(), name="control plane"),
            Environment(model, models.Inferred(REPLY), name="worker"),
            Environment(model, models.InferenceFailed("model error"), name="worker", budget=mishap),
            Environment(session, strays, name="stray", when=may_stray, budget=mishap, waiting=max(mishaps, 1)),
            Crash(machines, budget=Budget("crashes", crashes), when=may_crash, flush=True),
        ],
        [frozen, single_owner, *promises.OF_RECOVERY.properties, promises.PROGRESS, finishes],
        gaps=[LATE_DUPLICATE, OTHER_TASK, HIDDEN_OWNER],
        finished=lambda world: world[driver].rollout is Rollout.ENDED,
        shares_tables=True,
    ).edited([drop(drivers.WIDENED, "open between cuts")] * (widened and not short_lease))
