"""From what an exhaustive search found, and how far it got, to the verdicts."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from checkers.core.result import WARNING, Outcome, PropertyVerdict, Result, Verdict
from fsm import AlwaysStep, FencepostError, LeadsTo, Spec, System, Trace
from fsm.errors import unknown
from fsm.properties import DEADLOCK
from fsm.semantics.interpreter import Interpreter
from fsm.values import describe

SMALL = 10_000

Firing = tuple[str, str, type]  # a machine, its row, and the class of the event


def wanted(spec: Spec, only: Iterable[str] | None) -> list[str]:
    """The names of the properties to check."""
    names = list(spec.system.sentences)
    if only is None:
        return names
    only = [only] if isinstance(only, str) else list(only)
    if not only:
        raise FencepostError("`only` names no property, so there is nothing to check")
    for name in only:
        if name not in names:
            raise FencepostError(f"{spec.name}: {unknown('property', name, names)}")
    return only


def split_only(specs: Sequence[Spec], only: Sequence[str] | None) -> list[tuple[Spec, list[str]]]:
    """The specs of a group that have one of the named properties, each with those that it has."""
    names = [wanted(spec, None) for spec in specs]
    for name in only or ():
        if not any(name in each for each in names):
            raise FencepostError(unknown("property", name, (known for each in names for known in each)))
    asked = [[name for name in each if not only or name in only] for each in names]
    return [(spec, each) for spec, each in zip(specs, asked, strict=True) if each]


def fatal(system: System) -> set[str]:
    """The properties whose counterexample settles the verdict: all but the goals and the known gaps."""
    return system.sentences.keys() - {*system.goal_names, *system.gap_names}


def settled(stoppers: Collection[str], found: Collection[str], states: int) -> bool:
    """Whether to stop. A small search goes on past a deadlock, which would otherwise hide all else that is wrong."""
    return any(name in stoppers and (name != DEADLOCK or states > SMALL) for name in found)


def row_names(system: System) -> list[str]:
    return [f"{table.name}: {row.name}" for table in system.tables for row in table.rows]


def fired_rows(system: System, fired: Iterable[Firing]) -> set[str]:
    instances = system.instances
    return {f"{instances[name].table.name}: {row}" for name, row, _ in fired}


def case_of(claim: LeadsTo, n: int) -> str:
    return "" if claim.each is None else f" in the case of {describe(getattr(claim.each[n], 'name', claim.each[n]))}"


def untested(
    system: System, names: Collection[str], fired: Collection[Firing], untriggered: Iterable[tuple[LeadsTo, int]] = ()
) -> list[str]:
    """Those of the named claims that hold only because nothing put them to the test."""
    lines = [
        f"the trigger of {claim.name} never holds{case_of(claim, n)}, so it claims nothing{' there' * bool(claim.each)}"
        for claim, n in untriggered
    ]
    return lines + [
        f"the step property {claim.name} saw no move, so it claims nothing"
        for claim in system.claims
        if isinstance(claim, AlwaysStep)
        and claim.name in names
        and not any(claim.judges(instance, event) for instance, _, event in fired)
    ]


def unheard(interpreter: Interpreter, heard: Collection[int], reduced: bool) -> list[str]:
    """The environments that never got a request through. Under symmetry, one may stand for all of its name."""
    loud = [part for part, offers in interpreter.requests if any(id(offer) in heard for offer in offers)]
    return [
        f"the environment {part.name!r} of {part.target} never sends: no row takes its events, or `when` forbids them"
        for part, offers in interpreter.requests
        if offers and not (part.budget and part.budget.size == 0)  # a size may switch it off
        if not any(other is part or (reduced and other.name == part.name) for other in loud)
    ]


def warned(spec: Spec, *lines: str) -> list[str]:
    """These warnings and the spec's own, as notes."""
    return [f"{WARNING}{line}" for line in dict.fromkeys([*lines, *spec.system.doubts, *spec.caveats()])]


def conclude(
    spec: Spec,
    found: Mapping[str, Trace],
    asked: Collection[str],
    decided: Collection[str],
    fired: Collection[str],
    notes: Iterable[str] = (),
    **counts: Any,
) -> Result:
    """`found` has a trace for each property that was broken or reached; `decided` were searched to the end."""
    system = spec.system
    violated = bool(fatal(system) & found.keys())
    sentences, goals, gaps = system.sentences, system.goal_names, system.gap_names

    def verdict_on(name: str) -> PropertyVerdict:
        if name in found:
            return "holds" if name in goals else "known-gap" if name in gaps else "violated"
        if name in decided:
            return "violated" if name in goals else "holds"
        return "inconclusive" if name in asked and not violated else "not-checked"

    outcomes = tuple(Outcome(name, text, verdict_on(name), found.get(name)) for name, text in sentences.items())
    exhaustive = all(name in decided or name in found for name in asked) and bool(decided)
    verdict: Verdict = "holds" if exhaustive else "inconclusive"
    if any(outcome.verdict == "violated" for outcome in outcomes):
        verdict = "violated"
    mended = [name for name in sentences if name in gaps and verdict_on(name) == "holds"]
    rows = row_names(system)
    return Result(
        spec=spec.name,
        verdict=verdict,
        exhaustive=exhaustive,
        properties=outcomes,
        sizes=spec.sizes,
        faults=spec.chosen_faults,
        fired=tuple(row for row in rows if row in fired),
        unfired=tuple(row for row in rows if row not in fired),
        notes=(*notes, *(f"{WARNING}the known gap {name} does not show at these sizes" for name in mended)),
        details={"shares_tables": system.shares_tables, **counts.pop("details", {})},
        **counts,
    )
