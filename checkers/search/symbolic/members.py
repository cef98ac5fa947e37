"""Watching which members of a set a function asks about, so that n members need not cost 2^n answers.

A function always runs on the real set first. A run on a `Probe` only tells how far that answer carries. It gives up
as soon as anything would tell the probe from a set.
"""

import sys
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from types import FrameType
from typing import Any, NoReturn

from attrs import define, evolve, frozen

from checkers.purity.outside import package_of
from fsm.values import exact

_OPAQUE = "hash len iter repr str format lt gt and rand xor rxor ror rsub reduce_ex"  # and every attribute


class GiveUp(BaseException):
    """The spec's own code should not catch this, and it is noticed if it does."""


@define
class Watch:
    """A set: the bit of each member that its slot has had, its `code`, and the bits that have been `read`."""

    members: Mapping[Hashable, tuple[Any, int]]
    code: int
    read: int = 0
    failed: bool = False

    def give_up(self) -> NoReturn:
        self.failed = True
        raise GiveUp


@frozen
class Edit:
    """The watched set, with the bits of `mask` made as in `code`."""

    watch: Watch
    mask: int = 0
    code: int = 0

    def has(self, bit: int) -> bool:
        self.watch.read |= bit & ~self.mask
        return bool(bit & (self.code if bit & self.mask else self.watch.code))

    def bits_of(self, value: object) -> list[int]:
        """As a set sees it, 1 is True."""
        return [bit for member, bit in self.watch.members.values() if value in frozenset([member])]

    def others(self, other: Any) -> list[Any]:
        return sorted(other, key=repr) if type(other) in (set, frozenset) else self.watch.give_up()


class Probe:
    __slots__ = ("edit",)

    def __init__(self, edit: Edit) -> None:
        self.edit = edit

    def __contains__(self, value: object) -> bool:
        edit = edit_of(self)
        return any(map(edit.has, edit.bits_of(value)))

    def __ge__(self, other: Any) -> bool:
        return all(each in self for each in edit_of(self).others(other))

    def __le__(self, other: Any) -> bool:
        edit = edit_of(self)
        allowed = {bit for each in edit.others(other) for bit in edit.bits_of(each)}
        return not any(edit.has(bit) for _, bit in edit.watch.members.values() if bit not in allowed)

    def __eq__(self, other: object) -> bool:
        return self >= other and self <= other

    def __bool__(self) -> bool:
        return not self <= frozenset()

    def __or__(self, other: Any) -> "Probe":
        edit, added = edit_of(self), 0
        for each in edit.others(other):
            _, bit = edit.watch.members.get(exact(each), (None, 0))
            added |= bit if edit.bits_of(each) == [bit] else edit.watch.give_up()
        return Probe(evolve(edit, mask=edit.mask | added, code=edit.code | added))

    def __sub__(self, other: Any) -> "Probe":
        edit = edit_of(self)
        removed = sum({bit for each in edit.others(other) for bit in edit.bits_of(each)})
        return Probe(evolve(edit, mask=edit.mask | removed, code=edit.code & ~removed))


def edit_of(probe: Probe) -> Edit:
    return object.__getattribute__(probe, "edit")  # type: ignore[no-any-return]


for _name in ("getattribute", *_OPAQUE.split()):
    setattr(Probe, f"__{_name}__", lambda probe, *_: edit_of(probe).watch.give_up())


@contextmanager
def unnoticed(watches: list[Watch]) -> Iterator[None]:
    """Give up on what a probe cannot see for itself: code that may call `type`, and an error, as from C code."""

    def trace(frame: FrameType, event: str, argument: Any) -> Any:
        if event == "call":
            frame.f_trace_lines = False
            noticed = "type" in frame.f_code.co_names and package_of(frame) not in ("fsm", "checkers", "attr")
        else:
            noticed = event == "exception" and argument[0] not in (StopIteration, GeneratorExit, GiveUp)
        for watch in watches if noticed else ():
            watch.failed = True
        return trace

    tracer = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(tracer)
