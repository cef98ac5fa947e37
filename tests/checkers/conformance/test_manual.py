"""The examples of docs/conformance.md and docs/asyncio.md, run as a reader would."""

import asyncio
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from checkers import load
from checkers.conformance import conform, validate
from tests.checkers.conformance import plain, whole
from tests.checkers.conformance.logs import write
from tests.checkers.conformance.primitives import Pool
from tests.checkers.terminal import fencepost

PAGE = (Path(__file__).parents[3] / "docs/conformance.md").read_text()
ASYNCIO = (Path(__file__).parents[3] / "docs/asyncio.md").read_text()


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for name, code in re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE + ASYNCIO, re.DOTALL):
        (tmp_path / name).write_text(code)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def run(command):
    words = shlex.split(command.replace("fencepost", "checkers", 1))
    return subprocess.run([sys.executable, "-B", "-m", *words], capture_output=True, text=True)


@pytest.mark.slow
def test_from_adapter_to_ci():
    source = Path(plain.__file__).read_text()
    Path("my_server.py").write_text(source + "Real = Plane\nPlane = lambda grace, _: Real(grace, None, 'race')\n")
    found = run(re.search(r"\$ (fencepost conform adapter.*)", PAGE)[1])
    assert found.returncode == 1
    for line in re.search(r"```text\n(.*?)```", PAGE, re.DOTALL)[1].splitlines():
        assert re.search("^" + ".*".join(map(re.escape, line.split("..."))) + "$", found.stdout, re.M), line
    again = re.search(r"`(fencepost conform .* --replay .*?)`", PAGE)[1]
    assert json.loads(run(f"{again} --json").stdout)["verdict"] == "violated"
    Path("my_server.py").write_text(source)
    assert run(again).returncode == 0
    assert "2 passed" in run("pytest test_conformance.py").stdout


def test_the_watched_adapter_and_a_gap():
    Path("my_control_plane.py").write_text(Path(whole.__file__).read_text())
    assert max(len(Path(name).read_text().splitlines()) for name in ("adapter.py", "watched_adapter.py")) <= 40
    status, out, _ = fencepost(*re.search(r"\$ fencepost (conform watched_adapter.*)", PAGE)[1].split())
    assert status == 1 and "calls close_admission()" in out and "Violated: abort-is-final" in out


@pytest.mark.slow
def test_from_a_pool_to_its_lost_wake_up():
    command = re.search(r"\$ (fencepost conform .*)", ASYNCIO)[1] + " --seconds 600 --examples 20"
    found = run(command)
    assert found.returncode == 1
    assert set(re.search(r"```text\n(.*?)```", ASYNCIO, re.DOTALL)[1].splitlines()) <= set(found.stdout.splitlines())
    # With no site-packages, so with no Fencepost.
    plain_test = [sys.executable, "-B", "-S", "-c", "import test_pool; test_pool.test_finding()"]
    assert b"AssertionError" in subprocess.run(plain_test, capture_output=True).stderr
    assert "needs a new file" in run(command).stderr
    fix, last = re.search("with `(self.*?)` after `(.*?)`", ASYNCIO).groups()
    Path("pool.py").write_text(Path("pool.py").read_text().replace(last, f"{last}\n{' ' * 16}{fix}"))
    assert "1 passed" in run("pytest test_pool.py").stdout
    assert run(command.replace("test_pool", "test_none")).returncode == 0 and not Path("test_none.py").exists()


@pytest.mark.slow
def test_the_adapter_for_two_methods_and_the_table_of_ones_own():
    names = {"Pool": Pool, "SimpleNamespace": SimpleNamespace}
    exec(re.search(r"```python\n(def make.*?)```", ASYNCIO, re.DOTALL)[1], names)
    options = {"examples": 0, "seconds": 600}
    assert conform(names["make"], spec=load("contracts.pool").set(waiting=1), **options).holds
    assert conform(lambda _: asyncio.Lock(), spec="pool_spec.py", **options).holds


def test_the_log():
    Path("calls.jsonl").write_text(re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1])
    done = run(re.search(r"\$ (fencepost validate .*)", PAGE)[1])
    assert done.returncode == 0 and "1 call" in done.stdout, done


@pytest.mark.slow
def test_the_mailbox():
    result = conform("mailbox_code.py:make", spec="mailbox_spec.py")
    assert result.verdict == "violated" and len(result.trace.steps) == 3
    code = Path("mailbox_code.py")
    code.write_text(code.read_text().replace("if not", "while not"))
    result = conform("mailbox_code.py:make", spec="mailbox_spec.py", examples=20)
    assert result.holds and not result.unfired, result


@pytest.mark.parametrize(("letter", "verdict"), [("any text", "holds"), ("other", "violated")])
def test_a_log_of_the_mailbox(letter, verdict):
    put = {"operation": "put", "body": {"letter": "any text"}, "reply": "stored"}
    log = write(Path("log"), [{"call": 1, "operation": "take"}, put, {"call": 1, "reply": letter}])
    assert validate("mailbox_spec.py", log).verdict == verdict


@pytest.mark.slow
def test_one_machine_of_a_larger_spec():
    class Store:
        def __init__(self, fences):
            self.fences, self.token, self.count = fences, 0, 0

        async def call(self, operation, body):
            if self.fences and body["token"] < self.token:
                return "stale"
            if operation == "read":
                self.token = body["token"]
                return self.count
            self.count = body["count"]
            return "ok"

    options = {"spec": "classic.lease_lock", "machine": "store", "examples": 10}
    assert conform(lambda _: Store(fences=True), **options).holds
    assert conform(lambda _: Store(fences=False), **options).verdict == "violated"
