"""A caller who is told of a passing failure can try again."""

from attrs import frozen

from fsm import LeadsTo, Monitor, SometimesStep, Strong, World
from specs.checkpoint.participant.events import DeadlinePassed, LeaseExpired, Request, TimedOut
from specs.checkpoint.participant.properties.history import SUBJECT, Member, Step
from specs.checkpoint.participant.properties.operations import OPERATIONS
from specs.checkpoint.participant.replies import Error, Refused


@frozen
class Setback:
    call: Request | LeaseExpired
    error: Error


def _succeeds(move: Step, setback: Setback | None) -> bool:
    return setback is not None and move.call == setback.call and not (move.waits or isinstance(move.reply, Refused))


def follow_setback(now: Setback | None, move: Step) -> Setback | None:
    if now is None and isinstance(move.reply, Refused) and move.reply.error in OPERATIONS[type(move.call)].passing:
        return Setback(move.call, move.reply.error)
    return None if _succeeds(move, now) or move.reply == Refused(Error.EXPORT_FAILED) else now


# The first passing failure that a call was told of, until that call succeeds or is told that it never will.
SETBACK: Monitor[Setback | None] = Monitor(
    "setback", None, follow_setback, of=SUBJECT, when=lambda move: not move.waits
)


def retry_succeeds(participant: Member) -> LeadsTo:
    lucky = [row for row in participant.table.rows if not row.maybe and not {TimedOut, DeadlinePassed} & {*row.event}]
    return LeadsTo(
        "retry-succeeds",
        "A call that is repeated after a passing failure succeeds, unless its export fails, given that no step always "
        "fails or comes too late.",
        lambda world: world[SETBACK] is not None,
        lambda world: world[SETBACK] is None,
        fair=[Strong(participant, row.name) for row in lucky],
    )


def retries_can_succeed() -> list[SometimesStep]:
    """These show that `retry-succeeds` is about something: the model has each of the failures in it."""

    def goal(kind: type, error: Error) -> SometimesStep:
        def test(move: Step, world: World) -> bool:
            now = world[SETBACK] if isinstance(move.call, kind) else None
            return now is not None and now.error is error and _succeeds(move, now)

        caller = "expiry" if kind is LeaseExpired else kind.__name__.lower()
        name = f"{caller}-succeeds-after-{error.value}".replace("_", "-")
        sentence = f"A repeated {caller} succeeds where the first one ended in {error.value}."
        return SometimesStep(name, sentence, test, of=SUBJECT)

    return [goal(kind, error) for kind, operation in OPERATIONS.items() for error in operation.passing]
