"""Independent jobs, as far as they need no Ray: several seeds, and a job's way to another machine."""

import json
import pickle
import shutil
import subprocess
import sys
from functools import partial
from operator import getitem
from types import ModuleType

import pytest
from attrs import evolve

from checkers import check, explore, load, load_all
from checkers.core.fingerprint import fingerprint
from checkers.core.parcel import Parcel
from checkers.core.workers import Jobs
from checkers.exploration import harness
from checkers.exploration.explorer import Explorer
from checkers.exploration.seeds import merged
from fsm import Always, FencepostError, Own, Row, Sometimes, System
from fsm.specification import as_spec
from tests.checkers.small import A, B, add, below, machine
from tests.checkers.terminal import fencepost

FORK = System(
    [machine("m", Row("count", Own, A, when=below(1), then=add), Row("on", Own, A, B))],
    [Always("sane", "", lambda w: w["m"].n < 2), Sometimes("counts", "", lambda w: w["m"].n == 1)],
)
SOURCE = """
import enum, functools, logging, re
import attrs, fsm
import jobs_helper

Phase = enum.Enum("Phase", {"LOW": 1})
NAMES, PATTERN = {"a", "b"}, re.compile("a+")
log = logging.getLogger("mine")

@attrs.frozen
class Count:
    n: int = attrs.field(default=0, converter=int)

    @property
    def room(self):
        return jobs_helper.LIMIT - self.n - self.spare()

    @staticmethod
    def spare():
        log.debug("asked")
        return getattr(jobs_helper, "SPARE") * 1

def under(bound, slack=0):
    return lambda s, e: s.room > slack and s.n < bound and bool(NAMES and PATTERN and Phase)

step = functools.partial(lambda by, s, e: Count(s.n + by), 1)

@fsm.spec()
def spec(top: int = 9):
    table = fsm.Table("c", Count(), [fsm.Row("up", fsm.Own, when=under(top), then=step)])
    return fsm.System([fsm.Instance("c", table)])
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "mine").mkdir()
    (folder / "jobs_helper.py").write_text("LIMIT, SPARE = 3, 0")
    (folder / "jobs_spec.py").write_text(SOURCE)
    yield folder / "jobs_spec.py"
    for name in "jobs_helper", "_fencepost_jobs_spec":
        sys.modules.pop(name, None)


def parcel_of(spec):
    return Parcel.of(partial(getitem, [spec]))


def test_a_spec_travels_with_its_modules_and_its_sizes(mine):
    parcel = parcel_of(load(str(mine)).set(top=2))
    shutil.rmtree(mine.parent)
    del sys.modules["jobs_helper"]
    spec = evolve(parcel, sources={k: v for k, v in parcel.sources.items() if "jobs_" in k}).open()(0)
    assert (spec.reference, check(spec).states) == (f"{mine}:spec", 3)


def test_a_copy_that_differs_is_refused(mine):
    parcel = parcel_of(load(str(mine)))
    with pytest.raises(FencepostError, match="its copy of fencepost differs"):
        evolve(parcel, version="other").open()
    sys.modules["jobs_helper"].SPARE = 1
    with pytest.raises(FencepostError, match="its copy of spec differs"):
        parcel.open()


def test_any_change_to_what_a_spec_can_reach_changes_its_fingerprint(mine):
    def digest(old="", new=""):
        mine.write_text(SOURCE.replace(old, new))
        return fingerprint(load(str(mine)).system)

    changes = [
        *[('"LOW": 1', '"LOW": 2'), ('"b"', '"c"'), ("a+", "a*"), ("=int", "=abs"), ("LIMIT -", "LIMIT +")],
        ("* 1", "* 2"),
        *[("slack=0", "slack=1"), ("= 9", "= 8"), ("by), 1", "by), 2"), ("n < bound", "n <= bound"), ("up", "on")],
    ]
    assert digest() == digest("log = ", "logging.getLogger('more')\nlog = ") == digest('"a", "b"', '"b", "a"')
    assert len({digest(), *(digest(*change) for change in changes)}) == 1 + len(changes)


@pytest.mark.slow
def test_every_built_in_spec_is_the_same_in_another_process():
    specs = [spec for group in ("checkpoint", "classic", "contracts") for spec in load_all(group)]
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).open()(-1).name)"
    parcel = pickle.dumps(Parcel.of(partial(getitem, specs)))
    assert subprocess.check_output([sys.executable, "-c", code], input=parcel).decode().strip() == specs[-1].name


def test_a_spec_that_workers_could_not_load_is_refused_before_ray_starts(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    in_a_script = evolve(load("classic.two_phase"), build=eval("lambda **_: S", {"__name__": "__main__", "S": FORK}))
    for subject in FORK, in_a_script:
        with pytest.raises(FencepostError, match="Ray workers cannot load"):
            explore(subject, ray="local")


@pytest.mark.parametrize("cores", [1, 2])
def test_seeds_add_up_on_any_number_of_cores(cores, monkeypatch):
    monkeypatch.setattr(harness, "cores", lambda: cores)
    status, out, _ = fencepost("explore", f"{__file__}:FORK", "--seed", 5, "--seeds", 2, "--examples", 1, "--json")
    result, steps = json.loads(out), sum(explore(FORK, seed=seed, examples=1).details["steps"] for seed in (5, 6))
    assert (status, result["seeds"], result["runs"], result["steps"]) == (0, [5, 6], 2, steps)
    with pytest.raises(FencepostError, match="`seeds` must be at least 1"):
        explore(FORK, seeds=0)


def test_the_lowest_seed_that_finds_a_violation_ends_the_sample():
    result = explore(evolve(FORK, properties=[Always("still", "", lambda w: w["m"].n < 1)]), seed=3, seeds=2)
    assert (result.verdict, result.details["seeds"], result.notes) == ("violated", [3], ("found by seed 3",))


def test_ctrl_c_between_seeds_is_inconclusive(monkeypatch):
    def result(jobs, number, whole=Jobs.result):
        jobs.interrupted = number > 0
        return whole(jobs, number)

    monkeypatch.setattr(Jobs, "result", result)
    result = explore(FORK, seeds=2, examples=1)
    assert (result.verdict, result.runs) == ("inconclusive", 1)


def test_what_one_seed_reached_is_reached_and_a_note_of_some_names_them():
    spec, full = as_spec(FORK), explore(FORK, examples=1)
    empty = evolve(Explorer(spec).result(), verdict="holds", notes=("not reached: goal counts", "warning: odd"))
    for first, second in (full, empty), (empty, full):
        result = merged(spec, {0: first, 1: second})
        assert (result["counts"].verdict, result.fired) == ("holds", full.fired)
        assert result.notes == (f"warning: odd (seed {int(first is full)})",)


@pytest.mark.slow
def test_a_seed_does_not_depend_on_the_modules_that_are_loaded(tmp_path, monkeypatch):
    runs = []
    monkeypatch.setattr(Explorer, "begin", lambda self, random: runs.append(random.random()))
    monkeypatch.setattr(Explorer, "advance", lambda self, random: None)
    explore(FORK)
    before, runs[:] = runs[:], []
    (module := ModuleType("constants")).__file__ = str(tmp_path / "constants.py")
    (tmp_path / "constants.py").write_text(str(list(range(1000, 1300))))
    monkeypatch.setitem(sys.modules, "constants", module)
    explore(FORK)
    assert runs == before
