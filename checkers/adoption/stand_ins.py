"""What a property is given when no callback runs: a model with a state, and no data."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from enum import Enum
from functools import partial
from inspect import getattr_static, isfunction, signature
from typing import Any

from transitions import Machine

from checkers.adoption.chart import Held, leaves
from checkers.adoption.claims import RUN_THEM
from checkers.adoption.members import Member
from checkers.adoption.survey import Place
from checkers.adoption.timers import shadowed
from checkers.purity.reach import Reach, attributes, namespace, nested
from fsm import SpecError, World

Test = Callable[..., bool]
Stand = Callable[[], "_StandIn"]


class _Check:
    """An `is_NAME`. Under a custom separator, those of the children are its attributes."""

    def __init__(self, path: str, checks: Mapping[str, str], inside: Sequence[str], innermost: Sequence[str]) -> None:
        self.__path, self.__known = path, (checks, inside, innermost)

    def __call__(self, allow_substates: bool = False) -> bool:
        checks, inside, innermost = self.__known
        return checks[self.__path] in (inside if allow_substates else innermost)

    def __getattr__(self, name: str) -> "_Check":
        if (path := f"{self.__path}.{name}") not in self.__known[0]:
            raise AttributeError(path)
        return _Check(path, *self.__known)


class _StandIn:
    """It answers `is_NAME()` too, for the states that are in `checks`."""

    def __init__(self, fields: Mapping[str, Any], checks: Mapping[str, str], inside: Sequence[str], held: Held) -> None:
        # The state may have any plain name, `_state` included.
        self.__known, self.__missed__ = (checks, inside, leaves(held)), list[str]()
        vars(self).update(fields)

    def __getattr__(self, name: str) -> Any:
        if name in self.__known[0]:
            return _Check(name, *self.__known)
        self.__missed__.append(name)
        raise AttributeError(name)


def judge_of(reach: Reach, phases: Mapping[Member, Mapping[Place, Enum]]) -> Callable[[Test, World], bool]:
    """If a property's `reach` gets at a real model some other way, that is put in the same state."""
    models = []
    for member, by_place in phases.items():
        chart, attribute = member.chart, member.chart.machine.model_attribute
        checks = dict(_checks(member))
        stands = {
            phase: partial(_StandIn, {attribute: chart.value(place.held)}, checks, chart.active(place.held), place.held)
            for place, phase in by_place.items()
            if not place.passing
        }
        is_reached = id(member.model) in reach.nodes and attribute in namespace(member.model)
        models.append((member.name, attribute, stands, [member.model] * is_reached))
    return partial(_judge, models)


def _checks(member: Member) -> Iterator[tuple[str, str]]:
    """How each `is_NAME` that `transitions` gave the model is spelt, and its state."""
    chart, attribute = member.chart, member.chart.machine.model_attribute
    prefix = "is_" if attribute == "state" else f"is_{attribute}_"
    for name, (top, *inner) in chart.paths.items():
        if chart.separator not in ("", "_"):
            yield ".".join([f"is_{top}", *("s" * each[0].isdigit() + each for each in inner)]), name
        elif type(getattr_static(member.model, prefix + name, None)) is partial:
            yield prefix + name, name


def _judge(models: Sequence[tuple[str, str, Mapping[Enum, Stand], list[Any]]], test: Test, world: World) -> bool:
    stand_ins = []
    with ExitStack() as stack:
        for name, attribute, stands, real in models:
            if world[name].phase not in stands:  # it is in the middle of a trigger
                return True
            stand_ins.append(stands[world[name].phase]())
            for model in real:
                stack.enter_context(shadowed(model, attribute, getattr(stand_ins[-1], attribute)))
        try:
            return test(*stand_ins)
        finally:  # even if it did without, as `getattr` with a default does
            for name in (name for each in stand_ins for name in each.__missed__):
                raise SpecError(
                    f"a property reads {name!r}, but without `attributes` a model has only its state; {RUN_THEM}"
                )


def needs_each(test: Test, machines: Sequence[Any]) -> bool:
    """Whether a property takes any number of models, or gets at those of these machines by itself."""
    with suppress(ValueError):  # some built-in functions do not say
        if any(each.kind is each.VAR_POSITIONAL for each in signature(test).parameters.values()):
            return True
    reach = Reach({}, [test], state={(id(machine), "models") for machine in machines})
    named = any("models" in code.co_names for code in (nested(test.__code__) if isfunction(test) else ()))
    return named or any(id(model) in reach.nodes for each in machines for model in each.models)


def unchanging(name: str, test: Test, reach: Reach, members: Sequence[Member]) -> Iterator[str]:
    """A warning if the property, or a function that it names, reads data that callbacks would have changed."""
    own = [*nested(test.__code__)] if isfunction(test) else reach.code
    named = {each for code in own for each in code.co_names + code.co_freevars}
    named |= {each for code in reach.code if code.co_name in named for each in code.co_names}
    for member in (member for member in members if id(member.model) in reach.nodes):
        provided = {*dir(Machine()), "machine", member.chart.machine.model_attribute}
        theirs = sorted(named.intersection(object.__dir__(member.model)) - provided)
        if read := [each for each in theirs if not isinstance(getattr_static(member.model, each, None), partial)]:
            yield member.qualified(f"property {name!r} reads {read[0]!r} of the model, which never changed; {RUN_THEM}")
    ours = {id(each) for member in members for each in (member.model, member.chart.machine)}
    for each in sorted(named.intersection(reach.places)):
        owner, key = reach.places[each]
        value = attributes(owner)[key]
        is_ours = ours.issuperset(map(id, value if type(value) in (list, tuple) and value else [value]))
        if not (each.isupper() or callable(value) or is_ours) and any(m.survey.is_named(each) for m in members):
            yield f"property {name!r} reads {each!r}, as a callback does, and it never changed; {RUN_THEM}"
