"""A released path. This now lives in `specs.checkpoint.controller.table`."""

from specs.checkpoint.controller.table import CONTROLLER

__all__ = ["CONTROLLER"]
