"""What a participant promises the server that runs its jobs."""

from fsm import Own, World
from specs.checkpoint.participant.commands import StartCleanup, StartDiscard, StartInstall, StartRead
from specs.checkpoint.participant.properties.claims import Claims
from specs.checkpoint.participant.properties.history import SUBJECT, Step, sends
from specs.checkpoint.participant.properties.witness import (
    CLEANUP,
    JOB,
    JOB_NAMES,
    JOBS,
    RESTORE_UNSETTLED,
    WRITE,
    job_that_ends,
    jobs_started,
)
from specs.checkpoint.participant.replies import CommitReply

CLAIMS = Claims(SUBJECT)


@CLAIMS.always_step()
def only_started_jobs_end(move: Step, world: World) -> bool:
    """Nothing waits for a job that was never started, or that is known to have failed or been stopped."""
    if isinstance(move.event, Own):
        return job_that_ends(move) is None or job_that_ends(move) in world[JOBS].running
    if not (awaited := JOB_NAMES & {type(event).__name__ for event in move.waits}):
        return True
    now = world[JOBS].after(move)
    return awaited <= now.running | now.done


@CLAIMS.always_step()
def no_job_runs_twice(move: Step, world: World) -> bool:
    """No job starts while another of its kind runs, and a manifest that is published is not written again."""
    if not (started := jobs_started(move)):
        return True
    return not started & (world[JOBS].running | (world[JOBS].done & {WRITE}))


@CLAIMS.always_step()
def commit_cleans_up(move: Step, world: World) -> bool:
    """State is deleted only for a commit with a scope, after its manifest is published and before it succeeds."""
    if sends(move, StartCleanup):
        return move.call.scope is not None and WRITE in world[JOBS].after(move).done
    if not isinstance(move.reply, CommitReply):
        return True
    now = world[JOBS].after(move)
    return not now.running and WRITE in now.done and (move.call.scope is None or CLEANUP in now.done)


@CLAIMS.always_step()
def install_starts_clean(move: Step, world: World) -> bool:
    """An install follows a read of its own files and, only after a failed restore, a discard of what that left."""
    if sends(move, StartDiscard):
        return world[RESTORE_UNSETTLED]
    if not sends(move, StartInstall):
        return True
    done = world[JOBS].done
    return JOB[StartRead] in done and (JOB[StartDiscard] in done or not world[RESTORE_UNSETTLED])
