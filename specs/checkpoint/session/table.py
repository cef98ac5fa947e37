"""The tool-simulation agent's session: one instance for each rollout id, whatever the attempt."""

# ruff: noqa: E501, I001
from fsm import ANY, Row, Table
from specs.checkpoint.session import rules as r
from specs.checkpoint.session.events import (
    ADMISSION_CLOSED, ALREADY_RUNNING, CHECKPOINT_ERROR, COMMANDS, OUT_OF_ORDER, STALE_ATTEMPT, CheckUnused, CleanUp,
    Dispatched, Export, Failed, Finish, Install, Invoke, ModelFailed, ModelReplied, Rejoin, Retire, Run, Seeded,
    SessionClosed, Stopped, Verified, WakeActivation, WakeRun,
)  # fmt: skip
from specs.checkpoint.session.state import Phase, Session

ABSENT, RESTORED, PARKED, REPLAY_STEP, WAIT_STEP, TURNING, FAILED, CLOSING, ENDING, RETIRING = Phase
STEP = (REPLAY_STEP, WAIT_STEP)
RUN = (PARKED, *STEP, TURNING, FAILED, CLOSING)  # /run is open
LIVE = (RESTORED, *RUN)
GONE = (ABSENT, ENDING)

INVOKE = (Invoke, Rejoin)
MODEL_ENDED = (ModelReplied, ModelFailed)
STEP_ENDED = (Seeded, Dispatched, Verified, SessionClosed)
WAKE_RUN, WAKE_ACTIVATION = WakeRun(), WakeActivation()
END = (r.dismiss, WAKE_RUN)

# Recording a boundary is a move to PARKED and a wake-up, which goes on only if admission is open.
# fmt: off
SESSION: Table[Session] = Table("session", Session(), [
    Row("refuse marked",          (Run, Invoke),  ANY,                      when=r.is_marked,        reply=STALE_ATTEMPT),
    Row("refuse other attempt",   (Run, *INVOKE), (*LIVE, RETIRING),        when=r.is_other_attempt, reply=STALE_ATTEMPT),

    # The episode: /run.
    Row("refuse while closed",    Run,            ABSENT,                   when=r.is_closed,        reply=ADMISSION_CLOSED),
    Row("start",                  Run,            ABSENT,      PARKED,      then=r.begin, send=WAKE_RUN),
    Row("continue restored",      Run,            RESTORED,    PARKED,      then=r.begin, send=WAKE_RUN),
    Row("refuse second run",      Run,            ANY,                      reply=ALREADY_RUNNING),
    Row("stay parked",            WakeRun,        (PARKED, TURNING, FAILED), when=r.must_park),
    Row("seed",                   WakeRun,        PARKED,      REPLAY_STEP, when=r.at_seed,  send=r.seed),
    Row("dispatch",               WakeRun,        PARKED,      REPLAY_STEP, when=r.at_model, send=r.dispatch),
    Row("verify replayably",      WakeRun,        PARKED,      REPLAY_STEP, when=(r.at_verify, r.replays_verify), send=r.verify),
    Row("verify once",            WakeRun,        PARKED,      WAIT_STEP,   when=r.at_verify, send=r.verify),
    Row("close resources",        WakeRun,        PARKED,      CLOSING,     when=r.replays_verify, unless=r.skips_verify, send=r.close_session),
    Row("return",                 WakeRun,        PARKED,      ENDING,      send=(r.result, *END)),
    Row("turn restart",           WakeRun,        TURNING,     PARKED,      then=(r.turn_restart, r.to_model), send=WAKE_RUN),
    Row("surface error",          WakeRun,        FAILED,      ENDING,      send=(r.error, *END)),
    Row("drop session",           WakeRun,        ENDING,      ABSENT,      then=r.drop, hidden=True),
    Row("seeded as restart",      Seeded,         REPLAY_STEP, TURNING,     when=(r.at_seed, r.says_restart), then=r.keep_seed, send=WAKE_RUN),
    Row("record model",           Seeded,         REPLAY_STEP, PARKED,      when=r.at_seed, then=(r.keep_seed, r.to_model), send=WAKE_RUN),
    Row("record unverified",      Dispatched,     REPLAY_STEP, PARKED,      when=(r.at_model, r.skips_verify), then=(r.skip_to_return, r.drop_reply), send=WAKE_RUN),
    Row("record verify",          Dispatched,     REPLAY_STEP, PARKED,      when=r.at_model, then=(r.to_verify, r.drop_reply), send=WAKE_RUN),
    Row("record return",          Verified,       STEP,        PARKED,      when=r.at_verify, then=r.to_return, send=WAKE_RUN),
    Row("return after close",     SessionClosed,  CLOSING,     ENDING,      send=(r.result, *END)),
    Row("park failure",           Failed,         REPLAY_STEP, FAILED,      when=r.must_park, then=(r.clear_marker, r.null_boundary)),
    Row("fail",                   Failed,         RUN,         ENDING,      send=(r.error, *END)),

    # The activation: /v1/responses.
    Row("direct call",            Invoke,         GONE,                     then=r.add_direct, send=r.forward),
    Row("refuse without session", INVOKE,         (*GONE, RETIRING),        reply=CHECKPOINT_ERROR),
    Row("reuse reply",            INVOKE,         LIVE,                     when=r.has_reply, then=r.claim, send=r.retained_reply),
    Row("refuse duplicate",       INVOKE,         LIVE,                     when=r.is_completed, reply=OUT_OF_ORDER),
    Row("join activation",        INVOKE,         LIVE,                     unless=r.is_idle, wait=r.rejoin),
    Row("activate",               INVOKE,         LIVE,                     then=(r.claim, r.activate), send=WAKE_ACTIVATION),
    Row("end failed activation",  WakeActivation, LIVE,                     when=r.is_raising, then=r.end_activation),
    Row("stay at boundary",       WakeActivation, LIVE,                     when=r.is_closed),
    Row("call model",             WakeActivation, LIVE,                     when=r.is_parked, then=r.await_model, send=r.call_model),
    Row("release late reply",     WakeActivation, LIVE,                     when=r.is_holding, then=(r.retain, r.end_activation), send=r.own_reply),
    Row("park late reply",        ModelReplied,   LIVE,                     when=(r.is_awaited, r.is_closed), then=r.hold),
    Row("retain reply",           ModelReplied,   LIVE,                     when=r.is_awaited, then=(r.hold, r.retain, r.end_activation), send=r.own_reply),
    Row("model call fails",       ModelFailed,    LIVE,                     when=r.is_awaited, then=r.raise_error, send=(r.pass_on, WAKE_ACTIVATION)),
    Row("pass reply on",          MODEL_ENDED,    ANY,                      then=r.end_direct, send=r.pass_on),

    # The control plane.
    Row("export",                 Export,         ANY,                      when=r.is_saved, reply=r.exported),
    Row("export nothing",         Export,         ANY),
    Row("allow restore",          CheckUnused,    ABSENT),
    Row("install",                Install,        ABSENT,      RESTORED,    then=r.install),
    Row("refuse install",         (CheckUnused, Install), ANY,              reply=CHECKPOINT_ERROR),
    Row("drop unclaimed",         CleanUp,        ANY,                      when=r.is_unclaimed, unless=r.in_scope, reply=r.own_retire),
    Row("keep session",           CleanUp,        ANY),
    Row("retire",                 Retire,         LIVE,        RETIRING,    when=r.is_covered, send=(r.dismiss, r.stop)),
    Row("retire direct calls",    Retire,         ANY,                      when=r.covers_direct, send=r.cancel_direct),
    Row("nothing to cancel",      Retire,         ANY),
    Row("retired",                Stopped,        RETIRING,    ABSENT,      then=r.drop, send=Finish(error=STALE_ATTEMPT)),
    Row("ignore while retiring",  (*STEP_ENDED, Failed), RETIRING,          hidden=True),
    Row("nothing to do",          (WakeRun, WakeActivation, Stopped, Failed), ANY, hidden=True),
], final=ABSENT, durable="skip_verification", commands=COMMANDS,
    total=(Run, Invoke, *MODEL_ENDED, Export, CheckUnused, Install, CleanUp, Retire))
# fmt: on
