"""What an agent keeps for one rollout, and the pure functions that a checkpoint reads it with."""

from enum import Enum, auto
from typing import Any, TypeAlias

from attrs import frozen

# A value that rows pass on and never look into. None means that there is none.
Payload: TypeAlias = Any


class Phase(Enum):
    """Where `/run` stands: the episode layer."""

    ABSENT = auto()  # no session
    RESTORED = auto()  # installed from a checkpoint; the replacement's /run has not come
    PARKED = auto()  # at the boundary before `next`
    REPLAY_STEP = auto()  # in a step that may be repeated
    WAIT_STEP = auto()  # in a step that must not run twice
    TURNING = auto()  # seeded, and waiting for admission to open before it turns into a restart
    FAILED = auto()  # parked at the null boundary, with an error that surfaces after reopening
    CLOSING = auto()  # running: closing its resources session
    ENDING = auto()  # running: /run has been answered, and the session is about to be dropped
    RETIRING = auto()


class Stage(Enum):
    """The step that follows a boundary. The values are those of a record's `next`."""

    SEED = "seed"
    MODEL = "model"
    VERIFY = "verify"
    RETURN = "return"


class Activation(Enum):
    """Where `/v1/responses` stands: the session layer."""

    IDLE = auto()
    PARKED = auto()  # at its boundary, before the model call
    CALLING = auto()  # waiting for the model, which counts as standing at that boundary
    HOLDING = auto()  # likewise, with a late reply in memory
    RAISING = auto()  # running again, because the model call failed


AT_BOUNDARY = (Activation.PARKED, Activation.CALLING, Activation.HOLDING)


@frozen
class Session:
    phase: Phase = Phase.ABSENT

    # Set from outside, and never by a row.
    closed: bool = False  # admission
    mark: int = -1  # the highest refused attempt
    skip_verification: bool = False

    attempt: int = 0
    unclaimed: bool = False
    restart: bool = False
    body: Payload = None
    error: Payload = None

    # The boundary of /run.
    next: Stage | None = None
    cookies: Payload = None
    replay_verify: bool = False
    response: Payload = None
    result: Payload = None

    # The activation. `turn_restored` is a restored activation boundary that no activation has consumed.
    activation: Activation = Activation.IDLE
    caller: Payload = None  # of the latest activation
    params: Payload = None
    held: Payload = None  # a late reply
    turn_restored: bool = False
    completed: bool = False  # the completion marker
    retained: Payload = None

    direct: tuple[tuple[int, Payload], ...] = ()  # the attempt and caller of each direct call in flight


@frozen
class Boundary:
    """A record's `episode`. `replay_verify` is `resources_verify_step_type == "replay"`."""

    next: Stage
    cookies: Payload = None
    replay_verify: bool = False
    response: Payload = None
    result: Payload = None


@frozen
class Record:
    """What a checkpoint saves. `in_turn` is `boundary == {}`; `completed` and `retained` make up `session`."""

    attempt: int
    episode: Boundary | None
    in_turn: bool = False
    completed: bool = False
    retained: Payload = None


def blocks(session: Session) -> bool:
    """Whether a prepare must wait for this session. It does not depend on `closed` or `mark`."""
    if session.phase is Phase.RETIRING:
        return True
    busy = session.phase in (Phase.WAIT_STEP, Phase.CLOSING, Phase.ENDING) or session.activation is Activation.RAISING
    return busy and not session.restart


def at_boundary(session: Session) -> bool:
    """Whether the session counts towards `counts.at_boundary`."""
    return session.activation in AT_BOUNDARY


def restarts(session: Session) -> tuple[int, ...]:
    """The attempts that belong in `report.restarts`."""
    return tuple(sorted({attempt for attempt, _ in session.direct} | ({session.attempt} if session.restart else set())))


def remains(session: Session, attempt: int) -> bool:
    """Whether anything is left of the attempts up to this one."""
    if session.phase is not Phase.ABSENT and session.attempt <= attempt:
        return True
    return any(each <= attempt for each, _ in session.direct)


def record(session: Session) -> Record | None:
    """What a checkpoint saves of this session, if anything."""
    if session.phase in (Phase.ABSENT, Phase.RETIRING) or session.restart:
        return None
    return snapshot(session)


def snapshot(session: Session) -> Record:
    """The session as a record, whether or not it may be saved."""
    episode = None
    if session.next is Stage.SEED:
        episode = Boundary(Stage.SEED)
    elif session.next is not None:
        episode = Boundary(session.next, session.cookies, session.replay_verify, session.response, session.result)
    in_turn = at_boundary(session) or session.turn_restored
    return Record(session.attempt, episode, in_turn, session.completed, session.retained)
