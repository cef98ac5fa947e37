"""What a checkpoint directory promises."""

from fsm import Always, AlwaysStep, Instance, Move, Reply, World
from specs.checkpoint.participant.store.table import SUCCEEDED, Directory, Writer


def manifest_has_its_records(directory: Instance[Directory]) -> Always:
    def test(world: World) -> bool:
        disk = world[directory]
        return disk.manifest is None or disk.manifest.digest in disk.cached | disk.synced

    return Always("manifest-has-its-records", "A manifest names a complete records file, after a crash too.", test)


def manifest_never_changes(directory: Instance[Directory]) -> AlwaysStep:
    return AlwaysStep(
        "manifest-never-changes",
        "A manifest that is there is never replaced or removed.",
        lambda move, _: move.before.manifest in (None, move.after.manifest),
        of=directory,
    )


def write_reports_its_fate(directory: Instance[Directory], *writers: Instance[Writer]) -> AlwaysStep:
    def test(move: Move[Writer], world: World) -> bool:
        won = world[directory].manifest in (None, move.before.manifest)
        return won == (move.after.phase is SUCCEEDED)

    sentence = "A write that links its manifest succeeds if, and only if, no other manifest was there first."
    return AlwaysStep("write-reports-its-fate", sentence, test, of=writers, on=Reply)
