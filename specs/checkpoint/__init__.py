"""NeMo Gym's checkpoint protocol. These names are what it takes to run a participant with `fsm.Machine`."""

from specs.checkpoint.participant.events import (
    Commit,
    Episode,
    Forget,
    LeaseExpired,
    Prepare,
    Release,
    Renew,
    Restore,
    Resume,
    Retire,
    SetReady,
    Status,
)
from specs.checkpoint.participant.replies import (
    CommitReply,
    Done,
    Error,
    Phase,
    PrepareReply,
    Refused,
    RenewReply,
    RestoreReply,
    ResumeReply,
    StatusReply,
)
from specs.checkpoint.participant.state import Participant
from specs.checkpoint.participant.table import PARTICIPANT

__all__ = [
    "PARTICIPANT", "Commit", "CommitReply", "Done", "Episode", "Error", "Forget", "LeaseExpired", "Participant",
    "Phase", "Prepare", "PrepareReply", "Refused", "Release", "Renew", "RenewReply", "Restore", "RestoreReply",
    "Resume", "ResumeReply", "Retire", "SetReady", "Status", "StatusReply",
]  # fmt: skip
