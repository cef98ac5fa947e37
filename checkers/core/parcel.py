"""A job, packed for another machine. A spec cannot be pickled, so it is loaded again there, and held to be the same."""

import io
import linecache
import os
import pickle
import site
import sys
import sysconfig
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.util import decode_source
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

from attrs import evolve, frozen

import fsm
from checkers.core.fingerprint import fingerprint
from checkers.core.loading import built, load, load_object
from fsm import FencepostError, Spec

_ROOT = Path(fsm.__file__).resolve().parent.parent
_CHOICES = "name", "reference", "summary", "sizes", "chosen_faults", "chosen_fixes"


@frozen
class Parcel:
    """The `sources` are the user's own modules, by path. They are found from the `folder` and the `search_path`."""

    job: bytes
    version: str
    sources: Mapping[str, bytes]
    folder: str
    search_path: list[str]

    @staticmethod
    def of(job: Callable[[int], Any]) -> "Parcel":
        packer = _Packer(stream := io.BytesIO())
        packer.dump(job)
        sources = _sources() if packer.has_users_spec else {}
        folders = [Path(entry).resolve() for entry in sys.path]
        search_path = [str(each) for each in folders if any(Path(file).is_relative_to(each) for file in sources)]
        return Parcel(stream.getvalue(), version(), sources, os.getcwd(), search_path)

    def open(self) -> Callable[[int], Any]:
        """The job. This takes over the process's working folder and its path."""
        if self.version != version():
            raise FencepostError("its copy of fencepost differs from the caller's")
        with suppress(OSError):  # only a spec that reads a file needs it
            os.chdir(self.folder)
        if all(Path(file).is_file() and Path(file).read_bytes() == text for file, text in self.sources.items()):
            return self._unpack(Path)
        with TemporaryDirectory() as root:

            def placed(path: str) -> Path:
                return Path(root, *Path(path).parts[1:]).resolve()

            for file, text in self.sources.items():
                (copy := placed(file)).parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(text)
                # The purity checks read the source, when the copy is gone.
                linecache.cache[str(copy)] = len(text), None, decode_source(text).splitlines(True), str(copy)
            return self._unpack(placed)

    def _unpack(self, placed: Callable[[str], Path]) -> Callable[[int], Any]:
        sys.path[:0] = [str(placed(entry)) for entry in self.search_path]

        @cache
        def module_of(file: str) -> str:
            """Each file runs once, so that its specs share their tables."""
            return load_object(str(placed(file)))[0].__name__

        @cache
        def spec_from(recipe: bytes) -> Spec:
            file, name, choices, expected = pickle.loads(recipe)
            spec = built(evolve(load(f"{module_of(file)}:{name}" if file in self.sources else name), **choices))
            if _fingerprint(spec) != expected:
                raise FencepostError(f"its copy of {spec.name} differs from the caller's")
            return spec

        class Unpacker(pickle.Unpickler):
            persistent_load = staticmethod(spec_from)

        job: Callable[[int], Any] = Unpacker(io.BytesIO(self.job)).load()
        return job


class _Packer(pickle.Pickler):
    has_users_spec = False

    def persistent_id(self, spec: object) -> bytes | None:
        if not isinstance(spec, Spec):
            return None
        if not spec.reference or spec.build.__module__ == "__main__":  # loading a script would run it again
            raise FencepostError(f"Ray workers cannot load {spec.name}; define it in a module, and `load` or import it")
        place, colon, name = spec.reference.rpartition(":")
        self.has_users_spec |= bool(colon)
        file = str(Path(place).resolve()) if place.endswith(".py") and not _is_installed(place) else None
        choices = {choice: getattr(spec, choice) for choice in _CHOICES}
        return pickle.dumps((file, name if file else spec.reference, choices, _fingerprint(spec)))


def _fingerprint(spec: Spec) -> str:
    return fingerprint([spec.system, spec.caveats, *map(spec.fault, spec.chosen_faults)])


@cache
def version() -> str:
    """Of the code itself, since two checkouts may have one version number."""
    files = sorted(file for package in ("fsm", "checkers") for file in (_ROOT / package).rglob("*.py"))
    return sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()


def _sources() -> dict[str, bytes]:
    modules = [module for name, module in list(sys.modules.items()) if name not in ("__main__", "__mp_main__")]
    names = [str(vars(module).get("__file__")) for module in modules if type(module) is ModuleType]
    files = [Path(name).resolve() for name in names if name.endswith(".py") and not _is_installed(name)]
    return {str(file): file.read_bytes() for file in files if file.is_file()}


def _is_installed(file: str) -> bool:
    return os.path.realpath(file).startswith(_installed())


@cache
def _installed() -> tuple[str, ...]:
    ours = (str(_ROOT / package) for package in ("fsm", "checkers", "specs"))
    folders = sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), *ours
    return tuple(os.path.realpath(folder) + os.sep for folder in folders)
