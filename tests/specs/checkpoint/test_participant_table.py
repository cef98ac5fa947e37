"""The participant's table, run as a user or a shell would run it."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import attrs
import pytest
from attrs import evolve

import checkers
import fsm
from specs.checkpoint import (
    PARTICIPANT,
    Commit,
    CommitReply,
    Done,
    Episode,
    Error,
    Forget,
    LeaseExpired,
    Participant,
    Phase,
    Prepare,
    PrepareReply,
    Refused,
    Release,
    Renew,
    RenewReply,
    Restore,
    RestoreReply,
    Resume,
    ResumeReply,
    Retire,
    SetReady,
    Status,
    StatusReply,
)
from specs.checkpoint.participant import commands as do
from specs.checkpoint.participant import events as on
from specs.checkpoint.participant.events import Request
from specs.checkpoint.participant.marks import MARK, Admit, RolloutMark
from specs.checkpoint.participant.properties import operations
from specs.checkpoint.participant.specs import (
    answers,
    commit,
    fence,
    lease,
    participant,
    restore,
    retire,
    retry,
    setback,
    store,
)
from specs.checkpoint.participant.table import without

ROOT = Path(__file__).parents[3]
PAGE = ROOT / "docs" / "participant.md"
SPECS = [module.spec for module in (participant, retry, fence, lease, commit, restore, retire, answers, setback, store)]
SCOPE = frozenset({Episode("r")})


def after(*events, **fields):
    machine = fsm.Machine(PARTICIPANT, Participant(**fields))
    for event in events:
        machine.call(event)
    return machine


def example():
    (code,) = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    return code


def test_the_documented_example_runs(capsys):
    exec(example(), {})
    assert capsys.readouterr().out == "Phase.PREPARED True\n"


@pytest.mark.slow
def test_the_documented_example_passes_mypy_and_a_misspelt_field_does_not(tmp_path):
    user = tmp_path / "user.py"
    user.write_text(example() + "participant.state.redy\n")
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir", str(tmp_path / "cache"), str(user)]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert "Found 1 error" in output
    assert '"Participant" has no attribute "redy"' in output


PREPARED, RESTORED = [Prepare("a")], [Restore("a", "d", SCOPE)]
COMMITTED = [*PREPARED, Commit("a", "d")]
PREPARING = [SetReady(False), Prepare("a", overdue=True)]

# fmt: off
ANSWERS = [
    ([],                           Prepare("a", overdue=True), PrepareReply(Phase.PREPARED, ready=True)),
    ([SetReady(False)],            Prepare("a", overdue=True), PrepareReply(Phase.PREPARING, ready=False)),
    ([*PREPARING, SetReady(True)], Status(),                   StatusReply(Phase.PREPARING, "a", 600.0, ready=True)),
    (COMMITTED,                    Prepare("a"),               PrepareReply(Phase.PREPARED, True, recorded=True)),
    ([*PREPARED, Resume("a")],     Prepare("a"),               Error.STALE_CHECKPOINT),
    ([Resume("b"), *PREPARED],     Prepare("b"),               Error.STALE_CHECKPOINT),
    (PREPARED,                     Prepare("b"),               Error.CHECKPOINT_CONFLICT),
    (RESTORED,                     Prepare("b"),               Error.CHECKPOINT_CONFLICT),
    (RESTORED,                     Prepare("a"),               Error.INVALID_PHASE),
    ([],                           Renew("a"),                 Error.INVALID_PHASE),
    (PREPARED,                     Renew("a", deadline=0.25),  RenewReply(600.25)),
    (PREPARED,                     Renew("a", deadline=-5.0),  RenewReply(600.0)),
    (PREPARING,                    Commit("a"),                Error.INVALID_PHASE),
    (PREPARING,                    Commit("b"),                Error.CHECKPOINT_CONFLICT),
    (PREPARED,                     Commit("a", overdue=True),  Error.DEADLINE_EXCEEDED),
    ([*PREPARED, SetReady(False)], Commit("a"),                Error.EXPORT_FAILED),
    (COMMITTED,                    Commit("a", "d"),           CommitReply(recorded=True)),
    (COMMITTED,                    Commit("a", "e"),           Error.CHECKPOINT_CONFLICT),
    (COMMITTED,                    Commit("a", "d", frozenset()), Error.CHECKPOINT_CONFLICT),
    (COMMITTED,                    Restore("a", "d"),          Error.INVALID_PHASE),
    (RESTORED,                     RESTORED[0],                RestoreReply(recorded=True)),
    (RESTORED,                     Restore("a", "d"),          Error.CHECKPOINT_CONFLICT),
    (RESTORED,                     Commit("a", "d", SCOPE),    Error.INVALID_PHASE),
    ([],                           Resume("a"),                ResumeReply(idempotent=True)),
    (PREPARED,                     Resume("a", overdue=True),  ResumeReply(idempotent=False)),
    (PREPARED,                     Resume("b"),                Error.CHECKPOINT_CONFLICT),
    ([Resume("b"), *PREPARED],     Resume("b"),                ResumeReply(idempotent=True)),
    (PREPARED,                     Retire("b", SCOPE),         Error.INVALID_PHASE),
    (RESTORED,                     Retire("b", SCOPE),         Error.CHECKPOINT_CONFLICT),
    (RESTORED,                     Retire("a", SCOPE),         Done()),
    ([Resume("a")],                Forget("a"),                Done()),
    ([],                           Forget("a", overdue=True),  Error.DEADLINE_EXCEEDED),
    (RESTORED,                     Release("a"),               Error.INVALID_PHASE),
]
# fmt: on


@pytest.mark.parametrize(("history", "request_", "reply"), ANSWERS)
def test_the_order_of_checks(history, request_, reply):
    assert after(*history).call(request_).reply == (Refused(reply) if isinstance(reply, Error) else reply)


def test_the_fence_holds_the_last_64_ids_and_a_repeat_does_not_refresh_one():
    machine = after(*(Resume(f"step-{n}") for n in range(64)), Resume("step-0"))
    assert machine.call(Prepare("step-0")).reply == Refused(Error.STALE_CHECKPOINT)
    machine.call(Resume("step-64"))
    assert machine.call(Prepare("step-1")).reply == Refused(Error.STALE_CHECKPOINT)
    assert machine.call(Prepare("step-0")).reply.phase is Phase.PREPARED


def test_the_lease_runs_on_real_time():
    machine = after(Prepare("a", deadline=1_800_000_000.5), grace=0.25)
    assert machine.call(LeaseExpired(1_800_000_000.7)).after.phase is Phase.PREPARED
    assert machine.call(LeaseExpired(1_800_000_000.75)).after == Participant(fence=("a",), grace=0.25)


def test_restarts_add_up_until_admission_opens():
    machine = after(SetReady(False), *(Prepare("a", frozenset({key}), overdue=True) for key in "xy"))
    assert machine.state.noted == {"x", "y"}
    assert machine.call(Resume("a")).after.noted == frozenset()


def test_a_scope_with_a_restart_is_refused_and_a_smaller_one_may_follow():
    machine = after(*PREPARED, restarts=frozenset({"s-a2"}))
    assert machine.call(Commit("a", "d", SCOPE | {Episode("s", 2)})).reply == Refused(Error.RESTART_IN_SCOPE)
    assert machine.call(Commit("a", "d", SCOPE)).reply == CommitReply()


def test_a_failed_write_is_redone_with_the_same_export():
    machine = after(*PREPARED)
    assert machine.send(Commit("a", "d")).sent == (do.StartExport(None),)
    machine.send(on.Exported())
    assert machine.send(on.Written(), "write fails").reply == Refused(Error.INVALID_CHECKPOINT_STATE)
    machine.send(SetReady(False))
    assert machine.send(Commit("a", "d")).sent == ()
    assert machine.send(on.Exported()).sent == (do.StartWrite("a", "d"),)
    assert machine.send(on.Written()).reply == CommitReply()


def test_only_status_sees_past_a_commit_that_holds_the_lock():
    machine = after(*PREPARED)
    machine.send(Commit("a"))
    assert machine.send(Status()).reply.phase is Phase.PREPARED
    for event in (Prepare("a"), Resume("a"), LeaseExpired(), on.LockRegained("a"), on.Cancelled("a")):
        with pytest.raises(fsm.NoRow):
            machine.send(event)


def test_any_resume_completes_a_pending_recovery():
    machine = after()
    for event in (*RESTORED, on.FilesRead(), on.Close(), on.TimedOut()):
        machine.send(event)
    assert machine.call(Prepare("b")).reply == Refused(Error.RECOVERY_PENDING)
    assert machine.call(Resume("z", overdue=True)).reply == Refused(Error.DEADLINE_EXCEEDED)
    assert machine.call(Resume("z")).reply == ResumeReply(idempotent=False)
    assert machine.state == Participant(fence=("z",))


def test_a_mark_only_rises_until_it_is_removed():
    mark = fsm.Machine(MARK, RolloutMark("r"))
    for episode in (Episode("r", 2), Episode("r", 1), Episode("other", 9)):
        mark.send(do.Mark(episode))
    mark.send(do.Unmark("other"))
    assert [mark.send(Admit(Episode("r", n))).reply for n in (2, 3)] == [Refused(Error.STALE_ATTEMPT), Done()]
    assert mark.send(do.Unmark("r")).after == RolloutMark("r")


def test_leaving_out_an_unknown_row_is_an_error():
    with pytest.raises(fsm.SpecError, match="write fails"):
        without("write fail")


@pytest.mark.slow
def test_the_specs_hold_fire_every_row_and_offer_a_shell_one_failure_at_most():
    def one_failure(move, _):
        return not isinstance(move.before, Participant) or len(PARTICIPANT.moves(move.before, move.event)) <= 2

    contract = fsm.AlwaysStep("one-failure", "At most one maybe row fits.", one_failure)
    results = [checkers.check(evolve(spec.system, properties=[*spec.system.properties, contract])) for spec in SPECS]
    assert [result.verdict for result in results] == ["holds"] * len(SPECS)
    fired = {row for result in results for row in result.fired}
    assert {row for result in results for row in result.unfired} - fired == set()


def test_the_page_names_every_spec_property_and_fault():
    page = PAGE.read_text(encoding="utf-8")
    names = {spec.name for spec in SPECS} | {fault.name for spec in SPECS for fault in spec.faults}
    names |= {c.name for s in SPECS for c in s.system.claims if not isinstance(c, fsm.Sometimes | fsm.SometimesStep)}
    assert {name for name in names if f"`{name}`" not in page} == set(), f"{PAGE.name} must name these"


def test_a_request_that_the_properties_do_not_know_is_refused(monkeypatch):
    flush = attrs.make_class("Flush", [], bases=(Request,), frozen=True)
    rows = [*PARTICIPANT.rows, fsm.Row("flush", flush, reply="nonsense")]
    monkeypatch.setattr("specs.checkpoint.participant.table.PARTICIPANT", attrs.evolve(PARTICIPANT, rows=rows))
    with pytest.raises(fsm.SpecError, match="Flush needs a line in OPERATIONS"):
        runpy.run_path(operations.__file__)
