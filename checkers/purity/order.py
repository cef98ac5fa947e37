"""Finding answers that depend on the order of a set, which differs from one run of Python to the next.

For the length of a search, the spec's functions are compiled anew with a hook wherever they may go through a set.
Whenever one did, the same question is asked again with the set in other orders.
"""

import ast
import dis
import itertools
import linecache
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from types import CodeType, FunctionType, MethodType
from typing import Any, TypeVar

from checkers.purity.reach import nested
from fsm import SpecError
from fsm.values import describe

T = TypeVar("T")

MAX_ORDERS = 64  # each member comes first, going forwards and backwards, in sets of up to half this size

_CONSUMERS = {
    *("iter", "list", "tuple", "min", "max", "sorted", "enumerate", "zip", "map", "filter", "sum", "reduce", "dict"),
    *("str", "repr", "format", "join", "deque", "extend", "fromkeys", "pop", "Counter", "nsmallest", "nlargest"),
    *("from_iterable", *(name for name in vars(itertools) if not name.startswith("_"))),
}
_ORDER_FREE = {"any", "all", "set", "frozenset", "min", "max", "sorted", "sum"}  # given one argument and no key
_GOING_THROUGH = ("GET_ITER", "UNPACK_", "LIST_EXTEND", "FORMAT_", "BUILD_LIST", "CALL_FUNCTION_EX", "GET_YIELD_FROM")
_OPCODES = {code for name, code in dis.opmap.items() if name.startswith(_GOING_THROUGH)}
_PLACEHOLDER = "<the hook of checkers.purity.order>"


def in_every_order(ask: Callable[[], T], gist: Callable[[T], object] = lambda answer: answer) -> T:
    """The answer, if its `gist` does not depend on the order of any set that the asking went through."""
    outer = _HOOK.order, _HOOK.met
    _HOOK.order, _HOOK.met = None, {}
    try:
        answer = ask()
        if met := _HOOK.met:
            size, _HOOK.met = max(met.values()), {}
            for _HOOK.order in range(2 if size == 2 else min(2 * size, MAX_ORDERS)):
                if gist(ask()) != gist(answer):
                    places = " or ".join(f"{file}:{line}" for file, line in met)
                    raise SpecError(
                        f"the outcome depends on the order of a set, or on an address, at {places}. That differs "
                        "between runs of Python, so write sorted(...) or min(...), or keep a tuple"
                    )
        return answer
    finally:
        _HOOK.order, _HOOK.met = outer


class Hooks:
    """What lets `in_every_order` see into some functions. The source of the `unread` ones cannot be found."""

    def __init__(self, functions: Iterable[FunctionType]) -> None:
        codes = {function: function.__code__ for function in functions if _may_go_through_a_set(function.__code__)}
        files = {code.co_filename: function.__globals__ for function, code in codes.items()}
        for file in files:
            linecache.checkcache(file)
        twins = {file: _twins(file, "".join(linecache.getlines(file, space))) for file, space in files.items()}
        found = [(function, code, twins[code.co_filename].get(code)) for function, code in codes.items()]
        self._swaps = [(function, code, twin) for function, code, twin in found if twin]
        self.unread = [function for function, _, twin in found if not twin]

    @contextmanager
    def in_place(self) -> Iterator[None]:
        try:
            for function, _, twin in self._swaps:
                function.__code__ = twin
            yield
        finally:
            for function, code, _ in self._swaps:
                function.__code__ = code


class _Reordered(frozenset[Any]):
    members: list[Any]
    kind: type

    def __iter__(self) -> Iterator[Any]:
        return iter(self.members)

    def __repr__(self) -> str:
        braces = f"{{{repr(self.members)[1:-1]}}}"
        return braces if self.kind is set else f"{self.kind.__name__}({braces})"


class _Hook(threading.local):
    order: int | None = None  # or as Python has it
    met: dict[tuple[str, int], int] | None = None  # for each line that went through a set, the largest

    def members(self, value: Any, depth: int = 1) -> Any:
        if not isinstance(value, set | frozenset) or len(value) < 2 or self.met is None:
            return value
        self._note(len(value), depth + 1)
        if self.order is None:
            return value
        members, (first, backwards) = sorted(value, key=describe), divmod(self.order, 2)
        members = members[first % len(members) :] + members[: first % len(members)]
        reordered = _Reordered(value)
        reordered.members, reordered.kind = members[::-1] if backwards else members, type(value)
        return reordered

    def call(self, function: Any, /, *arguments: Any, **options: Any) -> Callable[[], Any]:
        """The call, still to be made, so that no frame of ours comes between the user's."""
        if isinstance(owner := getattr(function, "__self__", None), set) and owner and function.__name__ == "pop":
            owner.remove(member := next(iter(self.members(owner, 2))))
            return lambda: member
        # A function in Python is hooked itself, and may want to change the set.
        if not isinstance(function, FunctionType | MethodType) or function.__module__ == "heapq":
            arguments = tuple(map(self.members, arguments, itertools.repeat(2)))
        return partial(function, *arguments, **options)

    def builtin(self, function: Any) -> Any:
        return function if self.met is None else _hash if function is hash else self._id if function is id else function

    def _id(self, value: object) -> int:
        self._note(2, 2)
        return ~id(value) if self.order else id(value)

    def _note(self, size: int, depth: int) -> None:
        if (met := self.met) is not None:
            frame = sys._getframe(depth)
            place = frame.f_code.co_filename, frame.f_lineno
            met[place] = max(size, met.get(place, 0))


def _hash(value: object) -> int:
    def is_fixed(value: object) -> bool:
        return all(map(is_fixed, value)) if isinstance(value, tuple | frozenset) else type(value) in (int, bool, float)

    if not is_fixed(value):
        raise SpecError(f"hash({describe(value)}) depends on the hash seed, which differs between runs of Python")
    return hash(value)


_HOOK = _Hook()


class _Hooker(ast.NodeTransformer):
    def __init__(self) -> None:
        self._exempt: set[ast.AST] = set()

    def generic_visit(self, node: Any) -> Any:
        if isinstance(node, ast.FunctionDef) and node.name == "__hash__":
            return node
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", None) if isinstance(node, ast.Call) else ""
        free = name in _ORDER_FREE and isinstance(node.func, ast.Name) and len(node.args) == 1 and not node.keywords
        if free or isinstance(node, ast.SetComp):
            self._exempt.update(getattr(node.args[0] if free else node, "generators", ()))
        super().generic_visit(node)
        match node:
            case ast.For() | ast.comprehension() if node not in self._exempt:
                node.iter = _through("members", node.iter)
            case ast.Starred(ctx=ast.Load()) | ast.YieldFrom() | ast.FormattedValue() | ast.AugAssign(op=ast.Add()):
                node.value = _through("members", node.value)
            case ast.Assign(targets=[ast.Tuple() | ast.List()]):
                node.value = _through("members", node.value)
            case ast.Call() if name in _CONSUMERS and not free:
                prepared = _through("call", node.func)
                prepared.args, prepared.keywords = [node.func, *node.args], node.keywords
                return ast.copy_location(ast.Call(ast.copy_location(prepared, node), [], []), node)
            case ast.Name(id="hash" | "id", ctx=ast.Load()):
                return _through("builtin", node)
        return node


def _through(method: str, node: ast.expr) -> ast.Call:
    call = ast.Call(ast.Attribute(ast.Constant(_PLACEHOLDER), method, ast.Load()), [node], [])
    return ast.fix_missing_locations(ast.copy_location(call, node))


def _may_go_through_a_set(code: CodeType) -> bool:
    if code.co_filename.startswith("<attrs") or code.co_qualname.startswith("__create_fn__"):
        return False  # made by attrs or dataclasses
    return any(
        not _OPCODES.isdisjoint(each.co_code[::2]) or not {*_CONSUMERS, "hash", "id"}.isdisjoint(each.co_names)
        for each in nested(code)
    ) and not any(_HOOK is constant for each in nested(code) for constant in each.co_consts)


@lru_cache(maxsize=256)
def _twins(file: str, source: str) -> dict[CodeType, CodeType]:
    """For the code of each function in a file, the same with hooks."""

    def linked(code: CodeType) -> CodeType:
        constants = [linked(each) if isinstance(each, CodeType) else each for each in code.co_consts]
        return code.replace(co_consts=tuple(_HOOK if type(c) is str and c == _PLACEHOLDER else c for c in constants))

    try:
        with warnings.catch_warnings(action="ignore"):  # they were given when the file was imported
            tree = ast.parse(source, file)
            plain = compile(tree, file, "exec", dont_inherit=True)
            twin = linked(compile(_Hooker().visit(tree), file, "exec", dont_inherit=True))
        return dict(zip(nested(plain), nested(twin), strict=True))
    except (SyntaxError, ValueError, RecursionError):
        return {}
