"""What a checkpoint directory promises."""

from fsm import Always, AlwaysStep, Instance, World
from specs.checkpoint.tables.participant_store import Directory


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
