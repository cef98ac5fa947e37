"""Mistakes in the controller's rows."""

from attrs import evolve

from fsm import Fault, Reply, Row, Timeout, change, drop, insert
from fsm.properties import DEADLOCK
from specs.checkpoint.controller import state as c
from specs.checkpoint.controller.table import COMMITTED, COMMITTING, CONTROLLER, RESUME, RESUMING, UNPUBLISHED
from specs.checkpoint.participant.events import Restore
from specs.checkpoint.participant.replies import Phase


def is_good_enough(controller: c.Controller, reply: Reply) -> bool:
    return c.says_prepared(controller, reply) or (reply.value.phase is Phase.IDLE and not controller.stages)


def is_from_awaited(controller: c.Controller, answer: Reply | Timeout) -> bool:
    return c.callee(answer) in controller.awaiting and type(answer.call) is type(controller.request)


def is_going_on(controller: c.Controller, _: object) -> bool:
    return bool(controller.stages) and not controller.failed


def will_reuse_replacements(controller: c.Controller, _: object) -> c.Controller:
    assert isinstance(controller.request, Restore)
    return evolve(controller, dispatch=c.StartOver(c.later(controller.request.scope, 1)))


PUBLISHES_FAILED_COMMIT = Fault(
    "publishes-failed-commit",
    "The controller publishes although a commit has failed.",
    change(CONTROLLER, "commit falls short", to=COMMITTED, then=(c.keep_commit, c.end_round)),
    breaks="published-is-committed",
)

FAULTS = [
    Fault(
        "prepares-all-at-once",
        "The controller prepares the agent while the model may still send replies.",
        change(CONTROLLER, "begin checkpoint", then=(c.take, c.start(c.AT_ONCE))),
        breaks="prepares-in-order",
    ),
    Fault(
        "takes-idle-for-prepared",
        "The last stage counts as prepared when it answers idle.",
        change(CONTROLLER, "hear prepared", when=is_good_enough),
        breaks="commits-only-when-prepared",
    ),
    Fault(
        "believes-late-reply",
        "The controller takes the late reply to an earlier id for the answer to the current one.",
        change(CONTROLLER, "ignore late answer", unless=is_from_awaited),
        breaks="prepares-in-order",
    ),
    Fault(
        "withholds-restarts",
        "Later stages are not told of the restarts, so they wait for them.",
        change(CONTROLLER, "prepare next stage", then=c.next_stage),
        breaks="restarts-are-left-out",
    ),
    Fault(
        "commits-restarts",
        "The scope of a commit includes an episode that was reported as a restart.",
        change(CONTROLLER, "commit", then=(c.take, c.start(c.AT_ONCE))),
        breaks="restarts-are-left-out",
    ),
    PUBLISHES_FAILED_COMMIT,
    Fault(
        "resumes-in-prepare-order",
        "The model is resumed while the agent is still closed.",
        change(CONTROLLER, "resume", then=(c.take, c.drop_results, c.start(c.PREPARE_ORDER))),
        breaks="resumes-in-reverse",
    ),
    Fault(
        "resume-stops-at-failure",
        "One failed resume ends the round, and the later stages stay closed.",
        [
            change(CONTROLLER, "resume next stage", unless=c.failed),
            change(CONTROLLER, "all were resumed", unless=is_going_on),
        ],
        breaks="resumes-everyone",
    ),
    Fault(
        "resume-waits-for-ever",
        "The controller does not give up on a resume, so one silent participant stalls training.",
        insert(CONTROLLER, Row("wait on", Timeout, RESUMING), before="give up on a call"),
        breaks=DEADLOCK,
    ),
    Fault(
        "continues-partial-restore",
        "The replacements are dispatched although one participant failed to restore.",
        [drop(CONTROLLER, "restore falls short"), change(CONTROLLER, "all have restored", unless=())],
        breaks="restore-is-all-or-nothing",
    ),
    Fault(
        "keeps-partial-restore",
        "After a failed restore the controller resumes without retiring the replacements.",
        change(CONTROLLER, "restore falls short", to=RESUMING, then=(c.will_start_over, c.resume_all, *RESUME)),
        breaks="failed-restore-is-undone",
    ),
    Fault(
        "starts-over-at-retired-attempt",
        "After a failed restore the controller dispatches the attempts that it has just retired.",
        change(
            CONTROLLER,
            "restore falls short",
            then=(will_reuse_replacements, c.retire_replacements, c.start(c.CALLERS_FIRST)),
        ),
        breaks="names-right-attempts",
    ),
    Fault(
        "retires-all-at-once",
        "A callee is retired while its caller can still send to it.",
        change(CONTROLLER, "retire or forget", then=(c.take, c.start(c.AT_ONCE))),
        breaks="callers-retire-first",
    ),
    Fault(
        "retires-past-failure",
        "The callees are retired although their caller was not.",
        change(CONTROLLER, "retire next stage", unless=()),
        breaks="callers-retire-first",
    ),
]

# Only a trainer that speaks out of turn brings these out.
OUT_OF_TURN = [
    Fault(
        "commits-unprepared",
        "The controller takes a commit although the prepare fell short.",
        change(CONTROLLER, "commit", source=UNPUBLISHED),
        breaks="commits-only-when-prepared",
    ),
    Fault(
        "publishes-too-early",
        "The controller takes a publish while the commits are still on their way.",
        insert(
            CONTROLLER, Row("publish early", c.Publish, COMMITTING, then=(c.keep_commit, c.publish)), before="publish"
        ),
        breaks="published-is-committed",
    ),
    Fault(
        "aborts-another-id",
        "A resume under another id ends the open checkpoint, whose participants stay closed.",
        change(CONTROLLER, "abort", when=c.answered),
        breaks="one-checkpoint-at-a-time",
    ),
]
