"""How often sampling finds a built-in fault.

python tests/benchmarks/exploration.py [SEEDS [NAME...]]    `explore`, on each safety fault
python tests/benchmarks/exploration.py plain [SEEDS]        `CheckpointMachine`, on three faults
"""

import re
import sys
import time

import hypothesis
from hypothesis.stateful import run_state_machine_as_test

from checkers import load
from checkers.checkpoint.stateful import CheckpointMachine
from checkers.core.loading import GROUPS, load_all
from checkers.exploration import explore
from fsm import Always, AlwaysStep, Machine
from fsm.properties import DEADLOCK

PLAIN_FAULTS = ("prepare-reports-open-phase", "expiry-stays-closed", "late-reply-runs-on")
RULE_CALL = re.compile(r"state\.(?:prepare|expire_lease|reopen_admission|start_rollout|deliver_late_reply)\(.*")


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


def falsify(fault, seed, **settings):
    """The message and the rule calls of the plain harness's falsifying example, or None if it finds none."""
    apply = load("checkpoint.deployment").fault(fault).apply

    @hypothesis.seed(seed)
    class Faulty(CheckpointMachine):
        participant = Machine(apply(CheckpointMachine.participant.table))
        session = Machine(apply(CheckpointMachine.session.table))

    try:
        # With a database, each seed would only replay what the one before it found.
        run_state_machine_as_test(
            Faulty, settings=hypothesis.settings(Faulty.TestCase.settings, database=None, **settings)
        )
    except AssertionError as error:
        return str(error), RULE_CALL.findall("\n".join(error.__notes__))
    return None


def plain(seeds="20"):
    for fault in PLAIN_FAULTS:
        calls, seconds = [], []
        for seed in range(int(seeds)):
            start = time.process_time()
            if found := falsify(fault, seed):
                calls.append(len(found[1]))
            seconds.append(time.process_time() - start)
        print(f"{fault}  {len(calls)}/{seeds}  rule calls {calls}  {min(seconds):.1f} to {max(seconds):.1f} s")


if __name__ == "__main__":
    plain(*sys.argv[2:]) if sys.argv[1:2] == ["plain"] else main(*sys.argv[1:])
