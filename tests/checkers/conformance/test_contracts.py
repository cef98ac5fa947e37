"""The ready-made contracts, against plain implementations, their mistakes and asyncio's own."""

import asyncio
import itertools
import runpy
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import pytest

from checkers import check, conform, load
from checkers.conformance import harness
from checkers.conformance.positions import Undecidable
from checkers.conformance.writing import write_test
from checkers.core.loading import load_all
from fsm import FencepostError
from tests.checkers.conformance.contract_cases import CASES, MISTAKES, held, make, spec_of
from tests.checkers.conformance.primitives import Bucket, Pool

OPTIONS = {"examples": 0, "seconds": 600}
QUICK = [("lock", "swallows a cancellation"), ("pool in blocks", "yields before it gives back")]


@pytest.fixture
def few_small_runs(monkeypatch):
    """As many as the default `seconds` allow on a slow machine, whatever this one is."""
    monkeypatch.setattr(harness, "MAX_SMALL_RUNS", 300)


@pytest.mark.slow
@pytest.mark.usefixtures("few_small_runs")
@pytest.mark.parametrize("case", CASES)
def test_a_correct_implementation_passes(case):
    result = held(case, examples=20, seconds=600)
    assert result.holds, result


@pytest.mark.usefixtures("few_small_runs")
@pytest.mark.parametrize(
    ("case", "bug"), [pytest.param(*m, marks=[pytest.mark.slow] * (m not in QUICK)) for m in MISTAKES]
)
def test_a_mistake_is_found_and_its_test_fails_until_it_is_mended(case, bug, tmp_path, monkeypatch):
    result = held(case, bug, **OPTIONS)
    assert result.verdict == "violated" and len(result.trace.steps) <= 6 + spec_of(case).sizes.get("size", 2), result
    monkeypatch.setenv("CASE", case)
    monkeypatch.setenv("BUG", bug)
    monkeypatch.setattr(sys, "path", list(sys.path))
    write_test(result.trace, f"{make.__module__}:make", tmp_path / "test_it.py")
    written = runpy.run_path(str(tmp_path / "test_it.py"))["test_finding"]
    with pytest.raises(AssertionError):
        written()
    monkeypatch.delenv("BUG")
    written()


@pytest.mark.slow
def test_no_test_is_written_that_would_pass_on_the_bug(tmp_path, monkeypatch):
    """This one shows only in how long an earlier call had waited."""
    monkeypatch.setenv("CASE", "ticking bucket")
    monkeypatch.setenv("BUG", "refills too fast")
    result = held("ticking bucket", "refills too fast", **OPTIONS)
    with pytest.raises(Undecidable, match="a way that the spec allows"):
        write_test(result.trace, f"{make.__module__}:make", tmp_path / "test_it.py")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("spec", load_all("contracts"), ids=lambda spec: spec.name)
def test_a_contract_holds_with_each_of_its_options(spec):
    switches = [name for name, value in spec.sizes.items() if isinstance(value, bool)]
    for values in itertools.product([False, True], repeat=len(switches)):
        more = {"largest": 2} if "largest" in spec.sizes else {}
        assert check(spec.set(**dict(zip(switches, values, strict=True)), **more, waiting=2)).holds


@pytest.mark.parametrize(
    "sizes", [{"size": 0}, {"seconds": 0.0}, {"seconds": float("nan")}, {"largest": 3}, {"size": 5, "window": True}]
)
def test_a_size_that_makes_no_sense_is_refused(sizes):
    with pytest.raises(FencepostError, match=next(iter(sizes))):
        check(load("contracts.rate_limiter").set(**sizes))


@pytest.mark.parametrize(
    ("made", "message"),
    [
        (SimpleNamespace(acquire=lambda key: None, release=lambda: None), r"calls acquire\(\), which does not fit"),
        (SimpleNamespace(acquire=Pool().acquire), "nor release"),
        (SimpleNamespace(acquire=lambda: 1), "has no release, and it gives a int"),
    ],
)
def test_methods_that_do_not_fit_are_refused_and_not_accused(made, message):
    with pytest.raises(FencepostError, match=message):
        conform(lambda _: made, spec="contracts.lock")


def test_a_limit_that_is_never_reached_is_no_pass(monkeypatch):
    monkeypatch.setattr(harness, "MAX_SMALL_RUNS", 0)
    result = conform(lambda _: asyncio.Semaphore(9999), spec=load("contracts.semaphore").set(size=1000), **OPTIONS)
    assert result.verdict == "inconclusive" and "do not make one wait" in str(result), result


@pytest.mark.slow
def test_lateness_does_not_add_up_to_hide_a_slow_limiter():
    def make(_):
        turn = asyncio.Lock()

        async def acquire():
            await turn.acquire()
            asyncio.get_running_loop().call_later(0.3, turn.release)

        return SimpleNamespace(acquire=acquire)

    spec = load("contracts.rate_limiter").set(size=1, waiting=1)
    result = conform(make, spec=spec.set(seconds=0.1), **OPTIONS)
    assert result.verdict == "violated" and "each time, a timed row could be 0.025 s late" in result.notes, result
    assert conform(make, spec=spec.set(seconds=0.3), **OPTIONS).holds


def test_a_limiter_for_async_with_is_entered(monkeypatch):
    class Entered(Bucket):
        __aenter__ = Bucket.acquire

        async def __aexit__(self, *_): ...

    def make(_):
        limiter = Entered()
        return SimpleNamespace(acquire=lambda: limiter)

    monkeypatch.setattr(harness, "MAX_SMALL_RUNS", 0)
    assert conform(make, spec=load("contracts.rate_limiter").set(waiting=1), **OPTIONS).holds


def test_code_that_kept_a_real_clock_is_refused_and_not_accused():
    async def acquire(clock=time.monotonic):
        start = clock()
        while clock() < start + 1000:
            await asyncio.sleep(1)

    with pytest.raises(FencepostError, match=r"test_contracts.py:\d+ reads a real clock"):
        conform(lambda _: SimpleNamespace(acquire=acquire), spec="contracts.rate_limiter")


@pytest.mark.slow
def test_written_tests_do_not_share_modules_of_the_same_name(tmp_path):
    for name in "mended", "broken":
        (folder := tmp_path / name).mkdir()
        (folder / "limit.py").write_text("SIZE = 2\n")
        (folder / "adapter.py").write_text("import asyncio, limit\nmake = lambda _: asyncio.Semaphore(limit.SIZE)\n")
        command = f"-Bm checkers conform adapter.py --spec contracts.lock --pytest test_{name}.py".split()
        assert subprocess.run([sys.executable, *command], cwd=folder, capture_output=True).returncode == 1
    (tmp_path / "mended/limit.py").write_text("SIZE = 1\n")
    done = subprocess.run([sys.executable, "-Bm", "pytest", "mended", "broken"], cwd=tmp_path, capture_output=True)
    assert b"1 failed, 1 passed" in done.stdout and b"FAILED broken" in done.stdout


class OwnedLock(asyncio.Lock):
    async def acquire(self):
        await super().acquire()
        self.owner = asyncio.current_task()

    def release(self):
        if self.owner is not asyncio.current_task():
            raise RuntimeError("it is another task's")
        super().release()


@pytest.mark.slow
def test_a_lock_with_an_owner_is_held_in_blocks():
    spec = load("contracts.lock").set(waiting=1)
    assert harness.OWNED in conform(lambda _: OwnedLock(), spec=spec).notes

    def in_blocks(_):
        lock = OwnedLock()
        return SimpleNamespace(acquire=lambda: lock)

    assert conform(in_blocks, spec=spec, cancel=True, **OPTIONS).holds


def test_a_failure_that_does_not_recur_is_not_shown_as_a_finding(monkeypatch):
    monkeypatch.setattr(harness, "MAX_SMALL_RUNS", 0)
    bugs = iter(["", "", "leaves a lent item free"])
    result = conform(lambda _: Pool(next(bugs, ""), 1), spec="contracts.lock", **OPTIONS)
    assert result.verdict == "inconclusive" and "20 replays did not" in str(result), result


def test_the_verdict_says_that_threads_may_keep_a_run_from_repeating(monkeypatch):
    monkeypatch.setattr(harness, "MAX_SMALL_RUNS", 0)

    class Threaded(Pool):
        def release(self):
            super().release()
            thread = threading.Thread(target=asyncio.get_running_loop().call_soon_threadsafe, args=[self.wake])
            thread.start()
            thread.join()

    for kind in Threaded, Pool:
        result = conform(lambda _, kind=kind: kind(size=1), spec="contracts.lock", **OPTIONS)
        assert result.holds and (harness.THREADED in result.notes) == (kind is Threaded), result


@pytest.mark.slow
@pytest.mark.parametrize("files", [["contracts/mine.py"], ["contracts/lock.py"], ["contracts.py"]])
def test_a_users_own_contracts_are_not_hidden(tmp_path, files):
    for file in files:
        (tmp_path / "specs" / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "specs" / file).write_text("MINE = True\n")
    theirs = f"from specs.{files[0].removesuffix('.py').replace('/', '.')} import MINE"
    ours = "import checkers; assert checkers.load('contracts.semaphore').system"
    for program in f"{theirs}; {ours}", f"{ours}; {theirs}":
        subprocess.run([sys.executable, "-B", "-c", program], cwd=tmp_path, check=True)
