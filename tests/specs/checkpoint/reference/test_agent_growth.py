"""The benchmark's work, counted in calls of the reference's functions rather than timed."""

import cProfile
from pathlib import Path

import pytest

from specs.checkpoint.reference.agent import Agent
from tests.benchmarks.sessions import once


def calls(size):
    with cProfile.Profile() as profile:
        once(size)
    files = ((getattr(entry.code, "co_filename", ""), entry.callcount) for entry in profile.getstats())
    return sum(count for file, count in files if Path(file).parent.name == "reference")


def growth():
    """What a further session costs among many, over what it costs among few."""
    once(3)
    few, some, many = map(calls, (6, 36, 186))
    return ((many - some) / 150) / ((some - few) / 30)


@pytest.mark.slow
def test_a_session_costs_the_same_however_many_there_are():
    assert growth() < 1.02


@pytest.mark.slow
def test_a_readiness_scan_would_be_noticed(monkeypatch):
    monkeypatch.setattr(Agent, "ready", lambda self: not [s for s in self.states.values() if self.blocks(s)])
    assert growth() > 1.02
