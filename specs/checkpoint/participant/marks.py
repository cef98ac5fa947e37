"""The mark of one rollout. A server keeps one such state for each marked rollout, and none for the others."""

from enum import Enum

from attrs import evolve, frozen

from fsm import ANY, Row, Table
from specs.checkpoint.participant.commands import Mark, Unmark
from specs.checkpoint.participant.events import Episode
from specs.checkpoint.participant.replies import Done, Error, Refused


class Marking(Enum):
    UNMARKED = "unmarked"
    MARKED = "marked"


@frozen
class RolloutMark:
    """`attempt` is the highest one that is refused."""

    rollout_id: str = "rollout"
    phase: Marking = Marking.UNMARKED
    attempt: int = -1

    def refuses(self, attempt: int) -> bool:
        return attempt <= self.attempt


@frozen
class Admit:
    """A request of this episode arrives."""

    episode: Episode


def is_higher(mark: RolloutMark, event: Mark) -> bool:
    return event.episode.rollout_id == mark.rollout_id and event.episode.attempt > mark.attempt


def is_own(mark: RolloutMark, event: Unmark) -> bool:
    return event.rollout_id == mark.rollout_id


def is_refused(mark: RolloutMark, event: Admit) -> bool:
    return event.episode.rollout_id == mark.rollout_id and mark.refuses(event.episode.attempt)


def rise(mark: RolloutMark, event: Mark) -> RolloutMark:
    return evolve(mark, attempt=event.episode.attempt)


def clear(mark: RolloutMark, _: Unmark) -> RolloutMark:
    return evolve(mark, attempt=-1)


UNMARKED, MARKED = Marking

# fmt: off
MARK: Table[RolloutMark] = Table("mark", RolloutMark(), [
    Row("mark rises",           Mark,           ANY,    MARKED,   when=is_higher,  then=rise),
    Row("mark is removed",      Unmark,         MARKED, UNMARKED, when=is_own,     then=clear),
    Row("mark stays",           (Mark, Unmark), ANY),
    Row("refuse stale attempt", Admit,          MARKED,           when=is_refused, reply=Refused(Error.STALE_ATTEMPT)),
    Row("admit attempt",        Admit,          ANY,                               reply=Done()),
], final=ANY)
# fmt: on
