"""What a checker found. A result has no truth value, so nothing passes by accident."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from attrs import evolve, field, frozen

from fsm import FencepostError, Trace
from fsm.errors import unknown
from fsm.specification import Size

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

    Rows are named `table: row`. `details` has whatever else a checker reports, as JSON values.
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

    def __bool__(self) -> bool:
        raise TypeError("a result is neither true nor false; test result.holds, or compare result.verdict")

    def __getitem__(self, name: str) -> Outcome:
        for outcome in self.properties:
            if outcome.name == name:
                return outcome
        raise FencepostError(unknown("property", name, (outcome.name for outcome in self.properties)))

    def __str__(self) -> str:
        from checkers.present.report import report

        return report(self)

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
            **self.details,
        }


def strictly(result: Result) -> Result:
    """The result with its pass withdrawn, if it has warnings."""
    if not result.warnings or not result.holds:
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

    def knowing(result: Result) -> Result:
        notes = [f"{WARNING}never fired: {row}" for row in dead if row in result.unfired]
        return evolve(result, notes=(*result.notes, *notes)) if result.details.get("shares_tables") else result

    return [strictly(knowing(result)) if strict else knowing(result) for result in results]
