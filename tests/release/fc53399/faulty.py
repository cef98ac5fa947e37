"""A participant with the prepare race."""

from checkers import load
from specs.checkpoint.reference import adapter

RACE = load("checkpoint.participant").fault("prepare-reports-open-phase")


def make(lease_grace_seconds, pause):
    return adapter.make(lease_grace_seconds, pause, [RACE])
