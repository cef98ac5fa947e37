"""Published bugs are found in the releases that had them, with no random run, and so on every seed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
FILE = Path(__file__).with_name("published.py")
PSYCOPG = "psycopg[binary]==3.1.20 psycopg-pool"


def conform(folder, package, release, make, spec, *options):
    install = ["pip", "install", "-q", "--target", folder / release, *f"{package}=={release}".split()]
    subprocess.run([sys.executable, "-m", *install], check=True, capture_output=True)
    command = ["checkers", "conform", f"{FILE}:{make}", "--spec", f"{FILE}:{spec}", "--json", "--seconds", "600"]
    environment = {**os.environ, "PYTHONPATH": str(folder / release)}
    done = subprocess.run([sys.executable, "-B", "-m", *command, *options], capture_output=True, env=environment)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("package", "broken", "mended", "make", "spec", "options", "step"),
    [
        (PSYCOPG, "3.1.6", "3.1.7", "psycopg_pool", "pool", ["--cancel"], "cancel"),
        ("anyio", "4.9.0", "4.16.0", "anyio_limiter", "pool", ["--cancel"], "in the same tick, cancel"),
        ("anyio", "4.1.0", "4.16.0", "anyio_limiter", "resizable", [], "resize(size=3)"),
        ("aiolimiter", "1.1.0", "1.1.1", "aiolimiter_bucket", "leaky", [], "take(amount=3)"),
        ("janus", "1.2.0", "2.0.0", "janus_queue", "closable", [], "close()"),
    ],
)
def test_the_bug_is_found_and_its_fix_passes(tmp_path, package, broken, mended, make, spec, options, step):
    # In anyio, another bug comes first.
    more = ["--keep-going"] * (package == "anyio")
    found = conform(tmp_path, package, broken, make, spec, "--examples", "0", *options, *more)
    traces = found.get("findings") or [{"finding": found["finding"], "steps": found["trace"]}]
    hangs = [each["steps"] for each in traces if each["finding"]["property"] == "calls-are-answered"]
    assert any(len(steps) <= 8 and any(step in each["event"] for each in steps) for steps in hangs), found
    passed = conform(tmp_path, package, mended, make, spec, "--examples", "20", *options)
    assert passed["verdict"] == "holds", passed
