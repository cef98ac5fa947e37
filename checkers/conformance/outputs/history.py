"""Is there a run of the spec that sends these outputs, in this order, when it is given these answers?"""

import math
from collections.abc import Callable, Iterator
from typing import Any

from attrs import evolve

import fsm
from checkers.conformance.history import History, Violation
from checkers.conformance.outputs.binding import MOMENT, OUTPUTS, Asked, Debt, Outputs, Wired
from checkers.conformance.positions import Position
from fsm import Reply

SHOWN = 8  # outputs that the spec allows


class OutputHistory(History):
    binding: Outputs
    idle = True  # whether the code has had the time to act on what it was last given

    def sent(self, number: int, seen: object, now: float) -> tuple[str, Any]:
        """The code sent something. Gives the row, if only one can have, and the output of the spec that it is."""
        binding, positions = self.binding, self._closure(now)
        kept, rows, found = [], set(), None
        for position in (each for each in positions if each.state.owed):
            state: Wired = position.state
            (row, outputs), *later = state.owed
            for at in (at for at, output in enumerate(outputs) if binding.matches(output, seen)):
                found, left, asked = outputs[at], outputs[:at] + outputs[at + 1 :], state.asked
                if isinstance(found, fsm.Call):
                    asked += (Asked(number, found, now + MOMENT if binding.may_be_lost(found) else math.inf),)
                owed = (Debt(row, left), *later) if left else tuple(later)
                kept.append(position._replace(state=evolve(state, owed=owed, asked=asked)))
                rows.add(row)
        if not kept:
            raise Violation(OUTPUTS, f"the code sent {binding.told(seen)}", *self._expected(positions, "allows"))
        self._keep(kept)
        return rows.pop() if len(rows) == 1 else "", found

    def answered(self, number: int, value: object, now: float) -> None:
        """An answer that comes at once leaves no room for a timeout."""

        def with_reply(asked: Asked) -> Asked:
            reply = Reply(asked.call.target, asked.call.event, value)
            return evolve(asked, reply=reply, timeout_at=0 if asked.timeout_at <= now else math.inf)

        self._change(number, with_reply)

    def dropped(self, number: int) -> None:
        """The code has cancelled its `send`, and so has given up."""

        def without_reply(asked: Asked) -> Asked:
            may_time_out = not asked.given_up and self.binding.may_be_lost(asked.call)
            return evolve(asked, reply=None, timeout_at=0 if may_time_out else math.inf)

        self._change(number, without_reply)

    def _change(self, number: int, change: Callable[[Asked], Asked]) -> None:
        def changed(state: Wired) -> Wired:
            return evolve(state, asked=tuple(change(each) if each.number == number else each for each in state.asked))

        self.positions = [position._replace(state=changed(position.state)) for position in self.positions]

    def insist(self, now: float, seconds: float, in_the_end: bool) -> None:
        """The code has done nothing for so many seconds, so it has nothing left to do."""
        positions = self._closure(now)
        if not (kept := [each for each in positions if not self.binding.owes(each.state, in_the_end)]):
            raise Violation(
                OUTPUTS, f"the code sent nothing more in {seconds:g} s", *self._expected(positions, "needs")
            )
        self._keep(kept)

    def is_due(self, now: float) -> bool:
        """Whether the code must do something more, or may still be busy with an answer."""
        if any(each.reply and not each.given_up for p in self.positions for each in p.state.asked):
            return True
        return all(self.binding.owes(position.state, False) for position in self._closure(now))

    def awaits(self, number: int) -> bool:
        """Whether the code may still be waiting for the answer to this call."""
        return any(each.number == number and not each.given_up for p in self.positions for each in p.state.asked)

    def states(self, now: float) -> list[Wired]:
        return [position.state for position in self._current(now)]

    def _current(self, now: float) -> list[Position]:
        """While the loop is idle, the machine has not begun to send what nobody has seen."""
        positions = self._closure(now)
        fewest = min(len(position.state.owed) for position in positions)
        return [position for position in positions if len(position.state.owed) == fewest or not self.idle]

    def _expected(self, positions: list[Position], verb: str) -> Iterator[str]:
        debts = [position.state.owed[0] for position in positions if position.state.owed]
        lines = sorted({f'{self.binding.told(output)}, by row "{row}"' for row, each in debts for output in each})
        if len(lines) > SHOWN:
            lines = sorted({f'{self.binding.told(each[0])}, by row "{row}"' for row, each in debts})[:SHOWN]
        verb = verb if len({row for row, _ in debts}) == 1 else "allows"
        yield from (f"the spec {verb} {line}" for line in lines)
        awaited = {each.number: each.call for p in positions for each in p.state.asked if not each.reply}
        if not lines:
            first = f" before it has the answer to {self.binding.told(awaited[min(awaited)])}" if awaited else " here"
            yield f"the spec allows no output{first}"
