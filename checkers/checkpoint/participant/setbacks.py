"""The runs in which a hook of the harness's participant fails, or is held past its call's deadline."""

from collections.abc import Iterator
from itertools import product

from attrs import evolve

from checkers.checkpoint.participant.files import SAVED
from checkers.checkpoint.participant.in_process import OVERDUE, at, call, episodes, set_ready
from checkers.checkpoint.participant.watched import CLOSE, LISTING, OPEN, WRITE
from checkers.conformance.script import Action, Script, jump, send

SCOPE = ("r", "s-a1")
PREPARE, RESUME = call("prepare", "A", 3000), call("resume")
COMMIT, RESTORE = call("commit", **at("first", "r")), call("restore", **at(SAVED, *SCOPE))
RETIRE, FORGET = call("retire", **episodes(*SCOPE)), call("forget", rollout_ids=["r"])
RELEASE = call("release", kept=["S"])
TIME_OUT, EXPIRE = jump(1100), jump(4000)


def hold(hook: str) -> Action:
    return send("hold", hook=hook)


def free(hook: str) -> Action:
    return send("free", hook=hook)


def fail(hook: str) -> Action:
    return send("fail", hook=hook)


RECOVERING = (fail("install"), fail(OPEN), RESTORE)
AFTER_COMMIT = [COMMIT, RESUME, EXPIRE, call("commit", **at("second", "r"))]
# For each job: the steps that lead to it, the call that starts it, and what is worth doing while it runs.
JOBS: dict[str, tuple[Script, Action, list[Action]]] = {
    "export": ((PREPARE,), COMMIT, AFTER_COMMIT),
    WRITE: ((PREPARE,), COMMIT, AFTER_COMMIT),
    "drop_unclaimed": ((PREPARE,), COMMIT, AFTER_COMMIT),
    "install": ((), RESTORE, [RESTORE, RESUME, RETIRE, call("prepare", "B")]),
    "discard_failed_restore": (RECOVERING, RESTORE, [RESUME]),
    "retire": ((), RETIRE, [FORGET, RETIRE]),
    "release": ((), RELEASE, [PREPARE]),
}


def setbacks() -> Iterator[Script]:
    """The simplest come first."""
    restarts = [call("prepare", "A", OVERDUE, restarts=[key]) for key in "uv"]
    yield (set_ready(False), *restarts, set_ready(True), PREPARE, call("commit", **at("first", "t")), COMMIT, RESUME)
    yield (restarts[0], call("commit", **at("first", "u")))  # Only its own restarts keep a participant from saving.
    yield (restarts[0], fail(OPEN), RESUME)
    yield (hold(LISTING), set_ready(False), restarts[0], set_ready(True), PREPARE, set_ready(False), COMMIT)
    others = call("retire", **episodes("q", "s"))
    yield (others, hold("retire"), call("retire", **episodes("r")), TIME_OUT, call("forget", rollout_ids=[*"qrs"]))
    for hook, (way, start, _) in JOBS.items():
        yield (*way, fail(hook), start, start, FORGET)
    for start in PREPARE, RESTORE:
        yield (fail(CLOSE), start, start)
    cancelled = (set_ready(False), PREPARE, fail(OPEN), Action("cancel"))
    yield from (cancelled, (*RECOVERING, PREPARE, RESTORE), (*RECOVERING, fail(OPEN), RESUME, RESUME))
    for way, end in product([(PREPARE,), (PREPARE, COMMIT), (RESTORE,)], [RESUME, EXPIRE]):
        yield (*way, fail(OPEN), end, RESUME)
    for hook, (way, start, meanwhile) in JOBS.items():
        held = (*way, hold(hook), start)
        yield (*held, RESUME, free(hook))
        for ending in (free(hook),), (fail(hook), free(hook)), (fail(OPEN), free(hook)):
            yield (*held, TIME_OUT, *ending, start)
            yield from ((*held, TIME_OUT, each, *ending, start) for each in meanwhile)
        for each in meanwhile:
            yield (*held, TIME_OUT, each, TIME_OUT, free(hook), start)
            yield (*held, TIME_OUT, free(hook), evolve(each, ticks=0))
