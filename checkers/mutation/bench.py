"""One spec, made ready to search many mutants.

Most of a search's time goes on asking Python. The answers that never came near the mutated row hold for the mutant
too, so its search starts from the spec's own decision trees, less the branches that the row had a part in.
"""

import sys
from collections import defaultdict
from collections.abc import Hashable, Mapping
from enum import IntEnum, auto
from time import process_time
from typing import Any

from attrs import evolve, frozen

from checkers.core.evidence import FAILURES
from checkers.core.loading import limited
from checkers.core.verdicts import fatal
from checkers.core.watch import WatchingInterpreter
from checkers.mutation.mutants import DELETION, Mutant
from checkers.purity import Purity
from checkers.search import check
from checkers.search.engine import BATCH, Search
from checkers.search.expander import Expander, Raised
from checkers.search.forest import Answer
from checkers.search.limits import CutShort, MemoryLimit, OutOfTime, time_limit
from checkers.search.seen import Seen
from fsm import FencepostError, Instance, Move, Spec, Table
from fsm.values import field_names

# A mutant's search is given up past this many times the spec's own states or depth, and a little more.
SLACK, MORE_STATES, MORE_DEPTH, MORE_SECONDS = 10, 50_000, 100, 20

_FOUND = "found"  # marks an answer that reached a goal, which a mutant must reach anew


class Fate(IntEnum):
    """What became of a mutant in one spec. Of several specs, the last in this order counts."""

    UNCHANGED = auto()
    SURVIVED = auto()
    CUT_SHORT = auto()
    CAUGHT = auto()


class _RowTracker(WatchingInterpreter):
    """It notes the `parts` that rows have in an answer; or else whether the mutated `row` has `changed` a move."""

    many_rows = sys.maxsize  # so that every guard is tried in `moves`, and in the mutated table
    parts: set[Hashable] | None = None
    originals: Mapping[str, Table[Any]] = {}  # of the mutated machines
    row, changed = "", False

    def moves(self, name: str, state: Any, event: object, call: object) -> list[Move[Any]]:
        table, original = self.instances[name].table, self.originals.get(name)
        if original and any(row.name == self.row for row in original.candidates(state, event)):
            return self._compared(original, table, (state, event, name, call))
        moves = table.moves(state, event, name, call)
        if self.parts is not None:
            fired = [move.row for move in moves]
            self.parts.update((table.name, row, False) for row in fired)
            for row in table.candidates(state, event):
                self.parts.add((table.name, row.name, True))
                if row.name in fired and not row.maybe and not table.exclusive:
                    break
        return moves

    def _compared(self, original: Table[Any], mutated: Table[Any], case: tuple[Any, ...]) -> list[Move[Any]]:
        try:
            old = original.moves(*case)  # first, so that fields are read in the order that the trees have
        except FAILURES:
            self.changed = True
            return mutated.moves(*case)
        new = mutated.moves(*case)
        if any(move.row == self.row for move in (*old, *new)):
            self.changed |= len(old) != len(new) or any(
                (a.row in original.uncertain) != (b.row in mutated.uncertain) or self._unlike(a, b)
                for a, b in zip(old, new, strict=True)
            )
        return new

    def _unlike(self, a: Move[Any], b: Move[Any]) -> bool:
        outputs = [repr((move.reply, move.waits, move.sent)) for move in (a, b)]
        fields = field_names(type(a.after)) or ()
        return outputs[0] != outputs[1] or any(self.differs(a.after, b.after, name) for name in fields)


@frozen
class _Record:
    """One answer of Python, and the branch that it became."""

    branch: int
    question: int
    part: int
    numbers: list[int]
    reads: set[int]


class _Recorder(Expander):
    interpreter: _RowTracker

    def __init__(self, spec: Spec) -> None:
        super().__init__(_RowTracker(spec.system, strict=True), spec.system.sentences.keys() - spec.system.gap_names)
        self.records: dict[Hashable, list[_Record]] = defaultdict(list)
        self.forgot = False  # then the records do not cover every state
        self.interpreter.parts = set()

    def _oracle(self, branch: int, question: int, part: int, numbers: list[int]) -> Answer:
        if (parts := self.interpreter.parts) is None:
            return self.answer(question, part, numbers)
        parts.clear()
        answer = super()._oracle(branch, question, part, numbers)
        record = _Record(branch, question, part, numbers, _reads(answer))
        for each in parts:
            self.records[each].append(record)
        return answer

    def _note(self, name: str, numbers: list[int]) -> None:
        if self.interpreter.parts is not None:
            self.interpreter.parts.add(_FOUND)
        super()._note(name, numbers)

    def forget(self) -> None:
        if self.interpreter.parts is not None:
            self.records.clear()
            self.forgot = True
        super().forget()

    def confirm_purity(self) -> None:
        if self.interpreter.parts is not None:
            super().confirm_purity()


class Bench:
    def __init__(self, spec: Spec) -> None:
        spec = limited(spec)
        self.spec, self._recorder, self._limits, start = spec, _Recorder(spec), None, process_time()
        recorder = self._recorder
        with Purity(spec.system).enforced():
            try:
                fate, search = self._search(spec)
            except CutShort as stop:
                raise FencepostError(f"{spec.name} is too large to mutate, since {stop}; try smaller sizes") from None
        if fate is Fate.CAUGHT:
            raise FencepostError(f"a spec must hold before it is mutated\n\n{check(spec, reduce=False)}")
        # Narrow levels were searched without the trees.
        for _ in recorder.visit(search.batches(BATCH), lambda edges: None):
            pass
        self.cost = search.states + 200 * recorder.calls
        self._limits = SLACK * search.states + MORE_STATES, SLACK * search.depth + MORE_DEPTH
        self._seconds = SLACK * SLACK * (process_time() - start) + MORE_SECONDS
        self._forest, recorder.interpreter.parts = recorder.forest, None

    def fate(self, mutant: Mutant) -> Fate:
        try:
            with time_limit(self._seconds):
                return self._fate(mutant)
        except (CutShort, OutOfTime):
            return Fate.CUT_SHORT

    def _fate(self, mutant: Mutant) -> Fate:
        recorder, system = self._recorder, self.spec.system
        records = recorder.records.get((mutant.table, mutant.row, mutant.widens), [])
        if not (records or recorder.forgot) or not any(map(mutant.fits, system.tables)):
            return Fate.UNCHANGED
        tables, tracker = {table: mutant.apply(table) for table in system.tables}, recorder.interpreter
        parts = [evolve(p, table=tables[p.table]) if isinstance(p, Instance) else p for p in system.parts]
        tracker.instances = {p.name: p for p in parts if isinstance(p, Instance)}
        tracker.row, tracker.changed = mutant.row, mutant.change == DELETION
        tracker.originals = {name: p.table for name, p in system.instances.items() if tables[p.table] is not p.table}
        try:
            with recorder.slots.watching():
                # Reading no more than the row did, the mutant does alike wherever those fields are alike.
                alike = not (tracker.changed or recorder.forgot) and all(
                    _reads(recorder.answer(r.question, r.part, r.numbers)) <= r.reads and not tracker.changed
                    for r in records
                )
        except Raised:
            return Fate.CAUGHT
        if alike:
            return Fate.UNCHANGED
        if any({*tables[table].events} != {*table.events} for table in tracker.originals.values()):
            records = [each for some in recorder.records.values() for each in some]  # a send goes to those who take it
        recorder.forest = self._forest.without(
            [(each.question, each.branch) for each in (*records, *recorder.records[_FOUND])]
        )
        recorder.found = {}
        fate = self._search(Spec(self.spec.name, lambda: evolve(system, parts=parts)))[0]
        return fate if tracker.changed or fate is Fate.CAUGHT else Fate.UNCHANGED

    def _search(self, spec: Spec) -> tuple[Fate, Search]:
        recorder, memory, system = self._recorder, MemoryLimit(None), spec.system
        search = Search(spec, recorder, None, Seen(), None)
        try:
            search.run(memory, *self._limits or (None, None))
        except Raised as raised:
            if isinstance(raised.__cause__, RecursionError):
                raise CutShort("a value is nested too deeply") from None
            return Fate.CAUGHT, search
        except CutShort:
            if fatal(system).isdisjoint(recorder.found):
                raise
        broken = not fatal(system).isdisjoint(recorder.found) or not recorder.found.keys() >= {*system.goal_names}
        try:
            broken = broken or any(trace for _, trace in search.liveness(memory))
        except Raised:
            broken = True
        return Fate.CAUGHT if broken else Fate.SURVIVED, search


def _reads(answer: Answer) -> set[int]:
    return {*answer.reads}.union(*map(_reads, answer.parts))
