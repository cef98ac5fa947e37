"""Follows a page of the manual as a reader would, in an empty folder.

A `python FILE` block is added to that file, a `diff FILE` block is applied to it, and each command of a `console`
block is run. Its output must be what the page shows, where `...` stands for anything.
"""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def shell(command: str, folder: Path) -> subprocess.CompletedProcess[str]:
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    # An edit made within a second of the last would otherwise be missed by the bytecode cache.
    environment = os.environ | {"PATH": path, "PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True, encoding="utf-8")


def follow(page: Path, folder: Path) -> int:
    """Gives the number of commands that were run."""
    commands = 0
    for language, name, body in re.findall(r"^```(\w*) ?(\S*)\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S):
        if language == "python":
            assert name, f"{page.name} has Python that belongs to no file, so nothing would run it"
            with (folder / name).open("a", encoding="utf-8") as file:
                file.write(body + "\n\n")
        elif language == "diff":
            _patch(folder / name, body)
        elif language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", body, re.M):
                _run(command, shown, folder)
                commands += 1
    return commands


def _patch(path: Path, diff: str) -> None:
    text = path.read_text("utf-8")
    for hunk in diff.split("@@\n"):
        old, new = ("".join(line[1:] for line in hunk.splitlines(True) if line[0] != other) for other in "+-")
        assert text.count(old) == 1, f"this must be in {path.name} once:\n{old}"
        text = text.replace(old, new)
    path.write_text(text, "utf-8")


def _run(command: str, shown: str, folder: Path) -> None:
    done = shell(command, folder)
    violated = command.startswith(("fencepost check", "fencepost mutate")) and bool(
        re.search("VIOLATED|SURVIVED", done.stdout)
    )
    assert done.returncode == int(violated), f"{command}\n{done.stdout}{done.stderr}"
    fits = doctest.OutputChecker().check_output(shown, done.stdout, doctest.ELLIPSIS | doctest.DONT_ACCEPT_BLANKLINE)
    assert fits, f"{command}\nprinted:\n{done.stdout}\nbut the page shows:\n{shown}"
