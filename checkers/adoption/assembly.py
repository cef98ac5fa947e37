"""From the user's machines, and what they say about them, to a spec."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from attrs import evolve

from checkers.adoption.chart import Chart
from checkers.adoption.claims import RUN_THEM
from checkers.adoption.fields import Fields, Tests
from checkers.adoption.finding import machine_in
from checkers.adoption.members import Member, Triggers, calls_of
from checkers.adoption.names import CallbackNames
from checkers.adoption.reading import ReadSystem
from checkers.adoption.running import TriggerRunner
from checkers.adoption.stand_ins import needs_each
from checkers.adoption.survey import title
from checkers.adoption.systems import BARE, RunSystem
from checkers.purity.snapshot import unwatched
from fsm import FencepostError, Spec, SpecError
from fsm.errors import misfits, refuse, unknown
from fsm.specification import Derived
from fsm.values import several

Names = Iterable[str]

# How many states to search for further findings. Real callbacks are slow, and their data may have no bound.
PATIENCE_READ, PATIENCE_RUN = 1_000_000, 1_000


def adopt(
    machine: object,
    *,
    name: str = "machine",
    attributes: Names | Mapping[str, Names] | None = None,
    properties: Tests | None = None,
    triggers: Triggers | Mapping[str, Triggers] | None = None,
    ignore: Names | Mapping[str, Names] = (),
    final: Iterable[Any] | Mapping[str, Iterable[Any]] = (),
) -> Spec:
    """A spec of a machine, or of several by name; then each option but `properties` is given by name too.

    A machine is a `transitions.Machine`, or a model, a wrapper or a class that has one.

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
    if not machines:
        raise FencepostError("expected a transitions.Machine, or a dict of them by name, not {}")
    machines = {key: machine_in(each, key) for key, each in machines.items()}
    tests = {} if properties is None else properties
    if not isinstance(tests, Mapping) or not all(map(callable, tests.values())):
        raise FencepostError(f"`properties` must map each name to a function of the model, not {properties!r}")
    runs = attributes is not None
    charts = {key: Chart(each) for key, each in machines.items()}
    # Models that start alike behave alike if no callback runs. One stands for all, unless a property needs each.
    members = [*_members(charts, options, merged=not runs)]
    crowded = [] if runs else [each for each in machines.values() if len(each.models) > 1]
    if crowded and (any(_misfits(tests, members)) or any(needs_each(test, crowded) for test in tests.values())):
        members = [*_members(charts, options, merged=False)]
    return _spec(name, members, tests, runs)


def _misfits(tests: Tests, members: list[Member]) -> Iterator[str]:
    for name, test in tests.items():
        yield from misfits(f"property {name!r}", test, *(member.name for member in members))


def _spec(name: str, members: list[Member], tests: Tests, runs: bool) -> Derived:
    mistakes = [member.qualified(line) for member in members for line in member.mistakes(runs)]
    firsts = {member.chart: member for member in reversed(members)}
    lookups = {member: CallbackNames(member.chart) for member in members if firsts[member.chart] is member}
    mistakes += [member.qualified(line) for member, lookup in lookups.items() for line in lookup.mistakes()]
    fields = Fields(members, tests)
    mistakes += [member.qualified(line) for member in members for line in fields.mistakes(member)]
    mistakes += _misfits(tests, members)
    if mistakes and not runs:
        with suppress(SpecError):
            mistakes += [m.qualified(line) for m in members if m.is_readable for line in m.survey.flaws()]
    refuse(f"machine {name!r}", mistakes)
    if runs and len({(id(m.model), m.chart.machine.model_attribute) for m in members}) < len(members):
        raise FencepostError("one machine is given twice; make one for each name")
    made = RunSystem(name, TriggerRunner(fields)) if runs else ReadSystem(members)
    system = made.system(tests)
    doubts = [member.qualified(line) for member, lookup in lookups.items() for line in lookup.doubts(member.triggers)]
    doubts += [member.qualified(line) for member in members for line in member.doubts()]

    def with_final(states: Iterable[str]) -> Derived:
        known, states = [each for member in members for each in member.chart.states], [*states]
        refuse(f"machine {name!r}", (unknown("final state", each, known) for each in states if each not in known))
        ended = [evolve(m, final=(*m.final, *(each for each in states if each in m.chart.states))) for m in members]
        return _spec(name, ended, tests, runs)

    return Derived(
        name,
        lambda: system,
        summary="The real conditions and callbacks run." if runs else "No condition or callback runs.",
        caveats=lambda: [*doubts, *made.doubts()],
        basis=tuple(_basis(fields, runs)),
        undecided=made.undecided,
        patience=PATIENCE_RUN if runs else PATIENCE_READ,
        with_final=with_final,
        spare=tuple(
            f"{each.name}: {row.name}" for each in system.tables for row in each.rows if row.name.endswith(BARE)
        ),
    )


def _basis(fields: Fields, runs: bool) -> Iterator[str]:
    members = fields.members
    if runs:
        yield "its real conditions and callbacks were run, and no other code changed its data"
        if len({member.chart for member in members}) > 1:
            yield "a machine that is stuck while another goes on is no deadlock"
        if hidden := [*unwatched(fields.reach)]:
            yield f"not watched for changes: {', '.join(hidden[:5])}{' and more' * (len(hidden) > 5)}"
    elif not any(member.chart.callbacks for member in members):
        yield "no callbacks were run, as it has none"
    else:
        yield f"callbacks were not run, and each condition may go either way; {RUN_THEM}"
        yield from ["properties saw only the state change"] * bool(fields.tests)
    if any(member.chart.timed for member in members):
        yield "a timer may fire at any time, whatever its length"
    for member in members:
        own = dict.fromkeys(edge.trigger for edge in member.chart.edges if not edge.automatic)
        if unsent := [name for name in own if member.triggers is not None and name not in member.triggers]:
            yield member.qualified(f"not sent from outside: {', '.join(unsent)}")
        if runs and member.wrappers:
            yield member.qualified(f"called only where the trigger is valid: {', '.join(member.wrappers)}")
        if member.state != member.chart.first:
            yield member.qualified(f"the model is in {title(member.state)} now, not in its initial state")
        if not member.ends.final:
            yield member.qualified("no state is final, so no cycle counts as a trap")


def _by_name(option: str, value: Any, machines: Mapping[str, object]) -> Mapping[str, Any]:
    if value is None or value == ():
        return {}
    if not isinstance(value, Mapping):
        raise FencepostError(f"with several machines, `{option}` must be a dict by their names, not {value!r}")
    refuse(f"`{option}`", (unknown("machine", key, machines) for key in value if key not in machines))
    return value


def _members(charts: Mapping[str, Chart], options: Mapping[str, Any], merged: bool) -> Iterator[Member]:
    for name, chart in charts.items():
        models = list(chart.machine.models) or [None]
        if merged and chart.machine.models:
            models = list({repr(getattr(model, chart.machine.model_attribute)): model for model in models}.values())
        attributes, ignored, final = (_listed(options[each].get(name)) for each in ("attributes", "ignore", "final"))
        calls, is_alone = calls_of(options["triggers"].get(name)), len(charts) == len(models) == 1
        for number, model in enumerate(models, 1):
            called = f"{name}{number}" if len(models) > 1 else name
            yield Member(called, chart, model, attributes, ignored, calls, final, is_alone)


def _listed(value: Any) -> tuple[Any, ...]:
    return several(value if isinstance(value, str) or not isinstance(value, Iterable) else iter(value))
