"""What a participant promises about commits."""

from fsm import Always, AlwaysStep, Monitor, World
from specs.checkpoint.participant.commands import StartExport
from specs.checkpoint.participant.events import Commit
from specs.checkpoint.participant.properties.history import Ids, Member, Saved, Step, ids_that, sends
from specs.checkpoint.participant.properties.witness import CLEANUP, WRITE, Jobs
from specs.checkpoint.participant.replies import CommitReply, Error, Refused


def spent_ids(participant: Member) -> Ids:
    """The ids that have had their one chance to export."""
    return ids_that("spent", participant, lambda m: sends(m, StartExport) or m.reply == Refused(Error.EXPORT_FAILED))


def one_cut(participant: Member, spent: Ids) -> AlwaysStep:
    def test(move: Step, world: World) -> bool:
        return not sends(move, StartExport) or (move.before.ready and move.call.checkpoint_id not in world[spent])

    sentence = "An id is exported at most once, when the participant is ready, and never after export_failed."
    return AlwaysStep("one-cut", sentence, test, of=participant)


def publishes(move: Step, jobs: Jobs) -> bool:
    """A write that the server was told to start, and never to stop, ends well."""
    return WRITE in jobs.running and WRITE in jobs.after(move).done


def commit_reports_own_save(participant: Member, saved: Monitor[Saved], jobs: Monitor[Jobs]) -> AlwaysStep:
    def test(move: Step, world: World) -> bool:
        if not isinstance(move.reply, CommitReply):
            return True
        commit, save = move.call, world[saved]
        asked = (commit.checkpoint_id, commit.directory, commit.scope)
        published = WRITE in world[jobs].done or publishes(move, world[jobs])
        return published and asked == (save.checkpoint_id, save.directory, save.scope)

    sentence = "A commit succeeds only if a manifest is published for its own id, directory and scope."
    return AlwaysStep("commit-reports-own-save", sentence, test, of=participant)


def no_manifest_after_end(saved: Monitor[Saved], jobs: Monitor[Jobs], ended: Ids) -> Always:
    """A write that was not stopped may publish at any time, whatever the rows believe of it."""
    return Always(
        "no-manifest-after-end",
        "No write is left to publish a manifest for an id that has ended.",
        lambda world: WRITE not in world[jobs].running or world[saved].checkpoint_id not in world[ended],
    )


def cleanup_ends_before_reopen(participant: Member, jobs: Monitor[Jobs]) -> Always:
    return Always(
        "cleanup-ends-before-reopen",
        "Admission is closed for as long as a commit's cleanup is deleting state.",
        lambda world: not (world[participant].admitting and CLEANUP in world[jobs].running),
    )


def no_restart_is_exported(participant: Member) -> AlwaysStep:
    def test(move: Step, _: World) -> bool:
        scopes = [command.scope for command in move.sent if isinstance(command, StartExport)]
        return not any(episode.key in move.before.restarts for scope in scopes for episode in scope or ())

    sentence = "No export begins with a scope that names one of the participant's restarts."
    return AlwaysStep("no-restart-is-exported", sentence, test, of=participant, on=Commit)
