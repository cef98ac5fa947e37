"""Which replies are the same: None and the other falsy values are replies like any."""

import asyncio
from enum import Enum, IntEnum

import pytest
from attrs import frozen

import fsm
from checkers import conform, rerun, validate
from fsm import Environment, FencepostError, Instance, Row, State, System, Table
from tests.checkers.conformance.logs import HEADER, call, write

Phase = Enum("Phase", "SHUT OPEN")
Tone = IntEnum("Tone", "LOW HIGH")


@frozen
class Ask: ...


@frozen
class Open: ...


@frozen
class Echo:
    text: str = ""
    loud: bool = False
    times: int = 1
    tone: Tone = Tone.LOW


@frozen
class Found:
    value: object


def desk(reply):
    """An Ask waits until the desk is open."""
    rows = [
        Row("open", Open, to=Phase.OPEN),
        Row("wait", Ask, Phase.SHUT, wait=Ask()),
        Row("answer", Ask, Phase.OPEN, reply=reply),
        Row("echo", Echo, reply=lambda _, echo: (echo.text, echo.loud, echo.times * echo.tone)),
    ]
    table = Table("desk", State(Phase.SHUT), rows, final=fsm.ANY)
    return System([Instance("desk", table), Environment("desk", [Ask(), Open()])])


@fsm.spec()
def empty_desk():
    return desk(lambda *_: None)


class Desk:
    def __init__(self, at_once, after_waiting):
        self.at_once, self.after_waiting, self.opened = at_once, after_waiting, asyncio.Event()

    async def call(self, operation, body):
        if operation == "open":
            self.opened.set()
            return "whatever"
        reply = self.at_once if self.opened.is_set() else self.after_waiting
        await self.opened.wait()
        return reply


def asked(reply, **more):
    return [{"call": 1, "operation": "ask"}, {"operation": "open", "reply": 7}, {"call": 1, "reply": reply, **more}]


# Each value of a spec, with the one JSON value here that stands for it.
REPLIES = [
    (None, None),
    (False, False),
    (0, 0),
    ("", ""),
    ((), []),
    ("null", "null"),
    ((None,), [None]),
    ([0], [0]),
    (Found(None), {"kind": "found", "value": None}),
    (Found(False), {"kind": "found", "value": False}),
    ({"phase": Phase.OPEN, "owner": None}, {"phase": "open", "owner": None}),
]


@pytest.mark.parametrize(("value", "right"), REPLIES, ids=repr)
def test_in_a_log_a_reply_fits_only_itself(tmp_path, value, right):
    spec, seen = desk(lambda *_: value), [*(each for _, each in REPLIES), {}, {"kind": "found"}, {"phase": "open"}]
    fitting = [each for each in seen if validate(spec, write(tmp_path / "log", asked(each))).holds]
    assert repr(fitting) == repr([right])


@pytest.mark.parametrize(
    ("reply", "at_once", "after_waiting", "verdict"),
    [
        (lambda *_: None, None, None, "holds"),
        (lambda *_: None, "stale", None, "violated"),
        (lambda *_: None, None, 0, "violated"),
        (0, 0, None, "violated"),
        (lambda *_: {"owner": None}, {"owner": None}, {"owner": None}, "holds"),
        (None, "anything", 0, "holds"),
    ],
)
def test_in_process(reply, at_once, after_waiting, verdict):
    assert conform(lambda _: Desk(at_once, after_waiting), spec=desk(reply), examples=0).verdict == verdict


def test_a_saved_finding(tmp_path):
    found = conform(lambda _: Desk("stale", None), spec=empty_desk, examples=0)
    assert 'the spec allows null, by row "answer"' in str(found)
    found.trace.save(path := tmp_path / "finding.json")
    assert rerun(path, lambda _: Desk("stale", None)).verdict == "violated"
    assert rerun(path, lambda _: Desk(None, None)).holds


def test_a_cancelled_call_has_no_reply_even_if_its_line_says_null(tmp_path):
    log = write(tmp_path / "log", asked(None, cancelled=True))
    assert validate(desk("yes"), log).details["cancelled"] == 1


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ({"phase": "prepared"}, "holds"),
        ({"phase": "prepared", "report": {"ready": None}}, "violated"),
        ({"phase": None}, "violated"),
        (None, "violated"),
    ],
)
def test_a_participants_log_may_leave_out_readiness_but_not_make_it_null(tmp_path, reply, verdict):
    log = write(tmp_path / "log", [HEADER], call("prepare", "a", reply))
    assert validate("checkpoint.participant", log).verdict == verdict


def test_a_body_is_read_as_it_was_written(tmp_path):
    def judge(body, reply):
        return validate(empty_desk, write(tmp_path / "log", [{"operation": "echo", "body": body, "reply": reply}]))

    assert judge({"text": None, "times": "2", "tone": "high"}, [None, False, 4]).holds
    assert 'ignored keys: "body.txet"' in judge({"txet": "a"}, ["", False, 1]).notes
    for body in ({"loud": "false"}, {"times": 1.5}):
        with pytest.raises(FencepostError, match=f"line 1 was not understood .*{min(body)}"):
            judge(body, ["", True, 1])


def test_only_the_checkpoint_protocol_knows_the_lease_grace(tmp_path):
    def ignores_it(spec, lines):
        return 'ignored keys: "lease_grace_seconds"' in validate(spec, write(tmp_path / "log", [HEADER], lines)).notes

    assert ignores_it(empty_desk, [{"operation": "echo", "body": {}, "reply": ["", False, 1]}])
    assert not ignores_it("checkpoint.participant", call("prepare", "a", {"phase": "prepared"}))
