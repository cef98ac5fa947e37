"""Saved files, and the ways in which they go bad."""

import hashlib
import json
import shutil
from collections.abc import Callable
from pathlib import Path

from checkers.conformance.script import Json

SAVED, MISSING, TAKEN = "saved", "missing", "taken"  # `taken` has another checkpoint's files, and is committed to


def manifest_in(directory: Path | str) -> tuple[Path, Json] | None:
    """The participant's manifest, if its files are laid out as the protocol says."""
    for path in Path(directory).glob("gym/*/*/manifest.json"):
        try:
            manifest = json.loads(path.read_bytes())
            if path.with_name(manifest["records_file"]).is_file():
                return path, manifest
        except (ValueError, LookupError, TypeError):
            continue
    return None


def _edit(**changes: object) -> Callable[[Path, Json], object]:
    return lambda path, manifest: path.write_text(json.dumps(manifest | changes))


def _rewrite(change: Callable[[bytes], bytes], signed: bool = False) -> Callable[[Path, Json], None]:
    def damage(path: Path, manifest: Json) -> None:
        records = path.with_name(manifest["records_file"])
        records.write_bytes(data := change(records.read_bytes()))
        if signed:
            digest = hashlib.sha256(data).hexdigest()
            renamed = records.rename(path.with_name(f"records-{digest}.jsonl"))
            _edit(records_sha256=digest, records_file=renamed.name)(path, manifest)

    return damage


# Each names the directory that a restore is sent to. Where it can be, only one check gives it away.
DAMAGE: dict[str, Callable[[Path, Json], object]] = {
    "cutmanifest": lambda path, _: path.write_bytes(path.read_bytes()[:20]),
    "norecords": lambda path, manifest: path.with_name(manifest["records_file"]).unlink(),
    "wrongdigest": _rewrite(lambda data: b" " + data),
    "wrongcount": lambda path, manifest: _edit(record_count=(manifest.get("record_count") or 0) + 1)(path, manifest),
    "wrongversion": _edit(schema_version=1000),
    "wrongkind": _edit(kind="another"),
    "wronginstance": _edit(instance="another"),
    "invalidrecord": _rewrite(lambda data: data.replace(b'"state"', b'"other"'), signed=True),
}


def lay_out(saved: Path, directory: Path) -> None:
    """Give the directory what its name says: a copy of what was saved, perhaps damaged."""
    if directory.name in (TAKEN, *DAMAGE) and not directory.exists() and manifest_in(saved):
        shutil.copytree(saved, directory)
        if directory.name in DAMAGE and (found := manifest_in(directory)):
            DAMAGE[directory.name](*found)
