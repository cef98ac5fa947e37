"""A system: its parts, its properties, and the checks that it must pass when it is defined."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from math import prod
from typing import Any, SupportsIndex, TypeVar

from attrs import evolve, field, frozen

from fsm.edits import Edit, apply
from fsm.errors import SpecError, misfits, refuse, unknown
from fsm.events import Crashed
from fsm.fairness import Fairness, covers
from fsm.parts import (
    Budget,
    Channel,
    Constraint,
    Crash,
    Environment,
    Instance,
    Link,
    Monitor,
    Part,
    Shared,
    View,
    World,
    names_of,
    starts_of,
)  # fmt: skip
from fsm.properties import (
    DEADLOCK,
    DEADLOCK_SENTENCE,
    Always,
    AlwaysChange,
    Gap,
    Liveness,
    Property,
    Refines,
    StateProperty,
    StepProperty,
)
from fsm.rows import ANY
from fsm.table import Table, state_mistakes
from fsm.values import Id, describe, exact, field_names, several

MAX_STARTS = 1_000_000  # combinations, before `initially` chooses among them

T = TypeVar("T")
_BUDGETED = ("budget", "lose", "duplicate")


def _parts(parts: Iterable[Part]) -> tuple[Part, ...]:
    return several(parts)


def _properties(properties: Iterable[Property]) -> tuple[Property, ...]:
    return several(properties)


def _gaps(gaps: Iterable[Gap]) -> tuple[Gap, ...]:
    return several(gaps)


def _groups(groups: Iterable[Iterable[Instance[Any] | str]]) -> tuple[tuple[Id, ...], ...]:
    return tuple(map(names_of, groups))


@frozen(eq=False)
class System:
    """Machines and the other parts, with what they promise.

    It starts in any combination of its parts' starts of which `initially(world)` holds.
    A state in which nothing more can change is a deadlock, unless the system has `finished`: by default, every
    machine is in a final phase and no call awaits an answer. Each group in `symmetric` lists instances or ids
    that are interchangeable. A system that `shares_tables` leaves some rows to the other specs of its group.
    """

    parts: tuple[Part, ...] = field(converter=_parts)
    properties: tuple[Property, ...] = field(default=(), converter=_properties)
    gaps: tuple[Gap, ...] = field(default=(), converter=_gaps, kw_only=True)
    finished: Callable[[World], bool] | None = field(default=None, kw_only=True)
    symmetric: tuple[tuple[Id, ...], ...] = field(default=(), converter=_groups, kw_only=True)
    shares_tables: bool = field(default=False, kw_only=True)
    initially: Callable[[World], bool] | None = field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        refuse("the system", _strays(self))
        refuse("the system", [*_name_mistakes(self), *_part_mistakes(self), *_property_mistakes(self)])
        refuse("the system", [*_function_mistakes(self), *_sharing_mistakes(self)])

    def all(self, kind: type[T]) -> list[T]:
        """The parts of one kind."""
        return [part for part in self.parts if isinstance(part, kind)]

    @property
    def instances(self) -> dict[str, Instance[Any]]:
        return {instance.name: instance for instance in self.all(Instance)}

    @property
    def tables(self) -> list[Table[Any]]:
        return list(dict.fromkeys(instance.table for instance in self.all(Instance)))

    @property
    def budgets(self) -> list[Budget]:
        return list(dict.fromkeys(_drawn_on(self)))

    @property
    def crowds(self) -> list[Environment]:
        """The environments of which any number of calls may wait."""
        return [part for part in self.all(Environment) if part.waiting is ANY]

    @property
    def claims(self) -> tuple[Property, ...]:
        """The properties, then those of the known gaps."""
        return (*self.properties, *(gap.property for gap in self.gaps))

    @property
    def sentences(self) -> dict[str, str]:
        """What each claim says, by name, and last that there is no deadlock."""
        return {claim.name: claim.sentence for claim in self.claims} | {DEADLOCK: DEADLOCK_SENTENCE}

    @property
    def goal_names(self) -> list[str]:
        return [claim.name for claim in self.claims if getattr(claim, "sought", False)]

    @property
    def gap_names(self) -> list[str]:
        return [gap.property.name for gap in self.gaps]

    @property
    def doubts(self) -> list[str]:
        """What is allowed, but leaves out behaviour that its author may well believe to be there."""
        lines = [
            f"the environment {part.name!r} of {part.target} has no events, so it does nothing"
            for part in self.all(Environment)
            if not part.events
        ]
        lines += ["a Crash has no targets, so it does nothing" for part in self.all(Crash) if not part.targets]
        lines += [
            f"only {part.among[0][0]} has the shared variable {part.name}, so it is not shared"
            for part in self.all(Shared)
            if len(part.among) == 1
        ]
        limited = {id(budget): budget.name for budget in _drawn_on(self) if budget.size}
        return lines + [
            f"{count} budgets are named {name!r}, so they are one; name them apart, or pass the one object around"
            for name, count in Counter(limited.values()).items()
            if count > 1
        ]

    def edited(self, edits: Iterable[Edit]) -> "System":
        edits = list(edits)
        tables = {table: apply(edits, table) for table in self.tables}
        if missing := {edit.table for edit in edits} - {table.name for table in tables}:
            raise SpecError(f"an edit changes the table {min(missing)!r}, which this system does not use")
        parts = [evolve(p, table=tables[p.table]) if isinstance(p, Instance) else p for p in self.parts]
        return evolve(self, parts=parts)


def _drawn_on(system: System) -> list[Budget]:
    return [budget for part in system.parts for use in _BUDGETED if (budget := getattr(part, use, None))]


def _strays(system: System) -> Iterator[str]:
    kinds = (Instance, Link, Environment, Crash, View, Shared, Constraint, Monitor)
    yield from (f"{part!r} is not a part of a system" for part in system.parts if not isinstance(part, kinds))
    yield from (f"{gap!r} is not a Gap" for gap in system.gaps if not isinstance(gap, Gap))
    for claim in (*system.properties, *(gap.property for gap in system.gaps if isinstance(gap, Gap))):
        if not isinstance(claim, StateProperty | StepProperty | AlwaysChange | Refines | Liveness):
            yield f"{claim!r} is not a property"
        elif isinstance(claim, Refines) and not isinstance(claim.abstract, System):
            yield f"property {claim.name!r} must refine a System or a spec, not {claim.abstract!r}"
        elif isinstance(claim, Refines) and claim.abstract.crowds:
            yield f"property {claim.name!r} cannot refine a system with `waiting=ANY`; give that a number"
        elif isinstance(claim, Liveness):
            yield from (f"{f!r} is not Weak or Strong fairness" for f in claim.fair if not isinstance(f, Fairness))
            for each in claim.assuming:
                if not isinstance(each, Always | Liveness):
                    yield f"{claim.name!r} may be `assuming` an Always or a property of runs, but not {each!r}"
                elif isinstance(each, Liveness) and (each.fair or each.assuming):
                    yield f"the assumption {each.name!r} has assumptions of its own; give them to {claim.name!r}"
    for instance in system.all(Instance):
        if not isinstance(instance.table, Table):
            yield f"instance {instance.name!r} needs a Table, not {instance.table!r}"
    for constraint in system.all(Constraint):
        if not isinstance(constraint.sentence, str) or not isinstance(constraint.excuse, str):
            yield "a Constraint takes a sentence and a test, and its `excuse` is a sentence too"
    if not system.all(Instance):
        yield "it has no instance"
    for part in system.parts:
        for use in _BUDGETED:
            budget = getattr(part, use, None)
            if budget is not None and not isinstance(budget, Budget):
                example = f'{use}=Budget("{use}", {budget if type(budget) is int else 1})'
                yield f"`{use}` takes a Budget, not {budget!r}; write {example}, with the size None for no limit"
            elif budget is not None and budget.size is not None and not isinstance(budget.size, int):
                yield f"the size of budget {budget.name!r} is a whole number, or None for no limit, not {budget.size!r}"


def _name_mistakes(system: System) -> Iterator[str]:
    named: list[Any] = [*system.all(Instance), *system.all(Shared), *system.all(Monitor), *system.budgets]
    for kind, names in {
        "name": [part.name for part in named],
        "table name": [table.name for table in system.tables],
        "property name": [DEADLOCK, *(claim.name for claim in system.claims)],
        "link": [f"{link.source} -> {link.target}" for link in system.all(Link)],
        "view": [f"{view.target}.{view.attribute}" for view in system.all(View)],
        "symmetric id": [name for group in system.symmetric for name in group],
    }.items():
        yield from (f"duplicate {kind} {name!r}" for name, count in Counter(names).items() if count > 1)
    mentions = [getattr(p, key, None) for p in (*system.parts, *system.claims) for key in _REFERENCES]
    mentions += [fair.instances for claim in system.claims if isinstance(claim, Liveness) for fair in claim.fair]
    mentions += [name for variable in system.all(Shared) for name, _ in variable.among]
    instances = system.instances
    for name in dict.fromkeys(name for mention in mentions for name in several(mention)):
        if name not in instances:
            yield unknown("instance", name, instances)


_REFERENCES = ("source", "target", "targets", "of")


def _part_mistakes(system: System) -> Iterator[str]:
    instances = system.instances
    for instance in instances.values():
        for start in (instance.initial, *(instance.starts or ())):
            if mistakes := [f"instance {instance.name!r}: {mistake}" for mistake in state_mistakes(start)]:
                yield from mistakes
            if type(start) is not type(instance.table.initial):
                yield f"instance {instance.name!r} must start in a {type(instance.table.initial).__name__}"
            if mistakes or type(start) is not type(instance.table.initial):
                break
        if instance.starts and instance.initial not in (instance.table.initial, *instance.starts):
            yield f"instance {instance.name!r} has both `initial` and `starts`; list every start in `starts`"
    starting: list[Instance[Any] | Shared] = [*instances.values(), *system.all(Shared)]
    yield from (
        f"{part.name!r} has no way to start, as its `starts` is empty" for part in starting if part.starts == ()
    )
    if (count := prod(len(part.starts) for part in starting if part.starts)) > MAX_STARTS:
        yield f"its parts can start in {count:,} combinations, and the limit is {MAX_STARTS:,}"
    for environment in system.all(Environment):
        if not (environment.waiting is ANY or isinstance(environment.waiting, SupportsIndex)):
            yield f"`waiting` is a whole number, or ANY for no limit, not {environment.waiting!r}"
        elif environment.waiting is not ANY and environment.waiting < 1:
            yield f"the environment of {environment.target!r} must let at least one call wait"
        for event in environment.events if environment.target in instances else ():
            table = instances[environment.target].table
            if isinstance(event, type):
                yield f"the environment sends the class {event.__name__}; write {event.__name__}(...)"
            elif type(event) not in table.events and not table.edited:
                yield f"the environment sends {describe(event)}, but table {table.name!r} has no row for it"
            else:
                yield from _mutable(event, f"the event {describe(event)}")
    for monitor in system.all(Monitor):
        yield from _mutable(monitor.initial, f"monitor {monitor.name!r}")
    for view in system.all(View):
        if view.target in instances:
            fields = [name for name in field_names(type(instances[view.target].initial)) or () if name != "phase"]
            if view.attribute not in fields:
                yield f"view of {view.target!r}: " + unknown("field", view.attribute, fields)
    for channel in system.all(Channel):
        if channel.keep and (channel.ordered or channel.lose or channel.duplicate):
            yield f"the channel {channel.source} -> {channel.target} keeps its messages, so it takes no other option"
    yield from (f"budget {budget.name!r} is negative" for budget in system.budgets if (budget.size or 0) < 0)
    for group in system.symmetric:
        if len({instances[name].table if name in instances else None for name in group}) > 1:
            yield f"{', '.join(group)} are declared symmetric, but they do not all follow one table"
        for table in dict.fromkeys(instances[name].table for name in group if name in instances):
            if table.identity and type(getattr(table.initial, table.identity)) is str:
                yield f"symmetry renames only Ids, so in table {table.name!r} write `{table.identity}: Id = Id()`"


def _sharing_mistakes(system: System) -> Iterator[str]:
    instances = system.instances
    owned = [(name, each.table.identity) for name, each in instances.items() if each.table.identity]
    owned += [(view.target, view.attribute) for view in system.all(View)]
    owned += [pair for variable in system.all(Shared) for pair in variable.among]
    for name, attribute in (pair for pair, count in Counter(owned).items() if count > 1):
        yield f"the field {name}.{attribute} can be only one of a shared variable, a view and the machine's identity"
    for variable in system.all(Shared):
        subject, values = f"the shared variable {variable.name!r}", []
        for name, attribute in variable.among:
            fields = [each for each in field_names(type(instances[name].initial)) or () if each != "phase"]
            if attribute in fields:
                values += [getattr(start, attribute) for start in starts_of(instances[name])]
            else:
                yield f"{subject}, in {name}: {unknown('data field', attribute, fields)}"
        yield from [f"{subject} is among no machines"] * (not variable.among)
        yield from _mutable(variable.starts, subject)
        if not variable.starts and len(set(map(exact, values))) > 1:
            yield f"{subject} starts as {' and as '.join(dict.fromkeys(map(describe, values)))}; give it `starts`"


def _mutable(value: object, subject: str) -> Iterator[str]:
    try:
        exact(value)
    except SpecError as error:
        yield f"{subject}: {error}"


def _function_mistakes(system: System) -> Iterator[str]:
    if system.finished is not None:
        yield from misfits("`finished`", system.finished, "world")
    if system.initially is not None:
        yield from misfits("`initially`", system.initially, "world")
    for part in system.parts:
        if isinstance(part, Constraint):
            yield from misfits("the test of a constraint", part.test, "world")
        elif isinstance(part, Environment) and part.when is not None:
            yield from misfits(f"`when` of the environment of {part.target}", part.when, "world", "event")
        elif isinstance(part, Crash) and part.when is not None:
            yield from misfits("`when` of a crash", part.when, "world")
        elif isinstance(part, View):
            states = [f"state{n}" for n, _ in enumerate(part.of, 1)]
            for mistake in misfits(f"the summary of view {part.target}.{part.attribute}", part.summary, *states):
                yield f"{mistake} or `lambda *states: ...`, since it gets one state for each machine in `of`"
        elif isinstance(part, Monitor):
            yield from misfits(f"`update` of monitor {part.name!r}", part.update, "value", "move")
            if part.when is not None:
                yield from misfits(f"`when` of monitor {part.name!r}", part.when, "move")
    for claim in _with_assumptions(system):
        parameters = ["move"] * isinstance(claim, StepProperty) + ["world"]
        parameters += ["case"] * (getattr(claim, "each", None) is not None)
        parameters = ["before", "after"] if isinstance(claim, AlwaysChange) else parameters
        for role in ("trigger", "goal", "test", "mapping"):
            if hasattr(claim, role):
                yield from misfits(f"the {role} of {claim.name!r}", getattr(claim, role), *parameters)


def _with_assumptions(system: System) -> list[Property]:
    return [each for claim in system.claims for each in (claim, *getattr(claim, "assuming", ()))]


def _property_mistakes(system: System) -> Iterator[str]:
    # An edited table may have lost what a property names. The system was checked before the edit.
    tables = {name: instance.table for name, instance in system.instances.items()}
    for claim in _with_assumptions(system):
        if isinstance(claim, StepProperty):
            judged = [table for name, table in tables.items() if name in claim.of or not claim.of]
            for kind in claim.on:
                if kind is not Crashed and not any(kind in table.events or table.edited for table in judged):
                    yield f"property {claim.name!r} is about {kind!r}, which no row of its machines takes"
        if isinstance(claim, Liveness):
            if claim.each == ():
                yield f"property {claim.name!r} is claimed for each of no values"
            for fair in claim.fair:
                yield from (f"{claim.name!r}: {mistake}" for mistake in _fairness_mistakes(fair, tables))


def _fairness_mistakes(fair: Fairness, tables: dict[str, Table[Any]]) -> Iterator[str]:
    yield from ["its fairness is for no machine"] * (not fair.instances)
    if fair.instances and all(name in tables and not tables[name].edited for name in fair.instances):
        rows = [(name, row) for name in fair.instances for row in tables[name].rows]
        known = [each for name, row in rows for each in (row.name, f"{name}: {row.name}")]
        yield from (unknown("row", name, known) for name in fair.rows if name not in known)
        covered = [row for name, row in rows if covers(fair, name, row.name) or not fair.rows]
        if fair.each_choice and all(row.choose is None for row in covered):
            yield "its fairness is for each choice, but none of those rows has `choose`"
