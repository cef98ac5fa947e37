"""Measures `conform` on controllers. Run from the checkout: python -m tests.benchmarks.controller [PART...]"""

import sys
import time

from checkers import conform, load
from tests.checkers.conformance import output_cases, plain_controller


def timed(make, **options):
    began = time.process_time()
    return conform(make, spec="checkpoint.controller", **options), time.process_time() - began


def seeds(name, make):
    runs = [timed(make, seed=seed) for seed in range(20)]
    passed, slowest = sum(result.holds for result, _ in runs), max(seconds for _, seconds in runs)
    rows = min(len(result.fired) for result, _ in runs)
    print(f"{name}: {passed} of 20 pass, {rows} rows at least, slowest {slowest:.1f} s", flush=True)


def plain():
    seeds("plain", plain_controller.maker())


def reference():
    seeds("reference", output_cases.reference())


def styles():
    for style in plain_controller.STYLES:
        result, seconds = timed(plain_controller.maker(style=style))
        print(f"{style}: {result.verdict} in {result.runs} runs, {len(result.fired)} rows, {seconds:.1f} s", flush=True)


def planted(makes):
    missed, slowest = [], 0.0
    for bug, make in makes.items():
        result, seconds = timed(make)
        print(f"{bug}: {result.verdict} at run {result.runs}, {seconds:.1f} s", flush=True)
        missed, slowest = missed + [bug] * (result.verdict != "violated"), max(slowest, seconds)
    total = len(makes)
    print(f"{total - len(missed)} of {total} found, slowest {slowest:.1f} s; missed: {', '.join(missed) or 'none'}")


def bugs():
    planted({bug: plain_controller.maker(bug) for bug in plain_controller.BUGS})


def faults():
    planted({fault.name: output_cases.reference(fault) for fault in load("checkpoint.controller").faults})


if __name__ == "__main__":
    parts = {part.__name__: part for part in (plain, reference, styles, bugs, faults)}
    for name in sys.argv[1:] or parts:
        parts[name]()
