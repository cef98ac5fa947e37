"""How often `explore` finds each built-in safety fault: python tests/benchmarks/exploration.py [SEEDS [NAME...]]."""

import sys
import time

from checkers.core.loading import GROUPS, load_all
from checkers.exploration import explore
from fsm import Always, AlwaysStep
from fsm.properties import DEADLOCK


def safety_faults():
    for spec in [spec for group in GROUPS for spec in load_all(group)]:
        safety = [DEADLOCK, *(claim.name for claim in spec.system.properties if isinstance(claim, Always | AlwaysStep))]
        yield from ((spec, fault) for fault in spec.faults if fault.breaks in safety)


def main(seeds="1", *names):
    found = tried = 0
    for spec, fault in safety_faults():
        if not names or any(name in f"{spec.name}:{fault.name}" for name in names):
            start = time.process_time()
            results = [explore(spec.with_fault(fault.name), seed=seed) for seed in range(int(seeds))]
            hits = [result for result in results if result.verdict == "violated"]
            found, tried = found + len(hits), tried + len(results)
            runs, steps = [result.runs for result in hits], [len(result.trace.steps) for result in hits]
            seconds = (time.process_time() - start) / len(results)
            print(
                f"{spec.name}:{fault.name}  {len(hits)}/{seeds}  runs {runs}  steps {steps}  {seconds:.1f} s",
                flush=True,
            )
    print(f"found {found} of {tried}")


if __name__ == "__main__":
    main(*sys.argv[1:])
