"""A project's own `fsm` or `checkers`, beside ours. Ours keeps the name, and the project's code is handed its own."""

import ast
import builtins
import importlib.util
import linecache
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from _fencepost import ROOT, namesake

NAMES = ("fsm", "checkers")
PREFIX = "_fencepost_"  # of the name that a user's module has here

_OURS = tuple(str(ROOT / package) for package in (*NAMES, "specs", "_fencepost.py"))
_plain_import = builtins.__import__


@contextmanager
def told_apart() -> Iterator[None]:
    """From here on, if the project turns out to have such a module, since its functions may import it later."""
    global _plain_import
    if builtins.__import__ is not _import:
        _plain_import, builtins.__import__ = builtins.__import__, _import
    try:
        yield
    finally:
        if builtins.__import__ is _import and not any(map(namesake, NAMES)):
            builtins.__import__ = _plain_import


def import_module(name: str) -> ModuleType:
    """By a name that the user gave."""
    top, *inner = name.split(".")
    spec = namesake(top) if top in NAMES else None
    is_theirs = spec and all(_has(theirs, each) for theirs in [_theirs(top, spec)] for each in inner[:1])
    return importlib.import_module(PREFIX + name if is_theirs else name)


def _import(
    name: str,
    globals: Mapping[str, object] | None = None,
    locals: Mapping[str, object] | None = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> ModuleType:
    if not level and name.partition(".")[0] in NAMES and _means_theirs(name, sys._getframe(1).f_globals):
        name = PREFIX + name
    return _plain_import(name, globals, locals, fromlist, level)


def _means_theirs(name: str, scope: Mapping[str, Any]) -> bool:
    """A file means the project's own module, unless ours alone has all the names that it takes."""
    top, *inner = name.split(".")
    file, package = str(scope.get("__file__")), str(scope.get("__name__")).partition(".")[0]
    if file.startswith(_OURS) or package in sys.stdlib_module_names or not (spec := namesake(top)):
        return False
    if package == PREFIX + top and spec.origin:
        return spec.submodule_search_locations is not None  # a package imports itself, but a lone file does not
    taken, theirs = {*_taken(file, top), *inner[:1]}, _theirs(top, spec)
    return all(_has(theirs, each) for each in taken) or not all(_has(_plain_import(top), each) for each in taken)


def _has(module: ModuleType, name: str) -> bool:
    held = vars(module)
    if name in held or name in held.get("__all__", ()):
        return True
    return "__path__" in held and importlib.util.find_spec(f"{module.__name__}.{name}") is not None


@cache
def _taken(file: str, top: str) -> set[str]:
    """The names that a file takes from that module."""
    nodes: list[ast.AST] = []
    with suppress(SyntaxError, ValueError):
        nodes += ast.walk(ast.parse("".join(linecache.getlines(file))))
    imports = [alias for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    local = {alias.asname or top for alias in imports if alias.name == top}
    paths = [alias.name for alias in imports]
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and not node.level:
            paths += [f"{node.module}.{alias.name}" for alias in node.names if alias.name != "*"]
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in local:
            paths.append(f"{top}.{node.attr}")
    return {path.split(".")[1] for path in paths if path.startswith(f"{top}.")}


def _theirs(top: str, found: ModuleSpec) -> ModuleType:
    name, folders = PREFIX + top, list(found.submodule_search_locations or ())
    module = sys.modules.get(name)
    if module is None or (module.__dict__.get("__file__"), module.__dict__.get("__path__", [])) != (
        found.origin,
        folders,
    ):
        for stale in [each for each in sys.modules if each.startswith(f"{name}.")]:
            del sys.modules[stale]
        spec = importlib.util.spec_from_file_location(name, found.origin) if found.origin else None
        spec = spec or ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = folders or None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            if found.origin and spec.loader:
                spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return module
