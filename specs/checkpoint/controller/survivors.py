"""The mutants of the controller, and of its stand-in participant, that no property catches."""

from fsm import Survivor
from specs.checkpoint.controller.peers import ERRATIC
from specs.checkpoint.controller.table import CONTROLLER

_MILDER = "It only drops or reorders the possible answers of a stand-in, and the controller must cope with any."
_FEWER = ("drop the row", "swap with the next row")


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
    Survivor(ERRATIC, "refuse", _FEWER, _MILDER),
    Survivor(ERRATIC, "answer idle", (*_FEWER, "reply Refused(error=checkpoint_error)"), _MILDER),
    Survivor(ERRATIC, "answer preparing", (*_FEWER, "reply PrepareReply(phase=idle, ready=True)"), _MILDER),
    Survivor(ERRATIC, "answer committed", (*_FEWER, "reply PrepareReply(phase=preparing, ready=False)"), _MILDER),
]  # fmt: skip
