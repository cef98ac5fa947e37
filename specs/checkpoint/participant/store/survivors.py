"""The mutants of a write and its directory that no property catches."""

from fsm import Survivor
from specs.checkpoint.participant.store.table import DIRECTORY, WRITER

_LITTER = "A hole: a write that loses leaves its records file behind, which no manifest names and no property forbids."
_RESTART = "The write only starts again where it would have failed, and no property says that a write ends."

SURVIVORS = [
    Survivor(DIRECTORY, "file goes", "drop effect remove_file", _LITTER),
    Survivor(WRITER, "remove own records", "drop output remove", _LITTER),
    Survivor(WRITER, "write is stopped", ("drop the row", "stay in the phase"), "It only removes a failure."),
    *(Survivor(WRITER, row, "go to streamed", _RESTART)
      for row in ("write is stopped", "records are shared", "remove own records")),
]  # fmt: skip
