"""The controller, which takes every participant through a checkpoint or a restore.

It passes each of the trainer's requests on in a *round*: stage by stage, in the order that the row names.
"""

# ruff: noqa: I001
from fsm import ANY, Own, Reply, Row, Table, Timeout
from specs.checkpoint.controller.state import (
    AT_ONCE, CALLERS_FIRST, PREPARE_ORDER, RESUME_ORDER, Continue, Controller, GoQuiet, Phase, Publish, Recover,
    StartOver, answered, calls, dispatch, drop_results, end, end_round, fail, failed, has_published, is_awaited,
    is_current, is_refusal, keep_commit, leave_out_restarts, more_stages, names_nothing, next_stage, note_restarts,
    note_source, pass_on_restarts, publish, resume_all, retire_replacements, says_prepared, start, take,
    take_published, tick_off, will_continue, will_start_over,
)  # fmt: skip
from specs.checkpoint.participant.events import (
    Commit, Forget, Prepare, Release, Renew, Request, Restore, Resume, Retire,
)  # fmt: skip

(
    IDLE, PREPARING, UNPREPARED, PREPARED, COMMITTING, UNCOMMITTED, COMMITTED, PUBLISHED, RESTORING, RESTORED, UNDOING,
    RESUMING, RESUMED, TIDYING, QUIET,
) = Phase  # fmt: skip
FREE = (IDLE, QUIET)
UNPUBLISHED = (UNPREPARED, PREPARED, UNCOMMITTED, COMMITTED)
HOLDING = (*UNPUBLISHED, PUBLISHED, RESTORED)  # participants may be closed, and the next move is the trainer's
OPEN = tuple(phase for phase in Phase if phase not in FREE)

SAME_ID = (answered, is_current)
RESUME = (drop_results, start(RESUME_ORDER))


def waits_for_round(c: Controller, event: object) -> bool:
    return isinstance(event, Request | Publish) and (bool(c.awaiting) or c.phase not in (*FREE, *HOLDING))


# fmt: off
CONTROLLER: Table[Controller] = Table("controller", Controller(), [
    # The participants' answers.
    Row("ignore late answer",   (Reply, Timeout), ANY, unless=is_awaited),
    Row("give up on a call",    Timeout, ANY,       then=(tick_off, fail)),
    Row("hear refusal",         Reply,   ANY,       when=is_refusal,    then=(tick_off, fail)),
    Row("hear prepared",        Reply,   PREPARING, when=says_prepared, then=(tick_off, note_restarts)),
    Row("hear not prepared",    Reply,   PREPARING, then=(tick_off, note_restarts, fail)),
    Row("hear restored",        Reply,   RESTORING, then=(tick_off, note_source)),
    Row("hear success",         Reply,   ANY,       then=tick_off),

    # A checkpoint: prepare, commit and publish.
    Row("begin checkpoint",     Prepare, FREE,        PREPARING,   then=(take, start(PREPARE_ORDER)), send=calls),
    Row("prepare again",        Prepare, UNPREPARED,  PREPARING,   when=SAME_ID,
        then=(take, start(PREPARE_ORDER)), send=calls),
    Row("prepare next stage",   Own,     PREPARING,                when=(answered, more_stages), unless=failed,
        then=(pass_on_restarts, next_stage), send=calls),
    Row("prepare falls short",  Own,     PREPARING,   UNPREPARED,  when=(answered, failed), then=end_round),
    Row("all are prepared",     Own,     PREPARING,   PREPARED,    when=answered, unless=(more_stages, failed),
        then=end_round),

    Row("commit",               Commit,  (PREPARED, UNCOMMITTED), COMMITTING, when=SAME_ID,
        then=(take, leave_out_restarts, start(AT_ONCE)), send=calls),
    Row("commit falls short",   Own,     COMMITTING,  UNCOMMITTED, when=(answered, failed), then=end_round),
    Row("all have committed",   Own,     COMMITTING,  COMMITTED,   when=answered, unless=failed,
        then=(keep_commit, end_round)),
    Row("publish",              Publish, COMMITTED,   PUBLISHED,   when=answered, then=publish),
    Row("renew",                Renew,   HOLDING,                  when=SAME_ID,
        then=(take, start(AT_ONCE)), send=calls),

    # A restore, and its undo.
    Row("recover",              Recover, FREE,        RESTORING,   when=has_published,
        then=(take_published, start(AT_ONCE)), send=calls),
    Row("restore",              Restore, FREE,        RESTORING,   then=(take, start(AT_ONCE)), send=calls),
    Row("all have restored",    Own,     RESTORING,   RESTORED,    when=answered, unless=failed,
        then=(will_continue, end_round)),
    Row("restore falls short",  Own,     RESTORING,   UNDOING,     when=(answered, failed),
        then=(will_start_over, retire_replacements, start(CALLERS_FIRST)), send=calls),
    Row("retire next stage",    Own,     (UNDOING, TIDYING),       when=(answered, more_stages), unless=failed,
        then=next_stage, send=calls),
    Row("undo falls short",     Own,     UNDOING,     RESUMING,    when=(answered, failed),
        then=(resume_all, *RESUME), send=calls),
    Row("restore is undone",    Own,     UNDOING,     RESUMING,    when=answered, unless=(more_stages, failed),
        then=(resume_all, *RESUME), send=calls),

    # The end of either.
    Row("resume",               Resume,  (PUBLISHED, RESTORED), RESUMING, when=SAME_ID,
        then=(take, *RESUME), send=calls),
    Row("abort",                Resume,  UNPUBLISHED, RESUMING,    when=SAME_ID, then=(take, *RESUME), send=calls),
    Row("resume an earlier id", Resume,  FREE,        RESUMING,    then=(take, *RESUME), send=calls),
    Row("resume next stage",    Own,     RESUMING,                 when=(answered, more_stages),
        then=next_stage, send=calls),
    Row("all were resumed",     Own,     RESUMING,    RESUMED,     when=answered, unless=more_stages,
        then=end_round, send=dispatch),
    Row("training goes on",     Own,     RESUMED,     IDLE,        then=end, hidden=True),

    # Between checkpoints.
    Row("send nothing",         (Retire, Forget), FREE,            when=names_nothing),
    Row("retire or forget",     (Retire, Forget), FREE, TIDYING,   then=(take, start(CALLERS_FIRST)), send=calls),
    Row("release",              Release, FREE,        TIDYING,     then=(take, start(AT_ONCE)), send=calls),
    Row("tidying falls short",  Own,     TIDYING,     IDLE,        when=(answered, failed), then=end),
    Row("all is tidy",          Own,     TIDYING,     IDLE,        when=answered, unless=(more_stages, failed),
        then=end),

    Row("go quiet",             GoQuiet, ANY,         QUIET,       then=end),
], final=FREE, durable="published", commands=(Continue, StartOver), total=True, busy=waits_for_round)
# fmt: on
