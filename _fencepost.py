"""The ways in: the `fencepost` command and the pytest plugin.

A project may have an `fsm`, `specs` or `checkers` of its own, and pytest loads this file in every project. So it
stands outside the three, and imports none of them until the command runs.
"""

import linecache
import pkgutil
import re
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest

ROOT = Path(__file__).resolve().parent

PACKAGES = ("fsm", "specs", "checkers")
_FAILED_IMPORT = re.compile(
    r"No module named '(?P<module>\w+)\.(?P<child>\w+)"
    r"|module '(?P<owner>\w+)' has no attribute '(?P<attribute>\w+)"
    r"|cannot import name '(?P<name>\w+)' from '(?P<source>\w+)'"
)


def namesake(name: str) -> ModuleSpec | None:
    """The project's own module of that name. A folder counts only if it has Python files, and not just tests."""
    found = PathFinder.find_spec(name, [entry for entry in sys.path if Path(entry).resolve() != ROOT])
    hooks = sys.meta_path[sys.meta_path.index(PathFinder) + 1 :] if PathFinder in sys.meta_path else []
    found = found or next(filter(None, (hook.find_spec(name, None) for hook in hooks)), None)  # an editable install
    if found is None or found.origin:
        return None if found is None or _is_a_copy(Path(str(found.origin))) else found
    # The live path of a namespace package would be worked out again, and find ours.
    parts = [finder.find_spec(name) for entry in sys.path if (finder := pkgutil.get_importer(entry or str(Path.cwd())))]
    folders = [Path(each).resolve() for part in parts if part for each in part.submodule_search_locations or ()]
    found.submodule_search_locations = [str(each) for each in folders if each != ROOT / name and _has_modules(each)]
    return found if found.submodule_search_locations else None


def _has_modules(folder: Path) -> bool:
    return any(not re.fullmatch(r"conftest|test_.*|.*_test", file.stem) for file in folder.rglob("*.py"))


def _offers(package: str, name: str) -> bool:
    """Whether ours has that module or public name."""
    front = ROOT / package / "__init__.py"
    is_module = (ROOT / package / name).is_dir() or (ROOT / package / f"{name}.py").is_file()
    return is_module or (front.is_file() and f'"{name}"' in front.read_text("utf-8"))


def _is_a_copy(file: Path) -> bool:
    """Whether it belongs to another checkout or installation of Fencepost."""
    return file.stem == "__init__" and file.parent.with_name(Path(__file__).name).is_file()


class _OursFirst:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(ROOT)]) if name in ("fsm", "checkers") else None


class _TheirsFirst:
    """Python prefers ours to an editable install, and to a folder with no `__init__.py`. A suite expects its own."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in ("fsm", "checkers") or not (theirs := namesake(name)):
            return None
        frame, text = sys._getframe(1), ""
        while frame.f_back and "importlib" in str(frame.f_globals.get("__name__")):
            frame, text = frame.f_back, f"{text} {frame.f_locals.get('name')}"
        if any(Path(frame.f_code.co_filename).is_relative_to(ROOT / package) for package in PACKAGES):
            return None
        if theirs.origin:
            return theirs
        # A bare folder may hold no more than a user's specs, so the importing file decides, by what it takes.
        text = " ".join([text, *linecache.getlines(frame.f_code.co_filename)])
        places = [
            Path(folder, taken)
            for taken in re.findall(rf"\b{name}(?:\.| import[\s(]+)(\w+)", text)
            for folder in theirs.submodule_search_locations or ()
        ]
        has_own = any(each.with_suffix(".py").is_file() or _has_modules(each) for each in places)
        return theirs if has_own or not any(_offers(name, each.name) for each in places) else None


def main() -> None:
    sys.meta_path.insert(0, _OursFirst)
    from checkers import cli

    cli.main()


def pytest_addoption(parser: "pytest.Parser") -> None:
    group = parser.getgroup("fencepost")
    if group.options:  # `checkers.plugin` was named as a plugin too
        return
    group.addoption("--fencepost-traces", metavar="DIR", help="save the trace of each failure in this folder")
    group.addoption("--fencepost-seed", metavar="N", type=int, help="seed of exploration and conformance runs")
    group.addoption("--fencepost-strict", action="store_true", help="fail on a warning, such as an untested claim")


def pytest_load_initial_conftests(early_config: "pytest.Config") -> None:
    sys.meta_path.insert(0, _TheirsFirst)
    early_config.add_cleanup(lambda: sys.meta_path.remove(_TheirsFirst) if _TheirsFirst in sys.meta_path else None)


def clash(name: str, file: object) -> str:
    return (
        f"{file} and Fencepost's {name} have one name, so a program can import only one of them; "
        "rename yours, or use the `fencepost` command, which keeps them apart"
    )


def pytest_exception_interact(call: "pytest.CallInfo[object]", report: "pytest.TestReport") -> None:
    """Explain an import that failed because it met the wrong one of two namesakes."""
    error = call.excinfo and call.excinfo.value
    if type(error).__name__ == "CollectError":
        error = getattr(error, "__cause__", None)
    match = isinstance(error, ImportError | AttributeError) and _FAILED_IMPORT.match(str(error))
    if match and (name := match["module"] or match["owner"] or match["source"]) in PACKAGES:
        wanted, theirs = match["child"] or match["attribute"] or match["name"], namesake(name)
        is_loaded = getattr(sys.modules.get(name), "__file__", None) == str(ROOT / name / "__init__.py")
        if theirs and (is_loaded or _offers(name, wanted)):
            report.sections.append(("fencepost", clash(name, theirs.origin or name)))
