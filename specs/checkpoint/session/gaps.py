"""What the agent's rows, true to the protocol, do not guarantee; and the smallest change that would."""

from typing import Any

from attrs import asdict, evolve, frozen

from fsm import AlwaysStep, Gap, Move, Row, World, change, insert
from specs.checkpoint.deployment.properties.recovery import never_generates_again
from specs.checkpoint.participant.properties.claims import Claims
from specs.checkpoint.session import events as ev
from specs.checkpoint.session import rules as r
from specs.checkpoint.session.environment import TASK
from specs.checkpoint.session.properties.promises import never_blocks_again
from specs.checkpoint.session.state import Activation, Payload, Record, Session, Stage, snapshot
from specs.checkpoint.session.table import ABSENT, GONE, LIVE, RESTORED, RUN, SESSION


def drop_all_but_marker(session: Session, event: object) -> Session:
    dropped = r.drop(session, event)
    return evolve(dropped, attempt=session.attempt, completed=True) if session.completed else dropped


def is_no_later(session: Session, event: ev.Invoke) -> bool:
    return event.attempt <= session.attempt


LATE_DUPLICATE = Gap(
    AlwaysStep(
        "no-redo-after-run",
        "A reply that was retained is not generated again, even for a duplicate that arrives after /run has ended.",
        never_generates_again,
        of="session",
        on=ev.Invoke,
    ),
    "The completion marker is dropped with the session. A duplicate self-dispatch that arrives after "
    "/run has returned finds no session, counts as a direct call, and generates the reply a second time.",
    "Keep the attempt and its marker when /run ends, and refuse a call of that attempt, or an earlier one, with "
    "activation_out_of_order. A new /run clears the marker. This costs one small entry for each rollout, which forget "
    "would have to remove.",
    [
        change(SESSION, "drop session", then=drop_all_but_marker),
        change(SESSION, "start", then=(r.clear_marker, r.begin)),
        insert(
            SESSION,
            Row("refuse late", ev.Invoke, GONE, when=(r.is_completed, is_no_later), reply=ev.OUT_OF_ORDER),
            before="direct call",
        ),
    ],
)


@frozen
class RecordWithTask(Record):
    task: Payload = None


def with_task(session: Session, _: object) -> Record:
    return RecordWithTask(**asdict(snapshot(session), recurse=False), task=session.body)


def install_task(session: Session, event: Any) -> Session:
    return evolve(session, body=event.record.task)


def is_other_task(session: Session, event: ev.Run) -> bool:
    return bool(event.body != session.body)


@Claims("session").always_step(on=ev.Run)
def continues_own_task(move: Move[Session], _: World) -> bool:
    """Only a /run with the body that was saved continues a restored session."""
    return move.event.body == TASK or move.before.phase is not RESTORED or move.after.phase is RESTORED


OTHER_TASK = Gap(
    continues_own_task,
    "An agent's record does not say which input it belongs to. A replacement that is sent with "
    "another body takes over the saved boundary, and with it any reply or result that was made for the old body.",
    "Save a digest of the run body, as environment records do, and refuse a replacement whose digest differs.",
    [
        change(SESSION, "export", reply=with_task),
        change(SESSION, "install", then=(r.install, install_task)),
        insert(
            SESSION,
            Row("refuse other task", ev.Run, RESTORED, when=is_other_task, reply=ev.CHECKPOINT_ERROR),
            before="continue restored",
        ),
    ],
)


@Claims("session").always_step(on=ev.Export)
def record_names_owner(move: Move[Session], _: World) -> bool:
    """The record of an episode that the agent's own /run drives has an `episode`, so run_episode_ids lists it."""
    return move.reply is None or move.reply.episode is not None or move.before.phase not in RUN


def to_first_stage(session: Session, _: object) -> Session:
    return evolve(session, next=Stage.MODEL if session.skip_verification else Stage.SEED)


HIDDEN_OWNER = Gap(
    record_names_owner,
    "A null `episode` means both 'begin again from the input' and 'an environment server drives this'. "
    "A /run whose replay step fails during a checkpoint is saved with it, so a controller that dispatches "
    "replacements from run_episode_ids would miss that rollout.",
    "When a replay step fails, save the first boundary (seed, or model if verification is skipped) in place of null.",
    change(SESSION, "park failure", then=(r.clear_marker, r.null_boundary, to_first_stage)),
)


@Claims("admission").always_step()
def cleanup_spares_live_run(move: Move[Any], world: World) -> bool:
    """A commit's cleanup of unclaimed state never cancels a /run."""
    return move.row != "clean up" or world["session"].phase not in RUN


EARLY_REPLACEMENT = Gap(
    cleanup_spares_live_run,
    "/run may claim restored state while admission is closed. A commit lists a session as unclaimed "
    "and out of scope, its replacement arrives and is accepted, and the cleanup then cancels it. This needs a "
    "controller that dispatches during a checkpoint.",
    "Refuse a replacement with admission_closed until the resume, as an environment server does.",
    change(SESSION, "refuse while closed", source=(ABSENT, RESTORED)),
)


def back_to_boundary(session: Session, _: object) -> Session:
    return evolve(session, activation=Activation.PARKED)


FAILING_MODEL_CALL = Gap(
    AlwaysStep(
        "frozen-when-model-fails",
        "A model call that fails while admission is closed does not make its session a blocker.",
        never_blocks_again,
        of="session",
        on=ev.ModelFailed,
    ),
    "Suppose that a model call which raises returns its session to running, even during a checkpoint. A session "
    "that a prepare counted as standing at its boundary blocks again, so a commit at that moment would fail for good.",
    "While admission is closed, put the activation back at its boundary, so that it repeats the call after the resume.",
    insert(
        SESSION,
        Row("park failed call", ev.ModelFailed, LIVE, when=(r.is_awaited, r.is_closed), then=back_to_boundary),
        before="model call fails",
    ),
)
