"""A spec: a function from sizes to a system, with the faults that its properties must catch."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

from attrs import evolve, field, frozen

from fsm.edits import Fault, Survivor
from fsm.errors import FencepostError, SpecError, refuse, unknown
from fsm.properties import DEADLOCK
from fsm.system import System
from fsm.values import listed

Size = bool | int | float | str


@frozen(eq=False)
class Spec:
    """A system at any sizes, and the sizes chosen for it. `set`, `with_fault` and `with_fix` choose others.

    `reference` is how a saved trace finds the spec again: a built-in name, or `file.py:name`.
    `caveats` gives, after a checker has run, the warnings that only the maker of the spec can know of.
    """

    name: str
    build: Callable[..., System] = field(repr=False)
    sizes: Mapping[str, Size] = field(factory=dict)
    faults: tuple[Fault, ...] = field(default=(), repr=False)
    summary: str = field(default="", repr=False)
    reference: str = field(default="", repr=False)
    chosen_faults: tuple[str, ...] = ()
    chosen_fixes: tuple[str, ...] = ()
    survivors: tuple[Survivor, ...] = field(default=(), repr=False, kw_only=True)
    caveats: Callable[[], Iterable[str]] = field(default=tuple, repr=False, kw_only=True)

    def set(self, /, **sizes: Size) -> "Spec":
        """The same spec at other sizes."""
        for name, value in sizes.items():
            if name not in self.sizes:
                raise FencepostError(f"{self.name}: {unknown('size', name, self.sizes)}")
            kind = type(self.sizes[name])
            if type(value) is not kind and (kind, type(value)) != (float, int):
                raise FencepostError(f"{self.name}: size {name!r} must be of type {kind.__name__}, not {value!r}")
            if isinstance(value, int) and value < 0:
                raise FencepostError(f"{self.name}: size {name!r} must not be negative, but is {value}")
        return evolve(self, sizes={**self.sizes, **sizes})

    def fault(self, name: str) -> Fault:
        for fault in self.faults:
            if fault.name == name:
                return fault
        raise FencepostError(f"{self.name}: {unknown('fault', name, (fault.name for fault in self.faults))}")

    def with_fault(self, *names: str) -> "Spec":
        """The same spec with these faults in its rows."""
        chosen = (*self.chosen_faults, *(self.fault(name).name for name in names))
        return evolve(self, chosen_faults=tuple(dict.fromkeys(chosen)))

    def with_fix(self, *gaps: str) -> "Spec":
        """The same spec with these known gaps closed. Their properties must then hold like any other."""
        return evolve(self, chosen_fixes=tuple(dict.fromkeys((*self.chosen_fixes, *gaps))))

    @cached_property
    def system(self) -> System:
        system = self.build(**self.sizes)
        if not isinstance(system, System):
            raise SpecError(f"spec {self.name!r} returned {system!r}; it must return a System")
        gaps = {gap.property.name: gap for gap in system.gaps}
        if missing := [name for name in self.chosen_fixes if name not in gaps]:
            raise FencepostError(f"{self.name}: {unknown('known gap', missing[0], gaps)}")
        closed = [gaps.pop(name) for name in self.chosen_fixes]
        faults = [self.fault(name) for name in self.chosen_faults]
        names = [DEADLOCK, *(claim.name for claim in system.properties)]
        refuse(
            self.name, (f"{f.name!r}: {unknown('property', f.breaks, names)}" for f in faults if f.breaks not in names)
        )
        if not closed and not faults:
            return system
        system = evolve(system, properties=[*system.properties, *(g.property for g in closed)], gaps=[*gaps.values()])
        return system.edited([*(e for gap in closed for e in gap.fix), *(e for fault in faults for e in fault.edits)])


@frozen(eq=False)
class Derived(Spec):
    """A spec that was made from someone's code, and so answers for the making.

    `basis` says how it was made, and `undecided()` names the properties which that leaves open. A search goes on past
    violations, to list them all, for up to `patience` states. `with_final(states)` makes it again with those ends.
    The `spare` rows stand for nothing that its author wrote, so they need not fire.
    """

    basis: tuple[str, ...] = field(repr=False, kw_only=True)
    undecided: Callable[[], Iterable[str]] = field(repr=False, kw_only=True)
    patience: int = field(repr=False, kw_only=True)
    with_final: Callable[[Iterable[str]], "Derived"] = field(repr=False, kw_only=True)
    spare: tuple[str, ...] = field(repr=False, kw_only=True)


def spec(
    name: str | None = None, *, faults: Iterable[Fault] = (), survivors: Iterable[Survivor] = ()
) -> Callable[[Callable[..., System]], Spec]:
    """Decorates a function that returns a System. Its parameters, which all need defaults, are the sizes."""
    if callable(name):
        raise SpecError("write @spec() with its parentheses")
    faults, survivors = listed(faults), listed(survivors)

    def decorate(build: Callable[..., System]) -> Spec:
        sizes = {each.name: each.default for each in inspect.signature(build).parameters.values()}
        mistakes = [
            f"size {k!r} needs a number, boolean or string as its default"
            for k, v in sizes.items()
            if not isinstance(v, Size)
        ]
        mistakes += [f"duplicate fault name {k!r}" for k, n in Counter(f.name for f in faults).items() if n > 1]
        mistakes += [
            f"the survivor of row {each.row!r} needs a reason" for each in survivors if not each.reason.strip()
        ]
        refuse(f"spec {name or build.__name__!r}", mistakes)
        summary = " ".join((inspect.getdoc(build) or "").split("\n\n")[0].split())
        reference = f"{build.__code__.co_filename}:{build.__name__}"
        return Spec(name or build.__name__, build, sizes, faults, summary, reference, survivors=survivors)

    return decorate


def describe_sizes(sizes: Mapping[str, Size]) -> str:
    return ", ".join(f"{name}={value}" for name, value in sizes.items())


def title(name: str, sizes: Mapping[str, Size], edits: Iterable[str] = ()) -> str:
    return name + f" ({describe_sizes(sizes)})" * bool(sizes) + "".join(f" with {edit}" for edit in edits)


def as_spec(subject: Spec | System) -> Spec:
    """Lets a bare system stand wherever a spec is expected."""
    if isinstance(subject, System):
        return Spec("system", lambda: subject)
    if not isinstance(subject, Spec):
        raise FencepostError(f"expected a Spec or a System, not {subject!r}")
    return subject
