"""The agent's server, as three small machines that carry out a session's commands and bring back the completions."""

from enum import Enum, auto

from attrs import evolve, frozen

from fsm import ANY, Call, Reply, Row, State, Table, Timeout
from specs.checkpoint.session import events as ev
from specs.checkpoint.session.environment import RESULT, Caller
from specs.checkpoint.session.model import Deliver, Delivered, Generate


class Phase(Enum):
    FREE = auto()
    BUSY = auto()


@frozen
class StepRunner:
    phase: Phase = Phase.FREE
    dispatched: int = -1  # the latest attempt whose self-dispatch was sent; a copy of it may outlive a crash


@frozen
class ModelLine:
    phase: Phase = Phase.FREE
    caller: Caller | None = None


def same(_: StepRunner, event: object) -> object:
    return event


def note_dispatch(s: StepRunner, e: ev.Dispatch) -> StepRunner:
    return evolve(s, dispatched=e.attempt)


def post(_: StepRunner, request: object) -> Call:
    return Call("resources", request)


def completion(_: StepRunner, e: Reply | Timeout) -> object:
    if isinstance(e.call, ev.CloseSession):
        return ev.SessionClosed()
    if isinstance(e, Timeout) or e.value is None:
        return ev.Failed("resources error")
    if isinstance(e.value, ev.Refused):
        return ev.Failed(e.value)
    return ev.Verified(RESULT) if isinstance(e.value, ev.Verified) else e.value


def invoke(_: object, e: ev.Dispatch) -> Call:
    return Call("session", ev.Invoke(e.attempt, Caller("/run", e.attempt)))


def refusal(_: object, e: Reply) -> ev.Failed | None:
    return None if e.value is None else ev.Failed(e.value)


def is_for_run(_: object, e: ev.Answer) -> bool:
    return bool(e.caller.name == "/run")


def dispatched(_: object, e: ev.Answer) -> ev.Dispatched | ev.Failed:
    return ev.Failed(e.error) if e.response is None else ev.Dispatched(e.response, RESULT)


def note_caller(s: ModelLine, e: ev.CallModel) -> ModelLine:
    return evolve(s, caller=e.caller)


def generate(_: ModelLine, e: ev.CallModel) -> Generate:
    return Generate(e.attempt)


def model_ended(s: ModelLine, e: Deliver) -> ev.ModelReplied | ev.ModelFailed:
    return ev.ModelFailed(s.caller, e.error) if e.response is None else ev.ModelReplied(s.caller, e.response)


FREE, BUSY = Phase

# fmt: off
STEP_RUNNER: Table[StepRunner] = Table("shell", StepRunner(), [
    Row("wake",           ev.WAKES,                              send=same,          hidden=True),
    Row("note dispatch",  ev.Dispatch,                           then=note_dispatch, hidden=True),
    Row("call resources", (ev.Seed, ev.Verify, ev.CloseSession), send=post),
    Row("complete step",  (Reply, Timeout),                      send=completion),
], final=ANY, durable="dispatched")

LOOPBACK: Table[State[Phase]] = Table("loopback", State(FREE), [
    Row("self-dispatch",    ev.Dispatch,                  send=invoke),
    Row("pass refusal on",  Reply,                        send=refusal, hidden=True),
    Row("answer /run",      ev.Answer,   when=is_for_run, send=dispatched),
    Row("answer duplicate", ev.Answer),
], final=ANY)

# The model takes one call at a time here; a second one waits in its channel.
MODEL_LINE: Table[ModelLine] = Table("model line", ModelLine(), [
    Row("request", ev.CallModel, FREE, BUSY, then=note_caller, send=generate),
    Row("reply",   Deliver,      BUSY, FREE, send=(Delivered(), model_ended)),
], final=FREE)
# fmt: on
