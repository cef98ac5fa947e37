"""What goes into an agent session, and what comes out."""

from attrs import frozen

from specs.checkpoint.session.state import Payload, Record


@frozen
class Refused:
    """A reply, or an error, that carries one of the protocol's error codes."""

    code: str


STALE_ATTEMPT = Refused("stale_attempt")
ADMISSION_CLOSED = Refused("admission_closed")
OUT_OF_ORDER = Refused("activation_out_of_order")
CHECKPOINT_ERROR = Refused("checkpoint_error")
ALREADY_RUNNING = Refused("already_running")  # on the wire, a plain 500 with no code

# Requests.


@frozen
class Run:
    """POST /run. It is refused at once, or ends with a Finish."""

    attempt: int
    body: Payload = None


@frozen
class Invoke:
    """POST /v1/responses. It is refused at once, waits, or ends with an Answer to `caller`, which is unique to it."""

    attempt: int
    caller: Payload
    params: Payload = None


@frozen
class Rejoin:
    """An Invoke that found the activation running looks again, after the session next changes."""

    attempt: int
    caller: Payload
    params: Payload = None


@frozen
class Export:
    """The reply is the Record, or None."""


@frozen
class CheckUnused:
    """A restore asks this of every state in the process, and installs nothing if one refuses."""


@frozen
class Install:
    """Restore this record under the next attempt."""

    record: Record


@frozen
class Retire:
    """Stop and free the attempts up to this one. It is over when none of them `remains`."""

    attempt: int


@frozen
class CleanUp:
    """A commit has saved its scope. The reply is the Retire that frees unclaimed state, or None. It sets no mark."""

    in_scope: bool


# Wake-ups: each is a command, and its own completion. An admission that opens owes every session both.


@frozen
class WakeRun: ...


@frozen
class WakeActivation: ...


# Commands, each followed by its completion.


@frozen
class Seed:
    """POST /seed_session to the resources server."""

    attempt: int
    body: Payload = None


@frozen
class Seeded:
    """`replay_verify` and `restart` are the two headers of the seed's reply."""

    cookies: Payload = None
    replay_verify: bool = False
    restart: bool = False


@frozen
class Dispatch:
    """The self-dispatch: POST to the agent's own /v1/responses, where it arrives as an Invoke."""

    attempt: int
    body: Payload = None


@frozen
class Dispatched:
    """`unverified` is the result that /run returns if verification is skipped."""

    response: Payload
    unverified: Payload = None


@frozen
class Verify:
    """POST /verify to the resources server."""

    attempt: int
    body: Payload = None
    response: Payload = None
    cookies: Payload = None
    close_follows: bool = False


@frozen
class Verified:
    result: Payload


@frozen
class Failed:
    """Seed, Dispatch or Verify raised; or /run was cancelled, and with it that step, but not its model call."""

    error: Payload = None


@frozen
class CloseSession:
    """POST /close_session to the resources server."""

    attempt: int
    cookies: Payload = None


@frozen
class SessionClosed:
    """CloseSession has ended, well or badly."""


@frozen
class CallModel:
    attempt: int
    caller: Payload
    params: Payload = None


@frozen
class ModelReplied:
    caller: Payload
    response: Payload


@frozen
class ModelFailed:
    caller: Payload
    error: Payload = None


@frozen
class Stop:
    """Cancel and await what runs for the attempts up to this one: model calls, then the step of /run."""

    attempt: int


@frozen
class Stopped:
    """Everything that Stop cancelled has ended."""


# Commands with no completion.


@frozen
class CancelDirect:
    """Cancel the direct calls of the attempts up to this one. Each ends as ModelFailed."""

    attempt: int


@frozen
class Answer:
    """End the Invoke of `caller` with this response, or if there is none, with this error."""

    caller: Payload
    response: Payload = None
    error: Payload = None


@frozen
class Finish:
    """End /run, if one is open, with this result, or if there is none, with this error."""

    result: Payload = None
    error: Payload = None


WAKES = (WakeRun, WakeActivation)
COMMANDS = (*WAKES, Seed, Dispatch, Verify, CloseSession, CallModel, Stop, CancelDirect, Answer, Finish)
