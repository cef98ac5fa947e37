"""Records a release in a new folder here. With that release installed: python -m tests.release.record NAME"""

import importlib
import json
import os
import re
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from pkgutil import resolve_name

import fsm
from tests.release import surface
from tests.release.surface import CONTROL, control, files

FAULTY = '''"""A participant with the prepare race."""

from checkers import load
from specs.checkpoint.reference import adapter

RACE = load("checkpoint.participant").fault("prepare-reports-open-phase")


def make(lease_grace_seconds, pause):
    return adapter.make(lease_grace_seconds, pause, [RACE])
'''
WRITERS = [
    "check checkpoint.participant --fault prepare-reports-open-phase --trace safety.json",
    "check checkpoint.lease --fault lease-never-expires --trace liveness.json",
    "conform faulty.py:make --operations prepare,resume,status --trace finding.json",
]
LINES = [
    "list classic --json",
    "list classic.two_phase --set managers=2 --fault commits-early",
    "check classic.two_phase --set managers=2 --json",
    "check classic.two_phase --fault commits-early --only consistent --no-reduce --max-memory 4G --json",
    "check classic.two_phase --max-states 1 --json",
    "check classic.coordinator_crash --fault decision-in-memory --json",
    "check classic --json",
    "check classic.nothing",
    "check classic.two_phase --no-such-flag",
    "explore classic.two_phase --examples 2 --seed 1 --json",
    "explore classic.two_phase --fault commits-early --json",
    "replay safety.json --json",
    "replay liveness.json --json",
    "replay finding.json --json",
    "replay safety.json --spec classic.two_phase",
    "conform faulty.py:make --replay finding.json --json",
    "conform specs.checkpoint.reference.adapter:make --replay finding.json --json",
    "conform specs.checkpoint.reference.adapter:make --seconds 0.001 --operations prepare,resume --json",
    "validate checkpoint.participant calls.jsonl --json",
    "validate checkpoint.participant wrong.jsonl --json",
    "validate checkpoint.participant safety.json",
    *(f"show classic.two_phase --format {form}" for form in ("table", "markdown", "mermaid", "dot", "html")),
    *(f"show {name}.json" for name in ("safety", "liveness", "finding")),
    "step classic.two_phase",
    "step safety.json",
]


def public_names(root):
    """Those in any `__all__`, and those that the docs import."""
    for path in (path for package in ("fsm", "specs", "checkers") for path in (root / package).rglob("*.py")):
        if re.search(r"^__all__ =", path.read_text("utf-8"), re.M):
            module = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
            yield from (f"{module}:{name}" for name in importlib.import_module(module).__all__)
    for page in (root / "README.md", *(root / "docs").rglob("*.md")):
        imports = re.findall(r"^ *from ((?:fsm|specs|checkers)\S*) import (.*)", page.read_text("utf-8"), re.M)
        yield from (f"{module}:{name}" for module, names in imports for name in names.split(", "))


def write_checkpoint():
    """Of one rollout that is in its verification."""
    with ThreadPoolExecutor() as pool, surface.serving() as (_, send):
        pool.submit(send, "agent", "/run", surface.task("saved", 600))
        while not send("verifier", "/counts").json():
            time.sleep(0.05)
        for operation, more in (("prepare", {}), ("commit", files("checkpoint"))):
            for server in ("model", "agent", "verifier"):
                send(server, f"{CONTROL}/{operation}", control("kept", **more)).raise_for_status()


def record(folder):
    root = Path(fsm.__file__).parents[1]
    folder.mkdir()
    os.chdir(folder)
    Path("faulty.py").write_text(FAULTY)
    for line in WRITERS:
        assert surface.fencepost(line)[0] == 1, line
    write_checkpoint()
    routes = surface.routes("--log", "calls.jsonl")
    start = "".join(Path("calls.jsonl").read_text().splitlines(keepends=True)[:3])
    Path("wrong.jsonl").write_text(start.replace('"idle"', '"prepared"'))
    offered = {
        "names": {name: surface.shape(resolve_name(name)) for name in sorted(public_names(root))},
        "returned": surface.returned(),
        "specs": surface.specs(),
        "flags": surface.flags(),
        "commands": {line: surface.outcome(line) for line in LINES},
        "routes": routes,
    }
    Path("surface.json").write_text(json.dumps(offered, indent=1) + "\n")
    for litter in ("scratch", ".hypothesis"):
        shutil.rmtree(litter, ignore_errors=True)


if __name__ == "__main__":
    record(Path(__file__).resolve().with_name(sys.argv[1]))
