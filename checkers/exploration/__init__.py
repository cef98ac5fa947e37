"""The Hypothesis harness: steered runs through any spec, for sizes that are past the exhaustive search."""

from checkers.exploration.explorer import Violation
from checkers.exploration.harness import Harness, explore, state_machine

__all__ = ["Harness", "Violation", "explore", "state_machine"]
