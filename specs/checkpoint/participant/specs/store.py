"""Several writes to one directory, and a crash at any moment."""

import fsm
from fsm import Budget, Crash, Instance, Link, Sometimes, System
from specs.checkpoint.participant.store import faults
from specs.checkpoint.participant.store import properties as promise
from specs.checkpoint.participant.store.survivors import SURVIVORS
from specs.checkpoint.participant.store.table import DIRECTORY, LOST, WRITER, Manifest, Writer

FAULTS = [faults.RECORDS_ARE_NOT_SYNCED, faults.LOSER_REMOVES_SHARED_RECORDS, faults.MANIFEST_IS_OVERWRITTEN]


@fsm.spec("checkpoint.store", faults=FAULTS, survivors=SURVIVORS)
def spec(crashes: int = 1) -> System:
    """Three commits write to one directory, two of them the same records. After a crash they all write again."""
    directory = Instance("directory", DIRECTORY)
    manifests = [Manifest("A", "x"), Manifest("B", "y"), Manifest("C", "x")]
    writers = [Instance(f"write {each.checkpoint_id}", WRITER, Writer(each)) for each in manifests]
    return System(
        [
            directory,
            *writers,
            *(Link(writer, directory) for writer in writers),
            Crash([directory, *writers], budget=Budget("crashes", crashes)),
        ],
        [
            promise.manifest_has_its_records(directory),
            promise.manifest_never_changes(directory),
            promise.write_reports_its_fate(directory, *writers),
            Sometimes(
                "a-write-loses",
                "A write finds the manifest of another.",
                lambda world: any(world[writer].phase is LOST for writer in writers),
            ),
        ],
    )
