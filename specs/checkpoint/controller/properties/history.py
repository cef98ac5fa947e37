"""What has passed between a controller, its trainer and its participants. None of it is read from the controller."""

from collections.abc import Callable
from typing import Any, TypeVar

from attrs import evolve, frozen

from fsm import Call, Id, Monitor, Move, Own, Reply, Timeout
from specs.checkpoint.controller.state import Continue, Controller, GoQuiet, StartOver
from specs.checkpoint.participant.events import Commit, Prepare, Restore, Resume
from specs.checkpoint.participant.replies import Phase, PrepareReply, Refused

T = TypeVar("T")
Step = Move[Controller]


def calls(move: Step, kind: type | tuple[type, ...] = object) -> list[Call]:
    return [output for output in move.sent if isinstance(output, Call) and isinstance(output.event, kind)]


def dispatches(move: Step) -> bool:
    return any(isinstance(output, Continue | StartOver) for output in move.sent)


def is_from_trainer(move: Step) -> bool:
    return not isinstance(move.event, Own | Reply | Timeout)


def is_success(reply: object) -> bool:
    if isinstance(reply, PrepareReply):
        return reply.phase is Phase.PREPARED
    return reply is not None and not isinstance(reply, Refused)


def _history(name: str, initial: T) -> Callable[[Callable[[T, Step], T]], Monitor[T]]:
    return lambda update: Monitor(name, initial, update, of="controller")


@_history("unanswered", frozenset[Id]())
def unanswered(names: frozenset[Id], move: Step) -> frozenset[Id]:
    """The participants whose call has neither been answered nor timed out."""
    match move.event:
        case Reply(sender=name) | Timeout(target=name):
            names -= {name}
    return names | {call.target for call in calls(move)}


@frozen
class LastRequest:
    """The last thing that the controller took from the trainer, and what has come of it."""

    request: Any = None
    called: frozenset[tuple[Id, type]] = frozenset()
    failed: bool = False

    def reached(self, kind: type) -> set[Id]:
        return {name for name, sent in self.called if sent is kind}


@_history("last request", LastRequest())
def last_request(last: LastRequest, move: Step) -> LastRequest:
    if isinstance(move.event, Reply | Timeout):
        return last if is_success(getattr(move.event, "value", None)) else evolve(last, failed=True)
    if is_from_trainer(move):
        last = LastRequest(move.event)
    return evolve(last, called=last.called | {(call.target, type(call.event)) for call in calls(move)})


@frozen
class OpenCheckpoint:
    """A checkpoint or restore, from its first call until its first resume, or until the controller goes quiet."""

    checkpoint_id: str | None = None
    restarts: frozenset[str] = frozenset()  # those that were reported
    sources: frozenset[str] = frozenset()  # likewise
    commit: Commit | None = None  # the last that was sent


@_history("open checkpoint", OpenCheckpoint())
def open_checkpoint(now: OpenCheckpoint, move: Step) -> OpenCheckpoint:
    match move.event, calls(move):
        case (GoQuiet(), _) | (_, [Call(event=Resume()), *_]):
            return OpenCheckpoint()
        case _, [Call(event=Prepare() | Restore() as request), *_]:
            return evolve(now, checkpoint_id=request.checkpoint_id)
        case _, [Call(event=Commit() as commit), *_]:
            return evolve(now, commit=commit)
        case Reply(value=value), _ if hasattr(value, "restarts"):
            return evolve(now, restarts=now.restarts | value.restarts)
        case Reply(value=value), _ if hasattr(value, "source"):
            return evolve(now, sources=now.sources | {value.source})
    return now


@_history("undispatched", False)
def undispatched(owed: bool, move: Step) -> bool:
    """Whether the episodes of a restore have yet to be dispatched. Going quiet leaves them to a successor."""
    if dispatches(move) or isinstance(move.event, GoQuiet):
        return False
    return owed or bool(calls(move, Restore))


HISTORY = (unanswered, last_request, open_checkpoint, undispatched)
