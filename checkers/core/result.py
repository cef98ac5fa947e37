"""What a checker found, and how that is told. A result has no truth value, so nothing passes by accident."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from attrs import evolve, field, frozen

from fsm import FencepostError, Trace
from fsm.errors import unknown
from fsm.specification import Size, title
from fsm.values import printable

Verdict = Literal["holds", "violated", "inconclusive"]
PropertyVerdict = Literal["holds", "violated", "inconclusive", "not-checked", "known-gap"]
EXIT_STATUS: dict[Verdict, int] = {"holds": 0, "violated": 1, "inconclusive": 3}
WARNING = "warning: "


@frozen
class Outcome:
    """The verdict on one property. Its trace is a counterexample, a known gap, or the way to a goal."""

    name: str
    sentence: str
    verdict: PropertyVerdict
    trace: Trace | None = field(default=None, repr=False)


@frozen(kw_only=True)
class Result:
    """The verdict on one spec. Only an `exhaustive` result that holds is a proof, and only at its `sizes`.

    Rows are named `table: row`. `details` has whatever else a checker reports, as JSON values. `findings` has
    each distinct counterexample of a checker that was asked to keep going.
    """

    spec: str
    verdict: Verdict
    exhaustive: bool
    properties: tuple[Outcome, ...]
    sizes: Mapping[str, Size] = field(factory=dict)
    faults: tuple[str, ...] = ()
    states: int | None = None
    depth: int | None = None
    runs: int | None = None
    fired: tuple[str, ...] = field(default=(), repr=False)
    unfired: tuple[str, ...] = field(default=(), repr=False)
    notes: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(factory=dict, repr=False)
    findings: tuple[Trace, ...] = field(default=(), repr=False)

    def __bool__(self) -> bool:
        raise TypeError("a result is neither true nor false; test result.holds, or compare result.verdict")

    def __getitem__(self, name: str) -> Outcome:
        for outcome in self.properties:
            if outcome.name == name:
                return outcome
        raise FencepostError(unknown("property", name, (outcome.name for outcome in self.properties)))

    def __str__(self) -> str:
        lines = [f"{title(self.spec, self.sizes, self.faults)}: {summary(self)}"]
        shown = [outcome for outcome in self.properties if outcome.verdict != "not-checked"]
        lines += [f"  {verdict_word(self, outcome):13} {outcome.name}{_length(outcome)}" for outcome in shown]
        if skipped := len(self.properties) - len(shown):
            lines.append(f"  {'not checked':13} {skipped} other {'property' if skipped == 1 else 'properties'}")
        lines += [f"  {note}" for note in self.notes]
        if any(outcome.verdict == "violated" and not outcome.trace for outcome in shown) and self.sizes:
            lines.append("  a goal that is not reached may only need larger sizes")
        if self.holds:
            coverage = list(_coverage(self))
            lines += coverage + lines[:1] * (len(coverage) > 10)  # or the verdict would scroll away
        traces = [f"Finding {n} of {len(self.findings)}:\n{each}" for n, each in enumerate(self.findings, 1)]
        return "\n\n".join(["\n".join(map(printable, lines)), *(traces or map(str, filter(None, [self.trace])))])

    @property
    def holds(self) -> bool:
        return self.verdict == "holds"

    @property
    def trace(self) -> Trace | None:
        """The shortest of the counterexamples."""
        traces = [outcome.trace for outcome in self.properties if outcome.verdict == "violated" and outcome.trace]
        return min(traces, key=lambda trace: len(trace.steps), default=None)

    @property
    def warnings(self) -> tuple[str, ...]:
        """What a pass did not put to the test. A spec that shares its tables leaves its unfired rows to others."""
        dead = self.unfired if self.exhaustive and self.holds and not self.details.get("shares_tables") else ()
        noted = [note.removeprefix(WARNING) for note in self.notes if note.startswith(WARNING)]
        return (*noted, *(f"never fired: {row}" for row in dead))

    def to_json(self) -> dict[str, Any]:
        counts = {"states": self.states, "depth": self.depth, "runs": self.runs}
        trace = self.trace.to_json() if self.trace else {}
        return {
            "spec": self.spec,
            "verdict": self.verdict,
            "exhaustive": self.exhaustive,
            "parameters": dict(self.sizes),
            "faults": self.faults,
            **{name: count for name, count in counts.items() if count is not None},
            "properties": [{"name": o.name, "verdict": o.verdict, "sentence": o.sentence} for o in self.properties],
            "trace": trace.get("steps"),
            "finding": trace.get("finding"),
            "fired_rows": self.fired,
            "unfired_rows": self.unfired,
            "notes": self.notes,
            "warnings": self.warnings,
            **({"findings": [each.to_json() for each in self.findings]} if self.findings else {}),
            **self.details,
        }


def strictly(result: Result) -> Result:
    """The result with its pass withdrawn, if it has warnings that its spec does not excuse."""
    if {*result.warnings} <= {*result.details.get("excused", ())} or not result.holds:
        return result
    notes = dict.fromkeys([*result.notes, *(WARNING + line for line in result.warnings)])
    return evolve(result, verdict="violated", notes=tuple(notes), details={**result.details, "strict": True})


def dead_rows(results: Sequence[Result]) -> list[str]:
    """The rows that fired in none of these results."""
    fired = {row for result in results for row in result.fired}
    return list(dict.fromkeys(row for result in results for row in result.unfired if row not in fired))


def as_group(results: Sequence[Result], strict: bool = False) -> list[Result]:
    """The results of a whole group. Those that share tables now warn of the rows that none of them fired."""
    dead = dead_rows(results) if all(result.exhaustive for result in results) else []

    def with_dead_rows(result: Result) -> Result:
        notes = [f"{WARNING}never fired: {row}" for row in dead if row in result.unfired]
        return evolve(result, notes=(*result.notes, *notes)) if result.details.get("shares_tables") else result

    return [strictly(with_dead_rows(result)) if strict else with_dead_rows(result) for result in results]


def group_summary(results: Sequence[Result]) -> str:
    lines = [f"{WARNING}{result.spec}: {line}" for result in results for line in result.warnings]
    for verdict in ("violated", "inconclusive"):
        specs = [result.spec for result in results if result.verdict == verdict]
        lines += [f"{verdict.upper()}: {', '.join(specs)}"] * bool(specs)
    if all(result.holds for result in results):
        gaps = {outcome.name for result in results for outcome in result.properties if outcome.verdict == "known-gap"}
        facts = [f"{sum(result.states or 0 for result in results):,} states"]
        facts += ["every row fired"] * (not dead_rows(results))
        facts += ["assuming symmetry"] * any(result.details.get("symmetry_assumed") for result in results)
        bounded = sum("constraint" in result.details for result in results)
        facts += [f"{bounded} within a constraint"] * bool(bounded)
        lines.append(f"All {len(results)} specs hold: {', '.join(facts + [f'{len(gaps)} known gaps'] * bool(gaps))}.")
    return "\n".join(map(printable, lines))


def summary(result: Result) -> str:
    bound = " within the constraint" * ("constraint" in result.details)
    if result.runs is not None:
        runs = f"{result.runs:,} run{'s' * (result.runs != 1)}"
        return {"holds": f"no violation in {runs}{bound}", "violated": "VIOLATED"}.get(
            result.verdict, f"INCONCLUSIVE after {runs}"
        )
    warned = ""
    status = {"holds": "proved" if result.exhaustive else "no violation"}.get(result.verdict, result.verdict.upper())
    if result.exhaustive and result.holds and any(o.verdict == "not-checked" for o in result.properties):
        status = "proved in part"
    if result.holds and (calls := result.details.get("any_waiting")):
        which = f" ({', '.join(calls)})" * bool(result.details.get("limited_waiting"))
        status += f" for any number of waiting calls{which}"
    status += bound * result.holds
    if result.holds and result.details.get("symmetry_assumed"):
        status += " assuming symmetry"
    if result.details.get("strict"):
        status = "FAILED, since a warning is an error under --strict"
    elif result.holds and (count := len(result.warnings)):
        warned = f", with {count} warning{'s' * (count != 1)}"
    if result.states is None:
        return status + warned
    depth = "" if result.depth is None else f", depth {result.depth}"
    return f"{status}, {result.states:,} states{'' if result.exhaustive else ' so far'}{depth}{warned}"


def verdict_word(result: Result, outcome: Outcome) -> str:
    if outcome.verdict == "holds":
        return "reached" if outcome.trace else "holds" if result.exhaustive or result.states else "not violated"
    if outcome.verdict == "violated":
        return "VIOLATED" if outcome.trace else "NOT REACHED"
    return outcome.verdict.replace("-", " ")


def _length(outcome: Outcome) -> str:
    return f" ({len(outcome.trace.steps)} steps)" if outcome.trace and outcome.verdict != "holds" else ""


def _coverage(result: Result) -> Iterator[str]:
    total = len(result.fired) + len(result.unfired)
    if not total:
        return
    if result.details.get("shares_tables") and result.exhaustive and result.unfired:
        yield f"  {len(result.fired)} of {total} rows fired; it leaves the others to the rest of its group"
        return
    yield f"  {len(result.fired)} of {total} rows fired"
    label = "warning: never fired" if result.exhaustive else "not reached"
    yield from (f"  {label}: {row}" for row in result.unfired)
