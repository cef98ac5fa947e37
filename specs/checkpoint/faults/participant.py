"""Mistakes in the participant's rows."""

from fsm import Fault, change
from specs.checkpoint.tables import participant_outputs as out
from specs.checkpoint.tables.participant import PARTICIPANT

PREPARE_REPORTS_OPEN_PHASE = Fault(
    "prepare-reports-open-phase",
    "A prepare that wakes after its checkpoint has ended reports the phase of whichever one is open (R1).",
    change(PARTICIPANT, "prepare finds its id ended", reply=out.current_phase),
    breaks="prepare-reports-own-phase",
)
