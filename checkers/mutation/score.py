"""What mutation found."""

from collections.abc import Mapping
from typing import Any

from attrs import asdict, field, frozen

from checkers.core.result import Verdict
from fsm.values import printable


@frozen
class Uncaught:
    """A mutant that no property caught, with the reason that its spec gives, if any."""

    table: str
    row: str
    change: str
    reason: str | None = None
    cut_short: bool = False  # it has far more states than the spec, and those that were searched showed nothing


@frozen
class Tally:
    """The mutants of one table."""

    table: str
    mutants: int
    caught: int
    deletions: int
    deletions_caught: int


@frozen
class Score:
    """The `unchanged` mutants change no step at these sizes, and are not counted. A deletion is always counted.

    The `notes` and `details` are on how Ray did the work, if it did.
    """

    specs: tuple[str, ...]
    tables: tuple[Tally, ...]
    survivors: tuple[Uncaught, ...]
    unchanged: tuple[Uncaught, ...]
    untried: int = 0
    notes: tuple[str, ...] = field(default=(), eq=False)
    details: Mapping[str, Any] = field(factory=dict, eq=False, repr=False)

    def __bool__(self) -> bool:
        raise TypeError("a score is neither true nor false; compare score.verdict")

    @property
    def mutants(self) -> int:
        return sum(tally.mutants for tally in self.tables)

    @property
    def caught(self) -> int:
        return sum(tally.caught for tally in self.tables)

    @property
    def verdict(self) -> Verdict:
        if any(each.reason is None for each in self.survivors):
            return "violated"
        return "inconclusive" if self.untried else "holds"

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self, filter=lambda each, _: each.name != "details")
        return {"verdict": self.verdict, "mutants": self.mutants, "caught": self.caught, **fields, **self.details}

    def __str__(self) -> str:
        lines = []
        for each in sorted(self.survivors, key=lambda each: each.reason is None):
            label = "SURVIVED" if each.reason is None else "excused"
            lines.append(f'{label:9}{each.table}, row "{each.row}": {each.change}' + " (cut short)" * each.cut_short)
            lines += [f"{'':11}{each.reason}"] if each.reason else []
        lines += [""] * bool(lines)
        lines += [
            f"{t.table}: {t.caught} of {t.mutants} mutants caught, {t.deletions_caught} of {t.deletions} deletions"
            for t in self.tables
        ]
        lines.append(f"Checked against {', '.join(self.specs)}.")
        if self.unchanged:
            lines.append(f"Left out: {len(self.unchanged)} that change no step at these sizes; --json lists them.")
        lines += [f"{note[0].upper()}{note[1:]}." for note in self.notes]
        if self.untried:
            lines.append(f"INCONCLUSIVE: it was interrupted, with {self.untried} not tried.")
        bare = sum(each.reason is None for each in self.survivors)
        lines.append(f"{self.caught} of {self.mutants} caught; {bare} survived with no stated reason.")
        return "\n".join(map(printable, lines))
