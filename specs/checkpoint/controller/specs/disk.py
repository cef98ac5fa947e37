"""The real participant and its store, held against the stand-in that `checkpoint.crash` runs on."""

from attrs import evolve

import fsm
from fsm import Constraint, Crash, Fault, Instance, Link, Monitor, Progress, Sometimes, System, World
from specs.checkpoint.controller.peers import DISK, Peer, wide_disk
from specs.checkpoint.controller.specs.peers import HEARD, SCOPE, Heard, refines
from specs.checkpoint.participant import events as on
from specs.checkpoint.participant.faults import RETRY_CHANGES_ARGUMENTS
from specs.checkpoint.participant.properties.history import SAVED, SUBJECT
from specs.checkpoint.participant.store.faults import MANIFEST_IS_OVERWRITTEN
from specs.checkpoint.participant.store.table import DIRECTORY, SUCCEEDED, WRITER, Manifest, Writer
from specs.checkpoint.participant.surroundings import checkpoint_ids, controller, episodes, timer

# Every write to the second directory fails, so it stays empty.
HERE, THERE = "here", "there"
directory = Instance("directory", DIRECTORY)

JUST_READ: Monitor[str | None] = Monitor(
    "just read", None, lambda _, m: m.call.directory if isinstance(m.event, on.FilesRead) and m.waits else None,
    of=SUBJECT,
)  # fmt: skip


def jobs_fit_the_store(world: World) -> bool:
    """The table lets a job end in any way, and the writers run by themselves. This ties the two together."""
    if world[SUBJECT].write is Progress.DONE:
        write = world[SAVED]
        if write.directory != HERE or world[f"write {write.checkpoint_id}"].phase is not SUCCEEDED:
            return False
    return world[JUST_READ] is None or (world[JUST_READ] == HERE and world[directory].manifest is not None)


def seen(world: World) -> tuple[Heard, Peer]:
    """The first step beyond the constraint is still judged, but its answer is none that the store allows."""
    saved = world[directory].manifest
    disk = Peer(manifests=frozenset({(HERE, saved.checkpoint_id)} if saved else ()))
    return world[HEARD] if jobs_fit_the_store(world) else Heard(), disk


def succeeds(name: str, request: on.Request) -> Sometimes:
    sentence = f"A {type(request).__name__.lower()} succeeds, with a manifest on disk."
    return Sometimes(name, sentence, lambda world: seen(world)[0] == Heard(request, True))


FAULTS = [
    Fault(
        "commit-succeeds-elsewhere",
        "A commit that is retried with another directory succeeds, although no manifest is there.",
        RETRY_CHANGES_ARGUMENTS.edits,
        breaks="refines-disk",
    ),
    evolve(MANIFEST_IS_OVERWRITTEN, name="second-write-wins", breaks="refines-disk"),
]


@fsm.spec("checkpoint.disk", faults=FAULTS)
def spec(widened: bool = True) -> System:
    """A participant and its store give no answer and leave no manifest that the `widened` disk stand-in cannot.

    Another checkpoint's write races with this one's for the same directory.
    """
    ours, rival, restore = checkpoint_ids(3)
    commits = [on.Commit(ours, HERE), on.Commit(ours, HERE, SCOPE), on.Commit(ours, THERE)]
    others = [*commits, on.Restore(restore, HERE), on.Restore(restore, THERE), on.Resume(ours), on.Retire(restore)]
    writers = [Instance(f"write {each}", WRITER, Writer(Manifest(each, each.lower()))) for each in (ours, rival)]
    disk = wide_disk([*commits, on.Commit(rival, HERE)]) if widened else DISK
    return System(
        [
            *(SUBJECT, directory, HEARD, SAVED, JUST_READ),
            *writers,
            *(Link(writer, directory) for writer in writers),
            *(controller(SUBJECT, [on.Prepare(ours)]), controller(SUBJECT, others), timer(SUBJECT), episodes(SUBJECT)),
            Crash([SUBJECT, directory, *writers]),
            Constraint("A write or a read succeeds only if it does in the store.", jobs_fit_the_store),
        ],
        [
            refines("refines-disk", disk, [on.Prepare(ours), *others], seen),
            succeeds("commits-a-write", commits[0]),
            succeeds("restores-a-write", on.Restore(restore, HERE)),
        ],
        shares_tables=True,
    )
