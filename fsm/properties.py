"""What a system promises, stated apart from the rows. Each property has a name and one sentence."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypedDict, Unpack, overload

from attrs import field, frozen

from fsm.edits import Edit, edits_of
from fsm.errors import SpecError, verdict_of
from fsm.fairness import Fairness
from fsm.parts import Instance, World, names_of
from fsm.rows import Move, S, Several, T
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


class _TypedStepProperty(StepProperty):
    if TYPE_CHECKING:

        @overload
        def __new__(
            cls,
            name: str,
            sentence: str,
            test: Callable[[Move[S], World], bool],
            *,
            of: Instance[S],
            on: Several[type] = (),
        ) -> Self: ...
        @overload
        def __new__(
            cls,
            name: str,
            sentence: str,
            test: Callable[[Move[Any], World], bool],
            *,
            of: Iterable[Instance[Any] | str] = (),
            on: Several[type] = (),
        ) -> Self: ...
        def __new__(cls, *args: Any, **options: Any) -> Self: ...


class AlwaysStep(_TypedStepProperty):
    """`test(move, world)` holds of every move of the machines `of`, `on` those events. `world` precedes the step."""

    sought = False


class SometimesStep(_TypedStepProperty):
    """`test(move, world)` holds of some move of the machines `of`, `on` those events."""

    sought = True


@frozen
class AlwaysChange:
    """`test(before, after)` holds of the whole system around every step that changes it."""

    name: str
    sentence: str
    test: Callable[[World, World], bool]


def _system(abstract: object) -> Any:
    return getattr(abstract, "system", abstract)


@frozen
class Refines:
    """Seen through `mapping(world)`, this system starts as the `abstract` system or spec may, and each of its steps
    is one step of that, or none.

    The mapping gives a dict from the abstract system's parts to their values, or the state of its only machine.
    """

    name: str
    sentence: str
    abstract: Any = field(converter=_system, repr=False)
    mapping: Callable[[World], object]


def _fairness(assumed: Fairness | Iterable[Fairness]) -> tuple[Fairness, ...]:
    return several(assumed)


def _each(values: Iterable[Any] | None) -> tuple[Any, ...] | None:
    if not isinstance(values, Iterable | None):
        raise SpecError(f"`each` is a collection of values, not {values!r}")
    return None if values is None else listed(values)


def _assumptions(claims: "Always | Liveness | Iterable[Always | Liveness]") -> "tuple[Always | Liveness, ...]":
    return several(claims)


@frozen
class Liveness:
    """A claim about every `fair` run in which the properties that it is `assuming` hold.

    With `each`, it is claimed for each of those values, which its functions take as a second argument.
    """

    name: str
    sentence: str
    fair: tuple[Fairness, ...] = field(default=(), converter=_fairness, kw_only=True)
    each: tuple[Any, ...] | None = field(default=None, kw_only=True, converter=_each)
    assuming: "tuple[Always | Liveness, ...]" = field(default=(), converter=_assumptions, kw_only=True)


class _Assumed(TypedDict, total=False):
    fair: Fairness | Iterable[Fairness]
    assuming: Always | Liveness | Iterable[Always | Liveness]


@frozen
class _OfTwoTests(Liveness):
    trigger: Callable[..., bool]
    goal: Callable[..., bool]


@frozen(init=False)
class LeadsTo(_OfTwoTests):
    """Once `trigger(world)` holds, `goal(world)` does then or later."""

    if TYPE_CHECKING:

        @overload
        def __new__(
            cls,
            name: str,
            sentence: str,
            trigger: Callable[[World], bool],
            goal: Callable[[World], bool],
            *,
            each: None = None,
            **assumed: Unpack[_Assumed],
        ) -> Self: ...
        @overload
        def __new__(
            cls,
            name: str,
            sentence: str,
            trigger: Callable[[World, T], bool],
            goal: Callable[[World, T], bool],
            *,
            each: Iterable[T],
            **assumed: Unpack[_Assumed],
        ) -> Self: ...
        def __new__(cls, *args: Any, **options: Any) -> Self: ...

    def cases(self) -> list[tuple[Sometimes, Sometimes]]:
        """The trigger and the goal of each claim, as tests of a state."""
        return [(debt.trigger, debt.goal) for debt in debts(self)]


@frozen
class _OfOneTest(Liveness):
    test: Callable[..., bool]


class _TypedTest(_OfOneTest):
    if TYPE_CHECKING:

        @overload
        def __new__(
            cls,
            name: str,
            sentence: str,
            test: Callable[[World], bool],
            *,
            each: None = None,
            **assumed: Unpack[_Assumed],
        ) -> Self: ...
        @overload
        def __new__(
            cls,
            name: str,
            sentence: str,
            test: Callable[[World, T], bool],
            *,
            each: Iterable[T],
            **assumed: Unpack[_Assumed],
        ) -> Self: ...
        def __new__(cls, *args: Any, **options: Any) -> Self: ...


class Eventually(_TypedTest):
    """`test(world)` holds at some time."""


class AlwaysEventually(_TypedTest):
    """`test(world)` holds again and again."""


class EventuallyAlways(_TypedTest):
    """From some time on, `test(world)` holds for good."""


@frozen
class Debt:
    """What all claims about a run come down to. It is owed from a state with the `trigger`, or from `the_start`, until
    a state with the `goal`. A run must be free of it again and again, or in the end `for_good`."""

    trigger: Sometimes
    goal: Sometimes
    the_start: bool = False
    for_good: bool = False


def debts(claim: Always | Liveness) -> list[Debt]:
    """One for each of its cases."""

    def debt(*item: object) -> Debt:
        def test(function: Callable[..., bool]) -> Sometimes:
            return Sometimes(claim.name, claim.sentence, lambda world: function(world, *item))

        if isinstance(claim, LeadsTo):
            return Debt(test(claim.trigger), test(claim.goal))
        if isinstance(claim, Always):
            return Debt(test(claim.found_in), test(lambda *_: False))
        assert isinstance(claim, _OfOneTest)
        once = isinstance(claim, Eventually)
        return Debt(test(lambda *_: not once), test(claim.test), once, isinstance(claim, EventuallyAlways))

    each = getattr(claim, "each", None)
    return [debt()] if each is None else [debt(item) for item in each]


def assumed_by(claim: Liveness) -> tuple[str, ...]:
    return (*map(str, claim.fair), *(f"{each.name} ({each.sentence})" for each in claim.assuming))


Promise = Always | AlwaysStep | AlwaysChange | Refines | Liveness
Property = Promise | Sometimes | SometimesStep


@frozen
class Gap:
    """A property that is known not to hold, `because` of something; the edits of `fix` are the `remedy`."""

    property: Promise
    because: str
    remedy: str
    fix: tuple[Edit, ...] = field(converter=edits_of)


DEADLOCK = "no-deadlock"
DEADLOCK_SENTENCE = "The system stops only when it has finished."
