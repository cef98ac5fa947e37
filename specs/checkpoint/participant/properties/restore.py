"""What a participant promises about restores, retires and marks."""

from fsm import Always, Environment, Instance, Monitor, Move, World
from specs.checkpoint.participant.commands import CloseAdmission, StartInstall, StartRetire
from specs.checkpoint.participant.events import Forget, Prepare, Restore, Retire, Retired
from specs.checkpoint.participant.marks import MARK, UNMARKED, Admit, RolloutMark
from specs.checkpoint.participant.properties.claims import Claims
from specs.checkpoint.participant.properties.history import SUBJECT, Step, flag, sends
from specs.checkpoint.participant.properties.witness import INSTALL, job_that_ends, opens
from specs.checkpoint.participant.replies import Done, Error, Phase, Refused, RestoreReply
from specs.checkpoint.participant.surroundings import ROLLOUT

MARKS = Instance("mark", MARK, RolloutMark(ROLLOUT))
CLAIMS, OF_MARKS = Claims(SUBJECT), Claims(MARKS)


def install_ends(move: Step) -> bool:
    return job_that_ends(move) == INSTALL


INSTALL_RUNS = flag("installing", SUBJECT, on=lambda move: sends(move, StartInstall), off=install_ends)


# A prepare has told the server to stop its episodes at their boundaries, and nothing has let them go on.
EPISODES_PARKED = flag(
    "episodes parked",
    SUBJECT,
    on=lambda move: isinstance(move.call, Prepare) and sends(move, CloseAdmission),
    off=opens,
)


def retires_or_forgets(move: Step) -> bool:
    if isinstance(move.event, Retire):
        return move.reply not in (Refused(Error.INVALID_PHASE), Refused(Error.CHECKPOINT_CONFLICT),
                                  Refused(Error.STALE_CHECKPOINT))  # fmt: skip
    return isinstance(move.event, Forget) and move.reply == Done()


def follow_retired(highest: int, move: Step) -> int:
    return max(highest, *(each.attempt for each in move.event.episodes)) if isinstance(move.event, Retire) else -1


# The highest attempt that a retire has been let in for since the last forget. The specs have one rollout.
HIGHEST_RETIRED = Monitor("retired", -1, follow_retired, of=SUBJECT, when=retires_or_forgets)


@CLAIMS.always
def install_is_unseen(world: World) -> bool:
    """While an install runs, admission is closed and no checkpoint opens."""
    return not world[INSTALL_RUNS] or (not world[SUBJECT].admitting and world[SUBJECT].phase is Phase.IDLE)


@CLAIMS.always_step()
def one_install_at_a_time(move: Step, world: World) -> bool:
    """No install starts while another runs."""
    return not (sends(move, StartInstall) and world[INSTALL_RUNS])


@CLAIMS.always
def restore_marks_its_scope(world: World) -> bool:
    """Once restored, the saved attempts are refused, until a forget."""
    p = world[SUBJECT]
    return p.phase is not Phase.RESTORED or all(world[MARKS].refuses(each.attempt) for each in p.scope or ())


def bears_on_installer(move: Step) -> bool:
    gives_up = isinstance(move.call, Restore) and move.event != move.call and isinstance(move.reply, Refused)
    return gives_up or sends(move, StartInstall) or opens(move)


# The restore that began the latest install, unless it has failed since or admission has opened.
INSTALLER: Monitor[Restore | None] = Monitor(
    "installer", None, lambda _, move: move.call if move.waits else None, of=SUBJECT, when=bears_on_installer
)


@CLAIMS.always_step()
def restore_reports_own_install(move: Step, world: World) -> bool:
    """A restore succeeds only if what is installed came from its own id, directory and scope."""
    if not isinstance(move.reply, RestoreReply):
        return True
    asked, own = move.call, world[INSTALLER]
    return own is not None and all(
        (each.checkpoint_id, each.directory, each.scope) == (asked.checkpoint_id, asked.directory, asked.scope)
        for each in (own, move.after)
    )


@CLAIMS.always_step()
def retire_complete(move: Step, world: World) -> bool:
    """A retire succeeds only after its episodes have been freed, with no install left to bring them back."""
    if isinstance(move.call, Retire) and move.reply == Done():
        return isinstance(move.event, Retired) and not world[INSTALL_RUNS]
    return not sends(move, StartRetire) or install_ends(move) or not world[INSTALL_RUNS]


@OF_MARKS.always_step(on=Admit)
def retired_stays_refused(move: Move[RolloutMark], world: World) -> bool:
    """From the moment that a retire begins, however it ends, its attempts are refused until a forget."""
    return bool(move.reply == Refused(Error.STALE_ATTEMPT) or move.event.episode.attempt > world[HIGHEST_RETIRED])


def retire_can_finish(retires: Environment) -> Always:
    def test(world: World) -> bool:
        return not (world[EPISODES_PARKED] and any(call and isinstance(call.event, Retire) for call in world[retires]))

    sentence = "A retire never holds the lock over episodes that a checkpoint has stopped, which need a resume to end."
    return Always("retire-can-finish", sentence, test)


@OF_MARKS.always_step(on=Admit)
def only_retired_is_refused(move: Move[RolloutMark], world: World) -> bool:
    """An attempt is admitted unless it, or a later one, has been retired since the last forget."""
    return bool(move.reply == Done() or move.event.episode.attempt <= world[HIGHEST_RETIRED])


@OF_MARKS.always
def forget_frees_the_mark(world: World) -> bool:
    """The server keeps nothing for a rollout that has not been retired since the last forget."""
    return world[HIGHEST_RETIRED] >= 0 or world[MARKS].phase is UNMARKED
