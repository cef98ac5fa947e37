"""Callbacks that read something outside the state: which of those reads can decide it."""

import linecache
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from types import FrameType

from attrs import frozen
from transitions.core import Condition

from checkers.adoption.fields import Fields
from checkers.adoption.flow import Flow, Risk, Site
from checkers.purity.outside import noticing, package_of, stack_of


@frozen
class Read:
    """`stack` has the user's calls that led to it, innermost first. `line` says where it was made."""

    what: str
    line: str
    stack: tuple[Site, ...]
    in_condition: bool

    @classmethod
    def at(cls, what: str, frame: FrameType, own: Collection[str]) -> "Read":
        """`own` are the files of the user's code."""
        frames = list(stack_of(frame))
        callback = frames[: next((n for n, f in enumerate(frames) if package_of(f) in ("transitions", "checkers")), 0)]
        theirs = [each for each in callback if each.f_code.co_filename in own]
        return cls(
            what,
            _line(theirs[0] if theirs else frame) if callback else "a callback that is a library's own function",
            tuple((each.f_code, each.f_lasti) for each in theirs),
            any(f.f_code.co_name == "check" and isinstance(f.f_locals.get("self"), Condition) for f in frames),
        )

    def refusal(self, subject: str) -> str:
        return (
            f"{subject} depends on {self.what}, which is not part of the state, so one run says nothing of the next\n"
            f"  at {self.line}\n"
            "Make it an argument of the trigger, with the values to try in `triggers`, or keep it in an attribute"
        )

    def warning(self) -> str:
        return f"a callback reads {self.what}, and only the values that it happened to get were tried ({self.line})"


class Reads:
    def __init__(self, fields: Fields) -> None:
        self._fields = fields
        self.files = {code.co_filename for code in fields.reach.code if not code.co_filename.startswith("<")}
        self._risks: dict[Read, Risk] = {}

    @contextmanager
    def noting(self) -> Iterator[list[Read]]:
        reads: list[Read] = []
        with noticing(lambda what, frame: reads.append(Read.at(what, frame, self.files))):
            yield reads

    def risk(self, read: Read) -> Risk:
        if read not in self._risks:
            self._risks[read] = Risk.DECIDES if read.in_condition else self._flow.risk(read.stack)
        return self._risks[read]

    def ignored(self) -> Iterator[str]:
        """A warning for each ignored attribute that is not only written."""
        for path in dict.fromkeys(path for member in self._fields.members for path in member.ignored):
            if self._flow.matters(_last_name(path)):
                yield (
                    f"{path!r} is ignored, so only its first value was tried, but a condition, a property or the state "
                    "may depend on it; if it changes, name it in `attributes`"
                )

    @cached_property
    def _flow(self) -> Flow:
        fields = self._fields
        edges = [edge for member in fields.members for edge in member.chart.edges]
        deciders = [*fields.tests.values(), *(each.func for edge in edges for each in edge.transition.conditions)]
        return Flow(
            fields.reach.code,
            state={_last_name(field.path) for field in fields.state_fields},
            ignored={_last_name(path) for member in fields.members for path in member.ignored},
            triggers={"trigger", "dispatch", "set_state", *(edge.trigger for edge in edges)},
            deciders=set(map(_last_name, deciders)),
        )


def _line(frame: FrameType) -> str:
    file, number = frame.f_code.co_filename, frame.f_lineno
    return f"{file}:{number}, in {frame.f_code.co_name}: {linecache.getline(file, number).strip()}"


def _last_name(named: object) -> str:
    """The name that code uses for a path or a function."""
    if isinstance(named, partial):
        return _last_name(named.func)
    return (named if isinstance(named, str) else getattr(named, "__name__", "")).rpartition(".")[2].partition("#")[0]
