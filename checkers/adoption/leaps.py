"""How a callback that is not run may move its machine, as far as the names in its code tell."""

import ast
import dis
from collections.abc import Iterator
from functools import cached_property, partial
from inspect import (
    getattr_static,
    getsource,
    isasyncgenfunction,
    iscoroutinefunction,
    isfunction,
    isgeneratorfunction,
    ismethod,
)
from textwrap import dedent
from types import CodeType
from typing import Any

from transitions import Event, Machine

from checkers.adoption.chart import Chart
from checkers.adoption.names import has
from checkers.purity.reach import Reach, attributes, nested
from fsm import SpecError

# What stands for a name that cannot be known, and for a change of state that is no trigger.
ANY_NAME, ANY_STATE = "<any name>", "<any state>"

_BY_NAME = {"trigger": 0, "dispatch": 0, "methodcaller": 0, "trigger_event": 1, "getattr": 1, "setattr": 1}  # argument
_MOVERS = {"set_state", "to_state", "add_transition", "add_transitions", "add_ordered_transitions", "eval", "exec"}
_DRAWS = {"random", "choice", "randint", "randrange", "uniform", "getrandbits", "next", "pop", "popleft"}
_DEFERS = {"Timer", "Thread", "submit", "call_soon", "call_later", "call_at", "create_task", "ensure_future"}


class Leaps:
    """Functions and attributes are told apart only by name, so it errs towards what a callback may do."""

    def __init__(self, chart: Chart) -> None:
        self._chart, self._attribute = chart, chart.machine.model_attribute
        self._triggers = {edge.trigger for edge in chart.edges}
        self._known: dict[object, set[str]] = {}
        self._firsts: dict[tuple[int, CodeType], str | None] = {}

    def triggers(self, callback: Any) -> set[str]:
        """Those that it may fire."""
        return self.names(callback) & self._triggers

    def surely(self, callback: Any) -> set[str]:
        """The trigger that it fires whenever it runs, if that is plain to see."""
        models = self._chart.machine.models or [None]
        found = {self._first(model, callback) for model in models} if self.triggers(callback) else set()
        return self._triggers & found if len(found) == 1 else set()

    def outlasts(self, callback: Any) -> bool:
        """Whether it may act in another state than the one that it began in."""
        return len(self.triggers(callback)) > 1 or not _DEFERS.isdisjoint(self.names(callback))

    def draws(self, condition: Any) -> bool:
        """Whether it may give a new answer each time, or for each transition that asks it."""
        return not {*_DRAWS, "transition"}.isdisjoint(self.names(condition))

    def is_vague(self, callback: Any, unsent: bool) -> bool:
        """Whether it may move the machine in a way that its code does not spell out.

        A computed name can only matter if some triggers are `unsent`.
        """
        names, models = self.names(callback), self._chart.machine.models
        movers = _MOVERS | {ANY_STATE} | ({"to"} if self._chart.separator else set())
        unseen = isinstance(callback, str) and "." not in callback and callback not in self._triggers
        unseen = unseen and not (models and all(has(model, callback) for model in models))
        return unseen or self._reach is None or not movers.isdisjoint(names) or (unsent and ANY_NAME in names)

    def reads_state(self, condition: Any) -> bool:
        checks = {f"is_{name}" for state in self._chart.states for name in (state, f"{self._attribute}_{state}")}
        return not {self._attribute, "is_state", ANY_NAME, *checks}.isdisjoint(self.names(condition))

    def elsewhere(self) -> set[str]:
        """The triggers that any of the user's code names, callback or not."""
        return {name for code in self._code for name in (*code.co_names, *code.co_consts) if name in self._triggers}

    def _first(self, model: object, callback: Any) -> str | None:
        if ismethod(callback) and callback.__self__ is model:
            held = callback.__func__
        elif isinstance(callback, str):
            held = getattr_static(model, callback, None)
        else:
            return next((name for name, each in attributes(model).items() if each is callback), None)
        if not isfunction(held) or hasattr(held, "__wrapped__"):
            return callback if callback in self._triggers and not isfunction(held) else None
        is_async = self._chart.is_async
        if isgeneratorfunction(held) or isasyncgenfunction(held) or iscoroutinefunction(held) != is_async:
            return None  # nothing runs its body, or awaits what that calls
        if (key := (id(model), held.__code__)) not in self._firsts:
            self._firsts[key] = None  # it may call itself
            calls = _plain_calls(held.__code__, is_async)
            self._firsts[key] = next(filter(None, (self._first(model, name) for name in calls)), None)
        return self._firsts[key]

    def names(self, callback: Any) -> set[str]:
        """All that it mentions, or that is mentioned by anything of such a name."""
        key = callback if isinstance(callback, str) else id(callback)
        if key not in self._known:
            todo, seen = (
                [callback.rpartition(".")[2] if isinstance(callback, str) else callback],
                dict[object, object](),
            )
            for each in todo:
                if (mark := each if type(each) is str else id(each)) not in seen:
                    seen[mark] = each
                    todo += self._onward(each)
            self._known[key] = {each for each in seen if type(each) is str}
        return self._known[key]

    def _onward(self, value: Any) -> Iterator[object]:
        kind = type(value)
        if kind is str:
            if value not in self._triggers and value not in _BY_NAME:
                yield from self._named.get(value, ())
        elif kind is CodeType:
            yield from self._mentions(value)
        elif issubclass(kind, partial):
            given = [*value.args, *value.keywords.values()]
            names_trigger = any(type(each) is str and each in self._triggers for each in given)
            yield from given if names_trigger else [value.func, *given]
        elif ismethod(value):
            yield value.__self__.name if isinstance(value.__self__, Event) else value.__func__
            is_ours = isinstance(value.__self__, Machine) and value.__name__.endswith(tuple(_BY_NAME))
            yield from [ANY_NAME] * (is_ours and "can_" not in value.__name__)
        elif isfunction(value):
            yield value.__name__
            yield from nested(value.__code__) if value.__code__ in self._code else ()
        elif kind in (list, tuple, set, frozenset, dict):
            yield from (each for each in (value.values() if kind is dict else value) if callable(each))
        elif callable(value):
            methods = vars(value if isinstance(value, type) else kind)
            yield from filter(None, [methods.get("__init__" if isinstance(value, type) else "__call__")])

    def _mentions(self, code: CodeType) -> Iterator[object]:
        yield from (each for each in code.co_consts if type(each) is CodeType)
        yield from code.co_freevars
        steps = [step for step in dis.get_instructions(code) if step.opname not in ("PUSH_NULL", "PRECALL")]
        for at, step in enumerate(steps):
            if step.opname == "STORE_ATTR":
                yield from [ANY_STATE] * (step.argval == self._attribute)
            elif step.opcode in dis.hasname:
                yield step.argval
                if step.argval in _BY_NAME:
                    name = self._literal([each for each in steps[at + 1 :] if each.opname != "LOAD_ATTR"], step.argval)
                    yield ANY_STATE if step.argval == "setattr" and name in (ANY_NAME, self._attribute) else name

    def _literal(self, steps: list[dis.Instruction], function: str) -> str:
        """The name that is given to such a function, if it is written out."""
        match steps[_BY_NAME[function] :]:
            case [first, then, *_] if first.opname == "LOAD_CONST" and type(name := first.argval) is str:
                is_whole = then.opname in ("CALL", "LOAD_CONST") or name in self._triggers
                return name if is_whole or (function == "setattr" and name[-1:].isalnum()) else ANY_NAME
        return ANY_NAME

    @cached_property
    def _reach(self) -> Reach | None:
        try:
            return self._chart.reach
        except SpecError:  # it is too large
            return None

    @cached_property
    def _code(self) -> set[CodeType]:
        return set(self._reach.code if self._reach else ())

    @cached_property
    def _named(self) -> dict[str, list[object]]:
        """The functions, variables and attributes of each name."""
        found: dict[str, list[object]] = {}
        for code in self._code:
            found.setdefault(code.co_name, []).append(code)
        for path, (owner, name) in self._reach.places.items() if self._reach else ():
            value = attributes(owner).get(name)
            if type(value) is not str:
                found.setdefault(path.rpartition(".")[2].partition("#")[0], []).append(value)
        return found


def _plain_calls(code: CodeType, awaited: bool) -> Iterator[str]:
    """What a method calls on `self` before its first branch."""
    try:
        function = ast.parse(dedent(getsource(code))).body[0]
    except (OSError, SyntaxError):
        return
    for line in function.body if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef) else ():
        if not isinstance(line, ast.Expr | ast.Assign | ast.AugAssign | ast.Return):
            return
        match line.value.value if isinstance(line.value, ast.Await) else None if awaited else line.value:
            case ast.Call(ast.Attribute(ast.Name(owner), "trigger"), [ast.Constant(str(name)), *_]) | ast.Call(
                ast.Attribute(ast.Name(owner), name)
            ) if owner in code.co_varnames[:1]:
                yield name
