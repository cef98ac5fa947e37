"""Outcomes that a controller has to be ready for. A model that lacked one would prove too little."""

from collections.abc import Callable

from fsm import SometimesStep, World
from specs.checkpoint.participant.events import Cancelled, Restore, Resume
from specs.checkpoint.participant.properties.history import SUBJECT, Step
from specs.checkpoint.participant.properties.witness import CLEANUP, EXPORT, JOBS, TOLD, opens
from specs.checkpoint.participant.replies import CommitReply, Error, Phase, PrepareReply, Refused


def outcomes() -> list[SometimesStep]:
    def goal(name: str, sentence: str, test: Callable[[Step, World], bool]) -> SometimesStep:
        return SometimesStep(name, sentence, test, of=SUBJECT)

    def cancel_leaves(own: bool) -> Callable[[Step, World], bool]:
        def test(move: Step, world: World) -> bool:
            if not isinstance(move.event, Cancelled) or opens(move) or world[TOLD].phase is Phase.IDLE:
                return False
            return own is (world[TOLD].checkpoint_id == move.call.checkpoint_id)

        return test

    def stays_closed(kind: type) -> Callable[[Step, World], bool]:
        failed = Refused(Error.CHECKPOINT_ERROR)
        return lambda move, _: isinstance(move.call, kind) and move.reply == failed and not opens(move)

    return [
        goal(
            "blockers-are-reported",
            "A prepare answers that it is still blocked.",
            lambda move, _: move.reply == PrepareReply(Phase.PREPARING, ready=False),
        ),
        goal(
            "cancel-leaves-episodes-held",
            "A prepare is cancelled, yet its checkpoint stays open and needs a resume.",
            cancel_leaves(own=True),
        ),
        goal(
            "late-cancel-is-harmless",
            "A prepare is cancelled after its checkpoint has ended, and the next one stays open.",
            cancel_leaves(own=False),
        ),
        goal(
            "export-is-lost",
            "A commit is told export_failed although its export had begun.",
            lambda move, world: move.reply == Refused(Error.EXPORT_FAILED) and EXPORT in world[JOBS].running,
        ),
        goal(
            "retry-finds-cleanup-done",
            "A commit succeeds on the strength of a cleanup that outlived an earlier try.",
            lambda move, world: move.reply == CommitReply() and CLEANUP in world[JOBS].done,
        ),
        goal(
            "restore-leaves-episodes-held",
            "A restore is told checkpoint_error, and admission stays closed.",
            stays_closed(Restore),
        ),
        goal(
            "resume-leaves-episodes-held",
            "The resume after a failed restore is told checkpoint_error, and admission stays closed.",
            stays_closed(Resume),
        ),
    ]
