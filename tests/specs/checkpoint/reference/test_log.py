"""The call log: its promise of order, and a disk that fills."""

import asyncio
import errno
import io
import json
import os

import pytest

from checkers.conformance import validate
from fsm import FencepostError
from specs.checkpoint.participant.faults import PREPARE_REPORTS_OPEN_PHASE
from specs.checkpoint.participant.specs.participant import spec
from specs.checkpoint.reference import serve
from specs.checkpoint.reference.deployment import deploy
from specs.checkpoint.reference.http import Client
from specs.checkpoint.reference.log import Log
from tests.specs.checkpoint.reference.planes import Server, on_a_loop, until


class Disk(io.StringIO):
    full = False

    def write(self, text):
        if self.full:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return super().write(text)


@pytest.mark.parametrize(("faults", "fits"), [((), True), ([PREPARE_REPORTS_OPEN_PHASE], False)])
def test_validate_sees_the_prepare_race_in_a_log(tmp_path, faults, fits):
    async def race(file):
        go_on = asyncio.Event()
        pauses = [go_on.wait]
        server = Server(faults=faults, pause=lambda: pauses.pop()() if pauses else asyncio.sleep(0))
        server.plane = Log(file).wrap("agent", server.plane)
        first = await server.blocked_prepare()
        await server.ask("resume")
        await until(lambda: not pauses)
        server.set_ready(True)
        await server.ask("prepare", "B")
        go_on.set()
        await first

    with open(tmp_path / "log", "w") as file:
        on_a_loop(race)(file)
    assert validate(spec, tmp_path / "log").holds == fits


@on_a_loop
async def test_no_other_task_runs_between_a_change_of_phase_and_its_line(tmp_path):
    server, text = Server(), io.StringIO()
    plane, server.plane = server.plane, Log(text).wrap("agent", server.plane)
    files = {"checkpoint_dir": str(tmp_path), "episode_ids": []}
    for call, fields, phase in [
        (["prepare"], {}, "prepared"),
        (["commit"], files, "committed"),
        (["resume"], {}, "idle"),
        (["restore", "B"], files, "restored"),
    ]:
        asking = asyncio.create_task(server.ask(*call, **fields))
        while plane.state.phase.value != phase:
            await asyncio.sleep(0)
        assert json.loads(text.getvalue().splitlines()[-1])["reply"]["phase"] == phase == await asking


@on_a_loop
async def test_a_log_of_a_client_cannot_claim_to_be_ordered():
    async with Client("http://127.0.0.1:8000", "token") as client:  # It makes no call.
        with pytest.raises(FencepostError, match="ordered=False"):
            Log(io.StringIO()).wrap("agent", client)
        Log(text := io.StringIO(), ordered=False).wrap("agent", client)
    assert json.loads(text.getvalue())["ordered"] is False


@on_a_loop
async def test_a_full_disk_ends_the_log_with_an_error_and_fails_no_call(monkeypatch, caplog):
    disk = Disk()
    monkeypatch.setattr(serve, "open", lambda *_, **__: disk, raising=False)
    with pytest.raises(FencepostError, match="jsonl lacks the later calls: No space left"):
        async with (
            deploy() as servers,
            serve.serve(servers, log="calls.jsonl") as served,
            Client(served.urls["agent"], served.token) as agent,
        ):
            for disk.full in (False, True, False):
                assert (await agent.call("status"))["phase"] == "idle"
            assert len(disk.getvalue().splitlines()) == 3
    assert caplog.text.count("the call log ends here") == 1
