"""The guards, effects and outputs that the session table's rows name."""

from collections.abc import Callable
from typing import Any

from attrs import evolve, fields_dict

from specs.checkpoint.session import events as ev
from specs.checkpoint.session.state import Activation, Boundary, Record, Session, Stage, record

# Guards.


def is_closed(s: Session, _: object) -> bool:
    return s.closed


def must_park(s: Session, _: object) -> bool:
    return s.closed and not s.restart


def is_marked(s: Session, e: ev.Run | ev.Invoke) -> bool:
    return e.attempt <= s.mark


def is_other_attempt(s: Session, e: ev.Run | ev.Invoke | ev.Rejoin) -> bool:
    return e.attempt != s.attempt


def at(stage: Stage) -> Callable[[Session, Any], bool]:
    def guard(s: Session, _: object) -> bool:
        return s.next is stage

    guard.__name__ = f"at_{stage.value}"
    return guard


def activation_is(activation: Activation) -> Callable[[Session, Any], bool]:
    def guard(s: Session, _: object) -> bool:
        return s.activation is activation

    guard.__name__ = f"is_{activation.name.lower()}"
    return guard


at_seed, at_model, at_verify, _ = map(at, Stage)
is_idle, is_parked, is_calling, is_holding, is_raising = map(activation_is, Activation)


def replays_verify(s: Session, _: object) -> bool:
    return s.replay_verify


def skips_verify(s: Session, _: object) -> bool:
    return s.skip_verification


def says_restart(_: Session, e: ev.Seeded) -> bool:
    return e.restart


def has_reply(s: Session, _: object) -> bool:
    return s.retained is not None


def is_completed(s: Session, _: object) -> bool:
    return s.completed


def is_awaited(s: Session, e: ev.ModelReplied | ev.ModelFailed) -> bool:
    return s.activation is Activation.CALLING and bool(e.caller == s.caller)


def is_covered(s: Session, e: ev.Retire) -> bool:
    return s.attempt <= e.attempt


def covers_direct(s: Session, e: ev.Retire) -> bool:
    return any(attempt <= e.attempt for attempt, _ in s.direct)


def is_saved(s: Session, _: object) -> bool:
    return record(s) is not None


def is_unclaimed(s: Session, _: object) -> bool:
    return s.unclaimed


def in_scope(_: object, e: ev.CleanUp) -> bool:
    return e.in_scope


# Effects.


def begin(s: Session, e: ev.Run) -> Session:
    first = s.next or (Stage.MODEL if s.skip_verification else Stage.SEED)
    return evolve(s, attempt=e.attempt, body=e.body, next=first, unclaimed=False)


def keep_seed(s: Session, e: ev.Seeded) -> Session:
    return evolve(s, cookies=e.cookies, replay_verify=e.replay_verify)


def to_model(s: Session, _: object) -> Session:
    return evolve(s, next=Stage.MODEL)


def turn_restart(s: Session, _: object) -> Session:
    return evolve(s, restart=True)


def to_verify(s: Session, e: ev.Dispatched) -> Session:
    return evolve(s, next=Stage.VERIFY, response=e.response)


def skip_to_return(s: Session, e: ev.Dispatched) -> Session:
    return evolve(s, next=Stage.RETURN, response=e.response, result=e.unverified)


def to_return(s: Session, e: ev.Verified) -> Session:
    return evolve(s, next=Stage.RETURN, result=e.result)


def drop_reply(s: Session, _: object) -> Session:
    return evolve(s, retained=None)


def clear_marker(s: Session, _: object) -> Session:
    return evolve(s, completed=False, retained=None)


def null_boundary(s: Session, e: ev.Failed) -> Session:
    return evolve(s, next=None, cookies=None, replay_verify=False, response=None, result=None, error=e.error)


def claim(s: Session, _: object) -> Session:
    return evolve(s, unclaimed=False)


def activate(s: Session, e: ev.Invoke | ev.Rejoin) -> Session:
    return evolve(s, activation=Activation.PARKED, caller=e.caller, params=e.params, turn_restored=False)


def await_model(s: Session, _: object) -> Session:
    return evolve(s, activation=Activation.CALLING)


def hold(s: Session, e: ev.ModelReplied) -> Session:
    return evolve(s, activation=Activation.HOLDING, held=e.response)


def retain(s: Session, _: object) -> Session:
    return evolve(s, retained=s.held, completed=True)


def raise_error(s: Session, _: object) -> Session:
    return evolve(s, activation=Activation.RAISING)


def end_activation(s: Session, _: object) -> Session:
    return evolve(s, activation=Activation.IDLE, params=None, held=None)


def add_direct(s: Session, e: ev.Invoke) -> Session:
    return evolve(s, direct=(*s.direct, (e.attempt, e.caller)))


def end_direct(s: Session, e: ev.ModelReplied | ev.ModelFailed) -> Session:
    return evolve(s, direct=tuple(call for call in s.direct if call[1] != e.caller))


def install(s: Session, e: ev.Install) -> Session:
    saved = e.record
    s = evolve(s, attempt=saved.attempt + 1, unclaimed=True, turn_restored=saved.in_turn)
    s = evolve(s, completed=saved.completed, retained=saved.retained)
    if saved.episode is None:
        return s
    return evolve(s, **{name: getattr(saved.episode, name) for name in fields_dict(Boundary)})


_OUTLIVE_A_SESSION = ("phase", "closed", "mark", "skip_verification", "direct")
_BLANK: dict[str, Any] = {
    name: field.default for name, field in fields_dict(Session).items() if name not in _OUTLIVE_A_SESSION
}


def drop(s: Session, _: object) -> Session:
    return evolve(s, **_BLANK)


# Outputs.


def seed(s: Session, _: object) -> ev.Seed:
    return ev.Seed(s.attempt, s.body)


def dispatch(s: Session, _: object) -> ev.Dispatch:
    return ev.Dispatch(s.attempt, s.body)


def verify(s: Session, _: object) -> ev.Verify:
    return ev.Verify(s.attempt, s.body, s.response, s.cookies, close_follows=s.replay_verify)


def close_session(s: Session, _: object) -> ev.CloseSession:
    return ev.CloseSession(s.attempt, s.cookies)


def result(s: Session, _: object) -> ev.Finish:
    return ev.Finish(result=s.result)


def error(s: Session, e: object) -> ev.Finish:
    return ev.Finish(error=e.error if isinstance(e, ev.Failed) else s.error)


def call_model(s: Session, _: object) -> ev.CallModel:
    return ev.CallModel(s.attempt, s.caller, s.params)


def forward(_: Session, e: ev.Invoke) -> ev.CallModel:
    return ev.CallModel(e.attempt, e.caller, e.params)


def rejoin(_: Session, e: ev.Invoke | ev.Rejoin) -> ev.Rejoin:
    return ev.Rejoin(e.attempt, e.caller, e.params)


def retained_reply(s: Session, e: ev.Invoke | ev.Rejoin) -> ev.Answer:
    return ev.Answer(e.caller, s.retained)


def own_reply(s: Session, _: object) -> ev.Answer:
    return ev.Answer(s.caller, s.retained)


def dismiss(s: Session, _: object) -> ev.Answer | None:
    """An activation that waits for a wake-up would never get one once its session has gone."""
    if s.activation in (Activation.PARKED, Activation.HOLDING):
        return ev.Answer(s.caller, error=ev.CHECKPOINT_ERROR)
    return None


def pass_on(_: Session, e: ev.ModelReplied | ev.ModelFailed) -> ev.Answer:
    return ev.Answer(e.caller, e.response) if isinstance(e, ev.ModelReplied) else ev.Answer(e.caller, error=e.error)


def stop(_: Session, e: ev.Retire) -> ev.Stop:
    return ev.Stop(e.attempt)


def own_retire(s: Session, _: object) -> ev.Retire:
    return ev.Retire(s.attempt)


def cancel_direct(_: Session, e: ev.Retire) -> ev.CancelDirect:
    return ev.CancelDirect(e.attempt)


def exported(s: Session, _: object) -> Record | None:
    return record(s)
