"""What the rows of a participant ask to be done. Each `Start` command begins one of the table's jobs."""

from attrs import frozen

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
class StartExport:
    """Take the records of the episodes in `scope`, and keep them for every write under this checkpoint id."""

    scope: frozenset[Episode] | None


@frozen
class StartWrite:
    checkpoint_id: str
    directory: str


@frozen
class StartCleanup:
    """Delete unclaimed state outside `scope`, without marking it."""

    scope: frozenset[Episode]


@frozen
class StartRead:
    """Read and verify the files, and keep the records in `scope` for the install."""

    directory: str
    scope: frozenset[Episode]


@frozen
class StartDiscard:
    """Delete what a failed restore left unusable."""


@frozen
class StartInstall:
    """Hand the server the records that were read."""


@frozen
class StartRetire:
    episodes: frozenset[Episode]


@frozen
class StartRelease:
    kept: frozenset[str]
