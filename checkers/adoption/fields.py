"""The attributes that make up the state: putting a state into them, and keeping all else as it was."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, reduce
from typing import Any

from attrs import frozen
from transitions import Event, Machine, State, Transition

from checkers.adoption.chart import GENERAL, Held
from checkers.adoption.members import Member
from checkers.adoption.timers import Timers
from checkers.adoption.values import containers, freeze, thaw
from checkers.purity.reach import Reach, Spot
from checkers.purity.snapshot import Change, Snapshot
from fsm import SpecError
from fsm.errors import unknown
from fsm.values import exact

Tests = Mapping[str, Callable[..., bool]]
Values = tuple[Any, ...]  # one for each of the `state_fields`


@frozen(eq=False)
class Field:
    """An attribute that the user named. `path` leads to it from the model of `member`, unless it is `elsewhere`."""

    member: Member
    path: str
    elsewhere: tuple[Any, str] | None = None

    @property
    def place(self) -> tuple[Any, str]:
        *owners, name = self.path.split(".")
        return self.elsewhere or (reduce(getattr, owners, self.member.model), name)

    @property
    def spot(self) -> Spot:
        return id(self.place[0]), self.place[1]

    def read(self) -> Any:
        return getattr(*self.place)

    def frozen(self) -> Any:
        try:
            return freeze(self.read())
        except SpecError as error:
            raise SpecError(f"attribute {self.path!r}: {error}, or name its own attributes: '{self.path}.x'") from None


class Fields:
    def __init__(self, members: Sequence[Member], tests: Tests) -> None:
        self.members, self.tests = members, tests
        self._snapshot: Snapshot | None = None

    @cached_property
    def reach(self) -> Reach:
        return self._walk()

    @cached_property
    def timers(self) -> dict[Member, Timers]:
        return {member: Timers(member) for member in self.members if member.chart.timed}

    @cached_property
    def state_fields(self) -> list[Field]:
        fields: dict[Spot, Field] = {}
        for member in self.members:
            for path in (member.chart.machine.model_attribute, *member.attributes):
                field = Field(member, path, None if member.has(path) else self._place(member, path))
                fields.setdefault(field.spot, field)
        return [*fields.values(), *(Field(member, "timers", (each, "running")) for member, each in self.timers.items())]

    def mistakes(self, member: Member) -> Iterator[str]:
        for path in (*member.attributes, *member.ignored) if member.model is not None else ():
            if member.has(path) or self._place(member, path):
                continue
            if path not in member.ignored or all(node.path != path for node in self.reach.nodes.values()):
                known = [name for name, place in self.reach.places.items() if "[" not in name]
                line = unknown("attribute", path, [name.removeprefix(f"{member.name}.") for name in known])
                yield f"{line} If a callback makes it, give it a value from the start"

    def state(self, member: Member, values: Values) -> Held:
        """Where a member is."""
        return member.chart.held(self._value(values, member.model, member.chart.machine.model_attribute)) or ""

    def running(self, member: Member, values: Values) -> Collection[str]:
        """The states whose timers run."""
        return [*self._value(values, self.timers[member], "running")]

    def _value(self, values: Values, owner: object, name: str) -> Any:
        pairs = zip(self.state_fields, values, strict=True)
        return thaw(next(value for field, value in pairs if field.spot == (id(owner), name)))

    def read(self) -> Values:
        values = tuple(field.frozen() for field in self.state_fields)
        held: set[int] = set()
        for field in self.state_fields:
            for container in containers(field.read()):
                if container in held:
                    raise SpecError(f"attribute {field.path!r} shares a list, dict or set, which cannot be modelled")
                held.add(container)
        return values

    @contextmanager
    def holding(self, values: Values, subject: str) -> Iterator[None]:
        """Within this, the models are in the given state. Any other change would leak from one state into the next."""
        if not (self._snapshot and self._snapshot.is_current()):
            self._snapshot = Snapshot(self._walk())
        snapshot, kept = self._snapshot, [(field.place, field.read()) for field in self.state_fields]

        def restore() -> None:
            try:
                for place, value in kept:
                    setattr(*place, value)
            finally:
                snapshot.restore()

        try:
            for (place, _), value in zip(kept, values, strict=True):
                setattr(*place, thaw(value))
            yield
            if change := snapshot.change():
                raise SpecError(
                    f"{subject} changed {change.path}, which is not part of the state. {self._cure(change)}"
                )
        finally:
            try:
                restore()
            except KeyboardInterrupt:
                restore()
                raise

    def aliases(self, before: Values, after: Values) -> Iterator[str]:
        """A field gets a copy of its container, so any other reference to the original sees no change."""
        nodes = self._snapshot.reach.nodes if self._snapshot else {}
        for field, old, new in zip(self.state_fields, before, after, strict=True):
            shared = [nodes[key] for key in containers(field.read()) if key in nodes]
            is_default = getattr(type(field.place[0]), field.place[1], None) is field.read()
            if shared and not shared[0].ignored and not is_default and exact(old) != exact(new):
                yield f"attribute {field.path!r} is also known as {shared[0].path}, which was not kept in step"

    def _place(self, member: Member, path: str) -> tuple[Any, str] | None:
        return self.reach.places.get(f"{member.name}.{path}") or self.reach.places.get(path)

    def _walk(self) -> Reach:
        def keys(member: Member, paths: Sequence[str]) -> list[Spot | str]:
            found: list[Spot | str] = [Field(member, path).spot for path in paths if member.has(path)]
            return found + [key for path in paths if not member.has(path) for key in (path, f"{member.name}.{path}")]

        members = self.members
        state = {key for m in members for key in keys(m, (m.chart.machine.model_attribute, *m.attributes))}
        callbacks = [callback for member in members for callback in member.chart.callables()]
        return Reach(
            {member.name: member.model for member in members},
            [*callbacks, *self.tests.values(), *(member.chart.machine for member in members)],
            state,
            {key for member in members for key in keys(member, member.ignored)},
        )

    def _cure(self, change: Change) -> str:
        name = change.place or change.path
        member = next((m for m in self.members if name.startswith(f"{m.name}.")), None)
        name = name.removeprefix(f"{member.name}.") if member else name
        if self._is_machinery(change):
            return "A machine that changes its own states, transitions or models cannot be modelled; use a condition"
        if not change.place:
            return (
                f"Keep it in an attribute and name that in `attributes`, or `ignore` {name!r} if nothing depends on it"
            )
        first = "Give it a value from the start, and name" if change.is_new else "Name"
        return f"{first} {name!r} in `attributes`, or in `ignore` if nothing depends on it"

    def _is_machinery(self, change: Change) -> bool:
        places = self._snapshot.reach.places if self._snapshot else {}
        owner, name = places.get(change.place or "", (None, ""))
        if isinstance(owner, Machine):
            return name in ("states", "events", "models", "_transition_queue") or name.lstrip("_") in GENERAL
        return isinstance(owner, State | Event | Transition) and type(owner).__module__.startswith("transitions.")
