"""What a system promises, stated apart from the rows. Each property has a name and one sentence."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from attrs import field, frozen

from fsm.edits import Edit, edits_of
from fsm.errors import verdict_of
from fsm.parts import Instance, World, name_of, names_of
from fsm.rows import Move
from fsm.values import Id, listed, several


@frozen
class StateProperty:
    name: str
    sentence: str
    test: Callable[[World], bool]
    sought: ClassVar[bool]  # the answer of `test` that a search looks for

    def found_in(self, world: World) -> bool:
        """Whether this state breaks the promise, or reaches the goal."""
        answer = self.test(world)
        return answer is not (not self.sought) and verdict_of(answer, f"property {self.name!r}") is self.sought


@frozen
class StepProperty:
    name: str
    sentence: str
    test: Callable[[Move[Any], World], bool]
    of: tuple[Id, ...] = field(default=(), converter=names_of, kw_only=True)
    on: tuple[type, ...] = field(default=(), converter=several, kw_only=True)
    sought: ClassVar[bool]

    def found_in(self, move: Move[Any], world: World) -> bool:
        """Whether this move breaks the promise, or reaches the goal."""
        if not self.judges(move.instance, type(move.event)):
            return False
        return verdict_of(self.test(move, world), f"property {self.name!r}") is self.sought

    def judges(self, instance: str, event: type) -> bool:
        return (not self.on or event in self.on) and (not self.of or instance in self.of)


class Always(StateProperty):
    """`test(world)` holds in every reachable state."""

    sought = False


class Sometimes(StateProperty):
    """`test(world)` holds in some reachable state, which shows that a proof is not empty."""

    sought = True


class AlwaysStep(StepProperty):
    """`test(move, world)` holds of every move of the machines `of`, `on` those events. `world` precedes the step."""

    sought = False


class SometimesStep(StepProperty):
    """`test(move, world)` holds of some move of the machines `of`, `on` those events."""

    sought = True


@frozen(init=False)
class Fairness:
    """An assumption that a machine does not put off a group of rows for ever.

    It holds apart for each waiting call and each message. With no rows named, it covers all that the machine
    begins itself: not a request of the environment, nor what reaches it over a direct link. A loss, a crash and a step
    that changes nothing satisfy no fairness.
    """

    instance: Id
    rows: tuple[str, ...]

    def __init__(self, instance: Instance[Any] | str, *rows: str) -> None:
        self.__attrs_init__(name_of(instance), rows)

    def __str__(self) -> str:
        return f"{type(self).__name__.lower()} fairness for {self.instance}: {', '.join(self.rows) or 'its own steps'}"


class Weak(Fairness):
    """If one of the rows stays possible, one of them fires in the end."""


class Strong(Fairness):
    """If one of the rows is possible again and again, one of them fires in the end."""


def _fairness(assumed: Fairness | Iterable[Fairness]) -> tuple[Fairness, ...]:
    return several(assumed)


def _each(values: Iterable[Any] | None) -> tuple[Any, ...] | None:
    return None if values is None else listed(values)


@frozen
class LeadsTo:
    """In every `fair` run, once `trigger(world)` holds, `goal(world)` does then or later.

    With `each`, it is claimed for each of those values, which both functions take as a second argument.
    """

    name: str
    sentence: str
    trigger: Callable[..., bool]
    goal: Callable[..., bool]
    fair: tuple[Fairness, ...] = field(default=(), converter=_fairness, kw_only=True)
    each: tuple[Any, ...] | None = field(default=None, kw_only=True, converter=_each)

    def cases(self) -> list[tuple[Sometimes, Sometimes]]:
        """The trigger and the goal of each claim, as tests of a state."""

        def case(test: Callable[..., bool], *item: object) -> Sometimes:
            return Sometimes(self.name, self.sentence, lambda world: test(world, *item))

        items = [()] if self.each is None else [(item,) for item in self.each]
        return [(case(self.trigger, *item), case(self.goal, *item)) for item in items]


Property = Always | Sometimes | AlwaysStep | SometimesStep | LeadsTo


@frozen
class Gap:
    """A property that is known not to hold, `because` of something; the edits of `fix` are the `remedy`."""

    property: Always | AlwaysStep | LeadsTo
    because: str
    remedy: str
    fix: tuple[Edit, ...] = field(converter=edits_of)


DEADLOCK = "no-deadlock"
DEADLOCK_SENTENCE = "The system stops only when it has finished."
