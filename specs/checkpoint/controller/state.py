"""The state of a controller, what it is told, and the guards and effects that its rows are made of."""

from collections.abc import Callable
from enum import Enum
from typing import Any, Final, TypeAlias

from attrs import evolve, field, frozen

from fsm import Call, Id, Reply, Timeout
from specs.checkpoint.participant import replies
from specs.checkpoint.participant.events import Commit, Episode, Prepare, Request, Restore, Resume, Retire

KINDS: Final = ("environment", "model", "agent", "resources")
UNDO_SECONDS: Final = 30.0

# An order lists stages, and a stage lists the kinds of participant that are called together.
Order: TypeAlias = tuple[tuple[str, ...], ...]
AT_ONCE: Final[Order] = (KINDS,)
PREPARE_ORDER: Final[Order] = tuple((kind,) for kind in KINDS)
RESUME_ORDER: Final[Order] = PREPARE_ORDER[::-1]
CALLERS_FIRST: Final[Order] = (("environment",), ("agent",), ("model", "resources"))


class Phase(Enum):
    IDLE = "idle"
    PREPARING = "preparing"
    UNPREPARED = "unprepared"
    PREPARED = "prepared"
    COMMITTING = "committing"
    UNCOMMITTED = "uncommitted"
    COMMITTED = "committed"
    PUBLISHED = "published"
    RESTORING = "restoring"
    RESTORED = "restored"
    UNDOING = "undoing"  # retiring the replacements of a failed restore
    RESUMING = "resuming"
    RESUMED = "resumed"
    TIDYING = "tidying"  # a retire, forget or release
    QUIET = "quiet"  # gone, without a word to the participants


@frozen
class Checkpoint:
    """All that it takes to restore: where the files are, and the episodes that go on from them."""

    checkpoint_id: str
    directory: str
    scope: frozenset[Episode]


@frozen
class Publish:
    """Make the checkpoint the one to recover from. `saved` is its scope if the commit named none."""

    saved: frozenset[Episode] = frozenset()


@frozen
class Recover(Request):
    """Restore the checkpoint that was published last."""


@frozen
class GoQuiet:
    """The controller stops wherever it is. Whoever carries on is its successor."""


@frozen
class Continue:
    """A command: dispatch these replacements, which go on from the restored state."""

    episodes: frozenset[Episode]


@frozen
class StartOver:
    """A command: dispatch these attempts, which begin from their input."""

    episodes: frozenset[Episode]


@frozen
class PreparedWithRestarts(replies.PrepareReply):
    """A prepare's reply, with the restarts of its report."""

    restarts: frozenset[str] = field(kw_only=True)


@frozen
class RestoredFrom(replies.RestoreReply):
    """A restore's reply, with the id in the manifest that was read."""

    source: str = field(kw_only=True)


@frozen
class Controller:
    phase: Phase = Phase.IDLE
    checkpoint_id: str | None = None
    # The round under way: one request, sent to a stage of participants at a time.
    request: Request | None = None
    awaiting: frozenset[Id] = frozenset()
    stages: tuple[frozenset[Id], ...] = ()  # those still to come
    failed: bool = False
    # What the rounds under this id have come to.
    restarts: frozenset[str] = frozenset()
    commit: Commit | None = None
    sources: frozenset[str] = frozenset()
    dispatch: Continue | StartOver | None = None
    published: Checkpoint | None = None
    # Set from outside, and never by a row.
    roster: tuple[tuple[Id, str], ...] = ()  # the name and kind of each participant
    now: float = 0.0  # in Unix seconds


Effect: TypeAlias = Callable[[Controller, Any], Controller]


def callee(answer: Reply | Timeout) -> Id:
    return answer.sender if isinstance(answer, Reply) else answer.target


def later(episodes: frozenset[Episode], attempts: int) -> frozenset[Episode]:
    return frozenset(Episode(each.rollout_id, each.attempt + attempts) for each in episodes)


# Guards.


def is_awaited(c: Controller, answer: Reply | Timeout) -> bool:
    return callee(answer) in c.awaiting and bool(answer.call == c.request)


def is_refusal(_: Controller, reply: Reply) -> bool:
    return isinstance(reply.value, replies.Refused)


def says_prepared(_: Controller, reply: Reply) -> bool:
    return isinstance(reply.value, replies.PrepareReply) and reply.value.phase is replies.Phase.PREPARED


def is_current(c: Controller, request: Request) -> bool:
    return request.checkpoint_id == c.checkpoint_id


def answered(c: Controller, _: object) -> bool:
    return not c.awaiting


def more_stages(c: Controller, _: object) -> bool:
    return bool(c.stages)


def failed(c: Controller, _: object) -> bool:
    return c.failed


def has_published(c: Controller, _: object) -> bool:
    return c.published is not None


def names_nothing(_: Controller, request: Any) -> bool:
    return not (request.episodes if isinstance(request, Retire) else request.rollout_ids)


# Effects. The first group chooses the request of a round.


def take(c: Controller, request: Request) -> Controller:
    return evolve(c, checkpoint_id=request.checkpoint_id, request=request)


def pass_on_restarts(c: Controller, _: object) -> Controller:
    assert isinstance(c.request, Prepare)
    return evolve(c, request=evolve(c.request, restarts=c.request.restarts | c.restarts))


def leave_out_restarts(c: Controller, commit: Commit) -> Controller:
    if commit.scope is None:
        return c
    return evolve(c, request=evolve(commit, scope=frozenset(e for e in commit.scope if e.key not in c.restarts)))


def take_published(c: Controller, recover: Recover) -> Controller:
    assert c.published is not None
    return take(c, Restore(recover.checkpoint_id, c.published.directory, c.published.scope, deadline=recover.deadline))


def retire_replacements(c: Controller, _: object) -> Controller:
    restore = c.request
    assert isinstance(restore, Restore)
    deadline = max(restore.deadline, c.now + UNDO_SECONDS)
    return evolve(c, request=Retire(restore.checkpoint_id, later(restore.scope, 1), deadline=deadline))


def resume_all(c: Controller, _: object) -> Controller:
    assert c.request is not None
    return evolve(c, request=Resume(c.request.checkpoint_id, deadline=c.request.deadline))


def start(order: Order) -> Effect:
    """Begin a round. A stage with nobody in it is passed over, and so is a retire of nothing."""

    def start_round(c: Controller, event: object) -> Controller:
        stages = (frozenset(name for name, kind in c.roster if kind in kinds) for kinds in order)
        empty = isinstance(c.request, Retire) and not c.request.episodes
        return next_stage(evolve(c, stages=() if empty else tuple(filter(None, stages)), failed=False), event)

    start_round.__name__ = "start_with_" + ("all" if len(order) == 1 else "_then_".join(map("_and_".join, order)))
    return start_round


def next_stage(c: Controller, _: object) -> Controller:
    return evolve(c, awaiting=c.stages[0] if c.stages else frozenset(), stages=c.stages[1:])


def tick_off(c: Controller, answer: Reply | Timeout) -> Controller:
    return evolve(c, awaiting=c.awaiting - {callee(answer)})


def fail(c: Controller, _: object) -> Controller:
    return evolve(c, failed=True)


def note_restarts(c: Controller, reply: Reply) -> Controller:
    reported = isinstance(reply.value, PreparedWithRestarts)
    return evolve(c, restarts=c.restarts | reply.value.restarts) if reported else c


def note_source(c: Controller, reply: Reply) -> Controller:
    return evolve(c, sources=c.sources | {reply.value.source}) if isinstance(reply.value, RestoredFrom) else c


def keep_commit(c: Controller, _: object) -> Controller:
    assert isinstance(c.request, Commit)
    return evolve(c, commit=c.request)


def publish(c: Controller, event: Publish) -> Controller:
    assert c.commit is not None
    scope = event.saved if c.commit.scope is None else c.commit.scope
    return evolve(c, published=Checkpoint(c.commit.checkpoint_id, c.commit.directory, scope))


def will_continue(c: Controller, _: object) -> Controller:
    assert isinstance(c.request, Restore)
    return evolve(c, dispatch=Continue(later(c.request.scope, 1)))


def will_start_over(c: Controller, _: object) -> Controller:
    """The undo marks the next attempt, so the first one that is free is the one after."""
    assert isinstance(c.request, Restore)
    return evolve(c, dispatch=StartOver(later(c.request.scope, 2)))


def end_round(c: Controller, _: object) -> Controller:
    return evolve(c, request=None, awaiting=frozenset(), stages=(), failed=False)


def drop_results(c: Controller, _: object) -> Controller:
    return evolve(c, restarts=frozenset(), commit=None, sources=frozenset())


def end(c: Controller, event: object) -> Controller:
    return evolve(drop_results(end_round(c, event), event), checkpoint_id=None, dispatch=None)


# Outputs.


def calls(c: Controller, _: object) -> list[Call]:
    return [Call(name, c.request) for name in sorted(c.awaiting)]


def dispatch(c: Controller, _: object) -> Continue | StartOver | None:
    return c.dispatch
