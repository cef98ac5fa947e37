import asyncio
import gc
import io
import json
import sys

import pytest

from checkers.conformance import conform, validate
from checkers.conformance.log import Reader
from checkers.core.loading import load
from fsm import FencepostError
from specs.checkpoint.reference import adapter
from specs.checkpoint.reference.log import Log
from tests.checkers.conformance.logs import HEADER, PREPARED, REOPENED, call, checkpoints, end, refused, start, write

SPEC = load("checkpoint.participant")
FENCED = {"phase": "idle", "idempotent": True}
IDLE = {"phase": "idle", "report": {"ready": True}}


@pytest.fixture
def judge(tmp_path):
    return lambda *parts, header=HEADER, **options: validate(
        SPEC, write(tmp_path / "log", [header] * bool(header), *parts), **options
    )


@pytest.mark.slow
@pytest.mark.parametrize("header", [HEADER, None])
def test_many_ids_at_several_participants(judge, header):
    result = judge(checkpoints(210), header=header)
    assert result.holds and result.details["calls"] == 1050, result
    assert ("leases were not compared" in str(result)) == (header is None)


@pytest.mark.parametrize("ending", [call("resume", "a", REOPENED, 700), []], ids=["resume", "expiry"])
def test_the_race_is_blamed_on_its_line(judge, ending):
    before = [start(1, "prepare", "a"), start(2, "renew", "a", 600), end(2, {"lease_expires_at": 1260}, 600), *ending]
    before += call("prepare", "b", PREPARED, 1300)
    assert judge(before, [end(1, IDLE, 1300)]).holds
    result = judge(before, [end(1, PREPARED, 1300)])
    assert result.details["line"] == len(before) + 2
    assert 'the spec allows {"phase": "idle"' in str(result)
    # Unless the log is ordered, the reply may be a true one that was slow.
    assert judge(before, [end(1, PREPARED, 1300)], header={**HEADER, "ordered": False}).holds
    assert judge(before, [end(1, PREPARED, 1300)], waive=["prepare finds its id ended"]).holds


@pytest.mark.parametrize(
    ("fits", "entries"),
    [
        (False, call("status", None, IDLE, 100)),
        (True, call("status", None, IDLE, 661)),
        (True, call("renew", "a", {"lease_expires_at": 1321}, 661)),
        (False, call("renew", "a", {"lease_expires_at": 1460}, 800)),
        (True, call("renew", "a", refused("checkpoint_stale"), 800)),
        (False, call("renew", "a", {"lease_expires_at": 600})),
        (False, call("commit", "a", refused("deadline_exceeded"), checkpoint_dir="d")),
        (True, call("commit", "a", refused("invalid_checkpoint_state"), checkpoint_dir="d")),
        (True, call("commit", "a", refused("restart_in_scope"), checkpoint_dir="d", episode_ids=[{"rollout_id": "r"}])),
        (False, call("commit", "a", refused("restart_in_scope"), checkpoint_dir="d")),
        (True, call("commit", "a", refused("invalid_request"))),
        (True, [start(1, "resume", "a"), *call("status", None, IDLE)]),
        (True, [start(1, "resume", "a"), end(1, refused("unreachable")), *call("status", None, IDLE)]),
        (True, [start(1, "resume", "a"), {"time": 0, "participant": "p", "call": 1, "cancelled": True}]),
        (True, [HEADER, *call("prepare", "b", PREPARED)]),
        (True, call("prepare", "b", PREPARED, participant="q")),
        (False, call("prepare", "b", PREPARED)),
    ],
)
def test_what_may_follow_a_prepare(judge, fits, entries):
    assert judge(call("prepare", "a", PREPARED), entries).verdict == ("holds" if fits else "violated")


@pytest.mark.parametrize(("others", "fenced"), [(63, True), (64, False)])
def test_the_fence_holds_64_ids(judge, others, fenced):
    ended = [entry for n in range(others + 1) for entry in call("resume", f"e{n}", FENCED)]
    assert judge(ended, call("prepare", "e0", refused("stale_checkpoint"))).holds == fenced
    assert judge(ended, call("prepare", "e0", PREPARED)).holds != fenced


def test_ids_that_end_concurrently_do_not_multiply_the_runs(judge):
    pairs = [
        [start(1, "resume", f"x{n}"), start(2, "resume", f"y{n}"), end(1, FENCED), end(2, FENCED)] for n in range(36)
    ]
    header = {**HEADER, "ordered": False}
    pairs.append(call("resume", "z", FENCED))
    for name in ("x4", "y4"):
        assert judge(*pairs, call("renew", name, refused("invalid_phase")), header=header).holds
    assert judge(*pairs, call("renew", "x30", refused("invalid_phase")), header=header).verdict == "violated"


def test_ordinary_untidiness(tmp_path):
    lines = write(tmp_path / "log", [HEADER], ({**e, "host": "é"} for e in checkpoints(2))).read_text().splitlines()
    (tmp_path / "log").write_bytes(("\ufeff" + "\r\n\r\n".join(lines)[:-9]).encode())
    result = validate(SPEC, tmp_path / "log")
    assert result.holds and result.details["calls"] == 9 and "is cut off" in str(result)
    assert 'ignored keys: "host"' in result.notes


GOOD = call("prepare", "a", PREPARED)
AT = {"time": 0, "participant": "p"}


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([{**AT, "n": 1, "method": "resume"}], 'line 4: it has the keys "time", "participant", "n", "method"'),
        ([{}], "line 4: it has no key"),
        ([{"lease_grace_seconds": 5}], "line 4: it has the keys"),
        ([{"format": 1, "method": "resume", "body": {}}], "line 4: it has the keys"),
        ([start(1, "status", None), {**AT, "call": 1, "cancelled": "yes"}], "line 5: it has the keys"),
        (call("abort", "a", refused("invalid_phase")), "line 4 was not understood .*abort"),
        (call("resume", None, refused("checkpoint_conflict")), "line 4 was not understood .*checkpoint_id"),
        ([end(0, PREPARED)], "line 4: call 0 ends, but it is not open"),
        ([start(1, "resume", "a"), start(1, "resume", "b") | end(1, REOPENED)], "line 5: call 1 was started on line 4"),
        ([start(1, "resume", "a"), start(1, "renew", "a") | end(1, REOPENED)], "line 5: call 1 was started on line 4"),
        ([start(1, "resume", "a"), HEADER, end(1, REOPENED)], "line 6: call 1 ends, but it is not open"),
    ],
)
def test_good_lines_do_not_excuse_a_bad_one(judge, entries, message):
    with pytest.raises(FencepostError, match=message):
        judge(GOOD, entries)


def test_an_end_may_say_again_what_the_call_was(judge):
    assert judge([GOOD[0], GOOD[0] | GOOD[1]]).details["calls"] == 1


@pytest.mark.parametrize("entry", [start(1, "resume", "a"), HEADER, start(1, "abort", "a")])
def test_a_key_that_may_hold_a_reply_is_no_pass(judge, entry):
    result = judge(GOOD, [entry | {"answer": PREPARED}])
    assert result.verdict == "inconclusive" and "line 4 was not understood" in result.notes[0]


@pytest.mark.parametrize(
    ("entries", "count", "note"),
    [
        ([], ("unanswered", 0), "0 calls had no end"),
        ([], ("cut_off", False), "the log is not cut off"),
        ([start(1, "status", None), start(2, "status", None)], ("unanswered", 2), "warning: 2 calls had no end"),
        ([start(1, "status", None), HEADER], ("unanswered", 1), "warning: 1 call had no end"),
        (call("resume", "a", refused("unreachable")), ("unanswered", 1), "warning: 1 call had no end"),
        ([start(1, "prepare", "a"), {**AT, "call": 1, "cancelled": True}], ("cancelled", 1), "1 call cancelled"),
        (call("abort", "a", refused("not_found")), ("skipped", 2), "2 lines of malformed calls"),
        ([HEADER, *GOOD], ("restarts", 1), "1 restart of the servers"),
        (
            call("status", None, refused("unauthorized"), participant="q"),
            ("turned_away", 1),
            'warning: no reply was judged at 1 participant: "q"',
        ),
    ],
)
def test_what_was_not_judged_is_counted_and_said(judge, entries, count, note):
    result = judge(GOOD, entries)
    assert result.holds and count in result.to_json().items() and f"  {note}" in str(result)


def test_what_was_not_compared_before_a_restart_is_said(judge):
    assert "leases were not compared" in str(judge(GOOD, [HEADER], GOOD, header=None))


@pytest.mark.slow
def test_a_line_may_be_cut_off_anywhere(tmp_path):
    path = write(tmp_path / "log", [HEADER], GOOD)
    before = path.read_bytes()
    last = rb'{"time": -1.5e+3, "call": 1, "operation": "status", "body": {"a": [true, null, "\ud83d\ude00\\ %s"]}}'
    last %= "é".encode()
    for length in range(1, len(last) + 1):
        path.write_bytes(before + last[:length])
        result = validate(SPEC, path)
        assert result.holds and result.details["cut_off"] == (length < len(last)), last[:length]


@pytest.mark.parametrize("last", ["{0}{0}", "{0},", "{0}{{", "{{'call': 1}}", '{{"reply": 1, "reply": 2}}'])
def test_a_last_line_that_is_wrong_is_not_taken_for_cut_off(tmp_path, last):
    path = write(tmp_path / "log", [HEADER], GOOD)
    path.write_text(path.read_text() + last.format(json.dumps(GOOD[0])))
    with pytest.raises(FencepostError, match=r"line 4: it (is not JSON|has the key .reply. twice)"):
        validate(SPEC, path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "nothing to judge"),
        (b'{"format": 1}\n{"level": "info"}\n', 'line 2: it has the keys "level", but'),
        (b'{"format": 1}\n{"time": 0, "ca', "nothing to judge; its last line is cut off"),
        (b'{"time": 0, "call": 1, "operation": "status", "answer": {}}\n', 'judge; line 1 .* key "answer"'),
        (b'{"time": 0, "call": 1, "operation": "status"}\n', "nothing to judge"),
        (b'{"format": 2}\n', "line 1: the log has format 2"),
        (b'{"format": 1, "lease_grace_seconds": "x"}\n', "line 1: `lease_grace_seconds`"),
        (b"\n{oops\n{}\n", "line 2: it is not JSON"),
        (b"\n\xff\n", "line 2: it is not UTF-8"),
        (b"[1]\n", "line 1: expected a JSON object"),
        (b"[" * 100_000 + b"\n", "line 1: it is nested too deeply"),
        (b'{"time": 0, "call": 1, "reply": {}}\n', "line 1: call 1 ends, but it is not open"),
        (b'{"time": 0, "call": 1, "operation": "status"}\n' * 2, "line 2: call 1 was started on line 1"),
        (b'{"time": NaN, "call": 1, "operation": "status"}\n', "line 1: `time`"),
        (b'{"time": 0, "call": [], "operation": "status"}\n', "line 1: `call`"),
        (b'{"time": 0, "operation": "prepar", "reply": {}}\n', "line 1 was not understood .*did you mean 'prepare'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_log_is_an_error_that_names_its_line(tmp_path, text, message):
    (tmp_path / "log").write_bytes(text)
    with pytest.raises(FencepostError, match=message):
        validate(SPEC, tmp_path / "log")


@pytest.mark.parametrize("code", ["unauthorized", "not_found", "invalid_request", "too_large"])
def test_calls_that_were_turned_away_are_no_evidence(judge, code):
    turned_away = call("prepare", "a", refused(code))
    with pytest.raises(FencepostError, match="turned away unread, so there is nothing to judge"):
        judge(turned_away)
    result = judge(turned_away, call("prepare", "a", PREPARED))
    assert result.holds and (result.details["calls"], result.details["turned_away"]) == (1, 1)


def test_too_much_concurrency_is_inconclusive(judge, monkeypatch):
    monkeypatch.setattr("checkers.conformance.positions.MAX_POSITIONS", 50)
    assert judge([start(n, "resume", f"e{n}") for n in range(9)], [end(0, FENCED)]).verdict == "inconclusive"


@pytest.mark.slow
def test_memory_is_flat(judge, monkeypatch):
    take, blocks = Reader._take, []

    def measured(reader, line, entry):
        if line in (12_000, 22_000):  # by then, the memory of the last 1,000 commits is full
            sys._clear_type_cache()  # it slowly fills with up to 4,096 names
            gc.collect()
            blocks.append(sys.getallocatedblocks())
        take(reader, line, entry)

    monkeypatch.setattr(Reader, "_take", measured)
    assert judge([start(9, "prepare", "never-answered", participant="server0")], checkpoints(2200)).holds
    assert blocks[1] - blocks[0] < 500


@pytest.mark.slow
@pytest.mark.parametrize(("faults", "ordered"), [([], True), ([], False), (["prepare-reports-open-phase"], True)])
def test_logs_of_the_reference_under_the_harness(tmp_path, faults, ordered):
    file = io.StringIO()

    def make(grace, pause):
        made = adapter.make(grace, pause, map(SPEC.fault, faults))
        logged = Log(file, grace, ordered=ordered).wrap("p", made.call.__self__)

        async def call(operation, body):
            # Real clocks do not jump, so the lease timer gets its turn first.
            for _ in range(5):
                await asyncio.sleep(0)
            return await logged.call(operation, body)

        made.call = call
        return made

    conform(make, examples=50)
    (tmp_path / "log").write_text(file.getvalue())
    result = validate(SPEC, tmp_path / "log")
    assert result.verdict == ("violated" if faults else "holds"), result
