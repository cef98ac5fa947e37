"""A released path. These now live in `checkers.checkpoint.participant.binding`."""

from checkers.checkpoint.participant.binding import BAD_FILES, IDS, LEASE_TOLERANCE, PREFIX, Checkpoint, Participant, on

__all__ = ["BAD_FILES", "IDS", "LEASE_TOLERANCE", "PREFIX", "Checkpoint", "Participant", "on"]
