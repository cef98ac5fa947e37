"""The guards, effects and outputs of a row, in the words that their author chose."""

import ast
import inspect
import linecache
from collections.abc import Iterator
from enum import Enum
from functools import cache, partial
from types import CodeType, FunctionType
from typing import Any

from fsm.rows import ANY, Row
from fsm.values import describe


def label(value: object) -> str:
    """A function's name, a lambda's expression, the call that made a closure, or a plain value."""
    if isinstance(value, partial):
        arguments = [*map(label, value.args), *(f"{key}={label(item)}" for key, item in value.keywords.items())]
        return f"{label(value.func)}({', '.join(arguments)})"
    if isinstance(value, FunctionType):
        return _function_label(value)
    if type(value) is tuple and any(map(callable, value)):
        return ", ".join(map(label, value))
    return getattr(value, "__name__", type(value).__name__) if callable(value) else describe(value)


def _function_label(function: FunctionType) -> str:
    maker, nested, _ = function.__qualname__.rpartition(".<locals>.")
    made_by = function.__globals__.get(maker) if nested else None
    if isinstance(made_by, FunctionType):
        # `phase(IDLE)` in a table gives a closure, whose cells hold the arguments.
        cells = inspect.getclosurevars(function).nonlocals
        parameters = inspect.signature(made_by).parameters
        if parameters and all(each in cells for each in parameters):
            given = [cells[n] if p.kind is p.VAR_POSITIONAL else [cells[n]] for n, p in parameters.items()]
            return f"{maker}({', '.join(label(argument) for each in given for argument in each)})"
    node = _definition(function.__code__)
    return ast.unparse(node.body) if isinstance(node, ast.Lambda) else function.__name__


def meaning(function: object) -> str:
    """What a named function does: its docstring, or else its body if that is one expression."""
    if not isinstance(function, FunctionType):
        return ""
    if function.__doc__:
        return " ".join(function.__doc__.split("\n\n")[0].split())
    match _definition(function.__code__):
        case ast.FunctionDef(body=[ast.Return(value=ast.expr() as value)]) if label(function) == function.__name__:
            return ast.unparse(value)
    return ""


def _definition(code: CodeType) -> ast.AST | None:
    """The source of a function. Several lambdas may share a line, so the columns of its instructions decide."""
    nodes = _functions("".join(linecache.getlines(code.co_filename))).get(code.co_firstlineno, [])
    if code.co_name != "<lambda>":
        return next((node for node in nodes if getattr(node, "name", None) == code.co_name), None)
    spots = [(line, start) for line, _, start, end in code.co_positions() if line and start and end]
    for node in nodes:
        if isinstance(node, ast.Lambda):
            body = node.body
            first, last = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
            if spots and first <= max(spots) <= last and min(spots) >= (node.lineno, node.col_offset):
                return node
    return None


@cache
def _functions(source: str) -> dict[int, list[ast.AST]]:
    """The functions of a file by their first line, inner ones first."""
    found: dict[int, list[ast.AST]] = {}
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError:  # the file has changed since it was imported
        return found
    for node in reversed(nodes):
        if isinstance(node, ast.Lambda | ast.FunctionDef):
            found.setdefault(node.lineno, []).append(node)
    return found


def phases(members: tuple[Enum, ...]) -> str:
    """Phases in declared order, however the row listed them."""
    if any(member is ANY for member in members):
        return "any"
    return ", ".join(describe(phase) for phase in type(members[0]) if any(phase is member for member in members))


def condition(row: Row[Any]) -> str:
    def operand(guard: object) -> str:
        text = label(guard)
        compound = " " in text and (len(row.when) + len(row.unless) > 1 or bool(row.unless))
        return f"({text})" if compound and getattr(guard, "__name__", "") == "<lambda>" else text

    return " and ".join([*map(operand, row.when), *(f"not {operand(guard)}" for guard in row.unless)])


def outputs(row: Row[Any]) -> Iterator[str]:
    if row.reply is not None:
        yield f"reply {label(row.reply)}"
    if row.wait:
        yield f"wait for {' or '.join(map(label, row.wait))}"
    if row.send:
        yield f"send {', '.join(map(label, row.send))}"
