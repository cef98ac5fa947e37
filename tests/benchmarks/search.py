"""The two searches beside SPIN, musil, minicheck and the plain search: whole-process time, peak memory and ratios.

Usage: python tests/benchmarks/search.py [WORKLOAD ...]

It needs Linux, `spin` and `gcc`, and `pip install musil minicheck` on Python 3.12 or later. The Ray row runs in
a network namespace that has only loopback. A checker that is not installed is reported as missing.
"""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
OWN = HERE / "workloads.py"
SYMBOLIC_ONLY = ["symbolic"]
PEERS = ["spin", "musil", "minicheck"]
SAFETY_ONLY = "-w -O2 -DSAFETY -DNOREDUCE -DNOFAIR -DNOBOUNDCHECK -DNOCOMP -DMURMUR -DMEMLIM=8000"
LOOPBACK_ONLY = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
PLAIN = """
import sys
from checkers.core.loading import configure, load
from tests.checkers.plain_search import plain_check
result = plain_check(*configure([load(sys.argv[1])], sys.argv[2:]))
assert result.holds
print(result.states)
"""

# name: the spec, its sizes, the other checkers, and the peers' model with its size and SPIN's depth and hash bits
WORKLOADS = {
    "two-phase-6": ("classic.two_phase", ["managers=6"], ["plain"], None),
    "two-phase-8": ("classic.two_phase", ["managers=8"], PEERS, ("two_phase", 8, 100, 22)),
    "two-phase-9": ("classic.two_phase", ["managers=9"], ["spin", "symbolic"], ("two_phase", 9, 100, 24)),
    "two-phase-10": ("classic.two_phase", ["managers=10"], ["ray", "symbolic"], None),
    "two-phase-14": ("classic.two_phase", ["managers=14"], SYMBOLIC_ONLY, None),
    "symmetry-12": ("classic.two_phase", ["managers=12"], [], None),
    "counter": (f"{OWN}:counter", [], ["plain", "symbolic", *PEERS], ("counter", 100_000, 200_000, 18)),
    "wide-invariant": (f"{OWN}:wide_invariant", [], ["plain", "symbolic", *PEERS], ("wide_invariant", 8, 200_000, 18)),
    "liveness": (f"{OWN}:liveness", [], [], None),
    "deployment-2": ("checkpoint.deployment", [], ["symbolic"], None),
    "deployment-3": ("checkpoint.deployment", ["participants=3"], ["symbolic"], None),
    "deployment-4": ("checkpoint.deployment", ["participants=4"], SYMBOLIC_ONLY, None),
    "deployment-4x3": ("checkpoint.deployment", ["participants=4", "ids=3"], SYMBOLIC_ONLY, None),
    "recovery": ("checkpoint.recovery", [], ["symbolic"], None),
    "raft": ("classic.raft", [], ["symbolic"], None),
    "paxos": ("classic.paxos", ["ballots=3"], ["symbolic"], None),
}
# Times to set against each other, where the workloads differ or the peer does.
RATIOS = [
    (("deployment-4", "--symbolic"), ("deployment-3", "fencepost")),
    (("deployment-4x3", "--symbolic"), ("deployment-3", "fencepost")),
    (("two-phase-9", "--symbolic"), ("two-phase-9", "SPIN, search alone")),
    (("two-phase-14", "--symbolic"), ("two-phase-9", "SPIN, search alone")),
]


def measure(*command, cwd=None):
    """The output, seconds and peak bytes of a process: the middle one of three by time, unless it takes 20 s."""
    tries = [measure_once(command, cwd)]
    if tries[0][1] < 20:
        tries += [measure_once(command, cwd), measure_once(command, cwd)]
    return sorted(tries, key=lambda each: each[1])[len(tries) // 2]


def measure_once(command, cwd):
    start = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return output, time.perf_counter() - start, usage.ru_maxrss * 1024


def fencepost(name, spec, sizes, *options, prefix=()):
    settings = [word for size in sizes for word in ("--set", size)]
    reduction = [] if name.startswith("symmetry") else ["--no-reduce"]
    output, *cost = measure(
        *prefix, sys.executable, "-m", "checkers", "check", spec, *settings, *reduction, "--json", *options
    )
    return json.loads(output), *cost


def runs(name, spec, sizes, others, model):
    """For each checker: its name, the states that it counted, seconds and peak bytes."""
    if others is not SYMBOLIC_ONLY:
        result, *cost = fencepost(name, spec, sizes)
        yield "fencepost", result["states"], *cost
    for other in others:
        if other == "symbolic":
            result, *cost = fencepost(name, spec, sizes, "--symbolic")
            yield "--symbolic", result["states"], *cost
        elif not (other == "plain" or (shutil.which(other) if other == "spin" else importlib.util.find_spec(other))):
            print(f"| {name} | {other} | missing |")
        elif other == "spin":
            yield from spin(*model)
        elif other == "ray":
            result, *cost = fencepost(name, spec, sizes, "--ray", prefix=LOOPBACK_ONLY)
            split = " + ".join(f"{n:,}" for n in result["states_per_worker"])
            workers = [worker["peak_memory"] for worker in result["ray_workers"]]
            held = " + ".join(f"{peak / 1e6:,.0f}" for peak in workers)
            yield f"--ray, {split} states in workers of {held} MB", result["states"], cost[0], cost[1] + sum(workers)
        else:
            arguments = ["-c", PLAIN, spec, *sizes] if other == "plain" else [HERE / "peers.py", other, *model[:2]]
            output, *cost = measure(sys.executable, *arguments)
            yield other, int(output), *cost


def spin(workload, size, depth, hash_bits):
    from peers import promela

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.pml").write_text(promela(workload, size))
        _, compiling, _ = measure("sh", "-c", f"spin -a model.pml && gcc {SAFETY_ONLY} -o pan pan.c", cwd=folder)
        output, seconds, peak = measure("./pan", f"-m{depth}", f"-w{hash_bits}", cwd=folder)
    assert "errors: 0" in output and "max search depth too small" not in output
    states = int(re.search(r"(\d+) states, stored", output)[1])
    yield "SPIN, search alone", states, seconds, peak
    yield "SPIN, with compile", states, compiling + seconds, peak


def main():
    if unknown := set(sys.argv[1:]) - WORKLOADS.keys():
        sys.exit(f"unknown workload {min(unknown)}; there are {', '.join(WORKLOADS)}")
    print(
        "| Workload | Checker | States | Seconds | Peak MB | Time ÷ ours | Memory ÷ ours |",
        "|---|---|--:|--:|--:|--:|--:|",
        sep="\n",
    )
    times = {}
    for name in sys.argv[1:] or WORKLOADS:
        ours = None
        for checker, states, seconds, peak in runs(name, *WORKLOADS[name]):
            ours = ours or (states, seconds, peak)
            times[name, checker] = seconds
            ratios = f"{seconds / ours[1]:.2f} | {peak / ours[2]:.2f}"
            print(f"| {name} | {checker} | {states:,} | {seconds:.2f} | {peak / 1e6:,.0f} | {ratios} |", flush=True)
            if states != ours[0]:
                sys.exit(f"{checker} counted {states:,} states, and fencepost {ours[0]:,}")
    for one, other in RATIOS:
        if one in times and other in times:
            print(f"{' '.join(one)} takes {times[one] / times[other]:.2f} times as long as {' '.join(other)}")


if __name__ == "__main__":
    main()
