"""A released path. These now live in `specs.checkpoint.session.state`."""

from specs.checkpoint.session.state import Session, blocks, record

__all__ = ["Session", "blocks", "record"]
