"""What the rows of a participant ask its shell to do."""

from typing import ClassVar

from attrs import frozen

from specs.checkpoint.participant import events
from specs.checkpoint.participant.events import Episode


@frozen
class CloseAdmission:
    """Take no new work, and stop episodes at their next boundary."""


@frozen
class OpenAdmission:
    """Let work go on. Admission may be open already."""


@frozen
class StopCommit:
    """Stop the write, waiting only for a publication that has begun, and cancel the export."""


@frozen
class Mark:
    """Refuse this attempt at the rollout, and all earlier ones."""

    episode: Episode


@frozen
class Unmark:
    rollout_id: str


@frozen
class Start:
    """Start a job in the background. The event `ends_with` reports its end."""

    ends_with: ClassVar[type]


@frozen
class StartExport(Start):
    """Take the records of the episodes in `scope`, and keep them for every write under this checkpoint id."""

    ends_with = events.Exported
    scope: frozenset[Episode] | None


@frozen
class StartWrite(Start):
    ends_with = events.Written
    checkpoint_id: str
    directory: str


@frozen
class StartCleanup(Start):
    """Delete unclaimed state outside `scope`, without marking it."""

    ends_with = events.CleanedUp
    scope: frozenset[Episode]


@frozen
class StartRead(Start):
    """Read and verify the files, and keep the records in `scope` for the install."""

    ends_with = events.FilesRead
    directory: str
    scope: frozenset[Episode]


@frozen
class StartDiscard(Start):
    ends_with = events.Discarded


@frozen
class StartInstall(Start):
    ends_with = events.Installed


@frozen
class StartRetire(Start):
    ends_with = events.Retired
    episodes: frozenset[Episode]


@frozen
class StartRelease(Start):
    ends_with = events.Released
    kept: frozenset[str]


COMMANDS = (
    CloseAdmission, OpenAdmission, StopCommit, Mark, Unmark, StartExport, StartWrite, StartCleanup, StartRead,
    StartDiscard, StartInstall, StartRetire, StartRelease,
)  # fmt: skip
