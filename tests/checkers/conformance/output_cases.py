"""The code of docs/outputs.md."""

import re
from functools import partial
from pathlib import Path

PAGE = (Path(__file__).parents[3] / "docs/outputs.md").read_text()
FILES = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE, re.DOTALL))


def make_of(source):
    names = {}
    exec(source, names)
    return names["make"]


def reference(*faults):
    return partial(make_of(FILES["controller_adapter.py"]), faults=faults)


def finding(result, name):
    """The text of the counterexample to that property."""
    assert result[name].verdict == "violated", result
    return str(result[name].trace)
