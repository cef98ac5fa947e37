"""How a participant's write reaches the disk: the records first, and the manifest last."""

from enum import Enum, auto

from attrs import evolve, frozen

from fsm import ANY, Call, Own, Reply, Row, Table


class Stage(Enum):
    STREAMED = auto()
    SYNCED = auto()
    RENAMED = auto()
    LINKING = auto()
    LOST = auto()
    SUCCEEDED = auto()
    FAILED = auto()


class Shelf(Enum):
    UNPUBLISHED = auto()
    PUBLISHED = auto()


@frozen
class Manifest:
    checkpoint_id: str
    digest: str


@frozen
class Writer:
    """It starts with its records in a temporary file."""

    manifest: Manifest = Manifest("", "")
    phase: Stage = Stage.STREAMED


@frozen
class Directory:
    phase: Shelf = Shelf.UNPUBLISHED
    manifest: Manifest | None = None
    cached: frozenset[str] = frozenset()  # the digests of the files whose bytes a crash would lose
    synced: frozenset[str] = frozenset()  # and of those whose bytes it would not


@frozen
class Rename:
    digest: str
    synced: bool


@frozen
class LinkManifest:
    """Answered with the manifest that is there afterwards."""

    manifest: Manifest


@frozen
class Remove:
    digest: str


def rename_synced(writer: Writer, _: object) -> Rename:
    return Rename(writer.manifest.digest, synced=True)


def link(writer: Writer, _: object) -> Call:
    return Call("directory", LinkManifest(writer.manifest))


def remove(writer: Writer, _: object) -> Remove:
    return Remove(writer.manifest.digest)


def is_identical(writer: Writer, reply: Reply) -> bool:
    return bool(reply.value == writer.manifest)


def names_own_records(writer: Writer, reply: Reply) -> bool:
    return bool(reply.value.digest == writer.manifest.digest)


def add_file(directory: Directory, event: Rename) -> Directory:
    name = {event.digest}
    if event.synced:
        return evolve(directory, cached=directory.cached - name, synced=directory.synced | name)
    return evolve(directory, cached=directory.cached | name, synced=directory.synced - name)


def remove_file(directory: Directory, event: Remove) -> Directory:
    return evolve(directory, cached=directory.cached - {event.digest}, synced=directory.synced - {event.digest})


def publish(directory: Directory, event: LinkManifest) -> Directory:
    return evolve(directory, manifest=event.manifest)


def manifest(directory: Directory, _: object) -> Manifest | None:
    return directory.manifest


STREAMED, SYNCED, RENAMED, LINKING, LOST, SUCCEEDED, FAILED = Stage
UNPUBLISHED, PUBLISHED = Shelf

# fmt: off
WRITER: Table[Writer] = Table("writer", Writer(), [
    Row("sync the records",   Own,   STREAMED,           SYNCED),
    Row("name by digest",     Own,   SYNCED,             RENAMED,   send=rename_synced),
    Row("link the manifest",  Own,   RENAMED,            LINKING,   send=link),
    Row("write is stopped",   Own,   (STREAMED, SYNCED), FAILED),
    Row("manifest is ours",   Reply, LINKING,            SUCCEEDED, when=is_identical),
    Row("records are shared", Reply, LINKING,            FAILED,    when=names_own_records),
    Row("another write won",  Reply, LINKING,            LOST),
    Row("remove own records", Own,   LOST,               FAILED,    send=remove),
], final=(SUCCEEDED, FAILED))

DIRECTORY: Table[Directory] = Table("directory", Directory(), [
    Row("file appears",     Rename,       ANY,                    then=add_file),
    Row("file goes",        Remove,       ANY,                    then=remove_file),
    Row("manifest appears", LinkManifest, UNPUBLISHED, PUBLISHED, then=publish, reply=manifest),
    Row("manifest exists",  LinkManifest, PUBLISHED,                            reply=manifest),
], final=ANY, durable=("phase", "manifest", "synced"))
# fmt: on
