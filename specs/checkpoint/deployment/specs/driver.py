"""The real controller and participants, held against the driver that `checkpoint.recovery` runs on."""

# ruff: noqa: I001
from collections.abc import Collection
from enum import Enum
from functools import partial
from typing import Any

from attrs import evolve, frozen

import fsm
from fsm import (
    ANY, Budget, Channel, Constraint, Crash, Crashed, Environment, Fault, Id, Instance, Link, Monitor, Move, Own,
    Progress, Refines, Row, Sometimes, System, Table, World, change,
)  # fmt: skip
from specs.checkpoint.controller import faults
from specs.checkpoint.controller import table as c
from specs.checkpoint.controller.peers import controller_of
from specs.checkpoint.controller.properties.history import dispatches
from specs.checkpoint.controller.state import Checkpoint, Controller, Publish, Recover
from specs.checkpoint.deployment import driver as d
from specs.checkpoint.participant.events import Commit, Episode, LeaseExpired, Prepare, Resume, SetReady
from specs.checkpoint.participant.marks import MARK, RolloutMark
from specs.checkpoint.participant.properties.history import Member
from specs.checkpoint.participant.replies import Phase
from specs.checkpoint.participant.surroundings import ROLLOUT, checkpoint_ids
from specs.checkpoint.participant.table import CANCELLATIONS, PARTICIPANT, without
from specs.checkpoint.session import events as ev
from specs.checkpoint.session.resources import ExportSession, InstallSession
from specs.checkpoint.session.state import Record

KINDS = tuple(d.CLOSED)
COMMITTING = (c.PREPARED, c.COMMITTING, c.UNCOMMITTED, c.COMMITTED)
RESUMING = (d.RESUMING_MODEL, d.RESUMING_AGENT, d.RESUMING_RESOURCES)
TURNS = {Prepare: [c.UNPREPARED], Commit: [c.PREPARED, c.UNCOMMITTED], Publish: [c.COMMITTED], Resume: c.HOLDING}

# Both sides begin after a crash, with attempt 0 published: to start from the input takes no controller.
EARLIER = Checkpoint("earlier", "", frozenset({Episode(ROLLOUT)}))
START = d.Driver(attempt=0, published=Record(0, None), published_resources=True)


@frozen
class Server:
    """All that passes between a data plane and its control plane."""

    closed: bool = False
    mark: int = -1
    ready: bool = True


def abstract(table: Table[d.Driver], attempts: range) -> System:
    """The driver as `checkpoint.recovery` has it, with servers that are ready when they like and export any attempt."""
    rows: list[Row[Server]] = [
        Row("readiness changes", Own, then=lambda s, _: evolve(s, ready=not s.ready)),
        Row("export record", ev.Export, choose=attempts, reply=lambda _, attempt: Record(attempt, None)),
        Row("export session", ExportSession, choose=attempts, reply=lambda _, attempt: attempt),
        Row("obey", (ev.Run, ev.Install, InstallSession)),
    ]
    driver, server = Instance("driver", table, START), Table("server", Server(), rows, final=ANY)
    model, session, resources = servers = [Instance(name, server) for name in ("model", "session", "resources")]
    prepared = dict(zip(d.PREPARING, servers, strict=True))

    def is_due(world: World, event: object) -> bool:
        awaited = {d.CommitAgent: session, d.CommitResources: resources}.get(type(event))
        return world[awaited or prepared.get(world[driver].phase, model)].ready

    return System(
        [
            driver,
            *servers,
            *(Link(driver, session), Link(driver, resources)),
            *d.governs(driver, model, session, resources),
            Environment(driver, [d.Boot(), d.Checkpoint(), d.Abort()], name="trainer"),
            Environment(driver, [d.Ready(), d.CommitAgent(), d.CommitResources()], name="control plane", when=is_due),
            Crash([driver, *servers]),
        ]
    )


def attempt_in(scope: Collection[Episode] | None) -> int:
    (episode,) = scope or ()
    return episode.attempt


def follow_attempt(attempt: int, move: Move[Controller]) -> int:
    return attempt_in(move.after.dispatch.episodes) if move.after.dispatch else attempt


ATTEMPT = Monitor("attempt", 0, follow_attempt, of="controller", when=lambda move: bool(move.after.dispatch))
RUNNING = Monitor(
    "running", False, lambda _, move: dispatches(move),
    of="controller", when=lambda move: dispatches(move) or isinstance(move.event, Crashed),
)  # fmt: skip


@frozen
class Export:
    checkpoint_id: str | None = None
    attempt: int | None = None  # None if it failed


def last_export(kind: str) -> Monitor[Export]:
    """A participant forgets its export when its lease ends, and yet the controller may publish it."""

    def matters(move: Move[Any]) -> bool:
        if move.instance == "controller":
            return move.after.phase not in COMMITTING
        return move.after.export is not move.before.export and move.after.export in (Progress.RUNNING, Progress.FAILED)

    def update(_: Export, move: Move[Any]) -> Export:
        if move.instance == "controller":
            return Export()
        failed = move.after.export is Progress.FAILED
        return Export(move.after.checkpoint_id, None if failed else attempt_in(move.after.scope))

    return Monitor(f"{kind} export", Export(), update, of=("controller", kind), when=matters)


def cuts(world: World) -> dict[str, Any] | None:
    """The attempt that each server has exported, or None once the open checkpoint can no longer be published."""
    checkpoint_id, found = world["controller"].checkpoint_id, dict[str, Any]()
    for kind in KINDS:
        if (export := world[f"{kind} export"]).checkpoint_id == checkpoint_id:
            found[kind] = export.attempt
        else:
            found[kind] = d.Cut.PENDING if world[kind].checkpoint_id == checkpoint_id else None
    return None if None in found.values() else found


def as_driver(world: World, widened: bool) -> d.Driver:
    """Outside a commit, the number of closed servers gives the phase. `astray` shows if they are the wrong ones."""
    state: Controller = world["controller"]
    assert state.published is not None
    now = evolve(START, attempt=world[ATTEMPT], published=Record(attempt_in(state.published.scope), None))
    if not world[RUNNING] and not state.dispatch:
        return now
    closed = {kind for kind in KINDS if not world[kind].admitting}
    if state.phase in COMMITTING and (cut := cuts(world)):
        record = cut["agent"] if cut["agent"] is d.Cut.PENDING else Record(cut["agent"], None)
        now = evolve(now, phase=d.COMMITTING, agent_cut=record, resources_cut=cut["resources"])
    elif state.phase in (c.PUBLISHED, c.RESTORED):
        now = evolve(now, phase=d.RESUMING_RESOURCES)
    else:  # In its open phase, the widened driver lets servers close and open in any order.
        phases = d.PREPARING if state.phase in (c.PREPARING, c.UNPREPARED) else RESUMING
        now = evolve(now, phase=phases[len(closed) - 1] if closed and not widened else d.OPEN)
    astray = frozenset(kind for kind in KINDS if d.is_closed(now, kind) != (kind in closed))
    rollout = d.Rollout.RUNNING if world[RUNNING] else d.Rollout.UNSENT
    return evolve(now, rollout=rollout, mark=world["agent mark"].attempt, astray=astray)


def mapping(world: World, widened: bool) -> dict[str, object]:
    """Each server is as its real participant has it, so the driver must account for every change of admission."""
    driver = as_driver(world, widened)

    def server(kind: str) -> Server:
        if driver.phase is d.DOWN:  # Nothing runs, so nobody sees a restore that is half done.
            return Server(ready=world[kind].ready)
        return Server(not world[kind].admitting, world[f"{kind} mark"].attempt, world[kind].ready)

    return {"driver": driver, "model": server("model"), "session": server("agent"), "resources": server("resources")}


BEGUN = Monitor("begun", 0, lambda count, _: count + 1, of="controller", when=lambda m: m.row == "begin checkpoint")


def trainer(controller: Instance[Controller], ids: list[Id], attempts: range) -> Environment:
    """It recovers, and then takes a checkpoint of the running attempt under each of `ids`. It may repeat or abort."""

    def is_due(world: World, event: Any) -> bool:
        phase = world[controller].phase
        if phase is c.IDLE and world[RUNNING]:
            return isinstance(event, Prepare) and ids.index(Id(event.checkpoint_id)) == world[BEGUN]
        if phase is c.IDLE:
            return isinstance(event, Recover)
        if isinstance(event, Commit) and attempt_in(event.scope) != world[ATTEMPT]:
            return False
        is_current = isinstance(event, Publish) or event.checkpoint_id == world[controller].checkpoint_id
        return is_current and phase in TURNS.get(type(event), ())

    commits = [Commit(each, scope=frozenset({Episode(ROLLOUT, n)})) for each in ids for n in attempts]
    # One id serves every recovery, since a crash empties the fences and the network.
    events = [Recover("back"), Resume("back"), *map(Prepare, ids), *commits, Publish(), *map(Resume, ids)]
    return Environment(controller, events, name="trainer", when=is_due)


def readiness(member: Member, mishap: Budget) -> list[Environment]:
    """Episodes block a prepare as they like. To block one that has succeeded is a mishap."""

    def is_saving(world: World, _: object) -> bool:
        return world[member].phase in (Phase.PREPARED, Phase.COMMITTED)

    def is_working(world: World, event: SetReady) -> bool:
        return event.ready or (world[RUNNING] and not is_saving(world, event))

    free = Environment(member, [SetReady(False), SetReady(True)], name="episodes", when=is_working)
    return [free, Environment(member, SetReady(False), name="episodes", when=is_saving, budget=mishap)]


def is_left_behind(world: World, _: object) -> bool:
    """Whoever is still closed between checkpoints has only its lease, which then costs no mishap."""
    return world["controller"].phase is c.IDLE


def never_fails(request: str, phase: Enum) -> Constraint:
    def holds(world: World) -> bool:
        return world["controller"].phase is not phase or not world["controller"].failed

    return Constraint(f"No {request} fails.", holds)


def borrowed(name: str, new_name: str) -> Fault:
    (fault,) = (each for each in faults.FAULTS if each.name == name)
    return evolve(fault, name=new_name, breaks="refines-driver")


FAULTS = [
    borrowed("prepares-all-at-once", "closes-out-of-order"),
    borrowed("resumes-in-prepare-order", "opens-out-of-order"),
    borrowed("publishes-failed-commit", "publishes-without-a-cut"),
    Fault(
        "prepared-with-blockers",
        "A prepare that runs out of time says prepared, so the next server closes too soon.",
        change(PARTICIPANT, "prepare succeeds", when=()),
        breaks="refines-driver",
    ),
]


@fsm.spec("checkpoint.driver", faults=FAULTS)
def spec(ids: int = 1, crashes: int = 1, mishaps: int = 0, widened: bool = False) -> System:
    """A controller and three real participants do nothing that the driver of `checkpoint.recovery` cannot.

    A mishap is a call that times out, a lease that ends, or a blocker at a prepared server. Only the `widened` driver
    can follow those. Against it, a prepare may also be cancelled, and a resume may fail.
    """
    table = PARTICIPANT if widened else without(*CANCELLATIONS)
    members = [Instance(kind, table) for kind in KINDS]
    marks = [Instance(f"{kind} mark", MARK, RolloutMark(ROLLOUT)) for kind in KINDS]
    controller = controller_of(members)
    controller = evolve(controller, initial=evolve(controller.initial, published=EARLIER))
    mishap, attempts = Budget("mishaps", mishaps), range(crashes + 2)
    return System(
        [
            controller,
            *members,
            *marks,
            *(ATTEMPT, RUNNING, BEGUN),
            *map(last_export, KINDS),
            *(Channel(controller, member, lose=mishap) for member in members),
            *map(Link, members, marks),
            *readiness(members[KINDS.index("agent")], mishap),
            *(Environment(member, LeaseExpired(), name="timer", budget=mishap) for member in members),
            *(Environment(member, LeaseExpired(), name="timer", when=is_left_behind) for member in members * widened),
            trainer(controller, checkpoint_ids(ids), attempts),
            Crash([controller, *members, *marks], budget=Budget("crashes", crashes), flush=True),
            never_fails("restore", c.RESTORING),
            *[never_fails("resume", c.RESUMING)] * (not widened),
        ],
        [
            Refines(
                "refines-driver",
                "Admission, marks, cuts, publication and dispatch change only as the driver can change them.",
                abstract(d.WIDENED if widened else d.DRIVER, attempts),
                partial(mapping, widened=widened),
            ),
            Sometimes(
                "continues-own-checkpoint",
                "A rollout is saved, lost in a crash, and dispatched again.",
                lambda world: world[RUNNING] and world[ATTEMPT] > 1,
            ),
            Sometimes(
                "loses-a-cut",
                "A checkpoint fails when the agent has already exported.",
                lambda world: world["agent export"].attempt is not None and not cuts(world),
            ),
        ],
        shares_tables=True,
    )
