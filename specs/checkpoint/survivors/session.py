"""The session's mutants that no property catches."""

from fsm import Survivor
from specs.checkpoint.tables.session import SESSION

_UNASKED = "It differs only on the completion of a step that was not started, which a shell never steps."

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
]
