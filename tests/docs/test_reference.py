"""The page on the reference servers works as written."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from typer.main import get_command

from checkers.cli import app
from tests.docs.manual import DOCS

PAGE = (DOCS / "reference.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```$", PAGE, re.M | re.S)


@pytest.mark.slow
def test_the_session_prints_what_the_page_shows(tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "no_proxy": "127.0.0.1"}
    script = "set -e\n" + "echo\n".join(blocks("sh"))
    options = {"cwd": tmp_path, "env": environment, "stdout": subprocess.PIPE, "text": True, "process_group": 0}
    with subprocess.Popen(["bash", "-c", script], **options) as session:
        try:
            printed, _ = session.communicate(timeout=90)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(session.pid, signal.SIGKILL)
    assert (session.returncode, printed.split()) == (0, "".join(blocks("text")).split())


def test_the_python_runs():
    (code,) = blocks("python")
    exec(code, {})


def test_every_option_is_on_the_page():
    options = [(each.secondary_opts or each.opts)[0] for each in get_command(app).commands["serve"].params]
    assert sorted(re.findall(r"^\| `(--[a-z-]+)", PAGE, re.M)) == sorted(options)
