"""The phases of a participant, and what it answers."""

from enum import Enum

from attrs import frozen


class Phase(Enum):
    IDLE = "idle"
    PREPARING = "preparing"
    PREPARED = "prepared"
    COMMITTED = "committed"
    RESTORED = "restored"


class Error(Enum):
    """Why a request was refused. The value is the code on the wire."""

    STALE_CHECKPOINT = "stale_checkpoint"
    CHECKPOINT_CONFLICT = "checkpoint_conflict"
    INVALID_PHASE = "invalid_phase"
    DEADLINE_EXCEEDED = "deadline_exceeded"
    EXPORT_FAILED = "export_failed"
    RESTART_IN_SCOPE = "restart_in_scope"
    RETIRE_INCOMPLETE = "retire_incomplete"
    STALE_ATTEMPT = "stale_attempt"
    CHECKPOINT_ERROR = "checkpoint_error"
    INVALID_CHECKPOINT_STATE = "invalid_checkpoint_state"
    RECOVERY_PENDING = "checkpoint_restore_recovery_pending"
    RAISED = "raised"  # not a code: the exception or the cancellation goes on to the caller


@frozen
class Refused:
    error: Error


@frozen
class PrepareReply:
    """`recorded`, here and below, means that this is an earlier reply given again."""

    phase: Phase
    ready: bool
    recorded: bool = False


@frozen
class CommitReply:
    phase: Phase = Phase.COMMITTED
    recorded: bool = False


@frozen
class RestoreReply:
    phase: Phase = Phase.RESTORED
    recorded: bool = False


@frozen
class ResumeReply:
    idempotent: bool
    phase: Phase = Phase.IDLE


@frozen
class RenewReply:
    lease: float | None


@frozen
class StatusReply:
    phase: Phase
    checkpoint_id: str | None
    lease: float | None
    ready: bool


@frozen
class Done:
    """A retire, forget or release succeeded, or an attempt was admitted."""
