"""What code sends, held against any machine."""

import asyncio
from enum import Enum
from types import SimpleNamespace
from typing import Any

import pytest
from attrs import frozen

from checkers import conform, load
from checkers.conformance import rerun, validate
from fsm import Environment, FencepostError, Instance, Row, State, System, Table
from tests.checkers.conformance.output_cases import FILES, finding, make_of

COORDINATOR = FILES["coordinator.py"]
BUG = "await self.ask(decision)  # The bug: it must ask until it has an answer."
FIXED = COORDINATOR.replace(BUG, "while not await self.ask(decision): pass")


def coordinator(source, **options):
    options = {"examples": 10, "seconds": 600, **options}
    return conform(make_of(source), spec="classic.tombstone", machine="coordinator", **options)


def test_a_coordinator_that_asks_again_passes_and_fires_every_row():
    result = coordinator(FIXED)
    assert result.holds and not result.unfired


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("while not await self.ask(decision): pass", BUG, "sent nothing more"),
        ('else "rollback"', 'else "commit"', "sent commit() to store"),
        ('to="store"', 'to="stor"', "sent prepare() to stor"),
        ('{}, to="store"), 10)', '{}, to="store"), None)', "sent nothing more"),
        ("ask(decision): pass", "ask(decision): pass\n        await self.ask(decision)", "allows no output here"),
        ('await self.ask("prepare")', 'asyncio.create_task(self.ask("prepare"))', "allows prepare() to store"),
    ],
)
def test_an_output_that_is_missing_wrong_or_extra_is_found(right, wrong, said):
    assert right in FIXED
    assert said in finding(coordinator(FIXED.replace(right, wrong)), "outputs-fit-the-spec")


def test_a_finding_is_replayed_until_the_code_is_fixed(tmp_path):
    coordinator(COORDINATOR).trace.save(path := tmp_path / "finding.json")
    assert rerun(path, make_of(COORDINATOR)).verdict == "violated"
    assert rerun(path, make_of(FIXED)).holds


def test_code_that_never_sends_does_not_pass():
    result = coordinator("def make(send): return object()")
    assert result.verdict == "inconclusive" and "never called `send`" in str(result)


def worker(step):
    def make(send):
        async def work():
            token = await send("acquire", {}, to="lock")
            if (count := await send("read", {"token": token}, to="store")) != "stale":
                await send("write", {"token": token, "count": count + step}, to="store")

        return SimpleNamespace(task=asyncio.create_task(work()))

    return conform(make, spec="classic.lease_lock", machine="worker1", examples=5, seconds=600)


def test_what_is_sent_must_follow_from_the_answers():
    assert (result := worker(1)).holds and not result.unfired
    assert "count=2) to store" in finding(worker(2), "outputs-fit-the-spec")


Bell = Enum("Bell", "UP")


@frozen
class Press:
    times: int


@frozen
class Ring:
    times: int


@frozen
class Vague:
    what: Any


def bell(event=Press(2), **row):
    table = Table("bell", State(Bell.UP), [Row("ring", type(event), **row)], final=Bell.UP, commands=(Ring,))
    machine = Instance("bell", table)
    return System([machine, Environment(machine, event)])


def rings(_, press):
    return Ring(press.times)


def ringer(more=0, reply="ok"):
    def make(send):
        async def press(times):
            await send("ring", {"times": times + more})
            return reply

        return SimpleNamespace(press=press)

    return make


def silent(_):
    return SimpleNamespace(press=lambda times: "ok", vague=lambda what: "ok")


def test_replies_and_outputs_are_both_judged():
    def judged(make):
        return conform(make, spec=bell(reply="ok", send=rings), examples=2, seconds=600)

    assert judged(ringer()).holds
    assert "sent ring(times=3)" in finding(judged(ringer(more=1)), "outputs-fit-the-spec")
    assert 'answered "no"' in str(judged(ringer(reply="no")).trace)
    assert "needs ring(times=2)" in finding(judged(lambda send: silent(send)), "outputs-fit-the-spec")


def test_without_send_the_verdict_says_that_outputs_were_not_checked():
    result = conform(silent, spec=bell(reply="ok", send=rings), examples=1, seconds=600)
    assert result.holds and "the outputs of bell were not checked" in str(result)


@pytest.mark.parametrize(
    ("make", "options", "why"),
    [
        (silent, {"spec": bell(send=rings)}, "gives no replies, only outputs"),
        (silent, {"spec": "classic.tombstone", "machine": "coordinator"}, "answers to its own calls"),
        (silent, {"spec": bell(Vague(Bell.UP), reply="ok")}, "cannot be read back from its JSON"),
        (ringer(), {"spec": bell(reply="ok")}, "not seen to send anything"),
        (ringer(), {"spec": bell(send=rings), "cancel": True}, "do not go with `send`"),
        (lambda send: SimpleNamespace(press=lambda times: send(Ring(2))), {"spec": bell(send=rings)}, "takes str"),
    ],
)
def test_what_cannot_be_judged_is_refused_with_the_reason(make, options, why):
    with pytest.raises(FencepostError, match=why):
        conform(make, **options)


@pytest.mark.parametrize("spec", ["checkpoint.controller", "classic.coordinator_crash"])
def test_a_log_cannot_show_outputs(spec, tmp_path):
    (log := tmp_path / "calls.jsonl").write_text('{"fencepost": 1}\n')
    with pytest.raises(FencepostError, match="a log does not show those"):
        validate(load(spec), log)
