"""Where a value that a callback read from outside can go, by its source text, so that rare paths count too."""

import ast
import linecache
import sys
from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import cached_property
from itertools import islice
from types import CodeType

Site = tuple[CodeType, int]  # an instruction, by its offset
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_OUTPUTS = {"print", "pprint", "echo", "write", "write_text", "flush", "sleep"}
_OUTPUTS |= {"log", "debug", "info", "warn", "warning", "error", "exception", "critical"}
_INSERTIONS = {"append", "appendleft", "add", "extend", "insert", "update", "setdefault", "put", "put_nowait"}


class Risk(IntEnum):
    NONE = 0  # it is only printed, logged or kept where nothing depends on it
    UNKNOWN = 1
    DECIDES = 2


class Flow:
    """Attributes and functions are told apart only by name, so what is found by following a name is never certain.

    `deciders` name the conditions and properties.
    """

    def __init__(
        self, code: Iterable[CodeType], state: set[str], ignored: set[str], triggers: set[str], deciders: set[str]
    ) -> None:
        self._starts = {(each.co_filename, each.co_firstlineno) for each in code}
        self._state, self._ignored, self._triggers, self._deciders = state, ignored, triggers, deciders
        self._files: dict[str, list[ast.AST]] = {}
        self._parents: dict[ast.AST, ast.AST] = {}
        self._followed: set[object] = set()
        self._is_object = False  # what is followed is an ignored object, and not a value that was read

    def risk(self, stack: Sequence[Site]) -> Risk:
        """`stack` has the calls that led to the read, innermost first."""
        self._followed, self._is_object = set(), False
        nodes = [self._node(*site) for site in stack]
        return self._value(nodes[0], nodes[1:]) if nodes else Risk.UNKNOWN

    def matters(self, name: str) -> bool:
        """Whether an attribute or a global may sway a condition, a property or the state."""
        self._followed, self._is_object = set(), True
        return self._follow(name) is not Risk.NONE

    def _value(self, node: ast.AST | None, callers: Sequence[ast.AST | None] | None) -> Risk:
        """The risk if this expression depends on the read. `callers` is None if they are not known."""
        if node is None:
            return Risk.UNKNOWN
        parent, risk = self._parents[node], Risk.NONE
        if isinstance(node, ast.Call):
            risk = self._call(node, self._is_dropped(node) or (isinstance(parent, ast.Lambda) and callers == []))
        match parent:
            case ast.Expr():
                return risk
            case ast.Assign(targets=targets) if node is parent.value:
                onward = [*map(self._store, targets)]
                if callers and getattr(self._function(node), "name", "") in ("__init__", "__post_init__"):
                    onward.append(self._value(callers[0], callers[1:]))
            case ast.AugAssign(target=target) | ast.AnnAssign(target=target):
                onward = [self._store(target)]
            case ast.NamedExpr(target=target):
                onward = [self._store(target), self._value(parent, callers)]
            case ast.withitem(optional_vars=target):
                onward = [self._store(target)] if target else []
            case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Attribute(ctx=ast.Store() | ast.Del()):
                onward = [self._store(parent)]
            case ast.If():
                onward = [*map(self._statement, parent.body + parent.orelse)]
            case ast.For():
                onward = [self._store(parent.target), *map(self._statement, parent.body + parent.orelse)]
            case ast.Return() | ast.Lambda():
                onward = [self._returned(node, callers)]
            case ast.BoolOp() | ast.IfExp() | ast.comprehension():
                # It also decides whether the calls beside it are made.
                whole = self._parents[parent] if isinstance(parent, ast.comprehension) else parent
                calls = [each for each in ast.walk(whole) if isinstance(each, ast.Call)]
                onward = [self._value(whole, callers), *(self._guarded(each) for each in calls if each is not node)]
            case ast.Yield() | ast.YieldFrom():
                onward = [Risk.UNKNOWN]
            case ast.expr() | ast.keyword():
                onward = [self._value(parent, callers)]
            case _:
                onward = [Risk.UNKNOWN]
        return max([risk, *onward])

    def _is_dropped(self, node: ast.AST) -> bool:
        parent = self._parents[node]
        if isinstance(parent, ast.BoolOp | ast.IfExp):
            first = parent.test if isinstance(parent, ast.IfExp) else parent.values[0]
            return node is not first and self._is_dropped(parent)
        return self._is_dropped(parent) if isinstance(parent, ast.Await) else isinstance(parent, ast.Expr)

    def _call(self, call: ast.Call, is_dropped: bool) -> Risk:
        """What a call does with such a value, besides returning it."""
        name, receiver = _name(call.func), _names(call.func)[:-1]
        if name == "setattr" and len(call.args) == 3 and isinstance(key := call.args[1], ast.Constant):
            return self._keep([*_names(call.args[0]), str(key.value)])
        if name in self._triggers and (name not in _OUTPUTS or receiver[-1:] in (["self"], ["model"])):
            return Risk.UNKNOWN
        if functions := self._named(name):
            parameters = [(f, each.arg) for f in functions for each in ast.walk(f.args) if isinstance(each, ast.arg)]
            return _worst(self._follow(each, f) for f, each in parameters if each not in ("self", "cls"))
        if self._state.intersection(receiver) and self._ignored.isdisjoint(receiver):
            return Risk.UNKNOWN
        if isinstance(call.func, ast.Attribute) and (name in _INSERTIONS or self._ignored.intersection(receiver)):
            return self._store(call.func.value)
        return Risk.UNKNOWN if is_dropped and name not in _OUTPUTS else Risk.NONE

    def _guarded(self, call: ast.Call) -> Risk:
        """The risk if the read decides whether this call is made."""
        if (name := _name(call.func)) in self._triggers and _names(call.func) == ["self", name]:
            return Risk.DECIDES
        return Risk.UNKNOWN if self._named(name) else self._call(call, self._is_dropped(call))

    def _statement(self, statement: ast.stmt) -> Risk:
        """The risk if the read decides whether this statement runs."""
        risks = []
        for node in ast.walk(statement):
            if isinstance(node, ast.Call):
                risks.append(self._guarded(node))
            elif isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
                risks.append(self._store(node))
            elif isinstance(node, ast.Return | ast.Raise | ast.Break | ast.Continue | ast.Assert | ast.Yield):
                risks.append(Risk.UNKNOWN)
        return _worst(risks)

    def _store(self, target: ast.AST) -> Risk:
        if isinstance(target, ast.Tuple | ast.List):
            return _worst(map(self._store, target.elts))
        names, function = _names(target), self._function(target)
        if not names or not function:
            return Risk.UNKNOWN
        if len(names) > 1 or not _is_local(names[0], function):
            return self._keep(names)
        # To fill a local container may be to fill what it was taken from.
        return self._follow(names[0], function) if _is_bound(target) or _is_made(names[0], function) else Risk.UNKNOWN

    def _keep(self, names: Sequence[str]) -> Risk:
        ignored = [name for name in names if name in self._ignored]
        if not ignored and self._state.intersection(names):
            return Risk.DECIDES
        return self._follow(names[-1])

    def _returned(self, node: ast.AST, callers: Sequence[ast.AST | None] | None) -> Risk:
        if callers is not None:  # `transitions` drops what a callback returns
            return self._value(callers[0], callers[1:]) if callers else Risk.NONE
        name = getattr(self._function(node), "name", "__call__")
        return Risk.UNKNOWN if name.startswith("__") and name not in ("__repr__", "__str__") else self._follow(name)

    def _follow(self, name: str, function: Function | None = None) -> Risk:
        """The risk in every use of a name: a variable of this function, or else any attribute or global."""
        if not function and name in self._deciders:
            return Risk.UNKNOWN
        if (name, function) in self._followed:
            return Risk.NONE
        self._followed.add((name, function))
        uses: list[ast.AST] = [
            node
            for each in ([function] if function else self._functions)
            for node in ast.walk(each)
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load) and _name(node) == name
            if (isinstance(node, ast.Name) and _is_local(name, each)) == bool(function)
        ]
        uses += [] if function else [n for each in self._functions for n in ast.walk(each) if _gets(n, name)]
        return min(Risk.UNKNOWN, _worst(self._use(use) if self._is_object else self._value(use, None) for use in uses))

    def _use(self, node: ast.AST) -> Risk:
        """To tell an object something is harmless, unless an exception from it is caught."""
        if isinstance(node, ast.Attribute) and _name(node.value) in self._modules:
            return Risk.NONE
        whole, outer, risks = node, node, list[Risk]()
        while isinstance(parent := self._parents[whole], ast.Attribute) and isinstance(parent.ctx, ast.Load):
            whole = parent
        while not isinstance(outer := self._parents[outer], Function | ast.Module):
            if isinstance(outer, ast.Try) and outer.handlers and any(node in ast.walk(each) for each in outer.body):
                handling = [each for handler in outer.handlers for each in handler.body]
                risks += map(self._statement, outer.body + handling + outer.orelse)
        is_told = isinstance(parent, ast.Call) and parent.func is whole is not node and self._is_dropped(parent)
        return _worst([*risks, Risk.NONE if is_told else self._value(node, None)])

    @cached_property
    def _modules(self) -> set[str]:
        """The libraries that are imported whole, as `math` is for `math.log`."""
        imports = [node for nodes in self._files.values() for node in nodes if isinstance(node, ast.Import)]
        names = [each for node in imports for each in node.names if each.name in sys.stdlib_module_names]
        return {each.asname or each.name for each in names}

    def _named(self, name: str) -> list[Function]:
        return [each for each in self._functions if getattr(each, "name", None) == name]

    @cached_property
    def _functions(self) -> list[Function]:
        return [
            node
            for file in sorted({file for file, _ in self._starts})
            for node in self._parsed(file)
            if isinstance(node, Function)
            and (file, min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])) in self._starts
        ]

    def _function(self, node: ast.AST) -> Function | None:
        while node in self._parents:
            if isinstance(node := self._parents[node], Function):
                return node
        return None

    def _parsed(self, file: str) -> list[ast.AST]:
        if file not in self._files:
            self._files[file] = list(ast.walk(ast.parse("".join(linecache.getlines(file)))))
            self._parents |= {child: node for node in self._files[file] for child in ast.iter_child_nodes(node)}
        return self._files[file]

    def _node(self, code: CodeType, offset: int) -> ast.AST | None:
        """The smallest expression that an instruction belongs to."""
        line, end_line, column, end = next(islice(code.co_positions(), offset // 2, None))
        found = [
            node
            for node in self._parsed(code.co_filename)
            if isinstance(node, ast.expr) and (node.end_lineno, node.end_col_offset) == (end_line, end)
            if (node.lineno, node.col_offset) <= (line or 0, column or 0)
        ]
        return found[-1] if found else None


def _worst(risks: Iterable[Risk]) -> Risk:
    return max(risks, default=Risk.NONE)


def _name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def _gets(node: ast.AST, name: str) -> bool:
    match node:
        case ast.Call(func=ast.Name(id="getattr"), args=[_, ast.Constant(value=key), *_]):
            return key == name
    return False


def _names(node: ast.AST) -> list[str]:
    """The names along `a.b[i].c`."""
    inner = node.func if isinstance(node, ast.Call) else getattr(node, "value", None)
    return [*(_names(inner) if isinstance(inner, ast.AST) else []), *filter(None, [_name(node)])]


def _is_bound(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)


def _is_local(name: str, function: Function) -> bool:
    nodes = list(ast.walk(function))
    if any(isinstance(node, ast.Global | ast.Nonlocal) and name in node.names for node in nodes):
        return False
    return any(
        node.arg == name if isinstance(node, ast.arg) else _is_bound(node) and _name(node) == name for node in nodes
    )


def _is_made(name: str, function: Function) -> bool:
    """Whether a variable only ever holds a list, dict or set that the function makes."""
    values = [n.value for n in ast.walk(function) if isinstance(n, ast.Assign) and name in map(_name, n.targets)]
    return bool(values) and all(isinstance(value, ast.List | ast.Dict | ast.Set) for value in values)
