"""A released path. This now lives in `specs.checkpoint.participant.table`."""

from specs.checkpoint.participant.table import PARTICIPANT

__all__ = ["PARTICIPANT"]
