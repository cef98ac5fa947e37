"""One agent session, under an admission that closes and opens at any time."""

import fsm
from fsm import Budget, Environment, Instance, Link, Monitor, Move, System, World
from specs.checkpoint.session import events as ev
from specs.checkpoint.session.admission import ADMISSION, ListUnclaimed, governed
from specs.checkpoint.session.environment import REPLY, RESULT, Caller, is_due
from specs.checkpoint.session.faults import OF_SESSION
from specs.checkpoint.session.gaps import EARLY_REPLACEMENT, FAILING_MODEL_CALL
from specs.checkpoint.session.properties import promises
from specs.checkpoint.session.properties.history import sent
from specs.checkpoint.session.state import Boundary, Record, Session, Stage
from specs.checkpoint.session.survivors import SURVIVORS
from specs.checkpoint.session.table import RETIRING, RUN, SESSION

ATTEMPTS = (0, 1)


def concerns_model(move: Move[Session]) -> bool:
    return isinstance(move.event, ev.ModelReplied | ev.ModelFailed) or bool(sent(move, ev.CallModel))


def track_calls(calls: frozenset[Caller], move: Move[Session]) -> frozenset[Caller]:
    started = {call.caller for call in sent(move, ev.CallModel)}
    return calls | started if started else calls - {move.event.caller}


@fsm.spec("checkpoint.session", faults=OF_SESSION, survivors=SURVIVORS)
def spec(strays: int = 1, failures: int = 1, skip_verification: bool = False) -> System:
    """Two attempts of one rollout run, are restored and are retired, while admission closes and opens at any time.

    `strays` bounds the calls to /v1/responses that are no self-dispatch, and `failures` the failed steps, failed
    model calls and cancelled runs.
    """
    session = Instance("session", SESSION, Session(skip_verification=skip_verification))
    admission = Instance("admission", ADMISSION)
    calls: Monitor[frozenset[Caller]] = Monitor(
        "model calls", frozenset(), track_calls, of=session, when=concerns_model
    )
    own = [Caller("/run", attempt) for attempt in ATTEMPTS]
    others = [Caller(f"stray {n + 1}", attempt) for n in range(strays) for attempt in ATTEMPTS]

    def due(world: World, event: object) -> bool:
        state = world[session]
        match event:
            case ev.ModelReplied(caller=caller) | ev.ModelFailed(caller=caller):
                return caller in world[calls]
            case ev.Invoke(caller=caller):
                return (caller in others or is_due(state, event)) and caller not in world[calls]
            case ev.Failed():
                return state.phase in (*RUN, RETIRING)
            case ev.Retire():
                return state.mark == 0 and not state.closed
            case ev.Install():
                return state.mark == 0 and state.closed
            case ListUnclaimed():
                return state.unclaimed
        return is_due(state, event)

    steps = [
        ev.WakeRun(),
        ev.WakeActivation(),
        ev.Seeded(),
        ev.Seeded(replay_verify=True),
        ev.Seeded(replay_verify=True, restart=True),
        *(ev.Invoke(caller.attempt, caller) for caller in own),
        ev.Dispatched(REPLY, RESULT),
        ev.Verified(RESULT),
        ev.SessionClosed(),
        ev.Stopped(),
    ]
    saved = [Record(0, Boundary(Stage.MODEL), in_turn=True), Record(0, Boundary(Stage.MODEL), False, True, REPLY)]
    errors = [ev.Failed(), *(ev.ModelFailed(caller) for caller in own + others)]
    stray_calls = [ev.Invoke(caller.attempt, caller) for caller in others]
    return System(
        [
            session,
            admission,
            calls,
            Link(admission, session),
            *governed(session, admission),
            Environment(session, [ev.Run(attempt) for attempt in ATTEMPTS], name="trainer"),
            Environment(session, steps, name="shell", when=due),
            Environment(session, [ev.ModelReplied(caller, REPLY) for caller in own + others], name="model", when=due),
            Environment(session, errors, name="mishap", when=due, budget=Budget("failures", failures)),
            Environment(session, stray_calls, name="stray", when=due, budget=Budget("strays", strays)),
            Environment(session, [ev.Export(), ev.Retire(0), *map(ev.Install, saved)], name="control plane", when=due),
            Environment(admission, ListUnclaimed(), name="commit", when=due),
        ],
        promises.OF_SESSION.properties,
        gaps=[EARLY_REPLACEMENT, FAILING_MODEL_CALL],
        shares_tables=True,
    )
