"""State machines as tables: declare them, put them together, run them and trace them."""

from fsm.edits import Fault, Survivor, change, drop, insert
from fsm.errors import FencepostError, NoRow, SpecError
from fsm.events import Call, Crashed, Own, Reply, Timeout, To
from fsm.machine import Machine
from fsm.parts import Budget, Channel, Crash, Environment, Instance, Link, Monitor, View, World
from fsm.properties import Always, AlwaysStep, Gap, LeadsTo, Sometimes, SometimesStep, Strong, Weak
from fsm.rows import ANY, Move, Row, State
from fsm.semantics.steps import Cause
from fsm.specification import Spec, spec
from fsm.system import System
from fsm.table import Table
from fsm.traces.trace import Trace
from fsm.traces.walk import Misfit, Walk
from fsm.values import Id

__all__ = [
    "ANY", "Always", "AlwaysStep", "Budget", "Call", "Cause", "Channel", "Crash", "Crashed", "Environment", "Fault",
    "FencepostError", "Gap", "Id", "Instance", "LeadsTo", "Link", "Machine", "Misfit", "Monitor", "Move", "NoRow",
    "Own", "Reply", "Row", "Sometimes", "SometimesStep", "Spec", "SpecError", "State", "Strong", "Survivor",
    "System", "Table", "Timeout", "To", "Trace", "View", "Walk", "Weak", "World", "change", "drop", "insert",
    "spec",
]  # fmt: skip
