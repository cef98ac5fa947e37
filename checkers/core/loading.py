"""Finding what a command names: a built-in spec or group, `path/to/file.py[:name]` or `package.module:name`."""

import importlib
import importlib.util
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from functools import cache
from importlib.machinery import SOURCE_SUFFIXES, SourceFileLoader
from pathlib import Path
from types import ModuleType
from urllib.parse import parse_qs, urlencode

from attrs import evolve

import fsm
from checkers.core import namesakes
from checkers.core.evidence import FAILURES, blame
from fsm import FencepostError, Spec, SpecError, System, Trace
from fsm.errors import unknown
from fsm.specification import Derived, Size, as_spec, title

# Where, in its folder, a group's specs are.
FEW_CALLERS = 3
GROUPS = {"checkpoint": "*/specs/[!_]*.py", "classic": "[!_]*.py", "contracts": "[!_]*.py"}
PROTOCOLS = {  # the groups and specs with bindings of their own
    "checkpoint": "checkers.checkpoint.participant.protocol:CheckpointProtocol",
    "checkpoint.session": "checkers.checkpoint.agent.protocol:AgentProtocol",
    "checkpoint.controller": "checkers.checkpoint.controller.protocol:ControllerProtocol",
}
_MODULE_IN_GROUP = re.compile(r"(?P<file>(.*[/\\])?specs[./\\](?P<group>\w+)[./\\](?P<name>\w+)(\.py)?)(:spec)?")
_NOT_CHECKED = "not checked, in the same file: "
_ROOT = Path(fsm.__file__).parent.parent
_OUR_MODULES: dict[str, ModuleType] = {}  # of `specs`, while the user's have that name


def load(reference: str) -> Spec:
    """The one spec that a reference names."""
    specs = load_all(reference)
    if len(specs) > 1:
        raise FencepostError(f"{reference} is a group; name one of {', '.join(spec.name for spec in specs)}")
    return specs[0]


def load_all(reference: str) -> list[Spec]:
    """The spec, or the specs of the group, that a reference names."""
    plain, has_ends, ends = reference.rpartition("?final=")
    if has_ends:
        return [ending_in(spec, parse_qs(f"final={ends}", True)["final"]) for spec in load_all(plain)]
    if reference in GROUPS:
        return [_built_in(name) for name in _built_in_modules() if name.startswith(f"{reference}.")]
    # A stored trace may name a built-in spec by the module that it had in a release.
    if (old := _MODULE_IN_GROUP.fullmatch(reference)) and not Path(old["file"]).is_file():
        name = f"{old['group']}.{old['name']}"
        reference = reference if _built_in_modules().get(name) in (None, f"specs.{name}") else name
    if ":" in reference or reference.endswith(".py") or Path(reference).is_file():
        return [_users_spec(reference)]
    require("spec", reference, [*GROUPS, *_built_in_modules()])
    return [_built_in(reference)]


def ending_in(spec: Spec, states: Sequence[str]) -> Spec:
    """The spec of a machine, with these states as ends too. Its reference has them, so that a saved trace does."""
    if not states:
        return spec
    if not isinstance(spec, Derived):
        raise FencepostError(f"--final is for a transitions machine; in {spec.name}, a table names its `final` phases")
    ended = spec.with_final(states)
    reference = f"{spec.reference}?{urlencode({'final': states}, True)}"
    return evolve(ended, reference=reference, basis=tuple(dict.fromkeys([*ended.basis, *_others(spec)])))


def _others(spec: Derived) -> list[str]:
    return [line for line in spec.basis if line.startswith(_NOT_CHECKED)]


def siblings(spec: Spec) -> list[Spec]:
    """The specs that a spec may share its tables with: its built-in group, or those in its file that share theirs."""
    if spec.build.__module__.partition(".")[0] == "specs" and spec.name in _built_in_modules():
        return load_all(spec.name.partition(".")[0])
    beside = [each for each in getattr(spec.build, "__globals__", {}).values() if isinstance(each, Spec)]
    return [each for each in beside if built(each).system.shares_tables]


def load_object(reference: str) -> tuple[ModuleType, str | None]:
    """The module of `file.py[:name]` or `package.module[:name]`, and the name, which is known to be in it."""
    place, colon, name = reference.rpartition(":")
    if not colon or not name.isidentifier():
        place, name = reference, ""
    try:
        _make_importable(Path.cwd())
        # What the file prints must not spoil a JSON document or a diagram.
        with redirect_stdout(sys.stderr), namesakes.told_apart():
            is_file = place.endswith(".py") or Path(place).is_file()
            module = _import_file(Path(place)) if is_file else namesakes.import_module(place)
    except SyntaxError as error:
        line = f":{error.lineno}" if error.lineno else ""
        raise FencepostError(f"{error.filename or place}{line}: syntax error: {error.msg}") from None
    except FAILURES as error:
        raise FencepostError(f"cannot load {place}: {blame(error)}") from error
    if name and not hasattr(module, name):
        raise FencepostError(f"{place}: {unknown('name', name, (n for n in vars(module) if not n.startswith('_')))}")
    return module, name or None


def require_writable(path: Path, *inputs: Path) -> None:
    """Refuse to write where that would fail, or would destroy a source file or one of these inputs."""
    try:
        if not path.exists():
            path.resolve().touch()
            path.resolve().unlink()
        elif path.is_file() or path.is_dir():
            sources = [
                vars(module).get("__file__") for module in list(sys.modules.values()) if type(module) is ModuleType
            ]
            read = [*inputs, *(Path(file) for file in sources if isinstance(file, str))]
            if path.resolve().suffix == ".py" or any(each.exists() and path.samefile(each) for each in read):
                raise FencepostError(f"{path} is an input, and would be overwritten; name another file")
            path.open("a").close()
    except OSError as error:
        raise FencepostError(f"cannot write {path}: {error.strerror}") from None


def require(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise FencepostError(unknown(kind, name, known))


def configure(
    specs: Sequence[Spec], settings: Iterable[str] = (), faults: Iterable[str] = (), fixes: Iterable[str] = ()
) -> list[Spec]:
    """Apply `NAME=VALUE` sizes, faults and fixes, each to those of the specs that have it."""
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals:
            raise FencepostError(f"a size is set as NAME=VALUE, not {setting!r}")
        require("size", name, [size for spec in specs for size in spec.sizes])
        specs = [s.set(**{name: _parse(name, text, s.sizes[name])}) if name in s.sizes else s for s in specs]
    for name in faults:
        require("fault", name, [fault.name for spec in specs for fault in spec.faults])
        specs = [s.with_fault(name) if any(fault.name == name for fault in s.faults) else s for s in specs]
    for name in fixes:
        gaps = [[*spec.chosen_fixes, *built(spec).system.gap_names] for spec in specs]
        require("known gap", name, [gap for each in gaps for gap in each])
        specs = [spec.with_fix(name) if name in each else spec for spec, each in zip(specs, gaps, strict=True)]
    return [built(spec) for spec in specs]


def spec_of(trace: Trace) -> Spec:
    """The spec that a trace was recorded from, at its sizes and with its faults and fixes."""
    return built(load(trace.spec).set(**trace.sizes).with_fault(*trace.faults).with_fix(*trace.fixes))


def built(subject: Spec | System) -> Spec:
    """The spec, once its function has run; whatever that raises becomes a short error."""
    spec = as_spec(subject)
    try:
        with redirect_stdout(sys.stderr):
            spec.system  # noqa: B018
    except SpecError as error:
        message = str(error) if "\n" in str(error) else blame(error)  # a list of mistakes names its own places
        raise SpecError(f"{title(spec.name, spec.sizes)}: {message}" if spec.sizes else message) from error
    except FencepostError:
        raise
    except FAILURES as error:
        raise FencepostError(f"cannot build {spec.name}: {blame(error)}") from error
    return spec


def limited(spec: Spec) -> Spec:
    """The spec with a few real callers, wherever it lets any number wait."""
    if not (crowds := spec.system.crowds):
        return spec
    parts = [evolve(part, waiting=FEW_CALLERS) if part in crowds else part for part in spec.system.parts]
    return Spec(spec.name, lambda waiting: evolve(spec.system, parts=parts), {"waiting": FEW_CALLERS})


@contextmanager
def built_in_specs() -> Iterator[None]:
    """Within this, `specs` is ours even if the user has a package of that name. Theirs is put back afterwards."""
    if _importable_as_they_are():
        yield
        return
    theirs = _take_specs_modules()
    sys.modules.update(_OUR_MODULES)
    sys.modules.setdefault("specs", ModuleType("specs")).__path__ = [str(_ROOT / "specs")]
    try:
        yield
    finally:
        _OUR_MODULES.update(_take_specs_modules())
        sys.modules.update(theirs)


def _take_specs_modules() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "specs"}


def _importable_as_they_are() -> bool:
    """Whether our `specs` and the user's, if there is one, can share the name without either hiding the other."""
    found = sys.modules.get("specs") or importlib.util.find_spec("specs")
    paths = getattr(found, "__path__", None) or getattr(found, "submodule_search_locations", None) or ()
    folders = {Path(path).resolve() for path in paths}
    ours = (_ROOT / "specs").resolve()
    if ours not in folders:
        return False
    if "specs" not in sys.modules:
        folders.add(Path("specs").resolve())  # the working folder joins the path once a user's file is loaded
    clashing = ["__init__.py", *GROUPS, *(f"{group}.py" for group in GROUPS)]
    return not any((folder / name).exists() for folder in folders - {ours} for name in clashing)


@cache
def _built_in_modules() -> dict[str, str]:
    """The module of each built-in spec, by the spec's name."""
    found = {
        f"{group}.{file.stem}": ".".join(file.relative_to(_ROOT).with_suffix("").parts)
        for group, pattern in GROUPS.items()
        for file in (_ROOT / "specs" / group).glob(pattern)
    }
    return dict(sorted(found.items()))


def _built_in(name: str) -> Spec:
    with built_in_specs():
        spec: Spec = importlib.import_module(_built_in_modules()[name]).spec
    return evolve(spec, reference=name)


def _users_spec(reference: str) -> Spec:
    place, colon, path = reference.rpartition(":")
    if not (colon and path.partition(".")[0].isidentifier()) or Path(reference).is_file():
        place, path = reference, ""
    module, _ = load_object(f"{place}:{path.partition('.')[0]}" if path else place)
    path, others = (path, []) if path else _only_one(module, place)
    try:
        with redirect_stdout(sys.stderr):
            value = _follow(module, path, place)
    except FencepostError:
        raise
    except FAILURES as error:
        raise FencepostError(f"cannot make {place}:{path}: {blame(error)}") from error
    spec = evolve(as_spec(value), name=value.name if isinstance(value, Spec) else path, reference=f"{place}:{path}")
    if others and isinstance(spec, Derived):
        spec = evolve(spec, basis=(*spec.basis, _NOT_CHECKED + ", ".join(others)))
    return spec


def _only_one(module: ModuleType, place: str) -> tuple[str, list[str]]:
    """The name of a file's spec or machine. One that stands alone comes before any that are inside something."""

    def named(test: Callable[[object], bool]) -> list[str]:
        return [*{id(value): name for name, value in reversed(vars(module).items()) if test(value)}.values()][::-1]

    found, others = named(lambda value: isinstance(value, Spec)), []
    if not found:
        from transitions import Machine

        from checkers.adoption.finding import choices

        others = choices(module)
        found = named(lambda value: isinstance(value, System)) + [
            n for n in named(lambda v: isinstance(v, Machine)) if n in others
        ]
        found = found or others
    if not found:
        raise FencepostError(
            f"{place} has no spec, and no transitions.Machine that can be made from outside; keep one in a variable, "
            "or decorate a function that returns a System with @fsm.spec()"
        )
    if len(found) > 1:
        kind, found = "machines" if others else "specs", list(dict.fromkeys([*found, *others]))
        raise FencepostError(f"{place} has several {kind} ({', '.join(found)}); name one, as in {place}:{min(found)}")
    return found[0], [name for name in others if name not in found]


def _follow(module: ModuleType, path: str, place: str) -> Spec | System:
    first, *rest = path.split(".")
    value = getattr(module, first)
    if not rest and isinstance(value, Spec | System):
        return value
    from checkers.adoption import adopt
    from checkers.adoption.finding import machine_in, made, step

    for name in rest:
        value = step(value, name)
    value = made(value)
    return value if isinstance(value, Spec | System) else adopt(machine_in(value, f"{place}:{path}"), name=path)


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise FencepostError("there is no such file")
    path = path.resolve()
    _make_importable(path.parent)
    # A file inside a package is imported by its real name, so that its relative imports work.
    packages = next(n for n, parent in enumerate(path.parents) if not (parent / "__init__.py").is_file())
    if packages and path.suffix == ".py":
        _make_importable(path.parents[packages])
        dotted = ".".join(path.with_suffix("").parts[-packages - 1 :])
        if path.is_relative_to(_ROOT / "specs"):
            dotted = f"specs.{dotted}"
        module = namesakes.import_module(dotted.removesuffix(".__init__"))
        if not path.samefile(module.__file__ or path.parent):
            raise FencepostError(f"its name, {module.__name__}, is taken by {module.__file__}")
        return module
    name = namesakes.PREFIX + path.stem
    spec = importlib.util.spec_from_file_location(name, path, loader=SourceFileLoader(name, str(path)))
    if spec is None or path.suffix.lower() not in SOURCE_SUFFIXES:
        raise FencepostError("it is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Not through the bytecode cache, which misses an edit made within the same second.
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def _make_importable(folder: Path) -> None:
    inside_package = (folder / "__init__.py").is_file()
    if str(folder) not in sys.path and not inside_package and not folder.is_relative_to(_ROOT / "specs"):
        sys.path.insert(0, str(folder))


def _parse(name: str, text: str, default: Size) -> Size:
    try:
        if isinstance(default, bool):
            return {"true": True, "false": False, "1": True, "0": False}[text.strip().lower()]
        return type(default)(text)
    except (KeyError, ValueError):
        raise FencepostError(f"size {name!r} must be of type {type(default).__name__}, not {text!r}") from None
