"""The checkpoint participant's binding: its wire format, its clock, and the calls worth making.

This is the only module of the checkers that knows the protocol. It adds no rule: it says which events a shell may
give the table at a given time.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from attrs import evolve

from checkers.conformance.binding import Binding, Call, NotUnderstood, Scene
from checkers.conformance.script import Action, Json, jump, send
from checkers.loading import built_in_specs
from fsm import FencepostError, Move, Spec, Table
from fsm.edits import apply
from fsm.errors import unknown

with built_in_specs():
    from specs.checkpoint.reference.wire import PREFIX, Refusal
    from specs.checkpoint.tables import participant_events as on
    from specs.checkpoint.tables import participant_replies as says
    from specs.checkpoint.tables.participant import FAILURES, PARTICIPANT
    from specs.checkpoint.tables.participant_state import Participant

__all__ = ["PREFIX", "Checkpoint", "Live", "Logged", "Owned"]

IDS = ("A", "B", "C")
REQUESTS: dict[str, Any] = {
    "prepare": on.Prepare, "renew": on.Renew, "commit": on.Commit, "resume": on.Resume,
    "restore": on.Restore, "retire": on.Retire, "forget": on.Forget, "release": on.Release,
}  # fmt: skip
COMPARED = ("phase", "idempotent", "ready", "checkpoint_id", "lease_expires_at")
LEASE_TOLERANCE = 1e-3
RAISED = says.Refused(says.Error.RAISED)
BAD_FILES = "restore finds bad files"


class Checkpoint(Binding):
    """What holds wherever the participant runs."""

    patience = 5.0
    timed = True
    skew = 0.0  # how far the participant's clock may be from the one that times the calls
    failures: Sequence[str] = FAILURES  # the failures of disks and of the data plane that may happen

    def __init__(self, spec: Spec, waive: Iterable[str], grace: float) -> None:
        waive = [name.removeprefix(f"{PARTICIPANT.name}: ") for name in waive]
        table, impossible = _edited(spec), set(FAILURES) - {*self.failures, *waive}
        table = evolve(table, rows=[row for row in table.rows if row.name not in impossible])
        super().__init__(spec, table, Participant(grace=grace), waive)
        self.grace = grace

    def event(self, operation: str, body: Json) -> object:
        if operation == "status":
            return on.Status()
        if operation not in REQUESTS:
            raise NotUnderstood(unknown("operation", operation, [*REQUESTS, "status"]))
        try:
            checkpoint_id, deadline = body["checkpoint_id"], body["deadline_ts"]
            if not isinstance(checkpoint_id, str) or isinstance(deadline, bool) or not math.isfinite(deadline):
                raise TypeError("it needs a string `checkpoint_id` and a finite `deadline_ts`")
            # Episodes matter to the replies only as the scope of a commit or a restore.
            more = (
                (body["checkpoint_dir"], _scope(body.get("episode_ids"))) if operation in ("commit", "restore") else ()
            )
            hash(event := REQUESTS[operation](checkpoint_id, *more, deadline=float(deadline)))
        except KeyError as error:
            raise NotUnderstood(f"the body of {operation} lacks {error}") from None
        except (TypeError, AttributeError, OverflowError) as error:
            raise NotUnderstood(f"the body of {operation}: {error}") from None
        return evolve(event, scope=frozenset()) if operation == "restore" and event.scope is None else event

    def body(self, action: Action, now: float, scene: Scene) -> Json:
        """An action has a short id, a deadline counted from now, and a name for a directory."""
        body = dict(action.body)
        if "checkpoint_id" in body:
            body["checkpoint_id"] = name = f"{scene.prefix}{body['checkpoint_id']}"
            body["deadline_ts"] = now + body.pop("deadline_in")
            if (folder := body.get("checkpoint_dir")) is not None:
                if not (folder.isalnum() and name.replace("-", "").isalnum()):
                    raise NotUnderstood("an action names its id and its directory by letters and digits")
                shared = folder == "saved"
                body["checkpoint_dir"] = str(
                    scene.directory.parent / folder if shared else scene.directory / name / folder
                )
        return body

    def expected(self, reply: object) -> Json:
        match reply:
            case says.Refused(error):
                return {"error": "internal_error" if error is says.Error.RAISED else error.value}
            case says.StatusReply(phase, checkpoint_id, lease, ready):
                return {"phase": phase.value, "ready": ready, "checkpoint_id": checkpoint_id, "lease_expires_at": lease}
            case says.PrepareReply(phase, ready):
                return {"phase": phase.value, "ready": ready}
            case says.ResumeReply(idempotent, phase):
                return {"phase": phase.value, "idempotent": idempotent}
            case says.CommitReply(phase) | says.RestoreReply(phase):
                return {"phase": phase.value}
            case says.RenewReply(lease):
                return {"lease_expires_at": lease}
        return {}

    def observed(self, reply: object) -> object:
        if not isinstance(reply, dict):
            return reply
        if (error := reply.get("error")) is not None:
            code = error.get("code") if isinstance(error, dict) else None
            return {"error": Refusal(code).code if isinstance(code, str) else {"without a code": error}}
        if isinstance(report := reply.get("report"), dict) and "ready" in report:
            reply = {**reply, "ready": report["ready"]}
        return {name: reply[name] for name in COMPARED if name in reply}

    def agrees(self, reply: object, observed: object) -> bool:
        expected = self.expected(reply)
        if not isinstance(observed, dict) or ("error" in observed) != ("error" in expected):
            return False
        return all(self.same(name, value, observed.get(name)) for name, value in expected.items())

    def same(self, name: str, expected: Any, actual: Any) -> bool:
        if name == "lease_expires_at" and expected is not None and type(actual) in (int, float):
            return bool(expected - LEASE_TOLERANCE <= actual <= expected + LEASE_TOLERANCE)
        return bool(expected == actual and isinstance(expected, bool) == isinstance(actual, bool))

    def is_refusal(self, observed: object) -> bool:
        return isinstance(observed, dict) and "error" in observed

    def moves(self, state: Any, waits: tuple[Any, ...], call: Call, now: float) -> Iterable[Move[Any]]:
        moves: list[Move[Any]] = []
        deadline = getattr(call.event, "deadline", math.inf)
        late = deadline <= now + self.skew
        for event in waits:
            kind = type(event)
            if isinstance(event, on.Request):
                moves += self.outcomes(state, event) if deadline > call.start - self.skew else []
                moves += self.outcomes(state, evolve(event, overdue=True)) if late else []
            elif kind is on.TimedOut and not late:
                moves += [evolve(move, reply=RAISED) for move in self.outcomes(state, event) if call.cancelling]
            elif (late or kind is not on.DeadlinePassed) and (call.cancelling or kind is not on.Cancelled):
                moves += self.outcomes(state, event)
            if kind is on.LockRegained and call.cancelling:
                # The pause comes after the wait, but an implementation may count it as a part of the wait.
                moves += self.outcomes(state, on.Cancelled(event.checkpoint_id))
        return moves

    def outcomes(self, state: Participant, event: object) -> list[Move[Any]]:
        return self.table.moves(state, event)

    def background(self, state: Any, now: float) -> Iterable[Move[Any]]:
        expiring = state.lease is not None and state.lease <= now + self.skew
        events = [*self._left_behind(state), *[on.LeaseExpired()] * expiring]
        return [move for event in events for move in self.table.moves(state, event)]

    def part_way(self, move: Move[Any]) -> Iterator[Any]:
        # A call that has ended holds no lock.
        holds = not isinstance(move.event, on.Status | on.SetReady | on.Wake | on.DeadlinePassed)
        return (evolve(state, holder=None) if holds else state for state in super().part_way(move))

    def droppable(self, waits: tuple[Any, ...]) -> bool:
        return isinstance(waits[0], on.LockRegained)

    def likely(self, state: Any, waits: tuple[Any, ...], call: Call, now: float) -> Move[Any] | None:
        event, late = waits[0], getattr(call.event, "deadline", math.inf) <= now
        if isinstance(event, on.Request):
            return self.certain(state, evolve(event, overdue=True) if late else event)
        if isinstance(event, on.Wake | on.LockRegained) and call.cancelling:
            return self.certain(state, on.Cancelled(event.checkpoint_id))
        if isinstance(event, on.FilesRead) and not call.event.directory.endswith("saved"):
            return next((move for move in self.planned.moves(state, event) if move.row == BAD_FILES), None)
        move = self.certain(state, event)
        return self.certain(state, waits[1]) if move is None and late and len(waits) > 1 else move

    def due(self, state: Any, now: float) -> Move[Any] | None:
        if state.lease is None or state.lease > now:
            return None
        move = self.certain(state, on.LeaseExpired())
        # An expiry that has to wait for a job is due once the job has ended.
        return None if move is None or move.waits or move.after == state else move

    def pauses_at(self, waits: tuple[Any, ...]) -> bool:
        return isinstance(waits[0], on.LockRegained)

    def cancellable(self, call: Call) -> bool:
        return isinstance(call.event, on.Prepare)

    def limit_to(self, operations: Iterable[str]) -> None:
        operations = list(operations)
        super().limit_to([name for name in operations if name != "status"])
        self.probe = self.probe if "status" in operations else None

    def gist(self, action: Action) -> str:
        return super().gist(evolve(action, body={**action.body, "checkpoint_id": ""}))

    def offer(self, deadlines: Sequence[float], operations: dict[str, list[Json]]) -> None:
        """Make requests of every id, deadline and further fields. The first deadline is the usual one."""
        self.probe = send("status")
        self.requests = [
            send(operation, checkpoint_id=name, deadline_in=deadline, **more)
            for operation, variants in operations.items()
            for more in variants
            for deadline in (deadlines if more is variants[0] else deadlines[:1])
            for name in IDS
        ]

    def _left_behind(self, state: Participant) -> Sequence[object]:
        running = state.recovering or "RUNNING" in (state.write._name_, state.cleanup._name_)
        return self.own if running else ()


class Owned(Checkpoint):
    """In process: the harness has the clock and the data plane, and nothing fails unless it is made to."""

    failures = (BAD_FILES, "install fails")  # the files and the process are the implementation's own affair
    jumps = (1100.0, 1600.0, 4000.0)  # past the near deadline; past its lease; past every lease
    notes: Sequence[str] = ("not provoked: failures of the disk and the data plane",)

    def __init__(self, spec: Spec, waive: Iterable[str]) -> None:
        super().__init__(spec, waive, grace=500.0)
        episodes = [{"rollout_id": "r", "attempt": 0}]
        operations: dict[str, list[Json]] = {
            "prepare": [{}],
            "renew": [{}],
            "commit": [{"checkpoint_dir": "first"}, {"checkpoint_dir": "second"}, _commit("first", [])],
            "resume": [{}],
            "restore": [_commit("saved", []), _commit("missing", []), _commit("saved", episodes)],
            "retire": [{"episode_ids": episodes}],
            "forget": [{"rollout_ids": ["r"]}],
            "release": [{"kept": []}],
        }
        self.offer([1000, 3000, -100, -1000], operations)
        self._fit()

    def learn(self, implementation: object) -> None:
        if hasattr(implementation, "set_ready"):
            self.requests += [send("set_ready", ready=False), send("set_ready", ready=True)]
        else:
            self.notes = (*self.notes, "the implementation has no set_ready, so no prepare ever had to wait")

    def arguments(self) -> tuple[object, ...]:
        return (self.grace,)

    async def perform(self, implementation: Any, operation: str, body: Json) -> object:
        if operation != "set_ready":
            return await implementation.call(operation, body)
        if (pending := implementation.set_ready(body["ready"])) is not None:
            await pending
        return {}

    def event(self, operation: str, body: Json) -> object:
        return on.SetReady(bool(body["ready"])) if operation == "set_ready" else super().event(operation, body)

    def limit_to(self, operations: Iterable[str]) -> None:
        super().limit_to(name for name in operations if name != "set_ready")
        self._fit()

    def _fit(self) -> None:
        """The fixed runs, of those operations that there are."""
        known = {request.operation for request in self.requests}

        def calls(operation: str, names: Iterable[str], **more: object) -> list[Action]:
            return [send(operation, checkpoint_id=n, deadline_in=1000, **more) for n in names if operation in known]

        # In idle, a renew changes nothing, and shows whether its id is fenced.
        ask = "renew" if "renew" in known else "prepare"
        ended = [f"E{n}" for n in range(self.initial.fence_size)]
        self.epilogue = (*map(jump, [1100, 500, 1500, 1500]), *calls(ask, IDS))
        self.long_runs = [(*calls("resume", ended), *calls(ask, ended[:1]))]
        saving = (*calls("prepare", "S"), *calls("commit", "S", checkpoint_dir="saved"))
        self.prelude = saving if "restore" in known else ()


class Unowned(Checkpoint):
    """A participant with traffic of its own: readiness and restarts may change at any time, and anything may fail."""

    def __init__(self, spec: Spec, waive: Iterable[str], grace: float) -> None:
        super().__init__(spec, waive, grace)
        self._blocked: tuple[Participant, Participant] = (self.initial, evolve(self.initial, ready=False))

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
                moves.append(Move(move.row, event, state, after, move.reply, move.waits))
        return moves


class Live(Unowned):
    """A running server. Restore, retire, forget and release would destroy its state, so they are never sent."""

    skew = 2.0
    epilogue = ()
    notes = ("not provoked on a running server: blockers, pauses, cancellations, failures",)

    def __init__(self, spec: Spec, waive: Iterable[str], grace: float = 0.0) -> None:
        super().__init__(spec, waive, grace)
        commits: list[Json] = [{"checkpoint_dir": "first"}, {"checkpoint_dir": "second"}]
        operations: dict[str, list[Json]] = {"prepare": [{}], "renew": [{}], "commit": commits, "resume": [{}]}
        self.offer([20, 40, -10, -round(grace) - 20], operations)

    def limit_to(self, operations: Iterable[str]) -> None:
        operations = set(operations)
        if unsafe := operations & {"restore", "retire", "forget", "release"}:
            raise FencepostError(f"{min(unsafe)} would destroy the state of a running server; test it in process")
        if missing := {"prepare", "resume", "status"} - operations:
            raise FencepostError(f"a running server cannot be tested and left idle without {min(missing)}")
        super().limit_to(operations)


class Logged(Unowned):
    """A log. Without the grace, a lease is known only to outlast its deadlines."""

    patience = 45.0  # an expiry may give a cleanup 30 s
    REACH = 16  # how far from the end of the fence an id of uncertain place may already have fallen off

    def __init__(self, spec: Spec, waive: Iterable[str], header: Json) -> None:
        grace, self.skew = _seconds(header, "lease_grace_seconds"), _seconds(header, "clock_skew_seconds") or 0.01
        super().__init__(spec, waive, grace or 0.0)
        self._unplaced: dict[str, None] = {}
        self.ordered = header.get("ordered") is True
        if not grace:
            self.notes = ("the log gives no lease_grace_seconds, so leases were not compared, nor made to expire",)
        if not self.ordered:
            self.notes = (*self.notes, "the log is not `ordered`, so a reply that was once true passes however late")

    def same(self, name: str, expected: Any, actual: Any) -> bool:
        if name == "lease_expires_at" and not self.grace and expected is not None and type(actual) in (int, float):
            return bool(actual >= expected - LEASE_TOLERANCE)
        return (name == "ready" and actual is None) or super().same(name, expected, actual)

    def due(self, state: Any, now: float) -> Move[Any] | None:
        return super().due(state, now) if self.grace else None

    def never_arrived(self, observed: object) -> bool:
        return observed in ({"error": "invalid_request"}, {"error": "unauthorized"}, {"error": "not_found"})

    def lost(self, observed: object) -> bool:
        return observed == {"error": "unreachable"}

    def abandoned(self, call: Call, now: float) -> bool:
        return bool(now > max(getattr(call.event, "deadline", 0), call.start) + max(self.grace, 600))

    def alike(self, states: Sequence[Any]) -> dict[Any, Any]:
        """Ids that ended concurrently may be in the fence in any order, which shows only as they fall off its end."""
        first: dict[Participant, Participant] = {}
        twins = {state: first.setdefault(evolve(state, fence=tuple(sorted(state.fence))), state) for state in states}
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


def _edited(spec: Spec) -> Table[Participant]:
    """The whole table, with the spec's faults and fixes. The spec's sizes bound a search, not real code."""
    gaps = evolve(spec, chosen_fixes=()).system.gaps if spec.chosen_fixes else ()
    edits = [edit for gap in gaps if gap.property.name in spec.chosen_fixes for edit in gap.fix]
    return apply([*edits, *(edit for name in spec.chosen_faults for edit in spec.fault(name).edits)], PARTICIPANT)


def _commit(directory: str, episodes: list[Json]) -> Json:
    return {"checkpoint_dir": directory, "episode_ids": episodes}


def _scope(episodes: Any) -> frozenset[on.Episode] | None:
    return None if episodes is None else frozenset(on.Episode(e["rollout_id"], e.get("attempt", 0)) for e in episodes)


def _seconds(header: Json, name: str) -> float | None:
    value = header.get(name)
    if value is not None and (type(value) not in (int, float) or not 0 <= value < 1e12):
        raise FencepostError(f"`{name}` must be a number of seconds")
    return value
