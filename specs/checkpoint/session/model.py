"""The model participant, as far as the agent depends on it: one instance for each call."""

# ruff: noqa: E501
from enum import Enum, auto

from attrs import evolve, frozen

from fsm import ANY, Row, Table
from specs.checkpoint.session.events import CHECKPOINT_ERROR, STALE_ATTEMPT, CheckUnused
from specs.checkpoint.session.state import Payload


class Phase(Enum):
    IDLE = auto()
    RESTORED = auto()  # a restored cut that no call has taken
    WAITING = auto()  # arrived while closed
    GENERATING = auto()
    HELD = auto()  # answered while closed
    SENDING = auto()  # the one phase that blocks a prepare


@frozen
class Generation:
    phase: Phase = Phase.IDLE
    closed: bool = False  # this and `mark` are set from outside, and never by a row
    mark: int = -1
    served: bool = False  # this call, or an earlier one in the process, has reached the worker
    attempt: int = 0
    digest: Payload = None  # of the request
    prefix: Payload = None
    response: Payload = None


@frozen
class Cut:
    """A saved generation prefix."""

    attempt: int
    digest: Payload
    prefix: Payload


@frozen
class Generate:
    attempt: int
    digest: Payload = None


@frozen
class Reopened: ...


@frozen
class Infer:
    prefix: Payload = None


@frozen
class Inferred:
    response: Payload


@frozen
class InferenceFailed:
    """The call broke off with no answer to hold."""

    error: Payload = None


@frozen
class Deliver:
    """Send the response, or if there is none, the error."""

    response: Payload = None
    error: Payload = None


@frozen
class Delivered: ...


@frozen
class PrefixSaved:
    """What the worker had generated for an undelivered call when admission closed."""

    prefix: Payload


@frozen
class ExportCut:
    """The reply is the Cut, or None."""


@frozen
class InstallCut:
    cut: Cut


def blocks(call: Generation) -> bool:
    return call.phase is Phase.SENDING


def is_closed(s: Generation, _: object) -> bool:
    return s.closed


def is_marked(s: Generation, e: object) -> bool:
    return (e.attempt if isinstance(e, Generate) else s.attempt) <= s.mark


def has_prefix(s: Generation, _: object) -> bool:
    return s.prefix is not None


def has_served(s: Generation, _: object) -> bool:
    return s.served


def serve(s: Generation, _: object) -> Generation:
    return evolve(s, served=True)


def take(s: Generation, e: Generate) -> Generation:
    fits = s.prefix is not None and (s.attempt, s.digest) == (e.attempt, e.digest)
    return evolve(s, attempt=e.attempt, digest=e.digest, prefix=s.prefix if fits else None)


def hold(s: Generation, e: Inferred) -> Generation:
    return evolve(s, response=e.response)


def keep_prefix(s: Generation, e: PrefixSaved) -> Generation:
    return evolve(s, prefix=e.prefix)


def install(s: Generation, e: InstallCut) -> Generation:
    return evolve(s, attempt=e.cut.attempt + 1, digest=e.cut.digest, prefix=e.cut.prefix)


def clear(s: Generation, _: object) -> Generation:
    return evolve(s, attempt=0, digest=None, prefix=None, response=None)


def infer(s: Generation, _: object) -> Infer:
    return Infer(s.prefix)


def deliver(s: Generation, e: object) -> Deliver:
    return Deliver(error=e.error) if isinstance(e, InferenceFailed) else Deliver(s.response)


def cut(s: Generation, _: object) -> Cut:
    return Cut(s.attempt, s.digest, s.prefix)


IDLE, RESTORED, WAITING, GENERATING, HELD, SENDING = Phase
FREE = (IDLE, RESTORED)

# fmt: off
MODEL: Table[Generation] = Table("model", Generation(), [
    Row("refuse marked",   Generate,        FREE,                   when=is_marked, send=Deliver(error=STALE_ATTEMPT)),
    Row("wait for reopen", Generate,        FREE,       WAITING,    when=is_closed, then=take),
    Row("admit",           Generate,        FREE,       GENERATING, then=(take, serve), send=infer),
    Row("stay closed",     Reopened,        (WAITING, HELD),        when=is_closed),
    Row("refuse waiter",   Reopened,        WAITING,    IDLE,       when=is_marked, then=clear, send=Deliver(error=STALE_ATTEMPT)),
    Row("admit waiter",    Reopened,        WAITING,    GENERATING, then=serve, send=infer),
    Row("release reply",   Reopened,        HELD,       SENDING,    send=deliver),
    Row("hold reply",      Inferred,        GENERATING, HELD,       when=is_closed, then=hold),
    Row("send reply",      Inferred,        GENERATING, SENDING,    then=hold, send=deliver),
    Row("fail",            InferenceFailed, GENERATING, IDLE,       then=clear, send=deliver),
    Row("delivered",       Delivered,       SENDING,    IDLE,       then=clear),
    Row("save prefix",     PrefixSaved,     (GENERATING, HELD),     then=keep_prefix),
    Row("export cut",      ExportCut,       ANY,                    when=has_prefix, reply=cut),
    Row("export nothing",  ExportCut,       ANY),
    Row("refuse install",  CheckUnused,     ANY,                    when=has_served, reply=CHECKPOINT_ERROR),
    Row("allow restore",   CheckUnused,     ANY),
    Row("install cut",     InstallCut,      IDLE,       RESTORED,   then=install),
    Row("nothing to do",   (Reopened, Delivered, PrefixSaved), ANY, hidden=True),
], final=FREE, commands=(Infer, Deliver), total=CheckUnused)
# fmt: on
