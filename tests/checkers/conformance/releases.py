"""The published bugs, and running `conform` on a release that is installed into a folder."""

import json
import os
import subprocess
import sys
from pathlib import Path

FILE = Path(__file__).with_name("published.py")
PSYCOPG = "psycopg[binary]==3.1.20 psycopg-pool"
# The package, the releases with and without the bug, the adapter, the spec, the options, and a step of the finding.
BUGS = [
    (PSYCOPG, "3.1.6", "3.1.7", "psycopg_pool", "pool", ["--cancel"], "cancel"),
    ("anyio", "4.9.0", "4.16.0", "anyio_limiter", "pool", ["--cancel", "--keep-going"], "in the same tick, cancel"),
    ("anyio", "4.1.0", "4.16.0", "anyio_limiter", "resizable", ["--keep-going"], "resize(size=3)"),
    ("aiolimiter", "1.1.0", "1.1.1", "aiolimiter_bucket", "leaky", [], "take(amount=3)"),
    ("janus", "1.2.0", "2.0.0", "janus_queue", "closable", [], "close()"),
]


def installed(folder, package, release):
    if not (target := folder / f"{package.split()[-1]}-{release}").exists():
        install = ["pip", "install", "-q", "--target", target, *f"{package}=={release}".split()]
        subprocess.run([sys.executable, "-m", *install], check=True, capture_output=True)
    return target


def conform(release, make, spec, *options):
    spec = spec if "." in spec else f"{FILE}:{spec}"
    command = [sys.executable, "-B", "-m", "checkers", "conform", f"{FILE}:{make}", "--spec", spec, "--json", *options]
    done = subprocess.run(command, capture_output=True, env={**os.environ, "PYTHONPATH": str(release)})
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def steps_to_hang(result, step):
    """The length of the shortest finding that has such a step and leaves a call unanswered."""
    traces = result.get("findings") or [{"finding": result.get("finding"), "steps": result.get("trace")}]
    hangs = [each["steps"] for each in traces if each["steps"] and each["finding"]["property"] == "calls-are-answered"]
    return min((len(steps) for steps in hangs if any(step in each["event"] for each in steps)), default=None)
