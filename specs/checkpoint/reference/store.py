"""One participant's checkpoint on disk: records named by their digest, then a manifest. Every function blocks."""

import errno
import hashlib
import json
import os
import re
import sys
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Final

from attrs import define, field, frozen

from fsm import FencepostError
from specs.checkpoint.reference.wire import NAME, Episode, Json, Refusal, episode_from_json

__all__ = ["Store"]

SCHEMA_VERSION: Final = 1
MAX_MANIFEST_BYTES: Final = 64 * 1024
_RECORDS_FILE: Final = re.compile(r"records(-[0-9a-f]{64})?\.jsonl")


class Stopped(Exception):
    """The checkpoint ended before its manifest was published."""


@define
class Stop:
    """Ends a write from another thread: once `requested` is set and `wait` has returned, no manifest appears."""

    requested: bool = False
    publishing: threading.Lock = field(factory=threading.Lock)

    def wait(self) -> None:
        with self.publishing:
            pass

    def check(self) -> None:
        if self.requested:
            raise Stopped


@frozen
class Store:
    """The folder of one participant in any checkpoint directory. Failures are `invalid_checkpoint_state`."""

    kind: str
    instance: str

    def __attrs_post_init__(self) -> None:
        for name in (self.kind, self.instance):
            if not NAME.fullmatch(name):
                raise FencepostError(f"{name!r} cannot name a participant's folder; it must match {NAME.pattern}")

    def folder(self, directory: str | Path) -> Path:
        return Path(directory, "gym", self.kind, self.instance)

    def write(
        self, directory: str | Path, checkpoint_id: str, records: Iterable[Json], stop: Stop | None = None
    ) -> Json:
        """Save the records and return the manifest. Writing the same checkpoint again succeeds."""
        folder, stop = self.folder(directory), stop or Stop()
        with _blame(folder):
            stop.check()
            _make_folder(folder)
            with _draft(folder) as records_draft, _draft(folder) as manifest_draft:
                digest, count = _write_lines(records_draft, records, stop)
                manifest = {
                    "checkpoint_id": checkpoint_id,
                    "instance": self.instance,
                    "kind": self.kind,
                    "record_count": count,
                    "records_file": f"records-{digest}.jsonl",
                    "records_sha256": digest,
                    "schema_version": SCHEMA_VERSION,
                }
                _write_lines(manifest_draft, [manifest], stop)
                with stop.publishing:
                    stop.check()
                    _publish(folder, manifest, records_draft, manifest_draft)
            _sync(folder)
        return manifest

    def read(
        self,
        directory: str | Path,
        scope: Set[Episode] | None = None,
        validate: Callable[[Json], None] = lambda record: None,
    ) -> tuple[Json, list[Json]]:
        """The manifest and the records in scope, once the whole file has been verified."""
        manifest_path = self.folder(directory) / "manifest.json"
        with _blame(manifest_path):
            manifest = _read_manifest(manifest_path)
            self._check(manifest)
        path = manifest_path.with_name(manifest["records_file"])
        digest, count, kept = hashlib.sha256(), 0, {}
        with _blame(path), _open(path) as file:
            for count, line in enumerate(file, 1):
                digest.update(line)
                with _blame(path, count):
                    record = _parse(line)
                    episode = episode_from_json(record.get("episode_id"))
                if scope is None or episode in scope:
                    kept[count] = record
            if digest.hexdigest() != manifest.get("records_sha256"):
                raise ValueError("its SHA-256 differs from the manifest's, so one of them was cut short or edited")
            if type(manifest.get("record_count")) is not int or manifest["record_count"] != count:
                raise ValueError(f"it has {count} records, but manifest.json says {manifest.get('record_count')!r}")
        for number, record in kept.items():
            with _blame(path, number):
                validate(record)
        return manifest, list(kept.values())

    def _check(self, manifest: Json) -> None:
        for key, wanted in (("schema_version", SCHEMA_VERSION), ("kind", self.kind), ("instance", self.instance)):
            if (found := manifest.get(key)) != wanted or type(found) is not type(wanted):
                raise ValueError(f"{key} is {found!r:.80}, not {wanted!r}")
        if not isinstance(manifest.get("checkpoint_id"), str):
            raise ValueError("checkpoint_id is not a string")
        if not isinstance(name := manifest.get("records_file"), str) or not _RECORDS_FILE.fullmatch(name):
            raise ValueError(f"records_file is {name!r:.80}, not records-<sha256>.jsonl")


@contextmanager
def _blame(path: Path, line: int | None = None) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, TypeError, LookupError, RecursionError) as error:
        where = f"{path}, line {line}" if line else path
        cause = "nested too deeply" if isinstance(error, RecursionError) else getattr(error, "strerror", None) or error
        raise Refusal("invalid_checkpoint_state", f"{where}: {cause}") from error


def _open(path: Path) -> BinaryIO:
    if path.exists() and not path.is_file():  # Reading a pipe would never end.
        raise ValueError("not a regular file")
    return path.open("rb")


def _parse(data: bytes) -> Json:
    try:
        value = json.loads(data)
    except ValueError as error:
        raise ValueError(f"not JSON ({error})") from error
    if not isinstance(value, dict):
        raise ValueError("not a JSON object")
    return value


def _read_manifest(path: Path) -> Json:
    with _open(path) as file:
        data = file.read(MAX_MANIFEST_BYTES + 1)
    if len(data) > MAX_MANIFEST_BYTES:
        raise ValueError(f"larger than the limit of {MAX_MANIFEST_BYTES} bytes")
    return _parse(data)


@contextmanager
def _draft(folder: Path) -> Iterator[Path]:
    path = folder / f".{uuid.uuid4().hex}.tmp"
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def _write_lines(path: Path, values: Iterable[Json], stop: Stop) -> tuple[str, int]:
    digest, count = hashlib.sha256(), 0
    with path.open("xb") as file:
        for value in values:
            stop.check()
            line = json.dumps(value, separators=(",", ":")).encode() + b"\n"
            file.write(line)
            digest.update(line)
            count += 1
        file.flush()
        _flush(file.fileno())
    return digest.hexdigest(), count


def _publish(folder: Path, manifest: Json, records_draft: Path, manifest_draft: Path) -> None:
    records, path = folder / manifest["records_file"], folder / "manifest.json"
    records_draft.replace(records)
    _sync(folder)  # After a power cut, the manifest must not be there without its records.
    try:
        os.link(manifest_draft, path)  # Unlike a rename, a link never overwrites.
    except FileExistsError:
        with _blame(path):
            existing: Json = {}
            try:
                existing = _read_manifest(path)
            finally:
                if existing.get("records_file") != records.name:
                    records.unlink(missing_ok=True)
            if existing != manifest:
                owner = existing.get("checkpoint_id")
                raise ValueError(f"it belongs to another commit ({owner!r:.140}); use a new directory") from None


def _make_folder(folder: Path) -> None:
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    # Another participant may have just made the shared folders, and not synced them yet.
    for parent in {path.parent for path in missing} | set(folder.parents[:3]):
        _sync(parent)


def _sync(folder: Path) -> None:
    if sys.platform == "win32":  # It cannot open a folder.
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        _flush(descriptor)
    finally:
        os.close(descriptor)


def _flush(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # There, `fsync` leaves the data in the drive's cache.
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:
            if error.errno != errno.ENOTSUP:  # A network volume may offer no more than `fsync`.
                raise
