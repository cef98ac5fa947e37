"""Finding answers that depend on the order of a set, which differs from one run of Python to the next.

For the length of a search, the spec's functions are compiled anew with a hook wherever they may go through a set.
Whenever one did, the same question is asked again with the set in other orders.
"""

import __future__

import ast
import dis
import itertools
import linecache
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from types import CodeType, FunctionType
from typing import Any, TypeVar

from checkers.purity.reach import nested
from fsm import SpecError
from fsm.values import describe

T = TypeVar("T")

MAX_ORDERS = 64  # each member comes first, going forwards and backwards, in sets of up to half this size

_CONSUMERS = {
    *("iter", "list", "tuple", "min", "max", "sorted", "enumerate", "zip", "map", "filter", "sum", "reduce", "dict"),
    *("str", "repr", "format", "join", "deque", "extend", "fromkeys", "pop", "Counter", "nsmallest", "nlargest"),
    *("from_iterable", "update", "extendleft", "OrderedDict"),
    *(name for name in vars(itertools) if not name.startswith("_")),
}
_ORDER_FREE = {"any", "all", "set", "frozenset", "min", "max", "sorted", "sum"}  # given one argument and no key
_GOING_THROUGH = ("GET_ITER", "UNPACK_", "LIST_EXTEND", "FORMAT_", "BUILD_LIST", "CALL_FUNCTION_EX", "GET_YIELD_FROM")
_OPCODES = {code for name, code in dis.opmap.items() if name.startswith(_GOING_THROUGH)}
_CONVERTER = "__attr_converter"  # how the `__init__` that attrs writes names them
_PLACEHOLDER = "<the hook of checkers.purity.order>"


def in_every_order(ask: Callable[[], T], gist: Callable[[T], object] = lambda answer: answer) -> T:
    """The answer, if its `gist` does not depend on the order of any set that the asking went through."""
    outer = _HOOK.order, _HOOK.met
    _HOOK.order, _HOOK.met = None, {}
    try:
        if _HOOK.stale or _HOOK.kept:
            _HOOK.forget()
        answer = ask()
        if met := _HOOK.met:
            size, _HOOK.met = max(met.values()), {}
            for _HOOK.order in range(2 if size == 2 else min(2 * size, MAX_ORDERS)):
                _HOOK.forget()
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

    def __init__(self, functions: Iterable[FunctionType], caches: Iterable[Callable[[], None]] = ()) -> None:
        self._caches = list(caches)
        codes = {function: function.__code__ for function in functions if _can_be_hooked(function.__code__)}
        files = {code.co_filename: function.__globals__ for function, code in codes.items()}
        for file in files:
            linecache.checkcache(file)
        by_file = {file: _hooked_code(file, "".join(linecache.getlines(file, space))) for file, space in files.items()}
        found = [(function, code, by_file[code.co_filename].get(code)) for function, code in codes.items()]
        self._swaps = [(function, code, hooked) for function, code, hooked in found if hooked]
        self.unread = [function for function, code, hooked in found if not hooked and _may_go_through_a_set(code)]

    @contextmanager
    def in_place(self) -> Iterator[None]:
        outer, _HOOK.caches, _HOOK.stale = _HOOK.caches, [*_HOOK.caches, *self._caches], True
        try:
            for function, _, hooked in self._swaps:
                function.__code__ = hooked
            yield
        finally:
            _HOOK.forget()
            _HOOK.caches = outer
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
    stale = False  # a set was gone through, so a cache may hold the outcome of one order
    caches: Sequence[Callable[[], None]] = ()
    kept: Sequence[tuple[object, str]] = ()  # the cached properties that the last question filled

    def forget(self) -> None:
        if self.stale:
            for clear in self.caches:
                clear()
            for owner, name in self.kept:
                with suppress(AttributeError):
                    object.__delattr__(owner, name)
        self.stale, self.kept = False, ()

    def keeping(self, owner: object, name: str) -> None:
        self.kept = [*self.kept, (owner, name)]

    def unsortable(self, value: Any) -> Any:
        """Sets compare by inclusion, so sorting them leaves some in the order in which they came."""
        nests = isinstance(value, set | frozenset) and any(isinstance(each, frozenset) for each in value)
        return self.members(value, 2) if nests else value

    def members(self, value: Any, depth: int = 1) -> Any:
        if not isinstance(value, set | frozenset) or len(value) < 2:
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
        if _is_standard(function):
            arguments = tuple(map(self.members, arguments, itertools.repeat(2)))
        if function == itertools.chain.from_iterable:
            arguments = tuple(map(self.members, each) for each in arguments)
        elif function is map and _is_standard(inner := arguments[0]) and getattr(inner, "__name__", "") in _CONSUMERS:
            arguments = (lambda *items: inner(*map(self.members, items, itertools.repeat(2))), *arguments[1:])
        return partial(function, *arguments, **options)

    def builtin(self, function: Any) -> Any:
        return function if self.met is None else _hash if function is hash else self._id if function is id else function

    def _id(self, value: object) -> int:
        self._note(2, 2)
        return ~id(value) if self.order else id(value)

    def _note(self, size: int, depth: int) -> None:
        self.stale = True
        if (met := self.met) is not None:
            frame = sys._getframe(depth)
            place = frame.f_code.co_filename, frame.f_lineno
            met[place] = max(size, met.get(place, 0))


def _is_standard(function: object) -> bool:
    """A function of the user's is hooked itself, and may want to keep or change the very set that it is given."""
    return (getattr(function, "__module__", None) or "builtins").partition(".")[0] in sys.stdlib_module_names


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
            case ast.Assign(targets=[ast.Tuple() | ast.List() | ast.Subscript(slice=ast.Slice())]):
                node.value = _through("members", node.value)
            case ast.FunctionDef(args=ast.arguments(args=[owner])) if any(
                ast.unparse(each).endswith("cached_property") for each in node.decorator_list
            ):
                note = _through("keeping", ast.copy_location(ast.Name(owner.arg, ast.Load()), node))
                note.args.append(ast.copy_location(ast.Constant(node.name), node))
                node.body.insert(0, ast.copy_location(ast.Expr(note), node))
            case ast.Call(args=[only]) if (
                free and name in ("min", "max", "sorted") and not isinstance(only, ast.Starred)
            ):
                node.args = [_through("unsortable", only)]
            case ast.Call() if (name in _CONSUMERS and not free) or str(name).startswith(_CONVERTER):
                prepared = _through("call", node.func)
                prepared.args, prepared.keywords = [node.func, *node.args], node.keywords
                return ast.copy_location(ast.Call(ast.copy_location(prepared, node), [], []), node)
            case ast.Name(id="hash" | "id", ctx=ast.Load()):
                return _through("builtin", node)
        return node


def _through(method: str, node: ast.expr) -> ast.Call:
    call = ast.Call(ast.Attribute(ast.Constant(_PLACEHOLDER), method, ast.Load()), [node], [])
    return ast.fix_missing_locations(ast.copy_location(call, node))


def _can_be_hooked(code: CodeType) -> bool:
    """Of what attrs and dataclasses make, only the calls of converters matter."""
    made = code.co_filename.startswith("<attrs") or code.co_qualname.startswith("__create_fn__")
    if made and not any(name.startswith(_CONVERTER) for name in code.co_names):
        return False
    return not any(_HOOK is constant for each in nested(code) for constant in each.co_consts)


def _may_go_through_a_set(code: CodeType) -> bool:
    return any(
        not _OPCODES.isdisjoint(each.co_code[::2]) or not {*_CONSUMERS, "hash", "id"}.isdisjoint(each.co_names)
        for each in nested(code)
    )


@lru_cache(maxsize=256)
def _hooked_code(file: str, source: str) -> dict[CodeType, CodeType]:
    """For the code of each function in a file, the same with hooks."""

    def linked(code: CodeType) -> CodeType:
        constants = [linked(each) if isinstance(each, CodeType) else each for each in code.co_consts]
        return code.replace(co_consts=tuple(_HOOK if type(c) is str and c == _PLACEHOLDER else c for c in constants))

    try:
        flags = __future__.annotations.compiler_flag * file.startswith(
            "<attrs"
        )  # which its code inherits from attrs itself
        with warnings.catch_warnings(action="ignore"):  # they were given when the file was imported
            tree = ast.parse(source, file)
            plain = compile(tree, file, "exec", flags, dont_inherit=True)
            hooked = linked(compile(_Hooker().visit(tree), file, "exec", flags, dont_inherit=True))
        return dict(zip(nested(plain), nested(hooked), strict=True))
    except (SyntaxError, ValueError, RecursionError):
        return {}
