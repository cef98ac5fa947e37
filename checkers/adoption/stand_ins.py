"""What a property is given when no callback runs: a model with a state, and no data."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from enum import Enum
from functools import partial
from inspect import getattr_static, isfunction
from typing import Any

from transitions import Machine

from checkers.adoption.claims import RUN_THEM
from checkers.adoption.members import Member
from checkers.adoption.survey import Place
from checkers.adoption.timers import shadowed
from checkers.purity.reach import Reach, namespace, nested
from fsm import SpecError, World

Test = Callable[..., bool]


class _StandIn:
    def __getattr__(self, name: str) -> object:  # no AttributeError, which `getattr` would turn into a constant
        raise SpecError(f"a property reads {name!r}, but without `attributes` a model has only its state; {RUN_THEM}")


def judge_of(test: Test, phases: Mapping[Member, Mapping[Place, Enum]]) -> Callable[[Test, World], bool]:
    """If the property gets at a real model some other way, that is put in the same state."""
    reached, models = Reach({}, [test]).nodes, []
    for member, by_place in phases.items():
        attribute = member.chart.machine.model_attribute
        states = {phase: member.chart.value(place.held) for place, phase in by_place.items()}
        is_reached = id(member.model) in reached and attribute in namespace(member.model)
        models.append((member.name, attribute, states, [member.model] * is_reached))
    return partial(_judge, models)


def _judge(models: Sequence[tuple[str, str, Mapping[Enum, Any], list[Any]]], test: Test, world: World) -> bool:
    with ExitStack() as stack:
        stand_ins = [_StandIn() for _ in models]
        for stand_in, (name, attribute, states, real) in zip(stand_ins, models, strict=True):
            for each in (stand_in, *real):
                stack.enter_context(shadowed(each, attribute, states[world[name].phase]))
        return test(*stand_ins)


def unchanging(name: str, test: Test, members: Sequence[Member]) -> Iterator[str]:
    """A warning if the property, or a function that it names, reads the data of a real model."""
    reach = Reach({}, [test])
    own = [*nested(test.__code__)] if isfunction(test) else reach.code
    named = {each for code in own for each in code.co_names + code.co_freevars}
    named |= {each for code in reach.code if code.co_name in named for each in code.co_names}
    for member in (member for member in members if id(member.model) in reach.nodes):
        provided = {*dir(Machine()), "machine", member.chart.machine.model_attribute}
        theirs = sorted(named.intersection(object.__dir__(member.model)) - provided)
        if read := [each for each in theirs if not isinstance(getattr_static(member.model, each, None), partial)]:
            yield member.qualified(f"property {name!r} reads {read[0]!r} of the model, which never changed; {RUN_THEM}")
