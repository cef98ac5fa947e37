"""The controller's mutants that no property catches. Each sends and reports just what the table does."""

from fsm import Survivor
from specs.checkpoint.tables.controller import CONTROLLER


def _each(change: str, reason: str, *rows: str) -> list[Survivor]:
    return [Survivor(CONTROLLER, row, change, reason) for row in rows]


SURVIVORS = [
    *_each(
        "drop guard more_stages",
        "Equivalent: after the last stage the row calls nobody, and the row that ends the round still matches.",
        "prepare next stage", "retire next stage", "resume next stage",
    ),
    *_each(
        "drop effect end_round",
        "Equivalent: no call is awaited, and the rest of the round is overwritten or cleared before it is read again.",
        "prepare falls short", "all are prepared", "commit falls short", "all have committed", "all have restored",
        "all were resumed",
    ),
    *_each(
        "drop effect drop_results",
        "Equivalent: nothing reads the results during a resume, and they are cleared when it ends.",
        "undo falls short", "restore is undone", "resume", "abort",
    ),
    *_each(
        "drop guard failed",
        "Equivalent: the row that takes a failed round does the same as this one.",
        "restore is undone", "all is tidy",
    ),
    *_each(
        "go to tidying",
        "Equivalent: nothing is left to tidy, so the next step lets the id go all the same.",
        "all were resumed",
    ),
    *_each(
        "stay in the phase",
        "Equivalent: the row clears the round, so the next step goes idle all the same.",
        "tidying falls short",
    ),
]  # fmt: skip
