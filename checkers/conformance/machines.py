"""Taking from a spec the machine that code is held against."""

import math
from collections.abc import Iterable
from typing import Any

from attrs import evolve

from checkers.conformance.binding import Binding
from checkers.conformance.memo import remembered
from fsm import Environment, FencepostError, Own, Shared, Spec, Table, View
from fsm.edits import apply
from fsm.errors import unknown
from fsm.fairness import covers
from fsm.parts import starts_of
from fsm.properties import Liveness


def bind(spec: Spec, machine: str | None, waive: Iterable[str]) -> Binding:
    """The general binding to the named machine; by default, to the only one that the environment calls."""
    system = spec.system
    called: set[str] = {environment.target for environment in system.all(Environment)} or set(system.instances)
    if machine is None and len(called) != 1:
        raise FencepostError(f"{spec.name} has several machines; name one of {', '.join(system.instances)} (--machine)")
    machine = min(called) if machine is None else machine
    if machine not in system.instances:
        raise FencepostError(f"{spec.name}: {unknown('machine', machine, system.instances)}")
    if any(view.target == machine for view in system.all(View)):
        raise FencepostError(f"{machine} reads its neighbours through a view, which a history of calls does not show")
    if any(name == machine for variable in system.all(Shared) for name, _ in variable.among):
        raise FencepostError(f"{machine} shares a variable with others, which a history of calls does not show")
    instance = system.instances[machine]
    if len(starts := starts_of(instance)) > 1:
        raise FencepostError(f"{machine} has several initial states; hold code against a spec with the one that it has")
    if chooser := next((row for row in instance.table.rows if row.choose is not None), None):
        raise FencepostError(f"row {chooser.name!r} has `choose`, which code cannot be held against; use `maybe` rows")
    if (timer := instance.table.timer) and any(row.wait and timer.event in row.event for row in instance.table.rows):
        raise FencepostError(f"the timer of {machine} waits, and a history of calls does not show how far it has got")
    binding = Binding(spec, instance.table, starts[0], waive)
    binding.instance = machine
    if any(row.send for row in instance.table.rows):
        binding.notes = [f"the outputs of {machine} were not checked; `conform` does that if `make` takes `send`"]
    for name in "outcomes", "certain":
        setattr(binding, name, remembered(getattr(binding, name)))
    own = {row.name for row in instance.table.rows if Own in row.event} - binding.waived
    assumed = [each for claim in system.claims if isinstance(claim, Liveness) for each in claim.fair]
    names = {row.name for row in instance.table.rows}
    groups = [
        {n for n in names if covers(each, machine, n)} if each.rows else own
        for each in assumed
        if each.instances == (machine,)
    ]
    binding.fair = [rows for rows in groups if rows and rows <= own]
    bounded = [row for row in binding.timed_rows if row.latest < math.inf]
    binding.fair = [*binding.fair, *({row.name} for row in bounded)]
    # A spec that speaks of seconds would be of little use if every call could be a minute late.
    binding.patience = min([binding.patience, *(row.latest / 4 for row in bounded)])
    return binding


def edited(table: Table[Any], spec: Spec) -> Table[Any]:
    """The whole table, with the spec's faults and fixes. The spec's sizes bound a search, not real code."""
    gaps = evolve(spec, chosen_fixes=()).system.gaps if spec.chosen_fixes else ()
    edits = [edit for gap in gaps if gap.property.name in spec.chosen_fixes for edit in gap.fix]
    return apply([*edits, *(edit for name in spec.chosen_faults for edit in spec.fault(name).edits)], table)
