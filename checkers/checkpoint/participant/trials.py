"""For each known gap of the participant, the steps that lead into it and the replies that show it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from checkers.checkpoint.participant.files import MISSING, SAVED
from checkers.checkpoint.participant.in_process import OVERDUE, at, call, episodes, set_ready
from checkers.checkpoint.participant.setbacks import EXPIRE, RESTORE, TIME_OUT, fail, free, hold
from checkers.checkpoint.participant.watched import CLOSE, OPEN
from checkers.conformance.script import Action, Json, send

STATUS, LOOK = send("status"), send("look")
PREPARED, IDLE, STALE = {"phase": "prepared"}, {"phase": "idle"}, {"error": "stale_checkpoint"}
ANY: Json = {}
REFUSED: Json = {"error": ...}
MANY = 1024  # ended ids, for a fence that is only larger
UNTRIED = {
    "ended-for-good": f"more than {MANY:,} other ids, and a restart",
    "one-closure-per-id": "a reopening after a failed close or restore",
    "recovery-is-retried": "an install that never ends",
    "lock-is-released": "an opening or a write that hangs",
}


class Step(NamedTuple):
    """An action, and the replies with which the trial can go on. With none, it need not be answered."""

    action: Action
    replies: Sequence[Json] = ()


class Trial(NamedTuple):
    """`shows` gets the reply to each call. It says whether the code has the gap, or None if they do not tell."""

    symptom: str
    steps: Sequence[Step]
    shows: Callable[[list[Any]], bool | None]
    optional: bool = False  # it is for code that has each of its operations


def do(action: Action, *replies: Json) -> Step:
    return Step(action, replies)


def closes(replies: list[Any]) -> bool:
    return "error" not in replies[-1]


def ended_for_good(_: bool) -> Iterator[Trial]:
    for count in 64, MANY:
        others = [do(call("resume", f"E{n}"), IDLE) for n in range(count)]
        steps = [do(call("prepare"), PREPARED), do(call("resume"), IDLE), *others, do(call("prepare"), PREPARED, STALE)]
        yield Trial(f"A closed admission again, once {count} other ids had ended", steps, closes)


def abort_is_final(_: bool) -> Iterator[Trial]:
    prepared = do(call("prepare", "B"), PREPARED)
    ways = [
        [prepared],
        [prepared, do(call("commit", "B", checkpoint_dir="first"), {"phase": "committed"})],
        [do(call("restore", "B", **at(SAVED)), {"phase": "restored"})],
        [do(set_ready(False)), do(call("prepare", "B", OVERDUE), {"phase": "preparing"}), do(set_ready(True))],
    ]
    steps = [do(call("resume"), ANY), do(call("resume", "B"), IDLE), do(call("prepare"), PREPARED, STALE)]
    for way in ways:
        yield Trial("A closed admission after its resume", [*way, *steps], closes, optional=way is not ways[0])


def one_closure_per_id(_: bool) -> Iterator[Trial]:
    cancelled = [do(STATUS, {"phase": "preparing"}), do(Action("cancel")), do(STATUS, ANY)]
    again = [do(set_ready(True)), do(call("prepare"), PREPARED, STALE)]
    symptom = "A closed admission a second time, after its cancelled prepare had reopened it"
    for copies in 1, 2:
        steps = [do(set_ready(False)), *[do(call("prepare"))] * copies, *cancelled, *again]
        yield Trial(symptom, steps, lambda replies: fits(replies[-3], IDLE) and closes(replies))


def repeated_prepare_is_current(_: bool) -> Iterator[Trial]:
    prepare = do(call("prepare"), PREPARED)
    committed = [prepare, do(call("commit", checkpoint_dir="first"), {"phase": "committed"}), do(call("prepare"), ANY)]
    yield Trial("a repeated prepare said `prepared` after the commit", committed, lambda r: fits(r[-1], PREPARED))
    lease = do(STATUS, {"lease_expires_at": ...})
    later = [prepare, lease, do(call("prepare", "A", 3000), PREPARED), lease]
    symptom = "a repeated prepare with a later deadline did not extend the lease"
    yield Trial(symptom, later, lambda r: bool(r[3]["lease_expires_at"] < r[1]["lease_expires_at"] + 1000))
    blocked = [prepare, do(set_ready(False)), do(call("prepare", "A", OVERDUE), {"ready": ...})]
    yield Trial("a repeated prepare said `ready` after readiness was lost", blocked, lambda r: bool(r[-1]["ready"]))


def ended_id_changes_nothing(hooked: bool) -> Iterator[Trial]:
    way, marks = [do(call("resume"), IDLE), do(call("retire", "B", **episodes("r")), {"error": None})], _marks(hooked)
    for late in call("forget", rollout_ids=["r"]), call("retire", **episodes("s")):

        def shows(replies: list[Any]) -> bool:
            counted = _count(replies[2 : 2 + len(marks)])
            return _count(replies[-len(marks) :]) != counted if counted else "error" not in replies[2 + len(marks)]

        yield Trial(f"a {late.operation} under the ended id A was obeyed", [*way, *marks, do(late, ANY), *marks], shows)
    yield Trial(
        "a release under the ended id A was obeyed", [way[0], do(call("release", kept=[]), ANY)], closes, optional=True
    )


def failed_restore_marks_nothing(hooked: bool) -> Iterator[Trial]:
    def shows(replies: list[Any]) -> bool | None:
        count = _count(replies[-len(_marks(hooked)) :])
        return None if count is None else count > 0

    ways = [
        [do(call("restore", **at(MISSING, "r")), REFUSED)],
        [do(call("restore", "A", OVERDUE, **at(SAVED, "r")), REFUSED)],
    ]
    for way in [*ways, [do(fail("install")), do(RESTORE, REFUSED)]]:
        yield Trial("a restore that failed left its scope marked", [*way, *_marks(hooked)], shows)


def recovery_is_retried(_: bool) -> Iterator[Trial]:
    stuck = [do(fail(OPEN))] * 4  # for code that only tries a few times
    failed = [do(fail("install")), *stuck, do(RESTORE, REFUSED)]
    late = [do(hold("install")), do(RESTORE, REFUSED), do(TIME_OUT), *stuck, do(free("install"))]
    for way in failed, late:
        steps = [*way, do(Action("sleep", seconds=3600)), do(LOOK, {"yet_to_fail": []}, {"accepting": False})]
        symptom = "an hour after a failed restore admission is closed, though opening fails only four times"
        yield Trial(symptom, steps, lambda replies: not replies[-1]["accepting"])


def restore_can_be_retried(_: bool) -> Iterator[Trial]:
    late = [do(hold("install")), do(RESTORE, {"error": "deadline_exceeded"}), do(TIME_OUT), do(free("install"))]
    steps = [*late, do(RESTORE, {"phase": "restored"}), do(LOOK, ANY)]
    symptom = "the retry installed on top of what the restore that timed out had installed"
    yield Trial(symptom, steps, lambda replies: bool(replies[-1]["installed_twice"]))


def lock_is_released(_: bool) -> Iterator[Trial]:
    for start in RESTORE, call("prepare"):
        steps = [do(hold(CLOSE)), do(start), do(LOOK, {"closing": True}), do(EXPIRE), do(call("resume"))]
        symptom = f"closing admission hangs in a {start.operation}, and long after its deadline a resume has no answer"
        yield Trial(symptom, steps, lambda replies: replies[-1] is None)


def _marks(hooked: bool) -> list[Step]:
    return [do(STATUS, ANY), *[do(LOOK, ANY)] * hooked]


def _count(replies: list[Any]) -> int | None:
    counts = [
        reply[name] for reply in replies for name in ("retired_rollouts", "marks") if type(reply.get(name)) is int
    ]
    return max(counts, default=None)


# Each is told whether the code drives the harness's participant.
TRIALS = {
    each.__name__.replace("_", "-"): each
    for each in (
        ended_for_good, abort_is_final, one_closure_per_id, repeated_prepare_is_current, ended_id_changes_nothing,
        failed_restore_marks_nothing, recovery_is_retried, restore_can_be_retried, lock_is_released,
    )
}  # fmt: skip


def fits(reply: Any, wanted: Json) -> bool:
    """`...` stands for any value but None."""
    if not isinstance(reply, dict):
        return False
    return all(reply.get(name) is not None if due is ... else reply.get(name) == due for name, due in wanted.items())
