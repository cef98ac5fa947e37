"""The adapter of docs/agent.md, run as a reader would, on an agent behind FastAPI."""

import json
import re
from pathlib import Path

import pytest

from tests.checkers.conformance.test_manual import run

PAGE = (Path(__file__).parents[3] / "docs/agent.md").read_text()
ADAPTER = re.search(r"```python\n(# adapter.py\n.*?)```", PAGE, re.DOTALL)[1]


def test_the_adapter_is_short():
    assert len(ADAPTER.splitlines()) <= 40


@pytest.mark.slow
def test_from_adapter_to_finding(tmp_path, monkeypatch):
    pytest.importorskip("fastapi")
    monkeypatch.chdir(tmp_path)
    here = Path(__file__).parent
    source = (here / "my_agent.py").read_text().replace("tests.checkers.agent.", "")
    Path("plain_agent.py").write_text((here / "plain_agent.py").read_text())
    Path("adapter.py").write_text(ADAPTER)
    Path("my_agent.py").write_text(source + "MISTAKE = 'a late reply is not held'\n")
    search, gap = re.findall(r"\$ (fencepost .*)", PAGE)
    found = run(search := f"{search} --seconds 600 --examples 0")
    assert found.returncode == 1 and re.search(r"```text\n(.*?)```", PAGE, re.DOTALL)[1] in found.stdout
    assert (
        json.loads(run("fencepost conform adapter.py:make --replay finding.json --json").stdout)["verdict"]
        == "violated"
    )
    Path("my_agent.py").write_text(source)
    assert run(search).returncode == 0
    assert (steered := run(gap)).returncode == 1 and "generate a second time" in steered.stdout
