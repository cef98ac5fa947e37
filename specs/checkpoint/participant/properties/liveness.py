"""What a participant does in the end, and the fairness that this takes."""

from collections.abc import Callable

from fsm import Environment, LeadsTo, Strong, Weak, World
from specs.checkpoint.participant.events import Close, LockRegained, Reopen, TimedOut, Wake
from specs.checkpoint.participant.properties.history import SUBJECT, Member, flag
from specs.checkpoint.participant.properties.witness import CALL_UNDER_WAY, TOLD

Condition = Callable[[World], bool]


def _rows_on(participant: Member, *kinds: type) -> list[str]:
    return [row.name for row in participant.table.rows if any(row.event == (kind,) for kind in kinds)]


def _slots(callers: Environment) -> range:
    assert isinstance(callers.waiting, int)
    return range(callers.waiting)


def deadlines_pass(participant: Member) -> Weak:
    """The holder of the lock times out, and opening admission returns or raises. No job need ever end."""
    return Weak(participant, *_rows_on(participant, TimedOut, Reopen))


def closing_returns(participant: Member) -> Weak:
    return Weak(participant, *_rows_on(participant, Close))


RECOVERY_FAILED = flag(
    "recovery failed",
    SUBJECT,
    on=lambda move: move.row in ("failed restore cannot open", "recovery cannot open"),
    off=lambda move: move.row in ("failed restore reopens", "recovery reopens", "resume recovers", "restore succeeds"),
)


def reopens(name: str, sentence: str, participant: Member, abandoned: Condition, excused: Condition) -> LeadsTo:
    return LeadsTo(
        name,
        sentence,
        abandoned,
        lambda world: world[participant].admitting or excused(world),
        fair=[
            deadlines_pass(participant),
            closing_returns(participant),
            Strong(participant, "lease expires", "lease expires at last"),
            Strong(participant, "late cleanup ends", "late cleanup fails"),
            Strong(participant, "late install ends"),
            Strong(participant, "recovery reopens"),
        ],
    )


def eventually_open(participant: Member, abandoned: Condition) -> LeadsTo:
    sentence = "Without a controller admission opens, given that jobs end and that opening after a restore succeeds."
    return reopens("eventually-open", sentence, participant, abandoned, lambda world: world[RECOVERY_FAILED])


def every_prepare_is_answered(participant: Member, prepares: Environment) -> LeadsTo:
    return LeadsTo(
        "every-prepare-is-answered",
        "A prepare is answered even if the participant never gets ready, given that the lock is fair.",
        lambda world, slot: world[prepares][slot] is not None,
        lambda world, slot: world[prepares][slot] is None,
        each=_slots(prepares),
        fair=[
            deadlines_pass(participant),
            closing_returns(participant),
            Weak(participant, "prepare runs out of time"),
            Strong(participant, *_rows_on(participant, LockRegained)),
        ],
    )


def _goes_well(participant: Member, *kinds: type) -> Weak:
    """These events come, and not only as failures. No deadline need ever pass."""
    rows = [row.name for row in participant.table.rows if not row.maybe and {*row.event} <= {*kinds}]
    return Weak(participant, *rows)


def answer_needs_no_deadline(participant: Member, *callers: Environment) -> LeadsTo:
    def waits(world: World) -> bool:
        return any(call and not getattr(call.event, "overdue", False) for each in callers for call in world[each])

    return LeadsTo(
        "answer-needs-no-deadline",
        "A call whose jobs end is answered without having to run out of time.",
        waits,
        lambda world: not waits(world),
        fair=_goes_well(participant, Close, Reopen, *(job.end for job in participant.table.jobs)),
    )


def prepare_waits_for_a_reason(participant: Member, prepares: Environment) -> LeadsTo:
    def idles(world: World, slot: int) -> bool:
        if (call := world[prepares][slot]) is None or world[CALL_UNDER_WAY]:
            return False
        return world[participant].ready or world[TOLD].checkpoint_id != call.event.checkpoint_id

    return LeadsTo(
        "prepare-waits-for-a-reason",
        "A prepare goes on waiting only for a blocker of its own checkpoint, or for the lock.",
        idles,
        lambda world, slot: not idles(world, slot),
        each=_slots(prepares),
        fair=_goes_well(participant, Wake, LockRegained),
    )
