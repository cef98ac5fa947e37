"""State machines as tables: declare them, put them together, run them and trace them."""

from typing import TYPE_CHECKING, Any

from fsm.columns import Failure
from fsm.declarations import Job, Lock, Progress, Timer, steps
from fsm.edits import Fault, Survivor, change, drop, insert
from fsm.errors import FencepostError, NoRow, SpecError
from fsm.events import Call, Crashed, Own, Reply, Timeout, To
from fsm.fairness import Strong, Weak
from fsm.machine import Machine
from fsm.parts import Budget, Channel, Constraint, Crash, Environment, Instance, Link, Monitor, Shared, View, World
from fsm.properties import (
    Always,
    AlwaysChange,
    AlwaysEventually,
    AlwaysStep,
    Eventually,
    EventuallyAlways,
    Gap,
    LeadsTo,
    Refines,
    Sometimes,
    SometimesStep,
)
from fsm.rows import ANY, Move, Row, State
from fsm.semantics.steps import Cause
from fsm.specification import Spec, spec
from fsm.system import System
from fsm.table import Table
from fsm.traces.trace import Trace
from fsm.traces.walk import Misfit, Walk
from fsm.values import Id

if TYPE_CHECKING:
    from fsm.runner import Runner

__all__ = [
    "ANY", "Always", "AlwaysChange", "AlwaysEventually", "AlwaysStep", "Budget", "Call", "Cause", "Channel",
    "Constraint", "Crash", "Crashed", "Environment", "Eventually", "EventuallyAlways", "Failure", "Fault",
    "FencepostError", "Gap", "Id", "Instance", "Job", "LeadsTo", "Link", "Lock", "Machine", "Misfit", "Monitor", "Move",
    "NoRow", "Own", "Progress", "Refines", "Reply", "Row", "Runner", "Shared", "Sometimes", "SometimesStep", "Spec",
    "SpecError", "State", "Strong", "Survivor", "System", "Table", "Timeout", "Timer", "To", "Trace", "View", "Walk",
    "Weak", "World", "change", "drop", "insert", "spec", "steps",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name != "Runner":
        raise AttributeError(f"module 'fsm' has no attribute {name!r}")
    from fsm.runner import Runner  # only on demand, as asyncio is slow to import

    return Runner
