"""The faults that the running servers can be given."""

import importlib
from pathlib import Path

from fsm import Fault, FencepostError
from fsm.errors import unknown
from specs.checkpoint.participant.marks import MARK
from specs.checkpoint.participant.table import PARTICIPANT
from specs.checkpoint.session.model import MODEL
from specs.checkpoint.session.resources import RESOURCES
from specs.checkpoint.session.table import SESSION

_SERVED = {table.name for table in (PARTICIPANT, MARK, SESSION, MODEL, RESOURCES)}
_ABOUT_PREFIXES = {"prefix-is-saved", "prefix-fits-request"}  # The model here saves no generation prefixes.


def fault_named(name: str) -> Fault:
    """The fault of this name in the checkpoint specs. One that would change no server is refused."""
    faults = all_faults()
    served = [each for each, fault in faults.items() if is_served(fault)]
    if name not in faults:
        raise FencepostError(unknown("fault", name, served))
    if name not in served:
        tables = ", ".join(sorted({edit.table for edit in faults[name].edits}))
        raise FencepostError(f"fault {name!r} is in rows that these servers do not run (table {tables})")
    return faults[name]


def is_served(fault: Fault) -> bool:
    return fault.breaks not in _ABOUT_PREFIXES and any(edit.table in _SERVED for edit in fault.edits)


def all_faults() -> dict[str, Fault]:
    files = sorted(Path(__file__).parents[1].glob("*/specs/[!_]*.py"))
    modules = [importlib.import_module(f"specs.checkpoint.{file.parts[-3]}.specs.{file.stem}") for file in files]
    return {fault.name: fault for module in modules for fault in module.spec.faults}
