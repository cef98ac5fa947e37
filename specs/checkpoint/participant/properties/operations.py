"""What a caller may expect of each operation. It is written apart from the rows, which are held against it."""

from types import NoneType

from attrs import frozen

from fsm.errors import refuse
from specs.checkpoint.participant import events as on
from specs.checkpoint.participant import replies as say
from specs.checkpoint.participant.replies import Error, Phase
from specs.checkpoint.participant.table import PARTICIPANT

IDLE, PREPARING, PREPARED, COMMITTED, RESTORED = Phase
LATE, RAISED, BAD_FILES = Error.DEADLINE_EXCEEDED, Error.RAISED, Error.INVALID_CHECKPOINT_STATE


@frozen
class Operation:
    phases: tuple[Phase, ...]  # in which it makes sense, as a first try or as a repeat
    success: type
    passing: tuple[Error, ...]  # what it can be told that is worth another try


OPERATIONS: dict[type, Operation] = {
    on.Prepare: Operation((IDLE, PREPARING, PREPARED, COMMITTED), say.PrepareReply, (RAISED,)),
    on.Renew: Operation((PREPARING, PREPARED, COMMITTED, RESTORED), say.RenewReply, ()),
    on.Commit: Operation((PREPARED, COMMITTED), say.CommitReply, (LATE, BAD_FILES, RAISED)),
    on.Restore: Operation((IDLE, RESTORED), say.RestoreReply, (LATE, BAD_FILES, Error.CHECKPOINT_ERROR, RAISED)),
    on.Resume: Operation(tuple(Phase), say.ResumeReply, (RAISED,)),
    on.Retire: Operation((IDLE, RESTORED), say.Done, (LATE, RAISED)),
    on.Forget: Operation((IDLE, RESTORED), say.Done, (Error.RETIRE_INCOMPLETE,)),
    on.Release: Operation((IDLE,), say.Done, (LATE, RAISED)),
    on.LeaseExpired: Operation(tuple(Phase), NoneType, (RAISED,)),
}
REQUESTS = tuple(kind for kind in OPERATIONS if issubclass(kind, on.Request))

# Otherwise the properties would pass over a new request, and seem to hold for it.
_UNKNOWN = [kind for kind in PARTICIPANT.events if issubclass(kind, on.Request) and kind not in OPERATIONS]
refuse("the participant", (f"{kind.__name__} needs a line in OPERATIONS, in {__name__}" for kind in _UNKNOWN))
