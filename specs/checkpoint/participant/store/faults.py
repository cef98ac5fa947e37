"""Mistakes in how a write reaches the disk."""

from fsm import Fault, change, drop
from specs.checkpoint.participant.store.table import DIRECTORY, STREAMED, WRITER, Rename, Writer, publish


def _rename_unsynced(writer: Writer, _: object) -> Rename:
    return Rename(writer.manifest.digest, synced=False)


RECORDS_ARE_NOT_SYNCED = Fault(
    "records-are-not-synced",
    "The records are not synced before the manifest names them, so a crash can lose them.",
    change(WRITER, "name by digest", source=STREAMED, send=_rename_unsynced),
    breaks="manifest-has-its-records",
)
LOSER_REMOVES_SHARED_RECORDS = Fault(
    "loser-removes-shared-records",
    "A write that loses removes its records file although the winner's manifest names it.",
    drop(WRITER, "records are shared"),
    breaks="manifest-has-its-records",
)
MANIFEST_IS_OVERWRITTEN = Fault(
    "manifest-is-overwritten",
    "A second write to a directory replaces the manifest of the first.",
    change(DIRECTORY, "manifest exists", then=publish),
    breaks="manifest-never-changes",
)
