"""The participant's mutants that no property catches."""

from fsm import Survivor
from specs.checkpoint.participant.table import PARTICIPANT

DROP, SWAP = "drop the row", "swap with the next row"


def _each(change: str | tuple[str, ...], reason: str, *rows: str) -> list[Survivor]:
    return [Survivor(PARTICIPANT, row, change, reason) for row in rows]


# fmt: off
SURVIVORS = [
    *_each(DROP, "Equivalent: the next row gives the same reply.", "prepare reports blockers"),
    *_each(
        "drop guard held_by_resume",
        "Equivalent: the only other holder that gets here is an expiry, whose own row fails in the same way.",
        "resume cannot open at last",
    ),
    *_each(
        "drop output StopCommit",
        "There is nothing to stop: a cleanup begins only once the export and the write have ended.",
        "resume reopens at last", "lease expires at last", "resume cannot open at last", "expiry cannot open at last",
    ),
    *_each(
        SWAP,
        "A hole: two causes are true at once, and no property says which of them the caller is told.",
        "refuse other id", "commit finds blockers", "refuse restart in scope", "forget is overdue",
    ),
    *_each(
        "drop guard cleanup_is_running",
        "It only adds a step: with no cleanup running, the wait goes straight on to open admission.",
        "resume awaits the cleanup",
    ),
    *_each(SWAP, "It only removes a failure, and only for a commit without a scope.", "write fails"),
    *_each(SWAP, "It only removes a failure, and only while an older install runs.", "restore finds bad files"),
    *_each(
        (DROP, "negate guard held_by_restore", SWAP),
        "It only removes a failure, which a caller cannot tell from a failure to close admission.",
        "discard fails",
    ),
    *_each(
        (DROP, "negate guard held_by_resume", SWAP),
        "It only removes a failure, which a caller cannot tell from that of a resume with no cleanup to wait for.",
        "resume cannot open at last",
    ),
    *_each(
        (DROP, "negate guard held_by_leaseexpired", SWAP),
        "It only removes a failure, which has no caller and which the timer meets in the same way without a cleanup.",
        "expiry cannot open at last",
    ),
    *_each(
        DROP,
        "It only removes a failure that no caller is told of; the job can still fail while a commit waits for it.",
        "late write fails", "late cleanup fails",
    ),
    *_each(
        (DROP, "drop effect install_none"),
        "It only removes, or retries, a failure to open, and so narrows the known gap recovery-is-retried.",
        "recovery cannot open",
    ),
    *_each(
        "drop effect install_none",
        "It only leaves a recovery in the background one more try at opening admission, with no install running.",
        "restore cannot close",
    ),
]
# fmt: on
