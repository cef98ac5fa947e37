"""Measures `conform` on agents. Run from the checkout: python -m tests.benchmarks.agent [PART...]"""

import logging
import sys

from checkers import conform
from tests.benchmarks.conformance import timed
from tests.checkers.agent import plain_agent, reference

SPEC = "checkpoint.session"


def seeds(name, maker):
    runs = [timed(conform, maker(seed), spec=SPEC, seed=seed) for seed in range(20)]
    passed, slowest = sum(result.holds for result, _ in runs), max(seconds for _, seconds in runs)
    print(f"{name}: {passed} of 20 pass, slowest {slowest:.1f} s", flush=True)


def reference_agent():
    seeds("reference", lambda _: reference.make)


def plain():
    seeds("plain", lambda _: plain_agent.make)


def slow():
    seeds("plain, slow at each await", lambda seed: plain_agent.maker(slow=seed))


def mistakes():
    found = []
    for mistake in plain_agent.MISTAKES:
        result, seconds = timed(conform, plain_agent.maker(mistake), spec=SPEC)
        found += [(seconds, len(result.trace.steps))] if result.trace else []
        print(f"{mistake}: {result.verdict} at run {result.runs}, {seconds:.1f} s", flush=True)
    seconds, steps = map(max, zip(*found, strict=True))
    print(f"{len(found)} of {len(plain_agent.MISTAKES)} found, in at most {steps} steps and {seconds:.1f} s")


if __name__ == "__main__":
    logging.disable()
    for part in (reference_agent, plain, slow, mistakes):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
