"""The faults that the running servers can be given."""

import importlib
import pkgutil

import specs.checkpoint
from fsm import Fault, FencepostError, Spec
from fsm.errors import unknown
from specs.checkpoint.tables.model import MODEL
from specs.checkpoint.tables.participant import PARTICIPANT
from specs.checkpoint.tables.participant_marks import MARK
from specs.checkpoint.tables.resources import RESOURCES
from specs.checkpoint.tables.session import SESSION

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
    names = [each.name for each in pkgutil.iter_modules(specs.checkpoint.__path__) if not each.ispkg]
    found = [getattr(importlib.import_module(f"{specs.checkpoint.__name__}.{name}"), "spec", None) for name in names]
    return {fault.name: fault for spec in found if isinstance(spec, Spec) for fault in spec.faults}
