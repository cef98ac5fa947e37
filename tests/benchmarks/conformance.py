"""Measures `conform` and `validate`. Run from the checkout: python -m tests.benchmarks.conformance [PART...]"""

import resource
import sys
import tempfile
import time
from pathlib import Path

from checkers.conformance import conform, validate
from specs.checkpoint.reference import adapter
from tests.checkers.conformance import contract_cases, logs, plain, releases, whole


def timed(work, *arguments, **options):
    began = time.process_time()
    return work(*arguments, **options), time.process_time() - began


def log():
    with tempfile.TemporaryDirectory() as folder:
        for lines in (10_000, 1_000_000):
            path = logs.write(Path(folder, "log"), [logs.HEADER], logs.checkpoints(lines // 10))
            result, seconds = timed(validate, "checkpoint.participant", path)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
            print(f"{lines:,} lines: {result.verdict} in {seconds:.1f} s, peak {peak} MB", flush=True)


def seeds(name, make):
    runs = [timed(conform, make, seed=seed) for seed in range(20)]
    found = [len(result.trace.steps) for result, _ in runs if result.trace]
    passed, slowest = sum(result.holds for result, _ in runs), max(seconds for _, seconds in runs)
    print(f"{name}: {passed} pass, {len(found)} fail (steps {set(found)}), slowest {slowest:.1f} s", flush=True)


def correct():
    seeds("reference", adapter.make)
    seeds("whole", whole.make)
    seeds("plain", plain.maker())


def race():
    seeds("race, pause used", plain.maker("race"))
    seeds("race, pause ignored", plain.maker("race", pauses=False))


def bugs():
    for code in whole, plain:
        runs = {bug: timed(conform, code.maker(bug)) for bug in code.BUGS}
        found = {bug: seconds for bug, (result, seconds) in runs.items() if result.trace}
        tally = f"{len(found)} of {len(runs)} found, slowest {max(found.values()):.1f} s"
        print(f"{code.__name__}: {tally}, missed {sorted(runs.keys() - found.keys())}", flush=True)


def published():
    """Whole processes, by the wall clock. `--keep-going` uses all of its time, so it gets 4 s."""
    with tempfile.TemporaryDirectory() as folder:
        for package, broken, _, make, spec, options, step in releases.BUGS:
            release, steps, times = releases.installed(Path(folder), package, broken), [], []
            options = [*options, *["--seconds", "4"] * ("--keep-going" in options)]
            for seed in range(20):
                began = time.perf_counter()
                result = releases.conform(release, make, spec, "--seed", str(seed), *options)
                times.append(time.perf_counter() - began)
                steps.append(releases.steps_to_hang(result, step))
            print(f"{release.name}: {sum(map(bool, steps))} found, steps {set(steps)}, {max(times):.1f} s", flush=True)


def contracts():
    for case in "lock", "semaphore", "pool", "queue", "event", "read-write lock", "bucket":
        passed = sum(contract_cases.held(case, seed=seed).holds for seed in range(20))
        print(f"{case}: {passed} pass", flush=True)


def mistakes():
    runs = [timed(contract_cases.held, *mistake) for mistake in contract_cases.MISTAKES]
    found, slowest = [len(result.trace.steps) for result, _ in runs if result.trace], max(each for _, each in runs)
    print(f"{len(found)} of {len(runs)} mistakes found, at most {max(found)} steps, slowest {slowest:.1f} s")


if __name__ == "__main__":
    for part in (log, correct, race, bugs, published, contracts, mistakes):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
