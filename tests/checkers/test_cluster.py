"""The checkers on Ray. Ray probes outside addresses when it starts, so each test runs where there is only loopback."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest

from checkers import check, load
from fsm import FencepostError

ROOT = Path(__file__).parents[2]
TELLS_WHEN_A_WORKER_LOADS_IT = """
import os, pathlib
from specs.classic.two_phase import spec

if "FENCEPOST_JOBS" in os.environ:
    pathlib.Path(__file__).with_name("pid").write_text(str(os.getpid()))
"""


def isolated(*command, **streams):
    if not importlib.util.find_spec("ray"):
        pytest.skip("needs the ray extra")
    script = 'ip link set lo up && exec "$@"'
    namespace = ["unshare", "--net", "--mount", "--map-root-user", "sh", "-c", script, "sh"]
    return subprocess.Popen([*namespace, sys.executable, *map(str, command)], text=True, cwd=ROOT, **streams)


@pytest.fixture(autouse=True)
def rays_own_folder(monkeypatch):
    with TemporaryDirectory() as folder:  # `tmp_path` is too long for the name of a socket
        for name in "RAY_TMPDIR", "TMPDIR", "HOME":
            monkeypatch.setenv(name, folder)
        monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        monkeypatch.setenv("RAY_worker_niceness", "0")  # or other tests starve the workers
        yield


@pytest.mark.slow
def test_on_two_nodes():
    """Those tests share one cluster, which is slow to start."""
    line = "-m", "pytest", "-q", "-p", "no:cacheprovider", Path(__file__).with_name("on_two_nodes.py")
    with isolated(*line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        output = process.communicate()[0]
    assert process.returncode == 0, output


@pytest.mark.slow
def test_a_local_ray_is_started_and_sigterm_ends_its_jobs(tmp_path):
    (tmp_path / "mine.py").write_text(TELLS_WHEN_A_WORKER_LOADS_IT)
    os.mkfifo(tmp_path / "pid")
    line = "-m", "checkers", "explore", tmp_path / "mine.py", "--examples", 10**9, "--json", "--ray"
    with isolated(*line, stdout=subprocess.PIPE) as process:
        worker = psutil.Process(int((tmp_path / "pid").read_text()))
        process.terminate()
        result = json.loads(process.communicate()[0])
    assert (process.returncode, result["verdict"], result["ray_workers"]) == (3, "inconclusive", [])
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE


def test_without_the_extra_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(FencepostError, match=r'pip install "\.\[ray\]"'):
        check(load("classic.two_phase"), ray="local")
