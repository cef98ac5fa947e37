"""A released path. These now live in `specs.checkpoint.session.table`."""

from specs.checkpoint.session.table import SESSION

__all__ = ["SESSION"]
