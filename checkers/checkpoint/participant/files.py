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


def _move_records(path: Path, manifest: Json) -> None:
    path.with_name(manifest["records_file"]).rename(path.parent.with_name("records.jsonl"))
    _edit(records_file="../records.jsonl")(path, manifest)


# Each names the directory that a restore is sent to. Where it can be, only one check gives it away.
DAMAGE: dict[str, Callable[[Path, Json], object]] = {
    "cutmanifest": lambda path, _: path.write_bytes(path.read_bytes()[:20]),
    "norecords": lambda path, manifest: path.with_name(manifest["records_file"]).unlink(),
    "wrongdigest": _rewrite(lambda data: b" " + data),
    "wrongcount": lambda path, manifest: _edit(record_count=(manifest.get("record_count") or 0) + 1)(path, manifest),
    "wrongversion": _edit(schema_version=1000),
    "wrongkind": _edit(kind="another"),
    "wronginstance": _edit(instance="another"),
    "strayrecords": _move_records,
    "invalidrecord": _rewrite(lambda data: data.replace(b'"state"', b'"other"'), signed=True),
}


def flaw_in(directory: Path, reply: object, saved: Path) -> str:
    """What is wrong with the files that a commit has left, if they are laid out as the protocol says."""
    if directory.name == TAKEN:
        for path in filter(Path.is_file, sorted(saved.rglob("*"))) if manifest_in(saved) else ():
            if not (copy := directory / path.relative_to(saved)).is_file() or copy.read_bytes() != path.read_bytes():
                return f"the {path.suffix} file of the checkpoint that was there is gone or changed"
    elif isinstance(reply, dict) and reply.get("phase") == "committed":
        if not (found := manifest_in(directory)):
            return "there is no manifest with its records" * bool(manifest_in(saved))
        path, manifest = found
        data = path.with_name(manifest["records_file"]).read_bytes()
        facts = {"records_sha256": hashlib.sha256(data).hexdigest(), "record_count": len(data.splitlines())}
        told = reply["manifest"] if isinstance(reply.get("manifest"), dict) else {}
        for source, claims in ("the records have", facts), ("the reply has", told):
            for name in sorted(manifest.keys() & claims.keys()):
                if manifest[name] != claims[name]:
                    return f"the manifest on disk has the {name} {manifest[name]!r}, but {source} {claims[name]!r}"
    return ""


def lay_out(saved: Path, directory: Path) -> None:
    """Give the directory what its name says: a copy of what was saved, perhaps damaged."""
    if directory.name in (TAKEN, *DAMAGE) and not directory.exists() and manifest_in(saved):
        shutil.copytree(saved, directory)
        if directory.name in DAMAGE and (found := manifest_in(directory)):
            DAMAGE[directory.name](*found)
