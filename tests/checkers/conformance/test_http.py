import asyncio
import contextlib
import signal
import socket
import subprocess
import sys
import threading
import time

import pytest
import uvicorn

from checkers.checkpoint.participant.watched import Watched
from checkers.conformance import conform, rerun
from fsm import FencepostError
from specs.checkpoint.reference import adapter
from specs.checkpoint.reference.http import control_app
from tests.checkers.conformance import whole
from tests.checkers.conformance.plain import Plane

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("FENCEPOST_TOKEN", "secret")


@contextlib.contextmanager
def served(plane):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(uvicorn.Config(control_app(plane, "secret", later_codes=True), log_level="error"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def test_the_reference_passes_and_is_left_idle():
    reference = adapter.make(600, None)
    with served(reference) as url:
        result = conform(url, examples=20, seconds=60)
    assert result.holds, result
    assert {"participant: lease expires", "participant: commit succeeds"} <= set(result.fired)
    assert asyncio.run(reference.call("status"))["phase"] == "idle"


@pytest.mark.parametrize("bug", ["resume-does-not-fence", "lease-shrinks", "lease-never-expires"])
def test_a_faulty_server_is_caught_and_left_idle(bug, tmp_path):
    with served(plane := Plane(600, bug=bug)) as url:
        result = conform(url, seconds=60, patience=5)
        assert result.verdict == "violated" and plane.phase == "idle"
        result.trace.save(tmp_path / "t.json")
        assert rerun(tmp_path / "t.json", url).verdict == "violated"
        with pytest.raises(FencepostError, match="does not name its target"):
            rerun(tmp_path / "t.json")


def test_a_server_that_must_not_be_tested_is_left_alone(monkeypatch):
    with served(plane := Plane(600)) as url:
        with pytest.raises(FencepostError, match="would destroy"):
            conform(url, operations="prepare,resume,status,retire")
        plane.phase, plane.active = "prepared", "theirs"
        with pytest.raises(FencepostError, match="must be idle"):
            conform(url)
        monkeypatch.setenv("FENCEPOST_TOKEN", "wrong")
        with pytest.raises(FencepostError, match="FENCEPOST_TOKEN"):
            conform(url)
    assert (plane.active, list(plane.fence)) == ("theirs", [])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_resumes_what_was_opened(number):
    plane = Plane(600)
    plane.ready = False  # so that a prepare stays open
    with served(plane) as url:
        command = [sys.executable, "-m", "checkers", "conform", url]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            while process.poll() is None and not (len(plane.fence) > 1 and plane.phase == "preparing"):
                time.sleep(0.005)
            process.send_signal(number)
            assert "interrupted" in process.communicate()[0]
    assert (process.returncode, plane.phase) == (3, "idle")


def test_an_app_that_exists_already():
    assert conform(control_app(Plane(600), "secret"), examples=10, seconds=60).holds
    assert conform(control_app(Plane(600, bug="conflict-fences"), "secret"), seconds=60).verdict == "violated"


@pytest.mark.parametrize("bug", [None, "race"])
def test_an_app_made_afresh_on_the_virtual_clock(bug):
    def make(grace, pause):
        app = control_app(plane := Plane(grace, pause, bug), "secret")
        app.state.set_ready = plane.set_ready
        return app

    result = conform(make, operations="prepare,resume,status", examples=20, seconds=60)
    assert result.verdict == ("violated" if bug else "holds"), result


def test_a_missing_extra_gets_one_line_with_the_install_command():
    code = "import sys; sys.modules['httpx'] = None; from checkers.cli import main; main()"
    with socket.create_server(("127.0.0.1", 0)) as ours:
        command = [sys.executable, "-c", code, "conform", f"http://127.0.0.1:{ours.getsockname()[1]}"]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert ended.returncode == 2
    assert ended.stderr == 'fencepost: HTTP needs httpx, which is not installed: pip install ".[http]"\n'


@pytest.mark.parametrize("bug", ["prepare-does-not-close", "manifest-has-old-id"])
def test_admission_and_the_manifest_are_compared(bug):
    app = control_app(whole.Plane(600, None, Watched(lambda _: None, set()), bug), "secret")
    assert "the nearest of these differs in" in str(conform(app, seconds=60))


def test_a_server_that_is_slow_to_close_is_not_accused():
    participant = Watched(lambda _: None, set())

    async def slowly(usual=participant.close_admission):
        await asyncio.sleep(6)
        await usual()

    participant.close_admission = slowly
    result = conform(control_app(whole.Plane(600, None, participant), "secret"), seconds=2)
    assert result.runs and result.verdict != "violated", result


@pytest.mark.parametrize(
    ("gap", "bug", "verdict"),
    [("abort-is-final", None, "violated"), ("abort-is-final", "conflict-fences", "holds")]
    + [(gap, None, "inconclusive") for gap in ("failed-restore-marks-nothing", "ended-id-changes-nothing")],
)
def test_a_running_server_is_steered_as_far_as_is_safe(gap, bug, verdict):
    with served(plane := Plane(600, bug=bug)) as url:
        assert conform(url, fix=[gap]).verdict == verdict and plane.phase == "idle"
