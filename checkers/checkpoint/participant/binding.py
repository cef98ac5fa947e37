"""The checkpoint protocol's wire format. This adds no rule: those are all in the table."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from attrs import evolve

from checkers.checkpoint.participant.fields import FIELDS, Memory, Such, Told, fields_of, sent_in
from checkers.checkpoint.participant.ledger import Ledger, entered
from checkers.conformance.binding import Binding, Call, NotUnderstood, Scene
from checkers.conformance.machines import edited
from checkers.conformance.script import Action, Json, send
from checkers.conformance.wire import snake
from checkers.core.loading import built_in_specs
from fsm import Move, Progress, Row, Spec
from fsm.errors import unknown

with built_in_specs():
    from specs.checkpoint.participant import events as on
    from specs.checkpoint.participant import replies as says
    from specs.checkpoint.participant.state import Participant
    from specs.checkpoint.participant.table import FAILURES, PARTICIPANT
    from specs.checkpoint.reference.wire import PREFIX, Refusal

__all__ = ["BAD_FILES", "FAILURES", "IDS", "LEASE_TOLERANCE", "PREFIX", "Checkpoint", "Participant", "on", "says"]

IDS = ("A", "B", "C")
REQUESTS: dict[str, Any] = {snake(kind.__name__): kind for kind in PARTICIPANT.events if issubclass(kind, on.Request)}
COMPARED = ("phase", "idempotent", "ready", "checkpoint_id", "lease_expires_at")
LEASE_TOLERANCE = 1e-3
BAD_FILES = "restore finds bad files"
UNSEEN_WAIT = "the lease timer's wait for a cleanup is not followed step by step"
TRACELESS = "no reply tells them from another row, or from none"
TRACELESS_ROWS = (
    "timer finds no lease", "timer finds lease extended", "cancelled prepare leaves", "cancelled prepare cannot open",
    "failed restore cannot open", "expiry cannot open", "late write fails",
)  # fmt: skip
RECOVERY_GUARDS = ("is_recovering", "install_is_")  # these pass only after a restore has failed


class Checkpoint(Binding):
    """What holds wherever the participant runs."""

    general = False
    patience = 60.0  # closing and opening admission have no time limit, and a timer may keep the lock for 30 s
    timed = True
    cancelled = says.Refused(says.Error.RAISED)
    optional: Sequence[str] = ()  # the fields that a reply may leave out
    failures: Sequence[str] = FAILURES  # the failures of disks and of the data plane that may happen
    fields: Sequence[str] = FIELDS

    def __init__(self, spec: Spec, waive: Iterable[str], grace: float) -> None:
        waive = [name.removeprefix(f"{PARTICIPANT.name}: ") for name in waive]
        super().__init__(spec, edited(PARTICIPANT, spec), Ledger(grace=grace), waive)
        self.grace, self.memory = grace, Memory()
        self._impossible = set(FAILURES) - {*self.failures, *waive}

    def event(self, operation: str, body: Json) -> object:
        if operation == "status":
            return on.Status()
        if operation not in REQUESTS:
            raise NotUnderstood(unknown("operation", operation, [*REQUESTS, "status"]))
        try:
            checkpoint_id, deadline = body["checkpoint_id"], body["deadline_ts"]
            if not isinstance(checkpoint_id, str) or isinstance(deadline, bool) or not math.isfinite(deadline):
                raise TypeError("it needs a string `checkpoint_id` and a finite `deadline_ts`")
            hash(event := REQUESTS[operation](checkpoint_id, *_arguments(operation, body), deadline=float(deadline)))
        except KeyError as error:
            raise NotUnderstood(f"the body of {operation} lacks {error}") from None
        except (TypeError, AttributeError, OverflowError) as error:
            raise NotUnderstood(f"the body of {operation}: {error}") from None
        return event

    def body(self, action: Action, now: float, scene: Scene) -> Json:
        """An action has a short id, a deadline counted from now, and a name for a directory."""
        body = dict(action.body)
        if "checkpoint_id" in body:
            body["checkpoint_id"] = name = f"{scene.prefix}{body['checkpoint_id']}"
            body["deadline_ts"] = now + body.pop("deadline_in")
            if (folder := body.get("checkpoint_dir")) is not None:
                if not (folder.isalnum() and name.replace("-", "").isalnum()):
                    raise NotUnderstood("an action names its id and its directory by letters and digits")
                parent = scene.directory.parent if folder == "saved" else scene.directory / name
                body["checkpoint_dir"] = str(parent / folder)
        return body

    def ignored(self, event: object, body: Json) -> Iterable[str]:
        return ()  # The protocol's other fields have no bearing on what is compared.

    def identity(self, reply: object) -> Hashable:
        return reply

    def expected(self, reply: object) -> Json:
        match reply:
            case Told(inner, fields):
                return self.expected(inner) | dict(fields)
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
        return {name: reply[name] for name in COMPARED if name in reply} | sent_in(reply, self.fields)

    def brief(self, observed: object) -> object:
        if not isinstance(observed, dict):
            return observed
        return {name: value for name, value in observed.items() if not name.startswith("report.")}

    def agrees(self, reply: object, observed: object) -> bool:
        expected = self.expected(reply)
        if not isinstance(observed, dict) or "error" in expected or "error" in observed:
            return observed == expected
        if any(self.differences(reply, observed)):
            return False
        self.memory.compared.update(expected.keys() & observed.keys())
        return True

    def differences(self, reply: object, observed: Any) -> Iterator[str]:
        expected = self.expected(reply)
        for name, due in expected.items() if isinstance(observed, dict) and "error" not in expected | observed else ():
            if name in observed or not (name in self.optional or name in self.fields):
                actual = observed.get(name)
                if not (due.test(actual, observed) if isinstance(due, Such) else self.same(name, due, actual)):
                    yield name

    def heard(self, call: Call, observed: object) -> None:
        if isinstance(observed, dict):
            self.memory.hear(call, observed)

    def account(self) -> tuple[Sequence[str], Json]:
        notes, details = self.memory.account(self.fields)
        return [*notes, *self.notes], details

    def same(self, name: str, expected: Any, actual: Any) -> bool:
        if name == "lease_expires_at" and expected is not None and type(actual) in (int, float):
            return bool(expected - LEASE_TOLERANCE <= actual <= expected + LEASE_TOLERANCE)
        expected = list(expected) if isinstance(expected, tuple) else expected
        return bool(expected == actual and isinstance(expected, bool) == isinstance(actual, bool))

    def is_refusal(self, observed: object) -> bool:
        return isinstance(observed, dict) and "error" in observed

    def moves(self, state: Any, waits: tuple[Any, ...], call: Call, now: float) -> Iterable[Move[Any]]:
        if call.cancelling and isinstance(waits[0], on.LockRegained):
            # The pause comes after the wait, but an implementation may count it as a part of the wait.
            waits = (*waits, on.Cancelled(waits[0].checkpoint_id))
        if isinstance(waits[0], on.Commit):
            self.memory.commit_begins(call)
        moves = list(super().moves(state, waits, call, now))
        for at, move in enumerate(moves):
            if more := self._fields(move, call, now):
                told = Told(move.reply, tuple(more.items()))
                moves[at] = Move(move.row, move.event, move.before, move.after, told, move.waits, move.sent)
        return moves

    def _fields(self, move: Move[Any], call: Call, now: float) -> Json:
        return fields_of(move.reply, move.after, call, self.memory)

    def outcomes(self, state: Participant, event: object) -> list[Move[Any]]:
        return self._possible(self.table.moves(state, event))  # Even a row with no reply must not give an error.

    def background(self, state: Any, now: float) -> Iterable[Move[Any]]:
        return self._possible(super().background(state, now))

    def _possible(self, moves: Iterable[Move[Any]]) -> list[Move[Any]]:
        return [entered(move, move.row in self.waived) for move in moves if self._allows(move)]

    def _allows(self, move: Move[Any]) -> bool:
        return move.row not in self._impossible

    def part_way(self, move: Move[Any]) -> Iterator[Any]:
        return (evolve(state, marks=move.after.marks, ajar=move.after.ajar) for state in super().part_way(move))

    def own_steps(self, state: Participant) -> Sequence[object]:
        return self.own if state.recovering or Progress.RUNNING in (state.write, state.cleanup) else ()

    def likely(self, state: Any, waits: tuple[Any, ...], call: Call, now: float) -> Move[Any] | None:
        if isinstance(event := waits[0], on.Wake | on.LockRegained) and call.cancelling:
            return self.certain(state, on.Cancelled(event.checkpoint_id))
        if isinstance(event, on.FilesRead) and not call.event.directory.endswith("saved"):
            return next((move for move in self.planned.moves(state, event) if move.row == BAD_FILES), None)
        return super().likely(state, waits, call, now)

    def cancellable(self, call: Call) -> bool:
        return isinstance(call.event, on.Prepare)

    def limit_to(self, operations: Iterable[str]) -> None:
        operations = list(operations)
        super().limit_to([name for name in operations if name != "status"])
        self.probe = self.probe if "status" in operations else None

    def is_left_out(self, row: Row[Any]) -> bool:
        return super().is_left_out(row) or ("restore" in self.left_out and self._follows_restore(row))

    def _follows_restore(self, row: Row[Any]) -> bool:
        recovers = any(guard.__name__.startswith(RECOVERY_GUARDS) for guard in row.when)
        return recovers or row.source == (says.Phase.RESTORED,)

    def out_of_reach(self, row: Row[Any]) -> str:
        if row.name in TRACELESS_ROWS:
            return TRACELESS
        if all(kind in (on.CleanedUp, on.Reopen) for kind in row.event) and row.name.startswith(("expiry", "lease")):
            return UNSEEN_WAIT
        return UNSEEN_WAIT if row.wait and on.LeaseExpired in row.event else super().out_of_reach(row)

    def gist(self, action: Action) -> str:
        return super().gist(evolve(action, body={**action.body, "checkpoint_id": ""}))

    def offer(self, deadlines: Sequence[float], operations: dict[str, list[Json]]) -> None:
        """Make requests of every id, deadline and further fields. The first deadline is the usual one."""
        self.probe = send("status")
        self.about = [f"A deadline is `deadline_in` seconds after its request; a lease ends {self.grace:g} s later."]
        self.requests = [
            send(operation, checkpoint_id=name, deadline_in=deadline, **more)
            for operation, variants in operations.items()
            for more in variants
            for deadline in (deadlines if more is variants[0] else deadlines[:1])
            for name in IDS
        ]


def _arguments(operation: str, body: Json) -> tuple[object, ...]:
    match operation:
        case "commit":
            return body["checkpoint_dir"], _scope(body.get("episode_ids"))
        case "restore":
            return body["checkpoint_dir"], _scope(body.get("episode_ids") or ())
        case "retire":
            return (_scope(body.get("episode_ids") or ()),)
        case "forget":
            return (frozenset(body.get("rollout_ids") or ()),)
    return ()


def _scope(episodes: Any) -> frozenset[on.Episode] | None:
    if episodes is None:
        return None
    scope = frozenset(on.Episode(each["rollout_id"], each.get("attempt", 0)) for each in episodes)
    if not all(isinstance(each.rollout_id, str) and isinstance(each.attempt, int) for each in scope):
        raise TypeError("an episode id needs a string `rollout_id` and a whole `attempt`")
    return scope
