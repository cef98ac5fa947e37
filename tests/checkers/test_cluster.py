"""The search on Ray. Ray probes outside addresses when it starts, so each test runs where there is only loopback."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import pytest

from checkers import check, load
from fsm import FencepostError

ROOT = Path(__file__).parents[2]


def isolated(*command):
    if not importlib.util.find_spec("ray"):
        pytest.skip("needs the ray extra")
    script = 'ip link set lo up && exec "$@"'
    namespace = ["unshare", "--net", "--map-root-user", "sh", "-c", script, "sh"]
    return subprocess.run(
        [*namespace, sys.executable, *map(str, command)], capture_output=True, text=True, cwd=ROOT, timeout=300
    )


@pytest.mark.slow
def test_a_users_own_file_gets_the_same_answers_on_two_workers(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text((ROOT / "specs/classic/two_phase.py").read_text())
    for options, spec in (
        ([], load(str(file))),
        (["--fault", "commits-early"], load(str(file)).with_fault("commits-early")),
    ):
        done = isolated(
            "-m", "checkers", "check", file, "--set", "managers=6", "--no-reduce", "--json", *options, "--ray"
        )
        spread, alone = json.loads(done.stdout), check(spec.set(managers=6), reduce=False).to_json()
        assert [spread[key] for key in ("verdict", "states", "depth", "properties")] == [
            alone[key] for key in ("verdict", "states", "depth", "properties")
        ]
        assert len(spread["trace"] or ()) == len(alone["trace"] or ())
        assert sum(spread["states_per_worker"]) == alone["states"]
        assert all(0.4 < count / alone["states"] < 0.6 for count in spread["states_per_worker"])


WIDE_SYMMETRIC_AND_LIVE = """
import ray
from checkers import check, load
from tests.checkers.random_systems import random_system
from tests.checkers.test_liveness import FLICKER, Weak, graph

ray.init(include_dashboard=False, _node_ip_address="127.0.0.1")
for spec in (random_system(3, ballast=70), load("classic.two_phase"), graph(FLICKER, {0}, {2}, [(Weak, {0, 1})])):
    results = check(spec), check(spec, ray="auto")
    alone, spread = ([r.states, *((o.verdict, o.trace and len(o.trace.steps)) for o in r.properties)] for r in results)
    print(alone == spread)
"""

LOSE_A_WORKER = """
import ray
from checkers import check, load
from checkers.search.cluster import Cluster

close_level = Cluster.close_level

def close_then_lose(self):
    if sum(self.counts) > 500:
        ray.kill(self.shards[1])
    return close_level(self)

Cluster.close_level = close_then_lose
result = check(load("classic.two_phase").set(managers=5), reduce=False, ray="local")
print(result.verdict, *result.notes)
"""


@pytest.mark.slow
def test_wide_states_symmetry_and_liveness_on_a_running_cluster(monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    done = isolated("-c", WIDE_SYMMETRIC_AND_LIVE)
    assert done.stdout.split() == ["True"] * 3, done.stderr


@pytest.mark.slow
def test_a_lost_worker_is_inconclusive():
    done = isolated("-c", LOSE_A_WORKER)
    assert done.stdout.startswith("inconclusive cut short: a Ray worker was lost"), done.stderr


def test_without_the_extra_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(FencepostError, match=r'pip install "\.\[ray\]"'):
        check(load("classic.two_phase"), ray="local")
