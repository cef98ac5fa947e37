"""The Hypothesis harness: steered runs through any spec, for sizes that are past the exhaustive search."""

from checkers.exploration.explorer import Violation
from checkers.exploration.harness import Harness, explore, state_machine
from checkers.exploration.twins import Drift

__all__ = ["Drift", "Harness", "Violation", "explore", "state_machine"]
