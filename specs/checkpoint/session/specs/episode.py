"""One agent session in a server that does only what it is told, judged by what its callers can see."""

from attrs import evolve

import fsm
from fsm import Environment, Instance, System, View, World
from specs.checkpoint.deployment.driver import SETUP, Setup
from specs.checkpoint.session import events as ev
from specs.checkpoint.session.admission import ADMISSION, Admission, governed
from specs.checkpoint.session.environment import ASKED_OF_ALL, REPLY, RESULT, TASK, Caller
from specs.checkpoint.session.properties.episode import OF_EPISODE
from specs.checkpoint.session.properties.history import HISTORY, STEPS, UNDER_WAY, completes, has
from specs.checkpoint.session.state import Boundary, Record, Stage
from specs.checkpoint.session.table import SESSION

# Attempt 0 is marked, attempt 1 runs, and attempt 2 comes too early.
MARKED, FIRST, DUPLICATE, EARLY = Caller("marked", 0), Caller("first", 1), Caller("duplicate", 1), Caller("early", 2)
COOKIES = "cookies"
SEEDS = {
    Setup.REPLAY_VERIFY: ev.Seeded(COOKIES, replay_verify=True),
    Setup.WAIT_VERIFY: ev.Seeded(COOKIES),
    Setup.RESTART_ONLY: ev.Seeded(COOKIES, replay_verify=True, restart=True),
}
SAVED = [
    Record(0, Boundary(Stage.MODEL, COOKIES, True), in_turn=True),
    Record(0, Boundary(Stage.MODEL, COOKIES, True), completed=True, retained=REPLY),
    Record(0, Boundary(Stage.VERIFY, COOKIES, True, REPLY), completed=True),
    Record(0, Boundary(Stage.RETURN, COOKIES, True, REPLY, RESULT), completed=True),
]


def is_ready(world: World) -> bool:
    """A server steps its wake-ups before anything else."""
    return not has(world[UNDER_WAY], ev.WAKES) and world["setup"].phase is not Setup.UNDECIDED


def may_end(world: World, event: object) -> bool:
    commands = world[UNDER_WAY]
    if isinstance(event, ev.WAKES):
        return event in commands
    if not (isinstance(event, ev.Failed) or any(completes(event, each) for each in commands)) or not is_ready(world):
        return False
    match event:
        case ev.Seeded():
            return event == SEEDS.get(world["setup"].phase)
        case ev.Dispatched(unverified=result):
            skips = world["setup"].phase is Setup.SKIP_VERIFY
            return world[HISTORY].episode.reply is not None and skips == (result is not None)
        case ev.Failed():
            return world[HISTORY].episode.running
        case ev.Stopped():
            return not has(commands, STEPS) and world[HISTORY].unanswered <= {EARLY}
    return True


def may_come(world: World, request: object) -> bool:
    """Any request, but calls overlap only as a duplicate does, and only the shortest episode begins under a call."""
    if not is_ready(world):
        return False
    seen = world[HISTORY]
    is_quiet = not seen.unanswered and not any(world[CALLERS])
    match request:
        case ev.Run(attempt=attempt):
            may_overlap = world["setup"].phase is Setup.SKIP_VERIFY and seen.unanswered == {FIRST}
            return seen.episode.attempt is not None or (attempt < 2 and (is_quiet or may_overlap))
        case ev.Invoke(caller=caller):
            return seen.episode.turn == FIRST and not any(world[CALLERS]) if caller == DUPLICATE else is_quiet
        case ev.Install():
            return world["setup"].phase is Setup.REPLAY_VERIFY and is_quiet
    return True


CALLERS = Environment(
    "session",
    [ev.Invoke(each.attempt, each, TASK) for each in (MARKED, FIRST, DUPLICATE, EARLY)],
    name="caller",
    when=may_come,
)


@fsm.spec("checkpoint.episode")
def spec() -> System:
    """A session gets any request, and no completion or wake-up but those that it asked for."""
    session = Instance("session", evolve(SESSION, total=True))  # here, every completion must find a row too
    admission, setup = Instance("admission", ADMISSION, Admission(mark=0)), Instance("setup", SETUP)
    callers = (MARKED, FIRST, DUPLICATE, EARLY)
    requests = [ev.Run(n, TASK) for n in (0, 1, 2)]
    control = [ev.Export(), ev.Retire(0), ev.Retire(1), *map(ev.Install, SAVED), *ASKED_OF_ALL]
    ends = [
        *(ev.WakeRun(), ev.WakeActivation(), *SEEDS.values(), ev.Dispatched(REPLY), ev.Dispatched(REPLY, RESULT)),
        *(ev.Verified(RESULT), ev.SessionClosed(), ev.Failed("step error"), ev.Stopped()),
        *(end for each in callers[1:] for end in (ev.ModelReplied(each, REPLY), ev.ModelFailed(each, "model error"))),
    ]
    return System(
        [
            *(session, admission, setup, UNDER_WAY, HISTORY),
            *governed(session, admission),
            View(session, "skip_verification", setup, lambda state: state.phase is Setup.SKIP_VERIFY),
            Environment(session, requests, name="trainer", when=may_come),
            CALLERS,
            Environment(session, control, name="control plane", when=may_come),
            Environment(session, ends, name="shell", when=may_end),
        ],
        OF_EPISODE.properties,
        shares_tables=True,
    )
