"""What drives one rollout through checkpoints and crashes: a trainer and a correct controller, with no network.

The specs of the participant and the controller show how admission and publication come about. Here each is one step.
`checkpoint.driver` holds the real tables against this one.
"""

# ruff: noqa: E501
from enum import Enum, auto
from itertools import combinations
from typing import Any

from attrs import evolve, frozen

from fsm import ANY, Call, Instance, Own, Reply, Row, State, Table, To, View
from specs.checkpoint.session import events as ev
from specs.checkpoint.session.environment import TASK
from specs.checkpoint.session.resources import ExportSession, InstallSession
from specs.checkpoint.session.state import Record


class Setup(Enum):
    """How the rollout is verified. A run picks one, for good."""

    UNDECIDED = auto()
    REPLAY_VERIFY = auto()
    WAIT_VERIFY = auto()
    SKIP_VERIFY = auto()
    RESTART_ONLY = auto()


# fmt: off
SETUP: Table[State[Setup]] = Table("setup", State(Setup.UNDECIDED), [
    Row("replayable verification", Own, Setup.UNDECIDED, Setup.REPLAY_VERIFY),
    Row("one-time verification",   Own, Setup.UNDECIDED, Setup.WAIT_VERIFY),
    Row("no verification",         Own, Setup.UNDECIDED, Setup.SKIP_VERIFY),
    Row("restart-only resources",  Own, Setup.UNDECIDED, Setup.RESTART_ONLY),
], final=ANY)
# fmt: on


class Phase(Enum):
    DOWN = auto()
    OPEN = auto()
    PREPARING_MODEL = auto()
    PREPARING_AGENT = auto()
    PREPARING_RESOURCES = auto()
    COMMITTING = auto()
    RESUMING_RESOURCES = auto()
    RESUMING_AGENT = auto()
    RESUMING_MODEL = auto()


class Rollout(Enum):
    UNSENT = auto()
    RUNNING = auto()
    ENDED = auto()


class Cut(Enum):
    PENDING = auto()


@frozen
class Driver:
    phase: Phase = Phase.DOWN
    rollout: Rollout = Rollout.UNSENT
    attempt: int = -1
    mark: int = -1
    agent_cut: Record | Cut | None = Cut.PENDING
    resources_cut: int | Cut | None = Cut.PENDING  # the attempt that owns the saved resources session
    published: Record | None = None
    published_resources: bool = False
    astray: frozenset[str] = frozenset()  # open where the phase has them closed, or the reverse; see WIDENED


@frozen
class Boot: ...


@frozen
class Checkpoint: ...


@frozen
class Ready:
    """The participant that is being prepared has no blockers."""


@frozen
class CommitAgent: ...


@frozen
class CommitResources: ...


@frozen
class Abort: ...


def has_checkpoint(s: Driver, _: object) -> bool:
    return s.published is not None


def is_unsent(s: Driver, _: object) -> bool:
    return s.rollout is Rollout.UNSENT


def has_ended(s: Driver, _: object) -> bool:
    return s.rollout is Rollout.ENDED


def has_agent_cut(s: Driver, _: object) -> bool:
    return s.agent_cut is not Cut.PENDING


def has_resources_cut(s: Driver, _: object) -> bool:
    return s.resources_cut is not Cut.PENDING


def next_attempt(s: Driver, _: object) -> Driver:
    return evolve(s, attempt=s.attempt + 1)


def replace(s: Driver, _: object) -> Driver:
    assert s.published is not None
    return evolve(s, attempt=s.published.attempt + 1, mark=s.published.attempt)


def installs(s: Driver, _: object) -> list[To]:
    assert s.published is not None
    resources = [To("resources", InstallSession(s.published.attempt))] if s.published_resources else []
    return [To("session", ev.Install(s.published)), *resources]


def await_result(s: Driver, _: object) -> Driver:
    return evolve(s, rollout=Rollout.RUNNING)


def run(s: Driver, _: object) -> ev.Run:
    return ev.Run(s.attempt, TASK)


def end(s: Driver, _: object) -> Driver:
    return evolve(s, rollout=Rollout.ENDED, published=None, published_resources=False)


def keep_cut(s: Driver, e: Reply) -> Driver:
    return evolve(s, agent_cut=e.value) if isinstance(e.call, ev.Export) else evolve(s, resources_cut=e.value)


def publish(s: Driver, _: object) -> Driver:
    if not isinstance(s.agent_cut, Record):
        return evolve(s, published=None, published_resources=False)
    return evolve(s, published=s.agent_cut, published_resources=s.resources_cut == s.agent_cut.attempt)


def drop_cuts(s: Driver, _: object) -> Driver:
    return evolve(s, agent_cut=Cut.PENDING, resources_cut=Cut.PENDING)


def is_closed(s: Driver, kind: str) -> bool:
    return (s.phase in CLOSED[kind]) != (kind in s.astray)


def all_closed(s: Driver, _: object) -> bool:
    return all(is_closed(s, kind) for kind in CLOSED)


def any_astray(s: Driver, _: object) -> bool:
    return bool(s.astray)


def would_be_refused(s: Driver, _: object) -> bool:
    """A closed agent takes a replacement, but no new episode. The trainer sends that one again later."""
    return is_closed(s, "agent") and s.published is None


def awaits_cut(s: Driver, kind: str) -> bool:
    """Whether a cut that is still to come needs this server closed. The agent's may yet record a resources reply."""
    needs = {"model": (), "agent": (s.agent_cut,), "resources": (s.agent_cut, s.resources_cut)}
    return s.phase is COMMITTING and Cut.PENDING in needs[kind]


def flip(s: Driver, kind: str) -> Driver:
    return evolve(s, astray=s.astray ^ {kind})


def stray(s: Driver, kinds: frozenset[str]) -> Driver:
    return evolve(s, astray=kinds)


def take_control(s: Driver, _: object) -> Driver:
    return evolve(s, astray=frozenset())


(DOWN, OPEN, PREPARING_MODEL, PREPARING_AGENT, PREPARING_RESOURCES, COMMITTING, RESUMING_RESOURCES, RESUMING_AGENT, RESUMING_MODEL) = Phase  # fmt: skip
PREPARING = (PREPARING_MODEL, PREPARING_AGENT, PREPARING_RESOURCES)
RESOURCES_CLOSED = (PREPARING_RESOURCES, COMMITTING, RESUMING_RESOURCES)
AGENT_CLOSED = (PREPARING_AGENT, *RESOURCES_CLOSED, RESUMING_AGENT)
MODEL_CLOSED = (PREPARING_MODEL, *AGENT_CLOSED, RESUMING_MODEL)
CLOSED = {"model": MODEL_CLOSED, "agent": AGENT_CLOSED, "resources": RESOURCES_CLOSED}

# fmt: off
DRIVER: Table[Driver] = Table("driver", Driver(), [
    Row("restore",           Boot,            DOWN,                RESUMING_RESOURCES,  when=has_checkpoint, then=replace, send=installs),
    Row("start from input",  Boot,            DOWN,                OPEN,                then=next_attempt),
    Row("send /run",         Own,             OPEN,                                     when=is_unsent, then=await_result, send=run),
    Row("hear the end",      ev.Finish,       ANY,                                      then=end),
    Row("prepare model",     Checkpoint,      OPEN,                PREPARING_MODEL,     unless=has_ended),
    Row("prepare agent",     Ready,           PREPARING_MODEL,     PREPARING_AGENT),
    Row("prepare resources", Ready,           PREPARING_AGENT,     PREPARING_RESOURCES),
    Row("all prepared",      Ready,           PREPARING_RESOURCES, COMMITTING),
    Row("commit agent",      CommitAgent,     COMMITTING,                               unless=has_agent_cut, send=Call("session", ev.Export())),
    Row("commit resources",  CommitResources, COMMITTING,                               unless=has_resources_cut, send=Call("resources", ExportSession())),
    Row("keep cut",          Reply,           COMMITTING,                               then=keep_cut, hidden=True),
    Row("publish",           Own,             COMMITTING,          RESUMING_RESOURCES,  when=(has_agent_cut, has_resources_cut), then=(publish, drop_cuts)),
    Row("abort at model",    Abort,           PREPARING_MODEL,     RESUMING_MODEL),
    Row("abort at agent",    Abort,           PREPARING_AGENT,     RESUMING_AGENT),
    Row("abort",             Abort,           (PREPARING_RESOURCES, COMMITTING), RESUMING_RESOURCES, then=drop_cuts),
    Row("resume resources",  Own,             RESUMING_RESOURCES,  RESUMING_AGENT),
    Row("resume agent",      Own,             RESUMING_AGENT,      RESUMING_MODEL),
    Row("resume model",      Own,             RESUMING_MODEL,      OPEN),
], final=OPEN, durable=("attempt", "published", "published_resources"))

# What timeouts, leases and failures do to admission. `checkpoint.recovery` is far smaller without it.
SOME = [frozenset(kinds) for count in range(len(CLOSED) + 1) for kinds in combinations(CLOSED, count)]
ANY_ORDER = (OPEN, COMMITTING, RESUMING_RESOURCES)
HOLDS_BACK = {"send /run": [would_be_refused], "prepare model": [any_astray]}
WIDENED = evolve(DRIVER, rows=[
    Row("restore unevenly",  Boot, DOWN,      RESUMING_RESOURCES, choose=SOME, maybe=True, when=has_checkpoint, then=(replace, stray), send=installs),
    Row("close out of turn", Own,  ANY_ORDER,                     choose=list(CLOSED), unless=is_closed, then=flip),
    Row("open out of turn",  Own,  ANY_ORDER,                     choose=list(CLOSED), when=is_closed, unless=awaits_cut, then=flip),
    Row("open between cuts", Own,  COMMITTING,                    choose=["resources"], when=(is_closed, has_resources_cut), unless=has_agent_cut, then=flip),
    Row("find all closed",   Own,  OPEN,      COMMITTING,         when=all_closed, unless=has_ended, then=take_control),
    Row("give up",           Own,  (COMMITTING, RESUMING_RESOURCES), OPEN, choose=SOME, then=(drop_cuts, stray)),
    Row("all leases end",    Own,  ANY_ORDER, OPEN,               then=(drop_cuts, take_control)),
    *(evolve(row, unless=(*row.unless, *HOLDS_BACK.get(row.name, ()))) for row in DRIVER.rows),
])
# fmt: on


def governs(driver: Instance[Driver], *servers: Instance[Any]) -> list[View]:
    """The views that give the model, the agent and the resources server their admission and their mark."""

    def views(server: Instance[Any], kind: str) -> tuple[View, View]:
        closed = View(server, "closed", driver, lambda s: is_closed(s, kind))
        return closed, View(server, "mark", driver, lambda s: s.mark)

    return [view for server, kind in zip(servers, CLOSED, strict=True) for view in views(server, kind)]
