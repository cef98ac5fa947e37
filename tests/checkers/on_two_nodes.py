"""Tests on a cluster of two nodes. Only `test_cluster.py` may run them: it gives them namespaces of their own."""

import ctypes
import json
import os
import signal
import socket
import subprocess
from functools import partial
from pathlib import Path

import psutil
import pytest
import ray
from ray import cluster_utils

from checkers import check, explore, load, mutate
from checkers.core.workers import Jobs
from checkers.search.cluster import Cluster
from tests.checkers import comparing
from tests.checkers.oracle import Oracle
from tests.checkers.random_models import model_system
from tests.checkers.random_systems import random_system
from tests.checkers.terminal import fencepost
from tests.checkers.test_liveness import FLICKER, Weak, graph

TWO_PHASE = (Path(__file__).parents[2] / "specs/classic/two_phase.py").read_text()
CLONE_NEWNS = 0x20000


@pytest.fixture(scope="module", autouse=True)
def nodes():
    assert [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup] == ["lo"]
    cluster = cluster_utils.Cluster()
    node = {"num_cpus": 1, "object_store_memory": 80 << 20, "node_ip_address": "127.0.0.1", "include_dashboard": False}
    try:
        ids = {cluster.add_node(**node).node_id for _ in range(2)}
        ray.init(cluster.address, _node_ip_address="127.0.0.1")
        assert ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0  # the nodes do not see what is mounted from now on
        yield ids
    finally:
        ray.shutdown()
        cluster.shutdown()


@pytest.fixture
def mine(tmp_path):
    """A spec in two files, which the nodes do not have."""
    subprocess.run(["mount", "-t", "tmpfs", "none", tmp_path], check=True)
    (tmp_path / f"{tmp_path.name}.py").write_text(TWO_PHASE)
    (file := tmp_path / "mine.py").write_text(f"from {tmp_path.name} import spec\n")
    yield file
    subprocess.run(["umount", tmp_path], check=True)


def both_ways(*line):
    """What Ray adds to the JSON of each result. All else must be as it is without."""
    (status, alone, _), (ray_status, spread, errors) = (fencepost(*line, "--json", *on) for on in ([], ["--ray=auto"]))
    assert status == ray_status, errors
    alone, spread = (each if isinstance(each, list) else [each] for each in map(json.loads, (alone, spread)))
    added = []
    for ours, theirs in zip(alone, spread, strict=True):
        added.append({key: theirs.pop(key) for key in theirs.keys() - ours.keys()})
        added[-1]["notes"] = theirs["notes"][len(ours["notes"]) :]
        del theirs["notes"][len(ours["notes"]) :]
        assert theirs == ours
    return status, spread, added


def nodes_of(*details):
    workers = [worker for each in details for worker in each["ray_workers"]]
    assert all(2**24 < worker["peak_memory"] < 2**31 for worker in workers)
    return {worker["node"] for worker in workers}


def test_one_search_splits_its_states_over_the_nodes(nodes, mine):
    line = "check", mine, "--set", "managers=5", "--no-reduce", "--json", "--ray=auto"
    result = json.loads(fencepost(*line)[1])
    assert (result["verdict"], result["states"], sum(result["states_per_worker"])) == ("holds", 8832, 8832)
    assert all(0.4 < count / 8832 < 0.6 for count in result["states_per_worker"])
    assert nodes_of(result) == nodes and "2 Ray workers on 2 nodes peaked" in str(result["notes"])


@pytest.mark.parametrize(
    "make",
    [
        partial(random_system, 3, ballast=70),
        lambda: load("classic.two_phase").with_fault("commits-early"),
        partial(graph, FLICKER, {0}, {2}, [(Weak, {0, 1})]),
    ],
    ids=["wide states", "symmetry and a fault", "liveness"],
)
def test_a_split_search_agrees(make):
    alone, spread = (
        [r.states, r.depth, *((o.verdict, o.trace and len(o.trace.steps)) for o in r.properties)]
        for r in (check(make()), check(make(), ray="auto"))
    )
    assert alone == spread


def test_it_agrees_on_a_model_with_several_starts_and_a_constraint(monkeypatch):
    oracle = Oracle(system := model_system(14), 200)
    monkeypatch.setattr(comparing, "check", partial(check, ray="auto"))
    assert len(oracle.first) > 1 and len(oracle.within) < len(oracle.states)
    assert len([*comparing.liveness(oracle)]) == 4
    assert check(system, only="goal", ray="auto").states == check(system, only="goal").states


def test_a_lost_shard_is_inconclusive(monkeypatch):
    close_level = Cluster.close_level

    def lose_then_close(self):
        if sum(self.counts) > 500:
            ray.kill(self.shards[1])
        return close_level(self)

    monkeypatch.setattr(Cluster, "close_level", lose_then_close)
    result = check(load("classic.two_phase").set(managers=5), reduce=False, ray="auto")
    assert result.verdict == "inconclusive" and result.notes[0].startswith("cut short: a Ray worker was lost")
    assert len(result.details["ray_workers"]) == 1


def test_the_specs_of_a_group_are_jobs_each_with_its_own_limit(nodes, tmp_path):
    only = "--only", "consistent", "--only", "atomic", "--only", "is-a-lock", "--only", "no-lost-update"
    line = "check", "classic", *only, "--fault", "commits-early", "--max-states", 100, "--trace", tmp_path / "t.json"
    status, results, added = both_ways(*line)
    assert status == 1 and {result["verdict"] for result in results} == {"holds", "violated", "inconclusive"}
    assert nodes_of(*added) == nodes
    for result, more in zip(results, added, strict=True):
        assert more["states_per_worker"] == [result["states"]]
        assert [note.partition(" peaked")[0] for note in more["notes"]] == ["the Ray worker's memory"]
    assert fencepost("replay", tmp_path / "t.json")[0] == 1


def test_seeds_are_jobs_on_nodes_that_lack_the_spec(nodes, mine):
    assert not ray.get(ray.remote(os.path.exists).remote(mine))
    status, [result], [added] = both_ways("explore", mine, "--seeds", 4, "--examples", 2)
    assert (status, result["runs"], nodes_of(added), len(added["notes"])) == (0, 8, nodes, 1)


def test_mutants_are_jobs_and_a_killed_worker_changes_no_score(nodes, mine, monkeypatch):
    spec, result, killed = load(str(mine)).set(managers=2), Jobs.result, []

    def kill_the_first_to_answer(jobs, number):
        fate = result(jobs, number)
        if not killed:
            killed.append(jobs.report([number])[1]["ray_workers"][0]["pid"])
            os.kill(killed[0], signal.SIGKILL)
        return fate

    alone = mutate(spec)
    monkeypatch.setattr(Jobs, "result", kill_the_first_to_answer)
    score = mutate(spec, ray="auto")
    assert killed and score == alone and score.caught and score.survivors
    assert nodes_of(score.to_json()) == nodes and "on 2 nodes peaked" in str(score)


@pytest.mark.parametrize(
    ("on_a_worker", "why"),
    [
        ("os.kill(os.getpid(), 9)", "it was lost (WorkerCrashedError)"),
        ("spec = attrs.evolve(spec, faults=[attrs.evolve(spec.faults[0], edits=[])])", "differs from the caller's"),
    ],
)
def test_what_a_worker_cannot_do_is_done_by_the_caller(mine, on_a_worker, why, caplog):
    mine.write_text(f"{mine.read_text()}import attrs, os\nif 'FENCEPOST_JOBS' in os.environ: {on_a_worker}")
    result = explore(load(str(mine)).with_fault("commits-early"), ray="auto")
    assert (result.verdict, result.details["ray_workers"]) == ("violated", [])
    assert result.notes[-1].endswith(why) and why in caplog.text


def test_ctrl_c_leaves_a_group_inconclusive(monkeypatch):
    monkeypatch.setattr(Jobs, "result", lambda *_: signal.raise_signal(signal.SIGINT))
    status, out, _ = fencepost("check", "classic", "--json", "--ray=auto")
    assert status == 3 and {(each["verdict"], *each["states_per_worker"]) for each in json.loads(out)} == {
        ("inconclusive", 0)
    }
