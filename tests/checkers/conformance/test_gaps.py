"""`conform --fix GAP` on participants."""

import asyncio
import json
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

from checkers.checkpoint.participant.trials import TRIALS, UNTRIED
from checkers.conformance import conform, rerun
from checkers.conformance.finding import Setup
from checkers.conformance.protocol import home_of, protocol_of
from checkers.core.loading import load, load_all
from fsm import Fault, FencepostError, NoRow
from specs.checkpoint.participant.commands import CloseAdmission
from specs.checkpoint.participant.events import Reopen
from specs.checkpoint.reference import adapter
from specs.checkpoint.reference.plane import ControlPlane
from tests.checkers.agent import plain_agent
from tests.checkers.conformance import plain, plain_controller, whole
from tests.checkers.terminal import fencepost

REFERENCE = "specs.checkpoint.reference.adapter:make"
FENCES = plain.maker("conflict-fences")


class Impatient(ControlPlane):
    """The model's remedy is a timeout on a wait. A real close is a command, so its deadline is put on here."""

    deadline = 0.0

    async def call(self, operation, body=None):
        if operation in ("prepare", "restore"):
            self.deadline = body["deadline_ts"]
        return await super().call(operation, body)

    def _perform(self, command):
        work = super()._perform(command)
        return asyncio.wait_for(work, self.deadline - time.time()) if isinstance(command, CloseAdmission) else work


class Persistent(ControlPlane):
    """The model's remedy leaves a row of the machine's own enabled. A server needs a timer to come back to it."""

    def _moved(self, move):
        super()._moved(move)
        if move.row in ("recovery cannot open", "failed restore cannot open"):
            self.retry = asyncio.create_task(self.reopen())

    async def reopen(self):
        await asyncio.sleep(30)
        with suppress(NoRow):
            await self._runner.call(Reopen())


def remedied(gap):
    [found] = [each for each in load(home_of([gap], None)).system.gaps if each.property.name == gap]
    kind = {"lock-is-released": Impatient, "recovery-is-retried": Persistent}.get(gap, ControlPlane)
    faults = [Fault(gap, found.remedy, found.fix, breaks=gap)]
    return lambda grace, pause, participant: kind(participant, lease_grace_seconds=grace, pause=pause, faults=faults)


def test_every_gap_of_the_protocol_can_be_steered_into():
    gaps = [(spec, gap) for spec in load_all("checkpoint") for gap in spec.system.gap_names]
    assert len(gaps) == 15
    assert [gap for spec, gap in gaps if gap not in protocol_of(spec.with_fix(gap), Setup(())).gaps] == []


@pytest.mark.slow
@pytest.mark.parametrize("gap", ["ended-for-good", *list(TRIALS)[1:]])
def test_the_reference_has_the_gap_until_its_remedy_is_applied(gap, tmp_path):
    found = conform(adapter.make, fix=[gap])
    assert found[gap].verdict == "violated", found
    found.trace.save(path := tmp_path / "gap.json")
    assert rerun(path, whole.make)[gap].verdict == "violated"
    mended = rerun(path, remedied(gap))
    assert mended.holds and "by that property alone" in str(mended) and "not reached" not in str(mended), mended
    assert ("not tried: " in str(mended)) == (gap in UNTRIED)


@pytest.mark.parametrize("gap", ["one-closure-per-id", "abort-is-final"])
def test_a_remedy_of_the_codes_own_passes_and_that_of_another_gap_does_not(gap):
    makers = {"one-closure-per-id": plain.maker("cancel-fences"), "abort-is-final": plain.maker("conflict-fences")}
    verdicts = {name: conform(make, fix=[gap]).verdict for name, make in makers.items()}
    assert verdicts == {name: "holds" if name == gap else "violated" for name in makers}


@pytest.mark.parametrize("phase", ["preparing", "prepared", "committed", "restored"])
def test_a_refused_resume_must_fence_in_every_phase(phase):
    class Forgetful(plain.Plane):
        async def resume(self, name, body):
            self.bug = None if self.phase == phase else "conflict-fences"
            return await super().resume(name, body)

    assert conform(Forgetful, fix=["abort-is-final"]).verdict == "violated"


def test_a_cancelled_prepare_must_fence_although_its_duplicate_waits():
    class Polite(plain.Plane):
        waiting = 0

        async def wait(self, name, deadline):
            self.waiting += 1
            try:
                await super().wait(name, deadline)
            finally:
                self.waiting -= 1
                self.bug = None if self.waiting else "cancel-fences"

    assert conform(Polite, fix=["one-closure-per-id"]).verdict == "violated"


def test_one_more_try_at_opening_does_not_pass(monkeypatch):
    monkeypatch.delattr(Persistent, "_moved")
    assert conform(remedied("recovery-is-retried"), fix=["recovery-is-retried"]).verdict == "violated"


def test_a_fence_that_is_only_larger_does_not_pass():
    assert conform(plain.maker("long-fence"), fix=["ended-for-good"]).verdict == "violated"


@pytest.mark.parametrize("gap", ["recovery-is-retried", "restore-can-be-retried", "lock-is-released"])
def test_steps_that_need_hooks_are_not_passed_without_them(gap):
    result = conform(plain.make, fix=[gap])
    assert result.verdict == "inconclusive" and "`make` must take a `participant`" in str(result)


@pytest.mark.parametrize("gap", TRIALS)
@pytest.mark.slow
def test_code_that_refuses_everything_has_not_done_better(gap):
    class Deaf:
        async def call(self, operation, body):
            return {"error": {"code": "stale_checkpoint"}}

    assert conform(lambda grace, pause, participant: Deaf(), fix=[gap]).verdict == "inconclusive"


@pytest.mark.slow
def test_with_a_spec_the_code_is_also_held_to_the_fixed_table():
    options = {"spec": "checkpoint.participant", "fix": ["abort-is-final"], "examples": 0, "seconds": 600}
    options["operations"] = "prepare,resume,status"
    result = conform(plain.maker("conflict-fences"), **options)
    assert result.holds and {"abort-is-final", "replies-fit-the-spec"} <= {each.name for each in result.properties}

    class AlsoWrong(plain.Plane):
        def extend(self, body):
            super().extend({"deadline_ts": body["deadline_ts"] + 5})

    assert conform(partial(AlsoWrong, bug="conflict-fences"), **options)["replies-fit-the-spec"].verdict == "violated"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fix": ["abort-is-finl"]}, "did you mean 'abort-is-final'"),
        ({"fix": ["abort-is-final", "ended-for-good"]}, "one at a time"),
        ({"fix": ["no-redo-after-run"], "spec": "checkpoint.participant"}, "not a gap of the machine"),
        ({"fix": ["abort-is-final"], "spec": "contracts.lock"}, "known gap"),
    ],
)
def test_a_gap_that_does_not_fit_is_refused(options, message):
    with pytest.raises(FencepostError, match=message):
        conform(adapter.make, **options)


def test_an_adapter_with_send_is_told_to_name_its_spec():
    with pytest.raises(FencepostError, match="name its spec"):
        conform(plain_controller.maker())


def test_the_exit_statuses():
    status, out, _ = fencepost("conform", REFERENCE, "--fix", "abort-is-final", "--json")
    assert status == 1 and len(json.loads(out)["trace"]) == 4
    assert fencepost("conform", f"{__name__}:FENCES", "--fix", "abort-is-final")[0] == 0
    assert fencepost("conform", f"{plain.__name__}:make", "--fix", "lock-is-released")[0] == 3


@pytest.mark.slow
@pytest.mark.parametrize("first", ["import specs", ""], ids=["imported", "not imported"])
def test_each_machine_is_steered_beside_a_users_own_specs(first, tmp_path):
    (tmp_path / "specs").mkdir()
    (tmp_path / "specs/__init__.py").write_text("MINE = True\n")
    for module in plain, plain_agent, plain_controller:
        shutil.copy(module.__file__, tmp_path)
    program = f"""{first}
import plain, plain_agent, plain_controller
from checkers import conform
for module, gap in [
    (plain, "abort-is-final"), (plain_agent, "no-redo-after-run"), (plain_controller, "restores-one-checkpoint")
]:
    assert conform(module.maker(), fix=[gap])[gap].verdict == "violated"
from specs import MINE
"""
    subprocess.run([sys.executable, "-B", "-c", program], cwd=tmp_path, check=True)
    (tmp_path / "adapter.py").write_text(f"{first}\nimport plain_controller\nmake = plain_controller.maker()\n")
    command = [Path(sys.executable).with_name("fencepost"), "conform", "adapter.py", "--fix", "restores-one-checkpoint"]
    assert b"Violated: restores-one" in subprocess.run(command, cwd=tmp_path, capture_output=True).stdout
