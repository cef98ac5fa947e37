"""From what a checker found, and how far it got, to the verdicts."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from attrs import evolve, field, frozen

from checkers.core.loading import require
from checkers.core.result import WARNING, Outcome, PropertyVerdict, Result
from fsm import AlwaysChange, AlwaysStep, Constraint, FencepostError, Refines, Spec, System, Trace
from fsm.errors import unknown
from fsm.properties import DEADLOCK, Liveness
from fsm.rows import is_timed
from fsm.semantics.interpreter import Interpreter
from fsm.semantics.steps import Step
from fsm.specification import Derived, Size
from fsm.values import describe

SMALL_SEARCH = 10_000  # states
UNTIMED = "`soonest` and `latest` were left out, so a trace or a reached goal may need a timing that they forbid"
NAME_AN_END = "a dead end is shown as a deadlock; if the machine is meant to end there, say so with --final STATE"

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
    for name in only or ():
        require("property", name, [known for spec in specs for known in spec.system.sentences])
    jobs = [(spec, [name for name in spec.system.sentences if not only or name in only]) for spec in specs]
    return [(spec, asked) for spec, asked in jobs if asked]


def fatal(system: System) -> set[str]:
    """The properties whose counterexample settles the verdict: all but the goals and the known gaps."""
    return system.sentences.keys() - {*system.goal_names, *system.gap_names}


def settled(stoppers: Collection[str], found: Collection[str], states: int, spec: Spec | None = None) -> bool:
    """Whether to stop. A small search goes on past a deadlock, which would otherwise hide all else that is wrong."""
    if isinstance(spec, Derived) and states <= spec.patience:
        return False
    return any(name in stoppers and (name != DEADLOCK or states > SMALL_SEARCH) for name in found)


def row_names(system: System) -> list[str]:
    return [f"{table.name}: {row.name}" for table in system.tables for row in table.rows]


def fired_rows(system: System, fired: Iterable[Firing]) -> set[str]:
    instances = system.instances
    return {f"{instances[name].table.name}: {row}" for name, row, _ in fired}


def case_of(claim: Liveness, n: int) -> str:
    return "" if claim.each is None else f" in the case of {describe(getattr(claim.each[n], 'name', claim.each[n]))}"


def never_triggered(claim: Liveness, n: int) -> str:
    return (
        f"the trigger of {claim.name} never holds{case_of(claim, n)}, so it claims nothing{' there' * bool(claim.each)}"
    )


def no_run(claim: Liveness, n: int) -> str:
    return (
        f"the property {claim.name} saw no run{case_of(claim, n)}, as assumptions or a constraint rule all out, "
        f"so it claims nothing{' there' * bool(claim.each)}"
    )


def untested(interpreter: Interpreter, names: Collection[str], fired: Collection[Firing]) -> Iterator[str]:
    """Those of the named claims about steps that nothing put to the test, and the waits that were left out."""

    def first_steps() -> Iterator[Step]:
        return (step for start in interpreter.starts for step in interpreter.steps(start))

    for claim in (claim for claim in interpreter.system.claims if claim.name in names):
        if (isinstance(claim, AlwaysStep) and not any(claim.judges(name, event) for name, _, event in fired)) or (
            isinstance(claim, AlwaysChange) and not any(map(interpreter.changes_state, first_steps()))
        ):
            yield f"the step property {claim.name} saw no move, so it claims nothing"
        elif isinstance(claim, Refines) and not interpreter.abstractions[claim.name].moved:
            yield f"the mapping of {claim.name} never changes, so it claims nothing of any step"
    for link in filter(interpreter.crowded.__contains__, interpreter.links.values()):
        yield (
            f"the channel {link.source} -> {link.target} keeps its messages, and the copies that wait at once count as "
            "one, so what takes two was not checked; use `duplicate` and `lose` in place of `keep`"
        )


def _assumed(claim: Liveness) -> str:
    """In brief: the rows can fill a screen, and `show` lists them."""
    kinds = " and ".join(dict.fromkeys(type(each).__name__.lower() for each in claim.fair))
    who = ", ".join(dict.fromkeys(name for each in claim.fair for name in each.instances))
    assumed = [f"{kinds} fairness for {who}"] * bool(kinds) + [f"{c.name} ({c.sentence})" for c in claim.assuming]
    return f"{claim.name} assumes {'; '.join(assumed)}"


def left_out(system: System, names: Collection[str], details: dict[str, Any], beyond: int | None = None) -> list[str]:
    """Notes on what assumptions, a constraint or a refinement leave out. `beyond` states were met past the bound."""
    claims, notes = [claim for claim in system.claims if claim.name in names], []
    notes += [_assumed(claim) for claim in claims if isinstance(claim, Liveness) and (claim.fair or claim.assuming)]
    if constraints := system.all(Constraint):
        met = "" if beyond is None else f" States met beyond it, judged but not followed: {beyond:,}."
        notes.append(f"within the constraint: {' '.join(each.sentence for each in constraints)}{met}")
        excuse = " ".join(each.excuse for each in constraints) if all(each.excuse for each in constraints) else ""
        warnings = [
            f"the property {claim.name} saw only runs that stay within the constraint; one that leaves it may break it"
            + f". Excused: {excuse}" * bool(excuse)
            for claim in claims
            if isinstance(claim, Liveness)
        ]
        notes += [WARNING + line for line in warnings]
        details |= {"constraint": [each.sentence for each in constraints], "excused": warnings * bool(excuse)}
    return notes + [
        f"{claim.name} is about steps; the liveness of the abstract system does not carry over"
        for claim in claims
        if isinstance(claim, Refines) and any(isinstance(each, Liveness) for each in claim.abstract.claims)
    ]


def unheard(interpreter: Interpreter, heard: Collection[int], reduced: bool) -> list[str]:
    """The environments that never got a request through. Under symmetry, one may stand for all of its name."""
    sending = [part for part, offers in interpreter.requests if any(id(offer) in heard for offer in offers)]
    return [
        f"the environment {part.name!r} of {part.target} never sends: no row takes its events, or `when` forbids them"
        for part, offers in interpreter.requests
        if offers and not (part.budget and part.budget.size == 0)  # a size may switch it off
        if not any(other is part or (reduced and other.name == part.name) for other in sending)
    ]


def warned(spec: Spec, *lines: str) -> list[str]:
    """These warnings and the spec's own, and what is left out of it, as notes."""
    warnings = [f"{WARNING}{line}" for line in dict.fromkeys([*lines, *spec.system.doubts, *spec.caveats()])]
    timed = any(is_timed(row) for table in spec.system.tables for row in table.rows)
    return warnings + [UNTIMED] * timed


@frozen
class Scope:
    """What a result speaks of. A sample proves nothing, however it ends."""

    spec: Spec
    sentences: Mapping[str, str]
    rows: Sequence[str] = ()
    goals: Collection[str] = ()
    gaps: Collection[str] = ()
    sizes: Mapping[str, Size] = field(factory=dict)
    is_sample: bool = True

    @staticmethod
    def of(spec: Spec, **changes: Any) -> "Scope":
        """All of a spec, but for the `changes`."""
        system = spec.system
        whole = Scope(spec, system.sentences, row_names(system), system.goal_names, system.gap_names, spec.sizes, False)
        return evolve(whole, **changes)


def conclude(
    scope: Scope,
    found: Mapping[str, Trace],
    asked: Collection[str],
    decided: Collection[str],
    fired: Collection[str] = (),
    notes: Iterable[str] = (),
    details: Mapping[str, Any] | None = None,
    **counts: Any,
) -> Result:
    """Every checker's result. `found` has a trace for each property that was broken or reached.

    Of the others that were `asked` about, the `decided` were looked for to the end, and the rest keep it from passing.
    """
    goals, gaps = scope.goals, scope.gaps
    findings: list[Trace] = []
    spare = scope.spec.spare if isinstance(scope.spec, Derived) else ()
    if isinstance(spec := scope.spec, Derived):
        decided = {*decided} - {*spec.undecided()}
        broken = [name for name in scope.sentences if name in found and name not in goals]
        # A dead end is a deadlock too, and says more.
        said_better = any("no dead end in " in name for name in broken)
        findings = [found[name] for name in broken if not (said_better and name == DEADLOCK)]
        notes = [*spec.basis, *[NAME_AN_END] * (DEADLOCK in broken and not said_better), *notes]
    stopped = any(name not in goals and name not in gaps for name in found)

    def verdict_on(name: str) -> PropertyVerdict:
        if name in found:
            return "holds" if name in goals else "known-gap" if name in gaps else "violated"
        if name in decided:
            return "violated" if name in goals else "holds"
        return "inconclusive" if name in asked and not stopped else "not-checked"

    outcomes = tuple(Outcome(name, text, verdict_on(name), found.get(name)) for name, text in scope.sentences.items())
    complete = all(name in decided or name in found for name in asked) and bool(decided)
    if not scope.is_sample:
        mended = [outcome.name for outcome in outcomes if outcome.name in gaps and outcome.verdict == "holds"]
        notes = [*notes, *(f"{WARNING}the known gap {name} does not show at these sizes" for name in mended)]
        details = {"shares_tables": scope.spec.system.shares_tables, **(details or {})}
    violated = any(outcome.verdict == "violated" for outcome in outcomes)
    return Result(
        spec=scope.spec.name,
        verdict="violated" if violated else "holds" if complete else "inconclusive",
        exhaustive=complete and not scope.is_sample,
        properties=outcomes,
        sizes=scope.sizes,
        faults=scope.spec.chosen_faults,
        fired=tuple(row for row in scope.rows if row in fired),
        unfired=tuple(row for row in scope.rows if row not in fired and row not in spare),
        notes=tuple(notes),
        details=details or {},
        findings=tuple(findings) if len(findings) > 1 else (),
        **counts,
    )
