"""NeMo Gym's checkpoint protocol. These names are what it takes to run a participant with `fsm.Machine`."""

from specs.checkpoint.tables.participant import PARTICIPANT
from specs.checkpoint.tables.participant_events import (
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
from specs.checkpoint.tables.participant_replies import (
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
from specs.checkpoint.tables.participant_state import Participant

__all__ = [
    "PARTICIPANT", "Commit", "CommitReply", "Done", "Episode", "Error", "Forget", "LeaseExpired", "Participant",
    "Phase", "Prepare", "PrepareReply", "Refused", "Release", "Renew", "RenewReply", "Restore", "RestoreReply",
    "Resume", "ResumeReply", "Retire", "SetReady", "Status", "StatusReply",
]  # fmt: skip
