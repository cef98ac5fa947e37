"""What a participant promises the server that runs its jobs."""

from fsm import AlwaysStep, Monitor, Own, World
from specs.checkpoint.participant.commands import StartCleanup, StartDiscard, StartInstall, StartRead
from specs.checkpoint.participant.properties.history import Member, Step, sends
from specs.checkpoint.participant.properties.witness import (
    CLEANUP,
    JOB,
    JOBS,
    WRITE,
    Flag,
    Jobs,
    job_that_ends,
    jobs_started,
)
from specs.checkpoint.participant.replies import CommitReply


def only_started_jobs_end(participant: Member, jobs: Monitor[Jobs]) -> AlwaysStep:
    def test(move: Step, world: World) -> bool:
        if isinstance(move.event, Own):
            return job_that_ends(move) is None or job_that_ends(move) in world[jobs].running
        if not (awaited := JOBS & {type(event).__name__ for event in move.waits}):
            return True
        now = world[jobs].after(move)
        return awaited <= now.running | now.done

    sentence = "Nothing waits for a job that was never started, or that is known to have failed or been stopped."
    return AlwaysStep("only-started-jobs-end", sentence, test, of=participant)


def no_job_runs_twice(participant: Member, jobs: Monitor[Jobs]) -> AlwaysStep:
    def test(move: Step, world: World) -> bool:
        if not (started := jobs_started(move)):
            return True
        return not started & (world[jobs].running | (world[jobs].done & {WRITE}))

    sentence = "No job starts while another of its kind runs, and a manifest that is published is not written again."
    return AlwaysStep("no-job-runs-twice", sentence, test, of=participant)


def commit_cleans_up(participant: Member, jobs: Monitor[Jobs]) -> AlwaysStep:
    def test(move: Step, world: World) -> bool:
        if sends(move, StartCleanup):
            return move.call.scope is not None and WRITE in world[jobs].after(move).done
        if not isinstance(move.reply, CommitReply):
            return True
        now = world[jobs].after(move)
        return not now.running and WRITE in now.done and (move.call.scope is None or CLEANUP in now.done)

    return AlwaysStep(
        "commit-cleans-up",
        "State is deleted only for a commit with a scope, after its manifest is published and before it succeeds.",
        test,
        of=participant,
    )


def install_starts_clean(participant: Member, jobs: Monitor[Jobs], unsettled: Flag) -> AlwaysStep:
    def test(move: Step, world: World) -> bool:
        if sends(move, StartDiscard):
            return world[unsettled]
        if not sends(move, StartInstall):
            return True
        done = world[jobs].done
        return JOB[StartRead] in done and (JOB[StartDiscard] in done or not world[unsettled])

    return AlwaysStep(
        "install-starts-clean",
        "An install follows a read of its own files and, only after a failed restore, a discard of what that left.",
        test,
        of=participant,
    )
