"""The table's commands, followed to the hooks that carry them out.

A hook may begin only when a row has asked for it, and the event that ends a job comes only when its hook has ended.
"""

from typing import Any, Literal, NamedTuple

from attrs import evolve, frozen

from checkers.checkpoint.participant.ledger import DOOR_FAILURES, Ledger
from checkers.checkpoint.participant.watched import CLOSE, OPEN, WRITE, Began, Ended, records_in
from checkers.core.loading import built_in_specs
from fsm import Move, Progress, Row

with built_in_specs():
    from specs.checkpoint.participant import commands as do
    from specs.checkpoint.participant import events as on
    from specs.checkpoint.participant.replies import PrepareReply, RestoreReply

HOOK_OF: dict[type, str] = {
    on.Exported: "export",
    on.CleanedUp: "drop_unclaimed",
    on.Discarded: "discard_failed_restore",
    on.Installed: "install",
    on.Retired: "retire",
    on.Released: "release",
}
END_WITH_THEIR_CALL = ("discard_failed_restore", "retire", "release")


class Duty(NamedTuple):
    hook: str
    argument: object
    stage: Literal["asked", "begun", "done", "failed"] = "asked"

    @property
    def is_open(self) -> bool:
        return self.stage in ("asked", "begun")


@frozen
class Duties(Ledger):
    duties: frozenset[Duty] = frozenset()
    held: frozenset[str] = frozenset()
    write_may_fail: bool = False
    published: frozenset[tuple[str, str, int]] = frozenset()  # each manifest's directory, id and number of records
    waived: bool = False  # a waived row has fired, so nothing is known of the hooks

    def of(self, hook: str) -> list[Duty]:
        return [duty for duty in self.duties if duty.hook == hook]

    def but(self, *hooks: str) -> frozenset[Duty]:
        return frozenset(duty for duty in self.duties if duty.hook not in hooks)


def hook_of(row: Row[Any]) -> str | None:
    """The hook whose end an `Own` row stands for."""
    return next((HOOK_OF[kind] for kind in row.event if kind in HOOK_OF), None)


def may_fire(move: Move[Duties], hook: str | None, is_failure: bool, can_fail: bool) -> bool:
    """Whether the hooks have done what this move takes for granted. `hook` is the one whose end it stands for."""
    state = move.before
    if door := DOOR_FAILURES.get(move.row):
        return bool(state.of(f"{door}_admission"))
    if state.of(CLOSE) and isinstance(move.reply, PrepareReply | RestoreReply):
        return False  # Closing has failed, and no row has said so.
    if hook is None:
        return True
    stages = {duty.stage for duty in state.of(hook)}
    if not stages or stages - {"done", "failed"}:
        return False
    return not can_fail or is_failure == ("failed" in stages)


def followed(move: Move[Duties]) -> Move[Duties]:
    """The move, with what its commands ask of the hooks."""
    before, state = move.before, move.after
    if state is before and not move.sent and move.row not in DOOR_FAILURES:
        return move
    gone = [f"{DOOR_FAILURES[move.row]}_admission"] if move.row in DOOR_FAILURES else []
    gone += END_WITH_THEIR_CALL if state.holder is None else ()
    gone += ["export"] * (do.StopCommit() in move.sent and state.export is not Progress.DONE)
    asked = [duty for command in move.sent for duty in _asked(command, state)]
    asked = [d for d in asked if not (d.hook in END_WITH_THEIR_CALL and getattr(move.event, "overdue", False))]
    duties, published = state.but(*gone, *(duty.hook for duty in asked)).union(asked), state.published
    if state.write is Progress.DONE and state.directory and state.checkpoint_id:
        published |= {(state.directory, state.checkpoint_id, len(records_in(state.scope)))}
    unchanged = (duties, published) == (state.duties, state.published)
    return move if unchanged else evolve(move, after=evolve(state, duties=duties, published=published))


def _asked(command: object, state: Any) -> list[Duty]:
    match command:
        case do.StartExport(scope):
            return [Duty("export", scope)]
        case do.StartCleanup(scope):
            return [Duty("drop_unclaimed", scope)]
        case do.StartDiscard():
            return [Duty("discard_failed_restore", None)]
        case do.StartInstall():
            return [Duty("install", tuple(sorted(records_in(state.holder.scope))))]
        case do.StartRetire(episodes):
            return [Duty("retire", each) for each in {each.rollout_id: each for each in sorted(episodes)}.values()]
        case do.StartRelease(kept):
            return [Duty("release", kept)]
    return []


def after_hook(state: Duties, event: Began | Ended) -> Duties | None:
    """None if nothing has asked for the hook that begins."""
    hook, argument = event.hook, event.argument
    if hook in (CLOSE, OPEN):  # What these do is judged when they end, by the admission that they leave.
        failure = [Duty(hook, None, "failed")] * (isinstance(event, Ended) and event.failed)
        return state if isinstance(event, Began) else evolve(state, duties=state.but(hook).union(failure))
    if hook == "retire" and state.retiring is not None:
        rollout = {getattr(argument, "rollout_id", "")}
        freed = isinstance(event, Ended) and not event.failed
        state = evolve(state, retiring=state.retiring - rollout if freed else state.retiring | rollout)
    stage = "asked" if isinstance(event, Began) else "begun"
    # Code may export everything, and keep what is in scope.
    duty = next((d for d in state.of(hook) if d.stage == stage and argument in (d.argument, None)), None)
    if duty:
        now = duty._replace(stage="begun" if isinstance(event, Began) else "failed" if event.failed else "done")
        return evolve(state, duties=state.duties - {duty} | {now})
    # Code may also retire each attempt that is named, and not only the highest.
    lower = hook == "retire" and any(_covers(each.argument, argument) for each in state.of(hook))
    return state if isinstance(event, Ended) or lower or state.waived else None


def _covers(highest: Any, episode: Any) -> bool:
    return bool(highest.rollout_id == episode.rollout_id and highest.attempt >= episode.attempt)


def is_held(state: Duties, event: object) -> bool:
    """Whether the harness keeps this event from coming."""
    if isinstance(event, on.Written):
        return WRITE in state.held and state.write is Progress.RUNNING
    hook = HOOK_OF.get(type(event), "")
    return hook in state.held and any(duty.is_open for duty in state.of(hook))
