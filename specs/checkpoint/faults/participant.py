"""A released path. These now live in `specs.checkpoint.participant.faults`."""

from specs.checkpoint.participant.faults import *  # noqa: F403
