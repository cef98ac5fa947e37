"""The data plane around one session, as environments: for specs that do not model its neighbours."""

from attrs import frozen

from fsm import Budget, Environment, Instance, World
from specs.checkpoint.session import events as ev
from specs.checkpoint.session.state import Activation, Phase, Session, Stage


@frozen
class Caller:
    """Who made an Invoke, for which attempt. Properties look into it; rows do not."""

    name: str
    attempt: int


CALLER = Caller("/run", 0)
TASK = "task"
REPLY = "reply"
RESULT = "result"
ASKED_OF_ALL = (ev.CheckUnused(), ev.CleanUp(in_scope=True), ev.CleanUp(in_scope=False))  # by a restore, and a commit

# The rows that carry an open /run forward. Their events come from the environment, so fairness must name them.
PROGRESS = (
    "seed", "dispatch", "verify replayably", "verify once", "close resources", "return", "turn restart",
    "surface error", "drop session", "seeded as restart", "record model", "record unverified", "record verify",
    "record return", "return after close", "activate", "end failed activation", "call model", "release late reply",
    "retain reply",
)  # fmt: skip


def is_due(session: Session, event: object) -> bool:
    """Whether the agent could step this event now: a completion only follows its command."""
    match event:
        case ev.Invoke(attempt=attempt):
            waiting = session.phase is Phase.REPLAY_STEP and session.next is Stage.MODEL
            return (
                waiting
                and session.attempt == attempt
                and session.activation is Activation.IDLE
                and not session.completed
            )
        case ev.ModelReplied() | ev.ModelFailed():
            return session.activation is Activation.CALLING
        case ev.Dispatched():
            return session.retained is not None
        case ev.Failed():
            return session.phase in (Phase.REPLAY_STEP, Phase.WAIT_STEP)
    return True


def data_plane(session: Instance[Session], *, runs: int | None = 1, failures: int = 0) -> list[Environment]:
    """Attempt 0 runs `runs` times (None is no limit), from seed to return; `failures` of its steps raise.

    Its verification is a wait step, so the session does block. The spec supplies `closed`, by a View. To start
    nearer the late reply, give the instance `Session(skip_verification=True)`.
    """

    def due(world: World, event: object) -> bool:
        return is_due(world[session], event)

    def absent(world: World, _: object) -> bool:
        return world[session].phase is Phase.ABSENT and not world[session].closed

    steps = [
        ev.WakeRun(),
        ev.WakeActivation(),
        ev.Seeded(),
        ev.Invoke(0, CALLER),
        ev.ModelReplied(CALLER, REPLY),
        ev.Dispatched(REPLY, RESULT),
        ev.Verified(RESULT),
    ]
    errors = [ev.Failed(), ev.ModelFailed(CALLER)]
    return [
        Environment(session, ev.Run(0), name="trainer", when=absent, budget=Budget(f"{session.name} runs", runs)),
        Environment(session, steps, name="shell", when=due),
        Environment(session, errors, name="shell", when=due, budget=Budget(f"{session.name} failures", failures)),
    ]
