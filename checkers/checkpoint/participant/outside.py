"""A participant that is seen only from outside: over HTTP, or in a log."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from attrs import evolve

from checkers.checkpoint.participant.binding import LEASE_TOLERANCE, Checkpoint, Participant, on
from checkers.checkpoint.participant.ledger import Ledger
from checkers.conformance.binding import Call
from checkers.conformance.script import Json
from fsm import FencepostError, Move, Row, Spec
from fsm.declarations import holders

TURNED_AWAY = [{"error": code} for code in ("invalid_request", "unauthorized", "not_found", "too_large")]

MOVE_ADMISSION = (on.Prepare, on.Restore, on.Resume)


class Outside(Checkpoint):
    """A participant with traffic of its own: readiness and restarts may change at any time, and anything may fail."""

    def __init__(self, spec: Spec, waive: Iterable[str], grace: float) -> None:
        super().__init__(spec, waive, grace)
        self._blocked: tuple[Participant, Participant] = (self.initial, evolve(self.initial, ready=False))

    def _fields(self, move: Move[Any], call: Call, now: float) -> Json:
        fields, state = super()._fields(move, call, now), move.after
        if "accepting" in fields:
            # A row takes effect at once, but admission takes time to close or to open.
            expiring = state.lease is not None and state.lease <= now + self.skew
            if expiring or state.recovering or not call.overlaps.isdisjoint(MOVE_ADMISSION):
                del fields["accepting"]
        return fields

    def outcomes(self, state: Participant, event: object) -> list[Move[Any]]:
        moves, others = self.table.moves(state, event), []
        if isinstance(event, on.Status | on.LockRegained | on.Commit):
            if self._blocked[0] is not state:
                self._blocked = (state, evolve(state, ready=False))
            others.append(self._blocked[1])
        if isinstance(event, on.Commit) and event.scope:
            others.append(evolve(state, restarts=frozenset(episode.key for episode in event.scope)))
        for other in others:
            for move in self.table.moves(other, event):
                after = state if move.after is other else evolve(move.after, ready=True, restarts=frozenset())
                moves.append(Move(move.row, event, state, after, move.reply, move.waits, move.sent))
        if isinstance(event, on.Status) and isinstance(state, Ledger) and state.strangers is None:
            moves += [evolve(move, after=evolve(state, strangers=0)) for move in moves]
        return self._possible(moves)


class Live(Outside):
    """A running server. Restore, retire, forget and release would destroy its state, so they are never sent."""

    skew = 2.0
    patience = 20.0
    epilogue = ()
    notes = (
        "not provoked on a running server: blockers, pauses, cancellations, failures",
        "not tested: races of a waiting prepare, which from outside look like slow replies; test them in process",
    )

    def __init__(self, spec: Spec, waive: Iterable[str], grace: float = 0.0) -> None:
        super().__init__(spec, waive, grace)
        commits: list[Json] = [{"checkpoint_dir": "first"}, {"checkpoint_dir": "second"}]
        operations: dict[str, list[Json]] = {"prepare": [{}], "renew": [{}], "commit": commits, "resume": [{}]}
        self.offer([20, 40, -10, -round(grace) - 100_000], operations)

    def out_of_reach(self, row: Row[Any]) -> str:
        if not {*(holders(row) or row.event)} - {on.Restore, on.Retire, on.Forget, on.Release} or self._follows_restore(
            row
        ):
            return "restore, retire, forget and release would destroy a running server's state"
        unprovoked = row.maybe or {on.Cancelled, on.SetReady, on.CleanedUp} & {*row.event}
        return super().out_of_reach(row) or "nothing is made to fail or to block on a running server" * bool(unprovoked)

    def limit_to(self, operations: Iterable[str]) -> None:
        operations = set(operations)
        if unsafe := operations & {"restore", "retire", "forget", "release"}:
            raise FencepostError(f"{min(unsafe)} would destroy the state of a running server; test it in process")
        if missing := {"prepare", "resume", "status"} - operations:
            raise FencepostError(f"a running server cannot be tested and left idle without {min(missing)}")
        super().limit_to(operations)


class Logged(Outside):
    """A log. Without the grace, a lease is known only to outlast its deadlines."""

    patience = 45.0  # an expiry may give a cleanup 30 s
    optional = ("ready",)
    REACH = 16  # how far from the end of the fence an id of uncertain place may already have fallen off

    def __init__(self, spec: Spec, waive: Iterable[str], header: Json) -> None:
        grace, self.skew = _seconds(header, "lease_grace_seconds"), _seconds(header, "clock_skew_seconds") or 0.01
        super().__init__(spec, waive, grace or 0.0)
        self.initial = evolve(self.initial, strangers=0 if header else None)
        self._unplaced: dict[str, None] = {}
        self.ordered = header.get("ordered") is True
        if not grace:
            self.notes = ("the log gives no lease_grace_seconds, so leases were not compared, nor made to expire",)
        if not self.ordered:
            self.notes = (*self.notes, "the log is not `ordered`, so a reply that was once true passes however late")

    def same(self, name: str, expected: Any, actual: Any) -> bool:
        if name == "lease_expires_at" and not self.grace and expected is not None and type(actual) in (int, float):
            return bool(actual >= expected - LEASE_TOLERANCE)
        return super().same(name, expected, actual)

    def due(self, state: Any, now: float) -> Move[Any] | None:
        return super().due(state, now) if self.grace else None

    def never_arrived(self, observed: object) -> bool:
        return observed in TURNED_AWAY

    def lost(self, observed: object) -> bool:
        return observed == {"error": "unreachable"}

    def abandoned(self, call: Call, now: float) -> bool:
        return bool(now > max(getattr(call.event, "deadline", 0), call.start) + max(self.grace, 600))

    def alike(self, states: Sequence[Any]) -> dict[Any, Any]:
        """Ids that ended concurrently may be in the fence in any order, which shows only as they fall off its end."""
        first: dict[Participant, Participant] = {}
        # Calls with no reply can leave so many sets of marks possible that it is better to know none.
        vague = len({state.marks for state in states}) > self.REACH
        kept = {state: evolve(state, marks=None) if vague else state for state in states}
        twins = {state: first.setdefault(evolve(s, fence=tuple(sorted(s.fence))), s) for state, s in kept.items()}
        for state, twin in twins.items():
            self._unplaced |= {
                ours: None for ours, theirs in zip(state.fence, twin.fence, strict=True) if ours != theirs
            }
        self._unplaced = dict.fromkeys(list(self._unplaced)[-8 * self.initial.fence_size :])
        return twins

    def outcomes(self, state: Participant, event: object) -> list[Move[Any]]:
        moves = super().outcomes(state, event)
        if isinstance(event, on.Request) and event.checkpoint_id in self._unplaced:
            moves += self._at_the_edge(state, event)
        return moves

    def _at_the_edge(self, state: Participant, event: on.Request) -> Iterator[Move[Any]]:
        name, fence = event.checkpoint_id, state.fence
        if name in fence[: max(self.REACH + len(fence) - state.fence_size, 0)]:
            yield from super().outcomes(evolve(state, fence=tuple(each for each in fence if each != name)), event)
        elif name not in fence and len(fence) == state.fence_size:
            fenced = evolve(state, fence=(name, *fence))
            yield from (evolve(move, after=state) for move in super().outcomes(fenced, event) if move.after is fenced)


def _seconds(header: Json, name: str) -> float | None:
    value = header.get(name)
    if value is not None and (type(value) not in (int, float) or not 0 <= value < 1e12):
        raise FencepostError(f"`{name}` must be a number of seconds")
    return value
