"""What is claimed of a machine, whether it is read or run."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import attrs

from checkers.adoption.fields import Tests
from checkers.adoption.members import Member
from checkers.adoption.twin import custom_routing
from fsm import Always, SometimesStep, SpecError, World
from fsm.properties import Property

RUN_THEM = "to run them, check `checkers.adopt(machine, attributes=[])`"


def promises(tests: Tests, judge: Callable[[Callable[..., bool], World], bool]) -> Iterator[Property]:
    for name, test in tests.items():
        yield Always(
            name, " ".join((test.__doc__ or "It holds between any two triggers.").split()), partial(judge, test)
        )


def reaches(member: Member, state: str) -> tuple[str, str]:
    return member.qualified(f"state {state}"), f"Some triggers lead to state {state!r}."


def to_reach(member: Member, members: Sequence[Member]) -> list[str]:
    """Its states, but for those that are there only for a model that starts elsewhere."""
    others = [each for each in members if each.chart is member.chart and each.state != member.state]
    theirs = {state for each in others for state in member.survey.unreached if state not in each.survey.unreached}
    return [state for state in member.chart.innermost if state not in theirs]


def left_behind(member: Member, state: str) -> str:
    return member.qualified(f"the model had left {state!r} behind before the check began; check one that has not begun")


def never_left(member: Member) -> Iterator[str]:
    """The dead ends that a run would not show as a deadlock, since data, another region or another model goes on."""
    if len(member.chart.states) == 1 or any(custom_routing(member.chart)):
        return
    with suppress(SpecError):  # it may be too large to read
        survey = member.survey
        if all(survey.has_exit(state) for state in member.chart.innermost if state not in member.ends.final):
            return
        busy = [sink for sink in survey.sinks if survey.moves[sink.places[0]] or not member.is_alone]
        for state in dict.fromkeys(state for sink in busy if not sink.callbacks for state in sink.stuck):
            yield member.qualified(f"no transition leaves {state!r}. {if_an_end(state)}")


def if_an_end(state: str) -> str:
    return f"If it is an end, say so with --final {shlex.quote(state)}"


def hidden(member: Member) -> Iterator[Property]:
    for edge in member.survey.hidden:
        name, row = member.qualified(f"hidden transition {edge.label}"), member.qualified(edge.label)
        yield SometimesStep(name, "It can fire: no earlier transition always wins.", partial(_is_row, row))


def _is_row(row: str, move: Any, _: World) -> bool:
    return bool(move.row == row)


def record(name: str, fields: Sequence[str] = ()) -> Any:
    """A frozen class, which prints under any name."""
    kind = attrs.make_class("Record", list(fields), frozen=True)
    kind.__name__ = kind.__qualname__ = name
    return kind
