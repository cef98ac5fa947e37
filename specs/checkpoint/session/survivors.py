"""The mutants of the session, and of the admission that surrounds it, that no property catches."""

from fsm import Survivor
from specs.checkpoint.session.admission import ADMISSION
from specs.checkpoint.session.table import SESSION

_UNASKED = "It differs only on the completion of a step that was not started, which the agent never steps."
_SURROUNDINGS = "It changes what the surroundings do to a session, whose promises hold either way."

SURVIVORS = [
    Survivor(SESSION, "seeded as restart", "drop guard at_seed", _UNASKED),
    Survivor(SESSION, "record model", "drop guard at_seed", _UNASKED),
    Survivor(SESSION, "record verify", "drop guard at_model", _UNASKED),
    Survivor(SESSION, "record return", "drop guard at_verify", _UNASKED),
    Survivor(
        SESSION,
        "retire direct calls",
        "drop guard covers_direct",
        "Equivalent: it only adds a CancelDirect that finds no call to cancel.",
    ),
    Survivor(ADMISSION, "mark attempt 0", ("drop the row", "drop effect mark_first"), _SURROUNDINGS),
    Survivor(ADMISSION, "list unclaimed", ("drop the row", "stay in the phase", "go to open"), _SURROUNDINGS),
    Survivor(ADMISSION, "clean up", ("drop output Retire", "stay in the phase", "go to open"), _SURROUNDINGS),
]
