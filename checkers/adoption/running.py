"""Running the user's own conditions and callbacks: put a state into the models, fire a trigger, and read it back."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from functools import partial, reduce
from typing import Any

from attrs import frozen
from transitions import MachineError

from checkers.adoption.chart import Edge
from checkers.adoption.members import Member
from checkers.adoption.values import containers, fingerprint, freeze, thaw
from fsm import SpecError
from fsm.values import exact

MAX_SECONDS = 5  # for one trigger of an async machine
MAX_REMEMBERED = 4096

Values = tuple[Any, ...]  # one for each of the runner's `fields`


@frozen
class Field:
    """An attribute that is part of the state. `path` leads to it from the model of `member`."""

    member: Member
    path: str

    @property
    def spot(self) -> tuple[Any, str]:
        *owners, name = self.path.split(".")
        return reduce(getattr, owners, self.member.model), name

    def read(self) -> Any:
        return getattr(*self.spot)

    def frozen(self) -> Any:
        try:
            return freeze(self.read())
        except SpecError as error:
            raise SpecError(f"attribute {self.path!r}: {error}, or name its own attributes: '{self.path}.x'") from None


@frozen
class Effect:
    """What one trigger did. `first` is the transition that it fired itself; its callbacks may have fired others."""

    after: Values
    first: Edge | None
    entered: frozenset[tuple[str, str]]


class Runner:
    """It uses the real models, since callbacks may hold references to them, and puts them back as they were."""

    def __init__(self, members: Sequence[Member]) -> None:
        self.members = members
        fields = [Field(m, path) for m in members for path in (m.chart.machine.model_attribute, *m.attributes)]
        spots: dict[tuple[int, str], Field] = {}
        for field in fields:
            spots.setdefault((id(field.spot[0]), field.spot[1]), field)
        self.fields = list(spots.values())
        self._ignored = [Field(member, path) for member in members for path in member.ignored]
        self._skipped = {*spots, *((id(field.spot[0]), field.spot[1]) for field in self._ignored)}
        self._effects: dict[Hashable, Effect] = {}
        self.start = self._read()

    @contextmanager
    def holding(self, values: Values) -> Iterator[None]:
        """Within this, the models are in the given state."""
        kept = [(field.spot, field.read()) for field in (*self.fields, *self._ignored)]
        try:
            for field, value in zip(self.fields, values, strict=True):
                setattr(*field.spot, thaw(value))
            for field in self._ignored:
                if isinstance(value := field.read(), list | dict | set):
                    setattr(*field.spot, copy(value))
            yield
        finally:
            for spot, value in kept:
                setattr(*spot, value)

    def effect(self, values: Values, member: Member, trigger: str, arguments: tuple[Any, ...]) -> Effect:
        key = (exact(values), member.name, trigger, exact(arguments))
        if key not in self._effects:
            if len(self._effects) >= MAX_REMEMBERED:
                self._effects.clear()
            self._effects[key] = self._run(values, member, trigger, arguments)
        return self._effects[key]

    def _run(self, values: Values, member: Member, trigger: str, arguments: tuple[Any, ...]) -> Effect:
        machine = member.chart.machine
        with self.holding(values):
            edges = member.chart.candidates(member.state).get(trigger, [])
            if not (edges or machine.finalize_event or machine.on_exception):
                return Effect(values, None, frozenset())
            with (
                self._confined(f"trigger {trigger!r}"),
                self._spying() as (fired, entered),
                suppress(*[] if edges else [MachineError]),
            ):
                fire = getattr(machine, "trigger_event", None) or machine._get_trigger
                args, kwargs = thaw(arguments)
                if inspect.isawaitable(answer := fire(member.model, trigger, *args, **kwargs)):
                    asyncio.run(_finish(answer, trigger))
            effect = Effect(self._read(), next((edge for edge in fired if edge in edges), None), frozenset(entered))
        if not effect.first and exact(effect.after) != exact(values) and not member.chart.has_bare_callbacks(edges):
            raise SpecError(f"a condition of trigger {trigger!r} changed the model; do that in a `prepare` callback")
        return effect

    @contextmanager
    def _confined(self, subject: str) -> Iterator[None]:
        """Anything else that is changed, a cached property for one, would leak from one state into the next."""
        roots = {member.name: member.model for member in self.members}
        before = fingerprint(roots, self._skipped)
        yield
        if (now := fingerprint(roots, self._skipped)) != before:
            path = next(path for path in (*now, *before) if now.get(path, self) != before.get(path, self))
            raise SpecError(
                f"{subject} changed {path}, which is not part of the state. "
                "Name it in `attributes`, or in `ignore` if nothing depends on it"
            )

    def _read(self) -> Values:
        values = tuple(field.frozen() for field in self.fields)
        held: set[int] = set()
        for field in self.fields:
            for container in containers(field.read()):
                if container in held:
                    raise SpecError(f"attribute {field.path!r} shares a list, dict or set, which cannot be modelled")
                held.add(container)
        return values

    @contextmanager
    def _spying(self) -> Iterator[tuple[list[Edge], set[tuple[str, str]]]]:
        """Note the transitions that fire, and the states that the models pass through on the way."""
        fired: list[Edge] = []
        entered: set[tuple[str, str]] = set()

        def note(edge: Edge | None, /, *args: object, **kwargs: object) -> None:
            fired.extend([edge] if edge else [])
            entered.update((member.name, member.state) for member in self.members)

        edges = dict.fromkeys(edge for member in self.members for edge in member.chart.edges)
        kept = [(edge.transition, edge.transition.before) for edge in edges]
        try:
            for edge in edges:
                edge.transition.before = [partial(note, edge), *edge.transition.before]
            yield fired, entered
            note(None)
        finally:
            for transition, before in kept:
                transition.before = before

    def judge(self, values: Values, test: Callable[..., bool]) -> bool:
        with self.holding(values), self._confined("a property"):
            return test(*(member.model for member in self.members))


async def _finish(answer: Awaitable[object], trigger: str) -> None:
    task = asyncio.ensure_future(answer)
    await asyncio.wait([task], timeout=MAX_SECONDS)
    if not task.done():
        raise SpecError(f"trigger {trigger!r} did not finish within {MAX_SECONDS} seconds")
    task.result()
    if len(asyncio.all_tasks()) > 1:
        raise SpecError(f"trigger {trigger!r} left a task running, which cannot be modelled; make it a trigger")
