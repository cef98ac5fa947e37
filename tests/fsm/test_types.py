import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_mypy_reports_each_mistake_in_a_row_or_a_property_and_nothing_else(tmp_path):
    sample = Path(__file__).with_name("typed.py")
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir", str(tmp_path), str(sample)]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    marked = {n for n, line in enumerate(sample.read_text().splitlines(), 1) if line.endswith("# wrong")}
    assert {int(n) for n in re.findall(r"typed\.py:(\d+): error", output)} == marked, output
