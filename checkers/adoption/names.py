"""The names that join a machine to its models: callbacks that must be there, and triggers that may be hidden."""

import dis
from collections.abc import Collection, Iterator
from functools import cached_property, partial
from inspect import getattr_static, isfunction
from typing import Any
from weakref import ProxyTypes

from checkers.adoption.chart import Chart, imported, own_classes
from checkers.purity.reach import attributes, nested
from fsm.errors import unknown

_ABSENT = object()


class CallbackNames:
    """It finds names as `transitions` does, but runs no property and no `__getattr__`."""

    def __init__(self, chart: Chart) -> None:
        self._chart, self._machine = chart, chart.machine

    def mistakes(self) -> Iterator[str]:
        for where, callback in self._chart.callbacks:
            if not isinstance(callback, str) and not callable(callback):
                yield f"{where} is {callback!r}, which is neither a function nor the name of one"
        yield from dict.fromkeys(line for line, doubt in self._missing if not doubt)

    def doubts(self, triggers: Collection[str] | None) -> Iterator[str]:
        yield from dict.fromkeys(f"{line} It was let pass, since {doubt}" for line, doubt in self._missing if doubt)
        used = (
            {edge.trigger: None for edge in self._chart.edges if not edge.automatic} if triggers is None else triggers
        )
        yield from dict.fromkeys(line for m in self._machine.models for name in used for line in self._hidden(m, name))

    @cached_property
    def _missing(self) -> list[tuple[str, str]]:
        """A line for each name that a model lacks, and any reason why it may be found all the same."""
        places: dict[str, str] = {}
        for where, callback in self._chart.callbacks:
            if isinstance(callback, str):
                places.setdefault(callback, where)
        missing = []
        for model in self._machine.models or [None]:
            for name, where in places.items():
                if has(model, name) or ("." not in name and model is not None and name in self._assigned):
                    continue
                if "." not in name:
                    known = [] if model is None else [each for each in object.__dir__(model) if each[:2] != "__"]
                    line = unknown("callback", name, known) if known else f"unknown callback {name!r}."
                    owner = "" if model is None else f" on {type(model).__name__}"
                    missing.append((f"{where}{owner}: {line}", self._doubt(model)))
                elif reason := _import_fails(name):
                    missing.append((f"{where}: cannot import {name!r}: {reason}.", self._doubt(object())))
        return missing

    def _doubt(self, model: object) -> str:
        conditions = [each for edge in self._chart.edges for each in edge.transition.conditions]
        if model is None:
            return "the machine has no model yet"
        if type(model) in ProxyTypes or _overrides(model, "__getattr__", "__getattribute__"):
            return "the model makes up attributes as they are asked for"
        if _overrides(self._machine, "resolve_callable") or any(_overrides(each, "check") for each in conditions):
            return "the machine has its own way to find callbacks"
        return "a callback may set any attribute" if "*" in self._assigned else ""

    @cached_property
    def _assigned(self) -> set[str]:
        """The attributes that the user's code may yet create; `*` if it computes their names."""
        names: set[str] = set()
        for code in self._chart.reach.code:
            steps = list(dis.get_instructions(code))
            if code.co_name not in ("__init__", "__setattr__", "__setstate__"):
                names |= {step.argval for step in steps if step.opname == "STORE_ATTR"}
                if not {"setattr", "__dict__", "vars"}.isdisjoint(code.co_names):
                    names |= {s.argval for s in steps if s.opname == "LOAD_CONST" and type(s.argval) is str} or {"*"}
        return names

    def _hidden(self, model: object, trigger: str) -> Iterator[str]:
        kind, held = type(model).__name__, getattr_static(model, trigger, _ABSENT)
        if held is _ABSENT:
            if self._machine.model_override and not has(model, "trigger"):
                yield f"{kind} cannot fire {trigger!r}: with `model_override`, it has to declare a method of that name"
        elif not (self._fires(held) or wrapper(model, trigger)):
            yield (
                f"{kind} has its own {trigger!r}, which hides the trigger: `model.{trigger}()` does not fire it, "
                f"though the check does. Rename one of them, or have it call `self.trigger({trigger!r})`"
            )

    def _fires(self, held: Any) -> bool:
        if isinstance(held, partial) and _package(type(owner := getattr(held.func, "__self__", None))) != "builtins":
            return owner is self._machine or getattr_static(owner, "machine", None) is self._machine
        return _package(type(held)) == "transitions"


def wrapper(model: object, trigger: str) -> Any:
    """The model's own method of that name, if it fires the trigger: itself, or through other functions."""
    functions, names, texts = [getattr_static(model, trigger, None)], set[str](), set[object]()
    for function in filter(isfunction, functions):
        codes = list(nested(function.__code__))
        names |= (named := {name for code in codes for name in code.co_names})
        values = [vars(kind)[name] for kind in type(model).__mro__ for name in named if name in vars(kind)]
        values += [function.__globals__.get(name) for name in named]
        values += [each for cell in function.__closure__ or () for each in attributes(cell).values()]
        texts |= {each for each in (*values, *(c for code in codes for c in code.co_consts)) if type(each) is str}
        functions += {each for each in values if isfunction(each) and each not in functions}
    fires = trigger in texts and not {"trigger", "trigger_event", "events"}.isdisjoint(names)
    return getattr(model, trigger) if fires else None


def has(model: object, name: str) -> bool:
    declared = any(name in vars(kind).get("__annotations__", ()) for kind in type(model).__mro__)
    return model is not None and (declared or getattr_static(model, name, _ABSENT) is not _ABSENT)


def _import_fails(path: str) -> str:
    try:
        imported(path)
    except (Exception, SystemExit) as error:
        cause = error.__context__ if "neither be retrieved" in str(error) else error
        return f"{type(cause).__name__}: {cause}"
    return ""


def _overrides(value: object, *methods: str) -> bool:
    theirs = [*map(vars, own_classes(type(value)))]
    return any(isfunction(getattr(each.get(name), "__func__", each.get(name))) for each in theirs for name in methods)


def _package(kind: type) -> str:
    return kind.__module__.partition(".")[0]
