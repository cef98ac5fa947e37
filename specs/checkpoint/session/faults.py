"""Mistakes in the session's rows, and in those of its neighbours."""

from attrs import evolve

from fsm import Fault, Row, change, drop, insert
from specs.checkpoint.session import events as ev
from specs.checkpoint.session import model, resources
from specs.checkpoint.session import rules as r
from specs.checkpoint.session.model import MODEL
from specs.checkpoint.session.resources import RESOURCES, Resources
from specs.checkpoint.session.state import Record, Session, snapshot
from specs.checkpoint.session.table import (
    ABSENT,
    CLOSING,
    PARKED,
    REPLAY_STEP,
    RESTORED,
    RETIRING,
    SESSION,
    STEP,
    WAIT_STEP,
)


def whole(session: Session, _: object) -> Record:
    return snapshot(session)


def without_reply(session: Session, _: object) -> Record:
    return evolve(snapshot(session), completed=False, retained=None)


def is_restart(session: Session, _: object) -> bool:
    return session.restart


def verify_and_end(session: Session, event: object) -> ev.Verify:
    return evolve(r.verify(session, event), close_follows=False)


def is_no_seed(state: Resources, event: resources.Request) -> bool:
    return not resources.is_seed(state, event)


def is_first_look(_: Resources, event: object) -> bool:
    return not isinstance(event, resources.Reopened)


def take_any_prefix(call: model.Generation, event: model.Generate) -> model.Generation:
    return evolve(model.take(call, event), prefix=call.prefix)


LATE_REPLY_RUNS_ON = Fault(
    "late-reply-runs-on",
    "A model reply that arrives during a checkpoint is taken in at once.",
    drop(SESSION, "park late reply"),
    breaks="late-reply-waits",
)
WAKE_IGNORES_ADMISSION = Fault(
    "wake-ignores-admission",
    "A parked /run that is woken goes on without looking at admission again.",
    drop(SESSION, "stay parked"),
    breaks="stays-parked",
)

OF_SESSION = [
    Fault(
        "agent-ignores-mark",
        "A request that lands after its attempt was retired creates the session again.",
        drop(SESSION, "refuse marked"),
        breaks="marked-attempt-starts-nothing",
    ),
    Fault(
        "retiring-session-exported",
        "A session whose retire was cut short is exported.",
        insert(SESSION, Row("export retiring", ev.Export, RETIRING, reply=whole), before="export"),
        breaks="retiring-stays-tracked",
    ),
    Fault(
        "retire-cancels-twice",
        "A second retire cancels the cleanup that the first one began.",
        insert(SESSION, Row("cancel again", ev.Retire, RETIRING, when=r.is_covered, send=r.stop), before="retire"),
        breaks="retiring-stays-tracked",
    ),
    Fault(
        "retire-drops-session-first",
        "A retire drops the session before its work has stopped, so a prepare does not wait for it.",
        change(SESSION, "retire", to=ABSENT, then=r.drop),
        breaks="retiring-stays-tracked",
    ),
    LATE_REPLY_RUNS_ON,
    WAKE_IGNORES_ADMISSION,
    Fault(
        "activation-ignores-admission",
        "A parked activation that is woken goes on without looking at admission again.",
        drop(SESSION, "stay at boundary"),
        breaks="late-reply-waits",
    ),
    Fault(
        "replay-step-runs-on",
        "A replayable verification that succeeds during a checkpoint leaves the episode running.",
        insert(
            SESSION,
            Row("run on", ev.Verified, REPLAY_STEP, CLOSING, when=r.at_verify, then=r.to_return, send=r.close_session),
            before="record return",
        ),
        breaks="frozen",
    ),
    Fault(
        "failed-step-runs-on",
        "A replay step that raises during a checkpoint cleans up at once.",
        drop(SESSION, "park failure"),
        breaks="frozen",
    ),
    Fault(
        "orphan-feeds-next-attempt",
        "A handler that outlived its /run stores its reply in whichever session has the rollout's key.",
        change(SESSION, "retain reply", when=r.is_calling),
        breaks="single-owner",
    ),
]
OF_RECOVERY = [
    Fault(
        "old-attempt-accepted",
        "The agent takes the attempt from the session, so a leftover of a replaced attempt is served.",
        [drop(SESSION, "refuse marked"), drop(SESSION, "refuse other attempt")],
        breaks="single-owner",
    ),
    Fault(
        "seed-crosses-cut",
        "The resources server admits a seed while it is closed.",
        change(RESOURCES, "wait for reopen", when=(resources.must_wait, is_no_seed)),
        breaks="one-cut",
    ),
    Fault(
        "verify-ends-session",
        "A replayable verification lacks the close-follows header, so it ends its resources session.",
        change(SESSION, "verify replayably", send=verify_and_end),
        breaks="one-cut",
    ),
    Fault(
        "reply-not-exported",
        "A finished reply that is still travelling to /run is left out of the record.",
        insert(
            SESSION, Row("export less", ev.Export, when=(r.is_saved, r.has_reply), reply=without_reply), before="export"
        ),
        breaks="no-redo",
    ),
    Fault(
        "duplicate-generates",
        "The completion marker is not consulted, so a duplicate self-dispatch calls the model again.",
        drop(SESSION, "refuse duplicate"),
        breaks="no-redo",
    ),
    Fault(
        "marker-outlives-failure",
        "A step that raises keeps the completion marker, which is then saved with a null boundary.",
        change(SESSION, "park failure", then=r.null_boundary),
        breaks="no-loss",
    ),
    Fault(
        "unclaimed-not-exported",
        "Restored state that its replacement has not claimed is left out of the next checkpoint.",
        insert(SESSION, Row("skip unclaimed", ev.Export, RESTORED), before="export"),
        breaks="no-loss-at-export",
    ),
    Fault(
        "restart-during-checkpoint",
        "An episode turns into a restart as soon as its seed says so, even after it was saved.",
        change(SESSION, "seeded as restart", to=PARKED, then=(r.keep_seed, r.turn_restart, r.to_model)),
        breaks="one-cut",
    ),
    Fault(
        "restart-exported",
        "The agent saves an episode whose resources session cannot be saved.",
        insert(SESSION, Row("export restart", ev.Export, when=is_restart, reply=whole), before="export"),
        breaks="one-cut",
    ),
    Fault(
        "model-wait-blocks",
        "The self-dispatch is a wait step, so a prepare waits for a reply that the closed model holds.",
        [
            change(SESSION, "dispatch", to=WAIT_STEP),
            change(SESSION, "record unverified", source=STEP),
            change(SESSION, "record verify", source=STEP),
        ],
        breaks="progress",
    ),
    Fault(
        "late-reply-never-released",
        "A late reply that was parked stays parked after admission opens.",
        drop(SESSION, "release late reply"),
        breaks="rollout-finishes",
    ),
]
OF_MODEL = [
    Fault(
        "waiting-call-outlives-mark",
        "A model call that waited through a restore is admitted although its attempt was marked.",
        drop(MODEL, "refuse waiter"),
        breaks="marked-call-refused",
    ),
    Fault(
        "model-answers-while-closed",
        "The model sends a reply during a checkpoint.",
        drop(MODEL, "hold reply"),
        breaks="model-holds-replies",
    ),
    Fault(
        "restored-prefix-not-exported",
        "A restored generation prefix that no call has taken is left out of the next checkpoint.",
        insert(MODEL, Row("skip restored", model.ExportCut, model.RESTORED), before="export cut"),
        breaks="prefix-is-saved",
    ),
    Fault(
        "prefix-ignores-digest",
        "A restored generation prefix is attached to whichever call comes first.",
        change(MODEL, "admit", then=(take_any_prefix, model.serve)),
        breaks="prefix-fits-request",
    ),
]
OF_RESOURCES = [
    Fault(
        "old-cookie-accepted",
        "The resources server trusts the cookie, so a replaced attempt can use its successor's session.",
        drop(RESOURCES, "refuse stale"),
        breaks="only-owner-is-served",
    ),
    Fault(
        "request-ignores-admission",
        "A waiting resources request that is woken goes on without looking at admission again.",
        change(RESOURCES, "wait for reopen", when=(resources.must_wait, is_first_look)),
        breaks="resources-stay-ready",
    ),
]
