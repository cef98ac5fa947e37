"""From the user's machines, and what they say about them, to a spec."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import transitions

from checkers.adoption.chart import Chart
from checkers.adoption.fields import Fields, Tests
from checkers.adoption.members import Member, Triggers, calls_of
from checkers.adoption.names import CallbackNames
from checkers.adoption.running import TriggerRunner
from checkers.adoption.systems import RunSystem, read_system
from fsm import FencepostError, Spec
from fsm.errors import refuse, unknown
from fsm.values import several

Names = Iterable[str]


def adopt(
    machine: transitions.Machine | Mapping[str, transitions.Machine],
    *,
    name: str = "machine",
    attributes: Names | Mapping[str, Names] | None = None,
    properties: Tests | None = None,
    triggers: Triggers | Mapping[str, Triggers] | None = None,
    ignore: Names | Mapping[str, Names] = (),
    final: Iterable[Any] | Mapping[str, Iterable[Any]] = (),
) -> Spec:
    """A spec of a machine, or of several by name; then each option but `properties` is given by name too.

    By default no callback runs, and each condition may go either way. Name the model's `attributes` that make up
    its state, and the real ones run; they may change nothing else, except what you `ignore`. Both also take the name
    that an error gives for data elsewhere, such as a global. `properties` are functions of the models that must
    always be true. `triggers` are those that may come from outside, or maps each to the arguments to try. `final`
    states are those, besides the machine's own, in which it may rest for good.
    """
    options: dict[str, Any] = {"attributes": attributes, "triggers": triggers, "ignore": ignore, "final": final}
    if isinstance(machine, Mapping):
        machines = dict(machine)
        options = {option: _by_name(option, value, machines) for option, value in options.items()}
    else:
        machines, options = {name: machine}, {option: {name: value} for option, value in options.items()}
    if not machines or not all(isinstance(each, transitions.Machine) for each in machines.values()):
        raise FencepostError(f"expected a transitions.Machine, or a dict of them by name, not {machine!r}")
    tests = {} if properties is None else properties
    if not isinstance(tests, Mapping) or not all(map(callable, tests.values())):
        raise FencepostError(f"`properties` must map each name to a function of the model, not {properties!r}")
    runs = attributes is not None
    members = [m for key, each in machines.items() for m in _members(key, each, options, runs, len(machines) == 1)]
    mistakes = [member.qualified(line) for member in members for line in member.mistakes(runs)]
    firsts = {member.chart: member for member in reversed(members)}
    lookups = {member: CallbackNames(member.chart) for member in members if firsts[member.chart] is member}
    mistakes += [member.qualified(line) for member, lookup in lookups.items() for line in lookup.mistakes()]
    fields = Fields(members, tests)
    mistakes += [member.qualified(line) for member in members for line in fields.mistakes(member)]
    flaws = [m.qualified(line) for m in members if m.is_readable and not runs for line in m.survey.flaws()]
    refuse(f"machine {name!r}", mistakes and mistakes + flaws)
    if runs and len({(id(m.model), m.chart.machine.model_attribute) for m in members}) < len(members):
        raise FencepostError("one machine is given twice; make one for each name")
    runner = TriggerRunner(fields) if runs else None
    system = RunSystem(name, runner).system(tests) if runner else read_system(members, tests)
    doubts = [member.qualified(line) for member, lookup in lookups.items() for line in lookup.doubts(member.triggers)]
    summary = "The real conditions and callbacks run." if runs else "Each condition may go either way."
    # A dead end stops the search, so its trace names whatever else is wrong.
    summary += f" In all: {'; '.join(flaws)}." if len(flaws) > 1 else ""
    return Spec(name, lambda: system, summary=summary, caveats=lambda: [*doubts, *(runner.doubts if runner else ())])


def _by_name(option: str, value: Any, machines: Mapping[str, object]) -> Mapping[str, Any]:
    if value is None or value == ():
        return {}
    if not isinstance(value, Mapping):
        raise FencepostError(f"with several machines, `{option}` must be a dict by their names, not {value!r}")
    refuse(f"`{option}`", (unknown("machine", key, machines) for key in value if key not in machines))
    return value


def _members(name: str, machine: Any, options: Mapping[str, Any], runs: bool, is_only: bool) -> Iterator[Member]:
    chart, models = Chart(machine), list(machine.models) or [None]
    if not runs and machine.models:  # models that start alike behave alike
        models = list({repr(getattr(model, machine.model_attribute)): model for model in models}.values())
    attributes, ignored, final = (_listed(options[option].get(name)) for option in ("attributes", "ignore", "final"))
    calls = calls_of(options["triggers"].get(name))
    for number, model in enumerate(models, 1):
        called = f"{name}{number}" if len(models) > 1 else name
        yield Member(called, chart, model, attributes, ignored, calls, final, is_only and len(models) == 1)


def _listed(value: Any) -> tuple[Any, ...]:
    return several(value if isinstance(value, str) or not isinstance(value, Iterable) else iter(value))
