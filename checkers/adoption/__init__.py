"""Checking a `transitions.Machine` that was written without this toolkit."""

from checkers.adoption.assembly import adopt

__all__ = ["adopt"]
