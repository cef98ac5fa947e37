"""Each promise that no named fault breaks fails on a mistake of its own."""

import pytest

from checkers import check
from fsm import change, drop
from specs.checkpoint import PARTICIPANT, CommitReply, Done, Error, Refused, ResumeReply
from specs.checkpoint.participant import state as does
from specs.checkpoint.participant.marks import MARK
from specs.checkpoint.participant.specs import answers, retire, setback, store
from specs.checkpoint.participant.store.table import WRITER
from specs.checkpoint.participant.table import LOCK, start_of

START_WRITE = start_of("commit starts the write")
TAKE_LOCK = PARTICIPANT.row("commit reuses the export").then[-1]


def wrong(row, **columns):
    return change(PARTICIPANT, row, **columns) if columns else drop(PARTICIPANT, row)


# fmt: off
MISTAKES = [
    (answers, "refusal-is-honest",            wrong("refuse renew when idle", reply=Refused(Error.STALE_CHECKPOINT))),
    (answers, "misplaced-request-is-refused", wrong("refuse during other restore")),
    (answers, "failure-is-reported",          wrong("release fails", reply=Done())),
    (answers, "overdue-request-does-no-work", wrong("forget is overdue")),
    (answers, "reply-fits-request",           wrong("renew extends the lease", reply=Done())),
    (answers, "status-is-true",               wrong("commit succeeds", to=None)),
    (answers, "repeat-is-replayed",           wrong("replay commit", reply=CommitReply())),
    (answers, "prepare-reports-progress",     wrong("prepare succeeds")),
    (answers, "prepare-uses-its-time",        wrong("prepare stops waiting", when=())),
    (answers, "restarts-are-exempt",          wrong("prepare joins the wait", then=does.extend)),
    (answers, "cancelled-prepare-lets-go",    wrong("cancelled prepare reopens")),
    (answers, "resume-reports-its-effect",    wrong("resume reopens", reply=ResumeReply(idempotent=True))),
    (answers, "resume-is-safe-to-repeat",     wrong("resume repeats")),
    (answers, "one-request-at-a-time",        wrong("renew extends the lease", when=())),
    (answers, "answer-frees-the-lock",        wrong("release succeeds", then=())),
    (answers, "only-started-jobs-end",        wrong("release starts deleting", send=())),
    (answers, "no-job-runs-twice",            wrong("commit reuses the write", send=START_WRITE)),
    (answers, "commit-cleans-up",             wrong("commit succeeds", when=LOCK.held_by(object))),
    (answers, "install-starts-clean",         wrong("restore starts a discard")),
    (answers, "work-extends-lease",           wrong("commit reuses the export", then=TAKE_LOCK)),
    (answers, "answer-needs-no-deadline",     wrong("resume sees install end")),
    (answers, "prepare-waits-for-a-reason",   wrong("prepare stops waiting", when=does.is_ready)),
    (setback, "retry-succeeds",               wrong("commit reuses the write")),
    (retire,  "only-retired-is-refused",      wrong("forget removes marks", send=())),
    (retire,  "forget-frees-the-mark",        change(MARK, "mark is removed", to=None)),
    (store,   "write-reports-its-fate",       drop(WRITER, "manifest is ours")),
]
# fmt: on


@pytest.mark.slow
@pytest.mark.parametrize(("module", "promise", "mistake"), MISTAKES, ids=[promise for _, promise, _ in MISTAKES])
def test_the_promise_can_be_broken(module, promise, mistake):
    assert check(module.spec.system.edited([mistake]), only=[promise])[promise].verdict == "violated"
