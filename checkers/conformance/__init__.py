"""Holding real code against a spec: in process, over HTTP, and from logs."""

from collections.abc import Iterable
from os import PathLike

from checkers.result import Result
from fsm import Spec


def conform(
    target: object,
    *,
    spec: Spec | str | None = None,
    seed: int = 0,
    operations: Iterable[str] | None = None,
    waive: Iterable[str] = (),
    examples: int = 200,
) -> Result:
    """Drive `target` (a `make` function, `file.py:make`, an ASGI app or a URL), and judge its replies."""
    raise NotImplementedError


def validate(spec: Spec | str, log: str | PathLike[str], *, waive: Iterable[str] = ()) -> Result:
    """Judge a recorded log."""
    raise NotImplementedError


def rerun(trace: str | PathLike[str], target: object = None) -> Result:
    """Play a finding that was saved with `result.trace.save(path)` against the implementation again."""
    raise NotImplementedError
