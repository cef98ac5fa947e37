"""The main spec's promises, however many calls wait at once."""

from attrs import evolve

import fsm
from fsm import ANY, Environment, System
from specs.checkpoint.participant import faults
from specs.checkpoint.participant.specs import participant


@fsm.spec("checkpoint.crowd", faults=[faults.PREPARE_REPORTS_OPEN_PHASE])
def spec(ids: int = 2) -> System:
    """The participant of `checkpoint.participant`, with no limit on the calls that wait in it."""
    system = participant.spec.set(ids=ids).system
    return evolve(system, parts=[evolve(p, waiting=ANY) if isinstance(p, Environment) else p for p in system.parts])
