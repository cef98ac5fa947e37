"""What a participant promises about restores, retires and marks."""

from fsm import Always, AlwaysStep, Environment, Instance, Monitor, Move, World
from specs.checkpoint.participant.commands import CloseAdmission, StartInstall, StartRetire
from specs.checkpoint.participant.events import Forget, Prepare, Restore, Retire, Retired
from specs.checkpoint.participant.marks import UNMARKED, Admit, RolloutMark
from specs.checkpoint.participant.properties.history import Member, Step, flag, sends
from specs.checkpoint.participant.properties.witness import INSTALL, job_that_ends, opens
from specs.checkpoint.participant.replies import Done, Error, Phase, Refused, RestoreReply


def install_ends(move: Step) -> bool:
    return job_that_ends(move) == INSTALL


def install_runs(participant: Member) -> Monitor[bool]:
    return flag("installing", participant, on=lambda move: sends(move, StartInstall), off=install_ends)


def episodes_parked(participant: Member) -> Monitor[bool]:
    """A prepare has told the server to stop its episodes at their boundaries, and nothing has let them go on."""
    return flag(
        "episodes parked",
        participant,
        on=lambda move: isinstance(move.call, Prepare) and sends(move, CloseAdmission),
        off=opens,
    )


def highest_retired(participant: Member) -> Monitor[int]:
    """The highest attempt that a retire has been let in for since the last forget. The specs have one rollout."""

    def counts(move: Step) -> bool:
        if isinstance(move.event, Retire):
            return move.reply not in (Refused(Error.INVALID_PHASE), Refused(Error.CHECKPOINT_CONFLICT),
                                      Refused(Error.STALE_CHECKPOINT))  # fmt: skip
        return isinstance(move.event, Forget) and move.reply == Done()

    def update(highest: int, move: Step) -> int:
        return max(highest, *(each.attempt for each in move.event.episodes)) if isinstance(move.event, Retire) else -1

    return Monitor("retired", -1, update, of=participant, when=counts)


def install_is_unseen(participant: Member, installing: Monitor[bool]) -> Always:
    def test(world: World) -> bool:
        return not world[installing] or (not world[participant].admitting and world[participant].phase is Phase.IDLE)

    return Always("install-is-unseen", "While an install runs, admission is closed and no checkpoint opens.", test)


def one_install_at_a_time(participant: Member, installing: Monitor[bool]) -> AlwaysStep:
    def test(move: Step, world: World) -> bool:
        return not (sends(move, StartInstall) and world[installing])

    return AlwaysStep("one-install-at-a-time", "No install starts while another runs.", test, of=participant)


def restore_marks_its_scope(participant: Member, mark: Instance[RolloutMark]) -> Always:
    def test(world: World) -> bool:
        p = world[participant]
        return p.phase is not Phase.RESTORED or all(world[mark].refuses(each.attempt) for each in p.scope or ())

    return Always("restore-marks-its-scope", "Once restored, the saved attempts are refused, until a forget.", test)


def installer(participant: Member) -> Monitor[Restore | None]:
    """The restore that began the latest install, unless it has failed since or admission has opened."""

    def is_news(move: Step) -> bool:
        gives_up = isinstance(move.call, Restore) and move.event != move.call and isinstance(move.reply, Refused)
        return gives_up or sends(move, StartInstall) or opens(move)

    return Monitor("installer", None, lambda _, move: move.call if move.waits else None, of=participant, when=is_news)


def restore_reports_own_install(participant: Member, installer: Monitor[Restore | None]) -> AlwaysStep:
    def test(move: Step, world: World) -> bool:
        if not isinstance(move.reply, RestoreReply):
            return True
        asked, own = move.call, world[installer]
        return own is not None and all(
            (each.checkpoint_id, each.directory, each.scope) == (asked.checkpoint_id, asked.directory, asked.scope)
            for each in (own, move.after)
        )

    sentence = "A restore succeeds only if what is installed came from its own id, directory and scope."
    return AlwaysStep("restore-reports-own-install", sentence, test, of=participant)


def retire_complete(participant: Member, installing: Monitor[bool]) -> AlwaysStep:
    def test(move: Step, world: World) -> bool:
        if isinstance(move.call, Retire) and move.reply == Done():
            return isinstance(move.event, Retired) and not world[installing]
        return not sends(move, StartRetire) or install_ends(move) or not world[installing]

    sentence = "A retire succeeds only after its episodes have been freed, with no install left to bring them back."
    return AlwaysStep("retire-complete", sentence, test, of=participant)


def retired_stays_refused(mark: Instance[RolloutMark], retired: Monitor[int]) -> AlwaysStep:
    def test(move: Move[RolloutMark], world: World) -> bool:
        return bool(move.reply == Refused(Error.STALE_ATTEMPT) or move.event.episode.attempt > world[retired])

    sentence = "From the moment that a retire begins, however it ends, its attempts are refused until a forget."
    return AlwaysStep("retired-stays-refused", sentence, test, of=mark, on=Admit)


def retire_can_finish(retires: Environment, parked: Monitor[bool]) -> Always:
    def test(world: World) -> bool:
        return not (world[parked] and any(call and isinstance(call.event, Retire) for call in world[retires]))

    sentence = "A retire never holds the lock over episodes that a checkpoint has stopped, which need a resume to end."
    return Always("retire-can-finish", sentence, test)


def only_retired_is_refused(mark: Instance[RolloutMark], retired: Monitor[int]) -> AlwaysStep:
    def test(move: Move[RolloutMark], world: World) -> bool:
        return bool(move.reply == Done() or move.event.episode.attempt <= world[retired])

    sentence = "An attempt is admitted unless it, or a later one, has been retired since the last forget."
    return AlwaysStep("only-retired-is-refused", sentence, test, of=mark, on=Admit)


def forget_frees_the_mark(mark: Instance[RolloutMark], retired: Monitor[int]) -> Always:
    return Always(
        "forget-frees-the-mark",
        "The server keeps nothing for a rollout that has not been retired since the last forget.",
        lambda world: world[retired] >= 0 or world[mark].phase is UNMARKED,
    )
