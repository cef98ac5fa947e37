"""The fields that a reply may have beside its phase: ids, counts and blockers. One that is not sent is not compared."""

from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from attrs import define, field, frozen

from checkers.checkpoint.participant.ledger import Ledger
from checkers.conformance.binding import Call
from checkers.conformance.script import Json
from checkers.core.loading import built_in_specs

with built_in_specs():
    from specs.checkpoint.participant import events as on
    from specs.checkpoint.participant import replies as says
    from specs.checkpoint.reference.replies import MAX_BLOCKERS
    from specs.checkpoint.reference.wire import replacement

FIELDS = (
    "accepting", "retired_rollouts", "manifest.checkpoint_id", "manifest.record_count", "episode_ids",
    "source_checkpoint_id", "restored", "retired_count", "forgotten_count", "released", "report.blocker_count",
    "report.blockers",  # last, as a finding cuts a long reply short
)  # fmt: skip
MAX_RECEIPTS = 1000


@frozen
class Such:
    """A value that is not known, but must pass a test. The test also gets the whole reply."""

    text: str
    test: Callable[[Any, Json], bool] = field(eq=False)

    def __repr__(self) -> str:
        return self.text


class Told(NamedTuple):
    """A reply of the table, with the further fields that go with it."""

    reply: object
    fields: tuple[tuple[str, object], ...]


class Receipt(NamedTuple):
    checkpoint_id: str
    keys: tuple[str, ...] | None


@define
class Memory:
    """What outlasts a run, and a restart in a log."""

    receipts: dict[tuple[object, str], Receipt] = field(factory=dict)  # by participant and directory
    sent: set[str] = field(factory=set)
    compared: set[str] = field(factory=set)

    def receipt(self, call: Call) -> Receipt | None:
        return self.receipts.get((call.callee, call.event.directory))

    def commit_begins(self, call: Call) -> None:
        """It may replace what was there, and its reply may be lost."""
        if (receipt := self.receipt(call)) and receipt.checkpoint_id != call.event.checkpoint_id:
            del self.receipts[call.callee, call.event.directory]

    def hear(self, call: Call, observed: Json) -> None:
        self.sent.update(observed)
        if isinstance(call.event, on.Commit) and observed.get("phase") == "committed":
            keys = observed.get("episode_ids")
            receipt = Receipt(call.event.checkpoint_id, tuple(keys) if _are_keys(keys) else None)  # type: ignore[arg-type]
            self.receipts[call.callee, call.event.directory] = receipt
            if len(self.receipts) > MAX_RECEIPTS:
                # The first stays: in process, it is the one that every run restores.
                del self.receipts[list(self.receipts)[1]]

    def account(self, names: Collection[str]) -> tuple[list[str], Json]:
        groups = {
            "compared": [name for name in names if name in self.compared],
            "not compared, as no reply had them": [name for name in names if name not in self.sent],
            "not compared, as the calls left them open": [n for n in names if n in self.sent - self.compared],
        }
        notes = [f"fields {how}: {', '.join(each)}" for how, each in groups.items() if each]
        return notes, {"compared": groups["compared"], "not_compared": [n for n in names if n not in self.compared]}


def sent_in(reply: Json, names: Iterable[str]) -> Json:
    """Those of the fields that a reply has. Keys may come in any order."""
    found = {}
    for name in names:
        outer, _, inner = name.partition(".")
        value = reply.get(outer)
        value = (value.get(inner) if isinstance(value, dict) else None) if inner else value
        if value is not None:
            found[name] = sorted(value) if _are_keys(value) else value
    return found


def fields_of(reply: object, state: Ledger, call: Call, memory: Memory) -> Json:
    """What can be said of them from outside, when a row gives this reply to this call."""
    match reply, call.event:
        case says.StatusReply(ready=ready), _:
            return ({} if state.ajar else {"accepting": state.admitting}) | _marks(state) | _report(ready)
        case says.PrepareReply(ready=ready), _:
            return _report(ready)
        case says.CommitReply(recorded=recorded), commit:
            return _saved(commit, memory.receipt(call) if recorded else None)
        case says.RestoreReply(), restore:
            return _restored(restore.scope, memory.receipt(call))
        case says.Done(), on.Retire(episodes=episodes) if episodes:
            return {"retired_count": len(episodes)}
        case says.Done(), on.Forget(rollout_ids=names) if names:
            return {"forgotten_count": len(names)}
        case says.Done(), on.Release():
            return {"released": True}
    return {}


_SOME_BLOCKERS: Json = {
    # There may be none: a request in flight blocks without being listed.
    "report.blockers": Such(
        f"up to {MAX_BLOCKERS} keys", lambda keys, _: _are_keys(keys) and len(keys) <= MAX_BLOCKERS
    ),
    "report.blocker_count": Such("no fewer than are listed", lambda n, reply: _counts(n, reply.get("report.blockers"))),
}
_RECORD_COUNT = Such(
    "at least one for each of episode_ids, and no others",
    lambda n, reply: _counts(n, keys := reply.get("episode_ids")) and not (n and keys == []),
)


def _report(ready: bool) -> Json:
    return {"report.blockers": (), "report.blocker_count": 0} if ready else dict(_SOME_BLOCKERS)


def _marks(state: Ledger) -> Json:
    if state.marks is None:
        return {}
    known = len(state.marks)
    if state.strangers is None:
        return {"retired_rollouts": Such(f"more than {known}", lambda n, _: type(n) is int and n > known)}
    return {"retired_rollouts": known + state.strangers}


def _saved(commit: on.Commit, earlier: Receipt | None) -> Json:
    scope = None if commit.scope is None else {episode.key for episode in commit.scope}

    def fit(keys: Any, _: Json) -> bool:
        return _are_keys(keys) and len(set(keys)) == len(keys) and (scope is None or scope.issuperset(keys))

    keys = Such("distinct keys" + " in the scope" * (scope is not None), fit)
    return {
        "manifest.checkpoint_id": commit.checkpoint_id,
        "manifest.record_count": 0 if scope == set() else _RECORD_COUNT,
        "episode_ids": keys if earlier is None or earlier.keys is None else earlier.keys,
    }


def _restored(scope: frozenset[on.Episode], receipt: Receipt | None) -> Json:
    saved = None if receipt is None or receipt.keys is None else set(receipt.keys)
    due = {replacement(episode).key for episode in scope if saved is None or episode.key in saved}

    def fit(keys: Any, _: Json) -> bool:
        return _are_keys(keys) and (due.issuperset(keys) if saved is None else due == set(keys))

    restored = Such(f"{'only' if saved is None else 'each of'} {sorted(due)}" if due else "[]", fit)
    return {"restored": restored} | ({"source_checkpoint_id": receipt.checkpoint_id} if receipt else {})


def _are_keys(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(each, str) for each in value)


def _counts(count: Any, keys: Any) -> bool:
    return type(count) is int and count >= (len(keys) if _are_keys(keys) else 0)
