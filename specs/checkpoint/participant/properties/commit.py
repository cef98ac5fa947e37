"""What a participant promises about commits."""

from fsm import World
from specs.checkpoint.participant.commands import StartExport
from specs.checkpoint.participant.events import Commit
from specs.checkpoint.participant.properties.claims import Claims
from specs.checkpoint.participant.properties.history import ENDED_IDS, SAVED, SUBJECT, Step, ids_that, sends
from specs.checkpoint.participant.properties.witness import CLEANUP, JOBS, WRITE, Jobs
from specs.checkpoint.participant.replies import CommitReply, Error, Refused

CLAIMS = Claims(SUBJECT)


# The ids that have had their one chance to export.
SPENT_IDS = ids_that("spent", SUBJECT, lambda m: sends(m, StartExport) or m.reply == Refused(Error.EXPORT_FAILED))


@CLAIMS.always_step()
def one_cut(move: Step, world: World) -> bool:
    """An id is exported at most once, when the participant is ready, and never after export_failed."""
    return not sends(move, StartExport) or (move.before.ready and move.call.checkpoint_id not in world[SPENT_IDS])


def publishes(move: Step, jobs: Jobs) -> bool:
    """A write that the server was told to start, and never to stop, ends well."""
    return WRITE in jobs.running and WRITE in jobs.after(move).done


@CLAIMS.always_step()
def commit_reports_own_save(move: Step, world: World) -> bool:
    """A commit succeeds only if a manifest is published for its own id, directory and scope."""
    if not isinstance(move.reply, CommitReply):
        return True
    commit, save = move.call, world[SAVED]
    asked = (commit.checkpoint_id, commit.directory, commit.scope)
    published = WRITE in world[JOBS].done or publishes(move, world[JOBS])
    return published and asked == (save.checkpoint_id, save.directory, save.scope)


@CLAIMS.always
def no_manifest_after_end(world: World) -> bool:
    """No write is left to publish a manifest for an id that has ended."""
    # A write that was not stopped may publish at any time, whatever the rows believe of it.
    return WRITE not in world[JOBS].running or world[SAVED].checkpoint_id not in world[ENDED_IDS]


@CLAIMS.always
def cleanup_ends_before_reopen(world: World) -> bool:
    """Admission is closed for as long as a commit's cleanup is deleting state."""
    return not (world[SUBJECT].admitting and CLEANUP in world[JOBS].running)


@CLAIMS.always_step(on=Commit)
def no_restart_is_exported(move: Step, _: World) -> bool:
    """No export begins with a scope that names one of the participant's restarts."""
    scopes = [command.scope for command in move.sent if isinstance(command, StartExport)]
    return not any(episode.key in move.before.restarts for scope in scopes for episode in scope or ())
