"""The tables that an agent may follow, and why a row of them may be out of reach."""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any, Final

from checkers.conformance.binding import Binding
from checkers.core.loading import built_in_specs
from fsm import Instance, Move, Row, Spec, SpecError, Table
from fsm.edits import apply

with built_in_specs():
    from specs.checkpoint.session import gaps
    from specs.checkpoint.session.state import Session

GAPS: Final = {
    gap.property.name: gap
    for gap in (
        gaps.LATE_DUPLICATE,
        gaps.OTHER_TASK,
        gaps.HIDDEN_OWNER,
        gaps.EARLY_REPLACEMENT,
        gaps.FAILING_MODEL_CALL,
    )
}
VERIFIERS: Final = ("replay", "wait", "restart")  # what the reply to a seed says of the verification
SKIP: Final = "skip"


class AgentBinding(Binding):
    """An agent that has the remedy for a known gap is no worse for it, so each choice of remedies gives a table."""

    general = False

    def __init__(self, spec: Spec, session: Instance[Session], waive: Iterable[str], can_skip: bool) -> None:
        super().__init__(spec, session.table, session.initial, waive)
        self.requests = []  # The runs are written out, not planned from requests.
        self.can_skip = can_skip
        self.verifiers = (SKIP,) if session.initial.skip_verification else (*VERIFIERS, *[SKIP] * can_skip)
        self.tables: list[Table[Session]] = [session.table]
        for name, gap in GAPS.items():
            with suppress(SpecError):  # A fault may have dropped a row that the remedy edits.
                self.tables += [] if name in spec.chosen_fixes else [apply(gap.fix, table) for table in self.tables]
        self.choices = lru_cache(20_000)(self._choices)

    def _choices(self, state: Session, event: object, tables: frozenset[int]) -> dict[Move[Session], frozenset[int]]:
        """Each move that the event may make, with those of the numbered tables that make it."""
        found: dict[Move[Session], frozenset[int]] = {}
        for number in sorted(tables):
            for move in self.tables[number].moves(state, event):
                found[move] = found.get(move, frozenset()) | {number}
        return found

    def out_of_reach(self, row: Row[Any]) -> str:
        if row.name == "record unverified" and SKIP not in self.verifiers:
            return "`make` has no parameter `skip_verification`"
        return "no step is answered once a retire has begun" * (row.name == "ignore while retiring")
