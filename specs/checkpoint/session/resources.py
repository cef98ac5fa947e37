"""The resources participant, as far as the agent depends on it: one instance for each rollout's cookie session."""

# ruff: noqa: E501, I001
from enum import Enum, auto

from attrs import evolve, frozen

from fsm import ANY, Row, Table
from specs.checkpoint.session.events import (
    CHECKPOINT_ERROR, STALE_ATTEMPT, CheckUnused, CleanUp, CloseSession, Refused, Retire, Seed, Seeded, SessionClosed,
    Verified, Verify,
)  # fmt: skip
from specs.checkpoint.session.rules import in_scope

NO_SESSION = Refused("no_session")  # not a code of the protocol: a handler that finds no state fails in its own way

Request = Seed | Verify | CloseSession


class Phase(Enum):
    UNBOUND = auto()
    BOUND = auto()


class Mode(Enum):
    EXPORTED = "exported"
    STATELESS = "stateless"
    RESTART_ONLY = "restart_only"


@frozen
class Resources:
    phase: Phase = Phase.UNBOUND
    closed: bool = False  # this and `mark` are set from outside, and never by a row
    mark: int = -1
    mode: Mode = Mode.STATELESS
    replay_verify: bool = True
    owner: int = 0  # the attempt that the session is bound to
    unclaimed: bool = False  # it was restored, and no request has been admitted since
    requests: tuple[int, ...] = ()  # the attempt of each request that waits or is being handled, in order
    inflight: int = 0  # how many of them block a prepare


@frozen
class Reopened:
    request: Request


@frozen
class Abandoned:
    """A request was cancelled while it waited for admission."""

    request: Request


@frozen
class Handled:
    request: Request


@frozen
class HandlerFailed:
    """The handler raised, or was cancelled."""

    request: Request


@frozen
class ExportSession:
    """The reply is the owner's attempt, or None."""


@frozen
class InstallSession:
    attempt: int


def blocks(resources: Resources) -> bool:
    return resources.inflight > 0


def remains(resources: Resources, attempt: int) -> bool:
    """Whether a session or a request is left of the attempts up to this one."""
    owners = (resources.owner,) if resources.phase is Phase.BOUND else ()
    return any(each <= attempt for each in (*owners, *resources.requests))


Event = Request | Reopened | Abandoned | Handled | HandlerFailed


def _request(e: Event) -> Request:
    return e if isinstance(e, Request) else e.request


def is_seed(_: Resources, e: Event) -> bool:
    return isinstance(_request(e), Seed)


def is_close(_: Resources, e: Event) -> bool:
    return isinstance(_request(e), CloseSession)


def close_follows(s: Resources, e: Handled) -> bool:
    return isinstance(e.request, Verify) and e.request.close_follows and s.replay_verify


def is_replayable(s: Resources, e: Event) -> bool:
    return isinstance(_request(e), Verify) and s.replay_verify


def is_saved(s: Resources, _: object) -> bool:
    return s.mode is not Mode.RESTART_ONLY


def is_stateful(s: Resources, _: object) -> bool:
    return s.mode is not Mode.STATELESS


def is_stale(s: Resources, e: Request | Reopened) -> bool:
    request = _request(e)
    if s.phase is Phase.BOUND and not isinstance(request, Seed):
        if request.attempt != s.owner:
            return True
        if isinstance(request, CloseSession):
            return False
    return request.attempt <= s.mark


def must_wait(s: Resources, e: Request | Reopened) -> bool:
    return s.closed and (is_seed(s, e) or _counts(s, e))


def _counts(s: Resources, e: Event) -> bool:
    return is_saved(s, e) and not is_replayable(s, e)


def is_covered(s: Resources, e: Retire) -> bool:
    return s.owner <= e.attempt


def is_unclaimed(s: Resources, _: object) -> bool:
    return s.unclaimed


def has_requests(s: Resources, _: object) -> bool:
    return bool(s.requests)


def track(s: Resources, e: Request | Reopened) -> Resources:
    return s if isinstance(e, Reopened) else evolve(s, requests=tuple(sorted((*s.requests, e.attempt))))


def untrack(s: Resources, e: Event) -> Resources:
    if isinstance(e, Request):
        return s
    at = s.requests.index(e.request.attempt)
    return evolve(s, requests=s.requests[:at] + s.requests[at + 1 :])


def enter(s: Resources, e: Request | Reopened) -> Resources:
    return evolve(track(s, e), inflight=s.inflight + _counts(s, e), unclaimed=False)


def leave(s: Resources, e: Event) -> Resources:
    return evolve(untrack(s, e), inflight=s.inflight - _counts(s, e))


def bind(s: Resources, e: Handled) -> Resources:
    return evolve(s, owner=e.request.attempt, unclaimed=False)


def unbind(s: Resources, _: object) -> Resources:
    return evolve(s, owner=0, unclaimed=False)


def install(s: Resources, e: InstallSession) -> Resources:
    return evolve(s, owner=e.attempt + 1, unclaimed=True)


def reopened(_: Resources, e: Request | Reopened) -> Reopened:
    return Reopened(_request(e))


def abandoned(_: Resources, e: Request | Reopened) -> Abandoned:
    return Abandoned(_request(e))


def handled(_: Resources, e: Request | Reopened) -> tuple[Handled, HandlerFailed]:
    return Handled(_request(e)), HandlerFailed(_request(e))


def headers(s: Resources, _: object) -> Seeded:
    return Seeded(replay_verify=s.replay_verify, restart=s.mode is Mode.RESTART_ONLY)


def owner(s: Resources, _: object) -> int:
    return s.owner


UNBOUND, BOUND = Phase
REQUEST = (Seed, Verify, CloseSession, Reopened)

# fmt: off
RESOURCES: Table[Resources] = Table("resources", Resources(), [
    Row("refuse stale",        REQUEST,        ANY,              when=is_stale,  then=untrack, reply=STALE_ATTEMPT),
    Row("wait for reopen",     REQUEST,        ANY,              when=must_wait, then=track,   wait=reopened),
    Row("stop waiting",        Abandoned,      ANY,              then=untrack),
    Row("admit",               REQUEST,        ANY,              then=enter,     wait=handled),
    Row("seeded",              Handled,        ANY,     BOUND,   when=is_seed,   then=(leave, bind),   reply=headers),
    Row("closed",              Handled,        ANY,     UNBOUND, when=is_close,  then=(leave, unbind), reply=SessionClosed()),
    Row("find no session",     Handled,        UNBOUND,          when=is_stateful,   then=leave,       reply=NO_SESSION),
    Row("verified, kept open", Handled,        ANY,              when=close_follows, then=leave,       reply=Verified(None)),
    Row("verified and ended",  Handled,        ANY,     UNBOUND, then=(leave, unbind),                 reply=Verified(None)),
    Row("handler fails",       HandlerFailed,  ANY,              then=leave),
    Row("retire",              Retire,         BOUND,   UNBOUND, when=is_covered, then=unbind),
    Row("nothing to retire",   Retire,         ANY),
    Row("export",              ExportSession,  BOUND,            when=is_saved,  reply=owner),
    Row("export nothing",      ExportSession,  ANY),
    Row("allow restore",       CheckUnused,    UNBOUND,          unless=has_requests),
    Row("refuse install",      CheckUnused,    ANY,              reply=CHECKPOINT_ERROR),
    Row("install",             InstallSession, UNBOUND, BOUND,   then=install),
    Row("drop unclaimed",      CleanUp,        BOUND,   UNBOUND, when=is_unclaimed, unless=in_scope, then=unbind),
    Row("keep session",        CleanUp,        ANY),
], final=ANY, durable=("mode", "replay_verify"), total=(CheckUnused, CleanUp))
# fmt: on
