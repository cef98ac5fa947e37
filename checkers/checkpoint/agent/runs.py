"""The scripts: each disturbance at each point of an episode, and random ones. A step with no occasion is skipped."""

import random
from collections.abc import Iterator, Sequence
from typing import Final

from attrs import evolve

from checkers.checkpoint.agent.binding import SKIP
from checkers.conformance.script import Action, Script, send

RUN, DUPLICATE, CANCEL, ANSWER, FAIL = map(send, ["run", "duplicate", "cancel", "answer", "fail"])
PREPARE, RESUME, REOPEN, COMMIT, RESTORE, RETIRE = map(
    send, ["prepare", "resume", "reopen", "commit", "restore", "retire"]
)
COMMIT_OWN, COMMIT_NONE = send("commit", scope="own"), send("commit", scope="none")
RETIRE_SLOWLY, RETIRE_AGAIN = send("retire", slow=True), send("retire", attempt=-1)
OLD: Final = (send("run", attempt=-1), send("duplicate", attempt=-1))
NEXT: Final = (send("run", attempt=1), send("duplicate", attempt=1))

STEPS: Final = 6  # of an episode: seed, self-dispatch, model, the way back, verify, close
FINISH: Final = (ANSWER,) * (STEPS + 2)
RECOVER: Final = (COMMIT, RESTORE, RESUME, RUN)
SAVE: Final = (PREPARE, COMMIT, RESTORE)
WALK: Final = 40  # steps, of which about half find an occasion


def soon(action: Action, ticks: int = 0) -> Action:
    return evolve(action, ticks=ticks)


# What a verifier's kind bears on.
CHECKPOINTS: Final[Sequence[Script]] = [
    (PREPARE, ANSWER, RESUME),
    (PREPARE, *RECOVER),
    (PREPARE, ANSWER, *RECOVER),
    (PREPARE, FAIL, RESUME),
    (PREPARE, FAIL, *RECOVER),
    (PREPARE, ANSWER, REOPEN, ANSWER, *RECOVER),
    (PREPARE, CANCEL, COMMIT_OWN, RESUME, RUN),
    (*SAVE, RESUME, PREPARE, COMMIT_OWN, RESTORE, RESUME, RUN),
    (FAIL, RUN),
    (RETIRE, *OLD, RUN),
]
# What it does not.
OTHERS: Final[list[Script]] = [
    (DUPLICATE, RUN, *NEXT, send("retire", other=True)),
    (DUPLICATE, send("fail", kind="model")),
    (DUPLICATE, FAIL),
    (FAIL, PREPARE, ANSWER, RESUME),
    (PREPARE, DUPLICATE, ANSWER, CANCEL, RESUME),
    (CANCEL, DUPLICATE, RUN, send("answer", which=-1), send("answer", which=-1), send("answer", which=-1)),
    (CANCEL, NEXT[0], send("answer", which=-1), send("answer", which=-1), OLD[0], DUPLICATE),
    (PREPARE, DUPLICATE, ANSWER, DUPLICATE, RUN, COMMIT_NONE, RESUME),
    (PREPARE, ANSWER, ANSWER, *RECOVER),
    (PREPARE, DUPLICATE, *RECOVER),
    (*SAVE, *OLD, *NEXT, RUN, DUPLICATE, RESUME),
    (*SAVE, RESUME, DUPLICATE, PREPARE, COMMIT_NONE, RESUME, RUN),
    (*SAVE, RESUME, PREPARE, COMMIT_NONE, RUN, RESUME, RUN),
    (*SAVE, RESUME, PREPARE, COMMIT_OWN, RESUME, RETIRE_AGAIN, RUN, PREPARE, COMMIT_NONE, RESUME),
    (*SAVE, RETIRE, RESUME, *OLD, RUN),
    (PREPARE, COMMIT_NONE, RESTORE, RESUME, *OLD, RUN),
    (PREPARE, COMMIT, RESUME, send("restore", crash=False), RUN),
    (RETIRE_SLOWLY, *OLD, RUN, PREPARE, RESUME, send("retire", attempt=-1, slow=True), RETIRE_AGAIN, RUN),
    (CANCEL, DUPLICATE, RETIRE_SLOWLY, RETIRE_AGAIN, RUN),
    (DUPLICATE, soon(DUPLICATE), ANSWER, soon(DUPLICATE)),
    *((ANSWER, soon(PREPARE, ticks), *RECOVER) for ticks in (0, 1, 2)),
]
ONCE: Final[list[Script]] = [
    (PREPARE, RUN, DUPLICATE, COMMIT_OWN, ANSWER, COMMIT_OWN, RESUME, RUN),
    (DUPLICATE, RETIRE, *OLD, RUN),
    (DUPLICATE, RUN, *FINISH, RUN),
    (RUN, soon(RUN)),
    (RETIRE, RETIRE, send("retire", attempt=-2), *OLD, RUN, send("retire", attempt=1), RUN),
    *((RUN, soon(PREPARE, ticks), *RECOVER) for ticks in (0, 1, 2)),
]
WEIGHTS: Final = [
    (ANSWER, 12),
    *((action, 4) for action in (RUN, PREPARE, COMMIT, RESUME, send("answer", which=-1))),
    *((action, 2) for action in (DUPLICATE, RESTORE, COMMIT_OWN, REOPEN, FAIL)),
    *((action, 1) for action in (CANCEL, COMMIT_NONE, RETIRE, RETIRE_AGAIN, send("fail", which=-1))),
    *((action, 0.4) for action in (*OLD, *NEXT, RETIRE_SLOWLY, send("restore", crash=False))),
]


def tour(verifiers: Sequence[str]) -> Iterator[Script]:
    for number, verifier in enumerate(verifiers):
        start = send("start", verifier=verifier)
        yield start, RUN, *FINISH, DUPLICATE, ANSWER
        for disturbance in [*CHECKPOINTS, *OTHERS * (number == 0)]:
            for point in range({SKIP: STEPS - 3, "wait": STEPS - 1}.get(verifier, STEPS)):
                yield start, RUN, *(ANSWER,) * point, *disturbance, *FINISH
        yield from ((start, *script, *FINISH) for script in ONCE * (number == 0))


def walks(verifiers: Sequence[str], seed: int, count: int) -> Iterator[Script]:
    chance = random.Random(seed)
    actions, weights = zip(*WEIGHTS, strict=True)
    for _ in range(count):
        steps = chance.choices(actions, weights, k=WALK)
        steps = [soon(each, chance.randrange(4)) if chance.random() < 0.25 else each for each in steps]
        yield send("start", verifier=chance.choice(verifiers)), RUN, *steps, RESUME, *FINISH
