"""Finding a machine where people keep it: in a model, a wrapper, a class or a function."""

import dis
import inspect
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from types import FunctionType, ModuleType
from typing import Any

from transitions import Event, Machine

from checkers.purity.reach import attributes, is_special, nested
from fsm import FencepostError
from fsm.errors import unknown

MAX_DEPTH, MAX_ITEMS = 3, 1000  # of the attributes that are looked through


def machine_in(value: object, name: str) -> Machine:
    """The one machine that a value is, has or makes. `name` is what the user calls it."""
    found = machines_in(made(value))
    if len(found) > 1:
        raise FencepostError(f"{name} has several machines; name one of {', '.join(name + path for path in found)}")
    if not found:
        raise FencepostError(f"{name} is a {type(value).__name__}, not a spec, a transitions.Machine or its model")
    return next(iter(found.values()))


def made(value: Any) -> object:
    """What a class or a function gives with no arguments. Anything else is itself."""
    if not (isinstance(value, type) or inspect.isroutine(value)):
        return value
    try:
        parameters = list(inspect.signature(value).parameters.values())
    except ValueError:  # it is written in C
        return value
    needed = [p for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    if needed:
        if any(each.models and _has_transitions(each) for each in _class_machines(value)):
            return value
        raise _needs(value, [("..." if p.kind is p.POSITIONAL_ONLY else f"{p.name}=...") for p in needed])
    if inspect.iscoroutinefunction(value):
        raise _needs(value, [], "asyncio.run({})")
    result = value()
    found = machines_in(result).values()
    if parameters and found and not any(map(_has_transitions, found)):  # it expects to be told its states
        raise _needs(value, ["..."])
    return result


def _class_machines(value: object) -> list[Machine]:
    return list(machines_in(value).values()) if isinstance(value, type) else []


def _needs(maker: Any, arguments: list[str], wrapper: str = "{}") -> FencepostError:
    module = re.sub(r"^_fencepost_", "", maker.__module__)
    outer, call = maker.__qualname__.partition(".")[0], f"{maker.__qualname__}({', '.join(arguments)})"
    lines = ["import asyncio"] * (wrapper != "{}") + [f"from {module} import {outer}"]
    where = "Fill these lines in, save them as subject.py, and check subject.py"
    if not all(part.isidentifier() for part in module.split(".")):
        lines, where = lines[:-1], "Fill this in, add it to its file, and check FILE:subject"
    text = "".join(f"\n    {line}" for line in [*lines, f"subject = {wrapper.format(call)}"])
    return FencepostError(
        f"{maker.__qualname__} needs {'arguments' if arguments else 'an event loop'}. {where}:\n{text}"
    )


def machines_in(value: object) -> dict[str, Machine]:
    """The machines that are nearest to a value, by their paths from it. A blank one may be only a wrapper."""
    level, seen, blank = {"": value}, {id(value)}, dict[str, Machine]()
    for _ in range(MAX_DEPTH + 1):
        machines = {path: each for path, item in level.items() if (each := _machine_of(item)) is not None}
        found = {id(each): path for path, each in reversed(machines.items()) if _has_transitions(each)}
        if found:
            return {path: each for path, each in machines.items() if path in found.values()}
        blank = blank or dict([*machines.items()][:1])
        inner = [(f"{path}.{key}", item) for path, outer in level.items() for key, item in _parts(outer)]
        level = {path: item for path, item in inner[:MAX_ITEMS] if id(item) not in seen and not seen.add(id(item))}  # type: ignore[func-returns-value]
    return blank


def _machine_of(value: Any) -> Machine | None:
    """A machine itself, or the one that put this trigger on a model. A subclass may never have been set up."""
    if type(value) is partial and inspect.ismethod(value.func):
        owner = value.func.__self__
        value = owner.machine if isinstance(owner, Event) else owner
    return value if issubclass(type(value), Machine) and "models" in attributes(value) else None


def _has_transitions(machine: Any) -> bool:
    def has_own(holder: Any) -> bool:
        names = getattr(holder, "events", ())
        return any(not name.startswith("to_") for name in names) or any(
            map(has_own, attributes(holder).get("states", {}).values())
        )

    return len(machine.states) > 1 or has_own(machine)


def _parts(value: Any) -> list[tuple[str, object]]:
    kind = type(value)
    if issubclass(kind, ModuleType) or inspect.isroutine(value):
        return []
    if issubclass(kind, dict | list | tuple):
        pairs = value.items() if issubclass(kind, dict) else enumerate(value)
        items = [(str(key), item) for (key, item), _ in zip(pairs, range(MAX_ITEMS), strict=False)]
    else:
        bases = value.__mro__ if issubclass(kind, type) else kind.__mro__
        shared = [(key, item) for base in bases for key, item in vars(base).items() if isinstance(item, Machine)]
        items = [*attributes(value).items(), *shared]
    # A machine is better named by its own attribute than by a trigger.
    return sorted((each for each in items if not is_special(each[0])), key=lambda each: type(each[1]) is partial)


def step(value: Any, name: str) -> Any:
    """One step along a path: an attribute, a key or an index."""
    parts = dict(_parts(value))
    if name in parts:
        return parts[name]
    if hasattr(value, name):
        return getattr(value, name)
    if (instance := made(value)) is not value:
        return step(instance, name)
    raise FencepostError(unknown("attribute", name, vars(value) if isinstance(value, ModuleType) else parts))


def choices(module: ModuleType) -> list[str]:
    """The paths of a file's machines, and else the names of what may make one. Nothing of the user's is called."""
    names = {name: value for name, value in vars(module).items() if not is_special(name)}
    own = {n: v for n, v in names.items() if type(v) is FunctionType or issubclass(type(v), type)}
    found: dict[int, str] = {}
    holders: set[type] = set()
    for name, value in sorted(names.items(), key=lambda pair: not issubclass(type(pair[1]), Machine)):
        inside = {} if name in own else machines_in(value)
        holders.update(type(value).__mro__ if inside else ())
        for path, machine in inside.items():
            holders.update(base for each in (machine, *machine.models) for base in type(each).__mro__)
            found.setdefault(id(machine), name + path * (len(inside) > 1))
    own = {name: value for name, value in own.items() if value.__module__ == module.__name__}
    classes = [name for name, value in own.items() if isinstance(value, type) and value not in holders]
    makers = [name for name in classes if _builds(own[name], found)]
    functions = [name for name, value in own.items() if type(value) is FunctionType and _returns_one(value)]
    return [*found.values(), *makers] or functions


def _builds(kind: type, known: dict[int, str]) -> bool:
    """Whether a class has a machine, or its own code makes one."""
    if any(id(machine) not in known for machine in _class_machines(kind)):
        return True
    bases = [base for base in kind.__mro__[:-1] if not base.__module__.startswith("transitions.")]
    if issubclass(kind, Machine):
        return any("__init__" in vars(base) for base in bases)
    return any(_mentions_machine(each) for base in bases for each in vars(base).values() if type(each) is FunctionType)


def _mentions_machine(function: Callable[..., Any], depth: int = 1) -> bool:
    def named() -> Iterator[object]:
        names = [name for code in nested(function.__code__) for name in code.co_names]
        for value in (function.__globals__.get(name) for name in names):
            yield from [vars(value).get(name) for name in names] if type(value) is ModuleType else [value]
        yield from [Machine] * any(name.partition(".")[0] == "transitions" for name in names)  # a local import

    return any(
        issubclass(each, Machine) if isinstance(each, type) else depth > 0 and _mentions_machine(each, depth - 1)
        for each in named()
        if isinstance(each, type | FunctionType)
    )


def _returns_one(function: FunctionType) -> bool:
    """One that gives nothing back, such as `main`, must not be run."""
    steps = [step.opname for step in dis.get_instructions(function)]
    returns = any(now == "RETURN_VALUE" and before != "LOAD_CONST" for before, now in pairwise(steps))
    return returns and function.__name__ != "main" and _mentions_machine(function)
