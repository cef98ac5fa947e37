import errno
import hashlib
import itertools
import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fsm import FencepostError
from specs.checkpoint.reference.store import Stop, Stopped, Store
from specs.checkpoint.reference.wire import Episode, Refusal

STORE = Store("agent", "memory")
FIXTURE = Path(__file__).with_name("checkpoint-v1")
RECORDS = [
    {"episode_id": {"rollout_id": "0-0", "attempt": 0}, "state": {"next": "verify", "text": "naïve ✓"}},
    {"episode_id": {"rollout_id": "0-1", "attempt": 2}, "state": None},
]


def files(directory):
    return {path.name: path.read_bytes() for path in STORE.folder(directory).iterdir()}


def refusal(function, *arguments):
    with pytest.raises(Refusal) as caught:
        function(*arguments)
    assert caught.value.code == "invalid_checkpoint_state"
    return caught.value.detail


def test_a_checkpoint_of_version_1_is_read_and_written_byte_for_byte(tmp_path):
    manifest, records = STORE.read(FIXTURE)
    assert records == RECORDS
    assert STORE.write(tmp_path, "step-100", RECORDS) == manifest
    assert files(tmp_path) == files(FIXTURE)
    assert list(json.loads(files(tmp_path)["manifest.json"])) == sorted(manifest)


def test_only_records_in_scope_are_kept_and_validated():
    seen = []
    assert STORE.read(FIXTURE, {Episode("0-1", 2), Episode("absent")}, seen.append)[1] == RECORDS[1:] == seen
    assert "line 1: " in refusal(STORE.read, FIXTURE, None, lambda record: int("bad"))


@pytest.mark.parametrize(
    "records", [[], [{"state": ["\ud800\u2028\n", float("-inf")], "episode_id": {"rollout_id": "r"}}]]
)
def test_records_come_back_as_they_were_with_their_key_order(tmp_path, records):
    STORE.write(tmp_path, "a", records)
    assert repr(STORE.read(tmp_path)[1]) == repr(records)


def test_the_older_name_of_the_records_file_is_read(tmp_path):
    name = STORE.write(tmp_path, "a", RECORDS)["records_file"]
    (STORE.folder(tmp_path) / name).rename(STORE.folder(tmp_path) / "records.jsonl")
    edit_manifest(STORE.folder(tmp_path), records_file="records.jsonl")
    assert STORE.read(tmp_path)[1] == RECORDS


def records_file(folder):
    return next(folder.glob("records*"))


def edit_manifest(folder, **fields):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def edit_records(folder, old, new):
    records_file(folder).write_bytes(records_file(folder).read_bytes().replace(old, new))


def forge_records(folder, data):
    records_file(folder).write_bytes(data)
    edit_manifest(folder, records_sha256=hashlib.sha256(data).hexdigest(), record_count=1)


def make_pipe(path):
    path.unlink()
    os.mkfifo(path)


DAMAGE = [
    ("manifest.json: No such file", lambda f: (f / "manifest.json").unlink()),
    ("manifest.json: not a JSON object", lambda f: (f / "manifest.json").write_text("[]")),
    ("manifest.json: not JSON", lambda f: (f / "manifest.json").write_bytes(b"\xff\xd8\xff")),
    ("manifest.json: larger than the limit", lambda f: edit_manifest(f, padding="x" * 70_000)),
    ("manifest.json: not a regular file", lambda f: make_pipe(f / "manifest.json")),
    ("manifest.json: schema_version is 2", lambda f: edit_manifest(f, schema_version=2)),
    ("manifest.json: schema_version is True", lambda f: edit_manifest(f, schema_version=True)),
    ("manifest.json: kind is 'model'", lambda f: edit_manifest(f, kind="model")),
    ("manifest.json: instance is 'other'", lambda f: edit_manifest(f, instance="other")),
    ("manifest.json: checkpoint_id", lambda f: edit_manifest(f, checkpoint_id=1)),
    ("manifest.json: records_file", lambda f: edit_manifest(f, records_file="../records.jsonl")),
    ("manifest.json: records_file", lambda f: edit_manifest(f, records_file=str(records_file(f)))),
    (".jsonl: it has 2 records", lambda f: edit_manifest(f, record_count=3)),
    (".jsonl: No such file", lambda f: records_file(f).unlink()),
    (".jsonl: its SHA-256", lambda f: edit_records(f, b"verify", b"return")),
    (".jsonl, line 2: attempt -2", lambda f: edit_records(f, b'"attempt":2', b'"attempt":-2')),
    (".jsonl, line 1: an episode id", lambda f: forge_records(f, b"{}\n")),
    (".jsonl, line 1: rollout id '../x'", lambda f: forge_records(f, b'{"episode_id": {"rollout_id": "../x"}}\n')),
    (".jsonl, line 1: nested too deeply", lambda f: forge_records(f, b"[" * 200_000)),
]


@pytest.mark.parametrize(("message", "damage"), DAMAGE, ids=[message for message, _ in DAMAGE])
def test_damage_is_refused_by_name_whatever_the_scope(tmp_path, message, damage):
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)
    damage(STORE.folder(tmp_path))
    assert message in refusal(STORE.read, tmp_path, set())


def test_a_file_cut_at_any_byte_is_refused_by_name(tmp_path):
    STORE.write(tmp_path, "a", RECORDS)
    for name, data in files(tmp_path).items():
        path = STORE.folder(tmp_path) / name
        for length in range(len(data) - (name == "manifest.json")):  # The manifest's newline carries nothing.
            path.write_bytes(data[:length])
            assert name in refusal(STORE.read, tmp_path)
        path.write_bytes(data)


def test_a_manifest_is_never_overwritten_and_the_loser_leaves_nothing(tmp_path):
    manifest = STORE.write(tmp_path, "a", RECORDS)
    before = files(tmp_path)
    assert STORE.write(tmp_path, "a", RECORDS) == manifest
    for checkpoint_id, records in [("b", RECORDS), ("a", RECORDS[:1])]:
        assert "another commit ('a')" in refusal(STORE.write, tmp_path, checkpoint_id, records)
        assert files(tmp_path) == before


def test_of_concurrent_writers_exactly_one_wins(tmp_path):
    with ThreadPoolExecutor(6) as pool:
        writes = [pool.submit(STORE.write, tmp_path, f"c{n}", RECORDS[: n % 3]) for n in range(6)]
    [winner] = [write.result() for write in writes if not write.exception()]
    assert STORE.read(tmp_path)[0] == winner
    assert files(tmp_path).keys() == {"manifest.json", winner["records_file"]}


@pytest.mark.parametrize("written", range(3))
def test_a_stopped_write_leaves_no_file(tmp_path, written):
    stop = Stop()

    def records():
        yield from RECORDS[:written]
        stop.requested = True
        yield from RECORDS[written:]

    with pytest.raises(Stopped):
        STORE.write(tmp_path, "a", records(), stop)
    assert files(tmp_path) == {}


def test_stopping_waits_for_a_publication_that_has_begun(tmp_path, monkeypatch):
    stop, link, held = Stop(), os.link, []
    monkeypatch.setattr(os, "link", lambda *paths: (held.append(stop.publishing.locked()), link(*paths)))
    STORE.write(tmp_path, "a", RECORDS, stop)
    assert held == [True]


def test_a_stop_at_the_last_moment_publishes_nothing(tmp_path):
    class StopsFirst:
        def __enter__(self):
            stop.requested = True

        def __exit__(self, *error):
            pass

    stop = Stop(publishing=StopsFirst())
    with pytest.raises(Stopped):
        STORE.write(tmp_path, "a", RECORDS, stop)
    assert files(tmp_path) == {}


@pytest.mark.parametrize("function", ["fsync", "link", "mkdir"])
def test_a_disk_that_fills_at_any_point_fails_the_write_and_a_retry_succeeds(tmp_path, monkeypatch, function):
    real = getattr(os, function)
    for room in itertools.count():
        calls, directory = itertools.count(), tmp_path / str(room)

        def fill(*arguments, calls=calls, room=room):
            if next(calls) >= room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return real(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(os, function, fill)
            try:
                STORE.write(directory, "a", RECORDS)
                break
            except Refusal as failure:
                assert "No space left" in failure.detail
        STORE.write(directory, "a", RECORDS)
        assert STORE.read(directory)[1] == RECORDS
        assert len(files(directory)) == 2
    assert room > 0


# A child is forked for each line of store.py that a write runs, and is killed as it reaches that line.
KILL_AT_EACH_LINE = """
import itertools, json, os, signal, sys
from specs.checkpoint.reference import store

def trace(frame, event, argument):
    if frame.f_code.co_filename == store.__file__:
        if event == "line" and next(lines) == last:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace

for last in itertools.count():
    if not (child := os.fork()):
        lines = itertools.count()
        sys.settrace(trace)
        store.Store("agent", "memory").write(f"{sys.argv[1]}/{last}", "a", json.loads(sys.argv[2]))
        os._exit(0)
    if os.waitpid(child, 0)[1] != signal.SIGKILL:
        sys.exit(print(last))
"""


@pytest.mark.slow
def test_a_process_killed_at_any_line_of_a_write_leaves_a_whole_checkpoint_or_no_manifest(tmp_path):
    command = [sys.executable, "-c", KILL_AT_EACH_LINE, tmp_path, json.dumps(RECORDS)]
    kills = int(subprocess.run(command, capture_output=True, check=True, timeout=100).stdout)
    stages = set()
    for directory in (tmp_path / str(line) for line in range(kills)):
        suffixes = {path.suffix for path in STORE.folder(directory).glob("*")}
        stages.add(" ".join(sorted(suffixes)))
        if ".json" not in suffixes:
            assert "manifest.json: No such file" in refusal(STORE.read, directory)
            STORE.write(directory, "another", RECORDS)
        assert STORE.read(directory)[1] == RECORDS
    assert stages == {"", ".tmp", ".jsonl .tmp", ".json .jsonl .tmp", ".json .jsonl"}


@pytest.mark.parametrize("name", ["..", ".", "", "/tmp", "a/../..", "a\\b", "a\n", "a\0", "\uff41"])
def test_no_name_leads_outside_the_directory(name):
    for kind, instance in [(name, "a"), ("agent", name)]:
        with pytest.raises(FencepostError, match="cannot name"):
            Store(kind, instance)


def test_an_unusable_directory_or_record_is_refused(tmp_path):
    (tmp_path / "file").touch()
    assert "Not a directory" in refusal(STORE.write, tmp_path / "file", "a", RECORDS)
    assert "null" in refusal(STORE.write, f"{tmp_path}/a\0", "a", RECORDS)
    assert "not JSON serializable" in refusal(STORE.write, tmp_path, "a", [{"state": threading.Lock()}])
    assert files(tmp_path) == {}
