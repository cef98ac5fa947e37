"""Other systems and processors, by simulation."""

import asyncio
import errno
import io
import json
import os
import signal
import subprocess
import sys
import threading
import time
import tomllib
from pathlib import Path, PureWindowsPath

import httpx
import pytest

from checkers.cli import console
from checkers.conformance import scaffold, writing
from checkers.conformance.clock import EPOCH, Blocked, VirtualLoop
from specs.checkpoint.reference.store import Store
from specs.checkpoint.reference.wire import PREFIX, Refusal
from tests.checkers import elsewhere

SYSTEMS = pytest.mark.parametrize("system", ["windows", "macos"])
STORE, RECORDS = Store("agent", "one"), [{"episode_id": {"rollout_id": "r", "attempt": 0}, "state": "→"}]


def python(*arguments, folder=None, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, encoding="cp1252")


def test_the_version_is_the_installed_one_and_needs_no_heavy_import():
    declared = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]["version"]
    done = python("-X", "importtime", "-m", "checkers", "--version")
    assert (done.returncode, done.stdout) == (0, f"fencepost {declared}\n")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and imported.isdisjoint({"numpy", "hypothesis", "transitions", "fsm"})


ON_ZEN_4 = """
import os, pathlib, subprocess, sys
from checkers.cli import tuning

def seen(event, arguments):
    if event == "import" and arguments[0].endswith("_multiarray_umath"):
        settings.append(os.environ.get("NPY_DISABLE_CPU_FEATURES"))

settings = []
sys.addaudithook(seen)
pathlib.Path.is_file = lambda path: True
pathlib.Path.read_text = lambda path: "vendor_id\\t: AuthenticAMD\\ncpu family\\t: 25\\nflags\\t: avx2 avx512f"
tuning.tune_process()
tuning.tune_numpy()
import numpy
subprocess.run([sys.executable, "-W", "error", "-c", "import numpy"], check=True)
print(settings[0])
"""


def test_numpy_is_tuned_with_no_warning_here_or_in_a_child():
    done = python("-W", "error::ImportWarning", "-c", ON_ZEN_4)
    assert (done.returncode, done.stderr) == (0, "") and "AVX512_ICL" in done.stdout


def test_a_pipe_that_windows_has_closed_is_forgiven_but_a_full_disk_is_not(tmp_path):
    class Failing(io.FileIO):
        def write(self, data):
            raise OSError(self.number, os.strerror(self.number))

    class Pipe(console._Pipe, Failing):
        number = errno.EINVAL

    with Pipe(tmp_path / "out", "w") as pipe:
        assert pipe.write(b"verdict") == 7
        pipe.number = errno.ENOSPC
        with pytest.raises(OSError, match="No space"):
            pipe.write(b"verdict")


def test_a_checkpoint_is_written_twice_and_restored_on_windows(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        elsewhere.windows(patch)
        manifest = STORE.write(tmp_path, "a", RECORDS)
        assert STORE.write(tmp_path, "a", RECORDS) == manifest
        assert STORE.read(tmp_path) == (manifest, RECORDS)


def test_on_macos_both_files_and_their_folder_reach_the_drive(tmp_path, monkeypatch):
    synced = []
    with monkeypatch.context() as patch:
        elsewhere.macos(patch, lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
        manifest = STORE.write(tmp_path, "a", RECORDS)
    folder = STORE.folder(tmp_path)
    order = [manifest["records_file"], "manifest.json", ".", "."]
    assert synced[-4:] == [(folder / name).stat().st_ino for name in order]


def test_on_macos_a_failed_sync_fails_the_write_unless_the_volume_has_none(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(number, os.strerror(number))

    with monkeypatch.context() as patch:
        elsewhere.macos(patch, fail)
        number = errno.EIO
        with pytest.raises(Refusal, match="Input/output"):
            STORE.write(tmp_path, "a", RECORDS)
        number = errno.ENOTSUP
        assert STORE.write(tmp_path, "a", RECORDS) == STORE.read(tmp_path)[0]


def on_windows(monkeypatch, main, real_seconds=60):
    with monkeypatch.context() as patch:
        elsewhere.windows(patch)
        loop = VirtualLoop()
        loop.patient = False
        return loop.run(main, real_seconds)


async def short_sleep():
    began = time.monotonic()
    await asyncio.sleep(0.001)
    await asyncio.gather(asyncio.sleep(0.001), asyncio.sleep(0.01))
    return time.monotonic() - began


def test_a_coarse_system_clock_fires_no_virtual_timer_early(monkeypatch):
    assert on_windows(monkeypatch, short_sleep()) >= 0.011


def test_nor_does_it_in_a_finding_that_is_written_as_a_test(monkeypatch):
    async def steps(run, make):
        slept.append(await short_sleep())
        run.subject = asyncio.Lock()
        await run.start("acquire", {})

    slept = []
    with monkeypatch.context() as patch:
        elsewhere.windows(patch)
        scaffold.Run().check(steps, None, [[{"answer": True}]])
    assert slept[0] >= 0.011


def test_a_loop_in_a_job_is_on_the_virtual_clock_on_windows(monkeypatch):
    async def inner():
        assert not isinstance(asyncio.get_running_loop(), elsewhere.Proactor), "it would never wake"
        await asyncio.sleep(600)
        return time.time() - EPOCH

    assert on_windows(monkeypatch, asyncio.to_thread(asyncio.run, inner())) == pytest.approx(600, abs=0.01)


def test_with_no_alarm_a_blocked_loop_is_still_no_pass(monkeypatch):
    async def main():
        threading.Event().wait(0.05)
        await asyncio.sleep(0)

    with pytest.raises(Blocked):
        on_windows(monkeypatch, main(), 0.01)


def test_a_written_finding_finds_code_on_another_drive():
    assert PureWindowsPath(writing._way(PureWindowsPath("C:/tests"), PureWindowsPath("D:/code"))).is_absolute()


ADAPTER = """
import asyncio

def make(pause):
    return asyncio.Lock()
"""
ARROWS = """
from transitions import Machine

machine = Machine(states=["a", "end→"], transitions=[["go", "a", "end→"]], initial="a", auto_transitions=False)
"""


@pytest.mark.slow
@SYSTEMS
@pytest.mark.parametrize(
    ("command", "status", "said"),
    [
        ("check classic.two_phase --fault commits-early --trace found.json", 1, "VIOLATED"),
        ("explore classic.two_phase --examples 5 --seeds 2", 0, "no violation"),
        ("mutate classic.peterson", 1, "16 of 23 caught"),
        ("conform adapter.py:make --spec contracts.lock --cancel --examples 5 --seconds 600", 0, "no violation"),
    ],
)
def test_a_command_gives_its_verdict(system, command, status, said, tmp_path):
    (tmp_path / "adapter.py").write_text(ADAPTER)
    done = python(elsewhere.__file__, system, *command.split(), folder=tmp_path)
    assert done.returncode == status and said in done.stdout, done.stdout + done.stderr


@pytest.mark.slow
def test_a_name_that_the_stream_cannot_encode_is_escaped(tmp_path):
    (tmp_path / "arrows.py").write_text(ARROWS, encoding="utf-8")
    done = python("-m", "checkers", "check", "arrows.py:machine", folder=tmp_path, PYTHONIOENCODING="cp1252")
    assert done.returncode == 1 and r"end\u2192" in done.stdout, done.stdout + done.stderr


@pytest.mark.slow
@SYSTEMS
def test_the_servers_commit_restore_and_stop_on_ctrl_c(system, tmp_path):
    command = [sys.executable, elsewhere.__file__, system, "serve", "--json", "--log", tmp_path / "calls.jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            served = json.loads(process.stdout.readline())
            headers = {"Authorization": f"Bearer {served['token']}"}
            files = {"checkpoint_dir": str(tmp_path), "episode_ids": []}
            calls = [("prepare", "a", {}), ("commit", "a", files), ("resume", "a", {}), ("restore", "b", files)]
            with httpx.Client(base_url=served["agent"] + PREFIX, headers=headers, trust_env=False, timeout=60) as http:
                phases = [
                    http.post(name, json={"checkpoint_id": of, "deadline_ts": time.time() + 60, **more}).json()["phase"]
                    for name, of, more in calls
                ]
            assert phases == ["prepared", "committed", "idle", "restored"]
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()
