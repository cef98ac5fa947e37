"""Runs the command line in this process, through its real entry point."""

import io
import sys
from unittest import mock

from checkers.cli import main


def fencepost(*arguments: object, typed: str = "", by_hand: bool = False) -> tuple[int, str, str]:
    """The exit status, the output and the errors."""
    keyboard, out, err = io.StringIO(typed), io.StringIO(), io.StringIO()
    keyboard.isatty = lambda: by_hand
    with mock.patch.multiple(sys, argv=["fencepost", *map(str, arguments)], stdin=keyboard, stdout=out, stderr=err):
        try:
            main()
        except SystemExit as end:
            return end.code or 0, out.getvalue(), err.getvalue()
    raise AssertionError("the command did not exit")
