import re
from pathlib import Path

import pytest

from specs.checkpoint.reference.wire import CODES

PAGE = (Path(__file__).parents[4] / "docs/control-plane.md").read_text(encoding="utf-8")
FIRST, SECOND = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize("code", [FIRST, SECOND], ids=["in process", "over HTTP"])
def test_the_examples_run_and_their_assertions_hold(code):
    exec(code, {})


def test_the_table_of_errors_is_the_one_that_is_served():
    rows = re.findall(r"^\| `(\w+)` \| (?:`(\w+)`|the same) \| (\d+) \|", PAGE, re.MULTILINE)
    assert len(rows) == 11
    assert all(CODES[code] == (later or code, int(status)) for code, later, status in rows)
